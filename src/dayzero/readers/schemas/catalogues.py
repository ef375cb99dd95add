"""Reading a catalogue, in which an item may have several rows, such as variants or order lines."""

import re

import numpy as np
import pandas as pd

from dayzero.data import values
from dayzero.data.arrays import Bools, Floats, Ints
from dayzero.data.catalogue import BASE_COLUMNS, Catalogue
from dayzero.data.normalisation import normalise_name
from dayzero.data.platforms import Platform
from dayzero.data.series import (
    SERIES_COLUMN,
    VOLUME_COLUMN,
    find_volume_column,
    read_volume_numbers,
)
from dayzero.data.titles import (
    MAX_TITLE_LENGTH,
    TITLE_TOO_LONG_MESSAGE,
    ParsedTitle,
    parse_catalogue_titles,
    unescape_html,
)
from dayzero.data.variants import VARIANTS_COLUMN
from dayzero.errors import NotFoundError
from dayzero.readers.column_names import DEFAULT_ALIASES
from dayzero.readers.columns import ColumnNames, TableSchema, get_column_name
from dayzero.readers.formats.sources import Source, open_table
from dayzero.readers.schemas import cells
from dayzero.readers.schemas.layouts import (
    CatalogueSchema,
    PlatformLayout,
    find_columns,
    find_shopify_genre_columns,
    merge_shopify_genres,
)
from dayzero.readers.schemas.role_selection import choose_filled_columns
from dayzero.readers.schemas.sheets import InputSheet, read_sheet
from dayzero.readers.schemas.variants import (
    VariantIdentity,
    build_variants_column,
    link_parents,
    pop_variants_column,
    read_parent_references,
)
from dayzero.runtime.progress import track_progress

CATALOGUE_FILES = (
    *("catalogue", "catalog", "items", "titles", "movies", "films", "books", "products", "u.item"),
)
CATALOGUE_SCHEMA = CatalogueSchema(
    "catalogue",
    ("title",),
    (
        *("item_id", "year", "genres", "creator", "description", "other_titles"),
        *("group", "popularity", "other_ids", "for_sale", "series", "volume"),
    ),
    file_names=CATALOGUE_FILES,
    list_role="title",
    tuple_roles=("item_id", "title"),
)
STORED_ROLE_NAMES = {
    "popularity": "owner_popularity",
    "series": SERIES_COLUMN,
    "volume": VOLUME_COLUMN,
}
_ORDER_COLUMNS = r"(invoice|order|transaction|receipt)(no|id|number|date)?"
_ID_ENDING = re.compile(r"(?:\b|_|(?<=[a-z])(?=[A-Z]))(?i:id|code|key|no|nr|ref|number)$")


@track_progress("Reading the catalogue")
def read_catalogue(
    source: Source, column_names: ColumnNames | None = None, allow_empty: bool = False
) -> Catalogue:
    """Read a table of items, or a shop's export of products and their variants.

    Args:
        source: A file, a database or a table in memory.
        column_names: The user's column name or position for each role.
        allow_empty: Return an empty catalogue, instead of raising, for a header with no rows.
    """
    schema = CATALOGUE_SCHEMA.apply_overrides(column_names)
    try:
        sheet = read_sheet(source, schema, keep_column=lambda cells: True)
    except NotFoundError:
        if not allow_empty:
            raise
        with open_table(source, schema) as empty_table:
            schema.locate_roles(empty_table)  # This raises again if the cause was a missing column.
        return build_empty_catalogue()
    layout = schema.get_layout(sheet.table.header)
    choose_filled_columns(sheet, schema)
    layout.decode(sheet)
    parent_ids = sheet[-1] if schema.is_disabled("group") else link_parents(sheet, layout)
    years = _read_years(sheet)
    sheet.reject_rows(sheet["title"].str.len() > MAX_TITLE_LENGTH, "title", TITLE_TOO_LONG_MESSAGE)
    rows = _ItemRows(sheet, _read_item_ids(sheet, schema, years), parent_ids, layout)
    table = _read_role_columns(sheet, rows, schema, layout, years)
    attribute_indices = _read_attributes(sheet, rows, table, schema, layout)
    # A fixed order makes every result independent of the order of the file's rows.
    sorted_table = pd.DataFrame(table).sort_values("item_id")
    catalogue = Catalogue(
        sorted_table, sheet.table.integer_dtypes.get(sheet.role_indices.get("item_id", -1))
    )
    if withheld_count := np.count_nonzero(~catalogue.on_sale):
        sheet.warnings.append(
            f"{sheet.table.source}: {withheld_count:,} of {len(catalogue):,} items are not on sale "
            f"according to {' or '.join(catalogue.status_rules)}, and are held back from every "
            "list. Their events still count."
        )
    sheet.log_summary(attribute_indices)
    return catalogue


