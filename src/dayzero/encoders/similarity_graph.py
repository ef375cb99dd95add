"""Each item's nearest neighbours, and three features of the pairs that a cosine does not give.

With S the symmetric, degree-normalised graph of the nearest items by vectors and words:

    walk       Σ_t (DAMPING · S)^t, personalised PageRank. It reaches a whole range or topic
    spelling   the squared cosine of two titles' character 3-grams and 4-grams
    opening    the squared cosine of their first word and first two words, often a brand

The squares leave little of a chance word in common, and most of two variants of one product.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array, eye_array, vstack

from dayzero.data.arrays import Floats, Ints, standardise_columns
from dayzero.data.sparse_rows import keep_top_entries, scale_matrix
from dayzero.encoders.tfidf import FieldVectorizer, Terms, tokenize_words
from dayzero.runtime.progress import iterate_with_progress
from dayzero.storage.serialization import Serializable

# These were chosen on development users of the sets in benchmarks/sets.py.
_EDGES_PER_ITEM, _EDGE_EXPONENT = 20, 3  # An edge's weight is its similarity cubed.
_DAMPING, _WALK_STEPS = 0.8, 5
# These bound the work.
_NEIGHBOUR_COUNT = 50  # neighbours whose titles are compared
_WALK_CELLS, _WALK_WIDTHS = 4_000_000, (32, 128)  # in total, and per item
# Beyond the first, each cluster is searched alone.
_MAX_EXACT_ITEMS, _ITEMS_PER_CLUSTER = 20_000, 4000
_MAX_TITLE_CHARACTERS, _BLOCK_CELLS, _BLOCK_ITEMS = 120, 4_000_000, 2000


class SimilarityGraph(Serializable, type_id="neighbours", field_ids={"vectorizer": "words"}):
    """Sparse features of pairs of similar items."""

    vectorizer: FieldVectorizer
    features: dict[str, csr_array]  # [items, items]
    # Standardised: how many walks reach an item, and how many variants it has. Shops add variants
    # of what sells, so this is a weak estimate of popularity. It is 0 for an item added later.
    centrality: Floats

    @classmethod
    def fit(cls, titles: Sequence[str], vectors: Floats, tags: csr_array) -> Self:
        """Build the graph and its features.

        Args:
            titles: Each item's title.
            vectors: [items, components], at unit length.
            tags: [items, terms], the TF-IDF rows at unit length.
        """
        item_count, terms = len(titles), _extract_title_terms(titles)
        clusters = _cluster_items(vectors)
        pairs = [_find_nearest(cluster, cluster, vectors, tags) for cluster in clusters]
        rows, columns, values = map(np.concatenate, zip(*pairs, strict=True))
        nearest = _build_matrix(rows, columns, values, item_count)
        edges = _select_edges(nearest)
        edges = edges + edges.T
        inverse_roots = (edges.sum(axis=1) + 1e-9) ** -0.5
        transitions = _DAMPING * scale_matrix(csr_array(edges), inverse_roots, inverse_roots)
        walk = _build_identity(item_count)
        for _ in iterate_with_progress("Linking similar items", "steps", range(_WALK_STEPS)):
            walk = _advance_walk(transitions, walk)
        vectorizer = FieldVectorizer.fit(terms)
        features = {"walk": walk, **_compute_title_cosines(vectorizer, titles, nearest)}
        variants = features.get("spelling", walk).sum(axis=0)
        centrality = standardise_columns(
            standardise_columns(walk.sum(axis=0)) + standardise_columns(np.log1p(variants))
        )
        return cls(vectorizer, features, centrality.astype(np.float32))

    def with_items(
        self, positions: Ints, titles: Sequence[str], vectors: Floats, tags: csr_array
    ) -> Self:
        """Return a copy with some items relinked. Pairs of other items do not change.

        Args:
            positions: The positions of the new or changed items.
            titles: The title of every item, after the change.
            vectors: [items, components], after the change.
            tags: [items, terms], after the change.
        """
        item_count = len(titles)
        nearest = _build_matrix(
            *_find_nearest(positions, np.arange(item_count), vectors, tags), item_count
        )
        is_unchanged = np.isin(np.arange(item_count), positions, invert=True).astype(np.float32)
        unchanged = {
            name: scale_matrix(_pad_matrix(matrix, item_count), is_unchanged, is_unchanged)
            for name, matrix in self.features.items()
        }
        edges = _select_edges(nearest)
        transitions = _DAMPING * scale_matrix(edges, 1 / (edges.sum(axis=1) + 1e-9))
        rows = _compute_title_cosines(self.vectorizer, titles, nearest)
        rows["walk"] = keep_top_entries(
            transitions @ (unchanged["walk"] + _build_identity(item_count, 1 - is_unchanged)),
            _compute_walk_width(item_count),
        )
        features = {
            name: csr_array(matrix + rows[name].maximum(rows[name].T))
            for name, matrix in unchanged.items()
        }
        features["walk"] += _build_identity(item_count, 1 - is_unchanged)
        centrality = np.pad(self.centrality, (0, item_count - len(self.centrality)))
        return replace(self, features=features, centrality=centrality)


def _cluster_items(vectors: Floats) -> list[Ints]:
    if len(vectors) <= _MAX_EXACT_ITEMS:
        return [np.arange(len(vectors))]
    from sklearn.cluster import MiniBatchKMeans

    kmeans = MiniBatchKMeans(len(vectors) // _ITEMS_PER_CLUSTER, n_init=1, random_state=0)
    labels = kmeans.fit_predict(vectors)
    clusters = (np.flatnonzero(labels == label) for label in np.unique(labels))
    # Items with equal vectors, as without an encoder, all fall into one.
    return [
        part
        for cluster in clusters
        for part in np.array_split(cluster, 1 + len(cluster) // _MAX_EXACT_ITEMS)
    ]


def _find_nearest(
    items: Ints, candidates: Ints, vectors: Floats, tags: csr_array
) -> tuple[Ints, Ints, Floats]:
    """Return each item's nearest `candidates` as COO arrays of positive sums of two cosines."""
    columns, postings, parts = vectors[candidates].T, tags[candidates].T.tocsr(), []
    k = min(_NEIGHBOUR_COUNT, len(candidates))
    for block in np.array_split(items, 1 + len(items) * len(candidates) // _BLOCK_CELLS):
        similarities = (tags[block] @ postings).toarray()
        similarities += vectors[block] @ columns
        similarities[np.arange(len(block)), np.searchsorted(candidates, block)] = 0
        best = np.argpartition(similarities, -k, axis=1)[:, -k:]
        values = np.take_along_axis(similarities, best, axis=1)
        parts.append(
            (
                block.repeat((values > 0).sum(axis=1)),
                candidates[best[values > 0]],
                values[values > 0],
            )
        )
    rows, others, values = map(np.concatenate, zip(*parts, strict=True))
    return rows, others, values


def _select_edges(nearest: csr_array) -> csr_array:
    return csr_array(keep_top_entries(nearest, _EDGES_PER_ITEM).power(_EDGE_EXPONENT))


def _advance_walk(transitions: csr_array, walk: csr_array) -> csr_array:
    """Return I + `transitions` · `walk`, with only the largest entries of each row."""
    n = transitions.shape[0]
    blocks = (
        transitions[start : start + _BLOCK_ITEMS] @ walk for start in range(0, n, _BLOCK_ITEMS)
    )
    return csr_array(
        vstack([keep_top_entries(b, _compute_walk_width(n)) for b in blocks], "csr")
        + _build_identity(n)
    )


def _compute_walk_width(item_count: int) -> int:
    return int(np.clip(_WALK_CELLS // item_count, *_WALK_WIDTHS))


def _extract_title_terms(titles: Sequence[str]) -> dict[str, Terms]:
    tokenized = [tokenize_words(title[:_MAX_TITLE_CHARACTERS]) for title in titles]
    ngrams = {
        word: _list_character_ngrams(f" {word} ")
        for word in {word for tokens in tokenized for word in tokens}
    }
    return {
        "spelling": [[ngram for word in tokens for ngram in ngrams[word]] for tokens in tokenized],
        "opening": [[tokens[0], " ".join(tokens[:2])] if tokens else [] for tokens in tokenized],
    }


def _list_character_ngrams(word: str) -> list[str]:
    return [word[start : start + n] for n in (3, 4) for start in range(len(word) - n + 1)]


def _compute_title_cosines(
    vectorizer: FieldVectorizer, titles: Sequence[str], nearest: csr_array
) -> dict[str, csr_array]:
    """Return the squared cosine in each field, for the pairs in `nearest`."""
    pairs = nearest.tocoo()
    items, (rows, columns) = np.unique([pairs.row, pairs.col], return_inverse=True)
    terms = _extract_title_terms([titles[item] for item in items])
    blocks = np.array_split(
        np.arange(len(rows)), 1 + len(rows) // (_BLOCK_ITEMS * _NEIGHBOUR_COUNT)
    )
    features = {}
    for name, vocabulary in vectorizer.fields.items():
        tfidf = vocabulary.transform(terms[name])
        cosines = np.concatenate([(tfidf[rows[b]] * tfidf[columns[b]]).sum(axis=1) for b in blocks])
        squares = _build_matrix(pairs.row, pairs.col, cosines**2, nearest.shape[0])
        features[name] = csr_array(squares.maximum(squares.T))
    return features


def _build_matrix(rows: Ints, columns: Ints, values: Floats, size: int) -> csr_array:
    coordinates = rows.astype(np.int32), columns.astype(np.int32)
    return csr_array((values.astype(np.float32), coordinates), (size, size))


def _build_identity(size: int, diagonal: Floats | None = None) -> csr_array:
    return scale_matrix(csr_array(eye_array(size, dtype=np.float32, format="csr")), diagonal)


def _pad_matrix(matrix: csr_array, size: int) -> csr_array:
    indptr = np.pad(matrix.indptr, (0, size - matrix.shape[0]), "edge")
    return csr_array((matrix.data, matrix.indices, indptr), (size, size))
