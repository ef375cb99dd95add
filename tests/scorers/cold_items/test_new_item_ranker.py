"""The ranker of new items, in a shop whose customers stay with a theme that no one word names."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from samples import build_catalogue, build_ratings

from dayzero.data.ratings import History
from dayzero.scorers.cold_items.embedding import solve_linear_systems
from dayzero.scorers.cold_items.features import FEATURE_NAMES
from dayzero.scorers.cold_items.training import outperforms_index
from dayzero.scorers.fitting import fit_scorer
from dayzero.scorers.hybrid.reranker import RerankerExamples
from dayzero.scorers.hybrid.softmax_head import SoftmaxHead
from dayzero.scorers.registry import build_scorer
from dayzero.storage.serialization import deserialize, serialize

RATED_COUNT, ITEM_COUNT, THEME_COUNT = 360, 400, 10
# Each theme has four brands. A colour says nothing about who buys an item.
TITLES = [f"brand{n % 40} colour{n // 40 % 3} code{n}" for n in range(ITEM_COUNT + THEME_COUNT)]
CATALOGUE = build_catalogue(TITLES[:ITEM_COUNT])
HISTORIES = [History.of([theme, 40 + theme]) for theme in range(THEME_COUNT)]  # of one brand


@pytest.fixture(scope="module")
def fitted():
    rng = np.random.default_rng(0)
    rows = [
        (f"u{user}", f"{item:04}")
        for user in range(400)
        for item in rng.permutation(np.arange(user % THEME_COUNT, RATED_COUNT, THEME_COUNT))[:10]
    ]
    ratings = build_ratings(pd.DataFrame(rows, columns=["user_id", "item_id"]), CATALOGUE)
    return fit_scorer(
        build_scorer("auto", {"model": "none", "encoder": "none"}), CATALOGUE, ratings
    )


def compute_theme_share(model):
    """Return the share of each history's four best unrated items that have its theme."""
    best = np.argsort(-model.score(HISTORIES)[:, RATED_COUNT:])[:, :4]
    return (best % THEME_COUNT == np.arange(THEME_COUNT)[:, None]).mean()


def test_it_learns_which_brands_share_customers(fitted):
    assert fitted.model.new_item_ranker
    assert (
        compute_theme_share(fitted.model)
        > 0.9
        > 0.5
        > compute_theme_share(fitted.model.feature_models.content)
    )


def test_new_items_only_exchange_their_scores(fitted):
    scores = fitted.model.score(HISTORIES)
    first_scores = replace(fitted.model, new_item_ranker=None).score(HISTORIES)
    assert (scores != first_scores).any()
    assert (scores[:, :RATED_COUNT] == first_scores[:, :RATED_COUNT]).all()
    assert (np.sort(scores) == np.sort(first_scores)).all()


def test_a_loaded_model_ranks_items_that_are_added_later(fitted):
    added_items = np.arange(ITEM_COUNT, len(TITLES))
    model = deserialize(serialize(fitted)).with_items(build_catalogue(TITLES), added_items).model
    other_brands = [History.of(history.items + THEME_COUNT) for history in HISTORIES]
    assert model.score(other_brands)[:, added_items].argmax(axis=1).tolist() == list(
        range(THEME_COUNT)
    )
    assert set(added_items) <= set(model._new_item_features.new_items)


def test_the_similarities_equal_a_dense_product(fitted):
    features, likes = fitted.model._new_item_features, np.array([3, 44, 399])
    terms, vectors = features.index.weighted_terms.toarray(), features.index.vectors
    cosines = (0.6 * terms @ terms.T + 0.4 * vectors @ vectors.T)[likes][:, features.new_items]
    columns = np.arange(len(features.new_items))
    values = features.compute_values(likes, columns, np.zeros(len(columns)))
    expected = np.log((cosines**3).sum(axis=0) + 0.003)
    assert values[:, FEATURE_NAMES.index("similarity_3")] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "expected"), [("embedding", True), ("density", False), ("index", False)]
)
def test_only_a_head_that_adds_to_the_index_is_accepted(name, expected):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 20, len(FEATURE_NAMES))).astype(np.float32)
    logits = x[..., FEATURE_NAMES.index("index")] + x[..., FEATURE_NAMES.index("embedding")]
    gains = np.eye(20)[(logits + rng.gumbel(size=logits.shape)).argmax(axis=1)]
    weights = dict.fromkeys(FEATURE_NAMES, 0.0) | {"index": 1.0}
    weights[name] += 1
    examples = RerankerExamples(x, np.zeros_like(gains), gains, np.arange(400))
    assert outperforms_index(SoftmaxHead(weights), examples) is expected


def test_conjugate_gradients_equal_a_direct_solution():
    rng = np.random.default_rng(0)
    factor, targets = rng.normal(size=(6, 6)), rng.normal(size=(6, 3))
    matrix = factor @ factor.T + np.eye(6)
    assert solve_linear_systems(matrix.__matmul__, targets) == pytest.approx(
        np.linalg.solve(matrix, targets)
    )
