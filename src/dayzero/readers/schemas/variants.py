"""The variant rows of a catalogue: their products, their keys and the `variants` column."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import pandas as pd
import pyarrow as pa

from dayzero.data import values
from dayzero.data.arrays import Bools, Ints
from dayzero.data.catalogue import BASE_COLUMNS, Catalogue
from dayzero.data.normalisation import normalise_name
from dayzero.data.platforms import Platform
from dayzero.data.values import Texts
from dayzero.data.variants import (
    VARIANTS_COLUMN,
    Variants,
    convert_to_scalars,
    encode_variants,
    is_variants_column,
)
from dayzero.readers.schemas.layouts import PlatformLayout, find_columns, read_column
from dayzero.readers.schemas.sheets import InputSheet


@dataclass(frozen=True)
class VariantIdentity:
    """What identifies each row of a sheet as a variant.

    Attributes:
        skus: The row's SKU, or "".
        options: Its option values, such as `Red / Large`, or "".
        child_ids: The id of a row that is linked to a parent, or "".
    """

    skus: list[str]
    options: list[str]
    child_ids: list[str]

    @classmethod
    def from_sheet(
        cls, sheet: InputSheet, layout: PlatformLayout, is_child: Bools
    ) -> VariantIdentity:
        """Read the identity of every row.

        Args:
            sheet: The rows.
            layout: Selects the option columns.
            is_child: Which rows are linked to a parent's row.
        """
        options = [sheet[index].tolist() for index in find_option_columns(sheet, layout)]
        option_labels = [" / ".join(filter(None, cells)) for cells in zip(*options, strict=True)]
        skus = values.normalise_ids(sheet["other_ids"])
        return cls(
            skus.mask(skus.str.contains("\n", regex=False), "").tolist(),  # A list is no SKU.
            option_labels or [""] * len(is_child),
            values.normalise_ids(sheet["item_id"]).where(is_child, "").tolist(),
        )

    def list_ids(self, row: int) -> list[str]:
        """Return the distinct ids of `row`: its SKU and its id as a child."""
        return list(dict.fromkeys(filter(None, (self.skus[row], self.child_ids[row]))))

    def is_identified(self, row: int) -> bool:
        """Return whether `row` has a SKU, an id as a child or an option value."""
        return bool(self.skus[row] or self.child_ids[row] or self.options[row])

    def build_key(self, row: int, used_keys: Collection[str]) -> str:
        """Return a key for `row` outside `used_keys`: its SKU or id, else its option values."""
        key = base = self.skus[row] or self.child_ids[row] or self.options[row]
        if key in used_keys and self.options[row] not in ("", key):
            key = base = f"{key} / {self.options[row]}"
        suffix = len(used_keys)
        while not key or key in used_keys:
            suffix += 1
            key = f"{base}#{suffix}"
        return key


def find_option_columns(sheet: InputSheet, layout: PlatformLayout) -> list[int]:
    """Return the indices of the columns of `sheet` that are options in `layout`, with no role."""
    assigned_indices = set(sheet.role_indices.values())
    return [
        index
        for index in find_columns(sheet, layout.option_columns)
        if index not in assigned_indices
    ]


def pop_variants_column(sheet: InputSheet) -> Texts | None:
    """Remove and return the reserved `variants` column, if `sheet` is a `Catalogue.table`."""
    header = sheet.table.header
    if {*BASE_COLUMNS, VARIANTS_COLUMN} <= set(header):
        index = header.index(VARIANTS_COLUMN)
        if is_variants_column(variants := sheet[index]):
            del sheet.cells[index]
            return variants
    return None


def link_parents(
    sheet: InputSheet, layout: PlatformLayout, catalogue: Catalogue | None = None
) -> Texts:
    """Return the id of each row's parent product, or "" for a row that has none.

    Args:
        sheet: The rows. A Magento sheet gains the options as columns, and a row for each further
            parent of a shared variant.
        layout: The sheet's layout.
        catalogue: Where to look for a parent that is not among the rows.
    """
    if "item_id" in sheet and layout.platform is Platform.WOOCOMMERCE:
        return _link_woocommerce(sheet, catalogue)
    if "item_id" in sheet and layout.platform is Platform.MAGENTO:
        return _link_magento(sheet)
    return sheet[-1]


def find_parent_rows(sheet: InputSheet) -> Bools:
    """Return a mask of the rows of `sheet` that the export marks as parents of variants."""
    types = read_column(sheet, "type|producttype").str.lower()
    has_variations = read_column(sheet, "configurablevariations") != ""
    return np.asarray(types.str.match("variable|configurable") | has_variations)


def read_parent_references(sheet: InputSheet) -> Texts:
    """Return WooCommerce's `Parent` column of `sheet`, whose cells are a SKU or `id:N`."""
    return values.normalise_ids(read_column(sheet, "parent"))


def _link_woocommerce(sheet: InputSheet, catalogue: Catalogue | None) -> Texts:
    references, ids = read_parent_references(sheet), values.normalise_ids(sheet["item_id"])
    is_product = (references == "") & sheet.row_mask
    product_ids: dict[str, str] = {}
    for prefix, pattern in (("", "id"), ("id:", "id"), ("", "sku")):
        keys = values.normalise_ids(read_column(sheet, pattern))
        is_known = is_product & (keys != "")
        product_ids |= zip((prefix + keys[is_known]).tolist(), ids[is_known].tolist(), strict=True)
    if catalogue is not None:
        for reference in set(references.tolist()) - product_ids.keys() - {""}:
            if (item := catalogue.resolve_id(reference.removeprefix("id:"))) is not None:
                product_ids[reference] = catalogue.cells["item_id"][item]
    return pd.Series([product_ids.get(key, "") for key in references.tolist()], dtype="str")


