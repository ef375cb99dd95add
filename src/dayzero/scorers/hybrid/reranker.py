"""A network with one hidden layer, which corrects the retrieval head's scores of the candidates.

With x a candidate's features, and the context c their mean over the user's candidates:

    correction = x · w + relu(x W + c C + b) · v

AdamW trains it on a softmax over each query's candidates. In NumPy that takes under a second, so
neither a fit nor a query imports torch. benchmarks/rerankers.py compares it with LightGBM.
"""

from typing import NamedTuple, Self

import numpy as np

from dayzero.data.arrays import Floats, Ints
from dayzero.scorers.hybrid import hyperparameters as hp
from dayzero.storage.serialization import Serializable


class RerankerExamples(NamedTuple):
    """The candidates of validation queries."""

    features: Floats  # [queries, candidates, features]
    scores: Floats  # [queries, candidates], from the retrieval head
    gains: Floats  # [queries, candidates]: what a target at rank 1 adds to nDCG, and else 0
    users: Ints  # [queries]


class NetworkWeights(NamedTuple):
    """The parameters of the formula above, or a gradient with respect to them."""

    linear: Floats  # w: [features]
    candidate: Floats  # W: [features, hidden]
    context: Floats  # C: [features, hidden]
    bias: Floats  # b: [hidden]
    output: Floats  # v: [hidden]


class Reranker(
    Serializable, type_id="reranker", field_ids={"feature_names": "names", "candidate": "own"}
):
    """Trained `NetworkWeights`, for unstandardised features in the order of `feature_names`."""

    feature_names: list[str]
    linear: Floats
    candidate: Floats
    context: Floats
    bias: Floats
    output: Floats

    @classmethod
    def fit(cls, feature_names: list[str], examples: RerankerExamples) -> Self | None:
        """Train on `examples` with `feature_names`. Return None if held-out users do not gain."""
        has_target = examples.gains.any(axis=1)
        x, scores, gains, users = RerankerExamples._make(array[has_target] for array in examples)
        rng, unique_users = np.random.default_rng(0), np.unique(users)
        held_out_count = round(hp.HELD_OUT_USER_SHARE * len(unique_users))
        is_held_out = np.isin(users, rng.permutation(unique_users)[:held_out_count])
        if not is_held_out.any():
            return None
        gains = gains / gains.sum(axis=1).mean()

        sample = x[:: 1 + len(x) // 1000]
        mean, scale = sample.mean(axis=(0, 1)), (sample.std(axis=(0, 1)) + 0.05).astype(np.float32)
        w, candidate, context, bias, v = _train_network(
            (x[~is_held_out] - mean) / scale, scores[~is_held_out], gains[~is_held_out], rng
        )
        # Fold the standardisation into the weights, so that an inapplicable feature is a plain 0.
        bias -= (mean / scale) @ (candidate + context)
        w, candidate, context = w / scale, candidate / scale[:, None], context / scale[:, None]

        x, scores, gains = x[is_held_out], scores[is_held_out], gains[is_held_out]
        weights = NetworkWeights(w, candidate, context, bias, v)
        corrections, _ = run_network(weights, x, compute_context(x, scores))
        factor = max(
            (0, 0.25, 0.5, 0.75, 1),
            key=lambda f: (gains * np.log(compute_softmax(scores + f * corrections) + 1e-12)).sum(),
        )
        if not factor:
            return None
        return cls(feature_names, factor * w, candidate, context, bias, factor * v)

    def predict_corrections(self, features: Floats, context: Floats) -> Floats:
        """Return [users, candidates] for `features`, given a `context` from `compute_context`."""
        weights = NetworkWeights(self.linear, self.candidate, self.context, self.bias, self.output)
        return run_network(weights, features, context)[0]


def compute_softmax(scores: Floats) -> Floats:
    """Return the softmax of each row of `scores`, without the import time of scipy.special."""
    powers = np.exp(scores - scores.max(axis=1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=1, keepdims=True))


def compute_context(features: Floats, scores: Floats) -> Floats:
    """Return c as [queries, features]: the mean of `features` under the softmax of `scores`."""
    return np.asarray(compute_softmax(scores)[:, None] @ features)[:, 0]


def run_network(weights: NetworkWeights, x: Floats, context: Floats) -> tuple[Floats, Floats]:
    """Return the corrections [queries, candidates] and the hidden layer.

    Args:
        weights: The network.
        x: [queries, candidates, features].
        context: [queries, features].
    """
    hidden = x @ weights.candidate  # [queries, candidates, hidden]
    hidden += (context @ weights.context + weights.bias)[:, None]
    np.maximum(hidden, 0, out=hidden)
    return x @ weights.linear + hidden @ weights.output, hidden


def compute_gradients(
    weights: NetworkWeights, x: Floats, scores: Floats, gains: Floats
) -> NetworkWeights:
    """Return the gradient of the mean over queries of −Σ gains · log softmax(scores + correction).

    Args:
        weights: The network.
        x: [queries, candidates, features].
        scores: [queries, candidates].
        gains: [queries, candidates].
    """
    context = compute_context(x, scores)
    corrections, hidden = run_network(weights, x, context)
    probabilities = compute_softmax(scores + corrections)
    errors = (probabilities * gains.sum(axis=1, keepdims=True) - gains) / len(x)  # ∂ / ∂ correction
    active_errors = (hidden > 0) * errors[..., None]  # [queries, candidates, hidden]
    query_errors = active_errors.sum(axis=1) * weights.output  # [queries, hidden]
    rows = x.reshape(-1, x.shape[2])  # [queries × candidates, features]
    return NetworkWeights(
        linear=errors.ravel() @ rows,
        candidate=rows.T @ active_errors.reshape(len(rows), -1) * weights.output,
        context=context.T @ query_errors,
        bias=query_errors.sum(axis=0),
        output=errors.ravel() @ hidden.reshape(len(rows), -1),
    )


def _train_network(
    x: Floats, scores: Floats, gains: Floats, rng: np.random.Generator
) -> NetworkWeights:
    """Run AdamW (Loshchilov and Hutter, 2019) with a linearly decaying learning rate."""
    width, size, (beta1, beta2) = x.shape[2], hp.HIDDEN_SIZE, hp.BETAS
    shapes = [(width,), (width, size), (width, size), (size,), (size,)]
    weights, means, squares = (
        NetworkWeights(*(np.zeros(shape, np.float32) for shape in shapes)) for _ in range(3)
    )
    weights.candidate[:] = rng.normal(0, width**-0.5, (width, size))
    step_count = min(hp.EPOCH_COUNT * len(x) // hp.BATCH_SIZE + 1, hp.MAX_STEP_COUNT)
    for step in range(1, step_count + 1):
        batch = rng.integers(len(x), size=hp.BATCH_SIZE)
        gradients = compute_gradients(weights, x[batch], scores[batch], gains[batch])
        rate = hp.LEARNING_RATE * (1 - step / step_count)
        for weight, gradient, mean, square in zip(weights, gradients, means, squares, strict=True):
            mean += (1 - beta1) * (gradient - mean)
            square += (1 - beta2) * (gradient**2 - square)
            update = mean / (1 - beta1**step) / (np.sqrt(square / (1 - beta2**step)) + 1e-8)
            weight -= rate * (update + hp.WEIGHT_DECAY * weight)
    return weights
