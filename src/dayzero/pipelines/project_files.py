"""The files of a new Kedro project that do not depend on the team's data."""

import json
import keyword
import re
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from dayzero.lineage.config import PACKAGED_CONF

_PYPROJECT = """\
# It needs dayzero, which brings Kedro, in the same environment.
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "{package}"
version = "0.1.0"

[tool.kedro]
package_name = "{package}"
project_name = "{package}"
kedro_init_version = "{kedro}"
source_dir = "src"
"""
_SETTINGS = '''\
"""Kedro's settings. To add hooks of your own: `HOOKS = (*HOOKS, MyHooks())`."""

from dayzero.settings import (  # noqa: F401
    CONFIG_LOADER_ARGS,
    CONFIG_LOADER_CLASS,
    DISABLE_HOOKS_FOR_PLUGINS,
    HOOKS,
    SESSION_CLASS,
)
'''
_REGISTRY = '''\
"""The project's pipelines: those in pipelines/, and dayzero's."""

from kedro.framework.project import find_pipelines
from kedro.pipeline import Pipeline

from dayzero.pipelines.registry import add_dayzero_pipelines


@add_dayzero_pipelines
def register_pipelines() -> dict[str, Pipeline]:
    """Return each pipeline by name, and all of them as `__default__`."""
    pipelines = find_pipelines(raise_errors=True)
    pipelines["__default__"] = sum(pipelines.values(), Pipeline([]))
    return pipelines
'''
_CLI = '''\
"""Makes `kedro run` report bad input as one message."""

from dayzero.cli import cli  # noqa: F401
'''
_CATALOG = """\
# Your datasets. dayzero's, such as `catalogue`, `ratings` and `metrics`, are there already.
# An exported graph shows the rows only of those that have `personal: false`.
#
# top_sellers:
#   type: pandas.CSVDataset
#   filepath: ${globals:root}/08_reporting/top_sellers.csv
#   metadata: {personal: false}
"""
_PARAMETERS = """\
# Your parameters, for every environment. conf/local/parameters.yml has dayzero's settings.
"""
_TEST = """\
from pathlib import Path

from kedro.framework.project import pipelines
from kedro.framework.session import KedroSession
from kedro.framework.startup import bootstrap_project

PROJECT = Path(__file__).parents[1]


def test_every_input_dataset_is_in_the_catalog():
    bootstrap_project(PROJECT)
    with KedroSession.create(PROJECT) as session:
        catalog = session.load_context().catalog
    inputs = {name for name in pipelines["__default__"].inputs() if not name.startswith("params:")}
    assert inputs
    assert [name for name in inputs if name not in catalog] == []
"""
_README = """\
# {package}

A [Kedro](https://kedro.org) project that runs dayzero's pipelines beside its own.

```sh
dayzero run                  # or kedro run. Nodes whose inputs have not changed are skipped
kedro viz run                # the graph
kedro pipeline create NAME   # a pipeline of your own, in src/{package}/pipelines
dayzero lineage metrics      # what a dataset was made from
pytest
```

| Path | What it holds |
| --- | --- |
| `conf/local/globals.yml` | The raw files. |
| `conf/local/parameters.yml` | dayzero's settings, and the scorers to compare. |
| `conf/base/` | Your own datasets and parameters. |
| `notebooks/results.ipynb` | How to read the datasets after a run. |
| `data/` | Every version of every dataset, and the record of each run. git ignores it. |
"""
_NOTEBOOK_CELLS = (
    """\
from pathlib import Path

from kedro.framework.session import KedroSession
from kedro.framework.startup import bootstrap_project

project = Path.cwd().parent
bootstrap_project(project)
catalog = KedroSession.create(project).load_context().catalog""",
    'catalog.load("metrics")  # after `dayzero run`',
)


def build_package_files(project: Path) -> dict[Path, str]:
    """Return the text of each file that makes the directory `project` a Kedro project."""
    package = _choose_package_name(project)
    source = project / "src" / package
    return {
        source / "__init__.py": "",
        source / "pipelines/__init__.py": "",
        source / "settings.py": _SETTINGS,
        source / "pipeline_registry.py": _REGISTRY,
        source / "cli.py": _CLI,
        project / "pyproject.toml": _PYPROJECT.format(package=package, kedro=version("kedro")),
    }


def build_optional_files(project: Path) -> dict[Path, str]:
    """Return the text of each file that `project` gets unless it has one of that name."""
    cell: dict[str, object] = {
        "cell_type": "code",
        "metadata": {},
        "execution_count": None,
        "outputs": [],
    }
    notebook = {
        "cells": [cell | {"id": f"cell-{i}", "source": s} for i, s in enumerate(_NOTEBOOK_CELLS)],
        "metadata": {"kernelspec": {"name": "python3", "display_name": "Python 3"}},
        "nbformat": 4,
        "nbformat_minor": 5,
    }
    ignored = ("/data/", ".viz/", "__pycache__/", ".ipynb_checkpoints/", "conf/**/credentials*")
    return {
        project / ".telemetry": "consent: false\n",
        project / ".gitignore": "".join(f"{pattern}\n" for pattern in ignored),
        project / "README.md": _README.format(package=_choose_package_name(project)),
        project / "conf/logging.yml": (PACKAGED_CONF / "logging.yml").read_text("utf-8"),
        project / "conf/base/catalog.yml": _CATALOG,
        project / "conf/base/parameters.yml": _PARAMETERS,
        project / "notebooks/results.ipynb": json.dumps(notebook, indent=1) + "\n",
        project / "tests/__init__.py": "",
        project / "tests/pipelines/__init__.py": "",
        project / "tests/test_project.py": _TEST,
    }


def _choose_package_name(project: Path) -> str:
    """Return the directory's name as an identifier that hides no other module."""
    name = re.sub(r"[^a-z0-9]+", "_", project.name.lower()).strip("_")
    is_valid = len(name) > 1 and name.isidentifier() and not keyword.iskeyword(name)
    spec = find_spec(name) if is_valid else None
    is_taken = name == "tests" or (spec is not None and spec.origin is not None)
    return name if is_valid and not is_taken else f"project_{name}".rstrip("_")
