"""The latest refits of all replicas."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import sqlalchemy as sa

from dayzero.service.store.tables import refit_history
from dayzero.service.store.transaction import WriteTransaction

MAX_REFIT_COUNT = 1000


class RefitRecord(NamedTuple):
    finished_at: float
    seconds: float
    outcome: Literal["swapped", "failed"]
    detail: str
    model: str  # the label of the model that was in use afterwards


def append_refits(transaction: WriteTransaction, records: Sequence[RefitRecord]) -> None:
    """Store `records` in `transaction`, and keep only the latest `MAX_REFIT_COUNT`."""
    column = refit_history.c.finished_at
    transaction.delete_matching(column, [record.finished_at for record in records])  # for a retry
    transaction.insert_rows(refit_history, RefitRecord._fields, records)
    cutoff = sa.select(column).order_by(column.desc()).offset(MAX_REFIT_COUNT).limit(1)
    transaction.connection.execute(refit_history.delete().where(column <= cutoff.scalar_subquery()))


def read_refits(connection: sa.Connection, limit: int) -> list[RefitRecord]:
    """Return the latest `limit` refits at `connection`, latest first."""
    query = sa.select(refit_history).order_by(refit_history.c.finished_at.desc()).limit(limit)
    return list(map(RefitRecord._make, connection.execute(query)))
