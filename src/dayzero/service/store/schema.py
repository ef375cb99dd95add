"""Creating the store's tables, and migrating those of an older release."""

from functools import cache

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory

from dayzero.errors import InputError, NotFoundError
from dayzero.service.store.tables import EVENTS_VIEW, VERSION_TABLE, metadata

_SELECT_VERSION = sa.select(sa.column("version_num", sa.Text)).select_from(sa.table(VERSION_TABLE))


def exists(connection: sa.Connection) -> bool:
    """Return whether the database of `connection` holds a store of any format version."""
    return sa.inspect(connection).has_table(VERSION_TABLE)


def is_current(connection: sa.Connection) -> bool:
    """Return whether the database of `connection` holds a store that needs no migration."""
    return exists(connection) and connection.scalar(_SELECT_VERSION) == _list_versions()[0]


def has_name_conflict(connection: sa.Connection) -> bool:
    """Return whether a table or view of `connection` has a name that a migration creates."""
    names = (*metadata.tables, EVENTS_VIEW, "erasures")
    return any(map(sa.inspect(connection).has_table, names))


def migrate(connection: sa.Connection, display_name: str, create: bool) -> None:
    """Bring the tables to the latest format version.

    Args:
        connection: A transaction that excludes other migrations.
        display_name: The store's address, for error messages.
        create: Create the tables if there are none. Otherwise raise `NotFoundError`.
    """
    version = connection.scalar(_SELECT_VERSION) if exists(connection) else None
    if not (create or version):
        raise NotFoundError(f"{display_name} holds no store.")
    if version and version not in _list_versions():
        raise InputError(f"{display_name} is the store of a newer dayzero: upgrade this one.")
    command.upgrade(_build_config(connection), "head")


def _build_config(connection: sa.Connection | None = None) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "dayzero.service.store:migrations")
    return config


@cache
def _list_versions() -> list[str]:
    """Return the format versions, latest first."""
    scripts = ScriptDirectory.from_config(_build_config()).walk_revisions()
    return [script.revision for script in scripts]
