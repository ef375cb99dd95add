"""A store in an SQLite file, which may be removed or replaced while it is open."""

import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from dayzero.errors import InputError, NotFoundError
from dayzero.service.store import schema
from dayzero.service.store.database import (
    BULK_TIMEOUTS,
    REQUEST_TIMEOUTS,
    Database,
    Timeouts,
    TransactionMode,
)
from dayzero.service.store.errors import StoreUnavailableError

# A commit reaches the disk before it is acknowledged, and deleted rows are overwritten. Each commit
# is checkpointed at once, so that the main file is complete without its write-ahead log.
_PRAGMAS = "PRAGMA synchronous = FULL; PRAGMA secure_delete = ON; PRAGMA wal_autocheckpoint = 1"
_CHECKPOINT_RETRY_SECONDS = 0.01

type _Inodes = dict[Path, tuple[int, int] | None]


class SqliteDatabase(Database):
    error_types = (sa.exc.SQLAlchemyError, sqlite3.Error, OSError)

    def __init__(self, address: str) -> None:
        if "://" in (path := address.removeprefix("sqlite:///")):
            raise InputError("A store is the path of an SQLite file, or a postgresql:// URL.")
        super().__init__(address)
        self.path = Path(path).expanduser().resolve()
        self._file_paths = [Path(f"{self.path}{suffix}") for suffix in ("", "-wal", "-shm")]
        self._engine = sa.create_engine(
            "sqlite://", creator=self._open_connection, poolclass=sa.QueuePool, hide_parameters=True
        )
        # While one connection is open, SQLite keeps the same -wal and -shm files.
        self._anchor: sqlite3.Connection | None = None
        self._inodes: _Inodes = {}
        self._reconnect_lock = threading.RLock()

    @property
    def canonical_address(self) -> str:
        return str(self.path)

    def connect(self, create: bool) -> None:
        with self._reconnect_lock, self._convert_errors():
            self.close()
            if not self.path.exists():
                if not create:
                    raise NotFoundError(f"The store {self.display_name} does not exist.")
                self.path.parent.mkdir(parents=True, exist_ok=True)
                self.path.touch(0o600)  # SQLite gives the -wal and -shm files the same mode.
            with self._engine.connect() as connection:
                self._migrate(connection, create)
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            self._anchor = self._open_connection()
            self._anchor.execute("PRAGMA schema_version").close()
            self._inodes = self._read_inodes()

    def _migrate(self, connection: sa.Connection, create: bool) -> None:
        if schema.is_current(connection):
            return
        connection.exec_driver_sql(f"PRAGMA busy_timeout = {BULK_TIMEOUTS.lock * 1000:.0f}")
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        if not schema.exists(connection) and sa.inspect(connection).get_table_names():
            raise InputError(
                f"{self.display_name} holds other tables, so it is not used as a store."
            )
        schema.migrate(connection, self.display_name, create)
        connection.commit()

    def _open_connection(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            f"{self.path.as_uri()}?mode=rw",
            timeout=REQUEST_TIMEOUTS.lock,
            uri=True,
            isolation_level=None,
            check_same_thread=False,
        )
        try:
            connection.executescript(_PRAGMAS)
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    def _read_inodes(self) -> _Inodes:
        inodes: _Inodes = dict.fromkeys(self._file_paths)
        for path in self._file_paths:
            with suppress(FileNotFoundError):
                inodes[path] = (status := path.stat()).st_dev, status.st_ino
        return inodes

    def _check_inodes(self, expected: _Inodes) -> None:
        """SQLite goes on writing to a file that was unlinked, and reports success."""
        if self._read_inodes() != expected:
            raise StoreUnavailableError(
                f"The store {self.display_name} cannot be used: its file was removed or replaced."
            )

    @contextmanager
    def _check_out(self, lock_timeout: float) -> Iterator[sa.Connection]:
        with self._reconnect_lock:
            self._check_inodes(inodes := self._inodes)
            connection = self._engine.connect()
        with connection:
            if connection.info.get("lock_timeout") != lock_timeout:
                connection.exec_driver_sql(f"PRAGMA busy_timeout = {lock_timeout * 1000:.0f}")
                connection.info["lock_timeout"] = lock_timeout
            yield connection
            self._check_inodes(inodes)

    @contextmanager
    def _begin(self, mode: TransactionMode, timeouts: Timeouts) -> Iterator[sa.Connection]:
        with self._check_out(timeouts.lock) as connection:
            if mode != "read":
                # Cached pages would hide a file that was overwritten in place.
                connection.exec_driver_sql("PRAGMA shrink_memory")
                connection.exec_driver_sql("BEGIN IMMEDIATE" if mode == "write" else "BEGIN")
            yield connection
            connection.commit()

    def insert_rows(
        self,
        connection: sa.Connection,
        table: sa.Table,
        column_names: Sequence[str],
        rows: Sequence[tuple[Any, ...]],
    ) -> None:
        self.insert_values(connection, table, column_names, rows)

    def purge_deleted_rows(self, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        with self._convert_errors(), self._check_out(timeout) as connection:
            # SQLite waits for readers and writers, but not for another commit's checkpoint.
            while connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]:
                if time.monotonic() > deadline:
                    return False
                time.sleep(_CHECKPOINT_RETRY_SECONDS)
        return True

    def copy_to(self, output_path: Path) -> None:
        """Write a consistent copy, with no free pages, to the empty file `output_path`."""
        with self._convert_errors(), self._check_out(BULK_TIMEOUTS.lock) as connection:
            connection.exec_driver_sql("VACUUM INTO ?", (str(output_path),))

    def close(self) -> None:
        with self._reconnect_lock:
            self._engine.dispose()
            if self._anchor is None:
                return
            with closing(self._anchor) as anchor:
                current = self._read_inodes()
                if current != self._inodes:
                    # These describe the old file, and would corrupt another one under its name.
                    with suppress(sqlite3.Error):
                        anchor.executescript("PRAGMA wal_checkpoint(TRUNCATE)")
                    for path, inode in self._inodes.items():
                        if path != self.path and current[path] == inode:
                            path.unlink(missing_ok=True)
            self._anchor, self._inodes = None, {}
