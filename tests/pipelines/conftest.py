import json
import os
import shutil
import sys

import pytest
from click.testing import CliRunner
from custom_projects import SETTINGS, CustomProject
from projects import PIPELINES, REPOSITORY, Project, assert_success
from samples import FILMS
from studies import NEW_USER_SETTINGS

from dayzero.cli.main import main


def create_clone(directory):
    shutil.copytree(REPOSITORY / "conf", directory / "conf", ignore=shutil.ignore_patterns("local"))
    shutil.copy(REPOSITORY / "pyproject.toml", directory)
    for name in ("src", "conf/local"):
        (directory / name).mkdir()
    return Project(directory)


@pytest.fixture
def clone(tmp_path):
    """A colleague's checkout, with no data, no local configuration, no model and no cache."""
    project = create_clone(tmp_path / "clone")
    empty = str(tmp_path / "nothing")
    project.variables = {"DAYZERO_CACHE": empty, "HF_HUB_CACHE": empty, "HF_HUB_OFFLINE": "1"}
    return project


@pytest.fixture(scope="session")
def finished_project(tmp_path_factory, ratings, tiny):
    """A project in which each pipeline has run alone. Tests that change it take `project`."""
    directory = create_clone(tmp_path_factory.mktemp("project")).directory
    titles_with_markup = FILMS["title"].replace(
        "Heat (1995)", "</script><img src=x onerror=alert(1)>{{7*7}}"
    )
    FILMS.assign(title=titles_with_markup).to_csv(directory / "films.csv", index=False)
    ratings.to_csv(directory / "ratings.csv", index=False)
    bodies = ["Movies like Blade Runner", "Films such as Toy Story or Notting Hill"]
    bodies = [*bodies * 5, "Aunt Wilhelmina loved Blade Runner"]
    (directory / "c.jsonl").write_text(
        "".join(json.dumps({"body": body}) + "\n" for body in bodies)
    )
    sources = {"catalogue": "films.csv", "ratings": "ratings.csv", "comments": "c.jsonl"}
    model = {"model": tiny()}
    parameters = {"ingestion": NEW_USER_SETTINGS, "lm_scoring": {"shared": model, "index": model}}
    (directory / "conf/local/globals.yml").write_text(json.dumps(sources))
    (directory / "conf/local/parameters.yml").write_text(json.dumps(parameters))
    project = Project(directory)
    project.results = {name: assert_success(project.run("--pipeline", name)) for name in PIPELINES}
    return project


@pytest.fixture
def project(finished_project, tmp_path):
    """A copy of `finished_project` that a test may change."""
    return Project(shutil.copytree(finished_project.directory, tmp_path / "copy"))


@pytest.fixture
def open_project(monkeypatch, tmp_path):
    """Opens a `CustomProject`, and then undoes what Kedro does to the process."""
    (logging_path := tmp_path / "logging.yml").write_text(
        "{version: 1, disable_existing_loggers: false}"
    )
    monkeypatch.setenv("KEDRO_LOGGING_CONFIG", str(logging_path))
    monkeypatch.setenv("PYTHONPATH", os.environ.get("PYTHONPATH", ""))
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(
        sys, "dont_write_bytecode", True
    )  # An edit may keep a file's size and time.
    return lambda directory: CustomProject(directory, monkeypatch)


@pytest.fixture(scope="session")
def new_project(tmp_path_factory, ratings):
    """The directory that `dayzero new` writes, with the cheapest settings."""
    (directory := tmp_path_factory.mktemp("new") / "shop").mkdir()
    FILMS.to_csv(directory / "films.csv", index=False)
    ratings.to_csv(directory / "ratings.csv", index=False)
    files = ["--catalogue", f"{directory}/films.csv", "--ratings", f"{directory}/ratings.csv"]
    assert CliRunner().invoke(main, ["new", str(directory), *files]).exit_code == 0
    (directory / "conf/local/parameters.yml").write_text(json.dumps(SETTINGS))
    return directory


@pytest.fixture
def shop(new_project, open_project, tmp_path):
    """A copy of `new_project`, to which a test adds its own nodes."""
    return open_project(shutil.copytree(new_project, tmp_path / "shop"))
