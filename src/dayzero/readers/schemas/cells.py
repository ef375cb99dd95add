"""Parsing catalogue cells: lists, text with markup, and typed attributes."""

import ast
import json
import re
import warnings
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dayzero.data import values
from dayzero.data.arrays import Floats
from dayzero.data.normalisation import normalise_name
from dayzero.data.titles import unescape_html
from dayzero.data.values import Texts
from dayzero.readers.batches import format_cell

_TAG = re.compile(
    r"</?(?:p|br|div|span|b|i|u|a|em|strong|[uo]l|li|h\d|t[dhr]|table|img|meta)\b[^<>]*>"
)
# A column that is named like this holds one category, whose name may have a comma in it.
_SINGLE_CATEGORY_NAME = re.compile(r"categor(?:y|ie|ia)(?!s)|kategorie(?!n)|type|gruppe")
_DATE = (
    r"\d{4}[-/]\d\d[-/]\d\d([T ].*)?|(\d\d?[./ -]\w{1,9}[./ -]|[A-Z][a-z]{2,8} \d\d?, )\d{4}( .*)?"
)
_ZERO_DATE = "0000-00-00"  # MySQL's blank date
_LAST_SECOND = 253_402_300_799  # 9999-12-31 23:59:59, after which Python has no dates
# ISBNs, barcodes and postcodes consist of digits but are text.
_CODE = r"[0+]\d+|\d{13,}"


def _map_unique(cells: Texts, transform: Callable[[str], str]) -> Texts:
    codes, unique_cells = pd.factorize(cells)
    return pd.Series(pd.array(list(map(transform, unique_cells.tolist())), dtype="str").take(codes))


def _join_list_literal(cell: str) -> str:
    """Join the elements of a JSON or Python list literal with `|`. Other text is unchanged."""
    if re.match(r"""\[\s*["'{\[\]]""", cell) and cell.endswith("]"):
        for parse in (json.loads, ast.literal_eval):
            with (
                suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError),
                warnings.catch_warnings(action="ignore"),
            ):
                return (format_cell(parse(cell)) or "").encode(errors="replace").decode()
    return cell


def normalise_genres(cells: Texts, header: str) -> Texts:
    """Return each of `cells` as genres joined by `|`.

    The separator is inferred from the whole column and from its name, `header`.
    """
    lists = _map_unique(cells, _join_list_literal)
    separator_pattern = r"\|| > "
    if lists.equals(cells) and not cells.str.contains("|", regex=False).any():
        separator_pattern += (
            "|;" if _SINGLE_CATEGORY_NAME.search(normalise_name(header)) else "|[,;]"
        )
        separator_pattern += "| " * (
            header.endswith(":token_seq") and not cells.str.contains(",").any()
        )

    def join_genres(cell: str) -> str:
        names = (name.strip() for name in re.split(separator_pattern, unescape_html(cell)))
        genres = (n for n in names if n.lower() not in (*values.NULL_WORDS, "(no genres listed)"))
        return "|".join(dict.fromkeys(genres))

    return _map_unique(lists, join_genres)


def clean_prose(cells: Texts, separator: str) -> Texts:
    """Return `cells` without HTML, and with the elements of a list joined by `separator`."""

    def clean_cell(cell: str) -> str:
        if (parts := _join_list_literal(cell)) != cell:
            cell = parts.replace("|", separator)
        return unescape_html(" ".join(_TAG.sub(" ", cell).split()) if _TAG.search(cell) else cell)

    return _map_unique(cells, clean_cell) if cells.str.contains(r"^\[|[<&]").any() else cells


def parse_typed_column(cells: Texts) -> pd.Series:
    """Return `cells` as booleans, integers, floats or dates if all are such, else as text."""
    codes, unique_cells = pd.factorize(cells)
    unique_texts = pd.Series(unique_cells, dtype="str")
    filled = unique_texts[~values.is_blank(unique_texts) & ~unique_texts.str.startswith(_ZERO_DATE)]
    if len(filled) and (column := _parse_uniform_type(filled)) is not None:
        return column.reindex(unique_texts.index).take(codes).reset_index(drop=True)
    return clean_text(cells)


def convert_to_dates(seconds: Floats) -> NDArray[np.datetime64]:
    """Return the Unix times `seconds` as dates in microseconds, with NaT for NaN."""
    return (np.minimum(seconds, _LAST_SECOND) * 1e6).round().astype("datetime64[us]")


def clean_text(cells: Texts) -> Texts:
    """Return `cells` without HTML escapes, and with the elements of a list joined by `|`."""
    if cells.str.contains(r"^\[|&").any():
        return _map_unique(cells, lambda cell: unescape_html(_join_list_literal(cell)))
    return cells


def _parse_uniform_type(cells: Texts) -> pd.Series | None:
    if cells.iloc[0].lower() in values.BOOLEAN_WORDS:
        booleans = cells.str.lower().map(values.BOOLEAN_WORDS)
        return booleans.astype("boolean") if booleans.notna().all() else None
    if not re.search(r"\d", cells.iloc[0]) or cells.str.fullmatch(_CODE).any():
        return None
    if cells.str.fullmatch(_DATE).all():
        with suppress(values.AmbiguousValueError):
            if np.isfinite(seconds := values.parse_time_column(cells)).all():
                return pd.Series(convert_to_dates(seconds), cells.index)
        return None
    if np.isnan(
        values.parse_numbers(cells[:5])
    ).any():  # A few cells rule out most columns of text.
        return None
    numbers = pd.Series(values.parse_numbers(cells), cells.index)
    if numbers.isna().any():
        return None
    is_integer = numbers.eq(numbers.round()).all() and numbers.abs().max() < 2**53
    return numbers.astype("Int64") if is_integer else numbers
