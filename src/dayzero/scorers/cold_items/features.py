"""The features of new items for one user.

With s(i, j) the cosine of a liked item i and a new item j in the index, and N(j) the rated items
nearest to j, weighted by their similarity:

    index                the index's retrieval head
    similarity_1 to 3    log Σᵢ s(i, j)ᵖ. A higher power p counts only the closest likes.
    embedding            the likes' collaborative embedding · the one that is predicted for j
    neighbour_mean, _log the item k-NN score of N(j) for the likes, averaged before and after a log
    neighbour_users      the mean over N(j) of log(1 + its users)
    density              the mean over N(j) of s to j. In a crowded range, each item gets fewer.
    length               log(the number of likes)
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from dayzero.data.arrays import Floats, Ints
from dayzero.data.query_rows import QueryRows, locate_row_entries
from dayzero.encoders.item_index import ItemIndex
from dayzero.scorers.cold_items.embedding import EmbeddingHead

FEATURE_NAMES = (
    "index",
    "similarity_1",
    "similarity_2",
    "similarity_3",
    "embedding",
    "neighbour_mean",
    "neighbour_log",
    "neighbour_users",
    "density",
    "length",
)
_TERM_SHARE = 0.6  # of s. The rest is from the dense vectors.
_MAX_LIKE_COUNT, _BLOCK_SIZE = 200, 5000  # These bound a query's work, and the memory.


@dataclass(frozen=True)
class NewItemFeatures:
    """Computes `FEATURE_NAMES` from fitted models."""

    index: ItemIndex
    head: EmbeddingHead
    user_counts: Ints  # [items]
    rated_items: Ints  # sorted
    new_items: Ints
    neighbour_weights: csr_array  # [new items, rated items], with rows of one length that sum to 1
    item_neighbours: csr_array  # [rated items, rated items]

    def compute_values(self, likes: Ints, columns: Ints, index_scores: Floats) -> Floats:
        """Return [candidates, features].

        Args:
            likes: The user's liked items, oldest first. There is at least one.
            columns: The candidates, as indices into `new_items`.
            index_scores: The candidates' scores under the index's retrieval head.
        """
        likes, count = likes[-_MAX_LIKE_COUNT:], min(len(likes), _MAX_LIKE_COUNT)
        cosines = self._compute_cosines(likes, self.new_items[columns])
        embeddings, neighbour_users, density = (values[columns] for values in self._item_values)

        rows = np.minimum(self.rated_items.searchsorted(likes), len(self.rated_items) - 1)
        rows = rows[self.rated_items[rows] == likes]
        shape, ones = (1, len(self.rated_items)), np.ones(len(rows), np.float32)
        query = QueryRows(shape, np.zeros_like(rows), rows, ones)
        scores = query.multiply_sparse_to_dense(self.item_neighbours)[0]
        scores[rows] = scores.max()  # An item is not among its own neighbours.
        neighbours, weights = (array[columns] for array in self._neighbours)
        scores = scores[neighbours] / (np.sqrt(np.mean(scores**2)) + 1e-9)
        values = [
            index_scores - index_scores.mean(),
            np.log(cosines.mean(axis=0) + 0.01),
            np.log((cosines**2).mean(axis=0) + 0.001),
            np.log((cosines**3).sum(axis=0) + 0.003),
            2 * embeddings @ self.head.embeddings[rows].sum(axis=0) / count**0.75,
            np.log(np.vecdot(scores, weights) + 0.3),
            np.vecdot(np.log1p(scores), weights),
            neighbour_users,
            density,
            np.full(len(columns), np.log(count)),
        ]
        return np.array(values, np.float32).T

    def _compute_cosines(self, likes: Ints, items: Ints) -> Floats:
        """Return s as [likes, items], from the terms that the likes have."""
        terms, vectors = self.index.weighted_terms, self.index.vectors
        like_counts, like_cells = locate_row_entries(terms, likes)
        vocabulary, rows = np.unique(terms.indices[like_cells], return_inverse=True)
        like_terms = np.zeros(
            (len(vocabulary) + 1, len(likes)), np.float32
        )  # The last row stays 0.
        like_terms[rows, np.arange(len(likes)).repeat(like_counts)] = terms.data[like_cells]
        counts, cells = locate_row_entries(terms, items)
        rows = vocabulary.searchsorted(terms.indices[cells])
        rows[np.pad(vocabulary, (0, 1), constant_values=-1)[rows] != terms.indices[cells]] = len(
            vocabulary
        )
        entries = terms.data[cells], rows, np.append(0, counts.cumsum())
        term_cosines = (csr_array(entries, (len(items), len(like_terms))) @ like_terms).T
        dense_cosines = np.maximum(vectors[likes] @ vectors[items].T, 0)
        return np.asarray(_TERM_SHARE * term_cosines + (1 - _TERM_SHARE) * dense_cosines)

    @cached_property
    def _neighbours(self) -> tuple[Ints, Floats]:
        """The columns and the values of `neighbour_weights`, as [new items, neighbours]."""
        matrix, shape = self.neighbour_weights, (len(self.new_items), -1)
        return matrix.indices.reshape(shape), matrix.data.reshape(shape)

    @cached_property
    def _item_values(self) -> tuple[Floats, Floats, Floats]:
        """Each new item's predicted embedding, `neighbour_users` and `density`."""
        terms, vectors = self.index.weighted_terms, self.index.vectors
        rated_terms, rated_vectors = terms[self.rated_items], vectors[self.rated_items]
        cosines = np.zeros(len(self.new_items))
        for start in range(0, len(cosines), _BLOCK_SIZE):
            block = slice(start, start + _BLOCK_SIZE)
            items, weights = self.new_items[block], self.neighbour_weights[block]
            cosines[block] = _TERM_SHARE * ((weights @ rated_terms) * terms[items]).sum(axis=1)
            cosines[block] += (1 - _TERM_SHARE) * np.vecdot(weights @ rated_vectors, vectors[items])
        return (
            self.head.predict_embeddings(self.index, self.new_items),
            self.neighbour_weights @ np.log1p(self.user_counts[self.rated_items]),
            np.log(np.maximum(cosines, 0) + 0.05),
        )
