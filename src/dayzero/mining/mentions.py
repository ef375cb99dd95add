"""Finding titles in text, where `It`, `Up` and `Heat` are mostly not titles.

Every occurrence of an alias's words is a candidate. It counts as a mention if the alias's rarity,
its capitals and its context add up to enough evidence. Each step is vectorised over all the
candidates of a batch.
"""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.lib.stride_tricks import sliding_window_view

from dayzero.data.arrays import Bools, Floats, Ints
from dayzero.mining.aliases import TitleAliases, get_item_nouns
from dayzero.mining.phrases import PhraseMatcher, gather_spans

# Between comments, and at both ends of a batch. No alias matches across the NUL byte.
BOUNDARY = b"\n\0\n"
_MIN_EVIDENCE = 4.0
_MAX_ORDINARY_RARITY = 1.5  # An alias up to this rarity matches only if it is capitalised.
_CONTEXT_BYTES = 20  # on each side
_SPACE = ord(" ")

_LINE_START = r"\n[ \t\"'(>#*-]*(\d+[.)] *)?$"
_SENTENCE_START = r"([\n.!?:>\"(]|- )[ \t\"'()*-]*$"
_LINE_END = r"^[ \t\"'.!?]*\n"
_PHRASE_END = r"^[\"']?( *[\n,.!?;)]| +[-(]| +(and|or) )"
_YEAR = r"^ ?\((?P<year>(?:18|19|20)\d\d)\)"
_LIST_SEPARATOR = re.compile(rb"[\"']?(, ?| ?/ ?|,? (and|or|&) )[\"']?")
_CUE_VERBS = "watch|watched|watching|rewatch|rewatched|saw|seen|loved|enjoyed|recommend"


class Mentions(NamedTuple):
    """Parallel arrays in the order of the text. A span includes a year that follows the title."""

    start: Ints
    stop: Ints
    alias: Ints
    year: Ints  # 0 where there is none
    comment: Ints  # counted from 0 in the text


