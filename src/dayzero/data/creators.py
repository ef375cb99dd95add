"""Splitting a cell that names several authors, directors or artists."""

import re
from collections.abc import Sequence

CREATOR_COLUMN = re.compile(r"creator|author|autor|auteur|director|artist|writer|actor|^cast$")

_ROLE = re.compile(r"\s*\([^()]*\)$")  # as in `Ida Oskel (Translator)`
_CONJUNCTION = re.compile(r" (?:&|and|und|et|y|/) |/")
# What follows a comma in `Acme, Inc.` or `Oskel, J. R.` continues the name before it.
_SUFFIX = re.compile(r"(?i:inc|ltd|llc|co|corp|gmbh|jr|sr|ii|iii|ph\.?d)\.?|(?:[A-Z]\. ?)+")


def split_creators(cells: Sequence[str]) -> list[list[str]]:
    """Return the names in each of a column's distinct `cells`.

    Bars and semicolons always separate names. Without them commas do, except in `Austen, Jane`,
    and so does `&` or `and` between full names, which keeps `Black & Decker` whole.
    """
    whole_cells = set(cells)
    split_cells = []
    for cell in cells:
        names = re.split(r"[|;]", cell)
        if len(names) == 1:
            names = [n for part in _split_commas(cell, whole_cells) for n in _split_pair(part)]
        split_cells.append([*names, *(_ROLE.sub("", name) for name in names if "(" in name)])
    return split_cells


def _split_commas(cell: str, whole_cells: set[str]) -> list[str]:
    names: list[str] = []
    for part in map(str.strip, cell.split(",")):
        if names and _SUFFIX.fullmatch(part):
            names[-1] += f", {part}"
        else:
            names.append(part.removeprefix("and "))
    is_inverted_name = len(names) == 2 and not any(" " in n or n in whole_cells for n in names)
    return [cell] if is_inverted_name else names


def _split_pair(text: str) -> list[str]:
    names = [name.strip() for name in _CONJUNCTION.split(text)]
    return [text, *names] if all(" " in name for name in names) else [text]
