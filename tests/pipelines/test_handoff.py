import io
import json
import shutil
import zipfile
from hashlib import sha256

import pandas as pd
import pytest
from markdown_it import MarkdownIt
from pandas.testing import assert_frame_equal
from projects import REPOSITORY, Project, assert_success, get_error_message

from dayzero import InputError, Recommender
from dayzero.lineage.handoff import import_run
from dayzero.lineage.records import RunRecord

FIXTURES = REPOSITORY / "tests/fixtures"


@pytest.fixture(scope="module")
def bundle(finished_project, tmp_path_factory):
    path = tmp_path_factory.mktemp("handoff") / "run.zip"
    result = assert_success(finished_project.run_command("dayzero", "handoff", "export", path))
    assert "It holds people's ratings" in result.stderr
    return path


def read_members(bundle):
    with zipfile.ZipFile(bundle) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_a_colleague_gets_the_same_metrics_with_no_model_and_no_raw_data(
    finished_project, bundle, clone
):
    before = clone.read_files()
    assert_success(clone.run_command("dayzero", "handoff", "import", bundle))
    added = clone.read_files().keys() - before.keys()
    assert all(path.is_relative_to(clone.directory / "data") for path in added)
    assert clone.run_and_list_nodes("--only-missing-outputs") == set()
    assert "measure" in clone.run_and_list_nodes("--pipeline", "reporting")
    assert_frame_equal(clone.read_metrics(), finished_project.read_metrics())
    assert clone.run_and_list_nodes("--pipeline", "collaborative_baselines") == {
        "score_with_ratings"
    }
    clone.run_and_list_nodes("--pipeline", "reporting")
    assert_frame_equal(clone.read_metrics(), finished_project.read_metrics())
    assert "raw_ratings: ratings.csv" in clone.run_command("dayzero", "lineage", "metrics").stdout
    # A section that the colleague then edits is theirs again.
    (clone.directory / "conf/local/parameters.yml").write_text("ingestion: {seed: 3}")
    assert "ingestion parameters have changed" in get_error_message(
        clone.run("--pipeline", "reporting")
    )


def test_the_hint_works_in_an_empty_directory(finished_project, bundle, clone, tmp_path):
    (tmp_path / "empty").mkdir()
    empty = Project(tmp_path / "empty", **clone.variables)
    stderr = assert_success(empty.run_command("dayzero", "handoff", "import", bundle)).stderr
    assert_success(empty.run_command(*stderr.partition("Try: ")[2].splitlines()[0].split()))
    assert_frame_equal(empty.read_metrics(), finished_project.read_metrics())
    # The recommender came along, and answers with no model.
    lists = Recommender.load(empty.get_latest_path("recommender.zip")).recommend(all_users=True)
    assert_frame_equal(
        lists, pd.read_parquet(finished_project.get_latest_path("recommendations.parquet"))
    )


def test_a_run_that_did_nothing_is_never_the_latest(project):
    latest = project.run_json_command("runs")[0]["run"]
    empty = RunRecord(run="2999-01-01T00.00.00.000Z", environment="local", status="finished")
    (project.directory / f"data/local/runs/{empty.run}.json").write_bytes(empty.to_bytes())
    arguments = ("dayzero", "handoff", "export", "run.zip")
    assert latest in assert_success(project.run_command(*arguments)).stderr
    assert "cannot be handed over" in get_error_message(
        project.run_command(*arguments, "--run", "2999")
    )


def test_names_in_cards_are_text(project):
    name = "<img src=x onerror=alert(1)>[a](b).csv"
    (project.directory / "films.csv").rename(project.directory / name)
    (project.directory / "conf/local/parameters_kind.yml").write_text(
        json.dumps({"ngram_mining": {"kind": name}})
    )
    project.run_and_list_nodes(
        "--to-outputs", "prompts", "--params", f"catalogue='{name}',ratings=false"
    )
    assert_success(project.run_command("dayzero", "handoff", "export", "run.zip"))
    cards = [
        v.decode() for n, v in read_members(project.directory / "run.zip").items() if ".md" in n
    ]
    assert not any("<img" in card for card in cards)
    pages = [MarkdownIt().render(card) for card in cards]
    assert all("&lt;img src=x onerror=alert(1)&gt;[a](b).csv" in page for page in pages)


def test_an_import_overwrites_nothing_and_comes_before_newer_work(
    finished_project, bundle, project
):
    project.run_and_list_nodes("--params", "ingestion.seed=2")
    before = project.read_files()
    for _ in range(2):
        assert_success(project.run_command("dayzero", "handoff", "import", bundle))
    assert before.items() <= project.read_files().items()
    project.run_and_list_nodes("--pipeline", "reporting")
    assert_frame_equal(project.read_metrics(), finished_project.read_metrics())


