"""Products of sparse matrices, done densely where that is quicker and gives the same numbers."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from dayzero.data.arrays import Bools, Floats, Ints
from dayzero.data.sparse_rows import count_in_blocks
from dayzero.runtime.progress import iterate_with_progress
from dayzero.runtime.threads import limit_blas_threads

# How many multiplications a dense product does in the time that a sparse one takes for one.
_DENSE_SPEEDUP = 500
_MAX_DENSE_CELLS = 30_000_000
_MAX_STORED_GRAM_ITEMS = 5000
_BLOCK_CELLS, _GRAM_CELLS = 25_000_000, 1_000_000  # of X, and of XᵀX, at a time


def _is_quantised(matrix: csr_array, steps_per_unit: int) -> bool:
    scaled = matrix.data * steps_per_unit
    return bool((scaled == np.rint(scaled)).all())


class HybridOperand:
    """The right operand `matrix` of many products.

    Its densest rows account for nearly all the work, so they are multiplied as a dense array.
    """

    def __init__(self, matrix: csr_array) -> None:
        self.matrix = matrix

    def multiply_left(self, left: csr_array) -> Floats:
        """Return `left @ matrix` as a dense array."""
        # Sums of sixteenths are exact in float32 while they are small. Half stars give those.
        is_worthwhile = left.shape[0] >= 64 and _is_quantised(left, 4)
        if not (is_worthwhile and abs(left).sum(axis=1).max() * self._max_magnitude < 2**20):
            return np.asarray((left @ self.matrix).toarray())
        is_dense, dense, sparse = self._split_rows
        product = np.asarray((left[:, ~is_dense] @ sparse).toarray())
        product += left[:, is_dense].astype(np.float32).toarray() @ dense
        return product

    @cached_property
    def _max_magnitude(self) -> float:
        return np.abs(self.matrix.data).max(initial=0) if _is_quantised(self.matrix, 4) else np.inf

    @cached_property
    def _split_rows(self) -> tuple[Bools, Floats, csr_array]:
        counts, width = np.diff(self.matrix.indptr), self.matrix.shape[1]
        is_dense = (counts / width) ** 2 * _DENSE_SPEEDUP > 1
        is_dense[np.argsort(-counts)[_MAX_DENSE_CELLS // width :]] = False
        return is_dense, self.matrix[is_dense].astype(np.float32).toarray(), self.matrix[~is_dense]


def compute_gram(x: csr_array) -> Floats:
    """Return XᵀX for `x`. The densest rows are multiplied densely if float32 is exact for them."""
    column_count, lengths = x.shape[1], np.diff(x.indptr).astype(float)
    block_row_count = max(_BLOCK_CELLS // max(column_count, 1), 1)
    is_exact = np.square(np.abs(x.data).max(initial=0)) * min(block_row_count, x.shape[0]) < 2**22
    is_dense = (lengths**2 * _DENSE_SPEEDUP > column_count * column_count) & (
        is_exact and _is_quantised(x, 2)
    )
    sparse_rows = x[~is_dense].astype(float, copy=False)
    total = np.zeros((column_count, column_count))
    columns = sparse_rows.T.tocsr()

    def fill_block(items: slice) -> None:
        (columns[items] @ sparse_rows).toarray(out=total[items])

    step = max(_GRAM_CELLS // max(column_count, 1), 1)
    count_in_blocks(
        fill_block, [slice(start, start + step) for start in range(0, column_count, step)]
    )
    dense_rows = np.flatnonzero(is_dense)
    for start in iterate_with_progress(
        "Counting pairs", "blocks", range(0, len(dense_rows), block_row_count)
    ):
        dense = x[dense_rows[start : start + block_row_count]].astype(np.float32).toarray()
        total += dense.T @ dense  # NumPy computes only one triangle of a symmetric product.
    return total


@contextmanager
def open_gram_operator(x: csr_array) -> Iterator[Callable[[Floats], Floats]]:
    """Yield the function v -> XᵀXv for `x`, which runs on a thread pool.

    The blocks depend on X alone, so the sum is the same on any machine.
    """
    edges = np.linspace(0, x.shape[0], 1 + int(np.clip(x.nnz // 400_000, 1, 16))).astype(int)
    blocks = [(rows := x[start:stop], rows.T) for start, stop in pairwise(edges)]
    # Between its own small products, BLAS would keep the cores spinning.
    with ThreadPoolExecutor() as pool, limit_blas_threads():
        map_blocks = pool.map if len(blocks) > 1 else map
        yield lambda v: np.asarray(sum(map_blocks(lambda block: block[1] @ (block[0] @ v), blocks)))


class Cooccurrence:
    """The item-by-item matrix XᵀX of `x`, stored if it is small and else computed row by row."""

    def __init__(self, x: csr_array) -> None:
        self.x, self.columns = x, x.T.tocsr()
        self.gram_matrix = compute_gram(x) if x.shape[1] <= _MAX_STORED_GRAM_ITEMS else None

    def get_rows(self, items: Ints) -> Floats:
        """Return the rows of `items` as a dense array."""
        if self.gram_matrix is None:
            return np.asarray((self.columns[items] @ self.x).toarray())
        return np.asarray(self.gram_matrix[items])
