"""Keeping the attributions, the daily totals and the experiments' outcomes equal to the logs.

Each pending user is computed afresh from a snapshot, with no lock, and only the difference is
written. So the order in which events and lists reach the store does not matter.
"""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import sqlalchemy as sa

from dayzero.service.measurement.attribution import (
    ATTRIBUTION_SECONDS,
    Action,
    Conversion,
    ShownItem,
    attribute_actions,
    classify_event,
)
from dayzero.service.store import impressions, tables
from dayzero.service.store.daily_totals import DailyTotal, add_totals, get_day, round_money
from dayzero.service.store.experiments import ExperimentRun, read_experiments
from dayzero.service.store.store import Store
from dayzero.service.store.tables import attributions, experiment_outcomes, pending_users
from dayzero.service.store.transaction import WriteTransaction

_BATCH_SIZE = 500  # rows of the queue
_QUEUE_KEY = pending_users.c.commit_number, pending_users.c.user_id
_SELECT_LAST_COMMIT = sa.select(sa.func.max(pending_users.c.commit_number))
_EVENT_COLUMNS = (
    *("user_id", "item_id", "request_id", "occurred_at", "timestamp"),
    *("event", "event_weight", "rating", "count", "value"),
)

type _Row = tuple[Any, ...]


class _Attribution(NamedTuple):
    """A row of `attributions`. It repeats its list's fields, so it outlasts the retention."""

    user_id: str
    item_id: str
    request_id: str
    shown_at: float
    scenario: str
    experiment_id: int | None
    team: int | None
    day: int
    clicks: int
    purchases: int
    revenue: float

    def to_total(self, sign: int) -> DailyTotal:
        amounts = sign * self.clicks, sign * self.purchases, sign * self.revenue
        return DailyTotal(self.day, self.scenario, 0, *amounts)


@dataclass
class _UserRecords:
    actions: list[Action] = field(default_factory=list)
    shown_items: list[ShownItem] = field(default_factory=list)
    exposures: list[Any] = field(default_factory=list)
    attributions: Counter[_Attribution] = field(default_factory=Counter)
    outcomes: set[_Row] = field(default_factory=set)


@dataclass
class _LedgerChanges:
    """The rows to insert, after those of the listed users are deleted."""

    attribution_user_ids: list[str] = field(default_factory=list)
    attributions: list[_Attribution] = field(default_factory=list)
    outcome_user_ids: list[str] = field(default_factory=list)
    outcomes: list[_Row] = field(default_factory=list)
    totals: list[DailyTotal] = field(default_factory=list)


