"""Formatting tables for terminals, spreadsheets and programs, with unsafe cells escaped."""

import json
import math
import re
import unicodedata
from datetime import date
from typing import Any

import pandas as pd

from dayzero.errors import escape_control_characters

_FORMULA = r"\s*[=+\-@]"
_NUMBER = r"[+-]?\d+(\.\d+)?"


def format_csv(table: pd.DataFrame) -> str:
    """Return `table` as CSV, with an apostrophe before a cell that looks like a formula."""
    safe = {
        # The csv module quotes a cell that holds a line feed, but not a carriage return.
        str(name): cells.mask(
            cells.str.match(_FORMULA) & ~cells.str.fullmatch(_NUMBER), "'" + cells
        ).str.replace(r"\r\n?", "\n", regex=True)
        for name, cells in table.items()
        if isinstance(cells.dtype, pd.StringDtype)
    }
    text = table.assign(**safe).rename(columns=lambda name: re.sub(f"^(?={_FORMULA})", "'", name))
    return text.to_csv(index=False, lineterminator="\n")


def to_records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Return the rows of `table` as Python values, with None for missing or infinite ones."""
    import pyarrow as pa

    finite = table.replace([math.inf, -math.inf], math.nan)  # JSON has null for all three.
    return list(pa.Table.from_pandas(finite, preserve_index=False).to_pylist())


def format_json(table: pd.DataFrame) -> str:
    """Return `table` as one line of JSON, an array of objects."""
    rows = to_records(table)
    return (
        json.dumps(rows, ensure_ascii=False, separators=(",", ":"), default=_format_json_value)
        + "\n"
    )


def _format_json_value(value: object) -> str:
    return value.isoformat() if isinstance(value, date) else str(value)


def _compute_display_width(text: str) -> int:
    """Return the terminal width of `text`: 2 for a wide character, and 0 for a combining one."""
    visible = (
        character for character in text if unicodedata.category(character) not in ("Mn", "Me", "Cf")
    )
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in visible)


def format_aligned_table(table: pd.DataFrame) -> str:
    """Return `table` with padded columns, and floats to 3 decimal places."""
    columns = []
    for name, values in table.items():
        style = "{:.3f}" if pd.api.types.is_float_dtype(values) else "{}"
        cells = [
            escape_control_characters(str(name)),
            *("" if pd.isna(v) else escape_control_characters(style.format(v)) for v in values),
        ]
        cell_widths = [_compute_display_width(cell) for cell in cells]
        width, is_right_aligned = max(cell_widths), pd.api.types.is_numeric_dtype(values)
        padding = [" " * (width - cell_width) for cell_width in cell_widths]
        columns.append(
            [p + c if is_right_aligned else c + p for c, p in zip(cells, padding, strict=True)]
        )
    return "".join("  ".join(row).rstrip() + "\n" for row in zip(*columns, strict=True))


FORMATTERS = {"table": format_aligned_table, "csv": format_csv, "json": format_json}
