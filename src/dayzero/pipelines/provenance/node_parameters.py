"""The parameters of a node, as a lineage records and compares them."""

import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from kedro.io import CatalogProtocol
from kedro.pipeline import Node, Pipeline
from pydantic_core import to_jsonable_python

from dayzero.errors import InputError
from dayzero.lineage.config import merge_configs
from dayzero.lineage.records import Lineage
from dayzero.lineage.redactor import Redactor, redact_named_secrets, redact_settings
from dayzero.pipelines import PIPELINES
from dayzero.pipelines.builders import is_builtin, list_parameter_names
from dayzero.pipelines.parameters import Parameters, dump_section, select_builtin_parameters
from dayzero.storage.hashes import hash_file
from dayzero.storage.migrations.parameters import drop_added_defaults

ALL_PARAMETERS = "parameters"  # Kedro's name for the node input that has them all
_RUN_OPTIONS = ("cluster", "rerun")


@dataclass
class RunParameters:
    """The parameters of one run."""

    values: dict[str, Any]  # as they are written, including the overrides
    overrides: dict[str, Any]  # from --params
    settings: Parameters  # dayzero's `values`, validated
    catalog: CatalogProtocol[Any, Any]
    redactor: Redactor

    def redact(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return top-level or dotted `values` as a record holds them."""
        builtin = select_builtin_parameters(values)
        return {
            name: redact_settings(value, name)
            if name in builtin or str(name).partition(".")[0] in PIPELINES
            else self.redactor.redact_value(convert_to_json(value), str(name))
            for name, value in values.items()
        }

    def record(self, node: Node, values: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Return what the lineage of `node` holds of `values`, by default the run's.

        For one of dayzero's nodes that is its pipeline's whole section, which an import restores.
        """
        return self.redact(self._select(node, self.values if values is None else values))

    def describe(self, nodes: list[Node]) -> dict[str, Any]:
        """Return the sections that `nodes` read, with the defaults that they take, for a record."""
        names = {name for node in nodes for name in list_parameter_names(node)}
        sections = {name.partition(".")[0] for name in names}
        values = {
            name: value
            for name, value in self.values.items()
            if name not in _RUN_OPTIONS and {ALL_PARAMETERS, str(name).partition(".")[0]} & sections
        }
        for section, _, key in (name.partition(".") for name in sorted(names)):
            if section in PIPELINES and key and get_nested(values.get(section, {}), key) is None:
                default = convert_to_json(self.settings.get_setting(f"{section}.{key}"))
                values[section] = values.get(section, {}) | {key: default}
        return self.redact(values)

    def find_redacted_name(self, node: Node) -> str | None:
        """Return a parameter of `node` whose value no record may hold, if it has one."""
        selected = self._select(node, self.values)
        # The files that dayzero's settings name are hashed, so their paths do not matter.
        redacted = redact_named_secrets(selected) if is_builtin(node) else self.redact(selected)
        return next((name for name, value in redacted.items() if value != selected[name]), None)

    def hash_named_files(self, node: Node) -> dict[str, str]:
        """Return the hash of each file that a parameter of a team's `node` names."""
        texts = () if is_builtin(node) else _iter_strings(self.record(node))
        return {text: hash_file(Path(text)) for text in texts if Path(text).is_file()}

    def find_changed_name(self, node: Node, recorded: Lineage) -> str | None:
        """Return the parameter or section of `node` that differs from `recorded`, if one does."""
        # An earlier run's --params stay in effect, unless this run overrides them.
        current = self.record(node, merge_configs(self.values, recorded.overrides, self.overrides))
        for name in sorted(recorded.parameters.keys() & current.keys()):
            old, new = recorded.parameters[name], current[name]
            if is_builtin(node):
                old = redact_settings(old)
                new = drop_added_defaults(name, new, old, recorded.dayzero)
            elif name == ALL_PARAMETERS:  # dayzero's own sections are not held against it.
                old, new = ({k: v for k, v in p.items() if k not in PIPELINES} for p in (old, new))
            if not has_equal_parameters(node, {name: old}, {name: new}):
                return name
        return None

    def _select(self, node: Node, values: Mapping[str, Any]) -> dict[str, Any]:
        selected: dict[str, Any] = {}
        for name in list_parameter_names(node):
            if name == ALL_PARAMETERS:
                selected[name] = {k: v for k, v in values.items() if k not in _RUN_OPTIONS}
            elif is_builtin(node):
                key = name.partition(".")[0] if name.startswith(f"{node.namespace}.") else name
                selected[key] = get_nested(values, key) or {}
            else:
                selected[name] = self._get_custom_value(name, values)
        return dict(convert_to_json(selected))

    def _get_custom_value(self, name: str, values: Mapping[str, Any]) -> Any:
        """A hook may have put another value in the catalog than the configured one."""
        configured, key = get_nested(self.values, name), f"params:{name}"
        if name.partition(".")[0] not in PIPELINES and key in self.catalog.keys():  # noqa: SIM118
            loaded = self.catalog[key].load()
            # Kedro turns a configured dict into the typed object that a selected node asks for.
            is_typed = isinstance(configured, dict) and convert_to_json(loaded) != loaded
            if not is_typed and convert_to_json(loaded) != convert_to_json(configured):
                return loaded
        return get_nested(values, name)


def fill_settings(
    catalog: CatalogProtocol[Any, Any], pipeline: Pipeline, settings: Parameters
) -> None:
    """Give nodes dayzero's settings as they are validated, with their defaults.

    Args:
        catalog: Its `params:` entries are set.
        pipeline: The nodes.
        settings: The validated settings.
    """
    typed_names = {n for node in filter(is_builtin, pipeline.nodes) for n in node.inputs}
    for name in {name for node in pipeline.nodes for name in list_parameter_names(node)}:
        if name.partition(".")[0] in PIPELINES:
            key, value = f"params:{name}", settings.get_setting(name)
            value = value if key in typed_names else convert_to_json(value)
            with _silence_logger("kedro.io.data_catalog"):  # It warns of each replacement.
                catalog[key] = value


def has_equal_parameters(node: Node, first: dict[str, Any], second: dict[str, Any]) -> bool:
    """Return whether `node` receives the same values from the recorded `first` and `second`."""
    section = str(node.namespace)
    if first == second or not (is_builtin(node) and section in first and section in second):
        return first == second
    if first | {section: None} != second | {section: None}:
        return False
    try:
        old, new = (_dump_section(section, json.dumps(p[section])) for p in (first, second))
    except InputError:
        return False
    return all(get_nested(old, n) == get_nested(new, n) for n in list_parameter_names(node))


def get_nested(values: Mapping[str, Any], dotted_name: str) -> Any:
    """Return the entry `dotted_name` of `values`, or None. A key may itself contain dots."""
    if dotted_name in values:
        return values[dotted_name]
    for key, value in values.items():
        if isinstance(value, dict) and dotted_name.startswith(f"{key}."):
            return get_nested(value, dotted_name.removeprefix(f"{key}."))
    return None


def convert_to_json(value: Any) -> Any:
    """Return `value` as it is after a round trip through a stored record."""
    return to_jsonable_python(value, inf_nan_mode="strings", bytes_mode="hex", fallback=repr)


@contextmanager
def _silence_logger(name: str) -> Iterator[None]:
    logger = logging.getLogger(name)
    was_disabled, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = was_disabled


@lru_cache(maxsize=64)
def _dump_section(name: str, content: str) -> dict[str, Any]:
    return {name: dump_section(name, json.loads(content))}


def _iter_strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _iter_strings(part)
