"""Matching another service's entries to the catalogue, by more than the title alone."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from dayzero.data.catalogue import Catalogue
from dayzero.data.titles import SERIES_PATTERN, build_lookup_key, clean_title

_NUMBERS = {
    word: str(n)
    for words in ("one two three four five six seven eight nine", "i ii iii iv v vi vii viii ix")
    for n, word in enumerate(words.split(), start=1)
}
_NUMBERING = re.compile(r"\b(?:part|vol|volume|chapter)\W+(?=\d)")


def _build_match_key(title: str) -> str:
    """Return the lookup key of `title` without its series, article or style of sequel number."""
    text = clean_title(SERIES_PATTERN.sub("", title)).text.casefold()
    text = re.sub(r"(?<= )\w+\b(?!')", lambda word: _NUMBERS.get(word[0], word[0]), text)
    return build_lookup_key(re.sub("^(the|an?) ", "", _NUMBERING.sub("", text)))


def _split_title(title: str) -> Iterator[str]:
    for separator in re.finditer(r": | - | or ", title):
        yield from (title[: separator.start()], title[separator.end() :])


class TitleMatcher:
    """An index of the titles, years and creators of `catalogue`."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self.creators = [
            build_lookup_key(creator) for creator in catalogue.table["creator"].tolist()
        ]
        dated = zip(catalogue.years, catalogue.titles, strict=True)
        self.years = [year or clean_title(title).year for year, title in dated]
        self._by_full_title: dict[str, set[int]] = defaultdict(set)
        self._by_partial_title: dict[str, set[int]] = defaultdict(set)
        for item, title in enumerate(catalogue.titles):
            for name in (title, *catalogue.other_titles[item]):
                self._by_full_title[_build_match_key(name)].add(item)
            for part in _split_title(title):
                self._by_partial_title[_build_match_key(part)].add(item)

    def match_entry(self, names: Sequence[str], year: int | None, author: str = "") -> list[int]:
        """Return the items that match an entry: none if it is ambiguous, several for duplicates.

        Services differ by a year over festival releases. A partial title, as `Star Wars` is of
        `Star Wars: Episode IV`, requires the exact year. A book is matched by its author instead,
        since its year is often the edition's.

        Args:
            names: The entry's titles.
            year: Its year, if known.
            author: Its author, or "".
        """
        years, surname = self.years, build_lookup_key("".join(author.split()[-1:]))
        for index, year_tolerance in (
            (self._by_full_title, 0),
            (self._by_full_title, 1),
            (self._by_partial_title, 0),
        ):
            matches = []
            for item in sorted(
                {item for name in names for item in index.get(_build_match_key(name), ())}
            ):
                if surname and self.creators[item]:
                    is_match = surname in self.creators[item] and (
                        index is self._by_full_title or year == years[item]
                    )
                elif year and (item_year := years[item]):
                    is_match = abs(item_year - year) <= year_tolerance
                else:
                    is_match = index is self._by_full_title
                matches += [item] * is_match
            matches = [item for item in matches if years[item] == year] or matches
            for key in (
                build_lookup_key,
                _build_match_key,
            ):  # Of several editions, prefer the exact title.
                name_keys = set(map(key, names))
                matches = [
                    i for i in matches if key(self.catalogue.titles[i]) in name_keys
                ] or matches
            if matches:
                labels = {self.catalogue.format_label(item) for item in matches}
                return matches if len(labels) == 1 else []
        return []
