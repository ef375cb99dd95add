"""Fitting the two linear heads to validation queries, with a Gaussian prior on their weights."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dayzero.data.arrays import Bools, Floats, Ints
from dayzero.data.ratings import History
from dayzero.scorers.hybrid.feature_extraction import FeatureBlock
from dayzero.scorers.hybrid.hyperparameters import CATALOGUE_LOSS_SHARE
from dayzero.scorers.hybrid.ranker import retrieve_candidates
from dayzero.scorers.hybrid.validation_folds import ValidationQuery

# A softmax over the catalogue is estimated from a shortlist of the best items under the prior, a
# sample of the other items, and a sample of the targets. These sizes are not tuned.
_SHORTLIST_SIZE, _NEGATIVE_COUNT, _TARGET_COUNT = 128, 64, 8
_PAIR_SAMPLE_SIZE = 8  # favourites, and as many dislikes

Loss = Callable[[Floats], tuple[float, Floats]]  # from weights to the value and its gradient


class HeadExamples(NamedTuple):
    """The sampled items of validation queries."""

    features: Floats  # [queries, shortlist + negatives + targets, features]
    multiplicities: Floats  # [queries, the same]: how many items each sample represents
    is_target: Bools  # [queries, shortlist]
    favourites: Floats  # [queries, pair sample, features]
    dislikes: Floats  # [queries, pair sample, features]
    has_pairs: Bools  # [queries]: whether there are both favourites and dislikes
    users: Ints  # [queries]


def sample_examples(
    queries: Sequence[ValidationQuery],
    features: FeatureBlock,
    names: Sequence[str],
    prior_weights: Mapping[str, float],
    rng: np.random.Generator,
) -> HeadExamples:
    """Sample the items on which both heads' losses are computed.

    Args:
        queries: A block of validation queries.
        features: Those of the queries' histories.
        names: The features to gather.
        prior_weights: The head that selects the shortlist.
        rng: The source of the samples.
    """
    scores = features.compute_weighted_sum(prior_weights)
    shortlist, _ = retrieve_candidates(
        scores, [query.history for query in queries], _SHORTLIST_SIZE
    )
    item_count, rows = scores.shape[1], np.arange(len(queries))[:, None]
    is_target, is_remaining = np.zeros(scores.shape, bool), np.ones(scores.shape, bool)
    for row, query in enumerate(queries):
        is_target[row, query.targets.likes], is_remaining[row, query.history.items] = True, False
    is_shortlisted = is_remaining[rows, shortlist]
    is_remaining[rows, shortlist] = False
    negatives = rng.integers(item_count, size=(len(queries), _NEGATIVE_COUNT))
    targets = np.array([rng.choice(query.targets.likes, _TARGET_COUNT) for query in queries])
    multiplicities = [
        is_shortlisted,
        (is_remaining[rows, negatives] & ~is_target[rows, negatives])
        * item_count
        / _NEGATIVE_COUNT,
        is_remaining[rows, targets] * is_target.sum(axis=1, keepdims=True) / _TARGET_COUNT,
    ]
    pairs = np.array([_sample_pairs(query.targets, rng) for query in queries])
    items = np.hstack([shortlist, negatives, targets, np.maximum(pairs, 0)])
    values, favourites, dislikes = np.split(
        features.gather_values(items, names), [-2 * _PAIR_SAMPLE_SIZE, -_PAIR_SAMPLE_SIZE], axis=1
    )
    return HeadExamples(
        features=values,
        multiplicities=np.hstack(multiplicities, dtype=np.float32),
        is_target=is_target[rows, shortlist],
        favourites=favourites,
        dislikes=dislikes,
        has_pairs=pairs[:, 0] >= 0,
        users=np.array([query.user for query in queries]),
    )


def _sample_pairs(targets: History, rng: np.random.Generator) -> Ints:
    """Return top-rated likes followed by as many dislikes, or -1s if there is no dislike."""
    if not len(dislikes := targets.items[targets.opinions < 0]):
        return np.full(2 * _PAIR_SAMPLE_SIZE, -1)
    values = np.nan_to_num(targets.ratings[targets.opinions > 0])
    favourites = targets.likes[values == values.max()]
    return np.concatenate([rng.choice(pool, _PAIR_SAMPLE_SIZE) for pool in (favourites, dislikes)])


def build_retrieval_loss(examples: HeadExamples) -> Loss:
    """Return the targets' cross-entropy in `examples`, over the catalogue and the shortlist."""
    is_target, size = examples.is_target, examples.is_target.shape[1]
    rows = np.ascontiguousarray(examples.features).reshape(-1, examples.features.shape[2])
    offsets = np.log(examples.multiplicities + np.float32(1e-30))  # [queries, samples]
    weights = _compute_query_weights(examples.users)[:, None]
    catalogue_weights = CATALOGUE_LOSS_SHARE * weights
    shortlist_weights = (1 - CATALOGUE_LOSS_SHARE) * weights * is_target.any(1, keepdims=True)
    labels = np.zeros_like(offsets)
    labels[:, :size] = (
        shortlist_weights * is_target / np.maximum(is_target.sum(axis=1, keepdims=True), 1)
    )
    labels[:, -_TARGET_COUNT:] = catalogue_weights / _TARGET_COUNT
    target_features = (labels.ravel() @ rows).astype(float)  # [features]

    def compute_loss(w: Floats) -> tuple[float, Floats]:
        scores = (rows @ w.astype(np.float32)).reshape(offsets.shape) + offsets
        maxima = scores.max(axis=1, keepdims=True)
        powers = np.exp(np.maximum(scores - maxima, -60))
        catalogue_sums = powers.sum(axis=1, keepdims=True)
        shortlist_sums = powers[:, :size].sum(axis=1, keepdims=True)
        log_sums = catalogue_weights * (np.log(catalogue_sums) + maxima)
        log_sums = log_sums + shortlist_weights * (np.log(shortlist_sums) + maxima)
        probabilities = powers * (catalogue_weights / catalogue_sums)
        probabilities[:, :size] += powers[:, :size] * (shortlist_weights / shortlist_sums)
        value = float(log_sums.sum(dtype=float) - target_features @ w)
        return value, probabilities.ravel() @ rows - target_features

    return compute_loss


