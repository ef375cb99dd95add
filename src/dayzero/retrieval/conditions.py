"""Matching conditions, which may be relative to the present time or to the items in view.

Examples are `added>now-30d`, `creator!=item.creator` and `price>item.price*1.2`.
"""

import re
import time
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from dayzero.data.arrays import Bools
from dayzero.data.catalogue import Catalogue
from dayzero.data.conditions import ORDERING_OPERATORS, SECONDS_PER_DAY, parse_condition
from dayzero.errors import InputError

_NUMBER = r"\d{1,9}(?:\.\d+)?"
_NOW = re.compile(rf"now(?:\s*(?P<sign>[-+])\s*(?P<count>{_NUMBER})\s*(?P<unit>[a-z]+))?", re.I)
_ITEM = re.compile(rf"item\.(?P<column>.+?)(?:\s*(?P<sign>[-+*])\s*(?P<operand>{_NUMBER}))?", re.I)
_DAYS_BY_UNIT = {
    spelling: days
    for names, days in {
        "minute min": 1 / 1440,
        "hour h": 1 / 24,
        "day d": 1,
        "week w": 7,
        "month": 30,
        "year y": 365.25,
    }.items()
    for name in names.split()
    for spelling in (name, f"{name}s")
}
_ARITHMETIC = {"+": np.add, "-": np.subtract, "*": np.multiply}


def is_relative_to_now(condition: str) -> bool:
    """Return whether the items that meet `condition` change with time."""
    _, sign, value = parse_condition(condition)
    return sign in ORDERING_OPERATORS and value.lower().startswith("now")


class ConditionMatcher:
    """Matches the conditions of one request against `catalogue`, with `viewed_items` in view."""

    def __init__(self, catalogue: Catalogue, viewed_items: Sequence[int] = ()) -> None:
        self._catalogue, self._viewed_items, self._now = catalogue, list(viewed_items), time.time()

    def is_applicable(self, condition: str) -> bool:
        """Return False if `condition` refers to the item in view, and there is none."""
        return bool(self._viewed_items) or not _ITEM.fullmatch(parse_condition(condition)[2])

    def match_products(self, conditions: Iterable[str]) -> Bools:
        """Return which products have a variant in `match_variants(conditions)`."""
        return self._catalogue.variants.reduce_to_products(self.match_variants(conditions))

    def match_variants(self, conditions: Iterable[str]) -> Bools:
        """Return which variants are on sale and meet all the applicable `conditions`."""
        absolute, masks = list[str](), list[Bools]()
        for condition in conditions:
            name, sign, value = parse_condition(condition)
            if reference := _ITEM.fullmatch(value):
                mask = self._compare_with_items(name, sign, reference)
                masks += [mask] if self._viewed_items else []
            elif is_relative_to_now(condition):
                masks.append(self._compare_with_now(name, sign, value))
            else:
                absolute.append(condition)
        result = self._catalogue.match_variants(absolute)
        for mask in masks:
            result &= mask
        return result

    def _compare_with_now(self, name: str, sign: str, value: str) -> Bools:
        match = _NOW.fullmatch(value)
        if not match or (days := _DAYS_BY_UNIT.get((match["unit"] or "d").lower())) is None:
            raise InputError(
                f"{name} is compared with {value[:60]!r}, which is not like now, now-30d or now+2h."
            )
        shift = float(f"{match['sign']}{match['count']}") if match["sign"] else 0
        bound = self._now + shift * days * SECONDS_PER_DAY
        column = self._catalogue.get_column_values(name, of_variants=True)
        if column.cells.name == "year":
            year = np.datetime64(int(bound), "s").astype("datetime64[Y]").astype(int) + 1970
            return np.asarray(ORDERING_OPERATORS[sign](column.numbers, year))
        if column.has_only_dates:  # A date stands for its whole day.
            bound -= bound % SECONDS_PER_DAY
        return np.asarray(ORDERING_OPERATORS[sign](column.times, bound))

    def _compare_with_items(self, name: str, sign: str, reference: re.Match[str]) -> Bools:
        """`=` holds for any of the items in view, and every other comparison for all of them."""
        column = self._catalogue.get_column_values(name, of_variants=True)
        viewed_column = self._catalogue.get_column_values(reference["column"])
        if sign not in ORDERING_OPERATORS and not reference["sign"]:
            index = viewed_column.index
            is_equal = column.index.match_names(
                index.names[value]
                for item in self._viewed_items
                for value in index.get_values(item)
            )
            return ~is_equal if sign == "!=" else is_equal
        bounds = viewed_column.numbers[self._viewed_items]
        if reference["sign"]:
            if pd.api.types.is_datetime64_any_dtype(viewed_column.cells):
                raise InputError(f"{reference[0][:60]!r} does arithmetic on a date.")
            # Rounded, so that 0.1 * 3 equals 0.3.
            bounds = _ARITHMETIC[reference["sign"]](bounds, float(reference["operand"])).round(9)
        if sign not in ORDERING_OPERATORS:
            return np.isin(column.numbers, bounds, invert=sign == "!=")
        bound = bounds.min(initial=np.inf) if "<" in sign else bounds.max(initial=-np.inf)
        return np.asarray(ORDERING_OPERATORS[sign](column.numbers, bound))
