"""The scenarios and the running experiments that a replica serves with."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from dayzero.service.store.experiments import IS_RUNNING, ExperimentRun, read_experiments
from dayzero.service.store.scenarios import Definition, read_scenarios
from dayzero.service.store.store import Store
from dayzero.service.stored_scenarios import StoredScenarios


@dataclass(frozen=True, eq=False)
class ServingConfig:
    """It is replaced whole after each change, so it can be the key of a cache.

    Args:
        revision: The store's `config_revision`, which the contents are at least as new as.
        scenarios: The definition of each stored scenario, by name.
        experiments: The running experiments, by the scenario whose requests take part.
    """

    revision: int
    scenarios: Mapping[str, Definition]
    experiments: Mapping[str, ExperimentRun]

    @cached_property
    def parsed_scenarios(self) -> StoredScenarios:
        return StoredScenarios(self.scenarios)

    @classmethod
    def from_store(cls, store: Store) -> Self:
        """Read the present configuration of `store`."""
        revision = store.read_offsets().config_revision
        with store.read(snapshot=True) as connection:
            running = read_experiments(connection, IS_RUNNING).values()
            experiments = {experiment.definition.scenario: experiment for experiment in running}
            return cls(revision, read_scenarios(connection), experiments)
