"""Scenarios, impressions with their attribution, experiments and merged users.

The new tables have a prefix, since a store may share its schema with tables that it does not own.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision, down_revision = "3", "2"


def upgrade() -> None:
    for name in ("config_revision", "last_merge"):
        op.add_column("state", sa.Column(name, sa.BigInteger, nullable=False, server_default="0"))
    op.add_column("item_rows", sa.Column("created_at", sa.Double))
    for name in ("request_id", "merged_from"):
        op.add_column("event_log", sa.Column(name, sa.Text))
    for name in ("value", "occurred_at"):
        op.add_column("event_log", sa.Column(name, sa.Double))
    op.create_table(
        "dayzero_scenarios",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("definition", sa.Text, nullable=False),
    )
    op.create_table(
        "dayzero_user_merges",
        sa.Column("number", sa.BigInteger, nullable=False, index=True),
        sa.Column("source_id", sa.Text, index=True),
        sa.Column("user_id", sa.Text, nullable=False, index=True),
        sa.Column("merged_at", sa.Double, nullable=False),
        sa.Column("variants", sa.Text, nullable=False),
    )
    op.create_table(
        "dayzero_refit_history",
        *(sa.Column(name, sa.Double, nullable=False) for name in ("finished_at", "seconds")),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("outcome", "detail", "model")),
    )
    _add_impressions()
    _add_experiments()


def _build_outcome_columns() -> list[sa.Column[Any]]:
    return [
        sa.Column("clicks", sa.BigInteger, nullable=False),
        sa.Column("purchases", sa.BigInteger, nullable=False),
        sa.Column("revenue", sa.Double, nullable=False),
    ]


def _add_impressions() -> None:
    op.create_table(
        "dayzero_impression_log",
        sa.Column("request_id", sa.Text, primary_key=True),
        sa.Column("shown_at", sa.Double, nullable=False, index=True),
        *(sa.Column(name, sa.Text) for name in ("user_id", "merged_from")),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("scenario", "model", "item_ids")),
        sa.Column("first_rank", sa.BigInteger, nullable=False),
        sa.Column("experiment_id", sa.BigInteger),
        *(sa.Column(name, sa.Text) for name in ("variant", "teams")),
    )
    op.create_index(
        "ix_dayzero_impression_log_user_id", "dayzero_impression_log", ["user_id", "shown_at"]
    )
    op.create_table(
        "dayzero_attributions",
        sa.Column("user_id", sa.Text, nullable=False, index=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("item_id", "request_id")),
        sa.Column("shown_at", sa.Double, nullable=False),
        sa.Column("scenario", sa.Text, nullable=False),
        sa.Column("experiment_id", sa.BigInteger),
        sa.Column("team", sa.BigInteger),
        sa.Column("day", sa.BigInteger, nullable=False),
        *_build_outcome_columns(),
    )
    op.create_table(
        "dayzero_pending_users",
        sa.Column("commit_number", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("user_id", sa.Text, primary_key=True, index=True),
        sa.Column("since", sa.Double),
    )
    op.create_table(
        "dayzero_daily_totals",
        sa.Column("day", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("scenario", sa.Text, primary_key=True),
        sa.Column("impressions", sa.BigInteger, nullable=False),
        *_build_outcome_columns(),
    )


def _add_experiments() -> None:
    op.create_table(
        "dayzero_experiment_runs",
        sa.Column("experiment_id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("run", sa.BigInteger, nullable=False),
        sa.Column("definition", sa.Text, nullable=False),
        sa.Column("started_at", sa.Double, nullable=False),
        sa.Column("stopped_at", sa.Double),
    )
    op.create_table(
        "dayzero_experiment_users",
        sa.Column("experiment_id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("user_id", sa.Text, primary_key=True, index=True),
        sa.Column("variant", sa.Text, nullable=False),
        sa.Column("exposed_at", sa.Double),
        sa.Column("requests", sa.BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "dayzero_experiment_outcomes",
        sa.Column("experiment_id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("user_id", sa.Text, primary_key=True, index=True),
        sa.Column("variant", sa.Text, primary_key=True),
        *_build_outcome_columns(),
        sqlite_with_rowid=False,
    )
