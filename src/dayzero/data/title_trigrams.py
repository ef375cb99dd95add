"""Hashed character trigrams of titles, weighted by IDF, for comparing a few items at a time.

Only the IDF is stored, so the cost of a comparison does not depend on the catalogue's size.
"""

from collections.abc import Sequence

import numpy as np

from dayzero.data.arrays import Floats, Ints, Keys

_BUCKET_BITS, _MAX_CHARACTERS, _SAMPLE_SIZE = 12, 128, 3000
_BUCKET_COUNT = 1 << _BUCKET_BITS
_PADDING = _BUCKET_COUNT  # the bucket of the cells between and after the words, whose weight is 0
_MAX_CHUNK_PAIRS = 1000  # keeps a chunk's arrays in the processor's cache
_MULTIPLIERS = np.array([0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D], np.uint32)


class TitleTrigrams:
    """Compares `titles`. The IDF comes from a sample, which the item hashes `keys` select."""

    def __init__(self, titles: Sequence[str], keys: Keys) -> None:
        self._titles = titles
        size = min(_SAMPLE_SIZE, len(keys))
        buckets = self._hash_trigrams(np.argpartition(keys, size - 1)[:size])
        counts = np.bincount(buckets.ravel(), minlength=_BUCKET_COUNT + 1)
        self._weights = (1 + np.log((1 + size) / (1 + np.minimum(counts, size)))).astype(np.float32)
        self._weights[_PADDING] = 0

    def compute_cosines(self, queries: Ints, items: Ints) -> Floats:
        """Return [rows, queries, items] for `queries` as [rows, queries] and likewise `items`."""
        step = max(1, _MAX_CHUNK_PAIRS // (queries.shape[1] * items.shape[1]))
        chunks = (slice(start, start + step) for start in range(0, len(items), step))
        return np.concatenate([self._compute_chunk(queries[rows], items[rows]) for rows in chunks])

    def compute_pairwise_cosines(self, items: Ints) -> Floats:
        """Return the cosines between all `items`, as a square matrix."""
        buckets, weights = self._encode_titles(items)
        # Only a trigram that occurs twice adds to the cosine of two items.
        is_shared = np.bincount(buckets.ravel()) > 1
        vectors = np.zeros((len(items), is_shared.sum() + 1), np.float32)
        columns = (is_shared.cumsum() * is_shared)[buckets]
        vectors[np.arange(len(items))[:, None], columns] = weights
        cosines: Floats = vectors[:, 1:] @ vectors[:, 1:].T
        np.fill_diagonal(cosines, 1)
        return cosines

    def _compute_chunk(self, queries: Ints, items: Ints) -> Floats:
        query_count = queries.size
        buckets, weights = self._encode_titles(np.append(queries, items))
        vectors = np.zeros((query_count, _BUCKET_COUNT + 1), np.float32)
        offsets = np.arange(0, vectors.size, vectors.shape[1])
        vectors.put(offsets[:, None] + buckets[:query_count], weights[:query_count])
        item_buckets = buckets[query_count:].reshape(len(items), 1, items.shape[1], -1)
        matches = vectors.take(offsets.reshape(*queries.shape, 1, 1) + item_buckets)
        item_weights = weights[query_count:].reshape(*items.shape, -1)
        return np.asarray(np.einsum("rqit,rit->rqi", matches, item_weights))

    def _encode_titles(self, items: Ints) -> tuple[Ints, Floats]:
        """Return the buckets of `items` and their weights, whose rows have unit length."""
        buckets = self._hash_trigrams(items)
        weights = self._weights[buckets]
        return buckets, weights / (np.sqrt(np.einsum("ij,ij->i", weights, weights)) + 1e-6)[:, None]

    def _hash_trigrams(self, items: Ints) -> Ints:
        """Return [items, trigrams] of buckets."""
        texts = [f" {self._titles[item][:_MAX_CHARACTERS].lower():1} " for item in items.tolist()]
        codes = np.array(texts).view(np.uint32).reshape(len(texts), -1)
        first, second, third = _MULTIPLIERS
        hashes = codes[:, :-2] * first + codes[:, 1:-1] * second + codes[:, 2:] * third
        is_in_word = (codes[:, 2:] != 0) & (codes[:, 1:-1] != ord(" "))
        return np.where(is_in_word, (hashes * first) >> (32 - _BUCKET_BITS), _PADDING)
