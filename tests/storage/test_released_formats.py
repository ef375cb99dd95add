"""Recommenders that earlier releases saved open, and give the lists that those releases gave."""

import json
import shutil
import zipfile
from pathlib import Path

import pytest
from saved_lists import compute_lists

from dayzero import Recommender
from dayzero.data.ratings import History
from dayzero.engine import engine
from dayzero.engine.query import ListSteps

FIXTURE = Path(__file__).parents[1] / "fixtures/recommenders-v2.zip"
EXPECTED_LISTS = json.loads(zipfile.Path(FIXTURE, "lists.json").read_text())


@pytest.fixture(scope="module")
def fixture_directory(tmp_path_factory):
    shutil.unpack_archive(FIXTURE, directory := tmp_path_factory.mktemp("saved"))
    return directory


@pytest.fixture(autouse=True)
def enter_fixture_directory(fixture_directory, monkeypatch):
    """The files name their tiny models by relative paths."""
    monkeypatch.chdir(fixture_directory)


def assert_same_lists(actual, expected):
    assert actual.keys() == expected.keys()
    for request, rows in expected.items():
        item_ids, scores = zip(*actual[request], strict=True)
        assert list(item_ids) == [item_id for item_id, _ in rows], request
        assert scores == pytest.approx([score for _, score in rows], abs=5e-3), request


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.real_model] * (name == "default-encoder"))
        for name in EXPECTED_LISTS
    ],
)
def test_format_2_gives_its_recorded_lists_and_again_after_saving(name, tmp_path, monkeypatch):
    # That release excluded viewed items, which is a rule of requests and no part of the file.
    monkeypatch.setattr(History, "barred", lambda history, repeats: history.items)
    # Nor did it have the default list steps.
    monkeypatch.setattr(engine, "select_request_steps", lambda request, fitted: ListSteps.NONE)
    recommender = Recommender.load(name)
    recommender.save(tmp_path / "resaved")
    assert_same_lists(compute_lists(recommender), EXPECTED_LISTS[name])
    assert_same_lists(compute_lists(Recommender.load(tmp_path / "resaved")), EXPECTED_LISTS[name])
