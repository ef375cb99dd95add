"""The graph of one finished run as a static site, with no local path and no user id.

`kedro viz build` draws today's code and the latest files, whichever runs wrote them. So this builds
a pipeline of placeholders from the run's record, and has Kedro-Viz lay that out.
"""

import ast
import logging
import re
import shutil
from contextlib import suppress
from pathlib import Path
from textwrap import dedent
from typing import Any

import kedro_viz
from kedro.framework import project
from kedro.io import DataCatalog, MemoryDataset
from kedro.io.core import is_parameter
from kedro.pipeline import Node, Pipeline
from kedro.pipeline.preview_contract import TextPreview
from kedro_viz.api.rest.responses.nodes import get_node_metadata_response
from kedro_viz.api.rest.responses.pipelines import get_pipeline_response
from kedro_viz.api.rest.responses.utils import get_encoded_response
from kedro_viz.api.rest.responses.version import get_static_version_response
from kedro_viz.data_access import data_access_manager
from kedro_viz.integrations.kedro.data_loader import load_data
from kedro_viz.integrations.kedro.hooks_utils import hash_node
from kedro_viz.models.flowchart.nodes import DataNode, ParametersNode
from kedro_viz.models.metadata import NodeExtras
from kedro_viz.server import populate_data

from dayzero.errors import InputError
from dayzero.lineage.config import format_run_command
from dayzero.lineage.records import DatasetRecord, RunRecord
from dayzero.lineage.store import LineageStore
from dayzero.pipelines.provenance.graph.contents import (
    NodeState,
    resolve_nodes,
    select_datasets,
    strip_transcoding,
)
from dayzero.pipelines.provenance.graph.page import REPORT_FILE, customise_page
from dayzero.pipelines.provenance.graph.previews import PreviewReader
from dayzero.pipelines.provenance.node_parameters import ALL_PARAMETERS, get_nested
from dayzero.pipelines.provenance.viz_metadata import build_run_status, summarise_lineages
from dayzero.runtime.files import write_atomically
from dayzero.runtime.redaction import redact_paths

logger = logging.getLogger(__name__)

_FRONTEND_DIRECTORY = Path(kedro_viz.__file__).parent / "html"
_UNNAMED_NODE_SUFFIX = re.compile(r"__[0-9a-f]{8}$")  # Kedro adds it to the function's name.


def export_graph(store: LineageStore, output_directory: Path, run: RunRecord | None = None) -> str:
    """Write the site of a run, and return the run's id.

    Args:
        store: The environment.
        output_directory: An empty or absent directory.
        run: By default, the latest that finished.
    """
    if output_directory.exists() and any(output_directory.iterdir()):
        raise InputError(f"{output_directory} is not empty. Name a new directory.")
    run = run or _find_latest_run(store)
    if not run.has_results:
        raise InputError(f"Run {run.run} did not finish with results, so it cannot be exported.")
    files = _build_files(store, run)
    shutil.copytree(_FRONTEND_DIRECTORY / "assets", output_directory / "assets")
    shutil.copy(_FRONTEND_DIRECTORY / "favicon.ico", output_directory)
    for name, content in files.items():
        with write_atomically(output_directory / name) as temporary_path:
            temporary_path.write_bytes(content)
    return run.run


def _find_latest_run(store: LineageStore) -> RunRecord:
    if not (run := store.find_latest_run()):
        raise InputError(
            f"No run has finished in the {store.environment} environment, so there is nothing to "
            f"show. Start one with: {format_run_command(store.project, store.environment)}"
        )
    if (newest := next(store.iter_runs())).status != "finished":
        logger.warning("Run %s did not finish, so nothing of it is exported.", newest.run)
    return run


def _build_files(store: LineageStore, run: RunRecord) -> dict[str, bytes]:
    """Return the site's pages and API responses, by path."""
    logging.getLogger("kedro_viz").setLevel(logging.ERROR)  # It would warn of absent files.
    catalog, _, extras = load_data(
        store.project, store.environment, package_name=project.PACKAGE_NAME
    )
    datasets = select_datasets(store, run)
    states = resolve_nodes(store, run, datasets)
    records = run.catalog or {
        name: DatasetRecord(type=store.catalog_entries[name]["type"], file_name=versions.file_name)
        for name, versions in store.native_datasets.items()
    }
    reader = PreviewReader(store, catalog, datasets, [state.record for state in states])
    node_ids = _populate_viz(states, records, extras)

    responses = _describe_datasets(reader, records)
    for state in states:
        task = data_access_manager.nodes.get_node_by_id(node_ids[state.record.name])
        responses[f"nodes/{task.id}"] = response = _describe_node(state, records)
        task.name, task.parameters = _UNNAMED_NODE_SUFFIX.sub("", task.name), response["parameters"]
    responses["run-status"] = build_run_status(run, node_ids)
    responses["version"] = get_static_version_response()
    responses["main"] = get_pipeline_response()
    for name in data_access_manager.registered_pipelines.get_pipeline_ids():
        responses[f"pipelines/{name}"] = get_pipeline_response(name)

    files = {f"api/{path}": get_encoded_response(response) for path, response in responses.items()}
    html = (_FRONTEND_DIRECTORY / "index.html").read_text("utf-8")
    # A static server needs a file for the Workflow tab's address, or a reload fails.
    for path, base in (("index.html", "./"), ("workflow/index.html", "../")):
        files[path] = customise_page(html, run, bool(reader.report), base).encode()
    return files | ({REPORT_FILE: reader.report} if reader.report else {})


