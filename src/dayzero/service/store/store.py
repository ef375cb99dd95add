"""Opening the store, reading it, and noticing that it has been replaced."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple

import sqlalchemy as sa

from dayzero.data.catalogue import Catalogue
from dayzero.errors import InputError
from dayzero.readers.formats.databases import is_postgres_url
from dayzero.service.store import items
from dayzero.service.store.cells import ColumnTypes, build_catalogue
from dayzero.service.store.database import BULK_TIMEOUTS, REPORT_TIMEOUTS, Database, Timeouts
from dayzero.service.store.errors import StoreReplacedError, StoreUnavailableError
from dayzero.service.store.sqlite import SqliteDatabase
from dayzero.service.store.tables import item_rows, state, store_commits
from dayzero.service.store.transaction import (
    OFFSET_COLUMNS,
    SELECT_SETUP,
    StoreOffsets,
    WriteTransaction,
)

_COMMIT_TOKEN = sa.select(store_commits.c.token).where(
    store_commits.c.number == sa.bindparam("known_number")
)
_SELECT_OFFSETS = sa.select(*OFFSET_COLUMNS, _COMMIT_TOKEN.scalar_subquery())
# Unlike SELECT FOR UPDATE, this also fails on a read-only SQLite file.
_LOCK_STATE = state.update().values(last_event=state.c.last_event)
_ITEMS_TIMEOUT = 60  # seconds for the one statement that may read the whole catalogue


class StoredItems(NamedTuple):
    """Items with their HTTP changes applied, as of the commit of `offsets`."""

    catalogue: Catalogue
    removed_ids: set[str]
    offsets: StoreOffsets


class Store:
    """A connection to one store, which refuses to go on if that store's history is rewritten.

    Args:
        address: The path of an SQLite file, or a PostgreSQL URL.
        create: Create an empty store if there is none. Otherwise raise `NotFoundError`.
        timeouts: The limits on each wait for the database.
    """

    def __init__(
        self, address: str, create: bool = False, timeouts: Timeouts = BULK_TIMEOUTS
    ) -> None:
        self.database, self.timeouts = _select_database(address), timeouts
        self._offsets_lock = threading.Lock()
        try:
            self.database.connect(create)
            with self.read() as connection:
                row = connection.execute(sa.select(state.c.name, *OFFSET_COLUMNS)).first()
            if row is None:
                raise StoreUnavailableError(f"The store {self.display_name} is being restored.")
        except InputError:
            self.close()
            raise
        self.name: str = row[0]
        self._latest_offsets = StoreOffsets(*row[1:])

    @property
    def display_name(self) -> str:
        return self.database.display_name

    def read(self, snapshot: bool = False) -> AbstractContextManager[sa.Connection]:
        """Open a read. With `snapshot`, all its statements see one committed state."""
        return self.database.begin("snapshot" if snapshot else "read", self.timeouts)

    def read_report(self) -> AbstractContextManager[sa.Connection]:
        """Open a snapshot for statements that may scan millions of rows."""
        return self.database.begin("snapshot", REPORT_TIMEOUTS)

    @contextmanager
    def write(self) -> Iterator[WriteTransaction]:
        """Open a write. All that the block writes is stored, or none of it."""
        with self.database.begin("write", self.timeouts) as connection:
            connection.execute(_LOCK_STATE)
            transaction = WriteTransaction(self.database, connection, self._verify(connection))
            yield transaction
            transaction.record_commit()
        self._remember(transaction.offsets)

    def check_writable(self, timeouts: Timeouts) -> None:
        """Take the write lock within `timeouts`, or raise `StoreUnavailableError`."""
        with self.database.begin("write", timeouts) as connection:
            connection.execute(_LOCK_STATE)
            self._verify(connection)

    def read_offsets(self) -> StoreOffsets:
        """Return the offsets of the latest commit."""
        with self.read(snapshot=True) as connection:
            return self._verify(connection)

    def contains_commit(self, offsets: StoreOffsets) -> bool:
        """Return whether the store's state descends from the commit of `offsets`."""
        with self.read() as connection:
            token = connection.scalar(_COMMIT_TOKEN, {"known_number": offsets.commit_number})
        return bool(token == offsets.commit_token)

    def read_setup(self) -> dict[str, Any]:
        """Return the setup, which is empty until the first import."""
        with self.read() as connection:
            return dict(connection.execute(SELECT_SETUP).scalar_one())

    def read_items(self, after: int = 0, types: ColumnTypes | None = None) -> StoredItems:
        """Return the items that changed.

        Args:
            after: The item revision that the caller has.
            types: The caller's column types. If one has changed or gone, all items are returned.
        """
        timeouts = self.timeouts._replace(statement=max(self.timeouts.statement, _ITEMS_TIMEOUT))
        with self.database.begin("snapshot", timeouts) as connection:
            offsets = self._verify(connection)
            stored_types = dict(connection.execute(SELECT_SETUP).scalar_one()["types"])
            if types and not types.items() <= stored_types.items():
                after = 0
            records = items.read_records(connection, item_rows.c.revision > after)
        catalogue = build_catalogue([record.cells for record in records.values()], stored_types)
        removed_ids = {item_id for item_id, record in records.items() if record.is_removed}
        return StoredItems(catalogue, removed_ids, offsets)

    def close(self) -> None:
        self.database.close()

    def _verify(self, connection: sa.Connection) -> StoreOffsets:
        """Return the offsets. This must be the first read of a snapshot transaction."""
        known = self._latest_offsets
        row = connection.execute(_SELECT_OFFSETS, {"known_number": known.commit_number}).first()
        if row is None or row[-1] != known.commit_token:
            raise StoreReplacedError(
                f"The store {self.display_name} was restored or replaced, and is being reloaded."
            )
        self._remember(offsets := StoreOffsets(*row[:-1]))
        return offsets

    def _remember(self, offsets: StoreOffsets) -> None:
        with self._offsets_lock:
            if offsets.commit_number > self._latest_offsets.commit_number:
                self._latest_offsets = offsets


def _select_database(address: str) -> Database:
    if not is_postgres_url(address):
        return SqliteDatabase(address)
    try:
        from dayzero.service.store.postgres import PostgresDatabase
    except ImportError:
        raise InputError("PostgreSQL needs psycopg: install dayzero's `postgres` extra.") from None
    return PostgresDatabase(address)
