"""A project with a team's own nodes, whose commands run in the test's process."""

import importlib
import json
import sys
import textwrap

import yaml
from click.testing import CliRunner

from dayzero.cli.main import main

PIPELINE_HEADER = """\
from functools import partial
from pathlib import Path

import pandas as pd
from kedro.pipeline import Node, Pipeline
"""
# The cheapest configuration that still makes a report and a recommender.
SETTINGS = {
    "ingestion": {"split": "auto"},
    "lm_scoring": {"inherit": False, "runs": {}, "completions": 0},
    "collaborative_baselines": {
        "inherit": False,
        "runs": {"popularity": {"label": "Popularity", "scorer": "popularity"}},
    },
    "reporting": {"resamples": 100},
    "deployment": {"scorer": "popularity"},
}


class CustomProject:
    """The project in `directory`, whose package is `shop`. `monkeypatch` enters the directory."""

    def __init__(self, directory, monkeypatch):
        self.directory, self._monkeypatch = directory, monkeypatch

    def write(self, name, content):
        """Write the file `name`, with `content` as text or, if it is a dict, as YAML."""
        (path := self.directory / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(
            textwrap.dedent(content) if isinstance(content, str) else yaml.dump(content)
        )

    def replace(self, name, old, new):
        """Replace the text `old` with `new` in the file `name`."""
        text = (self.directory / name).read_text()
        assert old in text
        (self.directory / name).write_text(text.replace(old, new))

    def add_pipeline(self, name, nodes, code=""):
        """Add the pipeline `name`, with the expression `nodes` below the definitions in `code`."""
        factory = f"def create_pipeline():\n    return Pipeline([{nodes}])\n"
        text = "\n".join([PIPELINE_HEADER, textwrap.dedent(code), factory])
        self.write(f"src/shop/pipelines/{name}/__init__.py", text)

    def invoke(self, *arguments):
        """Return the result of `dayzero` with `arguments`, on newly imported project code."""
        self._monkeypatch.chdir(self.directory)
        self._monkeypatch.syspath_prepend(self.directory / "src")
        for name in [name for name in sys.modules if name.partition(".")[0] == "shop"]:
            del sys.modules[name]
        importlib.invalidate_caches()
        return CliRunner().invoke(main, list(map(str, arguments)))

    def run_command(self, *arguments):
        """Run `dayzero` with `arguments`, assert success, and return the result."""
        result = self.invoke(*arguments)
        if not isinstance(result.exception, SystemExit | None):
            raise result.exception
        assert result.exit_code == 0, result.stderr
        return result

    def run_and_list_nodes(self, *arguments):
        """Run the pipelines with `arguments`, and return the nodes that were not skipped."""
        lines = self.run_command("run", *arguments).stderr.splitlines()
        return {line[3:] for line in lines if line.startswith("── ") and "skipped" not in line}

    def run_json_command(self, *arguments):
        """Return the parsed JSON output of `dayzero` with `arguments`."""
        return json.loads(self.run_command(*arguments, "--format", "json").stdout)

    def get_error_message(self, *arguments):
        """Assert that `dayzero` with `arguments` fails with no traceback, and return its error."""
        result = self.invoke(*arguments)
        assert isinstance(result.exception, SystemExit), result.exception or result.stderr
        return result.stderr.splitlines()[-1]

    def read_latest_record(self):
        """Return the JSON record of the latest run."""
        return json.loads(max(self.directory.glob("data/local/runs/*.json")).read_text())
