"""Parquet files, and directories of Parquet parts."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from dayzero.errors import InputError
from dayzero.readers.batches import BATCH_ROWS, RowBatch, SourceTable
from dayzero.readers.unpacking import SourceFile, check_size, translate_read_errors
from dayzero.runtime.files import register_input

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def open_parquet(path: Path, file: SourceFile) -> SourceTable:
    """Open the Parquet data of `file`, which `path` holds uncompressed."""
    from pyarrow.parquet import ParquetFile

    with translate_read_errors(file.source), ParquetFile(path) as parquet:
        metadata, header = parquet.metadata, parquet.schema_arrow.names
    if not file.is_dump:
        groups = [metadata.row_group(n) for n in range(metadata.num_row_groups)]
        value_count = sum(g.column(n).num_values for g in groups for n in range(g.num_columns))
        check_size(
            max(sum(group.total_byte_size for group in groups), 4 * value_count), file.source
        )
    text_columns = [
        column.path for column in metadata.schema if column.physical_type == "BYTE_ARRAY"
    ]

    def scan_batches(
        indices: Sequence[int], dictionary_columns: list[str] | None
    ) -> Iterator[pa.RecordBatch]:
        options = {
            "pre_buffer": False,
            "buffer_size": file.chunk_bytes,
            "read_dictionary": dictionary_columns,
            "coerce_int96_timestamp_unit": "us",  # Spark's 9999-12-31 overflows nanoseconds.
        }
        with translate_read_errors(file.source), ParquetFile(path, **options) as parquet:
            names = [header[index] for index in indices]
            yield from parquet.iter_batches(BATCH_ROWS, columns=names, use_threads=False)

    def read_batches(indices: Sequence[int]) -> Iterator[RowBatch]:
        size = row_count = 0
        # A repeated long string is tiny in the file, so measure it while it is dictionary-encoded.
        for batch in (
            () if file.is_dump or not text_columns else scan_batches(indices, text_columns)
        ):
            check_size(size := size + sum(map(_measure_decoded_size, batch.columns)), file.source)
        for batch in scan_batches(indices, None):
            line_numbers, row_count = (
                range(row_count + 1, row_count + len(batch) + 1),
                row_count + len(batch),
            )
            file.fraction_read = row_count / metadata.num_rows
            yield RowBatch({index: batch[header[index]] for index in indices}, line_numbers)

    return SourceTable(file.source, header, read_batches)


def read_parquet_directory(directory: SourceFile) -> SourceTable:
    """Return `directory.parts` as one table, with a column for each `key=value` in their paths."""
    from pyarrow.parquet import read_schema

    if (directory.path / "_delta_log").exists():
        raise InputError(
            f"{directory.source} is a Delta table, whose files include deleted rows. Export it as "
            "plain Parquet."
        )
    if any((directory.path / "_temporary").rglob("*.parquet")):
        raise InputError(f"{directory.source} is incomplete: _temporary holds uncommitted files.")
    partitions, schemas = [], []
    for path in directory.parts:
        register_input(path)
        with translate_read_errors(path):
            schemas.append([(field.name, field.type) for field in read_schema(path)])
        pairs = (name.split("=", 1) for name in path.parent.relative_to(directory.path).parts)
        partitions.append({unquote(key): unquote(value) for key, value in pairs})
        if schemas[-1] != schemas[0] or partitions[-1].keys() != partitions[0].keys():
            raise InputError(f"{path} does not have the same columns as {directory.parts[0]}.")
    stored = [name for name, _ in schemas[0]]
    header = stored + [key for key in partitions[0] if key not in stored]

    def read_batches(indices: Sequence[int]) -> Iterator[RowBatch]:
        row_count = size = 0
        for path, partition in zip(directory.parts, partitions, strict=True):
            table = open_parquet(path, SourceFile(path))
            for batch in table.read_batches([i for i in indices if i < len(stored)] or [0]):
                rows = batch()
                cells = {index: rows.cells[index] for index in indices if index < len(stored)}
                for index in set(indices) - cells.keys():
                    value = partition[header[index]]
                    scalar = pa.scalar(None if value == _NULL_PARTITION else value, pa.string())
                    cells[index] = pa.repeat(scalar, len(rows.line_numbers))
                check_size(size := size + sum(c.nbytes for c in cells.values()), directory.source)
                yield RowBatch(cells, range(row_count + 1, row_count + len(rows.line_numbers) + 1))
                row_count += len(rows.line_numbers)

    return SourceTable(directory.source, header, read_batches)


def _measure_decoded_size(cells: pa.Array) -> int:
    if pa.types.is_struct(cells.type):
        return sum(map(_measure_decoded_size, cells.flatten()))
    if pa.types.is_nested(cells.type):
        return _measure_decoded_size(cells.values)
    if pa.types.is_dictionary(cells.type) and not pa.types.is_primitive(cells.type.value_type):
        return pc.sum(pc.binary_length(cells.dictionary).take(cells.indices)).as_py() or 0
    return 0