def build_empty_catalogue() -> Catalogue:
    """Return a catalogue with the base columns and no items."""
    dtypes = dict.fromkeys(BASE_COLUMNS, "str") | {"year": "Int64"}
    return Catalogue(pd.DataFrame(columns=list(BASE_COLUMNS)).astype(dtypes))


def _read_role_columns(
    sheet: InputSheet, rows: _ItemRows, schema: TableSchema, layout: PlatformLayout, years: Floats
) -> dict[str, pd.Series]:
    raw_titles, other_names = rows.select_titles()
    titles = parse_catalogue_titles(raw_titles)
    year = rows.select_first(pd.Series(years)).fillna(
        pd.Series([t.year for t in titles], dtype=float)
    )
    table: dict[str, pd.Series] = {
        "item_id": pd.Series(rows.item_ids, dtype="str"),
        "title": pd.Series([title.text for title in titles], dtype="str"),
        "year": year.astype("Int64"),
        "genres": cells.normalise_genres(
            rows.select_text("genres"), _get_header_name(sheet, "genres")
        ),
        "creator": cells.clean_prose(rows.select_text("creator"), ", "),
        "description": cells.clean_prose(rows.select_text("description"), " "),
        "other_titles": _merge_other_titles(titles, rows.select_text("other_titles"), other_names),
    }
    groups = rows.select_text("group")
    if layout.platform is Platform.WOOCOMMERCE and "group" not in sheet:
        # Variations whose parent is not in the file stay items, and form a group.
        groups = rows.select_first(read_parent_references(sheet))
    for role in ("series", "volume"):
        if role in sheet or schema.is_disabled(role):
            table[STORED_ROLE_NAMES[role]] = rows.select_text(role)
    indices = {sheet.table.header[index]: index for index in _list_unassigned_columns(sheet)}
    volumes = (
        {name: rows.select_text(indices[name])} if (name := find_volume_column(indices)) else {}
    )
    if not schema.is_disabled("group") and (groups := assign_groups(table | volumes, groups)).any():
        table["group"] = groups
    if "popularity" in sheet:
        popularity = sheet.parse_numbers("popularity", values.parse_counts, "a number")
        sheet.warn_rows(popularity < 0, "popularity", "is below zero", "left blank")
        table["owner_popularity"] = rows.select_first(pd.Series(popularity).where(popularity >= 0))
    if "other_ids" in sheet or rows.is_child.any():
        table["other_ids"] = rows.join_other_ids()
    if "for_sale" in sheet:
        flags = pd.Series(sheet.parse_numbers("for_sale", values.parse_counts, "true or false"))
        table["for_sale"] = rows.select_first(flags.gt(0).astype("boolean").mask(flags.isna()))
    elif schema.is_disabled("for_sale"):
        table["for_sale"] = pd.Series(True, table["item_id"].index, dtype="boolean")
    return table


