"""Backups. A backup is an SQLite store, so it also moves a store between SQLite and PostgreSQL."""

import shutil
import sqlite3
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa

from dayzero.errors import InputError, NotFoundError
from dayzero.runtime.files import write_atomically
from dayzero.service.store import erasures, tables
from dayzero.service.store.event_log import CHUNK_SIZE
from dayzero.service.store.sqlite import SqliteDatabase
from dayzero.service.store.store import Store
from dayzero.service.store.transaction import OFFSET_COLUMNS, StoreOffsets, WriteTransaction

_DATA_TABLES = [
    table
    for table in tables.metadata.tables.values()
    if table not in (tables.state, tables.store_commits)
]


class RestoreCounts(NamedTuple):
    items: int
    events: int
    erased_users: int  # who were in the backup, and were left out


def write_backup(store: Store, output_path: Path) -> None:
    """Write one committed state of `store` to `output_path`, without blocking its writers."""
    database = store.database
    if output_path.with_name(f"{output_path.name}-wal").exists() or (
        isinstance(database, SqliteDatabase) and output_path.resolve() == database.path
    ):
        raise InputError(f"{output_path} is a store in use, so it is not overwritten.")
    with write_atomically(output_path, private=True) as partial_path:
        if isinstance(database, SqliteDatabase):
            database.copy_to(partial_path)
        else:
            with (
                closing(Store(str(partial_path), create=True)) as copy,
                copy.write() as transaction,
            ):
                _copy_tables(store, transaction)


def restore_backup(
    backup_path: Path, address: str, erasure_sources: Sequence[str] = (), force: bool = False
) -> RestoreCounts:
    """Replace the contents of a store, in one transaction. Its replicas then reload.

    Args:
        backup_path: A file that `write_backup` wrote.
        address: The store, which is created if it does not exist. Its erasures are kept.
        erasure_sources: Other stores or backups, whose erasures are applied too.
        force: Replace a store that holds items.
    """
    logs = []
    for source in erasure_sources:
        with closing(Store(source)) as newer, newer.read(snapshot=True) as connection:
            logs.append(erasures.read_erasure_log(connection))
    with _open_backup(backup_path) as backup, closing(Store(address, create=True)) as store:
        with store.write() as transaction:
            if _count_rows(transaction, tables.item_rows) and not force:
                raise InputError(
                    f"The store {store.display_name} is not empty, and a restore discards all "
                    "that it got since the backup. Give --force to do so."
                )
            logs.append(erasures.read_erasure_log(transaction.connection))
            _copy_tables(backup, transaction)
            erased_count = sum(erasures.replay_erasures(transaction, log) for log in logs)
            counts = [_count_rows(transaction, x) for x in (tables.item_rows, tables.event_log)]
        store.database.purge_deleted_rows(store.timeouts.lock)
    return RestoreCounts(counts[0], counts[1], erased_count)


@contextmanager
def _open_backup(path: Path) -> Iterator[Store]:
    """Open a temporary copy, since opening a store may migrate it."""
    if not path.is_file():
        raise InputError(f"{path}: there is no such file.")
    with tempfile.TemporaryDirectory() as directory:
        copy_path = Path(directory, "backup.sqlite")
        shutil.copyfile(path, copy_path)
        with suppress(FileNotFoundError):  # as beside the file of a service that was killed
            shutil.copyfile(f"{path}-wal", f"{copy_path}-wal")
        try:
            with closing(sqlite3.connect(copy_path)) as connection:
                (finding,) = connection.execute("PRAGMA quick_check(1)").fetchone()
        except sqlite3.Error as error:
            finding = str(error)
        if finding != "ok":
            raise InputError(f"{path} is not a complete backup: {finding}.")
        try:
            backup = Store(str(copy_path))
        except NotFoundError:
            raise InputError(f"{path} is not a backup of a dayzero store.") from None
        except InputError as error:
            raise InputError(str(error).replace(str(copy_path), str(path))) from None
        with closing(backup):
            yield backup


def _copy_tables(source: Store, transaction: WriteTransaction) -> None:
    """The commit tokens are not copied, so every replica reloads and no cached model is reused."""
    for table in (*_DATA_TABLES, tables.store_commits):
        transaction.connection.execute(table.delete())
    with source.read(snapshot=True) as connection:
        columns = tables.state.c.name, tables.state.c.setup, *OFFSET_COLUMNS
        name, setup, *offsets = connection.execute(sa.select(*columns)).one()
        for table in _DATA_TABLES:
            query = sa.select(table).execution_options(yield_per=CHUNK_SIZE)
            for rows in connection.execute(query).partitions():
                transaction.insert_rows(table, table.columns.keys(), list(map(tuple, rows)))
    transaction.connection.execute(tables.state.update(), {"name": name, "setup": setup})
    transaction.offsets = StoreOffsets(*offsets)


def _count_rows(transaction: WriteTransaction, table: sa.Table) -> int:
    query = sa.select(sa.func.count()).select_from(table)
    return transaction.connection.execute(query).scalar_one()
