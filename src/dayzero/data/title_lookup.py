"""Finding the items that a query names, from exact title matches to partial ones."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dayzero.data.normalisation import fold_text
from dayzero.data.titles import (
    build_lookup_key,
    build_query_keys,
    build_short_forms,
    clean_title,
    strip_article,
    unescape_html,
)

_BARE_YEAR = re.compile(r"(?P<rest>.*?[^\s,]),? (?P<year>\d{4})")
_CREATOR_PREPOSITIONS = {"by", "von", "par", "de", "por"}
_MAX_CREATOR_WORDS = 6
_Index = dict[str, list[int]]


@dataclass
class TitleLookup:
    """An index of titles. Each attribute has one entry for each item."""

    titles: Sequence[str]
    other_titles: Sequence[Sequence[str]]
    years: Sequence[int | None]
    creators: Sequence[str]

    def find_exact(self, query: str) -> list[int]:
        """Return the items whose title or other title is `query`, up to case and punctuation.

        Accents are ignored too.
        """
        for text, year in _list_interpretations(query):
            for index in self._title_indexes:
                for key in build_query_keys(text):
                    matches = [i for i in index.get(key, ()) if year in (None, self.years[i])]
                    if matches:
                        # Punctuation tells `C` from `C++`, if the query has it.
                        exact = [i for i in matches if self.titles[i].casefold() == text.casefold()]
                        return exact or matches
        return []

    def find_partial(self, query: str) -> list[int]:
        """Return the items for `query` with no article or subtitle, or with an added creator."""
        if matches := self._find_by_short_form(query):
            return matches
        words, matches = query.split(), []
        for n in range(1, min(len(words), _MAX_CREATOR_WORDS + 2)):
            for title, creator in ((words[:-n], words[-n:]), (words[n:], words[:n])):
                names = _split_words(" ".join(creator)) - _CREATOR_PREPOSITIONS
                if names and (text := " ".join(title)):
                    items = self.find_exact(text.strip(" ,-–:")) + self._find_by_short_form(text)
                    by_creator = [i for i in items if names <= _split_words(self.creators[i])]
                    matches += [i for i in by_creator if i in self.find_exact(text)] or by_creator
        return list(dict.fromkeys(matches))

    def find_nearest(self, query: str) -> list[int]:
        """Return up to 3 items whose titles are similar to `query`, best first."""
        from rapidfuzz import fuzz, process, utils

        text = utils.default_process(clean_title(query).text)
        names = [utils.default_process(title) for title in self.titles]
        # The first measure finds misspellings, and the second titles typed in part.
        full_ratio = process.cdist([text], names, scorer=fuzz.ratio)[0]
        partial_ratio = process.cdist([text], names, scorer=fuzz.partial_ratio)[0]
        partial_ratio[np.array([len(name) < len(text) for name in names])] = 0
        similarity = np.maximum(full_ratio, 0.7 * partial_ratio + 0.3 * full_ratio)
        return [int(i) for i in np.argsort(-similarity, kind="stable")[:3] if similarity[i] >= 50]

    def _find_by_short_form(self, query: str) -> list[int]:
        for text, year in _list_interpretations(query):
            for key in dict.fromkeys(map(build_lookup_key, (text, strip_article(text)))):
                items = self._short_form_index.get(key, ())
                matches = [i for i in items if year in (None, self._get_year(i))]
                # `Matrix` is `The Matrix` before it is `The Matrix: Revisited`.
                full_matches = [
                    i for i in matches if build_lookup_key(strip_article(self.titles[i])) == key
                ]
                if matches:
                    return full_matches or matches
        return []

    def _get_year(self, item: int) -> int | None:
        return self.years[item] or clean_title(self.titles[item]).year

    @cached_property
    def _title_indexes(self) -> tuple[_Index, _Index]:
        """Items by the key of their title, then by the keys of their other titles."""
        main, other = defaultdict(list), defaultdict(list)
        for item, title in enumerate(self.titles):
            main[build_lookup_key(title)].append(item)
            for key in {build_lookup_key(name) for name in self.other_titles[item]}:
                other[key].append(item)
        return main, other

    @cached_property
    def _short_form_index(self) -> _Index:
        index = defaultdict(list)
        for item, title in enumerate(self.titles):
            for key in {build_lookup_key(form) for form in build_short_forms(title)}:
                index[key].append(item)
        return index


def _list_interpretations(query: str) -> Iterator[tuple[str, int | None]]:
    """Yield the (title, year) pairs that `query` may mean, the one with no year first."""
    yield unescape_html(query), None
    yield clean_title(query)[:2]
    if match := _BARE_YEAR.fullmatch(query):
        yield match["rest"], int(match["year"])


def _split_words(name: str) -> set[str]:
    return set(fold_text(name, " ").split())
