"""Reading new and changed rows for an existing catalogue.

A row changes the cells that it provides. A missing cell or None keeps the stored value, and an
empty text clears it. A row whose id is a variant's SKU changes that variant's attributes. One
invalid row rejects the whole request.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from dayzero.data import values
from dayzero.data.arrays import Bools, Ints
from dayzero.data.catalogue import Catalogue
from dayzero.data.normalisation import normalise_name
from dayzero.data.platforms import Platform
from dayzero.data.titles import (
    MAX_TITLE_LENGTH,
    TITLE_TOO_LONG_MESSAGE,
    ParsedTitle,
    parse_catalogue_titles,
    unescape_html,
)
from dayzero.data.variants import RENAMED_VARIANTS_COLUMN, VARIANTS_COLUMN
from dayzero.errors import InputError
from dayzero.readers.columns import ColumnNames, get_column_name
from dayzero.readers.formats.sources import Source
from dayzero.readers.schemas import cells
from dayzero.readers.schemas.catalogues import CATALOGUE_SCHEMA, STORED_ROLE_NAMES, assign_groups
from dayzero.readers.schemas.layouts import find_shopify_genre_columns, merge_shopify_genres
from dayzero.readers.schemas.sheets import InputSheet, read_sheet
from dayzero.readers.schemas.variant_changes import VariantEditor, expand_cells
from dayzero.readers.schemas.variants import link_parents

MAX_COLUMNS = 2000
_ROLES = [
    STORED_ROLE_NAMES.get(role, role)
    for role in CATALOGUE_SCHEMA.required + CATALOGUE_SCHEMA.optional
]
_PERSISTENT_ROLES = ("year", "other_ids", "for_sale")


class ItemChanges(NamedTuple):
    """The result of applying a request's rows to a catalogue."""

    rows: Catalogue  # complete rows, with any items of the same title whose group changes
    item_ids: list[str]  # of the products that the request names
    new_columns: list[str]  # of the request, which the catalogue did not have


def read_item_changes(
    source: Source, catalogue: Catalogue, column_names: ColumnNames | None = None
) -> ItemChanges:
    """Read new and changed items, and return their complete rows after the change.

    Args:
        source: The rows, each with an item's id or a variant's SKU.
        catalogue: The catalogue that they change, which may have no rows.
        column_names: The user's column name or position for each role.
    """
    schema = replace(
        CATALOGUE_SCHEMA,
        required=("item_id",),
        optional=("title", *(role for role in CATALOGUE_SCHEMA.optional if role != "item_id")),
        is_strict=False,
        stored_columns=tuple(catalogue.table.columns),
        id_names=tuple(catalogue.id_column_names),
    ).apply_overrides(column_names)
    sheet = read_sheet(source, schema, keep_column=lambda _: True)
    layout = schema.get_layout(sheet.table.header)
    layout.decode(sheet)
    parent_ids = (
        sheet[-1] if schema.is_disabled("group") else link_parents(sheet, layout, catalogue)
    )
    editor = VariantEditor(sheet, parent_ids, catalogue, layout)
    item_indices = catalogue.get_positions(editor.item_ids)
    rows = catalogue.table.reindex(item_indices).reset_index(drop=True)
    rows["item_id"] = editor.item_ids
    genre_names = []
    if layout.platform is Platform.SHOPIFY and "genres" not in schema.overrides:
        genre_names = find_shopify_genre_columns([*rows.columns, *sheet.table.header])
    copies = _find_role_copies(catalogue, excluded=genre_names)
    targets = _map_target_columns(sheet, catalogue, copies)
    blank_roles = set(_ROLES) - set(_list_filled_roles(catalogue))
    genre_sources = rows.filter(genre_names).fillna("")
    for index, (name, role) in targets.items():
        sheet.role_indices[name] = index  # Messages then call the column by this name.
        role = None if name in genre_names else role
        is_provided = np.asarray(sheet.cells[index].is_valid()) & sheet.row_mask
        if name in genre_names:
            _assign_cells(
                rows,
                name,
                *editor.select_product_cells(
                    cells.normalise_genres(sheet[name], name), is_provided
                ),
            )
        elif role not in (None, "item_id", "other_ids"):
            _apply_role(rows, sheet, name, str(role), is_provided, editor)
        elif role != "item_id":
            _apply_attribute(rows, sheet, name, role, is_provided, editor, catalogue)
        # A copy of a column that other items fill would be blank for them, and so no copy.
        is_new_copy = name not in rows and role in blank_roles
        if role not in (None, "other_ids", name) and (is_new_copy or role == "for_sale"):
            copies[name] = str(role)
    editor.write_variants(rows)
    rows = rows.fillna(dict.fromkeys(rows.select_dtypes("str"), ""))
    sheet.reject_rows(rows["title"].eq("").to_numpy()[editor.row_items], "item_id", "has no title")
    if genre_names and "genres" not in {name for name, _ in targets.values()}:
        _update_genres(rows, genre_sources)
    if layout.platform is Platform.SHOPIFY:
        _publish_activated(rows, catalogue, item_indices, {name for name, _ in targets.values()})
    if schema.is_disabled("for_sale"):
        rows["for_sale"] = pd.Series(True, rows.index, dtype="boolean")
    for role in filter(schema.is_disabled, ("series", "volume")):
        rows[STORED_ROLE_NAMES[role]] = ""
    previous_titles = catalogue.table["title"].reindex(item_indices).array
    _normalise_titles(rows, catalogue, np.asarray(rows["title"] != previous_titles))
    if len(rows.columns) > MAX_COLUMNS:
        raise InputError(f"The catalogue would pass the limit of {MAX_COLUMNS:,} columns.")
    rows = rows.assign(**{name: rows[role] for name, role in copies.items()})
    new_columns = [
        name for name, _ in targets.values() if name in rows and name not in catalogue.table
    ]
    rows = rows if schema.is_disabled("group") else _update_groups(rows, catalogue)
    return ItemChanges(Catalogue(rows), editor.item_ids.tolist(), new_columns)