def build_preference_loss(examples: HeadExamples) -> Loss:
    """Return the logistic loss of each favourite's margin over each dislike in `examples`."""
    from scipy.special import expit

    has_pairs = examples.has_pairs
    favourites, dislikes = examples.favourites[has_pairs], examples.dislikes[has_pairs]
    weights = _compute_query_weights(examples.users[has_pairs]) / _PAIR_SAMPLE_SIZE**2
    weights = weights[:, None, None]

    def compute_loss(w: Floats) -> tuple[float, Floats]:
        margins = (favourites @ w)[:, :, None] - (dislikes @ w)[:, None, :]
        errors = weights * expit(-margins)  # [queries, favourites, dislikes]
        gradient = np.tensordot(errors.sum(axis=1), dislikes)
        gradient -= np.tensordot(errors.sum(axis=2), favourites)
        return float((weights * np.logaddexp(0, -margins)).sum()), gradient

    return compute_loss


def _compute_query_weights(users: Ints) -> Floats:
    """A user's n queries are correlated, so they have a total weight of √n."""
    return np.asarray(np.bincount(users)[users] ** -0.5, np.float32)


def find_posterior_mode(loss: Loss, mean: Floats, scale: Floats) -> Floats:
    """Return the w = mean + scale · θ that minimises loss(w) + |θ|² / 2.

    Args:
        loss: The negative log-likelihood.
        mean: [features], of the prior.
        scale: [features, latent variables]. The prior's covariance is scale · scaleᵀ.
    """
    from scipy.optimize import minimize

    def compute_objective(theta: Floats) -> tuple[float, Floats]:
        value, gradient = loss(mean + scale @ theta)
        return value + float(theta @ theta) / 2, gradient @ scale + theta

    start = np.zeros(scale.shape[1])
    result = minimize(compute_objective, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-7})
    return np.asarray(mean + scale @ result.x)
