"""Each invalid option of `kedro run` gets one error message."""

import json
import shutil

import pytest
from projects import Project, assert_success, get_error_message

CASES = [
    (("--params", "ingestion.sed=1"), "ingestion: Unknown setting 'sed'. Did you mean 'seed'?"),
    (("--params", "ingestoin.seed=1"), "Did you mean 'ingestion'?"),
    (("--params", "collaborative_baselines.runs.bpr.settings.factor=1"), "mean 'factors'?"),
    (("--params", "catalogue=none.csv"), "none.csv: there is no such file"),
    (("--load-versions", "rating:2020-01-01T00.00.00.000Z"), "Did you mean 'ratings'"),
    (("--runner", "ParallelRunner"), "would lose the lineage"),
    (("--runner", "ThredRunner"), "Did you mean 'ThreadRunner'"),
    (("--runner-params", "workers=2"), "cannot start with these --runner-params"),
    (("--from-nodes", "mesure"), "Did you mean 'measure'"),
    (("--to-nodes", "measure", "--pipeline", "ingestion"), "Unknown node 'measure'"),
    (("--tags", "ingestion,reportng"), "Did you mean 'reporting'"),
    (("--namespaces", "reportng"), "Did you mean 'reporting'"),
    (("--from-inputs", "metrcs"), "Did you mean 'metrics'"),
    (("--to-outputs", "raw_ratings"), "Unknown output 'raw_ratings'"),
    (("--tags", "ingestion", "--nodes", "measure"), "leave no node to run"),
    (("--config", "conf/base/globals.yml"), "needs a `run:` section"),
    (("--load-versions", "ratings:2020-01-01T00.00.00.000Z"), "would make anew"),
    (("-p", "ingestion", "-lv", "metrics:2020-01-01T00.00.00.000Z"), "does not use"),
    (("-p", "reporting", "-lv", "cases:2020-01-01T00.00.00.000Z"), "has no such version"),
    (("--only-missing-outputs", "--params", "rerun=true"), "contradict"),
    (("--params", "deployment.settings.kind=books"), "belongs under lm_scoring.index"),
    (("--params", "deployment.scorer=eas"), "Did you mean 'ease'"),
    (("--env", "ml1"), "Did you mean 'ml1m'"),
    (("--pipeline", "ingest"), "Did you mean 'ingestion'?"),
    # Another environment sees nothing of this one's data.
    (("--env", "ml1m", "--pipeline", "ngram_mining"), "catalogue has not been made yet"),
]
# Kedro's start-up takes longer than any case, so one process runs them all.
SCRIPT = """
import json, sys
from click.testing import CliRunner
from kedro.framework.startup import bootstrap_project

bootstrap_project(".")
from dayzero.cli import cli

for arguments in json.loads(sys.argv[1]):
    result = CliRunner().invoke(cli, ["run", *arguments])
    is_handled = isinstance(result.exception, SystemExit)
    print(json.dumps([result.exit_code, is_handled, result.stderr]))
"""


@pytest.fixture(scope="module")
def results(finished_project, tmp_path_factory):
    """By arguments: the exit status, whether no exception escaped, and the standard error."""
    project = Project(
        shutil.copytree(finished_project.directory, tmp_path_factory.mktemp("options") / "copy")
    )
    all_arguments = [arguments for arguments, _ in CASES]
    output = assert_success(
        project.run_command("python", "-c", SCRIPT, json.dumps(all_arguments))
    ).stdout
    return dict(zip(all_arguments, map(json.loads, output.splitlines()), strict=True))


@pytest.mark.parametrize(("arguments", "message"), CASES)
def test_an_invalid_option_gets_one_message(results, arguments, message):
    exit_code, is_handled, stderr = results[arguments]
    assert exit_code != 0
    assert is_handled
    assert "Traceback" not in stderr
    assert message in stderr.splitlines()[-1]


def test_the_kedro_command_reports_it_the_same_way(finished_project):
    assert "Did you mean 'ingestion'?" in get_error_message(
        finished_project.run("--pipeline", "ingest")
    )
