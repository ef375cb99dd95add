"""The experiments in a study's source, if that is a store. The database is only read."""

import sqlite3
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from dayzero.errors import InputError
from dayzero.readers.formats.databases import (
    create_postgres_engine,
    describe_database_error,
    redact_credentials,
)
from dayzero.service.measurement.results import ExperimentResults, read_results
from dayzero.service.store.experiments import read_experiments
from dayzero.service.store.tables import VERSION_TABLE, experiment_runs


def read_source_results(source: Path | str) -> list[dict[str, Any]]:
    """Return the results of each run, latest first, in the SQLite file or the URL `source`."""
    if isinstance(source, Path):
        uri = f"{source.resolve().as_uri()}?mode=ro"
        # Without autocommit, all the statements are in one transaction and see one state.
        engine = sa.create_engine(
            "sqlite://", creator=lambda: sqlite3.connect(uri, uri=True, autocommit=False)
        )
    else:
        engine = create_postgres_engine(source).execution_options(isolation_level="REPEATABLE READ")
    try:
        with engine.connect() as connection:
            if not all(
                map(sa.inspect(connection).has_table, (VERSION_TABLE, experiment_runs.name))
            ):
                return []
            runs = reversed(read_experiments(connection).values())
            return [_describe_results(read_results(connection, run)) for run in runs]
    except sa.exc.SQLAlchemyError as error:
        cause = describe_database_error(error)
        raise InputError(f"{redact_credentials(str(source))} cannot be read: {cause}.") from None
    finally:
        engine.dispose()


def _describe_results(results: ExperimentResults) -> dict[str, Any]:
    experiment, definition = results.experiment, results.experiment.definition
    started_on, stopped_on = (
        timestamp and datetime.fromtimestamp(timestamp, UTC).date().isoformat()
        for timestamp in (experiment.started_at, experiment.stopped_at)
    )
    return {
        "name": experiment.name,
        "run": experiment.run,
        "started_on": started_on,
        "stopped_on": stopped_on,
        "scenario": definition.scenario,
        "mode": definition.mode,
        "scenarios": definition.variants,
    } | results.to_dict()