class _ItemRows:
    """Groups the rows of a sheet by item. An item takes the first filled cell of each column.

    A row with one of `parent_ids` belongs to that item, and is ordered after the parent's rows.
    """

    def __init__(
        self,
        sheet: InputSheet,
        ids: pd.Series[str],
        parent_ids: pd.Series[str],
        layout: PlatformLayout,
    ) -> None:
        self.is_child: Bools = (parent_ids != "").to_numpy()
        self._row_ids, ids = ids, ids.mask(self.is_child, parent_ids)
        titled_ids = ids[sheet.row_mask & ~self.is_child & (sheet["title"] != "")].unique()
        sheet.drop_invalid_rows(~ids.isin(titled_ids) & (ids != ""), "title", "is empty")
        sheet.drop_invalid_rows(ids == "", "item_id" if "item_id" in sheet else "title", "is empty")
        if layout.platform is not Platform.SHOPIFY:
            is_repeat = ids.where(sheet.row_mask).mask(self.is_child).duplicated() & ~self.is_child
            sheet.warn_rows(is_repeat, "item_id", "comes again", "and each item's rows are merged")
        used_rows = np.flatnonzero(sheet.row_mask)
        self.sheet = sheet
        self.rows = used_rows[np.argsort(self.is_child[used_rows], kind="stable")]
        self.items, self.item_ids = pd.factorize(ids.iloc[self.rows])
        self.are_merged = len(self.item_ids) < len(self.rows)

    def select_first(self, column: pd.Series) -> pd.Series:
        """Return each item's first cell of `column` that is not null."""
        ordered_cells = column.iloc[self.rows].reset_index(drop=True)
        return ordered_cells.groupby(self.items).first() if self.are_merged else ordered_cells

    def select_first_filled(self, column: pd.Series, skip_children: bool) -> pd.Series:
        """Like `select_first`, but "" in `column` is null, as are child rows if `skip_children`."""
        column = column.mask(self.is_child) if skip_children else column
        if not pd.api.types.is_string_dtype(column):
            return self.select_first(column)
        return self.select_first(column.mask(column == "")).fillna("")

    def select_text(self, column: str | int) -> pd.Series[str]:
        """Return each item's first text in `column` that is not blank, or ""."""
        texts = self.sheet[column]
        return self.select_first(texts.mask(texts == "") if self.are_merged else texts).fillna("")

    def list_filled_cells(self, column: str | int) -> pd.DataFrame:
        """Return the `item`, `row` and `cell` of each cell in `column` that is not blank."""
        texts = self.sheet[column].array.take(self.rows)
        table = pd.DataFrame({"item": self.items, "row": self.rows, "cell": texts})
        return table[table["cell"] != ""]

    def join_other_ids(self) -> pd.Series[str]:
        """Return each item's SKUs and the ids of its child rows, one a line."""
        skus = values.normalise_ids(self.sheet["other_ids"])
        if not self.are_merged:
            return self.select_first(skus)
        ids_by_item: list[dict[str, None]] = [{} for _ in range(len(self.item_ids))]
        id_columns = (skus, self._row_ids.where(self.is_child, ""))
        texts = (column.iloc[self.rows].tolist() for column in id_columns)
        for item, *row_ids in zip(self.items.tolist(), *texts, strict=True):
            ids_by_item[item] |= dict.fromkeys(filter(None, row_ids))
        return pd.Series(["\n".join(ids) for ids in ids_by_item], dtype="str")

    def select_titles(self) -> tuple[list[str], dict[int, list[str]]]:
        """Return each item's most frequent name, and its other names by item index."""
        if not self.are_merged:
            return self.select_text("title").tolist(), {}
        filled = self.list_filled_cells("title")
        is_child = self.is_child[filled["row"]]
        names = filled[~is_child].groupby(["item", "cell"])["row"].agg(["size", "min"])
        names = names.reset_index().sort_values(
            ["item", "size", "min"], ascending=[True, False, True]
        )
        other_names = names[names["item"].duplicated()]
        is_renamed = np.isin(np.arange(len(self.sheet.row_mask)), other_names["min"])
        if other_names["item"].nunique() > len(self.item_ids) / 2:
            hint = "Name the column of ids with --column item_id=NAME"
            self.sheet.reject_rows(
                is_renamed, "item_id", f"already belongs to another item. {hint}"
            )
        self.sheet.warn_rows(
            is_renamed, "item_id", "has two names", "and the most frequent is its title"
        )
        names_by_item: dict[int, list[str]] = {}
        for table in (other_names, filled[is_child]):
            for item, name in zip(table["item"].tolist(), table["cell"].tolist(), strict=True):
                names_by_item.setdefault(item, []).append(name)
        return names.drop_duplicates("item")["cell"].tolist(), names_by_item


