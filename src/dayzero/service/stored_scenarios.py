"""The scenarios of a store, parsed and validated."""

from collections.abc import Iterator, Mapping

from dayzero.data.catalogue import Catalogue
from dayzero.engine.scenario_validation import validate_scenario
from dayzero.engine.scenarios import Scenario, Scenarios
from dayzero.scorers.base import Model
from dayzero.service.store.scenarios import Definition


class StoredScenarios(Mapping[str, Scenario]):
    """Parses each of `definitions` on first use, so that an unreadable one fails only its lists."""

    def __init__(self, definitions: Mapping[str, Definition]) -> None:
        self._definitions, self._parsed = definitions, dict[str, Scenario]()

    def __getitem__(self, name: str) -> Scenario:
        if name not in self._parsed:
            self._parsed[name] = Scenario.parse(self._definitions[name], f"The scenario {name!r}")
        return self._parsed[name]

    def __contains__(self, name: object) -> bool:
        return name in self._definitions

    def __iter__(self) -> Iterator[str]:
        return iter(self._definitions)

    def __len__(self) -> int:
        return len(self._definitions)


def build_definitions(
    scenarios: Scenarios, catalogue: Catalogue, model: Model | None = None
) -> dict[str, Definition]:
    """Return `scenarios` as they are stored, once `catalogue` and `model` have validated them."""
    for name, scenario in scenarios.items():
        validate_scenario(name, scenario, catalogue, model)
    return {name: scenario.to_dict() for name, scenario in scenarios.items()}
