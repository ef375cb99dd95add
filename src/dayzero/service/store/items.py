"""An item in the store: the row that the catalogue file last gave, and the changes over HTTP."""

import time
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Self

import sqlalchemy as sa
from pydantic_core import from_json, to_json

from dayzero.service.store.cells import (
    Cells,
    ColumnTypes,
    apply_patch,
    create_patch,
    merge_cells,
    widen_types,
)
from dayzero.service.store.tables import item_rows
from dayzero.service.store.transaction import WriteTransaction

_FLAGS = ("listed", "delisted", "deleted")
_SELECT = sa.select(
    *(item_rows.c[name] for name in ("item_id", "file_cells", "overrides", *_FLAGS))
)


@dataclass(frozen=True, slots=True)
class ItemRecord:
    """The two sources of an item are stored apart, so that a change in one keeps the other's.

    Args:
        file_cells: The row in the latest file that had the item.
        overrides: The patch that HTTP requests made to `file_cells`.
        listed: The latest file has the item.
        delisted: The item left the file, and no PUT has named it since.
        deleted: A DELETE named the item, and no PUT has since. No file undoes that.
    """

    file_cells: Cells = field(default_factory=dict)
    overrides: Cells = field(default_factory=dict)
    listed: bool = False
    delisted: bool = False
    deleted: bool = False

    @property
    def cells(self) -> Cells:
        return apply_patch(self.file_cells, self.overrides) if self.overrides else self.file_cells

    @property
    def is_removed(self) -> bool:
        return self.delisted or self.deleted

    def apply_file_row(self, file_cells: Cells, retyped: bool) -> Self:
        """Return the record after an import of `file_cells`. See `merge_cells` for `retyped`."""
        overrides = self.overrides and create_patch(
            file_cells, merge_cells(self.file_cells, self.cells, file_cells, retyped)
        )
        return replace(
            self, file_cells=file_cells, overrides=overrides, listed=True, delisted=False
        )

    def delist(self) -> Self:
        """Return the record after an import that lacks the item."""
        return replace(self, listed=False, delisted=True) if self.listed else self

    def apply_http_patch(self, patch: Cells) -> Self:
        """Return the record after a PUT that changes the cells in `patch`."""
        overrides = create_patch(self.file_cells, apply_patch(self.cells, patch))
        return replace(self, overrides=overrides)


def read_records(
    connection: sa.Connection, *conditions: sa.ColumnElement[bool]
) -> dict[str, ItemRecord]:
    """Return the records at `connection` that meet all `conditions`, ordered by id."""
    rows = sorted(map(tuple, connection.execute(_SELECT.where(*conditions))))
    return {
        item_id: ItemRecord(from_json(file_cells), from_json(overrides), *flags)
        for item_id, file_cells, overrides, *flags in rows
    }


def read_added_times(connection: sa.Connection) -> dict[str, float]:
    """Return the Unix time of each item that came to `connection` after the first ones."""
    created_at = item_rows.c.created_at
    first_time = connection.scalar(sa.select(sa.func.min(sa.func.coalesce(created_at, 0))))
    query = sa.select(item_rows.c.item_id, created_at).where(created_at > (first_time or 0))
    return dict(map(tuple, connection.execute(query)))


def write_records(
    transaction: WriteTransaction, records: dict[str, ItemRecord], stored_ids: Collection[str]
) -> None:
    """Store `records` under a new item revision.

    Args:
        transaction: The open write.
        records: The new and the changed records, by item_id.
        stored_ids: The ids that have a row already.
    """
    revision = transaction.increment("item_revision")
    column_names = ("item_id", "file_cells", "overrides", *_FLAGS, "revision")
    inserts, updates, now = [], [], time.time()
    for item_id, record in records.items():
        texts = (to_json(cells).decode() for cells in (record.file_cells, record.overrides))
        row = (item_id, *texts, record.listed, record.delisted, record.deleted, revision)
        if item_id in stored_ids:
            updates.append(dict(zip(("key", *column_names[1:]), row, strict=True)))
        else:
            inserts.append((*row, now))
    transaction.insert_rows(item_rows, (*column_names, "created_at"), inserts)
    if updates:
        statement = item_rows.update().where(item_rows.c.item_id == sa.bindparam("key"))
        transaction.connection.execute(statement, updates)


def patch_items(
    transaction: WriteTransaction,
    patches: dict[str, Cells],
    named_ids: Collection[str],
    types: tuple[ColumnTypes, ColumnTypes],
) -> None:
    """Store the changes of one PUT. Patches of different cells commute, so none needs a retry.

    Args:
        transaction: The open write.
        patches: The changed cells, by item_id.
        named_ids: The items that the request names, which are no longer removed.
        types: The column types of the caller's catalogue, before and after the change.
    """
    stored = read_records(transaction.connection, item_rows.c.item_id.in_(patches))
    records = {}
    for item_id, patch in patches.items():
        record = stored.get(item_id, ItemRecord()).apply_http_patch(patch)
        is_named = item_id in named_ids
        records[item_id] = replace(record, delisted=False, deleted=False) if is_named else record
    write_records(transaction, records, stored.keys())
    old_types, new_types = types
    if changed_types := dict(new_types.items() - old_types.items()):
        stored_types = dict(transaction.read_setup()["types"])
        for name in filter(changed_types.__contains__, new_types):
            is_current = stored_types.get(name) in (None, old_types.get(name))
            dtype = new_types[name]
            stored_types[name] = dtype if is_current else widen_types(stored_types[name], dtype)
        transaction.update_setup(types=list(stored_types.items()))


def delete_item(transaction: WriteTransaction, item_id: str) -> None:
    """Mark `item_id` as deleted in `transaction`. Its row stays, as its events still count."""
    values = {"deleted": True, "revision": transaction.increment("item_revision")}
    transaction.connection.execute(item_rows.update().where(item_rows.c.item_id == item_id), values)
