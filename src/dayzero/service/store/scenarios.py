"""The stored scenarios. A definition is a JSON object, which the store does not interpret."""

import json
from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from dayzero.engine.scenarios import BUILTIN_SCENARIOS
from dayzero.service.store.experiments import check_scenarios_unused
from dayzero.service.store.tables import scenarios
from dayzero.service.store.transaction import WriteTransaction

type Definition = dict[str, Any]


def read_scenarios(connection: sa.Connection) -> dict[str, Definition]:
    """Return the definition of each scenario at `connection`, ordered by name."""
    rows = sorted(map(tuple, connection.execute(sa.select(scenarios))))
    return {name: json.loads(definition) for name, definition in rows}


def write_scenarios(
    transaction: WriteTransaction, changes: Mapping[str, Definition | None]
) -> None:
    """Store the definitions in `changes` in `transaction`. None deletes a scenario."""
    deleted = {name for name, value in changes.items() if value is None} - {*BUILTIN_SCENARIOS}
    check_scenarios_unused(transaction.connection, deleted)
    transaction.delete_matching(scenarios.c.name, changes)
    rows = [(name, json.dumps(value)) for name, value in changes.items() if value is not None]
    transaction.insert_rows(scenarios, ("name", "definition"), rows)
    transaction.increment("config_revision")
