"""All the nodes of a project and their datasets, as one run sees and records them."""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from kedro.io import CatalogProtocol
from kedro.io.core import is_parameter
from kedro.pipeline import Node, Pipeline
from kedro.pipeline.pipeline import CircularDependencyError, ConfirmNotUniqueError

from dayzero.lineage.records import DatasetRecord, NodeRecord
from dayzero.lineage.redactor import Redactor
from dayzero.lineage.store import RUN_DATASET, LineageStore
from dayzero.pipelines import PIPELINES
from dayzero.pipelines.builders import get_node_name, list_dataset_names
from dayzero.pipelines.provenance.node_parameters import convert_to_json
from dayzero.pipelines.provenance.tracking import (
    DatasetTracker,
    OutputTracker,
    build_tracker,
    resolve_entry,
)
from dayzero.pipelines.registry import DEFAULT_PIPELINE


class ProjectGraph:
    """The nodes of a run, and each other registered node that does not make the same dataset.

    Args:
        selected: The nodes of the run.
        registered: The project's pipelines, by name.
        catalog: The run's catalog.
        store: Holds the datasets' versions.
        load_versions: The value of `--load-versions`.
    """

    def __init__(
        self,
        selected: Pipeline,
        registered: Mapping[str, Pipeline],
        catalog: CatalogProtocol[Any, Any],
        store: LineageStore,
        load_versions: Mapping[str, str],
    ) -> None:
        self.selected, self.catalog, self._store = selected, catalog, store
        self.pipeline = _add_compatible_nodes(selected, registered)
        self.nodes = sort_nodes(self.pipeline)
        self.node_names = {get_node_name(n) for p in registered.values() for n in p.nodes}
        self.nodes_by_pipeline = {
            name: set(pipeline.nodes)
            for name, pipeline in registered.items()
            if name != DEFAULT_PIPELINE
        }
        self.producers = {name: n for n in self.nodes for name in list_dataset_names(n.outputs)}
        # A transcoded dataset has several entries. The one that is saved says where it is.
        names = [*sorted(self.pipeline.all_inputs()), *sorted(self.pipeline.all_outputs())]
        self._entry_names = {n.partition("@")[0]: n for n in names if not is_parameter(n)}
        self.entries = {n: resolve_entry(catalog, n) for n in set(names) if not is_parameter(n)}
        self._load_versions = {n.partition("@")[0]: v for n, v in load_versions.items()}
        self._trackers: dict[str, DatasetTracker] = {}

    def get_tracker(self, dataset: str) -> DatasetTracker:
        """Return the tracker of `dataset`, which has no transcoding suffix."""
        if dataset not in self._trackers:
            self._trackers[dataset] = build_tracker(
                dataset,
                self.entries[self._entry_names[dataset]],
                self.catalog,
                self._store,
                dataset in self.producers,
                self._load_versions.get(dataset),
            )
        return self._trackers[dataset]

    def get_input_trackers(self, node: Node) -> dict[str, DatasetTracker]:
        """Return the trackers of the inputs of `node`. The id of the run is no dependency."""
        names = list_dataset_names(node.inputs)
        return {name: self.get_tracker(name) for name in names if name != RUN_DATASET}

    def get_output_trackers(self, names: list[str] | set[str]) -> dict[str, OutputTracker]:
        """Return the trackers of those datasets in `names` that have versions."""
        trackers = {name: self.get_tracker(name) for name in sorted(list_dataset_names(names))}
        return {name: t for name, t in trackers.items() if isinstance(t, OutputTracker)}

    def list_pipelines(self, node: Node) -> list[str]:
        """Return the registered pipelines that contain `node`."""
        return [name for name, nodes in self.nodes_by_pipeline.items() if node in nodes]

    def describe_nodes(self, redactor: Redactor) -> list[NodeRecord]:
        """Return a record for each node, with no secret that `redactor` knows."""
        records, selected = [], set(self.selected.nodes)
        for node in self.nodes:
            function, source = node.func, ""
            while isinstance(function, partial):
                function = function.func
            if not hasattr(function, "__name__"):
                function = type(function)
            with suppress(OSError, TypeError):  # It was compiled, or typed into a shell.
                source = inspect.getsource(function)
            record = NodeRecord(
                name=node.name,
                namespace=node.namespace,
                pipelines=self.list_pipelines(node),
                inputs=node.inputs,
                outputs=node.outputs,
                tags=sorted(node.tags),
                function=f"{getattr(function, '__module__', '')}:{function.__name__}",
                source=redactor.redact_text(source),
                status="pending" if node in selected else "unselected",
            )
            records.append(record)
        return records

    def describe_catalog(self, redactor: Redactor) -> dict[str, DatasetRecord]:
        """Return a record for each dataset, with no secret that `redactor` knows."""
        records, used = {}, set(list_dataset_names(self.selected.datasets())) - {RUN_DATASET}
        for name, entry_name in sorted(self._entry_names.items()):
            entry = self.entries[entry_name]
            address = entry.get("filepath") if name in self.producers else None
            has_file = isinstance(address, str) and "?" not in address
            records[name] = DatasetRecord(
                type=str(entry["type"]),
                file_name=PurePosixPath(str(address)).name if has_file else None,
                metadata=redactor.redact_value(convert_to_json(entry.get("metadata") or {})),
                untracked_reason=self.get_tracker(name).untracked_reason if name in used else None,
            )
        return records


def sort_nodes(pipeline: Pipeline) -> list[Node]:
    """Return the nodes of `pipeline` in topological order, and otherwise in dayzero's order."""

    def get_priority(node: Node) -> int:
        return PIPELINES.index(node.namespace) if node.namespace in PIPELINES else -1

    dependencies, remaining = pipeline.node_dependencies, sorted(pipeline.nodes, key=get_priority)
    ordered: dict[Node, None] = {}
    while remaining:
        node = next(node for node in remaining if dependencies[node] <= ordered.keys())
        remaining.remove(node)
        ordered[node] = None
    return list(ordered)


def _add_compatible_nodes(selected: Pipeline, registered: Mapping[str, Pipeline]) -> Pipeline:
    """Registered pipelines may be alternatives, which Kedro cannot put into one graph."""
    graph = selected
    for name in sorted(registered, key=lambda name: name != DEFAULT_PIPELINE):
        names, outputs = {n.name for n in graph.nodes}, set(list_dataset_names(graph.all_outputs()))
        nodes = [
            node
            for node in registered[name].nodes
            if node.name not in names and outputs.isdisjoint(list_dataset_names(node.outputs))
        ]
        with suppress(ValueError, CircularDependencyError, ConfirmNotUniqueError):
            graph = Pipeline([graph, *nodes]) if nodes else graph
    return graph
