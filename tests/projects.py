"""Running the real commands in a project directory."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import forks
import pandas as pd

from dayzero.lineage.versions import DatasetVersions
from dayzero.pipelines import PIPELINES

REPOSITORY = Path(__file__).parents[1]


class Project:
    """Runs commands in `directory`, with the environment `variables` added."""

    pipelines = PIPELINES

    def __init__(self, directory, **variables):
        self.directory, self.variables = directory, variables

    def start(self, *arguments, cold=False, **options):
        """Start the command `arguments` in a subprocess, with the `options` of `Popen`.

        It is forked from the server, unless it is a program's path or `cold` is set.
        """
        arguments = list(map(str, arguments))
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        variables = os.environ | {"PATH": path} | self.variables
        if forks.AVAILABLE and arguments[0] in forks.PROGRAMS and not cold:
            return forks.ForkedProcess(arguments, self.directory, variables, **options)
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
        }
        return subprocess.Popen(
            arguments, cwd=self.directory, env=variables, text=True, **streams, **options
        )

    def run_command(self, *arguments, **options):
        """Run the command `arguments` to completion, with the `options` of `start`."""
        process = self.start(*arguments, **options)
        output = process.communicate()
        return subprocess.CompletedProcess(arguments, process.returncode, *output)

    def run(self, *arguments, **options):
        """Run `kedro run` with `arguments`, and the `options` of `start`."""
        return self.run_command("kedro", "run", *arguments, **options)

    def run_and_list_nodes(self, *arguments, **options):
        """Run as `run` does, assert success, and return the nodes that were not skipped."""
        lines = assert_success(self.run(*arguments, **options)).stderr.splitlines()
        return {line[3:] for line in lines if line.startswith("── ") and "skipped" not in line}

    def run_json_command(self, *arguments):
        """Return the parsed JSON output of `dayzero` with `arguments`."""
        return json.loads(
            assert_success(self.run_command("dayzero", *arguments, "--format", "json")).stdout
        )

    def get_latest_path(self, name, env="local"):
        """Return the path of the latest version of the dataset file `name` in `env`."""
        (dataset,) = (self.directory / "data" / env).glob(f"*/{name}")
        versions = DatasetVersions(str(dataset))
        return Path(versions.get_address(versions.list_complete()[0]))

    def read_metrics(self, env="local"):
        """Return the latest `metrics` table in `env`."""
        return pd.read_parquet(self.get_latest_path("metrics.parquet", env))

    def read_files(self):
        """Return the content of every file in the project, by path."""
        return {path: path.read_bytes() for path in self.directory.rglob("*") if path.is_file()}


def assert_success(result):
    """Assert that the exit status of `result` is 0, and return it."""
    assert result.returncode == 0, result.stderr
    return result


def get_error_message(result):
    """Assert that `result` failed with no traceback, and return its error message."""
    assert result.returncode != 0
    assert "Traceback" not in result.stderr
    return result.stderr.splitlines()[-1]


def kill_when(process, condition):
    """Kill `process` as soon as `condition()` is true, which must be before it exits."""
    while not condition():
        assert process.poll() is None, process.communicate()
        time.sleep(0.005)
    process.kill()
    process.communicate()
    assert process.returncode == -9
