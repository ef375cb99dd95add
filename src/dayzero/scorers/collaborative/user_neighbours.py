"""Finding the users in the ratings who are most similar to a history."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.sparse import csr_array

from dayzero.data.arrays import Floats, Ints, hash_texts
from dayzero.data.ratings import History, Ratings
from dayzero.scorers.collaborative.sparse_products import HybridOperand

Similarity = Literal["pearson", "cosine", "jaccard"]
_MAX_BLOCK_CELLS = 2_000_000  # in one block of [histories, users]


class UserNeighbourSearch:
    """Exact nearest-neighbour search over the users in `ratings`."""

    def __init__(self, ratings: Ratings) -> None:
        self.ratings = ratings
        self.keys = hash_texts(ratings.user_ids)
        self.y = ratings.matrix.T.tocsr()  # [items, users]
        self._values = HybridOperand(self.y)

    def find_neighbours(
        self, histories: Sequence[History], similarity: Similarity, neighbour_count: int
    ) -> Iterator[Ints]:
        """Yield the rows of each history's neighbours, nearest first.

        Args:
            histories: The queries. A stored user is not their own neighbour.
            similarity: The measure. Negative correlations count, and undefined ones do not.
            neighbour_count: The maximum number of rows for each history.
        """
        block_size = max(1, _MAX_BLOCK_CELLS // len(self.keys))
        for start in range(0, len(histories), block_size):
            block = histories[start : start + block_size]
            x = self.ratings.build_rating_rows(block)
            for row, similarities in enumerate(getattr(self, f"compute_{similarity}")(x)):
                user_row = self.ratings.find_row(block[row])
                neighbours = self._select_nearest(similarities, user_row, neighbour_count)
                if similarity == "pearson" and not len(neighbours):
                    # A list of likes has no variance, so it correlates with nobody.
                    neighbours = self._select_nearest(
                        self.compute_cosine(x[[row]])[0], user_row, neighbour_count
                    )
                yield neighbours

    def _select_nearest(
        self, similarities: Floats, user_row: int | None, neighbour_count: int
    ) -> Ints:
        if user_row is not None:
            similarities[user_row] = np.nan
        rows = np.flatnonzero(~np.isnan(similarities))
        # Rounding makes the many correlations that are mathematically equal compare as equal.
        distance = -similarities[rows].round(12)
        if len(rows) > neighbour_count:
            is_candidate = (
                distance <= np.partition(distance, neighbour_count - 1)[neighbour_count - 1]
            )
            rows, distance = rows[is_candidate], distance[is_candidate]
        return rows[np.lexsort((self.keys[rows], distance))[:neighbour_count]]

    def compute_pearson(self, x: csr_array) -> Floats:
        """Return [histories, users] correlations with the ratings `x`, over the co-rated items.

        The means are those of the co-rated items too. An undefined correlation is NaN.
        """
        rated = x.sign()
        n, sum_x, sum_xx = map(self._rated.multiply_left, (rated, x, x.power(2)))
        sum_y, sum_yy = self._values.multiply_left(rated), self._squares.multiply_left(rated)
        covariance = n * self._values.multiply_left(x) - sum_x * sum_y
        variance_x, variance_y = n * sum_xx - sum_x**2, n * sum_yy - sum_y**2
        defined = (variance_x > 1e-12 * n * sum_xx) & (variance_y > 1e-12 * n * sum_yy)
        return _divide_where(covariance, np.sqrt(np.abs(variance_x * variance_y)), defined)

    def compute_cosine(self, x: csr_array) -> Floats:
        """Return [histories, users] cosines with the ratings `x`, or NaN with no co-rated item."""
        products = self._values.multiply_left(x)
        norms = np.sqrt(np.outer(x.power(2).sum(axis=1), self._squared_norms))
        return _divide_where(products, norms, products > 0)

    def compute_jaccard(self, x: csr_array) -> Floats:
        """Return [histories, users] Jaccard indexes with `x`, or NaN with no co-rated item."""
        intersection = self._rated.multiply_left(x.sign())
        union = np.add.outer(np.diff(x.indptr), np.diff(self.ratings.matrix.indptr)) - intersection
        return _divide_where(intersection, union, intersection > 0)

    @cached_property
    def _rated(self) -> HybridOperand:
        return self._build_operand(np.ones_like(self.y.data))

    @cached_property
    def _squares(self) -> HybridOperand:
        return self._build_operand(self.y.data**2)

    @cached_property
    def _squared_norms(self) -> Floats:
        return np.bincount(self.y.indices, self.y.data**2, len(self.keys)).astype(float)

    def _build_operand(self, data: Floats) -> HybridOperand:
        return HybridOperand(csr_array((data, self.y.indices, self.y.indptr), shape=self.y.shape))


def _divide_where(numerator: Floats, denominator: Floats, defined: np.ndarray) -> Floats:
    ratio: Floats = np.divide(
        numerator, denominator, out=np.full(numerator.shape, np.nan), where=defined
    )
    return ratio
