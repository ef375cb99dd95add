"""A write to the store, and the offsets that order all writes.

Every write first locks the one row of `state`, and numbers its changes from there. So changes are
committed in the order of their numbers, and a replica that has seen number n has seen all before.
"""

import secrets
from collections.abc import Iterable, Sequence
from itertools import batched
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from dayzero.service.store.database import MAX_PARAMETERS, Database
from dayzero.service.store.tables import state, store_commits

# A replica or a cached model that is more commits behind than this is loaded afresh.
_RETAINED_COMMITS = 1_000_000
_PRUNING_INTERVAL = 1000  # commits

type _Counter = Literal[
    "last_event", "item_revision", "last_erasure", "log_revision", "config_revision", "last_merge"
]


class StoreOffsets(NamedTuple):
    """The store's counters after one commit."""

    last_event: int  # the highest event number
    item_revision: int
    last_erasure: int  # counts the erasures that deleted events or merges
    log_revision: int  # counts the imports that changed events or their interpretation
    commit_number: int
    commit_token: str
    config_revision: int = 0  # counts the changes of scenarios and experiments
    last_merge: int = 0  # counts the changes of merged users

    def is_ahead_on_users(self, other: StoreOffsets) -> bool:
        """Return whether these offsets cover an event, an erasure or a merge that `other` lacks."""
        return (
            self.last_event > other.last_event
            or self.last_erasure > other.last_erasure
            or self.last_merge > other.last_merge
        )


OFFSET_COLUMNS = [state.c[name] for name in StoreOffsets._fields]
SELECT_SETUP = sa.select(state.c.setup)
_UPDATE_STATE, _INSERT_COMMIT = state.update(), store_commits.insert()


def select_matching(
    connection: sa.Connection,
    query: sa.Select[*tuple[Any, ...]],
    column: sa.Column[Any],
    values: Iterable[Any],
) -> list[Any]:
    """Return the rows of `query` at `connection` whose `column` is among any number of `values`."""
    batches = batched(values, MAX_PARAMETERS, strict=False)
    queries = (query.where(column.in_(batch)) for batch in batches)
    return [row for query in queries for row in connection.execute(query)]


class WriteTransaction:
    """The holder of the store's write lock.

    Args:
        database: The database of `connection`.
        connection: A transaction that has locked the row of `state`.
        offsets: The values in that row.
    """

    def __init__(
        self, database: Database, connection: sa.Connection, offsets: StoreOffsets
    ) -> None:
        self._database, self.connection = database, connection
        self.initial_offsets = self.offsets = offsets

    def increment(self, counter: _Counter, amount: int = 1) -> int:
        """Add `amount` to the offset named `counter`, and return its new value."""
        value: int = getattr(self.offsets, counter) + amount
        self.offsets = self.offsets._replace(**{counter: value})  # type: ignore[arg-type]
        return value

    def read_setup(self) -> dict[str, Any]:
        """Return the column types, the input options, the scorer and the last import's digests."""
        return dict(self.connection.execute(SELECT_SETUP).scalar_one())

    def update_setup(self, **changes: Any) -> None:
        """Set the keys of the setup in `changes`. A value of None removes its key."""
        setup = self.read_setup() | changes
        setup = {key: value for key, value in setup.items() if value is not None}
        self.connection.execute(_UPDATE_STATE, {"setup": setup})

    def insert_rows(
        self, table: sa.Table, column_names: Sequence[str], rows: Sequence[tuple[Any, ...]]
    ) -> None:
        """Insert `rows` into `table`. Their values are in the order of `column_names`."""
        if rows:
            self._database.insert_rows(self.connection, table, column_names, rows)

    def upsert_rows(
        self, table: sa.Table, rows: Sequence[tuple[Any, ...]], assignments: str
    ) -> None:
        """Insert whole rows, or update the stored rows that have their primary keys.

        Args:
            table: The table.
            rows: The rows, whose keys are distinct.
            assignments: The SQL after `DO UPDATE SET`, in which the new row is `excluded`.
        """
        key = ", ".join(table.primary_key.columns.keys())
        suffix = f"ON CONFLICT ({key}) DO UPDATE SET {assignments}"
        self._database.insert_values(self.connection, table, table.columns.keys(), rows, suffix)

    def delete_matching(self, column: sa.Column[Any], values: Iterable[Any]) -> int:
        """Delete the rows whose `column` has one of `values`, and return their count."""
        batches = batched(values, MAX_PARAMETERS, strict=False)
        statements = (column.table.delete().where(column.in_(batch)) for batch in batches)
        return sum(self.connection.execute(statement).rowcount for statement in statements)

    def record_commit(self) -> None:
        """Store the offsets under a new commit number and token."""
        number, token = self.offsets.commit_number + 1, secrets.token_hex(8)
        self.offsets = self.offsets._replace(commit_number=number, commit_token=token)
        self.connection.execute(_UPDATE_STATE, self.offsets._asdict())
        self.connection.execute(_INSERT_COMMIT, {"number": number, "token": token})
        if number % _PRUNING_INTERVAL == 0:
            is_expired = store_commits.c.number < number - _RETAINED_COMMITS
            self.connection.execute(store_commits.delete().where(is_expired))
