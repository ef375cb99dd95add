"""The part of the migration from format 1 that needs the files, and so waits for the first import.

Format 1 did not record which cells and events came over HTTP. It stored each item's merged row
with a hash of the file's row, and the events of both sources in one sequence.
"""

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain, combinations, islice

import numpy as np
import pandas as pd
import sqlalchemy as sa
from pydantic_core import to_json

from dayzero.data.arrays import Bools
from dayzero.runtime.files import compute_sha256
from dayzero.service.store.cells import Cells, ColumnTypes, apply_patch, create_patch
from dayzero.service.store.items import ItemRecord
from dayzero.service.store.store import Store
from dayzero.service.store.tables import event_log, item_rows
from dayzero.service.store.transaction import WriteTransaction

_MAX_CANDIDATE_COUNT = 256  # rows that are tried for one item
_EVENT_KEY = ["user_id", "item_id", "rating", "timestamp"]  # what format 1 compared


def split_items(
    transaction: WriteTransaction,
    records: dict[str, ItemRecord],
    rows: Mapping[str, Cells],
    types: ColumnTypes,
) -> dict[str, ItemRecord]:
    """Return `records` with the HTTP changes of format 1's rows moved into their overrides.

    Args:
        transaction: The import's write.
        records: The stored items.
        rows: The new file's rows, by item_id.
        types: The stored column types.
    """
    column, records = item_rows.c.v1_file_hash, dict(records)
    query = sa.select(item_rows.c.item_id, column).where(column.is_not(None))
    for item_id, file_hash in transaction.connection.execute(query).all():
        record = records[item_id]
        new_row = {name: value for name, value in rows.get(item_id, {}).items() if name in types}
        if old_row := _recover_file_row(record.file_cells, new_row, file_hash):
            overrides = create_patch(old_row, record.cells)
            records[item_id] = replace(record, file_cells=old_row, overrides=overrides)
    transaction.connection.execute(
        item_rows.update().where(column.is_not(None)), {column.name: None}
    )
    return records


def _recover_file_row(merged_row: Cells, new_row: Cells, file_hash: str) -> Cells | None:
    """Find the old file's row: each differing cell is as in the new file or as in the store.

    If both sources changed one cell there is no match, and the new file's row is taken whole.
    """
    differences = create_patch(new_row, merged_row)
    sizes = range(len(differences) + 1)
    subsets = chain.from_iterable(combinations(differences.items(), size) for size in sizes)
    # The stored spelling of an equal value may differ, as 10 does from 10.0.
    respelt_row = {
        name: merged_row[name] if merged_row.get(name) == value else value
        for name, value in new_row.items()
    }
    for subset in islice(subsets, _MAX_CANDIDATE_COUNT):
        for base in (new_row, respelt_row):
            candidate = apply_patch(base, dict(subset))
            if compute_sha256(to_json(dict(sorted(candidate.items()))).decode()) == file_hash:
                return candidate
    return None


def find_imported_events(store: Store, stored: pd.DataFrame, file_events: pd.DataFrame) -> Bools:
    """Return which events of `stored`, the log of `store`, are rows of `file_events`."""
    if not (last_event := store.read_setup().get("v1_last_event")):
        return np.zeros(len(stored), bool)
    with store.read() as connection:
        query = sa.select(event_log.c.number).where(event_log.c.event_id.is_not(None))
        http_numbers = connection.scalars(query).all()
    keys = file_events[_EVENT_KEY].drop_duplicates()
    is_in_file = stored[_EVENT_KEY].merge(keys, "left", indicator=True)["_merge"] == "both"
    is_candidate = (stored.index <= last_event) & ~stored.index.isin(http_numbers)
    return np.asarray(is_in_file.to_numpy() & is_candidate)


def finish_events(transaction: WriteTransaction) -> None:
    """Record in `transaction` that format 1's remaining events came over HTTP."""
    transaction.update_setup(v1_last_event=None)
