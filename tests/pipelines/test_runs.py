import json
import re
import shutil

import pandas as pd
from markupsafe import escape
from projects import assert_success, get_error_message


def test_a_run_ends_with_recommendations_and_the_report(finished_project):
    output = finished_project.results["reporting"].stdout
    assert "They like:" in output
    assert (finished_project.directory / output.split()[-1]) == finished_project.get_latest_path(
        "report.html"
    )
    verdict = output.split("\n\n")[-2].splitlines()
    assert verdict[0].startswith("Use ")
    page = finished_project.get_latest_path("report.html").read_text()
    assert all(f"<p>{escape(sentence)}</p>" in page for sentence in verdict)
    metrics = pd.read_csv(finished_project.get_latest_path("metrics.csv"))
    baselines = set(metrics.query("baseline")["run"])
    assert baselines >= {"Chance", "Popularity", "Likelihood, no history"}
    assert metrics.eval("low <= estimate <= high").all()


def test_the_language_model_uses_the_mined_prompts(finished_project):
    mined = set(pd.read_parquet(finished_project.get_latest_path("prompts.parquet"))["template"])
    assert "Films such as {history}, {item}," in mined
    scores = pd.read_parquet(finished_project.get_latest_path("lm_scores.parquet")).query(
        "run == 'Likelihood'"
    )
    assert {json.loads(settings)["prompt"] for settings in scores["settings"]} == mined


def test_the_command_uses_the_latest_run(finished_project):
    result = finished_project.run_command(
        "dayzero", "recommend", "--user", "u1", "--scorer", "rm2", "--format", "json"
    )
    assert "the latest run, in the local environment" in result.stderr
    assert json.loads(result.stdout)[0]["item_id"].startswith("f")


def test_only_missing_outputs_counts_a_stale_output_as_missing(project):
    shutil.rmtree(project.get_latest_path("report.html").parents[1])
    assert project.run_and_list_nodes("--only-missing-outputs") == {"write_report"}
    assert project.run_and_list_nodes("--only-missing-outputs") == set()
    assert project.run_json_command("runs")[0]["reused"] == 22
    with (project.directory / "ratings.csv").open("a") as file:
        file.write("new,f1,5,1\n")
    arguments = ("--only-missing-outputs", "--pipeline")
    assert "raw_ratings has changed" in get_error_message(project.run(*arguments, "reporting"))
    assert project.run_and_list_nodes(*arguments, "ingestion") == {"clean_ratings", "draw_cases"}


def test_the_other_options_are_honoured(project):
    first = project.get_latest_path("metrics.parquet").parent.name
    threads = ("--runner", "ThreadRunner", "--async", "--nodes", "reporting.measure")
    assert project.run_and_list_nodes(*threads, "--params", "reporting.resamples=100") == {
        "measure"
    }
    options = {"node_names": "draw_accuracy", "load_versions": f"metrics:{first}"}
    (project.directory / "options.yml").write_text(json.dumps({"run": options}))
    assert_success(project.run_command("dayzero", "run", "--config", "options.yml"))
    rows = project.run_json_command("lineage", "metrics", "--run", "latest")
    assert rows[0]["version"] == first != project.get_latest_path("metrics.parquet").parent.name


def test_commands_use_the_recorded_parameters_and_warn_of_changed_files(project, tmp_path, tiny):
    model, log = shutil.copytree(tiny(), tmp_path / "other"), tmp_path / "log.csv"
    shutil.copy(project.directory / "ratings.csv", log)
    overrides = f"ingestion.liked_from=3,lm_scoring.index.model={model},ratings={log}"
    project.run_and_list_nodes("--to-outputs", "cases,item_index", "--params", overrides)
    result = assert_success(project.run_command("dayzero", "recommend", "Alien")).stderr
    assert "3 or more" in result
    assert "changed" not in result
    with log.open("a") as file:
        file.write("new,f1,5,1\n")
    (model / "config.json").unlink()
    result = project.run_command("dayzero", "recommend", "Alien")
    assert "log.csv changed after the latest run" in result.stderr
    assert "other' has no config.json" in get_error_message(result)


