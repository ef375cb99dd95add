"""Recording one run: it refuses stale inputs, reuses stored outputs and writes the run record."""

import logging
import time
from contextlib import suppress
from functools import cache
from typing import Any

from kedro.pipeline import Node

from dayzero.errors import InputError
from dayzero.lineage.records import DatasetAction, DatasetUsage, Lineage, NodeStatus, RunRecord
from dayzero.lineage.store import RUN_DATASET, LineageStore
from dayzero.pipelines.builders import get_node_name, list_dataset_names
from dayzero.pipelines.provenance.freshness import FreshnessChecker, is_same_computation

logger = logging.getLogger(__name__)

_MAX_VERSIONS_SEARCHED = 50


class RunRecorder:
    """Checks a run's inputs and reserves its id on construction, and then records its nodes.

    Args:
        store: The environment that the run writes to.
        record: The run's record, which is updated in place.
        checker: Compares stored datasets with this run.
    """

    def __init__(self, store: LineageStore, record: RunRecord, checker: FreshnessChecker) -> None:
        self.store, self.record, self._checker = store, record, checker
        self.graph, self._start_time = checker.graph, time.monotonic()
        pipeline = self.graph.selected
        self._input_names = set(list_dataset_names(pipeline.inputs()))
        self._final_names = set(list_dataset_names(pipeline.outputs()))
        checker.require_fresh(self._input_names, set(list_dataset_names(pipeline.all_outputs())))
        record.run = store.reserve_run_id(record.run)
        current_run = {"name": record.run, "environment": record.environment}
        self.graph.catalog[RUN_DATASET].current_run = current_run
        self._node_records = {node.name: node for node in record.nodes}
        self._start_times: dict[Node, float] = {}  # of the nodes that are running
        self._unsaved_outputs: dict[Node, set[str]] = {}
        # Listed now, so that a version that a concurrent run saves later is never reused.
        version_count = 0 if checker.parameters.settings.rerun else _MAX_VERSIONS_SEARCHED
        self._reusable_versions = {
            name: tracker.versions.list_complete()[:version_count]
            for name, tracker in self.graph.get_output_trackers(pipeline.all_outputs()).items()
        }
        for tracker in self.graph.get_output_trackers(self._input_names).values():
            tracker.adopt(record.run)
        self._record_datasets(self._input_names, "loaded")
        for versions in store.datasets.values():
            versions.directory.remove_temporary_files()
        store.run_directory.remove_temporary_files()

    def keep_fresh_outputs(self, node: Node) -> bool:
        """For --only-missing-outputs: skip `node` and return True if its outputs are fresh."""
        self._check_inputs(node)
        outputs = self.graph.get_output_trackers(node.outputs)
        if (
            not outputs
            or self._find_final_memory_output(node)
            or any(tracker.untracked_reason for tracker in outputs.values())
            or any(self._checker.find_stale_reason(name, set(), True) for name in outputs)
            or any(t.is_in_memory and not t.find_version() for t in outputs.values())
        ):
            return False
        for tracker in outputs.values():
            tracker.adopt(self.record.run)
        self._record_skip(node)
        return True

    def reuse_outputs(self, node: Node) -> bool:
        """Skip `node` and return True if the same computation has stored all its outputs."""
        self._check_inputs(node)
        planned = self._checker.build_lineage(node)
        if planned.unskippable_reason or self._find_final_memory_output(node):
            return False
        outputs, matches = self.graph.get_output_trackers(node.outputs), {}
        for name, tracker in outputs.items():
            for version in self._reusable_versions[name]:
                with suppress(InputError):  # A corrupt version is recomputed.
                    lineage = tracker.versions.read_lineage(version)
                    # An imported version is never reused, so that a rerun verifies it.
                    if (
                        is_same_computation(node, lineage, planned)
                        and not lineage.imported
                        and tracker.can_reuse(lineage)
                    ):
                        matches[name] = version, lineage, tracker.versions.read(version)
                        break
        if len(matches) < len(outputs):
            return False
        for name, (version, lineage, content) in matches.items():
            if (
                version != self._reusable_versions[name][0]
                or lineage.overrides != planned.overrides
            ):
                # Copied forward, so that the latest version is this run's.
                update = planned.model_dump(include={"overrides", "parameters", "loaded"})
                version = self.record.run
                outputs[name].versions.write(version, content, lineage.model_copy(update=update))
            outputs[name].versions.apply_permissions(version)
            outputs[name].pin_version(version)
        self._record_skip(node)
        return True

    def start_node(self, node: Node) -> None:
        """Give the outputs of `node`, which is about to load its inputs, their lineage."""
        if node in self._unsaved_outputs:
            return
        self._unsaved_outputs[node] = set(node.outputs)
        self._check_inputs(node)
        logger.info("── %s", get_node_name(node))
        # Raw files may grow, so they are hashed before the read.
        reason = self._checker.build_lineage(node).unskippable_reason
        if not reason and (name := self._find_final_memory_output(node)):
            reason = f"its output {name} is held in memory, and no node of the run reads it"
        self._node_records[node.name].unskippable_reason = reason
        start_time = time.monotonic()

        @cache  # Called after the node has run, which may have downloaded a model or an archive.
        def build_final_lineage() -> Lineage:
            update = {"run": self.record.run, "seconds": round(time.monotonic() - start_time, 2)}
            return self._checker.build_lineage(node).model_copy(update=update)

        for tracker in self.graph.get_output_trackers(node.outputs).values():
            if self._node_records[node.name].status == "skipped":  # but a later node needs it
                tracker.versions.remove(self.record.run)
            tracker.prepare_save(self.record.run, lambda: build_final_lineage().model_copy())

    def record_save(self, node: Node, dataset: str, data: Any) -> None:
        """Record an output that Kedro has saved.

        Args:
            node: The node that returned it.
            dataset: The output's name, as the node has it.
            data: What was saved.
        """
        for tracker in self.graph.get_output_trackers([dataset]).values():
            tracker.record_save(data)
        self._unsaved_outputs[node].discard(dataset)
        if not self._unsaved_outputs[node]:
            self.record_node(node, "ran")
        self._record_datasets({dataset}, "made")

    def record_node(self, node: Node, status: NodeStatus) -> None:
        """Set the `status` of `node` in the run record, with its duration unless it was skipped."""
        record, start_time = self._node_records[node.name], self._start_times[node]
        record.status = status
        record.seconds = None if status == "skipped" else round(time.monotonic() - start_time, 2)

    def record_success(self) -> None:
        """Save the record as finished, with the ancestors of its datasets."""
        self.store.add_ancestors(self.record)
        self.record.status = "finished"
        self._save_record()
        logger.info("This was run %s.", self.record.run)

    def record_failure(self) -> None:
        """Save the record as failed, if it can be written."""
        self.record.status = "failed"
        for node in self._start_times:
            is_unfinished = self._unsaved_outputs.get(node) or (
                self._node_records[node.name].status == "pending"
            )
            if is_unfinished:
                self.record_node(node, "failed")
        with suppress(InputError):  # The disk may be full.
            self._save_record()

    def _check_inputs(self, node: Node) -> None:
        """An earlier node of this run may have recomputed an ancestor of a stored input."""
        self._start_times[node] = time.monotonic()
        names = self._input_names.intersection(list_dataset_names(node.inputs))
        self._checker.require_fresh(names, pending=set())

    def _find_final_memory_output(self, node: Node) -> str | None:
        outputs = self.graph.get_output_trackers(node.outputs).items()
        return next((n for n, t in outputs if t.is_in_memory and n in self._final_names), None)

    def _record_skip(self, node: Node) -> None:
        self.record_node(node, "skipped")
        self._record_datasets(set(node.outputs), "reused")

    def _record_datasets(self, names: set[str], action: DatasetAction) -> None:
        for name, tracker in self.graph.get_output_trackers(names).items():
            if version := tracker.find_version():
                lineage = tracker.versions.read_lineage(version)
                usage = DatasetUsage(version=version, action=action, lineage=lineage)
                self.record.datasets[name] = usage
        self._save_record()

    def _save_record(self) -> None:
        self.record.seconds = round(time.monotonic() - self._start_time, 2)
        self.store.save_run(self.record)
