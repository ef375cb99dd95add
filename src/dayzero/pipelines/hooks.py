"""Kedro's hooks: they check and record every run, and show the results at its end."""

import os
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from kedro.framework.context import KedroContext
from kedro.framework.hooks import hook_impl
from kedro.framework.project import pipelines, settings
from kedro.io import CatalogProtocol
from kedro.pipeline import Node, Pipeline

from dayzero import __version__
from dayzero.errors import InputError
from dayzero.lineage.config import format_run_command, is_project, merge_configs
from dayzero.lineage.records import RunRecord
from dayzero.lineage.redacted_paths import collect_full_paths
from dayzero.lineage.redactor import Redactor
from dayzero.lineage.store import LineageStore
from dayzero.pipelines import run_checks
from dayzero.pipelines.builders import is_builtin, list_parameter_names
from dayzero.pipelines.parameters import Parameters, select_builtin_parameters
from dayzero.pipelines.provenance.config import ConfigLoader
from dayzero.pipelines.provenance.freshness import FreshnessChecker
from dayzero.pipelines.provenance.inherited_parameters import (
    read_imported_sections,
    read_index_overrides,
)
from dayzero.pipelines.provenance.node_parameters import RunParameters, fill_settings
from dayzero.pipelines.provenance.project_graph import ProjectGraph
from dayzero.pipelines.provenance.recorder import RunRecorder
from dayzero.pipelines.provenance.sources import RawData
from dayzero.pipelines.provenance.viz_metadata import write_viz_metadata
from dayzero.pipelines.registry import RAW_TABLES
from dayzero.report.examples import format_first_example
from dayzero.report.verdict import Verdict
from dayzero.runtime.workers import use_cluster
from dayzero.storage.source_code import get_library_versions, hash_source

Catalog = CatalogProtocol[Any, Any]