def _read_years(sheet: InputSheet) -> Floats:
    years = sheet.parse_numbers("year", values.parse_years, "a year")
    sheet.warn_rows(years == 0, "year", "stands for an unknown year", "left blank")
    return np.where(years == 0, np.nan, years)


def _read_item_ids(sheet: InputSheet, schema: TableSchema, years: Floats) -> pd.Series[str]:
    """Return the id column, or else ids made of the title, the year and if needed the creator."""
    if "item_id" in sheet:
        return values.normalise_ids(sheet["item_id"])
    for index in () if schema.is_disabled("item_id") else _list_unassigned_columns(sheet):
        if _looks_like_ids(sheet, index):
            raise NotFoundError(
                f"{sheet.table.header_location}: there is no item_id column. If it is "
                f"{get_column_name(sheet.table, index)!r}, give --column item_id=NAME. "
                "To use the titles as ids, give --column item_id="
            )
    titles, creators = sheet["title"], sheet["creator"]
    ids = titles + (" (" + pd.Series(years).astype("Int64").astype("str") + ")").fillna("")
    if "creator" in sheet:
        is_ambiguous = creators.mask(creators == "").groupby(ids).transform("nunique") > 1
        ids = ids.mask(is_ambiguous & (creators != ""), ids + " by " + creators)
    return ids.mask(titles == "", "")


def _list_unassigned_columns(sheet: InputSheet) -> list[int]:
    return [index for index in sheet.cells if index not in sheet.role_indices.values()]


def _looks_like_ids(sheet: InputSheet, index: int) -> bool:
    name = sheet.table.header[index]
    if not (index == 0 or _ID_ENDING.search(name)) or re.fullmatch(r"|Unnamed: \d+|index", name):
        return False
    texts = sheet[index][sheet["title"] != ""]
    return bool(texts.is_unique and texts.str.fullmatch(r"[\w/#:-]+").all())


def _get_header_name(sheet: InputSheet, column: str) -> str:
    return sheet.table.header[sheet.role_indices[column]] if column in sheet else ""


def _merge_other_titles(
    titles: list[ParsedTitle], title_cells: pd.Series[str], names_by_item: dict[int, list[str]]
) -> pd.Series[str]:
    def join_titles(item: int, title: ParsedTitle, cell: str) -> str:
        names = (
            *title.other_titles,
            *map(unescape_html, [*cell.splitlines(), *names_by_item.get(item, ())]),
        )
        return "\n".join(name for name in dict.fromkeys(names) if name != title.text)

    return pd.Series(
        map(join_titles, range(len(titles)), titles, title_cells.tolist(), strict=True), dtype="str"
    )


def assign_groups(table: dict[str, pd.Series], explicit_groups: pd.Series[str]) -> pd.Series[str]:
    """Return the group of each item in `table`: its cell of `explicit_groups`, if that is filled.

    Of the other items, those with the same title, creator, year and volume form a group.
    """
    years = table["year"].astype("str").fillna("")
    work_keys = (table["title"] + " / " + table["creator"] + " / " + years).str.lower()
    if (numbers := read_volume_numbers(table)) is not None:
        work_keys = work_keys.mask(numbers != "", work_keys + " / " + numbers)
    duplicate_keys = work_keys.where(work_keys.duplicated(keep=False), "")
    return values.normalise_ids(explicit_groups).mask(
        values.is_blank(explicit_groups), duplicate_keys
    )