def process_pending_users(store: Store, timeout: float) -> None:
    """Attribute the events that `store` holds now. No batch starts after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    with store.read() as connection:
        if not (last_commit := connection.scalar(_SELECT_LAST_COMMIT)):
            return
    query = sa.select(pending_users).where(pending_users.c.commit_number <= last_commit)
    query = query.order_by(*_QUEUE_KEY).limit(_BATCH_SIZE)
    while time.monotonic() < deadline:
        with store.read(snapshot=True) as connection:
            if not (batch := connection.execute(query).all()):
                return
            users, experiments = _read_users(connection, batch), read_experiments(connection)
        changes = _compute_changes(users, experiments)
        with store.write() as transaction:
            # Another replica starts at the head of the queue too, and an erasure or a merge removes
            # its users from it. So while the batch is whole, the rows that were read are current.
            last_key = sa.tuple_(*map(sa.literal, batch[-1][:2]))
            is_in_batch = sa.tuple_(*_QUEUE_KEY) <= last_key
            count_query = sa.select(sa.func.count()).where(is_in_batch)
            if transaction.connection.scalar(count_query) == len(batch):
                transaction.connection.execute(pending_users.delete().where(is_in_batch))
                _write_changes(transaction, changes)


def _read_users(connection: sa.Connection, batch: Sequence[Any]) -> Mapping[str, _UserRecords]:
    users = {row.user_id: _UserRecords() for row in batch}

    def select_rows(table: sa.Table, *names: str) -> Sequence[Any]:
        query = sa.select(*(table.c[name] for name in names or table.columns.keys()))
        return connection.execute(query.where(table.c.user_id.in_(users))).all()

    for row in select_rows(tables.experiment_users):
        users[row.user_id].exposures.append(row)
    for row in select_rows(experiment_outcomes):
        users[row.user_id].outcomes.add(tuple(row))
    for row in select_rows(attributions):
        users[row.user_id].attributions[_Attribution(*row)] += 1
        users[row.user_id].shown_items.append(ShownItem(*row[1:7]))
    for user_id, item_id, request_id, occurred_at, timestamp, *fields in select_rows(
        tables.event_log, *_EVENT_COLUMNS
    ):
        if kind := classify_event(*fields):
            count, value = fields[-2:]
            occurred_at = occurred_at or timestamp or -math.inf
            amounts = value and abs(value), count and abs(count)
            users[user_id].actions.append(Action(kind, item_id, occurred_at, request_id, *amounts))
    _add_shown_items(connection, users, [row.since for row in batch if row.since is not None])
    return users


def _add_shown_items(
    connection: sa.Connection, users: Mapping[str, _UserRecords], change_times: Sequence[float]
) -> None:
    """An action from before `change_times` keeps its list, which its attribution supplies."""
    naming_users: dict[str, set[str]] = defaultdict(set)
    item_ids = {user_id: {x.item_id for x in user.actions} for user_id, user in users.items()}
    for user_id, user in users.items():
        known = {(shown.request_id, shown.item_id) for shown in user.shown_items}
        for action in user.actions:
            if action.request_id and (action.request_id, action.item_id) not in known:
                naming_users[action.request_id].add(user_id)
    for row in impressions.read_named_impressions(connection, naming_users):
        for user_id in naming_users[row.request_id]:
            users[user_id].shown_items += _select_items(row, item_ids[user_id])
    if change_times:
        since = min(change_times) - ATTRIBUTION_SECONDS
        for row in impressions.read_user_impressions(
            connection, filter(item_ids.get, users), since
        ):
            assert row.user_id
            users[row.user_id].shown_items += _select_items(row, item_ids[row.user_id])


def _select_items(row: impressions.Impression, item_ids: set[str]) -> Iterator[ShownItem]:
    for index, item_id in enumerate(row.parse_item_ids()):
        if item_id in item_ids:
            team = row.teams[index] if row.teams else impressions.NO_TEAM
            credit = None if team == impressions.NO_TEAM else int(team)
            yield ShownItem(item_id, *row[:2], row.scenario, row.experiment_id, credit)


def _compute_changes(
    users: Mapping[str, _UserRecords], experiments: Mapping[int, ExperimentRun]
) -> _LedgerChanges:
    changes = _LedgerChanges()
    for user_id, user in users.items():
        conversions = attribute_actions(user.actions, user.shown_items)
        rows = Counter(
            _Attribution(user_id, *x.source, get_day(x.occurred_at), *x[2:])
            for x in conversions
            if x.source
        )
        added, removed = rows - user.attributions, user.attributions - rows
        changes.totals += (row.to_total(1) for row in added.elements())
        changes.totals += (row.to_total(-1) for row in removed.elements())
        changes.attribution_user_ids += [user_id] * bool(removed)
        changes.attributions += (rows if removed else added).elements()

        outcomes: set[_Row] = set()
        for exposure in user.exposures:
            experiment = experiments[exposure.experiment_id]
            if exposure.requests and experiment.stopped_at is None:
                outcomes.update(_sum_outcomes(experiment, exposure, conversions))
            elif exposure.requests and experiment.stopped_at:
                earlier = attribute_actions(user.actions, user.shown_items, experiment.stopped_at)
                outcomes.update(_sum_outcomes(experiment, exposure, earlier))
        if outcomes != user.outcomes:
            changes.outcome_user_ids.append(user_id)
            changes.outcomes += outcomes
    return changes


def _sum_outcomes(
    experiment: ExperimentRun, exposure: Any, conversions: Iterable[Conversion]
) -> Iterator[_Row]:
    """Yield the rows of `experiment_outcomes` for the user of the row `exposure`."""
    by_variant, variants = defaultdict(list), list(experiment.definition.variants)
    for conversion in conversions:
        source, occurred_at = conversion.source, conversion.occurred_at
        is_attributed = source is not None and source.experiment_id == experiment.experiment_id
        if experiment.definition.mode == "interleaving":
            if is_attributed and source and source.team is not None:
                by_variant[variants[source.team]].append(conversion[2:])
        elif exposure.exposed_at <= occurred_at <= (experiment.stopped_at or math.inf) and (
            is_attributed or conversion.purchases
        ):
            by_variant[exposure.variant].append(conversion[2:])
    for variant, amounts in by_variant.items():
        clicks, purchases, revenue = map(sum, zip(*amounts, strict=True))
        key = experiment.experiment_id, exposure.user_id, variant
        yield *key, clicks, purchases, round_money(revenue)


def _write_changes(transaction: WriteTransaction, changes: _LedgerChanges) -> None:
    for table, user_ids, rows in (
        (attributions, changes.attribution_user_ids, changes.attributions),
        (experiment_outcomes, changes.outcome_user_ids, changes.outcomes),
    ):
        transaction.delete_matching(table.c.user_id, user_ids)
        transaction.insert_rows(table, table.columns.keys(), rows)
    add_totals(transaction, changes.totals)
