"""A store in a PostgreSQL database, which may be shared, pooled or configured in any way.

No setting outlives a transaction and no statement is prepared, since PgBouncer in transaction mode
gives each transaction another server connection.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg import sql

from dayzero.readers.formats.databases import create_postgres_engine
from dayzero.service.store import schema
from dayzero.service.store.database import (
    BULK_TIMEOUTS,
    REQUEST_TIMEOUTS,
    Database,
    Timeouts,
    TransactionMode,
)
from dayzero.service.store.tables import VERSION_TABLE

_MIGRATION_LOCK_KEY = 0x6461797A  # arbitrary, and equal in every replica
_PRIVATE_SCHEMA = "dayzero"  # used if the default schema has a relation with one of our names
# The idle timeout releases the lock of a replica that froze in the middle of a write.
_CONFIGURE_TRANSACTION = sa.text(
    """
    SELECT set_config('lock_timeout', :lock_ms, true),
        set_config('statement_timeout', :statement_ms, true),
        set_config('idle_in_transaction_session_timeout', :idle_ms, true),
        set_config('search_path', coalesce(:schema, current_setting('search_path')), true),
        set_config(
            'synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), true
        )
    """
)


class _TimedConnection(psycopg.Connection[Any]):
    """A frozen server enforces no timeout of its own, and its host still answers TCP keepalives."""

    response_timeout = REQUEST_TIMEOUTS.statement

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        try:
            return super().wait(gen, interval, timeout or self.response_timeout)
        except psycopg.OperationalError:
            if self.info.transaction_status == psycopg.pq.TransactionStatus.ACTIVE:
                self.close()
            raise


def _open_connection(_dialect: Any, _record: Any, arguments: Any, options: Any) -> _TimedConnection:
    options = options | {"connect_timeout": int(REQUEST_TIMEOUTS.lock), "prepare_threshold": None}
    return _TimedConnection.connect(*arguments, **options)


class PostgresDatabase(Database):
    error_types = (sa.exc.SQLAlchemyError, psycopg.Error)

    def __init__(self, address: str) -> None:
        super().__init__(address)
        self._engine = create_postgres_engine(address)
        self._schema: str | None = None
        sa.event.listen(self._engine, "do_connect", _open_connection)

    @property
    def canonical_address(self) -> str:
        return self.display_name

    def connect(self, create: bool) -> None:
        self.close()
        with self.begin("read", REQUEST_TIMEOUTS) as connection:
            if sa.inspect(connection).has_table(VERSION_TABLE, _PRIVATE_SCHEMA):
                self._use_private_schema(connection)
            if schema.is_current(connection):
                return
        with self.begin("write", BULK_TIMEOUTS) as connection:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK_KEY)))
            if create and not schema.exists(connection) and schema.has_name_conflict(connection):
                connection.execute(sa.schema.CreateSchema(_PRIVATE_SCHEMA, if_not_exists=True))
                self._use_private_schema(connection)
            schema.migrate(connection, self.display_name, create)

    def _use_private_schema(self, connection: sa.Connection) -> None:
        self._schema = _PRIVATE_SCHEMA
        connection.execute(sa.select(sa.func.set_config("search_path", self._schema, True)))

    @contextmanager
    def _begin(self, mode: TransactionMode, timeouts: Timeouts) -> Iterator[sa.Connection]:
        # Writers queue on one row. Above read committed, all but the first would fail on it.
        isolation_level = "REPEATABLE READ" if mode == "snapshot" else "READ COMMITTED"
        settings = {
            "lock_ms": f"{timeouts.lock * 1000:.0f}",
            "statement_ms": f"{timeouts.statement * 1000:.0f}",
            "idle_ms": f"{timeouts.statement * 1000 * (mode == 'write'):.0f}",
            "schema": self._schema,
        }
        with self._engine.connect() as connection:
            driver_connection: Any = connection.connection.driver_connection
            connection.execution_options(isolation_level=isolation_level)
            connection.execute(_CONFIGURE_TRANSACTION, settings)
            driver_connection.response_timeout = timeouts.statement
            try:
                yield connection
                connection.commit()
            finally:
                driver_connection.response_timeout = REQUEST_TIMEOUTS.statement

    def insert_rows(
        self,
        connection: sa.Connection,
        table: sa.Table,
        column_names: Sequence[str],
        rows: Sequence[tuple[Any, ...]],
    ) -> None:
        names = sql.SQL(", ").join(map(sql.Identifier, column_names))
        statement = sql.SQL("COPY {} ({}) FROM STDIN").format(sql.Identifier(table.name), names)
        driver_connection: Any = connection.connection.driver_connection
        try:
            with driver_connection.cursor() as cursor, cursor.copy(statement) as copy:
                for row in rows:
                    copy.write_row(row)
        except psycopg.OperationalError:
            connection.invalidate()  # SQLAlchemy did not see the failure.
            raise

    def purge_deleted_rows(self, timeout: float) -> bool:
        """Ignore `timeout`: dead rows stay until the server vacuums, on its own schedule."""
        return True

    def close(self) -> None:
        self._engine.dispose()
