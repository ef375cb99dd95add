"""Fitting a `SoftmaxHead` to queries that each have a few candidates."""

import numpy as np

from dayzero.data.arrays import Floats
from dayzero.scorers.hybrid.linear_heads import find_posterior_mode
from dayzero.scorers.hybrid.reranker import Reranker, RerankerExamples
from dayzero.scorers.hybrid.softmax_head import SoftmaxHead

# These are not tuned.
_WEIGHT_STD = 0.3  # of the prior
_MAX_LINEAR_QUERY_COUNT, _MIN_NETWORK_USER_COUNT = 3000, 200


def fit_softmax_head(prior_weights: dict[str, float], examples: RerankerExamples) -> SoftmaxHead:
    """Fit the weights, and then the network if there are enough users.

    Args:
        prior_weights: The mean of a Gaussian prior, for each feature of `examples` in order.
        examples: Their scores are offsets, which mask the candidates that are only padding.
    """
    names, step = list(prior_weights), 1 + len(examples.users) // _MAX_LINEAR_QUERY_COUNT
    x, offsets, gains = (array[::step] for array in examples[:3])
    users = examples.users[::step]
    # One user's queries share targets, so they have a total weight of √n.
    gains = gains * (np.bincount(users)[users, None] ** -0.5).astype(np.float32)
    rows, totals = x.reshape(-1, len(names)), gains.sum(axis=1, keepdims=True)
    target_sums = (gains.ravel() @ rows).astype(float)

    def compute_loss(w: Floats) -> tuple[float, Floats]:
        scores = (rows @ w.astype(np.float32)).reshape(offsets.shape) + offsets
        maxima = scores.max(axis=1, keepdims=True)
        powers = np.exp(np.maximum(scores - maxima, -60))
        sums = powers.sum(axis=1, keepdims=True)
        value = (totals * (np.log(sums) + maxima)).sum(dtype=float) - target_sums @ w
        return float(value), (powers * (totals / sums)).ravel() @ rows - target_sums

    mean = np.array(list(prior_weights.values()))
    weights = find_posterior_mode(compute_loss, mean, _WEIGHT_STD * np.eye(len(names)))
    network = None
    if len(np.unique(examples.users)) >= _MIN_NETWORK_USER_COUNT:
        scores = examples.scores + examples.features @ weights.astype(np.float32)
        network = Reranker.fit(names, examples._replace(scores=scores))
    return SoftmaxHead(dict(zip(names, weights.tolist(), strict=True)), network)
