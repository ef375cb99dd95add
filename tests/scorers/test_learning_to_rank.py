"""The validation queries of `auto`, and the heads and the reranker that are fitted to them."""

import numpy as np
import pytest
from samples import build_ratings
from scipy.optimize import approx_fprime
from scipy.special import log_softmax, softmax
from shops import CATALOGUE, build_basket_log, build_walk_log

from dayzero.scorers.hybrid import linear_heads, reranker, validation_folds
from dayzero.scorers.hybrid.query_types import LogShape
from dayzero.scorers.hybrid.reranker import (
    NetworkWeights,
    Reranker,
    RerankerExamples,
    compute_context,
)


@pytest.mark.parametrize(
    ("log", "shape"),
    [(build_walk_log(), (True, False, False)), (build_basket_log(), (True, True, True))],
)
def test_no_fold_trains_on_its_targets(log, shape):
    ratings = build_ratings(log, CATALOGUE)
    actual = LogShape.from_ratings(ratings)
    assert (actual.has_order, actual.has_clock, actual.has_carts) == shape
    folds = list(validation_folds.build_folds(ratings, CATALOGUE.keys, actual, np.arange(200)))
    assert {query_type for fold in folds for query_type in fold.queries_by_type} >= {
        "newcomer",
        "next",
        "visit",
    }
    for training_ratings, is_cold, queries_by_type in folds:
        assert is_cold.any()
        assert not training_ratings.user_counts[is_cold].any()
        for query_type, queries in queries_by_type.items():
            for user, history, targets in queries:
                training_items = training_ratings.get_history(ratings.user_ids[user]).items
                assert not set(targets.items) & {*training_items, *history.items}
                if query_type == "next":
                    assert history.times.max() < targets.times.min() == targets.times.max()
                if actual.has_clock and query_type in ("next", "cart", "visit", "stranger"):
                    assert training_ratings.times.max() < targets.times.min()


def test_the_heads_recover_the_weights_that_generated_the_data():
    rng, retrieval, preference = np.random.default_rng(0), [1.5, -0.5, 0], [0, 1, -1]
    shortlist, pair = rng.normal(size=(4000, 20, 3)), rng.normal(size=(4000, 2, 3))
    is_target = rng.multinomial(1, softmax(shortlist @ retrieval, axis=1)) > 0
    first = rng.multinomial(1, softmax(pair @ preference, axis=1)) > 0
    favourites, dislikes = (np.repeat(pair[rows][:, None], 8, axis=1) for rows in (first, ~first))
    features = np.hstack([shortlist, np.repeat(shortlist[is_target][:, None], 8, axis=1)])
    multiplicities = np.tile(np.arange(28) < 20, (4000, 1)).astype(np.float32)
    data = linear_heads.HeadExamples(
        features,
        multiplicities,
        is_target,
        favourites,
        dislikes,
        first.any(axis=1),
        np.arange(4000),
    )
    losses = linear_heads.build_retrieval_loss(data), linear_heads.build_preference_loss(data)
    for loss, expected in zip(losses, (retrieval, preference), strict=True):
        loose, tight = (
            linear_heads.find_posterior_mode(loss, np.ones(3), s * np.eye(3)) for s in (9, 1e-3)
        )
        assert loose == pytest.approx(expected, abs=0.1)
        assert tight == pytest.approx(np.ones(3), abs=0.01)


def test_the_rerankers_gradients_are_those_of_its_loss():
    rng = np.random.default_rng(0)
    weights = NetworkWeights(*(rng.normal(size=shape) for shape in [3, (3, 4), (3, 4), 4, 4]))
    x, scores, targets = (
        rng.normal(size=(5, 6, 3)),
        rng.normal(size=(5, 6)),
        rng.dirichlet([1] * 6, 5),
    )
    for n, gradient in enumerate(reranker.compute_gradients(weights, x, scores, targets)):

        def compute_loss(flat, n=n):
            changed = [flat.reshape(w.shape) if k == n else w for k, w in enumerate(weights)]
            context = compute_context(x, scores)
            corrections, _ = reranker.run_network(NetworkWeights(*changed), x, context)
            logs = log_softmax(scores + corrections, axis=1)
            return -(targets * logs).sum() / 5

        assert gradient.ravel() == pytest.approx(
            approx_fprime(weights[n].ravel(), compute_loss), abs=1e-4
        )


def build_examples(rule, n=1500):
    rng = np.random.default_rng(0)
    x = rng.normal(3, 2, (n, 10, 2)).astype(np.float32)
    scores, logits = rule((x - 3) / 2)
    targets = rng.multinomial(1, softmax(logits.astype(float), axis=1)).astype(np.float32)
    return RerankerExamples(x, scores, targets, np.arange(n))


def test_the_reranker_learns_what_no_linear_head_can():
    data = build_examples(lambda z: (0 * z[..., 0], 8 * z[..., 0] * z[..., 1]))
    context = compute_context(data.features, data.scores)
    corrections = Reranker.fit(["a", "b"], data).predict_corrections(data.features, context)
    assert (corrections.argmax(axis=1) == data.gains.argmax(axis=1)).mean() > 0.6  # chance is 0.1


def test_the_reranker_barely_corrects_an_exact_head():
    data = build_examples(lambda z: (2 * z[..., 0], 2 * z[..., 0]))
    model = Reranker.fit(["a", "b"], data)
    context = compute_context(data.features, data.scores)
    assert (
        model is None or model.predict_corrections(data.features, context).std(axis=1).mean() < 0.2
    )
