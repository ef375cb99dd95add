import os

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from samples import FILMS

from dayzero import Recommender
from dayzero.storage import cache


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("DAYZERO_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_eviction_is_least_recently_used_and_skips_foreign_files(cache_directory, monkeypatch):
    monkeypatch.setenv("DAYZERO_CACHE_GB", "0.0035")  # three entries
    (cache_directory / "index").mkdir(parents=True)
    (cache_directory / "index/mine.npz").write_bytes(bytes(5_000_000))
    for age, key in enumerate("abc"):
        cache.get_or_compute("index", key, lambda: {"x": np.zeros(125_000)})
        os.utime(cache.get_entry_path("index", key), (age, age))
    cache.get_or_compute("index", "a", lambda: pytest.fail("The entry was recomputed"))
    cache.get_or_compute("models", "d", lambda: {"x": np.zeros(125_000)})
    assert [cache.get_entry_path("index", key).exists() for key in "abc"] == [True, False, True]
    assert (cache_directory / "index/mine.npz").exists()


@pytest.mark.parametrize("fraction", [0, 0.5])
def test_truncated_entries_are_recomputed(cache_directory, ratings, tiny, fraction):
    expected = Recommender(FILMS, ratings, model=tiny()).recommend("Up")
    entries = list(cache_directory.rglob("*.npz"))
    assert {path.relative_to(cache_directory).parts[0] for path in entries} >= {
        "encodings",
        "index",
        "models",
    }
    for path in entries:
        os.truncate(path, int(fraction * path.stat().st_size))
    assert_frame_equal(Recommender(FILMS, ratings, model=tiny()).recommend("Up"), expected)


def test_a_cache_that_cannot_be_written_loses_no_fit(
    cache_directory, ratings, tiny, caplog, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setenv("DAYZERO_CACHE", str(cache_directory.with_name("writable")))
        expected = Recommender(FILMS, ratings, model=tiny()).recommend("Up")
    cache_directory.write_text("a file in place of the directory")
    assert_frame_equal(Recommender(FILMS, ratings, model=tiny()).recommend("Up"), expected)
    assert caplog.text.count("Results cannot be cached") == 1
