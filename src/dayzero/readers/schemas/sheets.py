"""A whole table in memory, which reports every row and cell that it does not use."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dayzero.data import values
from dayzero.data.arrays import Bools, Floats, Ints
from dayzero.errors import InputError, NotFoundError
from dayzero.readers.batches import RowBatch, SourceTable, cast_to_text, format_cell
from dayzero.readers.columns import TableSchema, describe_column_usage
from dayzero.readers.formats.nested_fields import add_nested_names, flatten_table
from dayzero.readers.formats.sources import Source, open_table
from dayzero.readers.unpacking import check_size, translate_read_errors
from dayzero.runtime.progress import track_progress

logger = logging.getLogger(__name__)

MAX_ROWS = 100_000_000
# Decides from its first batch whether to load a column that has no role.
type ColumnPredicate = Callable[[pa.Array], bool]


@dataclass
class InputSheet:
    """Loaded columns, addressed by role (such as `rating`) or by header index.

    An invalid row is dropped and an invalid cell becomes blank. Both are reported as warnings, and
    either raises an `InputError` if it affects most of the table.

    Attributes:
        table: The table that was read.
        role_indices: The header index of each role's column.
        cells: The loaded columns by header index.
        line_numbers: Each row's number in the source.
        warnings: The messages for `log_summary`.
        row_mask: Which rows are still in use.
    """

    table: SourceTable
    role_indices: dict[str, int]
    cells: dict[int, pa.ChunkedArray]
    line_numbers: Ints
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.row_mask = np.ones(len(self.line_numbers), dtype=bool)
        self._invalid_counts: list[tuple[int, str]] = []  # (row count, description of the first)

    def __contains__(self, column: str) -> bool:
        return column in self.role_indices

    def __getitem__(self, column: str | int) -> pd.Series[str]:
        """Return `column` as text, or blanks if the table lacks it."""
        codes, unique_texts = self.encode_column(column)
        return pd.Series(unique_texts.array.take(codes))

    def encode_column(self, column: str | int) -> tuple[Ints, pd.Series[str]]:
        """Dictionary-encode `column`: return each row's code, and the stripped text per code."""
        if (cells := self._get_cells(column)) is None:
            return np.zeros(len(self.line_numbers), np.int8), pd.Series([""], dtype="str")
        if pa.types.is_nested(cells.type) or isinstance(cells.type, pa.BaseExtensionType):
            cells = pa.chunked_array([cast_to_text(cells)])
        encoded = pc.dictionary_encode(cells, "encode").combine_chunks()
        unique_texts = pc.utf8_trim_whitespace(cast_to_text(encoded.dictionary)).fill_null("")
        return np.asarray(encoded.indices), pd.Series(unique_texts, dtype="str")

    def parse_numbers(self, column: str, parse: values.Parser, expected: str) -> Floats:
        """Return a column as numbers, with NaN for blank and invalid cells.

        Args:
            column: The column's role.
            parse: Converts texts to numbers.
            expected: Describes a valid cell in messages, as in `a year`.
        """
        if (cells := self._get_cells(column)) is None:
            return np.full(len(self.line_numbers), np.nan)
        if (numbers := values.cast_arrow_column(cells, parse)) is not None:
            return numbers
        codes, unique_texts = self.encode_column(column)
        is_filled = ~values.is_blank(unique_texts)
        numbers = np.full(len(unique_texts), np.nan)
        try:
            numbers[is_filled] = parse(unique_texts[is_filled])
        except values.AmbiguousValueError as error:
            self.reject_rows(unique_texts.eq(error.cell_text).to_numpy()[codes], column, str(error))
            raise
        is_invalid = (is_filled & np.isnan(numbers))[codes] & self.row_mask
        # Ratings may be mostly blank, so the majority is taken over the filled cells.
        is_counted = is_filled[codes] & self.row_mask if column == "rating" else self.row_mask
        if is_invalid.sum() > is_counted.sum() / 2:
            hint = f"If that column is not the {column}, give --column {column}="
            raise InputError(
                f"{self.describe_first_cell(is_invalid, column)} is not {expected}, "
                f"like most. {hint}"
            )
        self.warn_rows(is_invalid, column, f"is not {expected}", "left blank")
        return numbers[codes]

    def release_columns(self, *roles: str) -> None:
        """Free the cells of `roles`, which no later message may quote."""
        needed = {index for role, index in self.role_indices.items() if role not in roles}
        for index in set(self.role_indices.values()) - needed:
            self.cells.pop(index, None)
        pa.default_memory_pool().release_unused()

    def describe_first_cell(self, mask: Any, column: str | int) -> str:
        """Return the location and the text of `column` in the first row of `mask`."""
        row, cells = int(np.argmax(np.asarray(mask))), self._get_cells(column)
        cell = "" if cells is None else (format_cell(cells[row].as_py()) or "").strip()
        quoted_cell = f"{column} {cell[:60]!r}" if cell else f"the {column}"
        return f"{self.table.source}, {self.table.unit} {self.line_numbers[row]}: {quoted_cell}"

    def reject_rows(self, mask: Any, column: str, cause: str) -> None:
        """Raise an `InputError` if any selected row is in use.

        Args:
            mask: The selected rows.
            column: The role whose cell the message quotes.
            cause: The predicate that follows the cell, as in `is empty`.
        """
        if (mask := np.asarray(mask) & self.row_mask).any():
            raise InputError(f"{self.describe_first_cell(mask, column)} {cause}.")

    def warn_rows(self, mask: Any, column: str, cause: str, outcome: str) -> None:
        """Add a warning if any selected row is in use.

        Args:
            mask: The selected rows.
            column: The role whose cell the message quotes.
            cause: The predicate that follows the cell.
            outcome: How the rows are treated, as in `left blank`.
        """
        if count := int(np.count_nonzero(mask := np.asarray(mask) & self.row_mask)):
            self.warnings.append(
                f"{self.describe_first_cell(mask, column)} {cause}. {_format_count(count, outcome)}"
            )

    def skip_rows(self, mask: Any, column: str, cause: str) -> None:
        """Drop rows that are valid but irrelevant. This raises only if no row remains.

        `mask`, `column` and `cause` are as in `reject_rows`.
        """
        if not (self.row_mask & ~np.asarray(mask)).any():
            self.reject_rows(mask, column, f"{cause}, and no row is left")
        self.warn_rows(mask, column, cause, "left out")
        self.row_mask &= ~np.asarray(mask)

    def drop_invalid_rows(self, mask: Any, column: str, cause: str) -> None:
        """Drop invalid rows. This raises if they outnumber the remaining ones.

        `mask`, `column` and `cause` are as in `reject_rows`.
        """
        if count := int(np.count_nonzero(mask := np.asarray(mask) & self.row_mask)):
            self.row_mask &= ~mask
            self.record_invalid_rows(count, f"{self.describe_first_cell(mask, column)} {cause}")

    def record_invalid_rows(self, count: int, description: str) -> None:
        """Record `count` invalid rows, of which `description` describes the first."""
        self._invalid_counts.append((count, description))
        invalid_count = sum(n for n, _ in self._invalid_counts)
        valid_count = np.count_nonzero(self.row_mask)
        if invalid_count > valid_count:
            share = f"{invalid_count:,} of the {invalid_count + valid_count:,} rows cannot be used"
            raise InputError(
                f"{max(self._invalid_counts)[1]}. {share}."
                if invalid_count > 1
                else f"{description}."
            )
        self.warnings.append(f"{description}. {_format_count(count, 'left out')}")

    def log_summary(self, attribute_indices: Iterable[int] = ()) -> None:
        """Log the use of each column, with `attribute_indices` as attributes, and the warnings.

        Call it last, so that no warning precedes an error.
        """
        logger.info("%s", describe_column_usage(self.table, self.role_indices, attribute_indices))
        for warning in self.warnings:
            logger.warning("%s", warning)

    def _get_cells(self, column: str | int) -> pa.ChunkedArray | None:
        index = self.role_indices.get(column, -1) if isinstance(column, str) else column
        return self.cells.get(index)


