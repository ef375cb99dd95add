"""Nodes rerun if and only if their inputs, parameters, models or code changed."""

import json
import resource
import shutil
from functools import partial
from hashlib import sha256

import models
import pandas as pd
from pandas.testing import assert_frame_equal
from projects import assert_success, get_error_message, kill_when

from dayzero.storage import source_code

RM2_OVERRIDE = "collaborative_baselines.runs.rm2_jm.settings.strength=0.6"
REPORTING_NODES = {"measure", "tabulate", "draw_accuracy", "write_report"}


def test_only_what_changed_runs_and_the_history_shows_it(project):
    original = project.read_metrics()
    (project.directory / "ratings.csv").touch()
    # A new interpreter orders its sets differently, which must not look like a change.
    assert project.run_and_list_nodes(cold=True) == set()
    assert project.run_and_list_nodes("--params", RM2_OVERRIDE) == {
        "score_with_ratings",
        *REPORTING_NODES,
    }
    changed, repeated, *earlier = project.run_json_command("runs")
    assert (changed["overrides"], repeated["made"], len(earlier)) == (RM2_OVERRIDE, 0, 6)

    rows = project.run_json_command("compare", repeated["run"], "latest")
    assert [(r["name"], r["first"], r["second"]) for r in rows if r["kind"] == "parameter"] == [
        (RM2_OVERRIDE.partition("=")[0], "0.1", "0.6")
    ]
    assert {r["kind"] for r in rows} == {"parameter", "dataset", "metric"}
    changes = {r["name"]: r["change"] for r in rows if r["kind"] == "metric"}
    assert {name.partition(":")[0] for name in changes} == {"RM2-JM"}
    both = original.merge(project.read_metrics(), on=["run", "metric"]).query("run == 'RM2-JM'")
    for row in both[both["estimate_x"] != both["estimate_y"]].itertuples():
        assert abs(changes[f"RM2-JM: {row.metric}"] - (row.estimate_y - row.estimate_x)) < 1e-9

    # Going back finds the earlier results, and makes them the latest again.
    assert project.run_and_list_nodes() == set()
    assert_frame_equal(project.read_metrics(), original)
    assert (
        project.run_and_list_nodes("--pipeline", "reporting", "--params", "rerun=true")
        == REPORTING_NODES
    )


def test_a_setting_reaches_only_the_nodes_that_read_it(project):
    settings = project.directory / "conf/local/parameters.yml"
    parameters = json.loads(settings.read_text())
    parameters["lm_scoring"]["runs"] = {"prompts": None}
    parameters["ngram_mining"] = {"workers": 1}
    settings.write_text(json.dumps(parameters))
    assert project.run_and_list_nodes() == {"score_with_language_models", *REPORTING_NODES}
    overrides = "lm_scoring.completions=2,reporting.title=Other,deployment.k=3"
    expected = {"complete_prompts", "write_report", "recommend_to_everyone"}
    assert project.run_and_list_nodes("--params", overrides) == expected


def test_lineage_reaches_the_raw_files(finished_project):
    rows = {row["dataset"]: row for row in finished_project.run_json_command("lineage", "metrics")}
    for name, file in (("raw_ratings", "ratings.csv"), ("raw_comments", "c.jsonl")):
        expected = sha256((finished_project.directory / file).read_bytes()).hexdigest()
        assert [(f["name"], f["sha256"]) for f in rows[name]["files"]] == [(file, expected)]
    scores = finished_project.get_latest_path("lm_scores.parquet")
    assert rows["metrics"]["loaded"]["lm_scores"] == scores.parent.name
    assert rows["lm_scores"]["rows"] == len(pd.read_parquet(scores))
    assert rows["lm_scores"]["sha256"] == sha256(scores.read_bytes()).hexdigest()
    assert rows["lm_scores"]["columns"]["score"] == "float64"
    assert list(rows["item_index"]["revisions"]) == ["…/gpt2"]
    assert "…/gpt2" in rows["lm_scores"]["revisions"]
    assert (
        "raw_catalogue: films.csv"
        in finished_project.run_command("dayzero", "lineage", "cases").stdout
    )
    assert "Did you mean 'metrics'" in get_error_message(
        finished_project.run_command("dayzero", "lineage", "metric")
    )
    assert "no run 'x'" in get_error_message(
        finished_project.run_command("dayzero", "compare", "x", "latest")
    )


def test_another_revision_of_the_model_is_stale(project, tmp_path):
    settings = project.directory / "conf/local/parameters.yml"
    parameters = json.loads(settings.read_text())
    model = {"model": str(models.save_tiny_model(tmp_path, "gpt2", seed=1))}
    settings.write_text(json.dumps(parameters | {"lm_scoring": {"shared": model, "index": model}}))
    message = get_error_message(project.run("--pipeline", "reporting"))
    assert "gpt2 has changed" in message
    assert message.endswith("kedro run --pipeline lm_scoring")


