"""Two content baselines: the mean cosine to the likes, of TF-IDF or of sentence embeddings.

Both treat the title, genres, creator and description as one text.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from dayzero.data.arrays import Floats, Ints
from dayzero.data.catalogue import Catalogue
from dayzero.data.ratings import History, build_indicator_matrix
from dayzero.data.sparse_rows import compute_sparse_products
from dayzero.encoders.item_index import ItemIndex
from dayzero.encoders.projection import normalise_rows
from dayzero.encoders.sentences import build_item_texts
from dayzero.encoders.settings import NONE, IndexSettings
from dayzero.encoders.tfidf import FieldVectorizer, Terms, tokenize_without_stop_words
from dayzero.errors import InputError
from dayzero.scorers.base import Model, Scorer, Training


class Tfidf(Scorer, type_id="tfidf"):
    """Ranks items by their mean TF-IDF cosine to the likes."""

    use_of_ratings = "none"

    def fit(self, training: Training) -> TfidfModel:
        vectorizer = FieldVectorizer.fit(terms := _extract_terms(training.catalogue))
        return TfidfModel(vectorizer, vectorizer.transform(terms))


class Sentence(Scorer, type_id="sentence"):
    """Ranks items by their mean cosine to the likes under the sentence `encoder`."""

    use_of_ratings = "none"

    encoder: str = "auto"

    def index_settings(self) -> IndexSettings:
        return IndexSettings(model=NONE, encoder=self.encoder)

    def fit(self, training: Training) -> SentenceModel:
        index = training.index
        if not (index and index.can_encode_text) or (vectors := index.sentences) is None:
            raise InputError("The sentence scorer needs an index that has a sentence encoder.")
        if self.encoder not in ("auto", index.get_transform().encoder):
            raise InputError("The sentence scorer shares the index, so set the encoder there.")
        return SentenceModel(vectors, vectors.mean(axis=0, dtype=np.float32))


class CosineModel(Model, type_id="cosine_model"):
    """score(u, i) = the mean of cos(i, j) over u's likes j"""

    knows_similarity = True

    def score(self, histories: Sequence[History]) -> Floats:
        likes = build_indicator_matrix(histories, 1, self._item_count)
        return np.asarray(self._sum_cosines(likes) / np.maximum(np.diff(likes.indptr), 1)[:, None])

    def similarity(self, items: Ints) -> Floats:
        return self.score([History.of([item]) for item in items])

    @property
    def _item_count(self) -> int:
        raise NotImplementedError

    def _sum_cosines(self, likes: csr_array) -> Floats:
        raise NotImplementedError


class TfidfModel(CosineModel, type_id="tfidf_model"):
    """Cosines of the TF-IDF `rows`, [items, terms]."""

    words: FieldVectorizer
    rows: csr_array

    def with_items(self, catalogue: Catalogue, index: ItemIndex | None) -> Self:
        return replace(self, rows=self.words.transform(_extract_terms(catalogue)))

    @property
    def _item_count(self) -> int:
        return int(self.rows.shape[0])

    def _sum_cosines(self, likes: csr_array) -> Floats:
        uniform_weights = np.broadcast_to(np.float32(1), (1, self.rows.shape[1]))
        return np.asarray(
            compute_sparse_products(likes @ self.rows, self._postings, uniform_weights)[0]
        )

    @cached_property
    def _postings(self) -> csr_array:
        return self.rows.T.tocsr()


class SentenceModel(CosineModel, type_id="sentence_model"):
    """Cosines of the centred sentence `vectors`, [items, width]."""

    vectors: Floats
    mean: Floats  # It is subtracted, since a catalogue's texts have much in common.

    def with_items(self, catalogue: Catalogue, index: ItemIndex | None) -> Self:
        assert index and index.sentences is not None
        return replace(self, vectors=index.sentences)

    @property
    def _item_count(self) -> int:
        return len(self.vectors)

    def _sum_cosines(self, likes: csr_array) -> Floats:
        return np.asarray(likes @ self._centred @ self._centred.T)

    @cached_property
    def _centred(self) -> Floats:
        return normalise_rows(self.vectors - self.mean)


def _extract_terms(catalogue: Catalogue) -> dict[str, Terms]:
    return {"text": list(map(tokenize_without_stop_words, build_item_texts(catalogue)))}
