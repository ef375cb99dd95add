"""An item's words: TF-IDF over its title, genres, creator and description, each on its own.

weight(term) = (1 + ln count) · (1 + ln((1 + items) / (1 + items with the term)))
"""

import re
import unicodedata
from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, hstack

from dayzero.data.arrays import Floats, Keys, hash_texts
from dayzero.data.catalogue import Catalogue
from dayzero.storage.serialization import Serializable

Terms = Sequence[Sequence[str]]  # for each item

# Thai, Lao, Khmer, Japanese and Chinese put no spaces between words, so a letter counts as one.
_UNSPACED = "\u0e00-\u0eff\u1780-\u17ff\u3041-\u30fa\u30fc\u3400-\u9fff"
_MARKS = "\u0300-\u036f\u0900-\u0963\u0966-\u0dff"  # accents and Indic vowels, which \w leaves out
_WORD = re.compile(rf"[{_UNSPACED}]|(?:[^\W{_UNSPACED}]|[{_MARKS}])+")
_MAX_DESCRIPTION_CHARACTERS = 2000
_MAX_NAME_WORDS = 4  # the longest genre or creator that is looked for in free text


class Vocabulary(Serializable, type_id="vocabulary"):
    """The terms of one field, with their inverse document frequencies."""

    keys: Keys  # the sorted hashes of the terms
    idf: Floats  # for each, and last for a term that was never seen

    @classmethod
    def fit(cls, terms: Terms) -> Self:
        """Return the vocabulary of `terms`, which holds one sequence per item."""
        counts, keys = _count_terms(terms)
        order, document_counts = np.argsort(keys), np.bincount(counts.indices, minlength=len(keys))
        idf = 1 + np.log((1 + len(terms)) / (1 + np.append(document_counts[order], 0)))
        return cls(keys[order], idf.astype(np.float32))

    def transform(self, terms: Terms) -> csr_array:
        """Return the TF-IDF rows of `terms`. An unseen term has no column, but adds to the norm."""
        counts, keys = _count_terms(terms)
        columns = np.searchsorted(self.keys, keys)
        columns[self.keys.take(columns, mode="clip") != keys] = len(self.keys)
        values = (1 + np.log(counts.data)) * self.idf[columns[counts.indices]]
        cells = (values, columns[counts.indices].astype(np.int32), counts.indptr)
        return normalise_sparse_rows(csr_array(cells, shape=(len(terms), len(self.idf))))[:, :-1]


class FieldVectorizer(Serializable, type_id="words"):
    """A vocabulary for each non-empty field. Their columns are concatenated."""

    fields: dict[str, Vocabulary]

    @classmethod
    def fit(cls, fields: dict[str, Terms]) -> Self:
        """Fit a vocabulary to each of `fields` that has any term."""
        return cls({name: Vocabulary.fit(terms) for name, terms in fields.items() if any(terms)})

    def transform(self, fields: dict[str, Terms]) -> csr_array:
        """Return [items, terms] for `fields`, with each field normalised separately."""
        parts = [vocabulary.transform(fields[name]) for name, vocabulary in self.fields.items()]
        empty = csr_array((len(next(iter(fields.values()))), 1), dtype=np.float32)
        return csr_array(hstack(parts, format="csr")) if parts else empty

    @property
    def widths(self) -> dict[str, int]:
        """The column count of each field."""
        return {name: len(vocabulary.keys) for name, vocabulary in self.fields.items()} or {
            "title": 1
        }


def extract_item_terms(catalogue: Catalogue) -> dict[str, Terms]:
    """Return the terms of each item of `catalogue`, by field."""
    creators, descriptions = (catalogue.table[n].tolist() for n in ("creator", "description"))
    return {
        "title": list(map(_list_unigrams_and_bigrams, catalogue.titles)),
        "genres": list(map(_normalise_names, catalogue.genres)),
        "creator": [_normalise_names(cell.split(",")) for cell in creators],
        "description": [
            tokenize_without_stop_words(cell[:_MAX_DESCRIPTION_CHARACTERS]) for cell in descriptions
        ],
    }


def extract_query_terms(text: str) -> dict[str, Terms]:
    """Return the terms that the query `text` could match in each field."""
    tokens = tokenize_words(text)
    spans = [
        tokens[start : start + n]
        for n in range(1, _MAX_NAME_WORDS + 1)
        for start in range(len(tokens))
    ]
    names = list(dict.fromkeys(map(" ".join, spans)))
    fields = (_list_unigrams_and_bigrams(text), names, names, tokenize_without_stop_words(text))
    return {
        n: [terms]
        for n, terms in zip(("title", "genres", "creator", "description"), fields, strict=True)
    }


def tokenize_words(text: str) -> list[str]:
    """Return the words of `text`, after NFKC normalisation and case folding."""
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def tokenize_without_stop_words(text: str) -> list[str]:
    """Return the words of `text` that are not English stop words."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    return [word for word in tokenize_words(text) if word not in ENGLISH_STOP_WORDS]


def normalise_sparse_rows(matrix: csr_array) -> csr_array:
    """Return `matrix` with rows of unit L2 norm, in float32."""
    rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    norms = np.sqrt(np.bincount(rows, matrix.data**2, matrix.shape[0]), dtype=float)
    values = (matrix.data / norms[rows]).astype(np.float32)
    return csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def _list_unigrams_and_bigrams(title: str) -> list[str]:
    """Bigrams distinguish a series or a product range from one word in common by chance."""
    tokens = tokenize_without_stop_words(title) or tokenize_words(title)
    return [*tokens, *map(" ".join, pairwise(tokens))]


def _normalise_names(names: Sequence[str]) -> list[str]:
    return [term for name in names if (term := " ".join(tokenize_words(name)))]


def _count_terms(terms: Terms) -> tuple[csr_array, Keys]:
    """Return the counts as [items, distinct terms], and each term's hash."""
    columns, distinct = pd.factorize(np.array(list(chain.from_iterable(terms)), object))
    indptr = np.cumsum([0, *map(len, terms)], dtype=np.int32)
    cells = (np.ones(len(columns), np.float32), columns.astype(np.int32), indptr)
    counts = csr_array(cells, shape=(len(terms), len(distinct)))
    counts.sum_duplicates()
    return counts, hash_texts(distinct)