def test_a_corrupt_version_is_recomputed(project):
    project.get_latest_path("cases.parquet").write_bytes(b"corrupt")
    assert project.run_and_list_nodes() == {"draw_cases"}


def test_a_change_of_code_reaches_only_what_imports_it(tmp_path, monkeypatch):
    package = shutil.copytree(source_code._PACKAGE, tmp_path / "dayzero")
    monkeypatch.setattr(source_code, "_PACKAGE", package)
    modules = [
        "pipelines.lm_scoring.nodes",
        "pipelines.reporting.nodes",
        "scorers.collaborative.rm2",
    ]

    def hash_modules():
        for function in vars(source_code).values():
            if hasattr(function, "cache_clear"):
                function.cache_clear()
        return [source_code.hash_source(f"dayzero.{module}") for module in modules]

    def edit_and_detect_changes(file, addition="\nEDITED = 1\n"):
        before = hash_modules()
        (package / file).write_text((package / file).read_text() + addition)
        return [old != new for old, new in zip(before, hash_modules(), strict=True)]

    imported_by_rm2 = "scorers/collaborative/user_neighbours.py"
    assert edit_and_detect_changes(imported_by_rm2) == [False, False, True]
    assert edit_and_detect_changes("report/page.html.jinja") == [False, True, False]
    assert edit_and_detect_changes("data/ratings.py") == [True, True, True]
    assert edit_and_detect_changes("data/ratings.py", "# a comment\n") == [False, False, False]
    assert edit_and_detect_changes("runtime/progress.py") == [False, False, False]
    monkeypatch.undo()
    hash_modules()


def test_a_killed_run_and_two_concurrent_runs_give_the_same_metrics(project):
    expected, data = project.read_metrics(), project.directory / "data"
    shutil.rmtree(data)
    for pattern in ("*/item_index.npz/*", "*/lm_scores.parquet/*"):
        kill_when(
            project.start("kedro", "run"),
            lambda pattern=pattern: any(data.glob(f"local/{pattern}")),
        )
    concurrent_process = project.start("kedro", "run", "--params", "ingestion.seed=1")
    assert "clean_catalogue" not in project.run_and_list_nodes()
    assert concurrent_process.communicate() and concurrent_process.returncode == 0
    runs = project.run_json_command("runs")
    assert [run["status"] for run in runs] == ["finished"] * 2 + ["unfinished"] * 2
    for run in runs[:2]:
        rows = project.run_json_command("lineage", "metrics", "--run", run["run"])
        seeds = {
            row["parameters"]["ingestion"]["seed"] for row in rows if "cases" in row["dataset"]
        }
        assert seeds == {int(bool(run["overrides"]))}
    assert project.run_and_list_nodes() == set()
    assert_frame_equal(project.read_metrics(), expected)
    assert not list(data.rglob("*.partial"))


def test_a_full_disk_corrupts_nothing(project):
    limit_file_size = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))
    before = project.get_latest_path("report.html")
    arguments = ("--pipeline", "reporting", "--params", "reporting.title=Other")
    result = project.run_command("kedro", "run", *arguments, preexec_fn=limit_file_size)
    assert "report.html cannot be written" in get_error_message(result)
    assert project.get_latest_path("report.html") == before
    assert not list(project.directory.rglob("*.partial"))
    assert project.run_json_command("runs")[0]["status"] == "failed"
    assert project.run_and_list_nodes(*arguments) == {"write_report"}


def test_pruning_retains_every_ancestor_of_a_retained_run(project):
    (first,) = (
        run["run"] for run in project.run_json_command("runs") if run["pipelines"] == "reporting"
    )
    for count in (100, 200):
        project.run_and_list_nodes(
            "--pipeline", "reporting", "--params", f"reporting.resamples={count}"
        )
    last, middle = (run["run"] for run in project.run_json_command("runs")[:2])
    before = project.read_files()
    dry_run_rows = project.run_json_command("prune", "--keep", 1, "--keep-run", first, "--dry-run")
    assert project.read_files() == before
    assert project.run_json_command("prune", "--keep", 1, "--keep-run", first) == dry_run_rows
    assert {row["version"] for row in dry_run_rows if row["dataset"] != "run"} == {middle}
    assert not list(project.directory.rglob(f"{middle}*"))
    assert [run["run"] for run in project.run_json_command("runs")] == [last, first]
    assert_success(project.run_command("dayzero", "handoff", "export", "first.zip", "--run", first))
    assert project.run_and_list_nodes("--params", "reporting.resamples=200") == set()


def test_a_module_that_a_scorer_imports_lazily_is_part_of_its_code(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "lazy_scorer.py").write_text("lazy from lazy_weights import WEIGHT\n")
    hashes = set()
    for weight in (1, 2):
        (tmp_path / "lazy_weights.py").write_text(f"WEIGHT = {weight}\n")
        hashes.add(source_code.hash_source.__wrapped__("lazy_scorer"))
    assert len(hashes) == 2
