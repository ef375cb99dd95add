"""The stored experiments, and the assignment of users to their variants."""

import hashlib
import json
import time
from bisect import bisect_right
from collections.abc import Collection
from dataclasses import asdict, dataclass, replace
from itertools import accumulate
from typing import Literal

import sqlalchemy as sa

from dayzero.errors import NotFoundError
from dayzero.evaluation.online.results import Metric
from dayzero.service.store.errors import ConflictError
from dayzero.service.store.tables import experiment_runs
from dayzero.service.store.transaction import WriteTransaction

INTERLEAVED_VARIANT = "interleaved"  # the variant of every user in the mode `interleaving`
IS_RUNNING = experiment_runs.c.stopped_at.is_(None)

type ExperimentMode = Literal["ab", "interleaving"]


@dataclass(frozen=True)
class ExperimentDefinition:
    """What an experiment compares.

    Args:
        scenario: The scenario whose requests take part.
        variants: The scenario that each variant serves. The first variant is the control.
        weights: Each variant's share of the users, in any unit.
        mode: Whether a user sees one variant, or both in one list.
        metric: The metric that decides, or None for the analysis's default.
    """

    scenario: str
    variants: dict[str, str]
    weights: dict[str, float]
    mode: ExperimentMode = "ab"
    metric: Metric | None = None

    def to_json(self) -> str:
        return json.dumps(asdict(self))


@dataclass(frozen=True)
class ExperimentRun:
    """One run of an experiment.

    Args:
        experiment_id: Unique in the store.
        name: The experiment's name.
        run: Counts the runs under `name`, from 1.
        definition: What it compares.
        started_at: Unix time.
        stopped_at: Unix time, or None while it runs.
    """

    experiment_id: int
    name: str
    run: int
    definition: ExperimentDefinition
    started_at: float
    stopped_at: float | None

    def hash_user(self, user_id: str) -> int:
        """Return 53 uniform bits for `user_id`, which are independent of other runs' bits."""
        key = f"{self.name}\0{self.run}\0{user_id}".encode()
        return int.from_bytes(hashlib.blake2b(key, digest_size=8).digest()) >> 11

    def assign_variant(self, user_id: str) -> str:
        """Return the variant that the hash of `user_id` selects."""
        if self.definition.mode == "interleaving":
            return INTERLEAVED_VARIANT
        weights = self.definition.weights
        bounds = list(accumulate(weights.values()))
        fractions = [bound / bounds[-1] for bound in bounds]
        return list(weights)[bisect_right(fractions, self.hash_user(user_id) / 2**53)]


def read_experiments(
    connection: sa.Connection, *conditions: sa.ColumnElement[bool]
) -> dict[int, ExperimentRun]:
    """Return the runs at `connection` that meet all `conditions`, by id and oldest first."""
    query = sa.select(experiment_runs).where(*conditions).order_by(experiment_runs.c.experiment_id)
    return {
        row.experiment_id: replace(
            ExperimentRun(**row._asdict()),
            definition=ExperimentDefinition(**json.loads(row.definition)),
        )
        for row in connection.execute(query)
    }


def find_experiment(connection: sa.Connection, name: str, run: int | None = None) -> ExperimentRun:
    """Return a run of an experiment, or raise `NotFoundError`.

    Args:
        connection: A read of the store.
        name: The experiment's name.
        run: The run's number, or None for the latest.
    """
    runs = read_experiments(connection, experiment_runs.c.name == name).values()
    if matches := [experiment for experiment in runs if run in (None, experiment.run)]:
        return matches[-1]
    raise NotFoundError(
        f"The experiment {name!r} has no run {run}."
        if runs
        else f"There is no experiment {name!r}."
    )


def start_experiment(
    transaction: WriteTransaction, name: str, definition: ExperimentDefinition
) -> ExperimentRun:
    """Start a run, unless an equal one is running, and return it.

    Args:
        transaction: The open write.
        name: The experiment's name.
        definition: What it compares. `ConflictError` is raised if its scenario is in another run.
    """
    experiments = read_experiments(transaction.connection)
    for other in experiments.values():
        if other.stopped_at is not None:
            continue
        hint = f"Stop it first, with DELETE /experiments/{other.name}."
        if other.name == name and other.definition.to_json() == definition.to_json():
            return other
        if other.name == name:
            raise ConflictError(f"The experiment {name!r} is running with other settings. {hint}")
        if other.definition.scenario == definition.scenario:
            raise ConflictError(
                f"The experiment {other.name!r} is running on the scenario "
                f"{definition.scenario!r}. {hint}"
            )
    run = 1 + sum(other.name == name for other in experiments.values())
    experiment = ExperimentRun(len(experiments) + 1, name, run, definition, time.time(), None)
    values = vars(experiment) | {"definition": definition.to_json()}
    transaction.connection.execute(experiment_runs.insert(), values)
    transaction.increment("config_revision")
    return experiment


def stop_experiment(transaction: WriteTransaction, name: str) -> ExperimentRun:
    """Stop the latest run of `name` in `transaction`, if it is running, and return it."""
    experiment = find_experiment(transaction.connection, name)
    if experiment.stopped_at is None:
        experiment = replace(experiment, stopped_at=time.time())
        statement = experiment_runs.update().values(stopped_at=experiment.stopped_at)
        transaction.connection.execute(statement.where(experiment_runs.c.name == name, IS_RUNNING))
        transaction.increment("config_revision")
    return experiment


def check_scenarios_unused(connection: sa.Connection, names: Collection[str]) -> None:
    """Raise `ConflictError` if a running experiment at `connection` uses one of `names`."""
    for experiment in read_experiments(connection, IS_RUNNING).values():
        for name in (experiment.definition.scenario, *experiment.definition.variants.values()):
            if name in names:
                raise ConflictError(
                    f"The experiment {experiment.name!r} uses the scenario {name!r}. "
                    f"Stop it first, with DELETE /experiments/{experiment.name}."
                )
