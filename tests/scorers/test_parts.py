"""The feature models of `auto` that are also scorers, against naive loops and dense algebra."""

from collections import defaultdict
from dataclasses import replace
from itertools import product
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import build_catalogue, build_ratings, build_table, fit_model
from scipy.sparse import csr_array, random_array

from dayzero.data import query_rows, sparse_rows
from dayzero.data.baskets import assign_basket_numbers
from dayzero.data.query_rows import QueryRows
from dayzero.data.ratings import History
from dayzero.scorers.collaborative import sparse_products
from dayzero.scorers.collaborative.transitions import DECAYING_LAG_WEIGHTS

CATALOGUE = build_catalogue()
ITEM_COUNT = len(CATALOGUE)


@pytest.fixture(scope="module")
def log(ratings):
    """Times are coarse, so that many events share a basket."""
    return build_ratings(ratings.assign(timestamp=ratings["timestamp"] // 120), CATALOGUE)


def group_baskets(history):
    baskets = defaultdict(list)
    for item, timestamp in zip(history.items, history.times, strict=True):
        baskets[timestamp].append(item)
    return [baskets[timestamp] for timestamp in sorted(baskets)]


def to_unit_vector(basket):
    return np.isin(np.arange(ITEM_COUNT), basket) / len(basket) ** 0.5


def compute_recency_weights(history, decay):
    weights = sum(
        decay**age * to_unit_vector(b) for age, b in enumerate(group_baskets(history)[::-1])
    )
    return weights / weights.sum()


@given(st.integers(0, 99), st.integers(1, 16), st.sampled_from([0.01, 0.2, 0.9]), st.integers(1, 5))
def test_query_rows_multiply_as_scipy_does(seed, user_count, density, n):
    left, right = (
        random_array(shape, density=density, rng=seed + k, format="csr", dtype=np.float32)
        for k, shape in enumerate([(user_count, 40), (40, 300)])
    )
    rows, expected = QueryRows.from_csr(left), (left @ right).toarray()
    summed = rows.multiply_sparse(right).sum_duplicates()
    with patch.object(query_rows, "_ENTRIES_PER_GATHER", 7):
        chunked = rows.multiply_sparse_to_dense(right)
    for actual in (
        chunked,
        rows.multiply_sparse_to_dense(right),
        rows.multiply_dense(right.toarray()),
        summed.to_dense(),
    ):
        np.testing.assert_allclose(actual, expected, atol=1e-4)
    assert len(summed.values) == np.count_nonzero(expected)
    for pruned in (
        rows.keep_top_entries(n).to_dense(),
        sparse_rows.keep_top_entries(left, n).toarray(),
    ):
        assert (np.count_nonzero(pruned, axis=1) <= n).all()
        np.testing.assert_array_equal(np.sort(pruned)[:, -n:], np.sort(left.toarray())[:, -n:])


@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from([np.nan, -1, 0, 5, np.inf]))))
def test_baskets_are_numbered_by_user_and_time(events):
    keys = [(user, -np.inf if np.isnan(timestamp) else timestamp) for user, timestamp in events]
    users, times = (np.array([event[n] for event in events]) for n in (0, 1))
    assert assign_basket_numbers(users, times).tolist() == [
        sorted(set(keys)).index(k) for k in keys
    ]


@pytest.mark.parametrize("user_count", [8, 60], ids=["far fewer users than items", "more"])
def test_ease_with_dropout_penalises_each_item_by_its_count(log, user_count):
    log = log.select_entries(log.users < user_count)
    model = fit_model("ease", CATALOGUE, log, l2=3, dropout=0.75, values="likes")
    scores, x = model.score(log.list_histories()), log.likes.toarray().astype(float)
    for item in range(ITEM_COUNT):
        others = np.delete(x, item, axis=1)
        penalty = np.diag(3 + 3 * others.sum(axis=0))
        weights = np.linalg.solve(others.T @ others + penalty, others.T @ x[:, item])
        assert scores[:, item] == pytest.approx(others @ weights, abs=1e-4)


@pytest.mark.parametrize("name", ["itemknn", "together"])
def test_item_neighbours_follow_their_formula(log, name, monkeypatch):
    monkeypatch.setattr(sparse_rows, "_BLOCK_PRODUCTS", 300)  # several blocks
    liked = [history.only(history.opinions > 0) for history in log.list_histories()]
    rows = [b for h in liked for b in (group_baskets(h) if name == "together" else [h.items])]
    counts, pairs = (
        np.bincount(np.concatenate(rows), minlength=ITEM_COUNT) + 3,
        np.zeros((ITEM_COUNT, ITEM_COUNT)),
    )
    for row in rows:
        for i, j in product(row, row):
            pairs[i, j] += (i != j) / len(row) ** 0.5 / counts[i] ** 0.5 / counts[j] ** 0.3
    singles = [History.of([item]) for item in range(ITEM_COUNT)]
    assert fit_model(name, CATALOGUE, log).score(singles) == pytest.approx(pairs, abs=1e-5)
    pruned = np.sort(fit_model(name, CATALOGUE, log, neighbours=3).score(singles))
    assert pruned[:, -3:] == pytest.approx(np.sort(pairs)[:, -3:], abs=1e-5)
    assert not pruned[:, :-3].any()


