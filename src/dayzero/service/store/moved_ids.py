"""Ids that pass from an item that left the catalogue file to one that is in it.

A renamed Shopify handle takes its SKUs along, and a Magento product may become a variant of
another. A fresh import resolves those ids to the new product, so the store must too.
"""

from collections.abc import Mapping
from dataclasses import replace

from dayzero.data.variants import VARIANTS_COLUMN, get_variant_ids
from dayzero.service.store.cells import Cells
from dayzero.service.store.items import ItemRecord
from dayzero.service.store.tables import attributions, event_log, item_rows, store_commits
from dayzero.service.store.transaction import WriteTransaction


def carry_http_changes(
    previous: Mapping[str, ItemRecord], records: dict[str, ItemRecord], retyped: bool
) -> None:
    """Apply what PUT and DELETE did to a SKU to the product that now has that SKU.

    Args:
        previous: The records before the import.
        records: The records after it, which are changed in place.
        retyped: As in `cells.merge_cells`.
    """
    changed = {key: x for key, x in previous.items() if x.listed and (x.overrides or x.deleted)}
    if not changed:
        return
    owner_ids = {
        sku: item_id
        for item_id, record in records.items()
        if record.listed
        for sku in _list_skus(record.file_cells)
    }
    for item_id, old in changed.items():
        moves = {sku: owner_ids.get(sku, item_id) for sku in _list_skus(old.file_cells)}
        for owner_id in set(moves.values()) - {item_id}:
            new, was_listed = records[owner_id], owner_id in previous and previous[owner_id].listed
            if set(moves.values()) == {owner_id} and not (records[item_id].listed or was_listed):
                records[owner_id] = old.apply_file_row(new.file_cells, retyped)  # It was renamed.
                continue
            overrides = old.overrides.get(VARIANTS_COLUMN) or {}
            if skus := {sku for sku in overrides if moves.get(sku) == owner_id}:
                moved = replace(old, overrides={VARIANTS_COLUMN: {x: overrides[x] for x in skus}})
                carried = moved.apply_file_row(new.file_cells, retyped).overrides
                records[owner_id] = new.apply_http_patch(carried)


def _list_skus(cells: Cells) -> list[str]:
    rows = cells, *cells.get(VARIANTS_COLUMN, {}).values()
    return [sku for row in rows for sku in get_variant_ids(row)]


def release_ids(transaction: WriteTransaction, records: dict[str, ItemRecord]) -> None:
    """Take from the delisted `records`, in place, every id that a listed one has.

    An item that has become a variant is merged into its product, in `transaction`.
    """
    delisted = {item_id: record for item_id, record in records.items() if record.delisted}
    if not delisted:
        return
    claimed_ids, parent_ids = set[str](), dict[str, str]()
    for item_id, record in records.items():
        if record.listed:
            claimed_ids.update(get_variant_ids(record.file_cells))
            for variant in record.file_cells.get(VARIANTS_COLUMN, {}).values():
                parent_ids |= dict.fromkeys(get_variant_ids(variant), item_id)
    claimed_ids.update(parent_ids)
    for item_id, record in delisted.items():
        # An item with a SKU of its own shares its id with a variant's SKU only by coincidence.
        if item_id in parent_ids and set(get_variant_ids(record.file_cells)) <= {item_id}:
            _merge_item(transaction, item_id, parent_ids[item_id])
            del records[item_id]
        else:
            records[item_id] = replace(
                record,
                file_cells=_remove_ids(record.file_cells, claimed_ids),
                overrides=_remove_ids(record.overrides, claimed_ids),
            )


def _remove_ids(cells: Cells, ids: set[str]) -> Cells:
    cells = dict(cells)
    if not ids.isdisjoint(other_ids := get_variant_ids(cells)):
        cells["other_ids"] = "\n".join(other_id for other_id in other_ids if other_id not in ids)
    if variants := cells.get(VARIANTS_COLUMN):
        cells[VARIANTS_COLUMN] = {
            key: variant and _remove_ids(variant, ids) for key, variant in variants.items()
        }
    return cells


def _merge_item(transaction: WriteTransaction, item_id: str, parent_id: str) -> None:
    connection = transaction.connection
    for table in (event_log, attributions):
        connection.execute(table.update().where(table.c.item_id == item_id), {"item_id": parent_id})
    connection.execute(item_rows.delete().where(item_rows.c.item_id == item_id))
    transaction.increment("log_revision")
    # A model cannot lose an item. Without the commit tokens, replicas reload as after a restore.
    connection.execute(store_commits.delete())
