"""Conditions on the catalogue's columns, such as `price<20`. They are parsed, never executed."""

import logging
import operator
import re

import numpy as np
import pandas as pd

from dayzero.data import values
from dayzero.data.arrays import Bools, Floats
from dayzero.data.creators import split_creators
from dayzero.data.normalisation import normalise_name
from dayzero.errors import InputError

logger = logging.getLogger(__name__)

_CONDITION = re.compile(r"(?P<column>.+?)\s*(?P<sign><=|>=|!=|==|=|<|>)\s*(?P<value>.*)", re.DOTALL)
ORDERING_OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
SECONDS_PER_DAY = 86_400


def parse_condition(condition: str) -> tuple[str, str, str]:
    """Return the column name, the operator and the value of `condition`."""
    if not (match := _CONDITION.fullmatch(condition.strip())):
        raise InputError(
            f"{condition[:60]!r} is not a condition like price<20, colour=red,blue or brand!=Acme."
        )
    return _strip_quotes(match["column"]), match["sign"], match["value"]


def evaluate_condition(
    cells: pd.Series, sign: str, value: str, has_creators: bool = False
) -> Bools:
    """Return which cells meet a condition. A blank equals only a blank, and has no order.

    Args:
        cells: The column.
        sign: The comparison operator.
        value: A bound, or the comma-separated values of which a cell must equal one.
        has_creators: Whether a cell may list several creators, each of which counts as its value.
    """
    choices = [_strip_quotes(choice) for choice in value.split(",")]
    if sign in ORDERING_OPERATORS:
        numbers, (bound,) = _convert_operands(cells, [_strip_quotes(value)])
        return np.asarray(ORDERING_OPERATORS[sign](numbers, bound))
    if not _strip_quotes(value):
        equal = (cells.isna() | (cells.astype("str") == "")).to_numpy()
    elif pd.api.types.is_string_dtype(cells):
        equal = _match_texts(cells, [_strip_quotes(value), *choices], has_creators)
    else:
        equal = np.isin(*_convert_operands(cells, choices))
    return ~equal if sign == "!=" else equal


def _match_texts(cells: pd.Series, choices: list[str], has_creators: bool) -> Bools:
    if (
        normalise_name(str(cells.name)) == "availability"
    ):  # Google takes `in stock` and `in_stock` alike.
        cells, choices = cells.str.replace("_", " "), [c.replace("_", " ") for c in choices]
    expected = set(map(_fold_text, choices))
    codes, distinct = pd.factorize(cells.fillna(""))
    parts = split_cells(distinct.tolist(), has_creators)
    matches = [
        _fold_text(text) in expected or not expected.isdisjoint(text_parts)
        for text, text_parts in zip(distinct.tolist(), parts, strict=True)
    ]
    return np.array(matches, dtype=bool)[codes]


def split_cells(texts: list[str], has_creators: bool) -> list[list[str]]:
    """Return the case-folded values in each of `texts`, which are names if `has_creators`."""
    parts = split_creators(texts) if has_creators else (text.split("|") for text in texts)
    return [list(map(_fold_text, text_parts)) for text_parts in parts]


def _convert_operands(cells: pd.Series, operands: list[str]) -> tuple[Floats, Floats]:
    """Return the column `cells` and the `operands` as numbers on the same scale."""
    dtypes, texts, numbers = pd.api.types, pd.Series(operands, dtype="str"), convert_cells(cells)
    if dtypes.is_datetime64_any_dtype(cells):
        date_texts = texts.where(texts.str.match(r"\d{4}-\d\d"), "")
        bounds, expected = values.parse_time_column(date_texts), "a date like 2024-03-14"
        if not np.any(bounds % SECONDS_PER_DAY):  # A date stands for its whole day.
            numbers = numbers // SECONDS_PER_DAY * SECONDS_PER_DAY
    elif dtypes.is_bool_dtype(cells):
        bounds, expected = values.parse_counts(texts), "true or false"
    else:
        bounds, expected = values.parse_numbers(texts), "a number"
    if np.isnan(bounds).any():
        invalid = texts[np.isnan(bounds)].iloc[0]
        raise InputError(
            f"{cells.name} is compared with {invalid[:60]!r}, which is not {expected}."
        )
    return numbers, bounds


def convert_cells(cells: pd.Series) -> Floats:
    """Return `cells` as numbers, with NaN for a blank. A date is its Unix time."""
    if pd.api.types.is_datetime64_any_dtype(cells):
        # In nanoseconds, as pandas would subtract them, dates end in the year 2262.
        durations = cells.to_numpy("datetime64[us]") - np.datetime64(0, "s")
        return np.asarray(durations / np.timedelta64(1, "s"))
    if pd.api.types.is_numeric_dtype(cells):
        return cells.to_numpy(float, na_value=np.nan)
    numbers = values.parse_numbers(cells)
    is_text = np.isnan(numbers) & ~values.is_blank(cells)
    if is_text.sum() > np.isfinite(numbers).sum():
        raise InputError(f"{cells.name} holds text, so it takes only = and !=.")
    if is_text.any():
        message = "%s %r is not a number. Items like it: %d, left out."
        logger.warning(message, cells.name, cells[is_text].iloc[0][:60], is_text.sum())
    return numbers


def _strip_quotes(text: str) -> str:
    return re.sub(r"""^(["'])(.*)\1$""", r"\2", text.strip())


def _fold_text(text: str) -> str:
    return " ".join(text.casefold().split())
