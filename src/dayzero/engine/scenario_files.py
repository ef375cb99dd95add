"""Scenarios as YAML: a mapping from each name to its fields."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from dayzero.engine.request import ScenarioSource
from dayzero.engine.scenarios import Scenario
from dayzero.errors import InputError

NAME_PATTERN = r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}$"
_MAX_FILE_BYTES = 2_000_000


class _TextLoader(yaml.BaseLoader):  # type: ignore[misc]
    """Builds only text, lists and mappings. YAML's own types would read the id `010` as 8."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):  # Nested ones expand exponentially.
            problem = "an alias is not read. Put shared rules in the scenario default"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=self.peek_event().start_mark)
        return super().compose_node(parent, index)

    def construct_scalar(self, node: Any) -> Any:
        is_null = node.style is None and node.value in ("", "~", "null")
        return None if is_null else super().construct_scalar(node)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        keys = set[str]()
        for key, _ in node.value:
            if (text := str(key.value)) in keys:
                raise yaml.MarkedYAMLError(
                    problem=f"{text!r} is repeated", problem_mark=key.start_mark
                )
            keys.add(text)
        return super().construct_mapping(node, deep)


def read_scenarios(source: ScenarioSource) -> dict[str, Scenario]:
    """Return the scenarios in `source`, a YAML file or a mapping of the same form."""
    if isinstance(source, Mapping):
        return parse_scenarios(source)
    path = Path(source).expanduser()
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
        if len(content) > _MAX_FILE_BYTES:
            raise InputError(f"A file of scenarios has at most {_MAX_FILE_BYTES:,} bytes.")
        return parse_scenarios(yaml.load(content, _TextLoader) or {})
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        raise InputError(f"{path}, line {error.problem_mark.line + 1}: {error.problem}.") from None
    except yaml.YAMLError, RecursionError:
        raise InputError(f"{path} is not YAML in UTF-8 or UTF-16.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def parse_scenarios(definitions: object) -> dict[str, Scenario]:
    """Return the validated scenarios of `definitions`, a mapping from names to their fields."""
    if not isinstance(definitions, Mapping):
        raise InputError("Scenarios are a mapping from each name to its fields.")
    scenarios = {}
    for key, fields in definitions.items():
        if not re.fullmatch(NAME_PATTERN, name := str(key)):
            raise InputError(
                f"The scenario name {name[:60]!r} is not up to 100 letters, digits, _, - and dots."
            )
        if not isinstance(fields, Mapping | Scenario | None):
            raise InputError(f"The scenario {name!r} is not a mapping of fields, such as where.")
        values = {n: value for n, value in dict(fields or {}).items() if value is not None}
        scenarios[name] = Scenario.parse(values, f"The scenario {name!r}")
    return scenarios


def format_scenarios(definitions: dict[str, dict[str, Any]]) -> str:
    """Return `definitions`, each a `Scenario.to_dict()`, as YAML for `read_scenarios`."""
    return str(yaml.safe_dump(definitions, sort_keys=False, allow_unicode=True))
