"""Importing a catalogue and its ratings, at a start of the service or by `dayzero sync`.

Afterwards the store equals a fresh import of the latest files, plus what came over HTTP.
"""

import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import pandas as pd

from dayzero.data.catalogue import Catalogue
from dayzero.errors import InputError
from dayzero.readers.formats.sources import Source
from dayzero.readers.schemas.catalogues import read_catalogue
from dayzero.recommending.inputs import InputConfig, InputData
from dayzero.runtime.files import compute_sha256
from dayzero.service.store import event_import
from dayzero.service.store.cells import build_catalogue, extract_cells, get_column_types
from dayzero.service.store.errors import StoreUnavailableError
from dayzero.service.store.item_import import CatalogueFile, ItemCounts, import_items
from dayzero.service.store.items import read_records
from dayzero.service.store.store import Store
from dayzero.service.store.tables import item_rows

logger = logging.getLogger(__name__)

_MAX_ATTEMPTS = 3


class ImportInputs(NamedTuple):
    """The files of one import. A missing one leaves its part of the store as it is."""

    catalogue: Catalogue | None
    log: pd.DataFrame | None
    reading: InputConfig
    removed_ids: frozenset[str] = frozenset()

    @property
    def file_names(self) -> set[str]:
        """Those of `catalogue` and `ratings` that the import has."""
        files = {"catalogue": self.catalogue, "ratings": self.log}
        return {name for name, content in files.items() if content is not None}


def read_files(
    store: Store | None,
    catalogue: Source | None,
    ratings: Source | None,
    liked_from: float | None,
    columns: Mapping[str, Any],
    events: Mapping[str, float],
) -> ImportInputs:
    """Read the files of an import.

    Args:
        store: The store, if it exists. The ratings may name items that it got over HTTP.
        catalogue: The catalogue file, or None to read the ratings against the stored items.
        ratings: The ratings file.
        liked_from: The lowest rating that is a like.
        columns: The user's names for columns.
        events: The user's weights for event types.
    """
    items = None if catalogue is None else read_catalogue(catalogue, columns, allow_empty=True)
    known = items
    if store and (types := store.read_setup().get("types")) and (items is None or ratings):
        conditions = [~item_rows.c.delisted, *([] if items is None else [~item_rows.c.listed])]
        with store.read() as connection:
            records = read_records(connection, *conditions)
        if items is None:
            known = build_catalogue([record.cells for record in records.values()], dict(types))
        elif rows := [x.cells for item_id, x in records.items() if item_id not in items.by_id]:
            known, _ = items.upsert_items(build_catalogue(rows, dict(types)))
    if known is None:
        raise InputError("The store has no items yet. Give --catalogue.")
    data = InputData.from_sources(known, ratings, liked_from, columns, events, with_outcomes=True)
    return ImportInputs(items, data.log, data.input_config)


def import_inputs(store: Store, inputs: ImportInputs, force: bool = False, **setup: Any) -> None:
    """Import `inputs` in one transaction.

    Args:
        store: The store.
        inputs: The files.
        force: Import files that look truncated, or like another catalogue.
        setup: Keys of the store's setup to set in the same transaction.
    """
    for _ in range(_MAX_ATTEMPTS):  # Replicas that start together all import.
        with suppress(_ConcurrentImportError):
            return _try_import(store, inputs, force, setup)
    raise StoreUnavailableError(f"Other imports keep changing the store {store.display_name}.")


class _ConcurrentImportError(Exception):
    """Another import changed the events while this one compared them with its file."""


def _try_import(store: Store, inputs: ImportInputs, force: bool, setup: dict[str, Any]) -> None:
    offsets, old_setup = store.read_offsets(), store.read_setup()
    old_reading = old_setup.get("reading", {})
    reading = inputs.reading.model_dump(exclude={"id_types"})
    if inputs.log is None:  # The stored events keep the options that they were read with.
        reading = old_reading | {key: x for key, x in reading.items() if x not in (None, {})}
        if inputs.reading.liked_from not in (None, old_reading.get("liked_from")):
            reading["fitted_from"] = inputs.reading.liked_from
    weights = event_import.find_changed_weights(
        store, old_reading.get("events", {}), reading.get("events", {})
    )
    catalogue_file = event_changes = None
    if (catalogue := inputs.catalogue) is not None:
        rows, types = extract_cells(catalogue), get_column_types(catalogue)
        catalogue_file = CatalogueFile(rows, types, inputs.removed_ids)
    if inputs.log is not None:
        event_changes = event_import.compute_changes(
            store, offsets.last_event, inputs.log, weights, force
        )

    item_counts, event_counts = ItemCounts(), (0, 0)
    with store.write() as transaction:
        if transaction.offsets.log_revision != offsets.log_revision:
            raise _ConcurrentImportError
        if catalogue_file:
            item_counts = import_items(transaction, catalogue_file, force)
        event_import.update_weights(transaction, weights, include_imported=inputs.log is None)
        if event_changes:
            event_counts = event_import.apply_changes(transaction, event_changes)
        if weights or any(event_counts) or _get_like_rule(reading) != _get_like_rule(old_reading):
            transaction.increment("log_revision")
        # A start passes its own value, since the files that it imports are no longer superseded.
        synced = {*transaction.read_setup().get("synced", ()), *inputs.file_names}
        transaction.update_setup(**{"reading": reading, "synced": sorted(synced)} | setup)
    if "types" in old_setup:
        message = "Items: %d new, %d changed, %d gone. Events: %d new, %d gone."
        logger.info(message, *item_counts, *event_counts)


def _get_like_rule(reading: Mapping[str, Any]) -> tuple[Any, ...]:
    return tuple(reading.get(key) for key in ("liked_from", "measure", "fitted_from"))


def hash_table(table: pd.DataFrame) -> str:
    """Return a digest of the header and the cells of `table`."""
    row_hashes = pd.util.hash_pandas_object(table, index=False).to_numpy().tobytes()
    return compute_sha256((list(table.columns), compute_sha256(row_hashes)))
