"""The output of every format: a header, and batches of Arrow columns with line numbers."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from dayzero.errors import InputError
from dayzero.readers.unpacking import check_size

BATCH_ROWS = 50_000
HEADER_SEARCH_ROWS = 50

type Record = dict[str, str | None]
# (line number, record) for each record, and (line number, cause) for each invalid line
type RecordChunk = tuple[list[tuple[int, Record]], list[tuple[int, str]]]


@dataclass(frozen=True)
class RowBatch:
    """Consecutive rows as Arrow columns. It is also a `LazyBatch` that returns itself."""

    cells: dict[int, pa.Array]  # by header index
    line_numbers: Sequence[int]
    row_errors: Sequence[tuple[int, str]] = ()  # (line number, cause) for each invalid line

    @classmethod
    def from_values(
        cls,
        numbered_rows: Iterable[tuple[int, Sequence[Any]]],
        indices: Sequence[int],
        row_errors: Sequence[tuple[int, str]] = (),
    ) -> Self:
        """Build a batch from rows of Python values, without the rows that are entirely blank.

        Args:
            numbered_rows: Each row with its line number.
            indices: The columns to convert.
            row_errors: The invalid lines, each with its cause.
        """
        filled_rows = [
            (line_number, row) for line_number, row in numbered_rows if any(map(_is_filled, row))
        ]
        cells = {
            index: build_text_array([row[index] for _, row in filled_rows]) for index in indices
        }
        return cls(cells, [line_number for line_number, _ in filled_rows], row_errors)

    def __call__(self) -> Self:
        return self


# A batch is parsed when it is called, so a format can defer its parsing to a worker.
type LazyBatch = Callable[[], RowBatch]


@dataclass(frozen=True)
class SourceTable:
    """An open table, whose rows are read on demand."""

    source: str  # the table's name in messages
    header: list[str]  # the first data row, if `has_header` is false
    read_batches: Callable[[Sequence[int]], Iterator[LazyBatch]]  # takes the column indices to read
    unit: str = "row"
    header_line: int | None = None
    has_header: bool = True
    name: str = ""  # of a workbook's sheet or a database's table
    is_list: bool = False  # of one value a line, such as titles
    integer_dtypes: Mapping[int, Any] = field(default_factory=dict)  # of in-memory integer columns
    is_flattened: bool = False  # whether nested fields are columns already

    @property
    def header_location(self) -> str:
        """The table's name with the header's line number, for messages."""
        line_number = self.header_line
        return self.source if line_number is None else f"{self.source}, {self.unit} {line_number}"


def build_record_table(source: str, parts: Iterable[RecordChunk], unit: str) -> SourceTable:
    """Return the table of all `parts`. Any record may add a column, so they are all read first.

    Args:
        source: The table's name in messages.
        parts: Batches of records.
        unit: What the records' numbers count, such as `line`.
    """
    header: dict[str, int] = {}
    batches, cell_count = [], 0
    for records, row_errors in parts:
        keys = dict.fromkeys(chain.from_iterable(record for _, record in records))
        keys_by_index = {header.setdefault(key, len(header)): key for key in keys}
        check_size(4 * (cell_count := cell_count + len(keys) * len(records)), source)
        batches.append(convert_records((records, row_errors), keys_by_index))
    if not header:
        first_error = next(
            (f", line {n} {cause}" for rows in batches for n, cause in rows.row_errors), None
        )
        raise InputError(f"{source}{first_error or ' has no rows'}.")

    def read_batches(indices: Sequence[int]) -> Iterator[LazyBatch]:
        for rows in batches:
            blank = pa.nulls(len(rows.line_numbers), pa.string())
            yield replace(rows, cells={index: rows.cells.get(index, blank) for index in indices})

    return SourceTable(source, list(header), read_batches, unit, is_flattened=True)


def convert_records(part: RecordChunk, keys_by_index: Mapping[int, str]) -> RowBatch:
    """Return the records of `part` as columns, for the keys in `keys_by_index`."""
    records, row_errors = part
    cells = {
        index: build_text_array([record.get(key) for _, record in records])
        for index, key in keys_by_index.items()
    }
    return RowBatch(cells, [line_number for line_number, _ in records], row_errors)


def format_cell(value: Any) -> str | None:
    """Return `value` as text, or None if it is missing.

    7.0 becomes `7`, because integer ids turn into floats in a column with a missing value.
    """
    if isinstance(value, str) or value is None:
        return value
    if isinstance(value, list | tuple | set | np.ndarray):
        return "|".join(filter(None, map(format_cell, value)))
    if isinstance(value, Mapping):
        has_name = "name" in value  # as TMDB writes a genre
        return format_cell(value["name"]) if has_name else json.dumps(value, default=str)
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return None if pd.isna(value) else str(value)


def build_text_array(values: Sequence[Any]) -> pa.Array:
    """Return `values` of any type as an Arrow string array."""
    try:
        return pa.array(values, pa.string())
    except pa.ArrowException, UnicodeError:  # JSON can encode a lone surrogate.
        texts = (format_cell(value) for value in values)
        return pa.array([text and text.encode(errors="replace") for text in texts], pa.string())


def cast_to_text(cells: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Return `cells` of any Arrow type as strings, formatted as by `format_cell`."""
    arrow_types = pa.types
    if arrow_types.is_dictionary(cells.type):
        return cast_to_text(cells.cast(cells.type.value_type))
    if arrow_types.is_string(cells.type) or arrow_types.is_large_string(cells.type):
        return cells
    if arrow_types.is_integer(cells.type) or arrow_types.is_string_view(cells.type):
        return cells.cast(pa.string())
    return build_text_array(cells.to_pylist())


def _is_filled(value: Any) -> bool:
    return bool(value.strip()) if isinstance(value, str) else value is not None
