"""The parameters that a run inherits from stored datasets: an import's, or earlier --params."""

import logging
from typing import Any

from dayzero.lineage.redacted_paths import restore_paths
from dayzero.lineage.redactor import redact_settings
from dayzero.lineage.store import LineageStore
from dayzero.pipelines import PIPELINES
from dayzero.pipelines.provenance.config import ConfigLoader

logger = logging.getLogger(__name__)


def read_imported_sections(store: LineageStore, loader: ConfigLoader) -> dict[str, Any]:
    """Return the sections of `store`'s latest import that are still the same in `loader`."""
    if not store.read_latest_lineage("study_design").imported:
        return {}
    if not (handoff := next((run.handoff for run in store.iter_runs() if run.handoff), None)):
        return {}
    configured = redact_settings(loader.read_without_overrides())
    sections = {
        name: values
        for name, values in handoff.imported_parameters.items()
        if name in PIPELINES
        and handoff.local_parameters.get(name) == configured.get(name) != values
    }
    if sections:
        logger.info("As in the imported run %s: %s.", handoff.run, ", ".join(sections))
    return sections


def read_index_overrides(store: LineageStore) -> dict[str, Any]:
    """Return the --params of the item index in `store`, which a model fitted on it must share."""
    overrides = store.read_latest_lineage("item_index").overrides.get("lm_scoring", {}).get("index")
    return {"lm_scoring": {"index": restore_paths(overrides, store)}} if overrides else {}