def test_the_graph_filter_follows_its_formula(log):
    x = log.likes.toarray().astype(float)
    roots = np.sqrt(x.sum(axis=0) + 5)
    graph = x / roots / x.sum(axis=1, keepdims=True) ** 0.25
    values, vectors = np.linalg.eigh(graph.T @ graph)
    expected = (x / roots) @ (vectors * (values / (values + values[-1] / 8))) @ vectors.T * roots
    scores = fit_model("graphfilter", CATALOGUE, log).score(log.list_histories())
    assert scores == pytest.approx(expected, abs=1e-4)


def test_user_neighbours_follow_their_formula(log):
    x = log.likes.toarray().astype(float)
    rows = x / x.sum(axis=1, keepdims=True) ** (1 / 3)
    matches = rows[:, [0, 5, 9]] @ (x.sum(axis=0)[[0, 5, 9]] + 5) ** -0.15
    scores = fit_model("userknn", CATALOGUE, log).score([History.of([0, 5, 9])])
    assert scores[0] == pytest.approx(matches**3 @ rows, rel=1e-4)


def test_session_neighbours_score_the_following_baskets(log):
    histories = [h.only(slice(4)) for h in log.list_histories()[:3]]
    sequences = [
        np.array([to_unit_vector(b) for b in group_baskets(h)]) for h in log.list_histories()
    ]
    rarity, expected = (log.user_counts + 5.0) ** -0.15, np.zeros((3, ITEM_COUNT))
    for (row, history), baskets in product(enumerate(histories), sequences):
        overlaps = baskets @ (compute_recency_weights(history, 0.8) * rarity)
        for position in np.flatnonzero(overlaps):
            match = sum(
                overlaps[before] * 0.8 ** (position - before) for before in range(position + 1)
            )
            for weight, later in zip([0.3, 1, 0.6, 0.36, 0.216], baskets[position:], strict=False):
                expected[row] += match**3 * weight * later
    scores = fit_model("sessionknn", CATALOGUE, log, neighbours=1000).score(histories)
    assert scores == pytest.approx(expected, rel=1e-3)


def test_transitions_follow_their_formulas(log):
    counts, sizes = np.zeros((ITEM_COUNT, ITEM_COUNT)), np.zeros(ITEM_COUNT)
    for history in log.list_histories():
        baskets = list(enumerate(map(to_unit_vector, group_baskets(history))))
        sizes += sum(basket for _, basket in baskets)
        for (a, earlier), (b, later) in product(baskets, baskets):
            counts += DECAYING_LAG_WEIGHTS.get(b - a, 0) * np.outer(earlier, later)
    np.fill_diagonal(counts, 0)
    totals, model = counts.sum(axis=1, keepdims=True), fit_model("transitions", CATALOGUE, log)
    history, weights = log.get_history("u7"), counts / (totals + 3) ** 0.5 / (sizes + 3) ** 0.3
    lifts = np.log1p(counts / (totals + 1) / ((sizes + 1) / sizes.sum()))
    for _ in range(2):  # Computing one matrix must not modify the other.
        assert model.score([history])[0] == pytest.approx(
            compute_recency_weights(history, 0.6) @ weights, rel=1e-4
        )
        assert model.transitions.lifts.toarray() == pytest.approx(lifts, rel=1e-4)


def test_trending_halves_a_like_as_later_events_arrive():
    rows = [("a", "f1", 5, 10), ("b", "f1", 5, 20), ("c", "f2", 1, 30), ("d", "f3", 5, 40)]
    log = build_ratings(build_table(rows), CATALOGUE)
    scores = fit_model("trending", CATALOGUE, log, half_life=0.25).score([History.of()])[0]
    assert scores[CATALOGUE.get_positions(["f1", "f2", "f3"])].tolist() == [1 / 8 + 1 / 4, 0, 1]


def test_trending_decays_along_each_sequence_where_times_are_positions():
    rows = [("a", "f1", 5, 1), ("a", "f2", 5, 2), ("a", "f3", 5, 3), ("b", "f4", 5, 1)]
    scores = fit_model("trending", CATALOGUE, build_ratings(build_table(rows), CATALOGUE)).counts
    assert scores[CATALOGUE.get_positions(["f1", "f2", "f3", "f4"])].tolist() == [0.25, 0.5, 1, 1]


def test_a_history_holds_the_time_of_each_items_latest_event():
    rows = [("a", "f1", 1), ("a", "f2", 2), ("a", "f1", 3)]
    log = build_ratings(build_table(rows, "user_id item_id timestamp"), CATALOGUE)
    history = log.get_history("a")
    assert history.items.tolist() == CATALOGUE.get_positions(["f2", "f1"]).tolist()
    assert (history.times.tolist(), log.times.tolist()) == ([2, 3], [2, 1])
    assert history.timed
    assert not replace(history, times=np.full(2, np.nan)).timed


@given(st.integers(0, 99), st.sampled_from([0.02, 0.3]), st.sampled_from([1, 0.5, 0.1]))
def test_the_gram_matrix_is_the_same_by_dense_and_by_sparse_rows(seed, density, step):
    rng = np.random.default_rng(seed)
    x = rng.integers(1, 6, (50, 90)) * step * (rng.random((50, 90)) < density * rng.random((50, 1)))
    with patch.multiple(sparse_products, _GRAM_CELLS=700, _BLOCK_CELLS=900):
        np.testing.assert_allclose(sparse_products.compute_gram(csr_array(x)), x.T @ x, rtol=1e-12)
