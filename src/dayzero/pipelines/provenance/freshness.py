"""The lineage that a node's outputs would have in this run, and whether stored ones are stale."""

import inspect
from contextlib import suppress
from dataclasses import dataclass, field

from kedro.pipeline import Node

from dayzero import __version__
from dayzero.errors import InputError
from dayzero.lineage.records import CorruptRecordError, Lineage
from dayzero.pipelines.builders import (
    get_node_name,
    is_builtin,
    list_dataset_names,
    list_parameter_names,
)
from dayzero.pipelines.provenance.node_code import hash_node_code
from dayzero.pipelines.provenance.node_parameters import (
    ALL_PARAMETERS,
    RunParameters,
    has_equal_parameters,
)
from dayzero.pipelines.provenance.project_graph import ProjectGraph
from dayzero.pipelines.provenance.tracking import (
    AtomicTracker,
    DatasetTracker,
    OutputTracker,
    RawTracker,
)

ALWAYS_RUN_TAG = "always_run"


@dataclass
class FreshnessChecker:
    """Compares the stored datasets with the inputs, parameters and models of one run."""

    graph: ProjectGraph
    parameters: RunParameters
    run_command: str  # for error messages
    _code_hashes: dict[Node, str] = field(default_factory=dict)

    def build_lineage(self, node: Node) -> Lineage:
        """Return the lineage that the outputs of `node` would have if it ran now."""
        inputs, overrides = self.graph.get_input_trackers(node), self.parameters.overrides
        names = {name.partition(".")[0] for name in list_parameter_names(node)}
        for tracker in inputs.values():
            if isinstance(tracker, RawTracker):
                names |= {tracker.dataset.holds, "catalogue"}
        if ALL_PARAMETERS in names:
            names = overrides.keys() - {"cluster", "rerun"}
        return Lineage(
            dayzero=__version__,
            node=get_node_name(node),
            inputs={name: tracker.compute_fingerprint() for name, tracker in inputs.items()},
            parameters=self.parameters.record(node),
            overrides=self.parameters.redact({k: v for k, v in overrides.items() if k in names}),
            loaded={
                name: version
                for name, tracker in inputs.items()
                if isinstance(tracker, OutputTracker) and (version := tracker.find_version())
            },
            raw={name: source for name, t in inputs.items() if (source := t.describe_source())},
            revisions=self._find_revisions(node),
            code=self._hash_code(node),
            unskippable_reason=self.find_unskippable_reason(node),
        )

    def find_unskippable_reason(self, node: Node) -> str | None:
        """Return why equal inputs, parameters and code are not enough to skip `node`, if so."""
        trackers = self.graph.get_input_trackers(node) | self.graph.get_output_trackers(
            node.outputs
        )
        for name, tracker in trackers.items():
            if reason := tracker.untracked_reason:
                return f"{name} has no fingerprint, as {reason}"
        if secret_name := self.parameters.find_redacted_name(node):
            return f"the parameter {secret_name} has a secret or an outside path, and is withheld"
        reasons = {
            f"it has the tag {ALWAYS_RUN_TAG}": ALWAYS_RUN_TAG in node.tags,
            "it has no output, so it runs for its side effects": not node.outputs,
            "it has no input, so its data comes from outside the catalog": not node.inputs,
            "it confirms a dataset": bool(node.confirms),
            "it is a generator": inspect.isgeneratorfunction(inspect.unwrap(node.func)),
        }
        return next((reason for reason, applies in reasons.items() if applies), None)

    def require_fresh(self, names: set[str], pending: set[str]) -> None:
        """Raise `InputError` if a dataset in `names`, or an ancestor, is missing or stale.

        The datasets in `pending` are not checked, since this run is about to compute them.
        """
        producers, reasons = self.graph.producers, dict[str, str | None]()
        stack = list(names)
        while stack:
            if (name := stack.pop()) not in producers or name in reasons or name in pending:
                continue
            reasons[name] = self.find_stale_reason(name, pending, is_loaded=name in names)
            inputs = self.graph.get_input_trackers(producers[name])
            if self._is_imported(name):  # The team's own files are then not what it was made from.
                inputs = {n: t for n, t in inputs.items() if isinstance(t, AtomicTracker)}
            stack += inputs
        if stale := [name for name in producers if reasons.get(name)]:
            commands = dict.fromkeys(self._format_command(producers[name]) for name in stale)
            raise InputError(
                f"The dataset {stale[0]} {reasons[stale[0]]}. First run: {'; '.join(commands)}"
            )

    def find_stale_reason(self, name: str, pending: set[str], is_loaded: bool) -> str | None:
        """Return why a stored output is unusable, or None if it is fresh.

        Args:
            name: The dataset.
            pending: Inputs that are not compared.
            is_loaded: Whether the run reads it. A team may delete files that are only ancestors.
        """
        node, tracker = self.graph.producers[name], self.graph.get_output_trackers([name])[name]
        if (is_loaded or isinstance(tracker, AtomicTracker)) and not tracker.exists():
            has_versions = isinstance(tracker, AtomicTracker) and tracker.versions.list_complete()
            return "has no such version" if has_versions else "has not been made yet"
        if not (version := tracker.find_version()):
            return None
        try:
            recorded = tracker.versions.read_lineage(version)
        except CorruptRecordError:
            return "has a damaged lineage"
        if recorded.node != get_node_name(node):
            if recorded.imported or recorded.node in {"", *self.graph.node_names}:
                return None
            return f"is stale: {recorded.node} made it, and {get_node_name(node)} now does"
        is_foreign = recorded.imported and not is_builtin(node)
        if not is_foreign and (parameter := self.parameters.find_changed_name(node, recorded)):
            if is_builtin(node):
                return f"is stale: the {parameter} parameters have changed"
            return f"is stale: the value of {parameter} has changed"
        if not recorded.imported and (
            changed := _list_changed_revisions(recorded, self._find_revisions(node))
        ):
            return f"is stale: {changed[0]} has changed"
        for input_name, input_tracker in self.graph.get_input_trackers(node).items():
            if input_name in pending or input_name not in recorded.inputs:
                continue
            fingerprint = self._compute_comparable_fingerprint(input_tracker, recorded)
            if fingerprint not in (None, recorded.inputs[input_name]):
                return f"is stale: {input_name} has changed"
        return None

    def _is_imported(self, name: str) -> bool:
        tracker = self.graph.get_output_trackers([name])[name]
        with suppress(CorruptRecordError):
            version = tracker.find_version()
            return bool(version and tracker.versions.read_lineage(version).imported)
        return False

    def _compute_comparable_fingerprint(
        self, tracker: DatasetTracker, recorded: Lineage
    ) -> str | None:
        """Return None if the data is missing, or is not the file that `recorded` read."""
        if isinstance(tracker, RawTracker):
            is_comparable = tracker.dataset.is_overridden(self.parameters.overrides) or not (
                recorded.imported or tracker.dataset.is_overridden(recorded.overrides)
            )
        else:
            is_comparable = isinstance(tracker, AtomicTracker) or not recorded.imported
        with suppress(CorruptRecordError):  # That dataset's own check reports it.
            return tracker.compute_fingerprint(recorded.format_version) if is_comparable else None
        return None

    def _find_revisions(self, node: Node) -> dict[str, str]:
        dependencies = self.parameters.settings.find_dependencies(list_parameter_names(node))
        return dependencies.revisions | self.parameters.hash_named_files(node)

    def _hash_code(self, node: Node) -> str:
        """It is cached, since running the node may change the state of its closure."""
        if node not in self._code_hashes:
            dependencies = self.parameters.settings.find_dependencies(list_parameter_names(node))
            entries = [
                self.graph.entries[name]
                for name in (*node.inputs, *node.outputs)
                if list_dataset_names([name])
                and not str(self.graph.entries[name]["type"]).startswith("dayzero.pipelines.")
            ]
            self._code_hashes[node] = hash_node_code(node, dependencies.modules, entries)
        return self._code_hashes[node]

    def _format_command(self, node: Node) -> str:
        names = self.graph.list_pipelines(node)
        return f"{self.run_command} " + (
            f"--pipeline {names[0]}" if names else f"--nodes {node.name}"
        )


def is_same_computation(node: Node, recorded: Lineage, planned: Lineage) -> bool:
    """Return whether a stored output of a node is what it would compute now.

    Args:
        node: The node.
        recorded: The stored output's lineage.
        planned: The result of `FreshnessChecker.build_lineage`.
    """
    return (
        (recorded.node, recorded.code, recorded.inputs)
        == (planned.node, planned.code, planned.inputs)
        and has_equal_parameters(node, recorded.parameters, planned.parameters)
        and not _list_changed_revisions(recorded, planned.revisions)
        and None not in planned.inputs.values()
    )


def _list_changed_revisions(recorded: Lineage, revisions: dict[str, str]) -> list[str]:
    """A model or a file that is absent from this machine counts as unchanged."""
    return [name for name, old in recorded.revisions.items() if revisions.get(name, old) != old]
