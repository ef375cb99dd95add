"""The aliases under which a catalogue's titles are mentioned, and the rarity of each."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from dayzero.data.arrays import Floats, Ints
from dayzero.data.catalogue import Catalogue
from dayzero.data.normalisation import fold_accents

# The characters whose UTF-8 bytes `phrases` takes for letters, which include combining accents.
_WORD = re.compile("[0-9A-Za-z\u00c0-\u1fff\u3000-\uefff]+")
_STOP_WORD = re.compile("a|an|and|at|by|de|for|from|in|into|is|la|of|on|or|s|t|the|to|vs|with")
# A word this frequent (Zipf 6.3 is 2 in 1,000, like `all`) says nothing about being a title.
_MAX_ZIPF = 6.3
# Subtracted from the rarity of a shortened or alternative title.
_INFORMAL_PENALTY = 1.0


@dataclass(frozen=True)
class TitleAliases:
    """Parallel lists with one entry for each distinct alias."""

    words: list[str]  # in lower case, with one space between them
    items: list[list[int]]  # more than one for a remake
    years: list[list[int | None]]
    rarity: Floats
    capital_counts: Ints  # capitalised words after the first
    punctuation_counts: Ints  # commas, full stops and the like in the alias itself

    @classmethod
    def from_catalogue(cls, catalogue: Catalogue) -> Self:
        """Collect the titles in `catalogue`, their short forms and their alternative titles."""
        from wordfreq import get_frequency_dict

        frequencies = get_frequency_dict("en", "large")
        formal: dict[str, dict[int, str]] = defaultdict(dict)  # by key, each item's spelling
        informal: dict[str, dict[int, str]] = defaultdict(dict)
        for item, title in enumerate(catalogue.titles):
            for spelling in _list_spellings(title):
                formal[_normalise_alias(spelling)][item] = spelling
            for name in (*_list_short_forms(title), *catalogue.other_titles[item]):
                for spelling in _list_spellings(name):
                    informal[_normalise_alias(spelling)][item] = spelling
        # A part that several titles share names a series, and no single item.
        aliases = {
            key: spelling_by_item
            for key, spelling_by_item in informal.items()
            if len({catalogue.titles[item] for item in spelling_by_item}) == 1
        } | formal
        keys = sorted(key for key in aliases if key)

        def compute_rarity(key: str) -> float:
            zipfs = [
                # The word list holds no numbers, and they are all ordinary.
                5.8 if word.isdigit() else np.log10(frequencies.get(word, 1e-8)) + 9
                for word in key.split()
            ]
            total = sum(max(_MAX_ZIPF - zipf, 0) for zipf in zipfs) + 0.3 * (len(zipfs) - 1)
            return float(total - _INFORMAL_PENALTY * (key not in formal))

        spellings = [next(iter(aliases[key].values())) for key in keys]
        return cls(
            keys,
            [list(aliases[key]) for key in keys],
            [[catalogue.years[item] for item in aliases[key]] for key in keys],
            np.array([compute_rarity(key) for key in keys]),
            np.array([sum(map(_is_capitalised, _WORD.findall(name)[1:])) for name in spellings]),
            np.array([len(re.findall(r"[.,;!?()]", name)) for name in spellings]),
        )


def get_item_nouns(kind: str) -> list[str]:
    """Return the plural nouns for items of `kind`."""
    return [kind.lower(), *(["films"] if kind == "movies" else [])]


def _is_capitalised(word: str) -> bool:
    return "A" <= word[0] <= "Z" and word != "I" and not _STOP_WORD.fullmatch(word.lower())


def _normalise_alias(name: str) -> str:
    # Text is lowered byte by byte, which leaves the letters outside ASCII as they are.
    return " ".join(_WORD.findall(name)).encode().lower().decode()


def _list_spellings(title: str) -> list[str]:
    if title.isascii() and not re.search("'| & | and ", title):
        return [title]
    unaccented = unicodedata.normalize("NFC", fold_accents(title))
    variants = (
        title,
        unicodedata.normalize("NFD", title),
        unaccented,
        re.sub("['’]", "", unaccented),
    )
    swapped = [
        text.replace(*swap) for text in variants for swap in ((" & ", " and "), (" and ", " & "))
    ]
    return list(dict.fromkeys([*variants, *swapped]))


def _list_short_forms(title: str) -> Iterator[str]:
    """Yield `title` without its article, and each side of its colon: `Fievel Goes West`."""
    parts = re.split(r": | - ", title)
    # A side of one or two words is too often a person or a place: `Battle: Los Angeles`.
    sides = [side for side in (parts[0], parts[-1]) if len(parts) > 1 and side.count(" ") > 1]
    yield from sides
    for name in (title, *sides):
        if name.startswith("The "):
            yield name.removeprefix("The ")
