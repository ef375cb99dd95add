"""Merging a visitor into a user, as at a login.

The visitor's rows move to the user and keep the visitor's id in `merged_from`. That id is an alias
from then on, so later requests and imports under it reach the user too.
"""

import json
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from dayzero.service.store import tables
from dayzero.service.store.experiments import IS_RUNNING, read_experiments
from dayzero.service.store.pending_users import enqueue_users
from dayzero.service.store.tables import experiment_users, user_merges
from dayzero.service.store.transaction import WriteTransaction, select_matching

# For each alias, the time and the user of each merge, oldest first.
type Aliases = Mapping[str, Sequence[tuple[float, str]]]


class MergeCounts(NamedTuple):
    user_id: str  # the user who has the rows now
    events: int
    impressions: int


def read_aliases(connection: sa.Connection, ids: Iterable[str]) -> Aliases:
    """Return the merges at `connection` of those `ids` that are aliases."""
    columns, aliases = user_merges.c, defaultdict(list)
    query = sa.select(columns.merged_at, columns.user_id, columns.source_id)
    for merged_at, user_id, source_id in sorted(
        map(tuple, select_matching(connection, query, columns.source_id, ids))
    ):
        aliases[source_id].append((merged_at, user_id))
    return dict(aliases)


def read_source_ids(connection: sa.Connection, user_id: str) -> list[str]:
    """Return the ids that were merged into `user_id` at `connection`."""
    column = user_merges.c.source_id
    query = sa.select(column).where(user_merges.c.user_id == user_id)
    return sorted(set(filter(None, connection.scalars(query))))


def resolve_alias(aliases: Aliases, user_id: str, timestamp: float | None = None) -> str:
    """Return the user whom an id names.

    Args:
        aliases: The result of `read_aliases`.
        user_id: The id. On a shared device it may have been merged into several users in turn.
        timestamp: The Unix time in question, or None for the present.
    """
    if not (merges := aliases.get(user_id)):
        return user_id
    earlier = (x for merged_at, x in merges[::-1] if timestamp is None or merged_at <= timestamp)
    return next(earlier, merges[0][1])


def merge_users(transaction: WriteTransaction, source_id: str, user_id: str) -> MergeCounts:
    """Move all that is stored of a visitor to a user. A second call changes nothing.

    Args:
        transaction: The open write.
        source_id: The visitor.
        user_id: The user, or an alias of theirs.
    """
    connection = transaction.connection
    aliases = read_aliases(connection, [source_id, user_id])
    user_id, previous_id = resolve_alias(aliases, user_id), resolve_alias(aliases, source_id)
    if previous_id == user_id:
        return MergeCounts(user_id, 0, 0)
    counts = []
    for table in (tables.event_log, tables.impression_log):
        values = {
            "user_id": user_id,
            "merged_from": sa.func.coalesce(table.c.merged_from, source_id),
        }
        statement = table.update().where(table.c.user_id == source_id).values(values)
        counts.append(connection.execute(statement).rowcount)
    statement = tables.attributions.update().where(tables.attributions.c.user_id == source_id)
    connection.execute(statement.values(user_id=user_id))
    transaction.delete_matching(tables.experiment_outcomes.c.user_id, [source_id, user_id])
    transaction.delete_matching(tables.pending_users.c.user_id, [source_id, user_id])
    enqueue_users(transaction, [user_id])

    variants = _merge_exposures(transaction, source_id, user_id, previous_id)
    number = transaction.increment("last_merge")
    row = {"number": number, "user_id": user_id, "variants": json.dumps(variants)}
    # An alias names its user directly, so that no chain has to be followed.
    connection.execute(user_merges.update().where(user_merges.c.user_id == source_id).values(row))
    connection.execute(
        user_merges.insert().values(source_id=source_id, merged_at=time.time(), **row)
    )
    return MergeCounts(user_id, *counts)


def _merge_exposures(
    transaction: WriteTransaction, source_id: str, user_id: str, previous_id: str
) -> dict[int, str]:
    """Keep the variant that either id saw first, and return it for each running experiment.

    `previous_id` is the user whom `source_id` has named so far, usually itself.
    """
    connection, column = transaction.connection, experiment_users.c.user_id
    query = sa.select(experiment_users).where(column.in_([source_id, user_id, previous_id]))
    stored = connection.execute(query).all()
    running = read_experiments(connection, IS_RUNNING)
    rows: dict[int, tuple[Any, ...]] = {}
    for experiment_id in {*running, *(row.experiment_id for row in stored)}:
        by_user = {row.user_id: row for row in stored if row.experiment_id == experiment_id}
        exposed = [by_user[x] for x in (source_id, user_id) if x in by_user and by_user[x].requests]
        if exposed:
            first = min(exposed, key=lambda row: row.exposed_at)
            rows[experiment_id] = first.variant, first.exposed_at, sum(x.requests for x in exposed)
        elif experiment := running.get(experiment_id):
            # The visitor's first list may still be in another replica's buffer.
            previous = by_user.get(previous_id)
            variant = previous.variant if previous else experiment.assign_variant(previous_id)
            rows[experiment_id] = variant, None, 0
    transaction.delete_matching(column, [source_id, user_id])
    new_rows = [(experiment_id, user_id, *row) for experiment_id, row in rows.items()]
    transaction.insert_rows(experiment_users, experiment_users.columns.keys(), new_rows)
    return {experiment_id: rows[experiment_id][0] for experiment_id in running}
