"""A Kedro session that validates its options, and skips nodes whose outputs are stored."""

import logging
from collections import Counter
from collections.abc import Container, Iterable
from typing import Any

from kedro.framework.project import pipelines
from kedro.framework.session import KedroSession
from kedro.io import CatalogProtocol
from kedro.pipeline import Node, Pipeline
from kedro.runner import AbstractRunner, SequentialRunner
from pluggy import PluginManager

from dayzero.errors import InputError, build_unknown_name_error
from dayzero.pipelines.builders import get_node_name, list_dataset_names
from dayzero.pipelines.hooks import RUN_HOOKS
from dayzero.pipelines.provenance.project_graph import sort_nodes
from dayzero.pipelines.registry import DEFAULT_PIPELINE
from dayzero.pipelines.run_checks import reject_parallel_runner
from dayzero.runtime.progress import track_progress

logger = logging.getLogger(__name__)

Names = Iterable[str] | None


class SkippingRunner(SequentialRunner):
    """Passes the nodes to the runner `inner` one at a time, since no hook can skip a node."""

    def __init__(self, inner: AbstractRunner) -> None:
        super().__init__()
        reject_parallel_runner(type(inner).__name__)
        self.inner = inner

    def run(
        self,
        pipeline: Pipeline,
        catalog: CatalogProtocol[Any, Any],
        hook_manager: PluginManager | None = None,
        run_id: str | None = None,
        only_missing_outputs: bool = False,
    ) -> dict[str, Any]:
        """Run the nodes whose outputs cannot be reused. The parameters are Kedro's."""
        recorder, nodes = RUN_HOOKS.recorder, sort_nodes(pipeline)
        graph, free_inputs = recorder.graph, pipeline.inputs()
        load_counts = Counter(name for node in nodes for name in node.inputs)
        # Skipped nodes with an output in memory, which must run if a later node does read it.
        deferred: dict[Node, str] = {}

        def release_inputs(node: Node) -> None:
            load_counts.subtract(node.inputs)
            for name in node.inputs:
                if not load_counts[name] and name not in free_inputs and name in catalog:
                    catalog.release(name)

        def run_node(node: Node) -> None:
            for name, tracker in graph.get_output_trackers(node.inputs).items():
                if tracker.is_in_memory and graph.producers[name] in deferred:
                    del deferred[graph.producers[name]]
                    run_node(graph.producers[name])
            self.inner.run(Pipeline([node]), catalog, hook_manager, run_id)
            release_inputs(node)

        for node in nodes:
            with track_progress(get_node_name(node)):
                if only_missing_outputs and recorder.keep_fresh_outputs(node):
                    reason = "its outputs are there"
                elif recorder.reuse_outputs(node):
                    reason = "unchanged"
                else:
                    run_node(node)
                    continue
            if any(t.is_in_memory for t in graph.get_output_trackers(node.outputs).values()):
                deferred[node] = reason
            else:
                logger.info("── %s: %s, so skipped", get_node_name(node), reason)
                release_inputs(node)
        for node, reason in deferred.items():
            logger.info("── %s: %s, so skipped", get_node_name(node), reason)
        return {name: catalog[name] for name in pipeline.outputs()}


class Session(KedroSession):
    """The project's session class, which runs every pipeline through `SkippingRunner`."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        # A team's settings.py may set HOOKS to its own alone, as Kedro's documentation does.
        if not self._hook_manager.is_registered(RUN_HOOKS):
            self._hook_manager.register(RUN_HOOKS)

    def run(
        self,
        pipeline_name: str | None = None,
        pipeline_names: list[str] | None = None,
        tags: Names = None,
        runner: AbstractRunner | None = None,
        node_names: Names = None,
        from_nodes: Names = None,
        to_nodes: Names = None,
        from_inputs: Names = None,
        to_outputs: Names = None,
        load_versions: dict[str, str] | None = None,
        namespaces: Names = None,
        only_missing_outputs: bool = False,
    ) -> dict[str, Any]:
        """Run as `KedroSession.run` does. dayzero's nodes may be named without a namespace."""
        names = _validate_names(
            "pipeline", [pipeline_name] if pipeline_name else pipeline_names, pipelines
        )
        selected = sum((pipelines[name] for name in names or [DEFAULT_PIPELINE]), Pipeline([]))
        if not selected.nodes:
            raise InputError(f"The pipeline {', '.join(names) or DEFAULT_PIPELINE} has no nodes.")
        full_names = {get_node_name(node): node.name for node in selected.nodes}

        def qualify_names(requested: Names) -> list[str]:
            return [
                name if name in full_names.values() else full_names[name]
                for name in _validate_names("node", requested, full_names, full_names.values())
            ]

        inputs, outputs = selected.all_inputs(), selected.all_outputs()
        filters: dict[str, Any] = {
            "tags": _validate_names(
                "tag", tags, {tag for node in selected.nodes for tag in node.tags}
            ),
            "node_names": qualify_names(node_names),
            "from_nodes": qualify_names(from_nodes),
            "to_nodes": qualify_names(to_nodes),
            "from_inputs": _validate_names(
                "input", from_inputs, inputs, list_dataset_names(inputs)
            ),
            "to_outputs": _validate_names(
                "output", to_outputs, outputs, list_dataset_names(outputs)
            ),
        }
        selected_namespaces = _validate_names(
            "namespace",
            namespaces,
            {name for node in selected.nodes for name in node.namespace_prefixes},
        )
        try:
            selected.filter(**filters, node_namespaces=selected_namespaces)
        except ValueError:
            raise InputError("Together, these options leave no node to run.") from None
        datasets = {name for pipeline in pipelines.values() for name in pipeline.datasets()}
        _validate_names("dataset in --load-versions", load_versions, datasets)
        return super().run(
            pipeline_names=names,
            runner=SkippingRunner(runner or SequentialRunner()),
            only_missing_outputs=only_missing_outputs,
            load_versions=load_versions,
            namespaces=selected_namespaces,
            **filters,
        )


def _validate_names(
    label: str, requested: Names, valid: Iterable[str], aliases: Container[str] = ()
) -> list[str]:
    names, choices = list(requested or ()), sorted(valid)
    for name in names:
        if name not in choices and name not in aliases:
            raise build_unknown_name_error(label, name, choices)
    return names
