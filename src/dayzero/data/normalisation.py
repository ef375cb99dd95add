"""Normalisation of column names, event types and titles for comparison."""

import re
import unicodedata
from functools import lru_cache

_TYPE_SUFFIX = re.compile(r":(token|float)(_seq)?$")  # as RecBole writes its headers
# The combining marks that users omit when they type. Any other, such as an Indic vowel sign, a
# kana's voicing mark or the breve of Cyrillic short i, makes another letter.
_OPTIONAL_MARKS = re.compile(
    r"(?<![\u0400-\u052f])[\u0300-\u036f]"  # Latin and Greek accents
    r"|(?<=[\u0415\u0435])\u0308"  # the diaeresis of Cyrillic yo
    r"|(?<![\u0413\u041a\u0433\u043a])[\u0300\u0301]"  # stress, but not Macedonian gje and kje
    r"|[\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7]"  # Hebrew points
    r"|[\u064b-\u065f\u0670]"  # Arabic short vowels and hamza
    r"|[\u20d0-\u20f0\ufe00-\ufe0f\U000e0100-\U000e01ef]"  # keycaps and variation selectors
)
_NOT_ALPHANUMERIC = re.compile(r"[\W_]")


def fold_accents(text: str) -> str:
    """Return `text` in NFKD, without the combining marks that users omit."""
    if text.isascii():
        return text
    return _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFKD", text))


def fold_text(text: str, separator: str = "") -> str:
    """Return `text` without case and optional accents, with `separator` for each non-letter."""
    text = fold_accents(text).casefold()
    if text.isascii():
        return _NOT_ALPHANUMERIC.sub(separator, text)
    return _NOT_ALPHANUMERIC.sub(
        lambda match: match[0] if unicodedata.category(match[0])[0] == "M" else separator, text
    )


@lru_cache(maxsize=1 << 16)
def normalise_name(name: str) -> str:
    """Return `name` without its type suffix, case, accents and punctuation."""
    return fold_text(strip_type_suffix(name))


def strip_type_suffix(name: str) -> str:
    """Return `name` without outer spaces and RecBole's type suffix, such as `:token`."""
    return _TYPE_SUFFIX.sub("", name.strip())
