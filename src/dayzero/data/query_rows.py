"""Sparse rows at query time.

SciPy spends 30 to 100 µs on checking each matrix that it makes, and a query of `auto` would make
twenty. These rows do the few things that a query needs, on SciPy's matrices, with no checks.
"""

from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from dayzero.data.arrays import Floats, Ints
from dayzero.data.sparse_rows import build_top_mask

_MIN_DENSITY_FOR_DENSE = 1 / 30  # From this density, a dense array is faster.
_ENTRIES_PER_CHUNK, _ENTRIES_PER_GATHER = 2000, 300_000
_MIN_ROWS_FOR_SCIPY = 8  # From here, SciPy's loops outweigh the cost of its checks.


class QueryRows(NamedTuple):
    """A sparse matrix in coordinate format. Duplicate entries are summed."""

    shape: tuple[int, int]
    rows: Ints  # sorted
    columns: Ints
    values: Floats

    @classmethod
    def from_csr(cls, matrix: csr_array) -> Self:
        """Return the entries of `matrix` as float32."""
        rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
        return cls(matrix.shape, rows, matrix.indices, matrix.data.astype(np.float32))

    def multiply_sparse(self, matrix: csr_array) -> QueryRows:
        """Return self @ `matrix` as sparse rows, with duplicates not yet summed."""
        counts, indices = locate_row_entries(matrix, self.columns)
        values = matrix.data.take(indices) * self.values.repeat(counts)
        shape = self.shape[0], matrix.shape[1]
        return QueryRows(shape, self.rows.repeat(counts), matrix.indices.take(indices), values)

    def multiply_sparse_to_dense(self, matrix: csr_array) -> Floats:
        """Return self @ `matrix` as a dense array, in chunks that fit the CPU cache."""
        total = np.zeros((self.shape[0], matrix.shape[1]), np.float32)
        if self.shape[0] >= _MIN_ROWS_FOR_SCIPY:
            self._gather_rows(matrix, total)
            return total
        for row, (first, last) in zip(total, pairwise(self._starts.tolist()), strict=True):
            for start in range(first, last, _ENTRIES_PER_CHUNK):
                span = slice(start, min(start + _ENTRIES_PER_CHUNK, last))
                counts, indices = locate_row_entries(matrix, self.columns[span])
                values = matrix.data.take(indices) * self.values[span].repeat(counts)
                _scatter_add(row, matrix.indices.take(indices), values)
        return total

    def multiply_dense(self, matrix: Floats) -> Floats:
        """Return self @ `matrix`, where both `matrix` and the result are dense."""
        if self.shape[0] == 1 and len(self.values) < self.shape[1] / 4:
            return np.asarray(self.values @ matrix.take(self.columns, axis=0))[None]
        if len(self.values) > _MIN_DENSITY_FOR_DENSE * self.shape[0] * self.shape[1]:
            return np.asarray(self.to_dense() @ matrix)
        return np.asarray(csr_array((self.values, self.columns, self._starts), self.shape) @ matrix)

    def to_dense(self) -> Floats:
        """Return the rows as a float32 array."""
        self.add_to(total := np.zeros(self.shape, np.float32))
        return total

    def add_to(self, total: Floats) -> None:
        """Add the entries in place to `total`, a contiguous float32 array."""
        _scatter_add(total.reshape(-1), self._flat_indices, self.values)

    def scale_entries(self, factors: Floats) -> QueryRows:
        """Return the rows with each entry multiplied by its element of `factors`."""
        return self._replace(values=self.values * factors)

    def sum_duplicates(self) -> QueryRows:
        """Return the rows with sorted, unique entries. All values must be positive."""
        if len(self.values) > _MIN_DENSITY_FOR_DENSE * self.shape[0] * self.shape[1]:
            total = self.to_dense().reshape(-1)
            values = total[indices := np.flatnonzero(total > 0)]
        else:
            indices, inverse = np.unique(self._flat_indices, return_inverse=True)
            values = np.bincount(inverse, self.values).astype(np.float32)
        rows = indices // self.shape[1]
        return QueryRows(self.shape, rows, indices - rows * self.shape[1], values)

    def keep_top_entries(self, count: int, priorities: Floats | None = None) -> QueryRows:
        """Keep each row's `count` entries with the highest `priorities`, by default the values."""
        if len(self.values) <= count:
            return self
        selected = np.flatnonzero(
            build_top_mask(self._starts, self.values if priorities is None else priorities, count)
        )
        return QueryRows(
            self.shape, self.rows[selected], self.columns[selected], self.values[selected]
        )

    def _gather_rows(self, matrix: csr_array, total: Floats) -> None:
        """Copy and sum rows of `matrix` into `total`. SciPy's product would take two passes."""
        counts = matrix.indptr[self.columns + 1] - matrix.indptr[self.columns]
        starts = self._starts
        offsets = np.append(0, counts.cumsum())[starts]  # entries before each row
        edges = [
            0,
            *np.flatnonzero(np.diff(offsets[:-1] // _ENTRIES_PER_GATHER)) + 1,
            self.shape[0],
        ]
        for first, last in pairwise(edges):
            span = slice(starts[first], starts[last])
            gathered = matrix[self.columns[span]].astype(np.float32, copy=False)
            gathered.data *= self.values[span].repeat(counts[span])
            ends = (offsets[first : last + 1] - offsets[first]).astype(gathered.indices.dtype)
            rows = csr_array((gathered.data, gathered.indices, ends), total[first:last].shape)
            rows.toarray(out=total[first:last])

    @property
    def _starts(self) -> Ints:
        return self.rows.searchsorted(np.arange(self.shape[0] + 1))

    @property
    def _flat_indices(self) -> Ints:
        return self.columns if self.shape[0] == 1 else self.rows * self.shape[1] + self.columns


def _scatter_add(total: Floats, indices: Ints, values: Floats) -> None:
    # The view has NumPy's built-in dtype object. With an unpickled one, `at` is ten times slower.
    np.add.at(total, indices, values.astype(np.float32, copy=False).view(np.float32))


def locate_row_entries(matrix: csr_array, rows: Ints) -> tuple[Ints, Ints]:
    """Return the entry count of each of `rows`, and those entries' indices in `matrix.data`."""
    ends = matrix.indptr[rows + 1]
    counts = ends - matrix.indptr[rows]
    indices = (ends - counts.cumsum()).repeat(counts)
    indices += np.arange(len(indices))
    return counts, indices
