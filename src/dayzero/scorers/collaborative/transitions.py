"""Item transitions. With c(i, j) how often j comes soon after i, and q recent items' weights:

    score(j) = Σ_i q_i · c(i, j) / (√(c(i, ·) + 3) · (n_j + 3)^0.3)
    lift(j)  = Σ_i q_i · log(1 + p(j | i) / p(j))

The lift is naive Bayes: it is high where several recent items agree.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from dayzero.data.arrays import Floats
from dayzero.data.baskets import Baskets
from dayzero.data.history_batch import HistoryBatch
from dayzero.data.ratings import History
from dayzero.data.sparse_rows import build_item_pair_matrix, sample_row_entries, scale_matrix
from dayzero.scorers.base import Scorer, Training
from dayzero.scorers.collaborative.base import CollaborativeModel
from dayzero.storage.serialization import Serializable

# A pair's weight by its lag in baskets. Set on validation data, as were the exponents.
DECAYING_LAG_WEIGHTS = {lag: 0.7 ** (lag - 1) for lag in range(1, 11)} | {
    0: 0.3,
    -1: 0.2,
    -2: 0.14,
    -3: 0.1,
}
NEXT_BASKET_LAG_WEIGHTS = {1: 1.0}
_MAX_BASKET_SIZE = 100  # A larger one is sampled.
_PAIR_BUDGET, _MIN_PAIRS_PER_ITEM = 4_000_000, 100


class TransitionCounts(
    Serializable, type_id="transition_counts", field_ids={"item_counts": "sizes"}
):
    """The counts c(i, j), pruned to each item's strongest successors."""

    counts: csr_array  # [items, the items after them]
    item_counts: Floats  # n

    @classmethod
    def from_baskets(cls, baskets: Baskets, lags: Mapping[int, float]) -> Self:
        """Count the pairs in `baskets`. `lags` maps a distance in baskets to a pair's weight."""
        rows = sample_row_entries(baskets.matrix, _MAX_BASKET_SIZE)
        columns, item_counts = rows.T.tocsr(), rows.sum(axis=0).astype(np.float32)

        def count_successors(items: slice) -> csr_array:
            item_baskets = columns[items]
            next_baskets, weights = baskets.shift_by_lags(item_baskets.indices, lags)
            csr_parts = (
                (item_baskets.data[:, None] * weights).ravel(),
                next_baskets.ravel(),
                item_baskets.indptr * len(lags),
            )
            return csr_array(csr_parts, item_baskets.shape) @ rows

        counts = build_item_pair_matrix(
            count_successors,
            columns.sign() @ np.diff(rows.indptr) * len(lags),
            max(_PAIR_BUDGET // len(item_counts), _MIN_PAIRS_PER_ITEM),
            _compute_discount(item_counts),
        )
        return cls(counts, item_counts)

    @cached_property
    def weights(self) -> csr_array:
        """[items, items]: the factor of q_i in score(j)."""
        return scale_matrix(
            self.counts, (self.counts.sum(axis=1) + 3) ** -0.5, _compute_discount(self.item_counts)
        )

    @cached_property
    def lifts(self) -> csr_array:
        """[items, items]: the factor of q_i in lift(j)."""
        totals = self.counts.sum(axis=1) + 1
        shares = (self.item_counts + 1) / self.item_counts.sum()
        return scale_matrix(self.counts, 1 / totals, 1 / shares).log1p()


def _compute_discount(item_counts: Floats) -> Floats:
    return np.asarray((item_counts + 3) ** -0.3)


class TransitionsModel(CollaborativeModel, type_id="transitions_model"):
    """A fitted `Transitions`."""

    ranks_on_threads = True

    transitions: TransitionCounts
    decay: float

    def score(self, histories: Sequence[History]) -> Floats:
        recent = HistoryBatch.from_histories(histories, self.ratings.n_items).build_recency_rows(
            self.decay
        )
        return recent.multiply_sparse_to_dense(self.transitions.weights)


class Transitions(Scorer, type_id="transitions"):
    """Scores an item by how often it follows the history's latest items."""

    worth_caching = True

    decay: float = Field(default=0.6, ge=0, le=1)

    def fit(self, training: Training) -> TransitionsModel:
        counts = TransitionCounts.from_baskets(
            Baskets.from_ratings(training.known), DECAYING_LAG_WEIGHTS
        )
        return TransitionsModel(training.known, counts, self.decay)
