"""A scorer from outside the package, from its first run to a colleague's report."""

import json

import pandas as pd
from pandas.testing import assert_frame_equal
from projects import assert_success, get_error_message

MODULE = """
import pathlib

import numpy as np

from dayzero import Model, Scorer

pathlib.Path("imported").touch()


class Fixed(Model):
    scores: np.ndarray

    def score(self, histories):
        return np.tile(self.scores, (len(histories), 1))


class Last(Scorer):
    def fit(self, training):
        return Fixed(+np.arange(len(training.catalogue), dtype=float))
"""
SCORING = ("--pipelines", "collaborative_baselines,deployment")


def configure_scorer(project, scorer):
    runs = {"inherit": False, "runs": {"mine": {"label": "Mine", "scorer": scorer}}}
    parameters = {"collaborative_baselines": runs, "deployment": {"scorer": scorer}}
    (project.directory / "conf/local/parameters_mine.yml").write_text(json.dumps(parameters))


def test_it_runs_reruns_when_edited_and_is_never_imported_by_a_bundle(project, clone):
    configure_scorer(project, "mine:Last")
    assert "mine:Last cannot be imported" in get_error_message(project.run())
    (project.directory / "mine.py").write_text(MODULE)
    nodes = {"score_with_ratings", "fit_recommender", "recommend_to_everyone"}
    assert project.run_and_list_nodes(*SCORING) == nodes
    before = pd.read_parquet(project.get_latest_path("collaborative_scores.parquet"))
    assert set(before["run"]) == {"Mine"}

    (project.directory / "mine.py").write_text(MODULE.replace("+np", "-1 * np"))
    assert "mine:Last has changed" in get_error_message(project.run("--pipeline", "reporting"))
    assert project.run_and_list_nodes() == nodes | {
        "measure",
        "tabulate",
        "draw_accuracy",
        "write_report",
    }
    after = pd.read_parquet(project.get_latest_path("collaborative_scores.parquet"))
    assert before["item_id"].tolist() != after["item_id"].tolist()

    assert_success(project.run_command("dayzero", "handoff", "export", "run.zip"))
    assert_success(clone.run_command("dayzero", "handoff", "import", project.directory / "run.zip"))
    assert "measure" in clone.run_and_list_nodes("--pipeline", "reporting")
    assert_frame_equal(clone.read_metrics(), project.read_metrics())
    (clone.directory / "mine.py").write_text(MODULE)
    for pipeline in ("collaborative_baselines", "deployment"):
        assert "never causes an import" in get_error_message(clone.run("--pipeline", pipeline))
    assert not (clone.directory / "imported").exists()


def test_an_entry_point_names_it(project, tmp_path):
    (package := tmp_path / "site/mine-1.0.dist-info").mkdir(parents=True)
    (package / "METADATA").write_text("Name: mine\nVersion: 1.0\n")
    (package / "entry_points.txt").write_text("[dayzero.scorers]\nlast = mine:Last\n")
    (package.parent / "mine.py").write_text(MODULE)
    configure_scorer(project, "last")
    project.variables = {"PYTHONPATH": str(package.parent)}
    assert "score_with_ratings" in project.run_and_list_nodes(*SCORING, cold=True)
    project.variables = {}
    project.run_and_list_nodes("--pipeline", "reporting")
    assert "Mine" in set(project.read_metrics()["run"])
