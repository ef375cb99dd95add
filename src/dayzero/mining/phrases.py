"""Finding many phrases at once, as whole words in any case.

An Aho-Corasick automaton would step through every byte. Here two hash look-ups per word rule out
nearly all of a text. Only the remaining spans are compared with the phrases byte by byte.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dayzero.data.arrays import Bools, Ints, Keys

_SPACE = ord(" ")
# A NUL byte counts as a word, so that no phrase is found across one.
_NORMALISATION_TABLE = bytes(
    byte if byte == 0 or byte >= 0x80 or chr(byte).isalnum() else _SPACE for byte in range(256)
).lower()
# Lead bytes of UTF-8 punctuation, symbols and emoji, and the lengths of those characters.
_SYMBOL_LENGTHS = {0xC2: 2, 0xE2: 3, 0xEF: 3, 0xF0: 4}
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_PREFIX_MASKS = np.array([(1 << 8 * n) - 1 for n in range(9)], dtype=np.uint64)
_CHUNK_BYTES = 400_000  # The arrays for this much text stay in the processor's cache.
# Bit flags for what the hash of a word sequence may stand for.
_PREFIX, _PHRASE, _CAPITALISED_PHRASE = 1, 2, 4


def _normalise_bytes(text: bytes | memoryview) -> np.ndarray:
    """Return UTF-8 `text` in lower case, with spaces for non-word bytes and a final NUL word."""
    padded = bytearray().join([text, b" \0" + b" " * 8])
    letters = np.frombuffer(padded.translate(_NORMALISATION_TABLE), np.uint8)
    lead_offsets = np.flatnonzero(letters >= 0xC2)
    for lead, length in _SYMBOL_LENGTHS.items():
        letters[lead_offsets[letters[lead_offsets] == lead][:, None] + np.arange(length)] = _SPACE
    return letters


def _tokenize_text(text: bytes | memoryview) -> tuple[Ints, Ints, Keys]:
    """Return each word's start, its stop, and a hash of its first eight bytes."""
    letters = _normalise_bytes(text)
    start, stop = np.flatnonzero(np.diff(letters != _SPACE, prepend=False)).reshape(-1, 2).T
    # Eight bytes from each offset, as one integer.
    hashes = np.ndarray(len(letters) - 7, "<u8", letters, strides=1)[start]
    hashes &= _PREFIX_MASKS.take(stop - start, mode="clip")
    hashes *= _HASH_MULTIPLIER
    return start, stop, hashes


def _extend_hashes(hashes: Keys, next_words: Keys) -> Keys:
    extended = hashes >> np.uint64(7)
    extended += next_words
    extended *= _HASH_MULTIPLIER
    return extended


def gather_spans(raw: np.ndarray, start: Ints, stop: Ints) -> pa.Array:
    """Return the slices of a byte array as one Arrow array.

    Args:
        raw: The bytes, as uint8.
        start: Each slice's first offset.
        stop: The offset after each slice.
    """
    offsets = np.append(0, np.cumsum(stop - start))
    data = raw[np.arange(offsets[-1]) + np.repeat(start - offsets[:-1], stop - start)]
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_binary(), len(start), buffers)


def _normalise_spans(spans: pa.Array) -> pa.Array:
    """Return each span's words in lower case, with one space between them."""
    _, offsets, data = spans.buffers()
    buffers = [None, offsets, pa.py_buffer(_normalise_bytes(data))]
    normalised = pa.Array.from_buffers(spans.type, len(spans), buffers)
    return pc.replace_substring_regex(normalised, "  +", " ")


