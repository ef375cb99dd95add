"""Reading and appending to the store's event log."""

import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
import sqlalchemy as sa

from dayzero.data.event_logs import COLUMNS, NUMERIC_COLUMNS
from dayzero.service.store import erasures, merges
from dayzero.service.store.imported_copies import adopt_imported_copies
from dayzero.service.store.pending_users import enqueue_event_users
from dayzero.service.store.store import Store
from dayzero.service.store.tables import event_log
from dayzero.service.store.transaction import WriteTransaction, select_matching

CHUNK_SIZE = 50_000  # events in one statement, which then stays far below its timeout
FILE_COLUMNS = (*COLUMNS, "request_id", "value")
_SOURCE_COLUMNS = (*FILE_COLUMNS, "imported", "merged_from")
_ARROW_TYPES = {
    name: pa.float64() if name in (*NUMERIC_COLUMNS, "value") else pa.string()
    for name in _SOURCE_COLUMNS
} | {"imported": pa.bool_()}
_TIMESTAMP_INDEX = COLUMNS.index("timestamp")
_SELECT_USER_EVENTS = (
    sa.select(*(event_log.c[name] for name in ("item_id", "event", *NUMERIC_COLUMNS)))
    .where(event_log.c.user_id == sa.bindparam("user_id"))
    .order_by(event_log.c.timestamp.nulls_first(), event_log.c.number)
)


class EventRow(NamedTuple):
    """An event from a request. Its first fields are `FILE_COLUMNS`."""

    user_id: str
    item_id: str
    rating: float | None
    timestamp: float
    count: float | None  # type: ignore[assignment]
    event: str | None
    event_weight: float | None
    request_id: str | None
    value: float | None
    event_id: str | None


class AppendResult(NamedTuple):
    activity: list[tuple[str, str | None]]  # the user_id and the type of each stored event
    repeated_count: int


def read_events(
    store: Store, last_event: int, with_source: bool = False, after: int = 0
) -> pd.DataFrame:
    """Return the log with all of `event_logs.COLUMNS`, indexed by event number.

    Args:
        store: The store.
        last_event: The highest event number to return.
        with_source: Add the rest of `FILE_COLUMNS`, and `imported` and `merged_from`.
        after: The highest event number to leave out.
    """
    names = _SOURCE_COLUMNS if with_source else COLUMNS
    query = sa.select(event_log.c.number, *(event_log.c[name] for name in names))
    chunks = _select_chunks(store, query.order_by(event_log.c.number), after, last_event)
    return pd.concat([_build_frame(rows, names) for rows in chunks] or [_build_frame([], names)])


def _build_frame(rows: Sequence[Any], names: Sequence[str]) -> pd.DataFrame:
    """Return `rows`, each an event number followed by the columns `names`, as a table."""
    numbers, *columns = zip(*rows, strict=True) if rows else [()] * (1 + len(names))
    table = {}
    for name, values in zip(names, columns, strict=True):
        array = pa.array(values, _ARROW_TYPES[name])
        table[name] = pd.array(array, "str") if array.type == pa.string() else array.to_numpy(False)
    return pd.DataFrame(table, pd.Index(numbers, dtype="int64"), copy=False)


def _select_chunks(
    store: Store, query: sa.Select[Any], after: int, last_event: int
) -> Iterator[Sequence[Any]]:
    """Each chunk has its own transaction, since a long one would hold back SQLite's checkpoints."""
    for first in range(after + 1, last_event + 1, CHUNK_SIZE):
        last = min(first + CHUNK_SIZE - 1, last_event)
        with store.read() as connection:
            rows = connection.execute(query.where(event_log.c.number.between(first, last))).all()
        if rows:
            yield rows


def read_user_events(store: Store, user_id: str) -> Sequence[Any]:
    """Return item_id, event and `NUMERIC_COLUMNS` of `user_id`'s rows in `store`, oldest first."""
    with store.read() as connection:
        return connection.execute(_SELECT_USER_EVENTS, {"user_id": user_id}).all()


def read_activity(store: Store, after: int, last_event: int) -> list[tuple[str, str | None]]:
    """Return the user_id and type of the events of `store` above `after`, up to `last_event`."""
    query = sa.select(event_log.c.user_id, event_log.c.event).distinct()
    return [pair for rows in _select_chunks(store, query, after, last_event) for pair in rows]


def count_http_events(store: Store, after: int) -> int:
    """Return how many events of `store` above the number `after` came over HTTP."""
    query = sa.select(sa.func.count()).where(event_log.c.number > after, ~event_log.c.imported)
    with store.read() as connection:
        return connection.execute(query).scalar_one()


def append_events(transaction: WriteTransaction, events: Sequence[EventRow]) -> AppendResult:
    """Store `events` in `transaction`, except those it has and an erased user's past."""
    event_ids = {event.event_id for event in events if event.event_id}
    column = event_log.c.event_id
    query = sa.select(column).where(column.is_not(None))  # the condition of the partial index
    seen_ids = {row[0] for row in select_matching(transaction.connection, query, column, event_ids)}
    erased_ids = erasures.find_erased_event_ids(transaction, event_ids - seen_ids)
    erased_at = erasures.find_erasure_times(transaction, {event.user_id for event in events})
    stored, repeated_count = [], 0
    for event in events:
        if event.event_id in seen_ids:
            repeated_count += 1
        elif event.event_id not in erased_ids and (
            event.user_id not in erased_at or event.timestamp > erased_at[event.user_id]
        ):
            stored.append(event)
            if event.event_id:
                seen_ids.add(event.event_id)
    new_events = adopt_imported_copies(transaction, stored)
    user_ids = insert_events(transaction, EventRow._fields, new_events)
    enqueue_event_users(transaction, transaction.initial_offsets.last_event)
    activity = [(user_id, event.event) for user_id, event in zip(user_ids, new_events, strict=True)]
    return AppendResult(activity, repeated_count + len(stored) - len(new_events))


def insert_events(
    transaction: WriteTransaction, column_names: Sequence[str], rows: Sequence[tuple[Any, ...]]
) -> list[str]:
    """Insert events under the next event numbers, and return the user that each now belongs to.

    `occurred_at` orders an event among the lists. It is the end of the second for a timestamp with
    no fraction, and never later than the event's arrival.

    Args:
        transaction: The open write.
        column_names: The rows' columns, which start with `FILE_COLUMNS`.
        rows: The events. One under an alias goes to the user whom that named at its time.
    """
    user_ids = {row[0] for row in rows} if transaction.offsets.last_merge else ()
    aliases, now, new_rows = merges.read_aliases(transaction.connection, user_ids), time.time(), []
    for number, row in enumerate(rows, transaction.offsets.last_event + 1):
        user_id, occurred_at, merged_from = row[0], row[_TIMESTAMP_INDEX], None
        if occurred_at is not None:
            occurred_at = min(occurred_at + (0 if occurred_at % 1 else 0.999), now)
        if user_id in aliases:
            user_id, merged_from = merges.resolve_alias(aliases, user_id, occurred_at), user_id
        new_rows.append((user_id, *row[1:], number, occurred_at, merged_from))
    names = (*column_names, "number", "occurred_at", "merged_from")
    transaction.insert_rows(event_log, names, new_rows)
    transaction.increment("last_event", len(rows))
    return [str(row[0]) for row in new_rows]
