"""Alembic runs this file, on the connection that `store.schema` gives it."""

from alembic import context

context.configure(context.config.attributes["connection"], version_table="dayzero_version")
with context.begin_transaction():
    context.run_migrations()