class TitleFinder:
    """Finds mentions of `aliases`. `kind` is the plural noun for the items, such as `movies`."""

    def __init__(self, aliases: TitleAliases, kind: str = "movies") -> None:
        self.aliases = aliases
        nouns = get_item_nouns(kind)
        nouns += [noun.removesuffix("s") for noun in nouns]
        self.nouns = "|".join(map(re.escape, nouns))
        # The nouns come after the aliases, and show that a comment is about such items at all.
        ordinary = np.append(
            aliases.rarity <= _MAX_ORDINARY_RARITY, np.zeros(len(nouns), dtype=bool)
        )
        self.matcher = PhraseMatcher([*aliases.words, *nouns], capitalised=ordinary)
        self.is_one_word = np.array([" " not in words for words in aliases.words])

    def find_mentions(self, text: bytes) -> Mentions:
        """Return the mentions in `text`, which is UTF-8 with a `BOUNDARY` at each end."""
        start, stop, alias = self.matcher.find_matches(text)
        raw = np.frombuffer(text, np.uint8)
        boundaries = np.flatnonzero(raw == 0)
        is_noun = alias >= len(self.aliases.words)
        on_topic = np.zeros(len(boundaries), dtype=bool)
        on_topic[np.searchsorted(boundaries, start[is_noun]) - 1] = True
        start, stop, alias = start[~is_noun], stop[~is_noun], alias[~is_noun]
        windows = sliding_window_view(np.pad(raw, _CONTEXT_BYTES), _CONTEXT_BYTES)
        before = _to_binary_array(windows[start])
        after = _to_binary_array(windows[stop + _CONTEXT_BYTES])
        spans = gather_spans(raw, start, stop)

        year_text = pc.struct_field(pc.extract_regex(after, _YEAR), "year")
        year = np.asarray(year_text.fill_null(b"0").cast(pa.string()).cast(pa.int64()))
        evidence, capitalised = self._compute_evidence(alias, before, spans, after)
        comment = np.searchsorted(boundaries, start) - 1
        evidence += 4 * (year > 0) + 0.7 * on_topic[comment]
        stop = stop + np.where(year > 0, 6 + (raw[stop] == _SPACE), 0)

        # The longest plausible alias wins. Adjacent titles in a list then add to the evidence.
        candidates = np.flatnonzero(
            evidence >= np.where(capitalised, _MIN_EVIDENCE - 5, _MIN_EVIDENCE)
        )
        candidates = candidates[np.lexsort((-stop[candidates], start[candidates]))]
        candidates = candidates[
            stop[candidates] > np.maximum.accumulate(np.append(0, stop[candidates]))[:-1]
        ]
        candidates = candidates[start[candidates] >= np.append(0, stop[candidates])[:-1]]
        start, stop, evidence = start[candidates], stop[candidates], evidence[candidates]
        adjacent = np.flatnonzero(start[1:] - stop[:-1] <= 8)
        linked = np.zeros(len(candidates) + 1)  # linked[i]: between candidates i - 1 and i
        linked[adjacent + 1] = [
            bool(_LIST_SEPARATOR.fullmatch(text, stop[i], start[i + 1])) for i in adjacent
        ]
        links = linked[:-1] + linked[1:]
        is_mention = evidence + 2.0 * links >= _MIN_EVIDENCE
        padded = np.pad(is_mention, 1)
        is_mention |= (linked[:-1] * padded[:-2] + linked[1:] * padded[2:] > 0) & (evidence > 0)
        candidates = candidates[is_mention]
        return Mentions(
            start[is_mention],
            stop[is_mention],
            alias[candidates],
            year[candidates],
            comment[candidates],
        )

    def _compute_evidence(
        self, alias: Ints, before: pa.Array, spans: pa.Array, after: pa.Array
    ) -> tuple[Floats, Bools]:
        """Return each candidate's evidence, and whether it is a capitalised name by itself."""
        aliases, is_one_word = self.aliases, self.is_one_word[alias]
        starts_sentence = _match_regex(before, _SENTENCE_START)
        is_capitalised = _match_regex(spans, r"^[^a-z]")
        is_upper_case = ~_match_regex(spans, "[a-z]") & _match_regex(spans, "[A-Z]")
        expected = aliases.capital_counts[alias]
        observed = (
            np.minimum(_count_matches(spans, r"[ -]([A-HJ-Z]|I[a-z])"), expected) * ~is_upper_case
        )
        starts_line = _match_regex(before, _LINE_START)
        ends_phrase = _match_regex(after, _PHRASE_END)

        rows = np.flatnonzero(is_capitalised)

        def match_capitalised(texts: pa.Array, pattern: str) -> Bools:
            matches = np.zeros(len(alias), dtype=bool)
            matches[rows] = _match_regex(texts.take(rows), pattern)
            return matches

        evidence = np.minimum(aliases.rarity[alias], np.where(is_one_word, 4.0, 6.0))
        evidence += 1.0 * (
            is_capitalised & ~starts_sentence & ~match_capitalised(spans, r"^(I\b|\d)")
        )
        evidence += 1.0 * (~starts_sentence & match_capitalised(spans, "^(The|An?) "))
        missing = np.minimum(expected - observed, 2)
        evidence += np.where(observed > 0, 1.0 + observed, 0) - 0.5 * missing
        evidence -= is_one_word * (1.5 * ~is_capitalised + 0.8 * ~starts_sentence)
        evidence += starts_line * (1.0 * ends_phrase + 0.7 * _match_regex(after, _LINE_END))
        # A reply to a request for a title tends to start with it.
        starts_comment = match_capitalised(before, r"\x00\n[ \"*]*$")
        evidence += starts_comment * (0.6 + 0.6 * match_capitalised(after, r"^ ?[.!\n]"))
        evidence += 2.5 * (
            match_capitalised(before, r"[\"*]$") & match_capitalised(after, r"^[,.]?[\"*]")
        )
        leading_cue = (
            rf"(?i)\b(({self.nouns})( like| similar to| such as| called|:)?|{_CUE_VERBS}) \"?$"
        )
        evidence += np.where(is_capitalised, 3.0, 1.0) * _match_regex(before, leading_cue)
        evidence += 1.0 * (ends_phrase & match_capitalised(before, r"\b(liked?|love) $"))
        trailing_cue = rf"^ ((is|was) (an?|my|the|such a) (\w+ )?)?({self.nouns})\b"
        evidence += 1.5 * match_capitalised(after, trailing_cue)
        # Beside another capitalised word, it is part of some longer name.
        in_longer_name = _match_regex(
            after, r"^[ -]([A-HJ-Z]|I[a-zIV]|[2-9]\b)|^ of (the )?[A-Z]|^'(t|ll|ve|re|m|d)\b"
        )
        in_longer_name |= _match_regex(
            before, r"[a-z,] [A-Z][a-z]+[ -]$|[A-Za-z]['-]$|\b(Mr|Mrs|Dr|St)\.? $"
        )
        evidence -= np.where(is_one_word, 6.0, 3.0) * in_longer_name
        # A span with more punctuation than its alias is not a mention.
        punctuation_counts = _count_matches(spans, r"[,;!?()\n]|\. ")
        evidence[punctuation_counts > aliases.punctuation_counts[alias] + (observed > 1)] = -np.inf
        return evidence, is_capitalised & ~in_longer_name


def _to_binary_array(rows: np.ndarray) -> pa.Array:
    return pa.Array.from_buffers(
        pa.binary(_CONTEXT_BYTES), len(rows), [None, pa.py_buffer(rows)]
    ).cast(pa.binary())


def _match_regex(texts: pa.Array, pattern: str) -> Bools:
    return np.asarray(pc.match_substring_regex(texts, pattern))


def _count_matches(texts: pa.Array, pattern: str) -> Ints:
    return np.asarray(pc.count_substring_regex(texts, pattern))