def _describe_datasets(reader: PreviewReader, records: dict[str, DatasetRecord]) -> dict[str, Any]:
    """Return the API response for each dataset and parameter that Kedro-Viz holds, by path."""
    statistics = summarise_lineages({n: usage.lineage for n, usage in reader.datasets.items()})
    responses = {}
    for node in data_access_manager.nodes.as_list():
        if isinstance(node, ParametersNode):
            responses[f"nodes/{node.id}"] = get_node_metadata_response(node.id)
        elif isinstance(node, DataNode):
            record = records.get(node.name) or DatasetRecord(type="")
            preview = reader.build_preview(node.name, record.metadata)
            node.dataset_type = ".".join(record.type.split(".")[-3:])  # as Kedro-Viz shortens it
            responses[f"nodes/{node.id}"] = {
                "type": node.dataset_type,
                "filepath": record.file_name,
                "preview": preview.content,
                "preview_type": preview.type_name,
                "stats": statistics.get(node.name),
            }
    return responses


def _populate_viz(
    states: list[NodeState], records: dict[str, DatasetRecord], extras: dict[str, NodeExtras]
) -> dict[str, str]:
    """Give Kedro-Viz a placeholder for each of `states`, and return their ids by name."""
    nodes = [
        Node(
            lambda *inputs: None,
            list(map(strip_transcoding, record.inputs)) or None,
            list(map(strip_transcoding, record.outputs)) or None,
            name=re.sub(r"[^\w.-]", "", record.name.removeprefix(f"{record.namespace}.")),
            namespace=record.namespace,
            tags=record.tags,
        )
        for record in (state.record for state in states)
    ]
    members = {"__default__": nodes}
    placeholders: dict[str, Any] = {}
    # Where nodes share a parameter, those of this run come last and take precedence.
    for state, node in sorted(
        zip(states, nodes, strict=True), key=lambda pair: pair[0].record.status != "unselected"
    ):
        for name in state.record.pipelines:
            if name != "__default__" and re.fullmatch(r"\w[\w. -]*", name):  # It names a file.
                members.setdefault(name, []).append(node)
        for name in [*node.inputs, *node.outputs]:
            if is_parameter(name):
                placeholders[name] = MemoryDataset(_get_parameter(state.parameters, name))
            else:
                record = records.get(name)
                placeholders[name] = MemoryDataset(metadata=record.metadata if record else None)
    styles = {name: NodeExtras(styles=extra.styles) for name, extra in extras.items()}
    data_access_manager.reset_fields()
    pipelines = {name: Pipeline(pipeline_nodes) for name, pipeline_nodes in members.items()}
    populate_data(data_access_manager, DataCatalog(placeholders), pipelines, styles)
    return {s.record.name: hash_node(node) for s, node in zip(states, nodes, strict=True)}


def _describe_node(state: NodeState, records: dict[str, DatasetRecord]) -> dict[str, Any]:
    """Return the API response for the node of `state`, whose outputs `records` describes."""
    node, paragraphs = state.record, []
    with suppress(SyntaxError, IndexError, TypeError):  # A lambda's source is no definition.
        definition: Any = ast.parse(dedent(node.source)).body[0]
        paragraphs.append(ast.get_docstring(definition))
    for name in map(strip_transcoding, node.outputs):
        if name in records and (description := records[name].metadata.get("description")):
            paragraphs.append(f"{name}: {description}")
    text = "\n\n".join(filter(None, [*paragraphs, state.note]))
    return {
        "code": node.source or "# No record has the source that computed these outputs.",
        "filepath": node.function or None,
        "parameters": {
            name.removeprefix("params:"): _get_parameter(state.parameters, name)
            for name in filter(is_parameter, node.inputs)
        },
        "inputs": node.inputs,
        "outputs": node.outputs,
        "run_command": f"kedro run --to-nodes='{node.name}'",
        "preview": TextPreview(text).to_dict() if text else None,
    }


def _get_parameter(parameters: dict[str, Any], input_name: str) -> Any:
    """Return the value in `parameters` of an `input_name` such as `params:a.b`."""
    name = input_name.removeprefix("params:")
    if name == ALL_PARAMETERS:
        return parameters.get(name, parameters)
    return redact_paths(get_nested(parameters, name), name)  # Release 0.1 recorded whole paths.