class RunHooks:
    """The method names and their parameters are those of Kedro's hook specifications."""

    def __init__(self) -> None:
        self.cluster = ExitStack()

    @hook_impl
    def after_context_created(self, context: KedroContext) -> None:
        if not isinstance(context.config_loader, ConfigLoader):
            raise InputError("settings.py must import CONFIG_LOADER_CLASS from dayzero.settings.")
        self.project, self.loader = context.project_path, context.config_loader
        self.local_values = self.loader["parameters"]
        self.local_settings = _parse_settings(self.local_values)

    @hook_impl
    def after_catalog_created(self, conf_catalog: dict[str, Any]) -> None:
        self.catalog_entries = conf_catalog

    @hook_impl(trylast=True)  # after a team's hooks, which may add to the catalog
    def before_pipeline_run(
        self, run_params: dict[str, Any], pipeline: Pipeline, catalog: Catalog
    ) -> None:
        if str(self.project) not in sys.path:
            sys.path.append(str(self.project))  # for an external scorer in the project
        hash_source.cache_clear()  # A notebook may have reloaded the code since its last run.
        store = LineageStore(self.project, self.loader, self.catalog_entries)
        load_versions = run_params["load_versions"] or {}
        graph = ProjectGraph(pipeline, dict(pipelines), catalog, store, load_versions)
        run_checks.check_options(run_params, graph)
        parameters = self._resolve_parameters(run_params, graph, store)
        has_hooks = any(hooks is not self for hooks in settings.HOOKS)
        run_checks.check_parameter_names(
            parameters, graph, self.project, store.environment, has_hooks
        )
        self.settings = parameters.settings
        for node in pipeline.nodes:
            for run in self.settings.list_experiments(list_parameter_names(node)):
                if run.scorer in self.local_settings.list_external_scorers():
                    run.build_scorer()  # Invalid settings fail before any node runs.
        fill_settings(catalog, graph.pipeline, self.settings)
        run_checks.check_catalog(graph)
        overrides, selected = parameters.overrides, set(pipeline.nodes)
        record = RunRecord(
            run=run_params["run_id"],
            environment=store.environment,
            pipelines=[name for name, nodes in graph.nodes_by_pipeline.items() if nodes & selected],
            overrides=parameters.redact({k: v for k, v in overrides.items() if k != "cluster"}),
            full_paths=collect_full_paths(select_builtin_parameters(overrides)),
            dayzero=__version__,
            commit=_read_git_commit(self.project),
            libraries=get_library_versions(),
            nodes=graph.describe_nodes(parameters.redactor),
            catalog=graph.describe_catalog(parameters.redactor),
            parameters=parameters.describe(graph.nodes),
        )
        command = format_run_command(self.project, store.environment)
        self.recorder = RunRecorder(store, record, FreshnessChecker(graph, parameters, command))
        self.cluster.close()
        self.cluster.enter_context(use_cluster(self.settings.cluster))

    @hook_impl
    def before_dataset_loaded(self, node: Node) -> None:
        self._start_node(node)

    @hook_impl
    def before_node_run(self, node: Node, inputs: dict[str, Any]) -> dict[str, RawData]:
        self._start_node(node)  # A node without inputs has loaded nothing.
        # A table from a team's node or dataset is read as a file would be.
        names = inputs.keys() & RAW_TABLES.values() if is_builtin(node) else ()
        if not (tables := {n: inputs[n] for n in names if not isinstance(inputs[n], RawData)}):
            return {}
        options = self.loader["globals"]
        return {
            name: RawData(table, name, options["columns"], events=options["events"])
            for name, table in tables.items()
        }

    @hook_impl
    def after_node_run(self, node: Node) -> None:
        if not node.outputs:
            self.recorder.record_node(node, "ran")

    @hook_impl
    def after_dataset_saved(self, dataset_name: str, data: Any, node: Node) -> None:
        self.recorder.record_save(node, dataset_name, data)

    @hook_impl
    def on_pipeline_error(self) -> None:
        self.cluster.close()
        self.recorder.record_failure()
        self._update_viz()

    @hook_impl
    def after_pipeline_run(self, pipeline: Pipeline, catalog: Catalog) -> None:
        self.cluster.close()
        self.recorder.record_success()
        self._update_viz()
        if any("report" in node.outputs for node in filter(is_builtin, pipeline.nodes)):
            path = catalog["report"].path
            print(format_first_example(catalog.load("example_lists")))
            print(Verdict.of(catalog.load("metrics"), catalog.load("comparisons")), end="\n\n")
            print(f"The report is at {path if '://' in path else os.path.relpath(path)}")

    def _resolve_parameters(
        self, run_params: dict[str, Any], graph: ProjectGraph, store: LineageStore
    ) -> RunParameters:
        overrides, only_missing = (
            run_params["runtime_params"] or {},
            run_params["only_missing_outputs"],
        )
        if "item_index" in graph.selected.inputs() or only_missing:
            overrides = merge_configs(read_index_overrides(store), overrides)
        reruns_ingestion = "study_design" in graph.selected.all_outputs() and not only_missing
        imported = {} if reruns_ingestion else read_imported_sections(store, self.loader)
        values = merge_configs(self.local_values | imported, overrides)
        parsed = self.local_settings if values == self.local_values else _parse_settings(values)
        if only_missing and parsed.rerun:
            raise InputError("--only-missing-outputs and rerun=true contradict each other.")
        return RunParameters(values, overrides, parsed, graph.catalog, Redactor(store.credentials))

    def _start_node(self, node: Node) -> None:
        self.recorder.start_node(node)
        trusted_scorers = self.local_settings.list_external_scorers()
        for run in self.settings.list_experiments(list_parameter_names(node)):
            if not run.builtin_class and run.scorer not in trusted_scorers:
                raise InputError(
                    f"The imported run names the scorer {run.scorer}, and a bundle never causes an "
                    "import. If you trust that code, name it in your own parameters.yml."
                )

    def _update_viz(self) -> None:
        if is_project(self.project):
            with suppress(InputError):  # Only the graph would miss it.
                recorder = self.recorder
                write_viz_metadata(recorder.store, recorder.record, recorder.graph.pipeline)


RUN_HOOKS = RunHooks()


def _parse_settings(values: dict[str, Any]) -> Parameters:
    return Parameters.parse(select_builtin_parameters(values), "Parameters")


def _read_git_commit(project: Path) -> str | None:
    with suppress(OSError):
        result = subprocess.run(["git", "rev-parse", "HEAD"], cwd=project, capture_output=True)
        return result.stdout.decode().strip() if result.returncode == 0 else None
    return None
