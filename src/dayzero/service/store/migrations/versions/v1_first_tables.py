"""Items, events and erasures."""

import sqlalchemy as sa
from alembic import op

revision, down_revision = "1", None


def upgrade() -> None:
    op.create_table(
        "state",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("last_event", sa.BigInteger, nullable=False),
        sa.Column("item_revision", sa.BigInteger, nullable=False),
        sa.Column("last_erasure", sa.BigInteger, nullable=False),
        sa.Column("setup", sa.JSON, nullable=False),
    )
    op.create_table(
        "item_rows",
        sa.Column("item_id", sa.Text, primary_key=True),
        sa.Column("cells", sa.Text, nullable=False),
        sa.Column("removed", sa.Boolean, nullable=False),
        sa.Column("revision", sa.BigInteger, nullable=False, index=True),
        sa.Column("imported", sa.Text),
    )
    number = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    op.create_table(
        "event_log",
        sa.Column("number", number, primary_key=True, autoincrement=False),
        sa.Column("user_id", sa.Text, nullable=False, index=True),
        sa.Column("item_id", sa.Text, nullable=False),
        sa.Column("rating", sa.Double),
        sa.Column("timestamp", sa.Double),
        sa.Column("count", sa.Double),
        sa.Column("event", sa.Text),
        sa.Column("event_weight", sa.Double),
        sa.Column("event_id", sa.Text),
    )
    has_event_id = sa.text("event_id IS NOT NULL")
    op.create_index(
        "ix_event_log_event_id",
        "event_log",
        ["event_id"],
        unique=True,
        sqlite_where=has_event_id,
        postgresql_where=has_event_id,
    )
    op.create_table(
        "erasures",
        sa.Column("number", number, primary_key=True, autoincrement=False),
        sa.Column("digest", sa.Text, nullable=False),
    )
    # The log as a table of ratings, with a type and a weight in every row.
    op.execute(
        """
        CREATE VIEW events AS SELECT
            user_id, item_id, rating, timestamp, coalesce(count, 1) AS count,
            coalesce(event, CASE WHEN rating IS NULL THEN 'interaction' ELSE 'rating' END) AS event,
            coalesce(event_weight, CASE WHEN rating IS NULL THEN 1 ELSE 4 END) AS event_weight
        FROM event_log
        """
    )
