import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from samples import build_catalogue, fit_model

from dayzero import InputError
from dayzero.data.arrays import hash_texts, mix_hashes
from dayzero.data.ratings import History
from dayzero.engine.query import RankingQuery
from dayzero.engine.ranking import rank_block, sort_candidates
from dayzero.retrieval.exhaustive import select_candidates

KEYS, SALTS = hash_texts(map(str, range(300))), hash_texts("xyz")


def assert_equals_full_sort(scores, eligible, k):
    lists = sort_candidates(select_candidates(scores, eligible, k), k, KEYS, SALTS)
    expected = []
    for row, salt in enumerate(SALTS):
        tie_breakers = mix_hashes(KEYS, salt)
        items = np.flatnonzero(eligible[row])
        cells = sorted((-scores[row, item], tie_breakers[item], item) for item in items)[:k]
        expected += [(row, n, item, -cost) for n, (cost, _, item) in enumerate(cells, start=1)]
    assert list(zip(*lists, strict=True)) == expected


@given(arrays(float, (3, 8), elements=st.integers(-2, 2)), arrays(bool, (3, 8)), st.integers(1, 10))
def test_a_list_is_the_start_of_the_sorted_eligible_items(scores, eligible, k):
    assert_equals_full_sort(scores, eligible, k)


@given(st.integers(0, 1000), st.integers(1, 4))
def test_pruning_many_ties_changes_no_list(seed, k):
    scores = 1.0 * np.random.default_rng(seed).binomial(2, 0.005, (3, 300))
    assert_equals_full_sort(scores, np.ones(scores.shape, bool), k)


@pytest.mark.parametrize("target", [0, 4], ids=["first in every order", "last"])
def test_ties_are_broken_uniformly(target):
    catalogue = build_catalogue([f"Film {n}" for n in range(2005)])
    histories = [History.of([5 + n]) for n in range(2000)]
    query = RankingQuery(histories, 1, candidates=[np.arange(5)] * 2000)
    lists = rank_block(fit_model("chance", catalogue), catalogue, query)
    assert (lists.item == target).mean() == pytest.approx(0.2, abs=0.03)


@pytest.mark.parametrize("invalid_score", [np.nan, np.inf, -np.inf])
def test_a_score_that_is_not_finite_never_reaches_a_list(invalid_score):
    scores = np.array([[1, 2, 3, 4, 5, 6, 7, invalid_score]])
    with pytest.raises(InputError, match="not finite"):
        select_candidates(scores, np.ones((1, 8), dtype=bool), 8)
