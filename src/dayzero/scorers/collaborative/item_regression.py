"""Each item regressed on all the others, in closed form (EASE, Steck 2019).

With P = (XᵀX + Λ)⁻¹, a history x scores x − (xP) / diag(P). Λ is λI, and dropping each input with
probability p adds diag(XᵀX) · p / (1 − p) to it (Steck 2020), which suits short histories.
"""

from typing import Self

import numpy as np
from scipy.sparse import csr_array

from dayzero.data.arrays import Floats, Ints, Keys
from dayzero.data.query_rows import QueryRows
from dayzero.data.sparse_rows import scale_matrix
from dayzero.scorers.collaborative.sparse_products import compute_gram
from dayzero.storage.serialization import Serializable

MAX_MATRIX_SIZE = 8000


class ItemRegression(Serializable, type_id="item_regression"):
    """The closed-form solution, over items or, where they are far fewer, over users."""

    items: Ints  # the modelled items
    inverse: Floats  # P, or K where there are far fewer users than items
    diagonal: Floats
    columns: csr_array | None  # XΛ^−½ as [items, users], if `inverse` is K
    roots: Floats  # the diagonal of Λ^½

    @classmethod
    def fit(
        cls,
        matrix: csr_array,
        l2: float,
        keys: Keys,
        max_size: int = MAX_MATRIX_SIZE,
        dropout: float = 0,
    ) -> Self:
        """Solve the regression.

        Args:
            matrix: X, as [users, items].
            l2: λ.
            keys: Each item's hash, which breaks ties between equally rated items.
            max_size: The maximum number of rows of any dense matrix. If there are more users and
                more items than this, only the most rated items are modelled.
            dropout: The probability p of dropping an input.
        """
        counts = np.bincount(matrix.indices, minlength=matrix.shape[1])
        items = np.flatnonzero(counts)
        if min(matrix.shape[0], len(items)) > max_size:
            items = np.sort(np.lexsort((keys, -counts))[:max_size])
        x, columns = matrix[:, items], None
        penalties = l2 + x.power(2).sum(axis=0) * dropout / (1 - dropout)
        if len(items) <= min(2 * x.shape[0], max_size):
            inverse = _invert_regularised_gram(x, penalties)
            diagonal = np.diag(inverse).copy()
        else:
            # With far fewer users than items, take Z = XΛ^−½ and invert K = (ZZᵀ + I)⁻¹:
            # Λ^½ P Λ^½ = I − ZᵀKZ.
            columns = scale_matrix(x.T.tocsr(), penalties**-0.5)
            inverse = _invert_regularised_gram(columns, np.ones(x.shape[0]))
            blocks = [columns[start : start + 1000] for start in range(0, len(items), 1000)]
            diagonal = 1 - np.concatenate(
                [(block * (block @ inverse)).sum(axis=1) for block in blocks]
            )
        inverse, diagonal = np.asarray(inverse, np.float32), diagonal.astype(np.float32)
        return cls(items, inverse, diagonal, columns, np.sqrt(penalties, dtype=np.float32))

    def predict(self, rows: QueryRows) -> Floats:
        """Return [histories, items] scores for the item weights in `rows`."""
        (user_count, item_count), modelled_count = rows.shape, len(self.items)
        # An item that is not modelled takes a last column, of zeros.
        column_by_item = np.full(item_count, modelled_count)
        column_by_item[self.items] = np.arange(modelled_count)
        is_modelled = (columns := column_by_item[rows.columns]) < modelled_count
        x = QueryRows(
            (user_count, modelled_count),
            rows.rows[is_modelled],
            columns[is_modelled],
            rows.values[is_modelled],
        )
        dense_input = x.to_dense()
        if self.columns is None:
            product = x.multiply_dense(self.inverse)
        else:
            z = x._replace(values=x.values / self.roots[x.columns])
            weights = z.multiply_sparse(self.columns).sum_duplicates().multiply_dense(self.inverse)
            product = dense_input - (self.columns @ weights.T).T * self.roots
        scores = np.zeros((user_count, modelled_count + 1), np.float32)
        np.subtract(dense_input, product / self.diagonal, out=scores[:, :modelled_count])
        return scores.take(column_by_item, axis=1)


def _invert_regularised_gram(x: csr_array, penalties: Floats) -> Floats:
    from scipy.linalg import inv

    matrix = compute_gram(x)
    matrix[np.diag_indices_from(matrix)] += penalties
    # The largest row sum bounds the condition number. Where that is low, float32 suffices.
    if len(matrix) > 2000 and matrix.sum(axis=1).max() < 1e4 * penalties.min():
        matrix = matrix.astype(np.float32)
    if len(matrix):
        matrix = inv(matrix.T, overwrite_a=True, check_finite=False, assume_a="pos").T
    return np.ascontiguousarray(matrix)