class PhraseMatcher:
    """Matches `phrases`. Those in the mask `capitalised` never match from a lower-case letter."""

    def __init__(self, phrases: Sequence[str], capitalised: Bools | None = None) -> None:
        self.capitalised = np.zeros(len(phrases), bool) if capitalised is None else capitalised
        encoded = [f" {phrase}".encode() for phrase in phrases]
        text = b"".join(encoded)
        start, stop, words = _tokenize_text(text)
        first_words = np.searchsorted(start, np.cumsum([0, *map(len, encoded)]))
        first_words, word_counts = first_words[:-1], np.diff(first_words)

        self.hash_bits = int(np.clip(np.log2(len(phrases) + 1) + 6, 8, 24))
        self.flags = np.zeros((3, 1 << self.hash_bits), np.uint8)  # for one word, two, and more
        phrase_flags = np.where(self.capitalised, _CAPITALISED_PHRASE, _PHRASE)
        rows = np.flatnonzero(word_counts)
        hashes = words[first_words[rows]]
        for word_count in range(1, word_counts.max() + 1):
            is_prefix = word_counts[rows] > word_count
            flags = np.where(is_prefix, _PREFIX, phrase_flags[rows]).astype(np.uint8)
            np.bitwise_or.at(self.flags[min(word_count, 3) - 1], self._get_buckets(hashes), flags)
            rows, hashes = (
                rows[is_prefix],
                _extend_hashes(hashes[is_prefix], words[first_words[rows[is_prefix]] + word_count]),
            )
        self.max_word_count = int(word_counts.max())

        ends = np.where(word_counts, stop[first_words + word_counts - 1], start[first_words])
        self.spellings = _normalise_spans(
            gather_spans(np.frombuffer(text, np.uint8), start[first_words], ends)
        )
        # For each phrase, the next one with the same normalised spelling, or -1.
        self.next_duplicate, last_phrase = np.full(len(phrases), -1), dict[bytes, int]()
        for phrase, spelling in enumerate(self.spellings.to_pylist()):
            if spelling in last_phrase:
                self.next_duplicate[last_phrase[spelling]] = phrase
            last_phrase[spelling] = phrase

    def find_matches(self, text: bytes) -> tuple[Ints, Ints, Ints]:
        """Return the start, stop and phrase index of each match in `text`.

        Matches may overlap, and their order is unspecified.
        """
        raw, offset = np.frombuffer(text, np.uint8), 0
        spans: list[Ints] = [np.zeros((2, 0), np.int64)]
        while offset < len(text):
            end = text.find(b"\0", offset + _CHUNK_BYTES) + 1 or len(text)
            spans += (span + offset for span in self._find_candidates(raw[offset:end]))
            offset = end
        start, stop = np.concatenate(spans, axis=1)
        first_matches = pc.index_in(
            _normalise_spans(gather_spans(raw, start, stop)), self.spellings
        ).fill_null(-1)
        rows, phrase, matches = np.arange(len(start)), np.asarray(first_matches), [(start[:0],) * 3]
        while len(rows := rows[phrase >= 0]):
            phrase = phrase[phrase >= 0]
            is_match = ~(self.capitalised[phrase] & _is_lower(raw[start[rows]]))
            matches.append((start[rows[is_match]], stop[rows[is_match]], phrase[is_match]))
            phrase = self.next_duplicate[phrase]
        start, stop, phrase = map(np.concatenate, zip(*matches, strict=True))
        return start, stop, phrase

    def _find_candidates(self, raw: np.ndarray) -> Iterator[Ints]:
        """Yield [start and stop, spans] per word count: every match, and a few false positives."""
        start, stop, words = _tokenize_text(raw.data)

        def select_spans(first: Ints, word_count: int, flags: Ints) -> Ints:
            accepted_flags = (
                np.where(_is_lower(raw[start[first]]), 0, _CAPITALISED_PHRASE) | _PHRASE
            )
            first = first[(flags & accepted_flags > 0) & (first + word_count < len(words))]
            return np.stack([start[first], stop[first + word_count - 1]])

        # Half of all words begin some phrase, so pairs of words are looked up everywhere too.
        flags = self.flags[0].take(self._get_buckets(words[:-1]))
        first = np.flatnonzero(flags > _PREFIX)
        yield select_spans(first, 1, flags[first])
        hashes = _extend_hashes(words[:-1], words[1:])
        flags = self.flags[1].take(self._get_buckets(hashes))
        first = np.flatnonzero(flags > 0)
        hashes, flags = hashes[first], flags[first]
        for word_count in range(2, self.max_word_count + 1):
            yield select_spans(first, word_count, flags)
            prefixes = np.flatnonzero((flags & _PREFIX > 0) & (first + word_count < len(words)))
            if not len(prefixes):
                break
            first, hashes = (
                first[prefixes],
                _extend_hashes(hashes[prefixes], words[first[prefixes] + word_count]),
            )
            flags = self.flags[2].take(self._get_buckets(hashes))

    def _get_buckets(self, hashes: Keys) -> Ints:
        return (hashes >> np.uint64(64 - self.hash_bits)).view(np.int64)


def _is_lower(letters: np.ndarray) -> Bools:
    return np.asarray((letters >= ord("a")) & (letters <= ord("z")))
