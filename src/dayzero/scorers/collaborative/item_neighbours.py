"""Item k-NN over users' likes or over baskets (Deshpande and Karypis 2004).

With n an item's count, and r over the rows that hold both items:

    w(i, j) = Σ_r x_ri · x_rj / √|r|  /  ((n_i + SHRINKAGE)^½ · (n_j + SHRINKAGE)^discount)
"""

from collections.abc import Sequence

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from dayzero.data.arrays import Floats
from dayzero.data.baskets import Baskets
from dayzero.data.history_batch import HistoryBatch
from dayzero.data.ratings import History, Ratings
from dayzero.data.sparse_rows import build_item_pair_matrix, sample_row_entries, scale_matrix
from dayzero.scorers.base import Scorer, Training
from dayzero.scorers.collaborative.base import CollaborativeModel

_SHRINKAGE = 3  # set on validation data, as were the defaults
_MAX_ROW_LENGTH = 500  # The pair count is quadratic in the length, so a longer row is sampled.


class ItemNeighboursModel(CollaborativeModel, type_id="item_neighbours_model"):
    """A fitted `ItemKNN` or `Together`."""

    ranks_on_threads = True

    weights: csr_array  # [items, items]

    def score(self, histories: Sequence[History]) -> Floats:
        likes = HistoryBatch.from_histories(histories, self.ratings.n_items).likes
        return likes.multiply_sparse_to_dense(self.weights)


class ItemKNN(Scorer, type_id="item_knn"):
    """Scores an item by the sum of its similarities to the liked items."""

    worth_caching = True

    neighbours: int = Field(default=200, ge=1)
    popularity_discount: float = Field(default=0.3, ge=0, le=1)

    def fit(self, training: Training) -> ItemNeighboursModel:
        return ItemNeighboursModel(
            training.known, self.compute_weights(self._build_rows(training.known))
        )

    def _build_rows(self, ratings: Ratings) -> csr_array:
        return ratings.likes

    def compute_weights(self, rows: csr_array) -> csr_array:
        """Return w(i, j) for each item's nearest neighbours.

        `rows` is [users or baskets, items].
        """
        counts = np.bincount(rows.indices, minlength=rows.shape[1]).astype(np.float32) + _SHRINKAGE
        rows = sample_row_entries(rows, _MAX_ROW_LENGTH)
        lengths = np.maximum(np.diff(rows.indptr), 1)
        columns, rows = rows.T.tocsr(), scale_matrix(rows, lengths**-0.5)
        discount = counts**-self.popularity_discount
        cost_per_item = columns.sign() @ lengths
        pairs = build_item_pair_matrix(
            lambda items: columns[items] @ rows, cost_per_item, self.neighbours, discount
        )
        return scale_matrix(pairs, counts**-0.5, discount)


class Together(ItemKNN, type_id="together"):
    """Bought together. Where there are no times, all of a user's likes are one basket."""

    def _build_rows(self, ratings: Ratings) -> csr_array:
        return Baskets.from_ratings(ratings.select_entries(ratings.liked)).matrix.sign()
