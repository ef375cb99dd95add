"""The log of the lists that were served."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import sqlalchemy as sa
from pydantic_core import from_json

from dayzero.service.store import erasures, merges
from dayzero.service.store.daily_totals import DailyTotal, add_totals, get_day
from dayzero.service.store.experiments import read_experiments
from dayzero.service.store.pending_users import enqueue_event_users
from dayzero.service.store.tables import (
    event_log,
    experiment_runs,
    experiment_users,
    impression_log,
)
from dayzero.service.store.transaction import WriteTransaction, select_matching

NO_TEAM = "-"

_ADD_EXPOSURE = """
    requests = dayzero_experiment_users.requests + excluded.requests,
    exposed_at = CASE WHEN dayzero_experiment_users.exposed_at < excluded.exposed_at
        THEN dayzero_experiment_users.exposed_at ELSE excluded.exposed_at END
"""


class Impression(NamedTuple):
    """One list that was served, as a row of `impression_log`."""

    request_id: str
    shown_at: float
    user_id: str | None
    merged_from: str | None  # the id in the request, if that is an alias
    scenario: str
    model: str
    item_ids: str  # a JSON array
    first_rank: int = 1  # above 1 on a later page
    experiment_id: int | None = None
    variant: str | None = None
    teams: str | None = None  # if interleaved: for each item 0, 1 or `NO_TEAM`

    def parse_item_ids(self) -> list[str]:
        return list(from_json(self.item_ids))


def append_impressions(
    transaction: WriteTransaction, impressions: Sequence[Impression], known_event: int
) -> None:
    """Store lists, and count them in the totals and in their experiments.

    Args:
        transaction: The open write.
        impressions: The lists. Those of a user who has since been erased count only in the totals.
        known_event: An event number that was stored before any of the lists was served.
    """
    counts = Counter((get_day(row.shown_at), row.scenario) for row in impressions)
    add_totals(transaction, (DailyTotal(*key, count) for key, count in counts.items()))
    rows = _count_exposures(transaction, _resolve_users(transaction, impressions))
    transaction.insert_rows(impression_log, Impression._fields, rows)
    # A click may have reached the store before its list.
    enqueue_event_users(transaction, known_event, min(row.shown_at for row in impressions))


def _resolve_users(
    transaction: WriteTransaction, impressions: Sequence[Impression]
) -> list[Impression]:
    """Apply the erasures and the merges that came after `impressions` were served."""
    ids = {x for row in impressions for x in (row.user_id, row.merged_from) if x}
    erased_at = erasures.find_erasure_times(transaction, ids)
    aliases, rows = merges.read_aliases(transaction.connection, ids), []
    for row in impressions:
        if (source_id := row.merged_from or row.user_id) is None:
            rows.append(row)
        elif row.shown_at > erased_at.get(source_id, 0):
            user_id = merges.resolve_alias(aliases, source_id, row.shown_at)
            merged_from = None if user_id == source_id else source_id
            rows.append(Impression._make((*row[:2], user_id, merged_from, *row[4:])))
    return rows


def _count_exposures(transaction: WriteTransaction, rows: list[Impression]) -> list[Impression]:
    """Return `rows`, without the experiments that had stopped unknown to their replica."""
    if not (ids := {row.experiment_id for row in rows} - {None}):
        return rows
    experiments = read_experiments(transaction.connection, experiment_runs.c.experiment_id.in_(ids))
    first_rows, counts = {}, Counter[tuple[int, str | None]]()
    for index, row in enumerate(rows):
        if row.experiment_id is None:
            continue
        experiment = experiments.get(row.experiment_id)
        if not experiment or row.shown_at > (experiment.stopped_at or row.shown_at):
            rows[index] = row._replace(experiment_id=None, variant=None, teams=None)
        else:
            counts[key := (row.experiment_id, row.user_id)] += 1
            if counts[key] == 1:
                first_rows[key] = row
    exposures = [(*key, row.variant, row.shown_at, counts[key]) for key, row in first_rows.items()]
    transaction.upsert_rows(experiment_users, exposures, _ADD_EXPOSURE)
    return rows


def read_named_impressions(
    connection: sa.Connection, request_ids: Iterable[str]
) -> list[Impression]:
    """Return the lists at `connection` that have one of `request_ids`."""
    query, column = sa.select(impression_log), impression_log.c.request_id
    return list(map(Impression._make, select_matching(connection, query, column, request_ids)))


def read_user_impressions(
    connection: sa.Connection, user_ids: Iterable[str], since: float
) -> list[Impression]:
    """Return the lists at `connection` of `user_ids`, from the Unix time `since`."""
    query = sa.select(impression_log).where(impression_log.c.shown_at >= since)
    rows = select_matching(connection, query, impression_log.c.user_id, user_ids)
    return list(map(Impression._make, rows))


def delete_expired(transaction: WriteTransaction, cutoff: float, limit: int) -> int:
    """Delete up to `limit` lists from before `cutoff` in `transaction`, and return their count."""
    columns = impression_log.c
    expired = sa.select(columns.request_id).where(columns.shown_at < cutoff)
    is_expired = columns.request_id.in_(expired.order_by(columns.shown_at).limit(limit))
    return transaction.connection.execute(impression_log.delete().where(is_expired)).rowcount


def read_oldest_time(connection: sa.Connection) -> float | None:
    """Return the Unix time of the oldest list at `connection`, or None if there is none."""
    oldest: float | None = connection.scalar(sa.select(sa.func.min(impression_log.c.shown_at)))
    return oldest


def count_ignored(
    connection: sa.Connection,
    user_ids: Collection[str],
    since: float,
    paged_scenario: str | None = None,
    buffered: Iterable[Impression] = (),
) -> dict[str, dict[str, int]]:
    """Return, by user and item, how many lists held the item after the user's last event with it.

    Args:
        connection: A read of the store.
        user_ids: The users. One who has no list is omitted.
        since: The Unix time from which lists count.
        paged_scenario: For a later page of this scenario, count only the lists before the user's
            latest first page of it. The pages then do not shift.
        buffered: Lists of `user_ids` that may not be stored yet.
    """
    by_user: dict[str, set[Impression]] = {}
    stored = read_user_impressions(connection, user_ids, since)
    for row in {row.request_id: row for row in (*buffered, *stored)}.values():
        if row.user_id and row.shown_at >= since:
            by_user.setdefault(row.user_id, set()).add(row)
    columns = event_log.c
    query = sa.select(columns.user_id, columns.item_id, sa.func.max(columns.occurred_at))
    query = query.where(columns.occurred_at >= since).group_by(columns.user_id, columns.item_id)
    events = select_matching(connection, query, columns.user_id, by_user)
    event_times = {(user_id, item_id): timestamp for user_id, item_id, timestamp in events}
    counts: dict[str, dict[str, int]] = {}
    for user_id, rows in by_user.items():
        first_pages = (
            x.shown_at for x in rows if (x.scenario, x.first_rank) == (paged_scenario, 1)
        )
        until = max(first_pages, default=float("inf"))
        counts[user_id] = Counter(
            item_id
            for row in rows
            if row.shown_at < until
            for item_id in row.parse_item_ids()
            if row.shown_at > event_times.get((user_id, item_id), 0)
        )
    return counts