def _format_count(count: int, outcome: str) -> str:
    return f"Rows like it: {count:,}, {outcome}."


def read_sheet(
    source: Source, schema: TableSchema, keep_column: ColumnPredicate | None = None
) -> InputSheet:
    """Load a table into memory.

    Args:
        source: A file, a database URL or a table in memory.
        schema: The roles to locate.
        keep_column: Selects further columns to load. It is ignored if there is a rating or an event
            column.
    """
    with open_table(source, schema) as source_table, translate_read_errors(source_table.source):
        table = flatten_table(source_table, schema)
        role_indices = add_nested_names(schema, table.header).locate_roles(table)
        loaded_indices = set(role_indices.values())
        if (
            keep_column
            and len(loaded_indices) < len(table.header)
            and not {"rating", "event"} & role_indices.keys()
        ):
            other_indices = sorted(set(range(len(table.header))) - loaded_indices)
            first_batch = next(
                (batch() for batch in table.read_batches([*loaded_indices, *other_indices])),
                RowBatch({}, ()),
            )
            loaded_indices |= {
                index
                for index in other_indices
                if index in first_batch.cells and keep_column(first_batch.cells[index])
            }
        parts, row_count = [], 0
        with track_progress(f"Reading {table.source}"):
            for batch in table.read_batches(sorted(loaded_indices)):
                parts.append(batch())
                if (row_count := row_count + len(parts[-1].line_numbers)) > MAX_ROWS:
                    limit = f"has more than the limit of {MAX_ROWS:,} rows"
                    raise InputError(f"{table.source} {limit}.")
                check_size(4 * row_count * len(loaded_indices), table.source)
    row_errors = list(chain.from_iterable(part.row_errors for part in parts))
    if not row_count and not row_errors:
        raise NotFoundError(f"{table.source} has no rows.")
    line_numbers = np.concatenate([_convert_line_numbers(part.line_numbers) for part in parts])
    sheet = InputSheet(
        table,
        role_indices,
        {index: _concatenate_column(parts, index) for index in sorted(loaded_indices)},
        line_numbers,
    )
    if row_errors:
        sheet.record_invalid_rows(
            len(row_errors), f"{table.source}, line {row_errors[0][0]} {row_errors[0][1]}"
        )
    if table.header_line and table.has_header and not table.is_list:
        sheet.row_mask &= ~_find_repeated_headers(sheet)
    return sheet