def _read_attributes(
    sheet: InputSheet,
    rows: _ItemRows,
    table: dict[str, pd.Series],
    schema: TableSchema,
    layout: PlatformLayout,
) -> list[int]:
    """Add every column to `table` under the file's name for it, and return their indices."""
    roles = {
        index: STORED_ROLE_NAMES.get(role, role)
        for role, index in reversed(sheet.role_indices.items())
    }
    stored_variants = pop_variants_column(sheet)
    has_users = rows.are_merged and any(
        _is_user_column(sheet, index) for index in _list_unassigned_columns(sheet)
    )
    names = _name_attributes(sheet, rows, roles, has_users)
    genre_names = []
    has_explicit_genres = (
        "genres" in schema.overrides
        or normalise_name(_get_header_name(sheet, "genres")) == "genres"
    )
    if layout.platform is Platform.SHOPIFY and not has_explicit_genres:
        genre_names = find_shopify_genre_columns(list(names.values()))
    row_cells: dict[str, pd.Series] = {}
    for index, name in names.items():
        role = roles.get(index)
        if name in genre_names:
            table[name] = cells.normalise_genres(rows.select_text(index), name)
        elif role in table and role not in ("year", "other_ids"):
            table[name] = table[role]
        else:
            column = cells.parse_typed_column(sheet[index].where(sheet.row_mask, ""))
            is_product_column = bool(re.fullmatch(layout.product_columns, normalise_name(name)))
            table[name] = rows.select_first_filled(column, skip_children=is_product_column)
            row_cells[name] = column
    if genre_names:
        table["genres"] = merge_shopify_genres(pd.DataFrame({n: table[n] for n in genre_names}))
    is_order_table = has_users or (layout.platform is None and find_columns(sheet, _ORDER_COLUMNS))
    if stored_variants is not None:
        table[VARIANTS_COLUMN] = rows.select_first(stored_variants)
    elif (rows.are_merged or layout.variant_columns) and not is_order_table:
        row_items = np.full(len(sheet.row_mask), -1)
        row_items[rows.rows] = rows.items
        identity = VariantIdentity.from_sheet(sheet, layout, rows.is_child)
        variants = build_variants_column(row_cells, row_items, rows.is_child, identity, layout)
        if variants.ne("").any():
            table[VARIANTS_COLUMN] = variants
    return list(names)


def _name_attributes(
    sheet: InputSheet, rows: _ItemRows, roles: dict[int, str], has_users: bool
) -> dict[int, str]:
    """Return a unique name, which is not reserved, for each column that is kept."""
    used_names = {
        normalise_name(STORED_ROLE_NAMES.get(role, role))
        for role in CATALOGUE_SCHEMA.required + CATALOGUE_SCHEMA.optional
    }
    used_names.add(VARIANTS_COLUMN)
    names = {}
    for index in sheet.cells:
        name, role = get_column_name(sheet.table, index), roles.get(index)
        if role and normalise_name(name) == normalise_name(role):
            continue
        if (
            has_users
            and not role
            and (_is_user_column(sheet, index) or _varies_within_item(rows, index))
        ):
            continue  # Among order lines, these describe the order and the customer.
        if role or sheet.table.header[index].strip() or sheet[index].ne("").any():
            while normalise_name(name) in used_names:
                name += "_2"
            used_names.add(normalise_name(name))
            names[index] = name
    return names


def _is_user_column(sheet: InputSheet, index: int) -> bool:
    return normalise_name(sheet.table.header[index]) in DEFAULT_ALIASES["user_id"].split()


def _varies_within_item(rows: _ItemRows, index: int) -> bool:
    items: Ints = rows.list_filled_cells(index).drop_duplicates(["item", "cell"])["item"].to_numpy()
    return len(np.unique(items)) < len(items)
