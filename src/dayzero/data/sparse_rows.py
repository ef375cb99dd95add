"""Scaling, pruning and multiplying the rows of sparse matrices, in bounded time and memory."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array, vstack

from dayzero.data.arrays import Bools, Floats, Ints
from dayzero.runtime.progress import iterate_with_progress
from dayzero.runtime.threads import map_in_threads

_BLOCK_PRODUCTS = 10_000_000  # multiplications in one block of a sparse product


def scale_matrix(
    matrix: csr_array, rows: Floats | None = None, columns: Floats | None = None
) -> csr_array:
    """Return a float32 copy of `matrix`, multiplied by the factors `rows` and `columns`."""
    data = matrix.data.astype(np.float32)
    if rows is not None:
        data *= np.repeat(rows, np.diff(matrix.indptr))
    if columns is not None:
        data *= columns[matrix.indices]
    # SciPy sorts indices in place in many operations, so no two matrices may share them.
    return csr_array((data, matrix.indices.copy(), matrix.indptr.copy()), matrix.shape)


def build_top_mask(starts: Ints, values: Floats, count: int) -> Bools:
    """Return a mask of the `count` highest `values` of each row, whose offsets are `starts`."""
    counts = starts[1:] - starts[:-1]
    mask = (counts <= count).repeat(counts)
    for start, stop in zip(
        starts[:-1][counts > count].tolist(), starts[1:][counts > count].tolist(), strict=True
    ):
        mask[start:stop][values[start:stop].argpartition(-count)[-count:]] = True
    return mask


def keep_top_entries(matrix: csr_array, count: int, priorities: Floats | None = None) -> csr_array:
    """Return `matrix` with only the top entries of each row.

    Args:
        matrix: The matrix to prune.
        count: The maximum number of entries in a row.
        priorities: Ranks the entries of `matrix.data`. By default their values do.
    """
    mask = build_top_mask(matrix.indptr, matrix.data if priorities is None else priorities, count)
    starts = np.zeros_like(matrix.indptr)
    np.minimum(np.diff(matrix.indptr), count).cumsum(out=starts[1:])
    return csr_array((matrix.data[mask], matrix.indices[mask], starts), matrix.shape)


def sample_row_entries(matrix: csr_array, count: int) -> csr_array:
    """Return `matrix` with a seeded random sample of at most `count` entries in each row."""
    return keep_top_entries(matrix, count, np.random.default_rng(0).random(matrix.nnz, np.float32))


def build_item_pair_matrix(
    compute_rows: Callable[[slice], csr_array], row_costs: Floats, count: int, item_weights: Floats
) -> csr_array:
    """Return a pruned [items, items] matrix with no diagonal.

    Args:
        compute_rows: Returns the unpruned rows for a slice of the items.
        row_costs: The approximate number of multiplications for each row.
        count: The maximum number of entries in a row.
        item_weights: A row keeps its entries with the highest value · item weight.
    """
    blocks = np.cumsum(np.minimum(row_costs, _BLOCK_PRODUCTS)) // _BLOCK_PRODUCTS
    edges = [0, *np.flatnonzero(np.diff(blocks)) + 1, len(row_costs)]

    def prune_block(edges: tuple[int, int]) -> csr_array:
        start, stop = edges
        block = compute_rows(slice(start, stop))
        block.data[block.indices == np.repeat(np.arange(start, stop), np.diff(block.indptr))] = 0
        block.eliminate_zeros()
        return keep_top_entries(
            block, count, block.data * item_weights[block.indices]
        ).sorted_indices()

    return vstack(count_in_blocks(prune_block, list(pairwise(edges))), format="csr")


def count_in_blocks[B, R](count_pairs: Callable[[B], R], blocks: Sequence[B]) -> list[R]:
    """Return `count_pairs` of each of `blocks`, computed on threads with a progress bar."""
    steps = iterate_with_progress("Counting pairs", "blocks", blocks)
    return [pairs for _, pairs in zip(steps, map_in_threads(count_pairs, blocks), strict=True)]


def compute_sparse_products(queries: csr_array, postings: csr_array, weights: Floats) -> Floats:
    """Return the weighted dot products, as [sets, queries, items], from only the terms in use.

    Args:
        queries: [queries, terms].
        postings: [terms, items].
        weights: [sets, terms].
    """
    active_terms, columns = np.unique(queries.indices, return_inverse=True)
    dense = np.zeros((len(active_terms), 1, queries.shape[0]), np.float32)
    dense[columns, 0, np.repeat(np.arange(queries.shape[0]), np.diff(queries.indptr))] = (
        queries.data
    )
    weighted = (dense * weights[:, active_terms].T[:, :, None]).reshape(
        len(active_terms), len(weights) * dense.shape[2]
    )
    return np.asarray(postings[active_terms].T @ weighted).T.reshape(
        len(weights), queries.shape[0], postings.shape[1]
    )