def _convert_line_numbers(line_numbers: Any) -> Ints:
    is_range = isinstance(line_numbers, range)
    return (
        np.arange(line_numbers.start, line_numbers.stop, dtype=np.int32)
        if is_range
        else np.array(line_numbers, np.int32)
    )


def _concatenate_column(parts: list[RowBatch], index: int) -> pa.ChunkedArray:
    arrays = [part.cells.pop(index) for part in parts]
    cells = arrays[0] if isinstance(arrays[0], pa.ChunkedArray) else pa.chunked_array(arrays)
    needs_cast = pa.types.is_dictionary(cells.type) or pa.types.is_null(cells.type)
    return (
        pa.chunked_array([cast_to_text(chunk) for chunk in cells.chunks]) if needs_cast else cells
    )


def _find_repeated_headers(sheet: InputSheet) -> Bools:
    """Mask the header rows that concatenated files repeat, possibly after a byte-order mark."""
    repeats = sheet.row_mask.copy()
    for index in sheet.role_indices.values():
        name = sheet.table.header[index].strip()
        if not name.isdecimal() and pc.all(pc.ascii_is_decimal(sheet.cells[index])).as_py():
            return np.zeros_like(repeats)  # An all-digit column cannot contain its name.
        if repeats.any():
            ends_with_name = pc.ends_with(pc.ascii_rtrim_whitespace(sheet.cells[index]), name)
            repeats &= np.asarray(ends_with_name.fill_null(False))
    if len(sheet.role_indices) == 1 and repeats.any():
        repeats &= sheet[index].eq(name).to_numpy()
    return repeats
