"""Refusing an export that is truncated, has lost a column, or is of another catalogue."""

from collections import Counter
from collections.abc import Collection, Mapping

from dayzero.errors import InputError
from dayzero.service.store.cells import Cells
from dayzero.service.store.items import ItemRecord

# An import may lose this share of the last one's rows, or this many rows if that is more.
MAX_LOST_SHARE, MAX_LOST_COUNT = 0.2, 3
_ADVICE = "Nothing was imported. If the file is right, give --force."
# These are computed from other columns, and exist only while some item needs them.
_DERIVED_COLUMNS = ("group", "other_titles", "other_ids", "variants")


def check_catalogue(
    records: Mapping[str, ItemRecord], rows: Mapping[str, Cells], column_names: Collection[str]
) -> None:
    """Raise `InputError` if the new catalogue file is likely to be damaged.

    Args:
        records: The stored items.
        rows: The new file's rows, by item_id.
        column_names: The new file's columns.
    """
    old_rows = {item_id: record.file_cells for item_id, record in records.items() if record.listed}
    common_ids = old_rows.keys() & rows.keys()
    equal_count = sum(
        old_rows[item_id]["title"] == rows[item_id]["title"] for item_id in common_ids
    )
    if equal_count < min(len(old_rows), len(rows)) / 2:  # Its ids would inherit others' events.
        raise InputError(
            "The store holds another catalogue: most ids or titles differ. Name a new store with "
            "--store, or give --force."
        )
    lost_count = sum(not records[item_id].deleted for item_id in old_rows.keys() - common_ids)
    if _is_excessive(lost_count, len(old_rows)) or (lost_count and not rows):
        raise InputError(
            f"The catalogue file lacks {lost_count:,} of the {len(old_rows):,} items of the last "
            f"import, so it may be truncated. {_ADVICE}"
        )
    filled_counts = Counter(name for item_id in common_ids for name in old_rows[item_id])
    filled_names = set[str]().union(*rows.values())
    for name, count in filled_counts.items():
        if name in filled_names or name in _DERIVED_COLUMNS:
            continue
        # A sparse column, such as a sale price, may well become empty.
        if name not in column_names or count > max(len(common_ids) / 2, MAX_LOST_COUNT):
            raise InputError(
                f"The catalogue file has no values in the column {name!r}, which the last import "
                f"had for {count:,} items. {_ADVICE}"
            )


def check_event_count(old_count: int, new_count: int) -> None:
    """Raise `InputError` if a ratings file of `new_count` events is far below `old_count`."""
    if _is_excessive(old_count - new_count, old_count):
        raise InputError(
            f"The ratings file has {new_count:,} events, and the last import had {old_count:,}, so "
            f"it may be truncated. It must hold the whole history. {_ADVICE}"
        )


def _is_excessive(lost_count: int, old_count: int) -> bool:
    return lost_count > max(MAX_LOST_SHARE * old_count, MAX_LOST_COUNT)