def _apply_role(
    rows: pd.DataFrame,
    sheet: InputSheet,
    name: str,
    role: str,
    is_provided: Bools,
    editor: VariantEditor,
) -> None:
    """A title, a description and the like belong to the product, whichever row gives them."""
    if role == "title":
        # `Felt Cap - Large` beside a SKU is that variant's name, and does not rename `Felt Cap`.
        titles = rows["title"].fillna("").to_numpy()[editor.row_items]
        pairs = zip(sheet[name].tolist(), titles, strict=True)
        extends_title = np.array([bool(old) and new.startswith(old) for new, old in pairs])
        is_provided = is_provided & ~(extends_title & editor.is_variant_row & ~editor.is_first_row)
    _assign_cells(
        rows, role, *editor.select_product_cells(_parse_role_column(sheet, name, role), is_provided)
    )


def _apply_attribute(
    rows: pd.DataFrame,
    sheet: InputSheet,
    name: str,
    role: str | None,
    is_provided: Bools,
    editor: VariantEditor,
    catalogue: Catalogue,
) -> None:
    if role == "other_ids":
        _assign_cells(
            rows,
            role,
            *editor.select_product_cells(sheet[name], is_provided & ~editor.is_variant_row),
        )
        if name == role:
            return
    is_sku = sheet.role_indices[name] == sheet.role_indices.get("other_ids")
    column = _parse_attribute(sheet, name, catalogue.table.get(name), is_sku)
    is_provided, mirrored = editor.apply_attribute(name, column, is_provided, rows.get(name))
    _assign_cells(rows, name, *editor.select_product_cells(column, is_provided))
    if mirrored:
        _assign_cells(rows, name, *expand_cells(mirrored, len(rows), rows[name].dtype))


def _update_genres(rows: pd.DataFrame, previous_sources: pd.DataFrame) -> None:
    """Derive the genres again for the Shopify products whose category, type or tags changed."""
    sources = rows[find_shopify_genre_columns(list(rows.columns))]
    previous_sources = previous_sources.reindex(columns=sources.columns, fill_value="")
    is_changed = sources.ne(previous_sources).any(axis=1)
    rows["genres"] = rows["genres"].mask(is_changed, merge_shopify_genres(sources))


