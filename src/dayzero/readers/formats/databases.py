"""SQLite files and PostgreSQL databases."""

import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dayzero.errors import InputError
from dayzero.readers.batches import BATCH_ROWS, RowBatch, SourceTable, build_text_array
from dayzero.readers.unpacking import SourceFile

if TYPE_CHECKING:
    from sqlalchemy import Engine

SQLITE_MAGIC = b"SQLite format 3\0"
_URL = re.compile(r"postgres(?:ql)?(?:\+\w+)?://")
_CONNECT_TIMEOUT_SECONDS = 10


def is_postgres_url(source: object) -> bool:
    """Return whether `source` is a PostgreSQL URL."""
    return isinstance(source, str) and bool(_URL.match(source))


def is_sqlite_file(source: object) -> bool:
    """Return whether `source` is the path of an uncompressed SQLite database."""
    if not (isinstance(source, Path) and source.is_file()):
        return False
    with source.open("rb") as file:
        return file.read(len(SQLITE_MAGIC)) == SQLITE_MAGIC


def redact_credentials(address: str) -> str:
    """Return `address` without the user, password and query of a URL, for messages and records."""
    return re.sub(r"(?<=://).*@|\?.*", "", address) if "://" in address else address


def describe_database_error(error: Exception) -> str:
    """Return the first line of the driver's or the operating system's message in `error`."""
    cause = getattr(error, "strerror", None) or str(getattr(error, "orig", error))
    return cause.strip().splitlines()[0].rstrip(".")


def create_postgres_engine(url: str) -> Engine:
    """Return a SQLAlchemy engine that connects to the PostgreSQL `url` through psycopg."""
    import sqlalchemy as sa

    try:
        return sa.create_engine(
            _URL.sub("postgresql+psycopg://", url, count=1),
            # PgBouncer in transaction mode gives each transaction another server connection, on
            # which a prepared statement does not exist.
            connect_args={"connect_timeout": _CONNECT_TIMEOUT_SECONDS, "prepare_threshold": None},
            pool_pre_ping=True,
            hide_parameters=True,
        )
    except ImportError:
        raise InputError("PostgreSQL needs psycopg: install dayzero's `postgres` extra.") from None
    except ValueError, sa.exc.ArgumentError:
        raise InputError(f"{redact_credentials(url)} is not a valid URL.") from None


@contextmanager
def open_postgres(url: str, json_as_text: bool = False) -> Iterator[list[SourceTable]]:
    """Yield every table and view at `url`. `json_as_text` leaves JSON cells undecoded."""
    import sqlalchemy as sa

    def read_batches(name: str, fields: list[Any], indices: Sequence[int]) -> Iterator[RowBatch]:
        query: Any = sa.select(*(fields[index] for index in indices)).select_from(sa.table(name))
        result = connection.execute(query.execution_options(yield_per=BATCH_ROWS))
        yield from _convert_partitions(result.partitions(), indices)

    def describe_table(name: str) -> SourceTable:
        header, fields = [], list[Any]()
        for column in inspector.get_columns(name):
            header.append(column["name"])
            field: Any = sa.column(column["name"])
            is_json = json_as_text and isinstance(column["type"], sa.JSON)
            fields.append(sa.cast(field, sa.Text) if is_json else field)
        return SourceTable(
            f"{redacted_url}, table {name!r}",
            header,
            partial(read_batches, name, fields),
            name=name,
        )

    engine, redacted_url = create_postgres_engine(url), redact_credentials(url)
    try:
        with engine.connect() as connection:
            inspector = sa.inspect(connection)
            views = inspector.get_view_names() + inspector.get_materialized_view_names()
            if not (names := inspector.get_table_names() + views):
                raise InputError(f"{redacted_url} has no tables.")
            yield list(map(describe_table, names))
    except sa.exc.SQLAlchemyError as error:
        raise InputError(
            f"{redacted_url} cannot be read: {describe_database_error(error)}."
        ) from None
    finally:
        engine.dispose()


@contextmanager
def open_sqlite(path: Path, file: SourceFile) -> Iterator[list[SourceTable]]:
    """Yield every table and view of the SQLite database `file`, which `path` holds uncompressed."""

    def quote_identifier(name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def read_batches(name: str, header: list[str], indices: Sequence[int]) -> Iterator[RowBatch]:
        count_query = f"SELECT count(*) FROM {quote_identifier(name)}"
        (total_row_count,) = connection.execute(count_query).fetchone()
        select_list = ", ".join(quote_identifier(header[index]) for index in indices)
        cursor = connection.execute(f"SELECT {select_list} FROM {quote_identifier(name)}")
        partitions = iter(partial(cursor.fetchmany, BATCH_ROWS), [])
        for batch in _convert_partitions(partitions, indices):
            file.fraction_read = batch.line_numbers[-1] / total_row_count
            yield batch

    def describe_table(name: str) -> SourceTable:
        header = [
            row[1] for row in connection.execute(f"PRAGMA table_info({quote_identifier(name)})")
        ]
        source = f"{file.source}, table {name!r}"
        return SourceTable(source, header, partial(read_batches, name, header), name=name)

    uri = f"{path.resolve().as_uri()}?mode=ro"
    try:
        # joblib asks for batches from a thread of its own, one at a time.
        with closing(sqlite3.connect(uri, uri=True, check_same_thread=False)) as connection:
            connection.text_factory = lambda raw: raw.decode(errors="replace")
            names = connection.execute(
                "SELECT name FROM sqlite_master WHERE type IN ('table', 'view')"
            )
            yield [describe_table(name) for (name,) in names.fetchall()]
    except sqlite3.Error as error:
        raise InputError(f"{file.source} cannot be read: {error}.") from None


def _convert_partitions(
    partitions: Iterable[Sequence[Any]], indices: Sequence[int]
) -> Iterator[RowBatch]:
    """Yield each partition of a query's rows as the columns `indices`, numbering rows from 1."""
    row_count = 0
    for rows in partitions:
        cells = dict(zip(indices, map(build_text_array, zip(*rows, strict=True)), strict=True))
        yield RowBatch(cells, range(row_count + 1, row_count + len(rows) + 1))
        row_count += len(rows)
