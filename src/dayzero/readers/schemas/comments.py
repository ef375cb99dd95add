"""Streaming comments from dumps and tables of any size, in batches that workers parse."""

import glob
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import pyarrow as pa

from dayzero.errors import InputError
from dayzero.readers.batches import LazyBatch, RowBatch, cast_to_text
from dayzero.readers.columns import ColumnNames, TableSchema, describe_column_usage
from dayzero.readers.formats.sources import open_tables
from dayzero.readers.unpacking import list_files, list_parquet_parts

logger = logging.getLogger(__name__)

BATCH_BYTES = 16_000_000
_BLOCKS_PER_BATCH = 16  # Each block is decompressed and parsed within the CPU cache.
_DOCUMENTATION_SUFFIXES = (".txt", ".md", ".pdf", "")  # of files beside the tables in a zip


@dataclass(frozen=True)
class CommentBatch:
    """Unparsed `parts` of the file `source`, with the header index of each role."""

    parts: list[LazyBatch]
    role_indices: dict[str, int]
    source: str

    def to_table(self) -> pa.Table:
        """Parse the `body` and any `subreddit`. An invalid line raises, as counts must be exact."""
        return pa.concat_tables(self._convert_rows(part()) for part in self.parts)

    def _convert_rows(self, rows: RowBatch) -> pa.Table:
        for line_number, cause in rows.row_errors:
            raise InputError(f"{self.source}, line {line_number} {cause}.")
        cells = {name: cast_to_text(rows.cells[index]) for name, index in self.role_indices.items()}
        return pa.table({name: column.cast(pa.string()) for name, column in cells.items()})


def list_comment_files(paths: Sequence[str | Path]) -> list[Path]:
    """Expand `paths`, which are files, directories or glob patterns, into distinct files."""
    files: dict[Path, Path] = {}
    for argument in (Path(path).expanduser() for path in paths):
        pattern = f"{glob.escape(str(argument))}/*" if argument.is_dir() else str(argument)
        matches = [argument] if argument.is_file() else sorted(map(Path, glob.glob(pattern)))  # noqa: PTH207
        matches = (argument.is_dir() and list_parquet_parts(argument)) or matches
        if not any(path.is_file() for path in matches):
            raise InputError(f"{argument}: there is no such file.")
        files |= {path.resolve(): path for path in matches if path.is_file()}
    return list(files.values())


def read_comments(
    path: Path, by_subreddit: bool = False, column_names: ColumnNames | None = None
) -> Iterator[tuple[CommentBatch, float]]:
    """Yield each batch with the fraction of the file that has been read.

    Args:
        path: A file or an archive of comments.
        by_subreddit: Whether to require and read the `subreddit` column.
        column_names: The user's column name or position for each role.
    """
    roles = ("body", "subreddit") if by_subreddit else ("body",)
    schema = TableSchema("comments", roles).apply_overrides(column_names)
    members = list_files(path)
    data_members = [name for name in members if name.suffix.lower() not in _DOCUMENTATION_SUFFIXES]
    for member in data_members or members:
        file = replace(members[member], is_dump=True, chunk_bytes=BATCH_BYTES // _BLOCKS_PER_BATCH)
        with open_tables(file, schema) as tables:
            comment_tables = [table for table in tables if schema.has_required_roles(table.header)]
            for table in comment_tables or tables[:1]:
                role_indices = schema.locate_roles(table)
                logger.info("%s", describe_column_usage(table, role_indices))
                lazy_batches = iter(table.read_batches(sorted(set(role_indices.values()))))
                while parts := list(
                    islice(lazy_batches, _BLOCKS_PER_BATCH if table.unit == "line" else 1)
                ):
                    yield CommentBatch(parts, role_indices, table.source), file.fraction_read