def _publish_activated(
    rows: pd.DataFrame, catalogue: Catalogue, item_indices: Ints, provided_names: set[str]
) -> None:
    """Shopify exports a draft as unpublished, so a status that turns active publishes it too."""
    names = {normalise_name(name): name for name in catalogue.status_rules}
    published = names.get("published") or names.get("publishedononlinestore")
    if (status := names.get("status")) and published and published not in provided_names:
        previous = catalogue.table[status].astype("str").reindex(item_indices).str.lower()
        was_withheld = previous.isin(catalogue.status_rules[status]).to_numpy()
        is_activated = was_withheld & (rows[status].astype("str").str.lower() == "active")
        dtype = rows[published].dtype
        rows.loc[is_activated, published] = pd.Series([True]).astype(dtype).iloc[0]


def _list_filled_roles(catalogue: Catalogue) -> list[str]:
    table = catalogue.table
    return [role for role in _ROLES if role in table and table[role].astype("str").str.len().any()]


def _find_role_copies(catalogue: Catalogue, excluded: list[str]) -> dict[str, str]:
    """Return the role of each column that duplicates one under another name, such as `brand`."""
    table = catalogue.table
    roles = [
        role for role in _list_filled_roles(catalogue) if role not in ("other_ids", "for_sale")
    ]
    attributes = [name for name in table.columns if name not in (*_ROLES, *excluded)]
    return {name: role for name in attributes for role in roles if table[name].equals(table[role])}


def _map_target_columns(
    sheet: InputSheet, catalogue: Catalogue, copies: dict[str, str]
) -> dict[int, tuple[str, str | None]]:
    """Return the catalogue column name and the role, if any, for each column index of `sheet`."""
    stored_names = {normalise_name(name) or name: name for name in catalogue.table.columns}
    stored_names[VARIANTS_COLUMN] = stored_names.get(
        normalise_name(RENAMED_VARIANTS_COLUMN), RENAMED_VARIANTS_COLUMN
    )
    roles = {index: STORED_ROLE_NAMES.get(role, role) for role, index in sheet.role_indices.items()}
    targets: dict[int, tuple[str, str | None]] = {}
    for index in sheet.cells:
        name = get_column_name(sheet.table, index)
        name, role = stored_names.get(normalise_name(name) or name, name), roles.get(index)
        if role and normalise_name(name) in (
            normalise_name(role),
            normalise_name(role.removeprefix("owner_")),
        ):
            name = role
        if name in catalogue.table and role != "item_id":
            # A stored attribute stays an attribute, unless its role is in `_PERSISTENT_ROLES`.
            role = (
                name
                if name in _ROLES
                else copies.get(name, role if role in _PERSISTENT_ROLES else None)
            )
        targets[index] = name, role
    return targets


def _parse_role_column(sheet: InputSheet, name: str, role: str) -> pd.Series:
    texts = sheet[name]
    match role:
        case "for_sale":
            flags = _parse_numbers(sheet, name, values.parse_counts, "true or false")
            return flags.gt(0).astype("boolean").mask(flags.isna())
        case "title":
            sheet.reject_rows(texts.str.len() > MAX_TITLE_LENGTH, name, TITLE_TOO_LONG_MESSAGE)
        case "year":
            years = _parse_numbers(sheet, name, values.parse_years, "a year")
            return years.mask(years == 0).astype("Int64")
        case "owner_popularity":
            popularity = _parse_numbers(sheet, name, values.parse_counts, "a number")
            sheet.reject_rows(popularity < 0, name, "is below zero")
            return popularity
        case "genres":
            return cells.normalise_genres(texts, name)
        case "creator" | "description":
            return cells.clean_prose(texts, ", " if role == "creator" else " ")
    return texts


