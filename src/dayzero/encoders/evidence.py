"""How far each kind of weights applies to a catalogue, from 0 to 1. No ratings enter it."""

import math
from collections.abc import Sequence

from dayzero.encoders.tfidf import tokenize_without_stop_words, tokenize_words

# Each range is set by hand, and leads from a share of 0 to a share of 1. The familiarity of shops'
# titles is below 0.01. A long tail of unknown titles lowers it although the items that users like
# are known, so the first range ends early: Steam's is 0.17 for 400 games, and 0.046 for 5,155.
_KNOWLEDGE_RANGE, _RATING_RANGE = (0.02, 0.05), (0.1, 0.35)
# The titles of papers are a third stop words, and those of products at most a tenth.
_STOP_WORD_RANGE, _WORD_COUNT_RANGE = (0.12, 0.25), (4, 7)


def compute_knowledge_share(familiarity: float) -> float:
    """Return how far the language model is trusted at this `familiarity`. At 0 it is not run."""
    return _interpolate_logarithm(familiarity, *_KNOWLEDGE_RANGE)


def compute_rating_share(familiarity: float) -> float:
    """Return how far its predicted ratings are trusted, which takes a higher `familiarity`."""
    return _interpolate_logarithm(familiarity, *_RATING_RANGE)


def compute_prose_share(titles: Sequence[str]) -> float:
    """Return how far `titles` are English phrases, as in articles, and not lists of keywords."""
    word_count, content_count = (
        sum(len(tokenize(title)) for title in titles)
        for tokenize in (tokenize_words, tokenize_without_stop_words)
    )
    stop_word_share = 1 - content_count / max(word_count, 1)
    return _interpolate_logarithm(stop_word_share, *_STOP_WORD_RANGE) * _interpolate_logarithm(
        word_count / max(len(titles), 1), *_WORD_COUNT_RANGE
    )


def _interpolate_logarithm(value: float, low: float, high: float) -> float:
    return min(math.log(max(value / low, 1)) / math.log(high / low), 1)
