"""JSON Lines, and JSON arrays of objects."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.json

from dayzero.errors import InputError
from dayzero.readers import unpacking
from dayzero.readers.batches import (
    LazyBatch,
    Record,
    RecordChunk,
    RowBatch,
    SourceTable,
    build_record_table,
    convert_records,
)
from dayzero.readers.columns import TableSchema
from dayzero.readers.formats.nested_fields import RecordFlattener
from dayzero.readers.formats.text import TextBlock, read_blocks
from dayzero.readers.unpacking import SourceFile

# Numbers stay as they are written, so that a long id loses no digit.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, strict=False)
_PADDING = "\0 \t\r\n"
_FLAT_TYPES = {str, type(None)}


def open_json(file: SourceFile, sample: str, schema: TableSchema) -> SourceTable:
    """Open a JSON or JSON Lines file.

    Args:
        file: The file.
        sample: Its first lines.
        schema: Selects the nested fields that become columns.
    """
    first_line, flattener = (
        sample.lstrip(_PADDING).partition("\n")[0].rstrip(),
        RecordFlattener(schema),
    )
    if first_line.startswith("[") or first_line == "{":
        return build_record_table(file.source, [_parse_list(file, flattener)], "record")
    if not file.is_dump:
        return build_record_table(file.source, _parse_file(file, flattener), "line")
    records, row_errors = _parse_lines(TextBlock(sample.encode(), 1), flattener)
    if not records:
        raise InputError(f"{file.source}, line {row_errors[0][0]} {row_errors[0][1]}.")
    header = list(records[0][1])

    def read_batches(indices: Sequence[int]) -> Iterator[LazyBatch]:
        keys = {index: header[index] for index in indices}
        # With no byte-order mark JSON is UTF-8, and decoding it here would halve mining's speed.
        text_blocks = read_blocks(file, transcode=not file.read_head().startswith(b"{"))
        return (partial(_parse_text_fields, block, keys, flattener) for block in text_blocks)

    return SourceTable(file.source, header, read_batches, "line")


def _parse_file(file: SourceFile, flattener: RecordFlattener) -> Iterator[RecordChunk]:
    is_intact = True
    for block in read_blocks(file):
        records, row_errors = _parse_lines(block, flattener)
        if row_errors and block.is_unterminated and is_intact:
            raise InputError(
                f"{file.source}, line {row_errors[0][0]} {row_errors[0][1]}. The file is cut off."
            )
        is_intact &= not row_errors
        yield records, row_errors


def _parse_text_fields(
    block: TextBlock, keys: dict[int, str], flattener: RecordFlattener
) -> RowBatch:
    if any("." in key for key in keys.values()):
        return convert_records(_parse_lines(block, flattener), keys)
    schema = pa.schema([(key, pa.string()) for key in keys.values()])
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(block.data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(block.data) + 1),
            pyarrow.json.ParseOptions(schema, unexpected_field_behavior="ignore"),
        )
    except pa.ArrowInvalid:
        # Arrow reports no line number, and rejects the lone surrogates that real dumps contain.
        return convert_records(_parse_lines(block, flattener), keys)
    line_numbers = range(block.first_line, block.first_line + len(table))
    return RowBatch(
        {index: table[key].combine_chunks() for index, key in keys.items()}, line_numbers
    )


def _decode_flat_lines(text: str) -> list[Record] | None:
    """Decode `text` in one call if each of its lines is one flat object, else return None.

    Each line starts with its only `{`, so `line_count` decoded objects match the lines one to one.
    """
    line_count = text.count("\n")
    if "[" in text or not text.count("{") == f"\n{text}".count("\n{") == line_count:
        return None
    try:
        records: list[Record] = _DECODER.decode(f"[{text.rstrip('\n').replace('\n', ',')}]")
    except ValueError:
        return None
    return records if len(records) == line_count and set(map(type, records)) == {dict} else None


def _parse_lines(block: TextBlock, flattener: RecordFlattener) -> RecordChunk:
    text = block.data.decode(errors="replace")
    if flat_records := _decode_flat_lines(text):
        return list(enumerate(flat_records, start=block.first_line)), []
    records: list[tuple[int, Record]] = []
    row_errors = []
    for line_number, line in enumerate(text.split("\n"), start=block.first_line):
        if line := line.strip(_PADDING):
            try:
                records += _flatten(_DECODER.decode(line), line_number, flattener)
            except (ValueError, RecursionError) as error:
                row_errors.append(
                    (line_number, f"is not one whole JSON object ({_describe_error(error)})")
                )
    return records, row_errors


def _parse_list(file: SourceFile, flattener: RecordFlattener) -> RecordChunk:
    """Parse an array of objects or titles, at the top level or as an object's only array."""
    text = b"".join(block.data for block in read_blocks(file, unpacking.MAX_BYTES)).decode()
    try:
        values = _DECODER.decode(text)
        if isinstance(values, dict):
            lists = [value for value in values.values() if isinstance(value, list)]
            values = lists[0] if len(lists) == 1 else [values]
        if all(isinstance(value, str) for value in values):
            values = [{"title": value} for value in values]
        numbered = enumerate(values, start=1)
        return [row for n, value in numbered for row in _flatten(value, n, flattener)], []
    except (ValueError, RecursionError) as error:
        line = f", line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise InputError(
            f"{file.source}{line} is not a whole JSON list of objects ({_describe_error(error)})."
        ) from None


def _flatten(value: Any, number: int, flattener: RecordFlattener) -> list[tuple[int, Record]]:
    if not isinstance(value, dict):
        raise ValueError(f"it holds {str(value)[:20]!r}")
    if _FLAT_TYPES.issuperset(map(type, value.values())):
        return [(number, value)]
    return [(number, record) for record in flattener.flatten(value)]


def _describe_error(error: Exception) -> str:
    is_too_deep = isinstance(error, RecursionError)
    return "it is nested too deeply" if is_too_deep else str(getattr(error, "msg", error))
