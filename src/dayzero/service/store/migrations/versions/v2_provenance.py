"""The source of each cell and event, a chain of commits, and erasures that outlast a resend."""

import hashlib
import time
import uuid

import sqlalchemy as sa
from alembic import op

revision, down_revision = "2", "1"


def upgrade() -> None:
    _add_commits()
    _split_item_rows()
    _add_event_sources()
    _move_erasures()
    _update_setup()


def _add_commits() -> None:
    token = uuid.uuid4().hex
    for name in ("log_revision", "commit_number"):
        op.add_column("state", sa.Column(name, sa.BigInteger, nullable=False, server_default="0"))
    op.add_column("state", sa.Column("commit_token", sa.Text, nullable=False, server_default=token))
    number = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    commits = op.create_table(
        "store_commits",
        sa.Column("number", number, primary_key=True, autoincrement=False),
        sa.Column("token", sa.Text, nullable=False),
    )
    op.bulk_insert(commits, [{"number": 0, "token": token}])
    if not op.get_bind().scalar(sa.text("SELECT count(*) FROM state")):
        columns = "name, last_event, item_revision, last_erasure, setup"
        op.execute(f"INSERT INTO state ({columns}) VALUES ('{uuid.uuid4().hex}', 0, 0, 0, '{{}}')")


def _split_item_rows() -> None:
    op.alter_column("item_rows", "cells", new_column_name="file_cells")
    op.alter_column("item_rows", "removed", new_column_name="deleted")
    op.alter_column("item_rows", "imported", new_column_name="v1_file_hash")
    op.add_column("item_rows", sa.Column("overrides", sa.Text, nullable=False, server_default="{}"))
    for name in ("listed", "delisted"):
        column = sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false())
        op.add_column("item_rows", column)
    # A row with no hash was added over HTTP, or has left the file.
    op.execute("UPDATE item_rows SET listed = TRUE WHERE v1_file_hash IS NOT NULL")
    op.execute("UPDATE item_rows SET delisted = deleted, deleted = FALSE WHERE NOT listed")
    op.execute("UPDATE item_rows SET overrides = file_cells, file_cells = '{}' WHERE NOT listed")
    connection = op.get_bind()
    rows = connection.execute(sa.text("SELECT item_id, file_cells, v1_file_hash FROM item_rows"))
    unchanged = [
        {"item_id": item_id}
        for item_id, cells, file_hash in rows
        if hashlib.sha256(repr(cells).encode()).hexdigest() == file_hash
    ]
    if unchanged:
        clear_hash = sa.text("UPDATE item_rows SET v1_file_hash = NULL WHERE item_id = :item_id")
        connection.execute(clear_hash, unchanged)


def _add_event_sources() -> None:
    op.execute("DROP VIEW events")
    column = sa.Column("imported", sa.Boolean, nullable=False, server_default=sa.false())
    op.add_column("event_log", column)
    # The log as a table of ratings, with a type and a weight in every row.
    op.execute(
        """
        CREATE VIEW events AS SELECT
            user_id, item_id, rating, timestamp, coalesce(count, 1) AS count,
            coalesce(event, CASE WHEN rating IS NULL THEN 'interaction' ELSE 'rating' END) AS event,
            coalesce(event_weight, CASE WHEN rating IS NULL THEN 5 ELSE 4 END) AS event_weight
        FROM event_log
        """
    )


def _move_erasures() -> None:
    op.create_table(
        "erased_users",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("salt", sa.Text, nullable=False),
        sa.Column("erased_at", sa.Double, nullable=False),
        sa.Column("number", sa.BigInteger, nullable=False),
    )
    op.create_table("erased_event_ids", sa.Column("digest", sa.Text, primary_key=True))
    op.execute(
        f"INSERT INTO erased_users SELECT digest, state.name, {time.time()}, max(number) "
        "FROM erasures, state GROUP BY digest, state.name"
    )
    op.drop_table("erasures")


def _update_setup() -> None:
    connection = op.get_bind()
    state = sa.table("state", *map(sa.column, ("name", "last_event")), sa.column("setup", sa.JSON))
    name, last_event, setup = connection.execute(sa.select(state)).one()
    if setup.pop("ratings", None):
        setup["v1_last_event"] = last_event
    if connection.scalar(sa.text("SELECT count(*) FROM erased_users")):
        setup["erasure_salts"] = [name]
    connection.execute(state.update().values(setup=setup))