def test_a_bundle_holds_cards_and_nothing_private(finished_project, bundle):
    files = read_members(bundle)
    for name, content in files.items():
        if name.endswith(".parquet"):
            content = pd.read_parquet(io.BytesIO(content)).to_csv().encode()
        elif name.endswith(".zip"):
            content = b"".join(read_members(io.BytesIO(content)).values())
        for secret in (finished_project.directory.parent, REPOSITORY, "Wilhelmina"):
            assert str(secret).encode() not in content, name
    assert (
        "Wilhelmina"
        in pd.read_parquet(finished_project.get_latest_path("patterns.parquet")).to_csv()
    )
    card = files["cards/ratings.md"].decode()
    for part in ("| user_id | str | The user's id", "raw_ratings: ratings.csv. None were stated"):
        assert part in card
    assert len([n for n in files if n.startswith("cards/")]) == len(
        [n for n in files if n.startswith("datasets/")]
    )


def edit_record(files, old, new):
    files["run.json"] = files["run.json"].replace(old, new)
    manifest = json.loads(files["manifest.json"])
    manifest["files"]["run.json"] = sha256(files["run.json"]).hexdigest()
    files["manifest.json"] = json.dumps(manifest)


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda f: f.update({"datasets/report.html": b"x"}), "checksum of datasets/report.html"),
        (lambda f: f.pop("datasets/cases.parquet"), "datasets/cases.parquet is missing"),
        (lambda f: f.pop("manifest.json"), "not a dayzero handoff"),
        (lambda f: f.update({"manifest.json": b"[]"}), "manifest.json is damaged"),
        (lambda f: f.update({"manifest.json": b'{"format_version": 2}'}), "from a newer dayzero"),
        (lambda f: f.update({"../outside": b""}), "does not belong"),
        (lambda f: edit_record(f, b'"version": "', b'"version": "../'), "run.json is damaged"),
        (lambda f: edit_record(f, b'"metrics": {', b'"../m": {'), "which this project lacks"),
    ],
)
def test_a_corrupt_bundle_is_refused_before_anything_is_written(
    bundle, clone, tmp_path, monkeypatch, corrupt, message
):
    corrupt(files := read_members(bundle))
    with zipfile.ZipFile(tmp_path / "bad.zip", "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    monkeypatch.chdir(clone.directory)
    before = set(tmp_path.rglob("*"))
    with pytest.raises(InputError, match=message):
        import_run(tmp_path / "bad.zip", None)
    assert set(tmp_path.rglob("*")) == before


def test_a_truncated_bundle_and_another_file_get_one_message(bundle, project):
    (project.directory / "truncated.zip").write_bytes(bundle.read_bytes()[:-100])
    assert "cannot be read" in get_error_message(
        project.run_command("dayzero", "handoff", "import", "truncated.zip")
    )
    assert "not a bundle" in get_error_message(
        project.run_command("dayzero", "handoff", "export", "films.csv")
    )


def assert_reproduces(metrics, stored):
    """Assert that `metrics` has every row of `stored`, from a release with fewer metrics."""
    released = metrics[metrics["metric"].isin(stored["metric"])]
    assert_frame_equal(released.reset_index(drop=True), stored)


def test_a_bundle_of_format_version_1_opens(clone):
    assert_success(clone.run_command("dayzero", "handoff", "import", FIXTURES / "handoff-v1.zip"))
    stored = clone.read_metrics()
    edited = clone.run("--pipeline", "reporting", "--params", "lm_scoring.shared.model=gpt2")
    assert "the lm_scoring parameters have changed" in get_error_message(edited)
    # A run that the user adds is an edit too, unlike the runs that a later release added.
    run = "collaborative_baselines.runs.knn"
    added = clone.run("--pipeline", "reporting", "--params", f"{run}.label=K,{run}.scorer=itemknn")
    assert "the collaborative_baselines parameters have changed" in get_error_message(added)
    assert "measure" in clone.run_and_list_nodes("--pipeline", "reporting")
    assert_reproduces(clone.read_metrics(), stored)


def test_datasets_with_lineage_of_format_version_1_open(clone):
    shutil.unpack_archive(FIXTURES / "data-v1.zip", clone.directory)
    stored = clone.read_metrics()
    assert "measure" in clone.run_and_list_nodes("--pipeline", "reporting")
    assert_reproduces(clone.read_metrics(), stored)
    assert (
        len(clone.run_json_command("recommend", "--user", "u1", "--scorer", "ease", "-k", 3)) == 3
    )
    assert "catalogue" in {row["dataset"] for row in clone.run_json_command("lineage", "metrics")}
    assert "cases" not in {row["dataset"] for row in clone.run_json_command("prune", "--keep", 1)}
