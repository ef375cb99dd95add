"""A linear head on the item index, which predicts an item's collaborative embedding from its text.

The targets are the rows of a truncated SVD of the likes. The head is their ridge regression on the
TF-IDF terms and the dense vectors, solved in the dual by conjugate gradients.
"""

from collections.abc import Callable
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from dayzero.data.arrays import Floats, Ints
from dayzero.data.sparse_rows import scale_matrix
from dayzero.encoders.item_index import ItemIndex
from dayzero.encoders.projection import normalise_rows
from dayzero.storage.serialization import Serializable

# Chosen on development items of online-retail and amazon-office.
_FACTOR_COUNT, _L2, _ITERATION_COUNT = 64, 1.0, 8
_VECTOR_WEIGHT = 0.25  # of the dense vectors in the kernel, in which the terms have 1
_HALF_WEIGHT_USER_COUNT = 5  # An item with this many users has half the weight of a popular one.
_MAX_ITEM_COUNT, _MAX_TERM_COUNT = 50_000, 30_000  # These bound the work and the model's size.


class EmbeddingHead(Serializable, type_id="embedding_head"):
    """The embeddings of the rated items, and the weights that predict any other item's."""

    embeddings: Floats  # [rated items, factors]
    terms: Ints  # the index's columns that have weights
    term_weights: Floats  # [terms, factors]
    vector_weights: Floats  # [components, factors]

    @classmethod
    def fit(cls, likes: csr_array, rated_items: Ints, index: ItemIndex) -> Self:
        """Fit the embeddings and the regression.

        Args:
            likes: [users, rated items].
            rated_items: The catalogue position of each column.
            index: The index of the catalogue.
        """
        from sklearn.utils.extmath import randomized_svd

        counts = np.bincount(likes.indices, minlength=likes.shape[1]).astype(np.float32)
        graph = scale_matrix(
            likes.sign(), (np.diff(likes.indptr) + 1) ** -0.5, (counts + 3) ** -0.5
        )
        _, singular_values, axes = randomized_svd(
            graph, min(_FACTOR_COUNT, *graph.shape), n_iter=2, random_state=0
        )
        embeddings = normalise_rows(axes.T * singular_values)
        embeddings = np.ascontiguousarray(embeddings - embeddings.mean(axis=0), np.float32)

        rows = np.argsort(-counts, kind="stable")[:_MAX_ITEM_COUNT]
        scales = np.sqrt(counts / (counts + _HALF_WEIGHT_USER_COUNT))[rows]
        terms = scale_matrix(index.weighted_terms[rated_items[rows]], scales)
        postings, vectors = terms.T.tocsr(), index.vectors[rated_items[rows]] * scales[:, None]

        def multiply_kernel(x: Floats) -> Floats:
            dense = _VECTOR_WEIGHT * (vectors @ (vectors.T @ x))
            return np.asarray(terms @ (postings @ x) + dense + _L2 * x)

        duals = solve_linear_systems(multiply_kernel, embeddings[rows] * scales[:, None])
        item_counts = np.diff(postings.indptr)
        columns = np.sort(np.argsort(-item_counts, kind="stable")[:_MAX_TERM_COUNT])
        columns = columns[item_counts[columns] > 0]
        vector_weights = _VECTOR_WEIGHT * (vectors.T @ duals)
        return cls(embeddings, columns, postings[columns] @ duals, vector_weights)

    def predict_embeddings(self, index: ItemIndex, items: Ints) -> Floats:
        """Return [items, factors] of unit length, for the positions `items` in `index`."""
        term_sums = index.weighted_terms[items][:, self.terms] @ self.term_weights
        return normalise_rows(term_sums + index.vectors[items] @ self.vector_weights)


def solve_linear_systems(
    multiply: Callable[[Floats], Floats], targets: Floats, iteration_count: int = _ITERATION_COUNT
) -> Floats:
    """Return x with A x ≈ `targets`, by conjugate gradients on all columns at once.

    SciPy's solver takes one column at a time, and so would read the matrix once for each.

    Args:
        multiply: Returns A x, where A is symmetric and positive definite.
        targets: [rows, columns].
        iteration_count: The number of products with A.
    """
    x, residuals, directions = np.zeros_like(targets), targets.copy(), targets.copy()
    squares = (residuals**2).sum(axis=0)
    for _ in range(iteration_count):
        products = multiply(directions)
        steps = squares / ((directions * products).sum(axis=0) + 1e-20)
        x += steps * directions
        residuals -= steps * products
        previous_squares, squares = squares, (residuals**2).sum(axis=0)
        directions = residuals + squares / (previous_squares + 1e-20) * directions
    return x