def test_corrupt_records_stop_no_command(project):
    runs = sorted((project.directory / "data/local/runs").iterdir())
    runs[-1].write_text("{")
    project.get_latest_path("cases.parquet").with_name("lineage.json").write_text("")
    result = assert_success(project.run_command("dayzero", "runs"))
    assert f"{runs[-1].name} is damaged" in result.stderr
    assert runs[0].stem in result.stdout
    assert_success(project.run_command("dayzero", "prune", "--keep", 5))
    assert get_error_message(project.run("--pipeline", "reporting")).endswith(
        "--pipeline ingestion"
    )
    assert project.run_and_list_nodes() == {"draw_cases"}
    assert project.run_json_command("prune", "--keep", 1)


def test_outputs_inherit_the_permissions_of_a_private_file(project):
    (project.directory / "ratings.csv").chmod(0o600)
    assert project.run_and_list_nodes("--pipeline", "ingestion") == set()
    project.run_and_list_nodes("--pipeline", "reporting", "--params", "rerun=true")
    (project.directory / "ratings.csv").unlink()
    assert_success(project.run_command("dayzero", "handoff", "export", "run.zip"))
    outputs = [
        project.get_latest_path(name)
        for name in ("ratings.parquet", "cases.parquet", "report.html")
    ]
    assert {file.stat().st_mode & 0o777 for file in [*outputs, project.directory / "run.zip"]} == {
        0o600
    }


def test_no_user_id_is_shown(finished_project, ratings):
    page = finished_project.get_latest_path("report.html").read_text().partition("<body")[2]
    examples = pd.read_parquet(finished_project.get_latest_path("example_lists.parquet")).to_csv()
    for output in (page, examples, finished_project.results["reporting"].stdout):
        assert "They like" in output
        assert not set(re.findall(r"\w+", output)) & set(ratings["user_id"])


def test_stale_inputs_are_refused_with_the_pipelines_to_rerun(project):
    assert project.run("--pipeline", "ingestion", "--params", "ingestion.seed=1").returncode == 0
    design = json.loads(project.get_latest_path("study_design.json").read_text())["protocol"]
    assert (design["seed"], design["test_share"], design["min_positives"]) == (1, 0.4, 4)
    message = get_error_message(project.run("--pipeline", "reporting"))
    assert message.endswith(
        "kedro run --pipeline lm_scoring; kedro run --pipeline collaborative_baselines"
    )


def test_changed_parameters_and_raw_files_are_noticed(project):
    message = get_error_message(
        project.run("--pipeline", "reporting", "--params", "ingestion.seed=5")
    )
    assert "the ingestion parameters have changed" in message
    with (project.directory / "ratings.csv").open("a") as file:
        file.write("new,f1,5,1\n")
    message = get_error_message(project.run("--pipeline", "reporting"))
    assert message.endswith("kedro run --pipeline ingestion")


def test_a_plain_kedro_session_is_checked_and_recorded_too(project):
    script = (
        "from kedro.framework.session import KedroSession as S;"
        "from kedro.framework.startup import bootstrap_project; bootstrap_project('.');"
        "S.create('.').run(pipeline_names=['reporting'])"
    )
    assert_success(project.run_command("python", "-c", script))
    latest = project.run_json_command("runs")[0]
    assert (latest["run"], latest["made"]) == (
        project.get_latest_path("report.html").parent.name,
        7,
    )
    assert "raw_ratings" in {
        row["dataset"] for row in project.run_json_command("lineage", "report")
    }
    missing = project.run_command("python", "-c", script[:-1] + ", only_missing_outputs=True)")
    assert "would keep stale outputs" in missing.stderr


def test_telemetry_is_off_without_the_consent_file(finished_project):
    script = (
        "import os, pathlib; os.environ.pop('KEDRO_DISABLE_TELEMETRY', None);"
        "from kedro_telemetry.plugin import _check_for_telemetry_consent as consent;"
        "from kedro.framework.cli.cli import KedroCLI; here = pathlib.Path.cwd();"
        "print(consent(here)); KedroCLI(here); print(consent(here))"
    )
    assert finished_project.run_command("python", "-c", script, cold=True).stdout.split() == [
        "None",
        "False",
    ]
