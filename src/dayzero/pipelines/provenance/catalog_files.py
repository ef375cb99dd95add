"""Applying an import or a pruning to the files that a team's own catalog names."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, cast

from kedro.framework.project import pipelines
from kedro.framework.session import KedroSession

from dayzero.lineage.file_locations import FileLocation, find_untracked_reason, is_data_only
from dayzero.lineage.store import LineageStore
from dayzero.pipelines.provenance.datasets import AtomicDataset
from dayzero.pipelines.provenance.tracking import resolve_entry
from dayzero.runtime.files import compute_sha256

logger = logging.getLogger(__name__)


def restore_imported_files(store: LineageStore, names: Iterable[str], is_trusted: bool) -> set[str]:
    """Write imported datasets to where the project's catalog has them, and return those there.

    Args:
        store: Its latest version of each dataset is the imported one.
        names: The datasets.
        is_trusted: Whether to write formats that can execute code when they are loaded.
    """
    restored = set()
    for name, entries, dataset in _iter_file_datasets(store, names):
        versions, location = store.get_versions(name), FileLocation(entries[0])
        version = versions.list_complete()[0]
        content, lineage = versions.read(version), versions.read_lineage(version)
        if location.list_files() and compute_sha256(location.read()) == lineage.sha256:
            restored.add(name)
        elif not (is_trusted or all(map(is_data_only, entries))):
            logger.warning(
                "%s is not put in the catalog, as loading a %s can run code. If you trust the "
                "bundle, import it again with --trust.",
                name,
                entries[0]["type"],
            )
        elif location.list_files() and not location.is_versioned:
            logger.warning("%s exists with other content, and is not overwritten.", location.name)
        else:
            new_version = store.list_run_ids()[0]  # the import's, which is the latest
            if isinstance(dataset, AtomicDataset):  # from a dataset factory
                dataset.versions.write(new_version, content, lineage)
            else:
                location.write(content, lineage.is_directory, new_version)
            restored.add(name)
    return restored


def remove_kedro_versions(store: LineageStore, removed: Mapping[str, list[str]]) -> None:
    """Remove Kedro's own directories of the versions `removed` from `store`, but not the latest."""
    for name, entries, _ in _iter_file_datasets(store, removed):
        location = FileLocation(entries[0])
        for version in set(location.list_versions()[1:]).intersection(removed[name]):
            location.remove_version(version)


def _iter_file_datasets(
    store: LineageStore, names: Iterable[str]
) -> Iterator[tuple[str, list[Mapping[str, Any]], Any]]:
    """Yield each of `names` that a node here saves to files, with its entries and its dataset."""
    with KedroSession.create(store.project, save_on_close=False, env=store.environment) as session:
        catalog = cast(KedroSession, session).load_context().catalog
    outputs = {name for pipeline in pipelines.values() for name in pipeline.all_outputs()}
    inputs = {name for pipeline in pipelines.values() for name in pipeline.all_inputs()}
    for name in names:
        saved, loaded = (
            sorted(other for other in group if other.partition("@")[0] == name)
            for group in (outputs, inputs)
        )
        entries = [resolve_entry(catalog, other) for other in (*saved, *loaded)]
        if saved and "holds" not in entries[0] and not find_untracked_reason(entries[0]):
            is_atomic = str(entries[0]["type"]).startswith(AtomicDataset.__module__)
            yield name, entries, catalog[saved[0]] if is_atomic else None
