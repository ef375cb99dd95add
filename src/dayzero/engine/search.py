"""Items by how well they match free text. Each term but the last is a cosine with the text:

    score = sentence + INDEX_WEIGHT · index vector + TERM_WEIGHT · Σ fields
            + POPULARITY_WEIGHT · standardised popularity

The index vector adds what the language model knows of a title beyond its words.
"""

from contextlib import suppress

import numpy as np

from dayzero.data.arrays import standardise_columns
from dayzero.data.sparse_rows import compute_sparse_products
from dayzero.encoders.indexing import encode_query
from dayzero.encoders.item_index import ItemIndex
from dayzero.encoders.sentences import MAX_QUERY_CHARACTERS
from dayzero.encoders.tfidf import extract_query_terms, tokenize_words
from dayzero.engine.fixed_scores import FixedScores
from dayzero.errors import InputError
from dayzero.scorers.fitting import FittedScorer
from dayzero.scorers.registry import get_scorer_name

# Set by hand, on searches for Amazon's categories among titles alone and for films.
_INDEX_WEIGHT, _TERM_WEIGHT, _POPULARITY_WEIGHT = 0.3, 0.3, 0.02


def validate_search_text(text: str) -> None:
    """Raise `InputError` unless `text` has a word and fits the sentence encoder."""
    if not isinstance(text, str) or len(text) > MAX_QUERY_CHARACTERS or not tokenize_words(text):
        raise InputError(f"Search for some words, in at most {MAX_QUERY_CHARACTERS:,} characters.")


def build_search_model(fitted: FittedScorer, text: str) -> FixedScores:
    """Score the items of `fitted` for `text`. The sentence encoder runs, and stays loaded."""
    index, settings = get_item_index(fitted, "Searching"), fitted.scorer.index_settings()
    if not (index.can_encode_text and settings):
        raise InputError("This recommender's index cannot encode new text. Fit it again to search.")
    encodings = encode_query(index, text, settings)
    terms = index.get_transform().vectorizer.transform(extract_query_terms(text))
    uniform_weights = np.ones((1, index.terms.shape[1]))
    scores = _TERM_WEIGHT * compute_sparse_products(terms, index.postings, uniform_weights)[0, 0]
    if encodings.sentences is not None:
        (vector,), _ = index.get_transform().compute_rows(1, encodings)
        scores += index.float32_sentences @ encodings.sentences[0].astype(np.float32)
        scores += _INDEX_WEIGHT * (index.vectors @ vector)
    with suppress(InputError):  # Not every model has a popularity.
        scores += _POPULARITY_WEIGHT * standardise_columns(fitted.model.popularity())
    return FixedScores(scores, fitted.model)


def get_item_index(fitted: FittedScorer, operation: str) -> ItemIndex:
    """Return the index of `fitted`, or raise an `InputError` that names `operation`."""
    if not fitted.index:
        name = get_scorer_name(type(fitted.scorer))
        raise InputError(f"{operation} needs the item index, and this {name} scorer has none.")
    return fitted.index
