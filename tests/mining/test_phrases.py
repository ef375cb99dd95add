import re
from unittest.mock import patch

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dayzero.mining.phrases import PhraseMatcher

# Some share their first eight bytes, and some differ only in the middle.
WORDS = [
    "a",
    "up",
    "é",
    "terminat",
    "terminator",
    "terminators",
    "進撃の第一季巨人伝",
    "進撃の第二季巨人伝",
]
words = st.sampled_from(WORDS)
phrases = st.lists(st.lists(words, min_size=1, max_size=3).map(" ".join), min_size=1, max_size=8)
texts = st.lists(st.tuples(words, st.booleans(), st.sampled_from([" ", ", ", "—", "🙂", " \0 "])))


@given(phrases, texts, st.integers(0, 255), st.sampled_from([1, 1000]))
def test_matches_equal_those_of_one_regex_per_phrase(phrases, parts, capitalised_bits, chunk_bytes):
    capitalised = np.array([bool(capitalised_bits >> index & 1) for index in range(len(phrases))])
    text = " " + "".join(
        (word.title() if is_title_case and word.isascii() else word) + separator
        for word, is_title_case, separator in parts
    )
    expected = [
        (len(text[: match.start()].encode()), len(text[: match.end(1)].encode()), index)
        for index, phrase in enumerate(phrases)
        for match in re.finditer(rf"(?i)\b(?=({phrase.replace(' ', '[ ,—🙂]+')})\b)", text)
        if not (capitalised[index] and "a" <= match[1][0] <= "z")
    ]
    with patch("dayzero.mining.phrases._CHUNK_BYTES", chunk_bytes):
        matches = PhraseMatcher(phrases, capitalised).find_matches(text.encode())
    assert sorted(zip(*matches, strict=True)) == sorted(expected)


def test_a_phrase_with_no_word_never_matches():
    assert [
        matches.tolist() for matches in PhraseMatcher(["up", "…"]).find_matches(b" Up ... ")
    ] == [[1], [3], [0]]