def _parse_attribute(
    sheet: InputSheet, name: str, stored_column: pd.Series | None, is_sku: bool
) -> pd.Series:
    """Parse column `name` in the dtype of `stored_column`. A SKU may be text among numbers."""
    pandas_types, texts = pd.api.types, sheet[name]
    if (
        stored_column is None
        or stored_column.isna().all()
        or (stored_column.astype("str") == "").all()
    ):
        return cells.parse_typed_column(texts)
    if is_sku and not texts.str.fullmatch(r"|[1-9]\d{0,11}").all():
        return texts
    if pandas_types.is_bool_dtype(stored_column):
        booleans = texts.str.lower().map(values.BOOLEAN_WORDS | {"1": True, "0": False})
        sheet.reject_rows(booleans.isna() & ~values.is_blank(texts), name, "is not true or false")
        return booleans.astype("boolean")
    if pandas_types.is_datetime64_any_dtype(stored_column):
        seconds = _parse_numbers(sheet, name, values.parse_time_column, "a date")
        return pd.Series(cells.convert_to_dates(seconds.to_numpy()))
    if not pandas_types.is_numeric_dtype(stored_column):
        return cells.clean_text(texts)
    numbers = _parse_numbers(sheet, name, values.parse_numbers, "a number")
    is_integer = ((numbers % 1 == 0) & (numbers.abs() < 2**53) | numbers.isna()).all()
    return (
        numbers.astype("Int64")
        if is_integer and pandas_types.is_integer_dtype(stored_column)
        else numbers
    )


def _parse_numbers(
    sheet: InputSheet, name: str, parse: values.Parser, expected: str
) -> pd.Series[float]:
    texts = sheet[name]
    is_filled, numbers = ~values.is_blank(texts), np.full(len(texts), np.nan)
    try:
        numbers[is_filled] = parse(texts[is_filled]) if is_filled.any() else []
    except values.AmbiguousValueError as error:
        sheet.reject_rows(texts == error.cell_text, name, str(error))
    sheet.reject_rows(is_filled & np.isnan(numbers), name, f"is not {expected}")
    return pd.Series(numbers)


def _assign_cells(rows: pd.DataFrame, name: str, column: pd.Series, is_provided: Bools) -> None:
    """Set `rows[name]` to `column` where `is_provided`, widening the dtype if the two differ."""
    if name not in rows or (rows[name].astype("str").fillna("") == "").all():
        rows[name] = column.where(is_provided)
    elif is_provided.any():
        previous = rows[name]
        if previous.dtype != column.dtype:
            are_numbers = all(map(pd.api.types.is_numeric_dtype, (previous, column)))
            previous, column = (
                c.astype(float if are_numbers else "str") for c in (previous, column)
            )
        rows[name] = column.where(is_provided, previous)


def _normalise_titles(rows: pd.DataFrame, catalogue: Catalogue, is_changed: np.ndarray) -> None:
    """Clean the changed titles. A trailing year is extracted only if most items have years."""
    raw_titles = rows["title"][is_changed].tolist()
    has_years = catalogue.table["year"].notna().mean() > 0.5
    titles = (
        parse_catalogue_titles(raw_titles)
        if has_years
        else [ParsedTitle(unescape_html(t), None, ()) for t in raw_titles]
    )
    for row, title in zip(np.flatnonzero(is_changed).tolist(), titles, strict=True):
        rows.loc[row, "title"] = title.text
        if title.year:
            rows.loc[row, "year"] = title.year
        if title.other_titles:
            rows.loc[row, "other_titles"] = "\n".join(title.other_titles)


def _update_groups(rows: pd.DataFrame, catalogue: Catalogue) -> pd.DataFrame:
    """Return `rows` with their groups, and any stored duplicates whose group changes with them."""
    has_same_title = catalogue.table["title"].str.lower().isin(rows["title"].str.lower())
    related_rows = catalogue.table[
        has_same_title & ~catalogue.table["item_id"].isin(rows["item_id"])
    ]
    combined = pd.concat([rows, related_rows], ignore_index=True)
    previous_groups = combined.get("group", pd.Series("", combined.index)).astype("str").fillna("")
    if not (groups := assign_groups(dict(combined.items()), previous_groups)).any():  # type: ignore[arg-type]
        return rows
    combined = combined.assign(group=groups)[
        (combined.index < len(rows)) | (groups != previous_groups)
    ]
    return combined.fillna(dict.fromkeys(combined.select_dtypes("str"), ""))
