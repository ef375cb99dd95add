"""Impressions, clicks, purchases and revenue by day and scenario.

These name no user, so they outlast both the retention and a user's deletion.
"""

from collections.abc import Iterable
from typing import NamedTuple

import sqlalchemy as sa

from dayzero.data.conditions import SECONDS_PER_DAY
from dayzero.service.store.tables import daily_totals
from dayzero.service.store.transaction import WriteTransaction


class DailyTotal(NamedTuple):
    day: int  # since 1970-01-01, in UTC
    scenario: str
    impressions: int = 0
    clicks: int = 0
    purchases: int = 0
    revenue: float = 0.0


_ADD_AMOUNTS = ", ".join(
    f"{name} = {daily_totals.name}.{name} + excluded.{name}" for name in DailyTotal._fields[2:]
)


def get_day(timestamp: float) -> int:
    """Return the number of the UTC day of the Unix time `timestamp`."""
    return int(timestamp // SECONDS_PER_DAY)


def round_money(amount: float) -> float:
    """Return `amount` without the rounding error of a sum, and without the sign of -0."""
    return round(amount, 6) + 0.0


def add_totals(transaction: WriteTransaction, changes: Iterable[DailyTotal]) -> None:
    """Add `changes`, which may be negative, to the totals in `transaction`."""
    groups: dict[tuple[int, str], list[tuple[float, ...]]] = {}
    for change in changes:
        groups.setdefault(change[:2], []).append(change[2:])
    rows = [(*key, *map(sum, zip(*amounts, strict=True))) for key, amounts in groups.items()]
    transaction.upsert_rows(daily_totals, rows, _ADD_AMOUNTS)


def read_totals(connection: sa.Connection, first_day: int, last_day: int) -> list[DailyTotal]:
    """Return the totals at `connection` from `first_day` to `last_day`, by day and scenario."""
    query = sa.select(daily_totals).where(daily_totals.c.day.between(first_day, last_day))
    totals = (DailyTotal(*row) for row in connection.execute(query))
    return sorted(total._replace(revenue=round_money(total.revenue)) for total in totals)
