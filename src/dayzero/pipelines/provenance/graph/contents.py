"""What the graph of one run shows: its dataset versions, and the nodes that computed them."""

from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple

from kedro.framework.project import pipelines

from dayzero.errors import InputError
from dayzero.lineage.records import DatasetUsage, NodeRecord, NodeStatus, RunRecord
from dayzero.lineage.store import LineageStore
from dayzero.pipelines import PIPELINES

_STATUS_BY_ACTION: dict[str, NodeStatus] = {"made": "ran", "reused": "skipped"}


class NodeState(NamedTuple):
    """A node of a run, with the code and the parameters that its outputs were computed with."""

    record: NodeRecord  # Its source is empty if no record has it.
    parameters: dict[str, Any]  # by section, or by a dotted name
    note: str = ""  # where its outputs came from, unless the run computed them


def strip_transcoding(name: str) -> str:
    """Return the dataset `name` without a suffix such as `@pandas`."""
    return name.partition("@")[0]


def list_run_nodes(run: RunRecord) -> list[NodeRecord]:
    """Return the nodes of `run`. A record from before 0.4 has them only in its lineages."""
    if run.nodes:
        return run.nodes
    namespaces = {n.name.rpartition(".")[2]: n.namespace for n in pipelines["__default__"].nodes}
    nodes: dict[str, NodeRecord] = {}
    for name, usage in run.datasets.items():
        lineage, namespace = usage.lineage, namespaces.get(usage.lineage.node)
        if not lineage.node:
            continue
        node = NodeRecord(
            name=f"{namespace}.{lineage.node}" if namespace else lineage.node,
            namespace=namespace,
            pipelines=[namespace] if namespace else [],
            inputs=[*lineage.inputs, *(f"params:{section}" for section in lineage.parameters)],
            status=_STATUS_BY_ACTION.get(usage.action, "unselected"),
            seconds=lineage.seconds if usage.action == "made" else None,
        )
        nodes.setdefault(node.name, node).outputs.append(name)
    return list(nodes.values())


def select_datasets(store: LineageStore, run: RunRecord) -> dict[str, DatasetUsage]:
    """Return the datasets of `run`, and what earlier finished runs in `store` computed from them.

    A run of one pipeline thus keeps the other pipelines' results, unless they are stale.
    """
    outputs = {strip_transcoding(name) for node in run.nodes for name in node.outputs}
    missing = (outputs or set(store.datasets)) - run.datasets.keys()
    candidates: dict[str, DatasetUsage] = {}
    for earlier in store.iter_runs():
        if candidates.keys() == missing:
            break
        if earlier.run < run.run and earlier.has_results:
            candidates = {n: u for n, u in earlier.datasets.items() if n in missing} | candidates

    selected = dict(run.datasets)
    while True:
        fingerprints = {n: h for u in selected.values() for n, h in u.lineage.inputs.items()}
        fingerprints |= {name: usage.lineage.fingerprint for name, usage in selected.items()}
        derived = {
            name: usage
            for name, usage in candidates.items()
            if name not in selected
            and usage.lineage.loaded
            and usage.lineage.loaded.keys() <= selected.keys()
            and all(fingerprints.get(n, h) == h for n, h in usage.lineage.inputs.items())
        }
        if not derived:
            return selected
        selected |= derived


def resolve_nodes(
    store: LineageStore, run: RunRecord, datasets: dict[str, DatasetUsage]
) -> list[NodeState]:
    """Return the state of each node of `run`.

    Args:
        store: Holds the records of earlier runs.
        run: The run to show.
        datasets: The result of `select_datasets`.
    """
    read_run = cache(partial(_read_run_if_intact, store))
    states = []
    for node in list_run_nodes(run):
        usages = [datasets[n] for n in map(strip_transcoding, node.outputs) if n in datasets]
        if not usages:
            note = "It was not part of this run." * (node.status == "unselected")
            states.append(NodeState(node, run.parameters, note))
            continue
        lineage, note = usages[0].lineage, ""
        if not lineage.node:
            note = "Its outputs were saved outside a run."
            states.append(NodeState(node.model_copy(update={"source": ""}), {}, note))
            continue
        # A version's id is that of the run that saved it, whose code may be older than this run's.
        origin = run if node.status == "ran" else read_run(usages[0].version)
        if node.status != "ran":
            note = f"Its outputs were computed by run {lineage.run or usages[0].version}."
        if node.status == "skipped" and not (origin and origin.nodes):
            origin = run
        parameters, code = lineage.parameters, {"source": ""}
        if origin and (original := next((n for n in origin.nodes if n.name == node.name), None)):
            code = {"source": original.source, "function": original.function}
            # A record has dayzero's defaults too, and a lineage has what a team's hooks changed.
            parameters = origin.parameters | {
                name: value for name, value in parameters.items() if name not in PIPELINES
            }
        states.append(NodeState(node.model_copy(update=code), parameters, note))
    return states


def _read_run_if_intact(store: LineageStore, run_id: str) -> RunRecord | None:
    with suppress(InputError):
        return store.read_run(run_id)
    return None
