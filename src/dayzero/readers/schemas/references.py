"""Resolving the columns that refer to users, and to catalogue items by id or by title."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from dayzero.data import values
from dayzero.data.arrays import Ints
from dayzero.data.catalogue import Catalogue
from dayzero.data.normalisation import normalise_name
from dayzero.readers.column_names import EVENT_ITEM_ALIASES
from dayzero.readers.columns import TableSchema
from dayzero.readers.schemas.sheets import InputSheet

_UNKNOWN_ITEM = "is not in the catalogue"
_MIN_NUMERIC_ID_COUNT = 20  # Among this many numeric ids, `NA` is R's missing value.


def prefer_catalogue_ids(schema: TableSchema, catalogue: Catalogue) -> TableSchema:
    """Return `schema` with the id column names of `catalogue` as its preferred item_id aliases."""
    aliases = " ".join(
        ["itemid", *(n for n in catalogue.id_column_names if n != "id"), EVENT_ITEM_ALIASES]
    )
    return replace(schema, aliases={**schema.aliases, "item_id": aliases})


def fill_anonymous_users(sheet: InputSheet, schema: TableSchema) -> None:
    """Fill the blank user ids of `sheet` from its anonymous ids, unless `schema` overrides them.

    Segment and GA4 identify a visitor who has not logged in only by such an id.
    """
    if "anonymous_id" not in sheet:
        return
    if "user_id" in schema.overrides:
        del sheet.role_indices["anonymous_id"]
        return
    user_ids = sheet["user_id"]
    filled = user_ids.mask(user_ids.str.lower().isin(values.MISSING_IDS), sheet["anonymous_id"])
    sheet.cells[sheet.role_indices["user_id"]] = pa.chunked_array([pa.array(filled, pa.string())])


def encode_users(sheet: InputSheet) -> tuple[Ints, pd.Index]:
    """Return each row's index into the sorted user ids of `sheet`, and those ids.

    Rows without a user id are dropped.
    """
    codes, unique_texts = sheet.encode_column("user_id")
    is_missing = unique_texts.str.lower().isin(values.MISSING_IDS)
    if (is_numeric := unique_texts.str.fullmatch(r"[\d.]+")).sum() >= _MIN_NUMERIC_ID_COUNT:
        is_missing |= (unique_texts == "NA") & bool(
            (is_numeric | is_missing | (unique_texts == "NA")).all()
        )
    sheet.drop_invalid_rows(is_missing.to_numpy()[codes], "user_id", "is empty")
    user_indices, user_ids = pd.factorize(values.normalise_ids(unique_texts), sort=True)
    return user_indices.astype(np.int32)[codes], user_ids


def resolve_items(sheet: InputSheet, catalogue: Catalogue) -> Ints:
    """Return the index in `catalogue` of each row's item. Rows of `sheet` with none are dropped."""
    items, is_blank = _resolve_column(sheet, "item_id", catalogue)
    if "item_name" in sheet and (is_unmatched := is_blank | ~(items >= 0).any()).any():
        by_name, is_name_blank = _resolve_column(sheet, "item_name", catalogue)
        items, is_blank = np.where(is_unmatched, by_name, items), is_blank & is_name_blank
    if "event" in sheet and is_blank.any() and not is_blank.all():
        # Most of an analytics log is page views and the like, whose types never have an item.
        type_codes, type_names = sheet.encode_column("event")
        has_items = np.bincount(type_codes[~is_blank], minlength=len(type_names)) > 0
        sheet.skip_rows(~has_items[type_codes], "event", "never has an item")
    sheet.drop_invalid_rows(is_blank, "item_id", "is empty")
    is_known = sheet.row_mask & (items >= 0)
    if not is_known.any():
        sheet.reject_rows(
            ~is_known, "item_id", f"{_UNKNOWN_ITEM}, and nor is any other in the table"
        )
    if is_known.sum() >= sheet.row_mask.sum() / 2 or _covers_most_items(items[is_known], catalogue):
        # The catalogue may be a subset of the items.
        sheet.skip_rows(items < 0, "item_id", _UNKNOWN_ITEM)
    else:
        sheet.drop_invalid_rows(items < 0, "item_id", _UNKNOWN_ITEM)
    return items


def _covers_most_items(items: Ints, catalogue: Catalogue) -> bool:
    return int(np.count_nonzero(np.bincount(items))) > len(catalogue) / 2


def _resolve_column(
    sheet: InputSheet, column: str, catalogue: Catalogue
) -> tuple[Ints, np.ndarray]:
    """Return each row's item index or -1, and whether its cell is blank."""
    codes, unique_texts = sheet.encode_column(column)
    items = catalogue.get_positions(unique_texts)
    if (items < 0).any():
        items = np.where(
            items < 0, catalogue.resolve_ids(values.normalise_ids(unique_texts)), items
        )
    # A number is an id, although `300` and `1984` are titles too.
    if (items < 0).any() and _is_mostly_text(unique_texts):
        with_variant = (
            normalise_name(sheet.table.header[sheet.role_indices[column]]) == "lineitemname"
        )
        title_matches = [
            _match_title(cell, catalogue, with_variant) for cell in unique_texts.tolist()
        ]
        if sum(map(bool, title_matches)) >= (items >= 0).sum():
            by_title = np.array(
                [matches[0] if catalogue.is_one_group(matches) else -1 for matches in title_matches]
            )
            items = np.where(by_title < 0, items, by_title)
            is_ambiguous = np.array([len(matches) > 1 for matches in title_matches]) & (items < 0)
            sheet.drop_invalid_rows(
                is_ambiguous[codes], column, "names several items. Add the year"
            )
    return items.astype(np.int32)[codes], (unique_texts == "").to_numpy()[codes]


def _is_mostly_text(texts: pd.Series[str]) -> bool:
    return bool(texts.str.contains(r"[^\d.]").sum() > (texts != "").sum() / 2)


def _match_title(cell: str, catalogue: Catalogue, with_variant: bool) -> list[int]:
    """Return the items titled `cell`. Shopify appends the variant, as in `Felt Cap - Small`."""
    matches = catalogue.find_exact_matches(cell) if cell else []
    return matches or (
        catalogue.find_exact_matches(cell.rpartition(" - ")[0]) if with_variant else []
    )
