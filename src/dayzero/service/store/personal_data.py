"""Every table that names a user: reading one user's rows, and deleting them."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from dayzero.service.store import merges, tables
from dayzero.service.store.experiments import read_experiments
from dayzero.service.store.pending_users import enqueue_users
from dayzero.service.store.tables import event_log, experiment_users, impression_log, user_merges
from dayzero.service.store.transaction import WriteTransaction, select_matching

_USER_TABLES = [table for table in tables.metadata.tables.values() if "user_id" in table.c]


class Deletion(NamedTuple):
    event_ids: set[str]
    affects_replicas: bool  # which hold events and merges in memory


class UserPage(NamedTuple):
    """Some of a user's rows, oldest first, and how many there are in all."""

    rows: Sequence[Any]
    total: int


def read_user_ids(connection: sa.Connection) -> set[str]:
    """Return every id of a user at `connection`, aliases included."""
    columns = [user_merges.c.source_id, *(table.c.user_id for table in _USER_TABLES)]
    queries = (sa.select(column).where(column.is_not(None)).distinct() for column in columns)
    return {user_id for query in queries for user_id in connection.scalars(query)}


def read_learned_items(connection: sa.Connection, user_id: str) -> dict[str, set[str]]:
    """Return the items of `user_id` at `connection`, by each id that a model may know them by."""
    aliases, columns = merges.read_aliases(connection, [user_id]), event_log.c
    owner_ids = [user_id, *(owner_id for _, owner_id in aliases.get(user_id, ()))]
    query = sa.select(columns.user_id, columns.merged_from, columns.item_id).distinct()
    item_ids: dict[str, set[str]] = {user_id: set()}
    for *ids, item_id in connection.execute(query.where(columns.user_id.in_(owner_ids))):
        for learned_id in filter(None, ids):
            item_ids.setdefault(learned_id, set()).add(item_id)
    return item_ids


def read_user_page(
    connection: sa.Connection, table: sa.Table, user_id: str, offset: int, limit: int
) -> UserPage:
    """Return a page of a user's events or lists.

    Args:
        connection: A snapshot of the store.
        table: `event_log` or `impression_log`.
        user_id: The user.
        offset: The number of rows to skip.
        limit: The most rows to return.
    """
    is_match = table.c.user_id == user_id
    time_column = table.c.timestamp if table is event_log else table.c.shown_at
    query = sa.select(table).where(is_match).order_by(time_column.nulls_first(), *table.primary_key)
    rows = connection.execute(query.offset(offset).limit(limit)).all()
    count_query = sa.select(sa.func.count()).where(is_match)
    return UserPage(rows, connection.execute(count_query).scalar_one())


def read_exposures(connection: sa.Connection, user_id: str) -> list[dict[str, Any]]:
    """Return the name, run, variant and first exposure of `user_id`'s runs at `connection`."""
    columns, experiments = experiment_users.c, read_experiments(connection)
    query = sa.select(columns.experiment_id, columns.variant, columns.exposed_at)
    rows = connection.execute(query.where(columns.user_id == user_id, columns.requests > 0))
    return [
        {"name": experiments[key].name, "run": experiments[key].run}
        | {"variant": variant, "exposed_at": exposed_at}
        for key, variant, exposed_at in sorted(map(tuple, rows))
    ]


def delete_users(transaction: WriteTransaction, user_ids: Collection[str]) -> Deletion:
    """Delete the rows of `user_ids` in `transaction`. Of an alias, those that came under it."""
    connection = transaction.connection
    query = sa.select(event_log.c.event_id)
    event_ids = [
        row[0] for row in select_matching(connection, query, event_log.c.user_id, user_ids)
    ]
    counts = {x: transaction.delete_matching(x.c.user_id, user_ids) for x in _USER_TABLES}
    aliases = merges.read_aliases(connection, user_ids)
    for source_id, user_id in {(x, merge[1]) for x in aliases for merge in aliases[x]}:
        event_ids += _delete_alias(transaction, source_id, user_id)
    return Deletion(set(filter(None, event_ids)), bool(event_ids or aliases or counts[user_merges]))


def _delete_alias(transaction: WriteTransaction, source_id: str, user_id: str) -> Sequence[Any]:
    """Return the event_id of each deleted event. The user keeps their variants."""
    connection = transaction.connection
    event_deletion, impression_deletion = (
        table.delete().where(table.c.user_id == user_id, table.c.merged_from == source_id)
        for table in (event_log, impression_log)
    )
    connection.execute(impression_deletion)
    columns = user_merges.c
    latest = sa.select(columns.variants).where(columns.user_id == user_id)
    variants = connection.scalar(latest.order_by(columns.number.desc()).limit(1))
    # The new number makes every replica read the user's history again.
    values = {
        "source_id": None,
        "number": transaction.increment("last_merge"),
        "variants": variants,
    }
    is_match = columns.source_id == source_id, columns.user_id == user_id
    connection.execute(user_merges.update().where(*is_match).values(values))
    transaction.delete_matching(tables.pending_users.c.user_id, [user_id])
    enqueue_users(transaction, [user_id])
    return connection.scalars(event_deletion.returning(event_log.c.event_id)).all()
