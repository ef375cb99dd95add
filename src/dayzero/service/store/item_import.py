"""Merging a catalogue file into the stored items, one changed cell at a time."""

from dataclasses import replace
from typing import NamedTuple

from dayzero.data.normalisation import normalise_name
from dayzero.data.variants import VARIANTS_COLUMN
from dayzero.service.store import import_checks, moved_ids
from dayzero.service.store.cells import (
    Cells,
    ColumnTypes,
    convert_value,
    infer_type,
    rename_cells,
    widen_types,
)
from dayzero.service.store.items import ItemRecord, read_records, write_records
from dayzero.service.store.migrations import v1_provenance
from dayzero.service.store.transaction import WriteTransaction


class CatalogueFile(NamedTuple):
    """A catalogue in the store's representation, which is built before the write lock is taken."""

    rows: dict[str, Cells]
    types: ColumnTypes
    removed_ids: frozenset[str]  # only a saved recommender has any


class ItemCounts(NamedTuple):
    added: int = 0
    changed: int = 0
    delisted: int = 0


def import_items(transaction: WriteTransaction, file: CatalogueFile, force: bool) -> ItemCounts:
    """Make `file` the latest catalogue file.

    Args:
        transaction: The open write.
        file: The new file.
        force: Import a file that looks truncated, or like another catalogue.
    """
    stored_types = dict(transaction.read_setup().get("types", ()))
    stored = read_records(transaction.connection)
    records = v1_provenance.split_items(transaction, stored, file.rows, stored_types)
    if names := _find_renamed_columns(stored_types, file.types):
        stored_types = {names.get(name, name): dtype for name, dtype in stored_types.items()}
        records = {item_id: _rename_columns(record, names) for item_id, record in records.items()}
    if not force:
        import_checks.check_catalogue(records, file.rows, file.types)

    retyped = any(stored_types.get(name, dtype) != dtype for name, dtype in file.types.items())
    previous = dict(records)
    for item_id, cells in file.rows.items():
        old = records.get(item_id, ItemRecord(listed=True))
        new = old.apply_file_row(cells, retyped)
        if item_id in file.removed_ids:
            new = replace(new, listed=False, delisted=old.delisted or old.listed)
        records[item_id] = new
    missing_ids = [item_id for item_id in records.keys() - file.rows if records[item_id].listed]
    records |= {item_id: records[item_id].delist() for item_id in missing_ids}

    added_count = len(records) - len(stored)
    moved_ids.carry_http_changes(previous, records, retyped)
    moved_ids.release_ids(transaction, records)

    types = _merge_types(records, file, stored_types)
    changed = {
        item_id: record
        for item_id, record in records.items()
        # 0 equals False and 1 equals 1.0, but a column of one dtype cannot hold both.
        if record != stored.get(item_id) or (retyped and repr(record) != repr(stored[item_id]))
    }
    if changed or types != stored_types:
        write_records(transaction, changed, stored.keys())
    transaction.update_setup(types=list(types.items()))
    return ItemCounts(
        added_count, len(changed.keys() - missing_ids) - added_count, len(missing_ids)
    )


def _find_renamed_columns(stored_types: ColumnTypes, file_types: ColumnTypes) -> dict[str, str]:
    """A header that goes from `stock` to `Stock` names the same column."""
    new_names = {
        normalise_name(name) or name: name for name in file_types if name not in stored_types
    }
    old_names = {
        normalise_name(name) or name: name for name in stored_types if name not in file_types
    }
    return {old_names[key]: new_names[key] for key in old_names.keys() & new_names}


def _rename_columns(record: ItemRecord, names: dict[str, str]) -> ItemRecord:
    file_cells, overrides = (rename_cells(x, names) for x in (record.file_cells, record.overrides))
    return replace(record, file_cells=file_cells, overrides=overrides)


def _merge_types(
    records: dict[str, ItemRecord], file: CatalogueFile, stored_types: ColumnTypes
) -> ColumnTypes:
    """Return the file's types, widened to hold the overrides. `records` is converted in place."""
    types, filled_names = dict(file.types), set[str]().union(*file.rows.values())
    overridden = {item_id: record for item_id, record in records.items() if record.overrides}
    for name, stored_type in stored_types.items():
        if types.get(name) == stored_type:
            continue
        values = {
            item_id: value
            for item_id, record in overridden.items()
            if (value := record.overrides.get(name)) is not None
        }
        if values and (name not in filled_names or name == VARIANTS_COLUMN):
            types[name] = stored_type
        elif values:
            dtype, converted = infer_type(values.values())
            types[name] = widen_types(types[name], dtype)
            for item_id, value in zip(values, converted, strict=True):
                if types[name] != "str":
                    record = records[item_id]
                    records[item_id] = replace(record, overrides=record.overrides | {name: value})
    # The last row of an item that left the file may not fit a column's new type.
    retyped_names = {name for name, dtype in stored_types.items() if types.get(name) != dtype}
    for item_id in records.keys() - file.rows if retyped_names else ():
        record, cells = records[item_id], dict(records[item_id].file_cells)
        for name in retyped_names & cells.keys():
            if (value := convert_value(cells.pop(name), types.get(name))) is not None:
                cells[name] = value
        records[item_id] = replace(record, file_cells=cells)
    return types
