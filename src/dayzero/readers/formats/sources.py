"""Opening a source of any format, which is detected from the content where possible."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from dayzero.data.normalisation import normalise_name
from dayzero.errors import InputError
from dayzero.readers import unpacking
from dayzero.readers.batches import SourceTable
from dayzero.readers.columns import TableSchema
from dayzero.readers.formats.databases import (
    SQLITE_MAGIC,
    is_postgres_url,
    open_postgres,
    open_sqlite,
    redact_credentials,
)
from dayzero.readers.formats.delimited import open_delimited
from dayzero.readers.formats.frames import convert_frame
from dayzero.readers.formats.json_records import open_json
from dayzero.readers.formats.merchant_feeds import is_markup, read_feed
from dayzero.readers.formats.movielens import open_movielens
from dayzero.readers.formats.parquet import open_parquet, read_parquet_directory
from dayzero.readers.formats.text import read_blocks
from dayzero.readers.unpacking import SourceFile, find_table_file, spool_pipe

# A path, a pandas, polars or Arrow table, a dict of columns, or a list of rows or of values.
type Source = str | os.PathLike[str] | Iterable[Any]

_JSON = re.compile(r'[\s\0]*(\[\s*)?\{\s*["}]')
_HEAD_BYTES, _SAMPLE_BYTES = 4096, 1_000_000
_DOCUMENT_SIGNATURES = {
    b"%PDF-": "a PDF document",
    b"{\\rtf": "an RTF document",
    b"%!PS": "PostScript",
}


def get_source_path(source: Source) -> Path | None:
    """Return the path of `source` without credentials, or None for a table in memory."""
    source = redact_credentials(str(source)) if is_postgres_url(source) else source
    return Path(source).expanduser() if isinstance(source, str | os.PathLike) else None


@contextmanager
def open_table(source: Source, schema: TableSchema) -> Iterator[SourceTable]:
    """Yield the table in `source` that has the roles of `schema`. Its name breaks a tie."""
    if (source_path := get_source_path(source)) is None:
        yield convert_frame(source, schema)
        return
    if is_postgres_url(source):
        with open_postgres(str(source), json_as_text="item_id" in schema.required) as tables:
            yield _select_table(tables, schema, redact_credentials(str(source)))
        return
    with spool_pipe(source_path) as path:
        file = find_table_file(path, schema.file_names or (schema.table_name,))
        with open_tables(file, schema) as tables:
            yield _select_table(tables, schema, file.source)


def _select_table(tables: list[SourceTable], schema: TableSchema, source: str) -> SourceTable:
    candidates = [table for table in tables if schema.has_required_roles(table.header)]
    named_candidates = [
        table for table in candidates if normalise_name(table.name) in schema.file_names
    ]
    candidates = named_candidates or candidates
    if len(candidates) > 1:
        raise InputError(
            f"{source}: {candidates[0].name!r} and {candidates[1].name!r} both have the "
            f"columns. Name the right one {(*schema.file_names, schema.table_name)[0]!r}."
        )
    return max(candidates or tables, key=lambda table: schema.score_header(table.header))


@contextmanager
def open_tables(file: SourceFile, schema: TableSchema) -> Iterator[list[SourceTable]]:
    """Yield every table in `file`, or raise if it has none. `schema` identifies the headers."""
    with _open_by_format(file, schema) as tables:
        if not tables:
            raise InputError(f"{file.source} is empty.")
        yield tables


@contextmanager
def _open_by_format(file: SourceFile, schema: TableSchema) -> Iterator[list[SourceTable]]:
    if file.parts:
        yield [read_parquet_directory(file)]
        return
    head = file.read_head(_HEAD_BYTES)
    if head.startswith(SQLITE_MAGIC):
        with file.materialize() as path, open_sqlite(path, file) as tables:
            yield tables
    elif head.startswith(b"PAR1") or file.name.endswith(".parquet"):
        with file.materialize() as path:
            yield [open_parquet(path, file)]
    elif head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from dayzero.readers.formats.workbooks import read_workbook

        with file.materialize() as path:
            yield read_workbook(path, file.source, schema)
    elif is_markup(head):
        yield [read_feed(file)]
    elif document := next(
        (name for signature, name in _DOCUMENT_SIGNATURES.items() if head.startswith(signature)),
        None,
    ):
        raise InputError(f"{file.source} is {document}, not a table. Save the table as CSV.")
    elif not (sample := _read_sample(file, head[:16])).strip():
        yield []
    elif _JSON.match(sample) or file.name.endswith((".json", ".jsonl", ".ndjson")):
        yield [open_json(file, sample, schema)]
    else:
        yield [open_movielens(file, sample) or open_delimited(file, schema, sample)]


def _read_sample(file: SourceFile, head: bytes) -> str:
    """Return the first whole lines of `file`. A JSON array may be one line of any length."""
    sample_file = SourceFile(file.path, file.member, file.is_dump, _SAMPLE_BYTES)
    is_list = b"[" in head and b"," not in head.partition(b"[")[0]
    with closing(read_blocks(sample_file, unpacking.MAX_BYTES if is_list else None)) as text_blocks:
        return next((block.data for block in text_blocks), b"").decode()
