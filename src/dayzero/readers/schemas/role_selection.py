"""Reassigning a catalogue's roles when the column that matches by name has blank cells."""

from dayzero.data import values
from dayzero.data.normalisation import normalise_name
from dayzero.readers.schemas.layouts import CatalogueSchema, find_columns
from dayzero.readers.schemas.sheets import InputSheet

_OPTIONAL_ROLES = ("year", "genres", "creator", "description", "group")


def choose_filled_columns(sheet: InputSheet, schema: CatalogueSchema) -> None:
    """Move each role of `sheet` from a blank column to a filled one, unless `schema` sets it."""
    if not sheet.table.has_header:
        return
    aliases = schema.list_aliases(sheet.table.header)
    if "item_id" in sheet and "item_id" not in schema.overrides:
        _choose_id_column(sheet, _list_candidates(sheet, aliases["item_id"]))
    for role in _OPTIONAL_ROLES:
        if role in sheet and role not in schema.overrides and values.is_blank(sheet[role]).all():
            for index in _list_candidates(sheet, aliases[role]):
                if not values.is_blank(sheet[index]).all():
                    _assign_role(sheet, role, index)
                    break


def _list_candidates(sheet: InputSheet, aliases: str) -> list[int]:
    """Return the unassigned columns whose name is in `aliases`, best first."""
    taken = {index for role, index in sheet.role_indices.items() if role != "other_ids"}
    indices = {normalise_name(sheet.table.header[index]): index for index in reversed(sheet.cells)}
    return [indices[name] for name in aliases.split() if indices.get(name, -1) not in {-1, *taken}]


def _assign_role(sheet: InputSheet, role: str, index: int) -> None:
    if normalise_name(sheet.table.header[sheet.role_indices[role]]) == normalise_name(role):
        del sheet.cells[sheet.role_indices[role]]  # It is blank, and its name is reserved.
    sheet.role_indices[role] = index


def _choose_id_column(sheet: InputSheet, candidates: list[int]) -> None:
    """Make the most complete of `candidates` the item_id. The old ids remain as `other_ids`."""
    is_titled = (sheet["title"] != "").to_numpy() & sheet.row_mask
    best = previous = sheet.role_indices["item_id"]
    blank_count = values.is_blank(sheet[best][is_titled]).sum()
    for index in candidates if blank_count else ():
        ids = sheet[index][is_titled]
        is_blank = values.is_blank(ids)
        if is_blank.sum() < blank_count and ids[~is_blank].is_unique:
            best, blank_count = index, is_blank.sum()
    for index in set(find_columns(sheet, "handle")) & set(candidates):
        # Rows with no title continue the product with their handle, and are its variants.
        handles = sheet[index]
        is_key = handles[is_titled].is_unique and (handles[is_titled] != "").all()
        is_repeat = handles[~is_titled].isin(handles[is_titled])
        if is_key and is_repeat.any() and sheet[best][sheet[best] != ""].is_unique:
            best = index
    if best != previous:
        sheet.role_indices["item_id"] = best
        if sheet.role_indices.get("other_ids", best) == best:
            sheet.role_indices["other_ids"] = previous
