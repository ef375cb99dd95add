"""A weighted sum of named features and a network that corrects it, fitted on short lists."""

import numpy as np

from dayzero.data.arrays import Floats, Ints
from dayzero.scorers.hybrid.reranker import Reranker, compute_context
from dayzero.storage.serialization import Serializable

_HIT_VALUES = 1 / np.cumsum(1 / np.log2(2 + np.arange(10)))


def compute_hit_values(target_counts: Ints) -> Floats:
    """Return what a hit at rank 1 adds to nDCG@10, for queries with `target_counts`."""
    return np.asarray(_HIT_VALUES[np.clip(target_counts, 1, len(_HIT_VALUES)) - 1])


class SoftmaxHead(Serializable, type_id="softmax_head"):
    """Its scores are the logits of a softmax over a query's candidates."""

    weights: dict[str, float]
    network: Reranker | None = None  # Its features are those of `weights`, in their order.

    def sum_features(self, features: Floats) -> Floats:
        """Return the weighted sum along the last axis of `features`."""
        # BLAS would round equal rows differently, and so break their tie by their position.
        weights = np.array(list(self.weights.values()), np.float32)
        return np.asarray((features * weights).sum(axis=-1))

    def score(self, features: Floats) -> Floats:
        """Return [queries, candidates] for `features`, which is [queries, candidates, features]."""
        scores = self.sum_features(features)
        if self.network:
            scores += self.network.predict_corrections(features, compute_context(features, scores))
        return scores
