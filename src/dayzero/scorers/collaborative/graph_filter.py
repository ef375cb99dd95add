"""A low-rank model: a history smoothed over the graph of likes, as in GF-CF (Shen et al. 2021).

With D the items' counts, and V and λ the leading eigenvectors and eigenvalues of the Gram matrix of
the likes, once those are divided by √D and by the fourth root of each user's count:

    score(x) = x D^−½ V diag(λ / (λ + damping · λ₁)) Vᵀ D^½
"""

from collections.abc import Sequence

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from dayzero.data.arrays import Floats, Ints
from dayzero.data.history_batch import HistoryBatch
from dayzero.data.query_rows import QueryRows
from dayzero.data.ratings import History
from dayzero.data.sparse_rows import scale_matrix
from dayzero.scorers.base import Scorer, Training
from dayzero.scorers.collaborative.base import CollaborativeModel
from dayzero.storage.serialization import Serializable

_SHRINKAGE = 5  # added to D. Set on validation data, as were the defaults
_MAX_SCORED_ITEMS = 20_000  # A low-rank model has no signal for rarer items.


class FilterFactors(Serializable, type_id="factors"):
    """The filter as the product of two matrices. Only the items in `scored` get a score."""

    encoder: Floats  # [items, factors]
    decoder: Floats  # [factors, scored items]
    scored: Ints

    def predict(self, rows: QueryRows) -> Floats:
        """Return [histories, items] scores for the item weights in `rows`."""
        item_scores: Floats = rows.multiply_dense(self.encoder) @ self.decoder
        if item_scores.shape == rows.shape:
            return item_scores
        scores = np.zeros(rows.shape, np.float32)
        scores[:, self.scored] = item_scores
        return scores


class GraphFilterModel(CollaborativeModel, type_id="graph_filter_model"):
    """A fitted `GraphFilter`."""

    ranks_on_threads = True

    factors: FilterFactors

    def score(self, histories: Sequence[History]) -> Floats:
        return self.factors.predict(
            HistoryBatch.from_histories(histories, self.ratings.n_items).likes
        )


class GraphFilter(Scorer, type_id="graph_filter"):
    """A low-pass filter over the graph of likes."""

    worth_caching = True

    factors: int = Field(default=64, ge=1)
    damping: float = Field(default=0.125, gt=0)

    def fit(self, training: Training) -> GraphFilterModel:
        return GraphFilterModel(training.known, self.compute_factors(training.known.likes))

    def compute_factors(self, likes: csr_array) -> FilterFactors:
        """Return the filter's factors for the [users, items] matrix `likes`."""
        from sklearn.utils.extmath import randomized_svd

        counts = likes.sum(axis=0).astype(np.float32)
        sqrt_counts = np.sqrt(counts + _SHRINKAGE)
        graph = scale_matrix(likes, np.maximum(likes.sum(axis=1), 1) ** -0.25, 1 / sqrt_counts)
        _, singular_values, singular_vectors = randomized_svd(
            graph, min(self.factors, *graph.shape), n_iter=4, random_state=0
        )
        gains = singular_values**2 / (
            singular_values**2 + self.damping * singular_values[0] ** 2 + 1e-12
        )
        scored = np.sort(np.argsort(-counts, kind="stable")[:_MAX_SCORED_ITEMS])
        encoder = (singular_vectors / sqrt_counts).T * gains
        decoder = (singular_vectors * sqrt_counts)[:, scored]
        return FilterFactors(np.ascontiguousarray(encoder), np.ascontiguousarray(decoder), scored)
