"""What the store needs of a database: transactions in which every wait has a timeout."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import chain
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from dayzero.readers.formats.databases import describe_database_error, redact_credentials
from dayzero.service.store.errors import StoreUnavailableError

# `snapshot` is a read whose statements all see one committed state.
type TransactionMode = Literal["read", "snapshot", "write"]


class Timeouts(NamedTuple):
    """Seconds to wait for a lock, and for the response to one statement."""

    lock: float
    statement: float


REQUEST_TIMEOUTS = Timeouts(lock=5, statement=7)
PROBE_TIMEOUTS = Timeouts(lock=2, statement=3)
REPORT_TIMEOUTS = Timeouts(lock=5, statement=60)
BULK_TIMEOUTS = Timeouts(lock=30, statement=600)
MAX_PARAMETERS = 10_000  # in one statement. SQLite allows 32,766, and PostgreSQL 65,535.


class Database(ABC):
    """An SQLite file or a PostgreSQL database.

    Args:
        address: The file's path, or the database's URL.
    """

    def __init__(self, address: str) -> None:
        self.address, self.display_name = address, redact_credentials(address)

    @contextmanager
    def begin(self, mode: TransactionMode, timeouts: Timeouts) -> Iterator[sa.Connection]:
        """Open a transaction that is committed if the block completes.

        Args:
            mode: Whether the transaction writes, and if not, whether it needs one snapshot.
            timeouts: The limits after which `StoreUnavailableError` is raised.
        """
        with self._convert_errors(), self._begin(mode, timeouts) as connection:
            yield connection

    @contextmanager
    def _convert_errors(self) -> Iterator[None]:
        try:
            yield
        except self.error_types as error:
            message = (
                f"The store {self.display_name} cannot be used: {describe_database_error(error)}."
            )
            raise StoreUnavailableError(message) from None

    @property
    @abstractmethod
    def error_types(self) -> tuple[type[Exception], ...]:
        """The exceptions of SQLAlchemy and of the driver."""

    @property
    @abstractmethod
    def canonical_address(self) -> str:
        """An address without secrets that does not depend on the working directory."""

    @abstractmethod
    def _begin(
        self, mode: TransactionMode, timeouts: Timeouts
    ) -> AbstractContextManager[sa.Connection]: ...

    @abstractmethod
    def connect(self, create: bool) -> None:
        """Connect to whatever is at the address now, and migrate its tables.

        Args:
            create: Create an empty store if there is none. Otherwise raise `NotFoundError`.
        """

    @abstractmethod
    def insert_rows(
        self,
        connection: sa.Connection,
        table: sa.Table,
        column_names: Sequence[str],
        rows: Sequence[tuple[Any, ...]],
    ) -> None:
        """Insert `rows` of `column_names` into `table` through `connection`.

        This uses the driver's bulk path, which is three times as fast as SQLAlchemy's.
        """

    def insert_values(
        self,
        connection: sa.Connection,
        table: sa.Table,
        column_names: Sequence[str],
        rows: Sequence[tuple[Any, ...]],
        suffix: str = "",
    ) -> None:
        """Do as `insert_rows`, with many rows in each statement and the SQL `suffix` after them.

        sqlite3 releases the GIL once for each statement, and a busy server may keep it for 5 ms.
        """
        placeholder = "?" if connection.dialect.paramstyle == "qmark" else "%s"
        prefix = f"INSERT INTO {table.name} ({', '.join(column_names)}) VALUES"
        row_text = f"({', '.join([placeholder] * len(column_names))})"
        start = 0
        while remaining_count := len(rows) - start:
            # Powers of two keep the drivers' caches of statements small.
            count = 2 ** (
                min(remaining_count, MAX_PARAMETERS // len(column_names)).bit_length() - 1
            )
            statement = f"{prefix} {', '.join([row_text] * count)} {suffix}"
            values = tuple(chain.from_iterable(rows[start : start + count]))
            connection.exec_driver_sql(statement, values)
            start += count

    @abstractmethod
    def purge_deleted_rows(self, timeout: float) -> bool:
        """Remove journal copies of deleted rows. Return False if that exceeds `timeout` seconds."""

    @abstractmethod
    def close(self) -> None:
        """Close every connection."""
