"""Recognising an event that comes over HTTP after a ratings file has brought it."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from dayzero.data.event_logs import PLAIN_WEIGHT, RATED_WEIGHT
from dayzero.service.store import merges
from dayzero.service.store.pending_users import enqueue_users
from dayzero.service.store.tables import event_log
from dayzero.service.store.transaction import WriteTransaction, select_matching

if TYPE_CHECKING:
    from dayzero.service.store.event_log import EventRow


def adopt_imported_copies(
    transaction: WriteTransaction, events: Sequence[EventRow]
) -> list[EventRow]:
    """Return those of `events` that have no imported copy in `transaction`.

    Each copy becomes the event that came over HTTP, as if that had arrived before the file.
    """
    latest_time = transaction.read_setup().get("latest_imported_time", float("-inf"))
    if not (candidates := [event for event in events if event.timestamp <= latest_time]):
        return list(events)
    connection, columns = transaction.connection, event_log.c
    aliases = merges.read_aliases(connection, {event.user_id for event in candidates})
    user_ids = {merges.resolve_alias(aliases, x.user_id, x.timestamp) for x in candidates}
    is_at_same_time = columns.timestamp.in_({event.timestamp for event in candidates})
    query, copies = sa.select(event_log).where(columns.imported, is_at_same_time), defaultdict(list)
    for row in select_matching(connection, query, columns.user_id, user_ids):
        copies[row.user_id, *_get_identity(row._asdict())].append(row)
    new_events, updates = [], []
    for event in events:
        user_id = merges.resolve_alias(aliases, event.user_id, event.timestamp)
        if not (rows := copies.get((user_id, *_get_identity(event._asdict())))):
            new_events.append(event)
            continue
        row = rows.pop()
        updates.append(
            {"key": row.number, "user_id": user_id, "imported": False, "event_id": event.event_id}
            | {"request_id": event.request_id or row.request_id}
            | {"value": row.value if event.value is None else event.value}
        )
    if updates:
        connection.execute(event_log.update().where(columns.number == sa.bindparam("key")), updates)
        enqueue_users(transaction, [str(update["user_id"]) for update in updates])
    return new_events


def _get_identity(event: dict[str, Any]) -> tuple[Any, ...]:
    """Return for one event what `event_import` compares for a table of them."""
    rating, weight = event["rating"], event["event_weight"]
    if weight is None:
        weight = PLAIN_WEIGHT if rating is None else RATED_WEIGHT
    return event["item_id"], rating, event["timestamp"], event["count"] or 1, weight
