"""The queue of users whose events must be attributed again.

A write that could change a user's attribution adds the user in the same transaction.
"""

from collections.abc import Collection

import sqlalchemy as sa

from dayzero.service.store.tables import (
    attributions,
    experiment_outcomes,
    pending_users,
    user_merges,
)
from dayzero.service.store.transaction import WriteTransaction, select_matching

_WAS_SHOWN_LIST = """
    request_id IS NOT NULL
    OR EXISTS (SELECT 1 FROM dayzero_impression_log other WHERE other.user_id = event_log.user_id)
    OR EXISTS (SELECT 1 FROM dayzero_experiment_users other WHERE other.user_id = event_log.user_id)
    OR EXISTS (SELECT 1 FROM dayzero_attributions other WHERE other.user_id = event_log.user_id)
"""
_ENQUEUE_EVENT_USERS = sa.text(
    f"""
    INSERT INTO dayzero_pending_users (commit_number, user_id, since)
    SELECT :commit_number, user_id, min(occurred_at) FROM event_log
    WHERE number > :after AND number <= :last_event
        AND (occurred_at >= :since OR request_id IS NOT NULL) AND ({_WAS_SHOWN_LIST})
    GROUP BY user_id
    ON CONFLICT DO NOTHING
    """
)


def enqueue_event_users(transaction: WriteTransaction, after: int, since: float = 0) -> None:
    """Add the users of recent events, unless they were never shown a list.

    Args:
        transaction: The open write.
        after: Only events with a higher number count.
        since: Only events from this Unix time count, and those that name a list.
    """
    offsets = transaction.offsets
    if after < offsets.last_event:
        bounds = {"after": after, "last_event": offsets.last_event, "since": since}
        parameters = {"commit_number": offsets.commit_number + 1, **bounds}
        transaction.connection.execute(_ENQUEUE_EVENT_USERS, parameters)


def enqueue_users(transaction: WriteTransaction, user_ids: Collection[str]) -> None:
    """Add `user_ids` in `transaction`, for all of their events."""
    rows = [(transaction.offsets.commit_number + 1, user_id, 0.0) for user_id in set(user_ids)]
    transaction.upsert_rows(pending_users, rows, "since = 0")


def enqueue_converted_users(transaction: WriteTransaction, user_ids: Collection[str]) -> None:
    """Add those of `user_ids` who have a click or a purchase that counts, in `transaction`."""
    connection, merges = transaction.connection, user_merges.c
    # A user may have been merged since the caller read the ids.
    targets = select_matching(connection, sa.select(merges.user_id), merges.source_id, user_ids)
    ids = {*user_ids, *(row.user_id for row in targets)}
    for column in (attributions.c.user_id, experiment_outcomes.c.user_id):
        rows = select_matching(connection, sa.select(column).distinct(), column, ids)
        enqueue_users(transaction, [row.user_id for row in rows])
