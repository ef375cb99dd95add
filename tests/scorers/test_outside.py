"""A scorer from outside the package: the one that the manual shows."""

import json
import re
import sys

import pytest
from projects import REPOSITORY, Project, assert_success, get_error_message
from samples import FILMS

import dayzero
from dayzero import InputError, Model, Recommender, Scorer

FILE_OPTIONS = ("--catalogue", "films.csv", "--ratings", "ratings.csv")


@pytest.fixture
def project(files, monkeypatch):
    manual = (REPOSITORY / "docs/scorers.md").read_text().partition("## Your own scorer")[2]
    code = re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1]
    (files / "recent.py").write_text(f"{code}\nopen('imported', 'w').close()\n")
    monkeypatch.setattr(sys, "path", sys.path[:])
    yield Project(files)
    sys.modules.pop("recent", None)


def test_an_external_scorer_recommends_and_is_evaluated_by_its_address(project):
    rows = project.run_json_command(
        "recommend", "Alien", *FILE_OPTIONS, "--scorer", "recent:Era", "--set", "width=2"
    )
    assert [row["year"] for row in rows[:3]] == [1980, 1982, 1982]
    rows = project.run_json_command(
        "evaluate", *FILE_OPTIONS, "--scorer", "recent:Era", "--scorer", "ease"
    )
    assert {"recent:Era", "ease", "popularity", "chance"} <= {row["run"] for row in rows}


def test_an_entry_point_gives_a_short_name(project, monkeypatch):
    (dist_info := project.directory / "recent-1.0.dist-info").mkdir()
    (dist_info / "METADATA").write_text("Name: recent\nVersion: 1.0\n")
    (dist_info / "entry_points.txt").write_text("[dayzero.scorers]\nera = recent:Era\n")
    monkeypatch.syspath_prepend(project.directory)
    assert Recommender(FILMS, scorer="era").recommend("Alien")["year"][0] == 1980


def test_a_saved_file_or_a_store_never_causes_an_import(project):
    assert_success(
        project.run_command(
            "dayzero", "fit", *FILE_OPTIONS, "--scorer", "recent:Era", "-o", "saved"
        )
    )
    (project.directory / "imported").unlink()
    recommend_arguments = ("dayzero", "recommend", "Alien", "--load", "saved")
    for arguments in (recommend_arguments, ("dayzero", "evaluate", "--load", "saved")):
        assert "name it: --scorer recent:Era" in get_error_message(project.run_command(*arguments))
    assert not (project.directory / "imported").exists()
    result = assert_success(
        project.run_command(*recommend_arguments, "--scorer", "recent:Era", "--format", "json")
    )
    assert json.loads(result.stdout)[0]["year"] == 1980


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("absent:Era", "No module named 'absent'"),
        ("recent:Epoch", "recent has no Epoch"),
        ("recent:EraModel", "that is a dayzero.Scorer"),
        ("dayzero:Scorer", "with a fit method"),
    ],
)
def test_a_wrong_address_is_refused(project, address, message):
    with pytest.raises(InputError, match=message):
        Recommender(FILMS, scorer=address)


class ConstantModel(Model):
    scores: object

    def score(self, histories):
        return self.scores


class BrokenScorer(Scorer):
    use_of_ratings = "none"

    def fit(self, training):
        return ConstantModel({1, 2})


def test_a_contract_violation_is_reported(tmp_path):
    recommender = Recommender(FILMS, scorer=BrokenScorer)
    with pytest.raises(InputError, match=r"not \[users, items\]"):
        recommender.recommend()
    with pytest.raises(InputError, match=r"model\.scores holds a set, which cannot be saved"):
        recommender.save(tmp_path / "saved")
    assert not any(tmp_path.iterdir())


def test_evaluate_returns_the_tables_that_the_command_prints(project):
    settings = {"l2": 50, "values": "likes"}
    evaluation = dayzero.evaluate("films.csv", "ratings.csv", scorer="ease", settings=settings, k=3)
    arguments = ("--scorer", "ease", "--set", "l2=50", "--set", "values=likes", "-k", 3)
    assert project.run_json_command(
        "evaluate", *FILE_OPTIONS, *arguments
    ) == evaluation.summary.to_dict("records")
    assert '"l2": 50' in evaluation.metrics.query("run == 'ease'")["settings"].iloc[0]
    assert (
        evaluation.comparisons.query("run == 'ease' and other == 'chance'")["p_holm"].min() < 0.05
    )
    with pytest.raises(InputError, match="Unknown setting 'factors'"):
        dayzero.evaluate("films.csv", "ratings.csv", scorer="ease", settings={"factors": 2})
    with pytest.raises(InputError, match="k: Input should be less than or equal to 10000"):
        dayzero.evaluate("films.csv", "ratings.csv", scorer="ease", k=10**9)
