"""The store's tables, as the latest migration leaves them."""

from typing import Any

import sqlalchemy as sa

VERSION_TABLE = "dayzero_version"
EVENTS_VIEW = "events"

metadata = sa.MetaData()
state = sa.Table(
    "state",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),  # random, and also the salt of erasure digests
    sa.Column("last_event", sa.BigInteger),
    sa.Column("item_revision", sa.BigInteger),
    sa.Column("last_erasure", sa.BigInteger),
    sa.Column("log_revision", sa.BigInteger),
    sa.Column("commit_number", sa.BigInteger),
    sa.Column("commit_token", sa.Text),
    sa.Column("config_revision", sa.BigInteger),
    sa.Column("last_merge", sa.BigInteger),
    sa.Column("setup", sa.JSON),
)
# A copy of a store shares the original's tokens only up to the commit at which it was made.
store_commits = sa.Table(
    "store_commits",
    metadata,
    sa.Column("number", sa.BigInteger, primary_key=True),
    sa.Column("token", sa.Text),
)
item_rows = sa.Table(
    "item_rows",
    metadata,
    sa.Column("item_id", sa.Text, primary_key=True),
    sa.Column("file_cells", sa.Text),
    sa.Column("overrides", sa.Text),
    *(sa.Column(name, sa.Boolean) for name in ("listed", "delisted", "deleted")),
    sa.Column("revision", sa.BigInteger),
    sa.Column("created_at", sa.Double),  # null in a row from before format 3
    sa.Column("v1_file_hash", sa.Text),  # see migrations/v1_provenance.py
)
event_log = sa.Table(
    "event_log",
    metadata,
    sa.Column("number", sa.BigInteger, primary_key=True),
    *(sa.Column(name, sa.Text) for name in ("user_id", "item_id", "event", "event_id")),
    *(sa.Column(name, sa.Double) for name in ("rating", "timestamp", "count", "event_weight")),
    sa.Column("imported", sa.Boolean),  # false for an event that came over HTTP
    sa.Column("request_id", sa.Text),
    sa.Column("value", sa.Double),
    sa.Column("occurred_at", sa.Double),  # see `event_log.insert_events`
    sa.Column("merged_from", sa.Text),  # the id that it came under, if that is an alias
)
erased_users = sa.Table(
    "erased_users",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("salt", sa.Text),
    sa.Column("erased_at", sa.Double),
    sa.Column("number", sa.BigInteger),  # `last_erasure` after it, or 0 if it deleted no event
)
erased_event_ids = sa.Table(
    "erased_event_ids", metadata, sa.Column("digest", sa.Text, primary_key=True)
)
scenarios = sa.Table(
    "dayzero_scenarios",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("definition", sa.Text),  # JSON
)
user_merges = sa.Table(
    "dayzero_user_merges",
    metadata,
    sa.Column("number", sa.BigInteger),  # `last_merge` after the row's last change
    sa.Column("source_id", sa.Text),  # null once that id is erased
    sa.Column("user_id", sa.Text),
    sa.Column("merged_at", sa.Double),
    sa.Column("variants", sa.Text),  # JSON: the variant that the user keeps, by experiment_id
)
refit_history = sa.Table(
    "dayzero_refit_history",
    metadata,
    *(sa.Column(name, sa.Double) for name in ("finished_at", "seconds")),
    *(sa.Column(name, sa.Text) for name in ("outcome", "detail", "model")),
)


def _build_outcome_columns() -> list[sa.Column[Any]]:
    counts = (sa.Column(name, sa.BigInteger) for name in ("clicks", "purchases"))
    return [*counts, sa.Column("revenue", sa.Double)]


# One row for each list. See `impressions.Impression`.
impression_log = sa.Table(
    "dayzero_impression_log",
    metadata,
    sa.Column("request_id", sa.Text, primary_key=True),
    sa.Column("shown_at", sa.Double),
    *(sa.Column(name, sa.Text) for name in ("user_id", "merged_from", "scenario", "model")),
    sa.Column("item_ids", sa.Text),
    *(sa.Column(name, sa.BigInteger) for name in ("first_rank", "experiment_id")),
    *(sa.Column(name, sa.Text) for name in ("variant", "teams")),
)
# One row for each click or purchase that belongs to a list.
attributions = sa.Table(
    "dayzero_attributions",
    metadata,
    *(sa.Column(name, sa.Text) for name in ("user_id", "item_id", "request_id")),
    sa.Column("shown_at", sa.Double),
    sa.Column("scenario", sa.Text),
    *(sa.Column(name, sa.BigInteger) for name in ("experiment_id", "team", "day")),
    *_build_outcome_columns(),
)
pending_users = sa.Table(
    "dayzero_pending_users",
    metadata,
    sa.Column("commit_number", sa.BigInteger, primary_key=True),
    sa.Column("user_id", sa.Text, primary_key=True),
    sa.Column("since", sa.Double),  # the time of the earliest event that the commit concerns
)
daily_totals = sa.Table(
    "dayzero_daily_totals",
    metadata,
    sa.Column("day", sa.BigInteger, primary_key=True),
    sa.Column("scenario", sa.Text, primary_key=True),
    sa.Column("impressions", sa.BigInteger),
    *_build_outcome_columns(),
)
experiment_runs = sa.Table(
    "dayzero_experiment_runs",
    metadata,
    sa.Column("experiment_id", sa.BigInteger, primary_key=True),
    sa.Column("name", sa.Text),
    sa.Column("run", sa.BigInteger),
    sa.Column("definition", sa.Text),  # JSON
    *(sa.Column(name, sa.Double) for name in ("started_at", "stopped_at")),
)
# A row with no requests holds the variant of a merged user who has had no list yet.
experiment_users = sa.Table(
    "dayzero_experiment_users",
    metadata,
    sa.Column("experiment_id", sa.BigInteger, primary_key=True),
    sa.Column("user_id", sa.Text, primary_key=True),
    sa.Column("variant", sa.Text),
    sa.Column("exposed_at", sa.Double),
    sa.Column("requests", sa.BigInteger),
)
# Only the users who clicked or bought. In an interleaved experiment one may have two rows.
experiment_outcomes = sa.Table(
    "dayzero_experiment_outcomes",
    metadata,
    sa.Column("experiment_id", sa.BigInteger, primary_key=True),
    *(sa.Column(name, sa.Text, primary_key=True) for name in ("user_id", "variant")),
    *_build_outcome_columns(),
)
