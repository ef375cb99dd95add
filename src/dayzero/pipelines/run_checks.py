"""The checks of a run's options, parameters and catalog, before any node runs."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kedro.io.core import is_parameter
from rapidfuzz import fuzz

from dayzero.errors import InputError, build_unknown_name_error
from dayzero.lineage.config import ConfigReader, get_conf_directory
from dayzero.pipelines import PIPELINES
from dayzero.pipelines.builders import (
    get_node_name,
    is_builtin,
    list_dataset_names,
    list_parameter_names,
)
from dayzero.pipelines.parameters import Parameters
from dayzero.pipelines.provenance.node_parameters import ALL_PARAMETERS, RunParameters
from dayzero.pipelines.provenance.project_graph import ProjectGraph
from dayzero.pipelines.provenance.tracking import AtomicTracker, FileTracker

_MIN_MISSPELLING_RATIO = 80
# Commands read these without the catalog, although no node of dayzero's may.
_COMMAND_INPUTS = {"report"}


def reject_parallel_runner(runner: str) -> None:
    """Raise `InputError` if the class name `runner` is Kedro's multiprocess runner."""
    if "ParallelRunner" in runner:
        raise InputError("ParallelRunner would lose the lineage. Nodes use all cores as it is.")


def check_options(run_params: Mapping[str, Any], graph: ProjectGraph) -> None:
    """Raise `InputError` for an option in `run_params` that the run of `graph` cannot honour."""
    reject_parallel_runner(run_params["runner"])  # Hooks are told only the name of its class.
    if run_params["only_missing_outputs"] and run_params["runner"] != "SkippingRunner":
        raise InputError(
            "With only_missing_outputs, a plain KedroSession would keep stale outputs. "
            "Use dayzero.pipelines.session.Session."
        )
    used = graph.selected.inputs()
    if stored_inputs := graph.producers.keys() & list_dataset_names(used):
        used |= graph.pipeline.to_outputs(*stored_inputs).datasets()
    for name in run_params["load_versions"] or ():
        if name in graph.selected.all_outputs():
            raise InputError(
                f"--load-versions names {name}, which this run would make anew. "
                f"Start after it, with --from-inputs {name}."
            )
        if name not in used:
            raise InputError(f"--load-versions names {name}, which this run does not use.")


def check_parameter_names(
    parameters: RunParameters, graph: ProjectGraph, project: Path, environment: str, has_hooks: bool
) -> None:
    """Raise `InputError` for a name that no node reads, if it is not a team's own.

    Args:
        parameters: The run's parameters.
        graph: The project's nodes.
        project: The project's directory.
        environment: The run's environment.
        has_hooks: Whether the project has hooks of its own, which may read any name.
    """
    read = {name.partition(".")[0] for n in graph.nodes for name in list_parameter_names(n)}
    for name in map(str, parameters.values):
        if name in Parameters.model_fields or name.partition(".")[0] in read:
            continue
        is_override = name in parameters.overrides
        builtin = Parameters.model_fields if is_override else PIPELINES
        is_misspelt = any(fuzz.ratio(name, other) >= _MIN_MISSPELLING_RATIO for other in builtin)
        may_be_read = not is_override or has_hooks or ALL_PARAMETERS in read
        if is_misspelt or not (may_be_read or _is_configured(name, project, environment)):
            valid_names = sorted({*Parameters.model_fields, *read} - {ALL_PARAMETERS})
            raise InputError(
                f"Parameters: {build_unknown_name_error('setting', name, valid_names)}"
            )


def check_catalog(graph: ProjectGraph) -> None:
    """Raise `InputError` if the run of `graph` lacks an input, or would misuse a team's dataset."""
    for name in sorted(graph.selected.inputs()):
        if is_parameter(name):
            if name not in graph.catalog.keys():  # noqa: SIM118 `in` matches factories
                raise InputError(f"A node reads {name}, which no parameters.yml sets.")
        elif producer := graph.producers.get(dataset := name.partition("@")[0]):
            if graph.get_output_trackers([dataset])[dataset].is_in_memory:
                raise InputError(
                    f"{name} is held in memory, so the run must include {get_node_name(producer)}."
                )
        elif name not in graph.catalog:
            raise InputError(f"A node reads {name}, which no node makes and no catalog.yml has.")
    builtin_inputs = {name for node in graph.nodes if is_builtin(node) for name in node.inputs}
    for node in filter(is_builtin, graph.selected.nodes):
        for name, tracker in graph.get_output_trackers([*node.inputs, *node.outputs]).items():
            if isinstance(tracker, AtomicTracker) or name.startswith("raw_"):
                continue
            has_foreign_file = isinstance(tracker, FileTracker) and (
                tracker.exists() and not tracker.versions.list_complete()
            )
            if name in builtin_inputs | _COMMAND_INPUTS or has_foreign_file:
                hint = f", to raw_{name} if dayzero is to read it" * (
                    f"raw_{name}" in builtin_inputs
                )
                raise InputError(
                    f"The project's catalog redefines {name}, which is one of dayzero's datasets. "
                    f"Rename your entry{hint}."
                )


def _is_configured(name: str, project: Path, environment: str) -> bool:
    """Return whether the files set the parameter `name`, or refer to it as a runtime parameter."""
    reference = re.compile(rf"runtime_params:\s*{re.escape(name)}\b".encode())
    paths = get_conf_directory(project).rglob("*.y*ml")
    return any(reference.search(path.read_bytes()) for path in paths) or (
        name in ConfigReader(project, environment)["parameters"]
    )
