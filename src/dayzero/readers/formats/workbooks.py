"""Excel and OpenDocument workbooks."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

from dayzero.errors import InputError
from dayzero.readers.batches import HEADER_SEARCH_ROWS, RowBatch, SourceTable, format_cell
from dayzero.readers.columns import TableSchema
from dayzero.readers.unpacking import SourceFile, check_size

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>')
# calamine holds a sheet's whole rectangle, at 32 bytes a cell, however few of them are filled.
_SPARSE_AREA, _SPARSE_RATIO = 2_000_000, 50


def read_workbook(path: Path, source: str, schema: TableSchema) -> list[SourceTable]:
    """Return a table for each worksheet that is not empty.

    Args:
        path: The workbook on disk.
        source: Its name in messages.
        schema: The roles whose aliases identify each header.
    """
    try:
        if zipfile.is_zipfile(path):
            _check_extent(path, source)
        with path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as workbook:
            sheets = {
                metadata.name: workbook.get_sheet_by_name(metadata.name, load_merged_cells=False)
                for metadata in workbook.sheets_metadata
                if metadata.typ == SheetTypeEnum.WorkSheet
            }
            cells = {name: sheet.to_python(skip_empty_area=False) for name, sheet in sheets.items()}
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{source} is not a text table, nor a workbook that can be read ({error})."
        ) from None
    return [
        table for name in cells if (table := _convert_worksheet(cells[name], source, name, schema))
    ]


def _convert_worksheet(
    rows: list[list[Any]], source: str, name: str, schema: TableSchema
) -> SourceTable | None:
    sample = ([format_cell(cell) or "" for cell in row] for row in rows[:HEADER_SEARCH_ROWS])
    if not (
        rows_by_number := {
            row_number: row for row_number, row in enumerate(sample, start=1) if any(row)
        }
    ):
        return None
    row_number, has_header = schema.find_first_row(rows_by_number)
    first_data_row = row_number + has_header

    def read_batches(indices: Sequence[int]) -> Iterator[RowBatch]:
        yield RowBatch.from_values(
            enumerate(rows[first_data_row - 1 :], start=first_data_row), indices
        )

    source = f"{source}, sheet {name!r}"
    return SourceTable(
        source, rows_by_number[row_number], read_batches, "row", row_number, has_header, name
    )


def _check_extent(path: Path, source: str) -> None:
    with zipfile.ZipFile(path) as archive:
        check_size(sum(member.file_size for member in archive.filelist), source)
    for member in archive.filelist:
        if "worksheets/" not in member.filename or not member.filename.endswith(".xml"):
            continue
        filled_count, last_row, last_column = 0, 0, 0
        for chunk in SourceFile(path, member).read_chunks():
            if references := _FILLED_CELL.findall(chunk):
                letters, rows = zip(*references, strict=True)
                filled_count, last_row = (
                    filled_count + len(references),
                    max(last_row, int(rows[-1])),
                )
                last_column = max(last_column, *map(_parse_column_letters, set(letters)))
        if last_row * last_column > max(_SPARSE_AREA, _SPARSE_RATIO * filled_count):
            raise InputError(
                f"{source}: a stray cell stretches a sheet of {filled_count:,} cells to row "
                f"{last_row:,} and column {last_column:,}. Delete the cells outside the table."
            )


def _parse_column_letters(letters: bytes) -> int:
    return sum((letter - ord("@")) * 26**power for power, letter in enumerate(letters[::-1]))
