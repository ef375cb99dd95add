"""What Kedro-Viz shows of a run: each dataset's statistics, and the statuses in its Workflow tab.

Its hooks cannot collect these. They miss skipped nodes and every partial run, and report the size
of a versioned dataset's directory as that of its file.
"""

import json
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from kedro.io.core import VERSION_FORMAT
from kedro.pipeline import Pipeline
from kedro_viz.constants import PIPELINE_EVENT_FULL_PATH, VIZ_METADATA_DIR
from kedro_viz.integrations.kedro.hooks_utils import hash_node

from dayzero.lineage.records import Lineage, RunRecord
from dayzero.lineage.store import LineageStore
from dayzero.pipelines.provenance.graph.contents import list_run_nodes, strip_transcoding
from dayzero.runtime.files import write_atomically
from dayzero.storage.serialization import TREE_ARRAY_NAME


def compute_statistics(store: LineageStore) -> dict[str, dict[str, int]]:
    """Return the row count, column count and file size of each latest version in `store`."""
    lineages = {name: store.read_latest_lineage(name) for name in store.datasets}
    return summarise_lineages(lineages)


def summarise_lineages(lineages: Mapping[str, Lineage]) -> dict[str, dict[str, int]]:
    """Return the statistics of the datasets of `lineages`, and of their raw inputs."""
    statistics: dict[str, dict[str, int | None]] = {}
    for name, lineage in lineages.items():
        rows, columns = lineage.rows, None if lineage.rows is None else len(lineage.columns)
        if (tree_shape := lineage.columns.get(TREE_ARRAY_NAME, "")).startswith("uint8 ["):
            # Arrays are no columns, and release 0.3 recorded the tree's length as the row count.
            rows, columns = None if tree_shape == f"uint8 [{rows}]" else rows, None
        file_size = None if lineage.placeholder else lineage.size
        statistics[name] = {"rows": rows, "columns": columns, "file_size": file_size}
        for raw_name, source in lineage.raw.items():
            size = sum(file.size for file in source.files) or None
            statistics.setdefault(raw_name, {"file_size": size})
    return {
        name: {key: value for key, value in fields.items() if value is not None}
        for name, fields in statistics.items()
    }


def build_run_events(run: RunRecord, node_ids: Mapping[str, str]) -> list[dict[str, Any]]:
    """Return Kedro-Viz's events for `run`. `node_ids` maps nodes' names to its ids.

    A node that the run did not select or did not reach has no event, and is drawn in grey.
    """
    start = datetime.strptime(run.run, VERSION_FORMAT).replace(tzinfo=UTC)
    events: list[dict[str, Any]] = [
        {"event": "before_pipeline_run", "timestamp": start.isoformat()}
    ]
    statistics = summarise_lineages({name: usage.lineage for name, usage in run.datasets.items()})
    for node in list_run_nodes(run):
        if node.name not in node_ids or node.status in ("unselected", "pending"):
            continue
        fields = {"node": node.name, "node_id": node_ids[node.name]}
        events.append({"event": "after_node_run", **fields, "duration": node.seconds or 0})
        if node.status == "failed":  # The exception's message could contain a user id or a path.
            error = f"{node.name} failed in run {run.run}, whose output gives the cause."
            events.append({"event": "on_node_error", **fields, "error": error})
            continue
        for name in map(strip_transcoding, [*node.inputs, *node.outputs]):
            size = statistics.get(name, {}).get("file_size", 0)
            fields = {"dataset": name, "node_id": hash_node(name)}
            events.append({"event": "after_dataset_saved", **fields, "size": size})
    end = {"timestamp": (start + timedelta(seconds=run.seconds)).isoformat()}
    if run.status == "finished":
        return [*events, {"event": "after_pipeline_run", **end}]
    return [
        *events,
        {"event": "on_pipeline_error", "error": f"Run {run.run} did not finish.", **end},
    ]


def build_run_status(run: RunRecord, node_ids: Mapping[str, str]) -> dict[str, Any]:
    """Return the response of /api/run-status for `run`. `node_ids` maps nodes' names to ids."""
    # This import takes in FastAPI, which a run does not need.
    from kedro_viz.api.rest.responses.run_events import transform_events_to_structured_format

    response = transform_events_to_structured_format(build_run_events(run, node_ids))
    status: dict[str, Any] = response.model_dump(mode="json")
    status["pipeline"]["run_id"] = run.run
    if run.status == "unfinished":
        status["pipeline"]["status"] = run.status
    return status


def write_viz_metadata(store: LineageStore, run: RunRecord, pipeline: Pipeline) -> None:
    """For `kedro viz build`: write the statistics of `store` and `run`'s events on `pipeline`."""
    node_ids = {node.name: hash_node(node) for node in pipeline.nodes}
    files = {
        VIZ_METADATA_DIR / "stats.json": compute_statistics(store),
        PIPELINE_EVENT_FULL_PATH: build_run_events(run, node_ids),
    }
    for name, content in files.items():
        with write_atomically(store.project / name) as temporary_path:
            temporary_path.write_text(json.dumps(content))