def _link_magento(sheet: InputSheet) -> Texts:
    """A parent lists its variants as `sku=CAP-S,size=S|sku=CAP-M,size=M`."""
    cells = read_column(sheet, "configurablevariations")
    ids, skus = (
        values.normalise_ids(sheet["item_id"]).tolist(),
        values.normalise_ids(read_column(sheet, "sku")),
    )
    is_simple = (cells == "") & sheet.row_mask
    rows_by_sku = dict(
        zip(skus[is_simple].tolist(), np.flatnonzero(is_simple).tolist(), strict=True)
    )
    parent_ids, source_rows = [""] * len(ids), list(range(len(ids)))
    options: dict[str, dict[int, str]] = {}
    for parent_row in np.flatnonzero((cells != "") & sheet.row_mask):
        for variation in cells[parent_row].split("|"):
            pairs = (pair.partition("=") for pair in variation.split(","))
            fields = {name.strip(): value.strip() for name, _, value in pairs if value}
            if (row := rows_by_sku.get(fields.pop("sku", ""))) is None:
                continue
            if parent_ids[row] not in ("", ids[parent_row]):
                source_rows.append(row)
                parent_ids.append("")
                row = len(source_rows) - 1
            parent_ids[row] = ids[parent_row]
            for name, value in fields.items():
                options.setdefault(name, {})[row] = value
    if len(source_rows) > len(ids):
        sheet.cells = {index: column.take(source_rows) for index, column in sheet.cells.items()}
        sheet.line_numbers, sheet.row_mask = (
            sheet.line_numbers[source_rows],
            sheet.row_mask[source_rows],
        )
    for name, by_row in options.items():
        if normalise_name(name) not in map(normalise_name, sheet.table.header):
            column = pa.array(map(by_row.get, range(len(source_rows))), pa.string())
            sheet.cells[len(sheet.table.header)] = pa.chunked_array([column])
            sheet.table = replace(sheet.table, header=[*sheet.table.header, name])
    return pd.Series(parent_ids, dtype="str")


def build_variants_column(
    attributes: Mapping[str, pd.Series],
    row_items: Ints,
    is_child: Bools,
    identity: VariantIdentity,
    layout: PlatformLayout,
) -> pd.Series[str]:
    """Return each item's encoded variants.

    Args:
        attributes: The typed attribute columns, with a cell for each row of the sheet.
        row_items: Each row's item, numbered from 0, or -1 for a row that is left out.
        is_child: Which rows are linked to a parent's row.
        identity: The rows' SKUs and option values.
        layout: The sheet's layout.
    """
    scalars = {
        name: convert_to_scalars(column)
        for name, column in attributes.items()
        if not re.fullmatch(layout.product_columns, normalise_name(name))
    }
    declared = {
        name for name in scalars if re.fullmatch(layout.variant_columns, normalise_name(name))
    }
    encoded = [""] * (row_items.max(initial=-1) + 1)
    items, children = row_items.tolist(), is_child.tolist()
    ordered_rows = np.argsort(row_items, kind="stable")[np.count_nonzero(row_items < 0) :]
    for item, item_rows in groupby(ordered_rows.tolist(), items.__getitem__):
        rows = list(item_rows)
        if child_rows := [row for row in rows if children[row]]:
            parent_row = next(row for row in rows if not children[row])
            variants = _build_variants(child_rows, scalars, identity, parent_row)
        else:
            rows, names = _select_repeated_rows(rows, scalars, declared, identity)
            variants = _build_variants(rows, {name: scalars[name] for name in names}, identity)
        encoded[item] = encode_variants(variants)
    return pd.Series(encoded, dtype="str")


def _select_repeated_rows(
    rows: list[int], scalars: dict[str, list[object]], declared: set[str], identity: VariantIdentity
) -> tuple[list[int], list[str]]:
    """Return which of the rows with one id are variants, and the names of their own columns.

    A column that only the first row fills describes the product, unless it is in `declared`.
    """
    names = [
        name
        for name, cells in scalars.items()
        if name in declared or any(cells[row] is not None for row in rows[1:])
    ]
    # Shopify gives each further image a row, in which no declared column is filled.
    required_names = declared or names
    distinct_rows: dict[tuple[object, ...], int] = {}
    for row in rows:
        cells = tuple(scalars[name][row] for name in names)
        if identity.is_identified(row) or any(scalars[n][row] is not None for n in required_names):
            distinct_rows.setdefault((identity.skus[row], *cells), row)
    return list(distinct_rows.values()) if declared or len(distinct_rows) > 1 else [], names


def _build_variants(
    rows: list[int],
    scalars: dict[str, list[object]],
    identity: VariantIdentity,
    parent_row: int | None = None,
) -> Variants:
    """A blank cell is null, unless the variant inherits a filled cell of `parent_row`."""
    filled = {
        name: cells for name, cells in scalars.items() if any(cells[r] is not None for r in rows)
    }
    variants: Variants = {}
    for row in rows:
        variant = {
            name: cells[row]
            for name, cells in filled.items()
            if cells[row] is not None or parent_row is None or cells[parent_row] is None
        }
        if ids := identity.list_ids(row):
            variant["other_ids"] = "\n".join(ids)
        variants[identity.build_key(row, variants)] = variant
    return variants
