"""Applying the rows of a change request to the variants of the products that they name."""

import re
from typing import Any

import numpy as np
import pandas as pd

from dayzero.data import values
from dayzero.data.arrays import Bools, Ints
from dayzero.data.catalogue import Catalogue
from dayzero.data.normalisation import normalise_name
from dayzero.data.variants import (
    VARIANTS_COLUMN,
    Variants,
    convert_from_scalars,
    convert_to_scalars,
    decode_variants,
    encode_variants,
    get_variant_ids,
)
from dayzero.readers.schemas.layouts import PlatformLayout, read_column
from dayzero.readers.schemas.sheets import InputSheet
from dayzero.readers.schemas.variants import (
    VariantIdentity,
    find_option_columns,
    find_parent_rows,
    pop_variants_column,
)

type Cells = dict[str, Any]


class VariantEditor:
    """Resolves each row of a request to a product or to some of its variants, and edits those.

    Args:
        sheet: The request.
        parent_ids: Each row's parent product, from `link_parents`.
        catalogue: The catalogue before the change.
        layout: The layout of the catalogue, or else of the request.

    Attributes:
        item_ids: The distinct products that the request names.
        row_items: Each row's index in `item_ids`.
        is_variant_row: Which rows refer to variants.
        is_first_row: Which rows are the first to name their product by its own id.
    """

    def __init__(
        self,
        sheet: InputSheet,
        parent_ids: pd.Series[str],
        catalogue: Catalogue,
        layout: PlatformLayout,
    ) -> None:
        self._layout = layout
        # A parent and each of its variants have their own status.
        self._status_columns = set(catalogue.status_rules if layout.has_parent_rows else ())
        is_child = (parent_ids != "").to_numpy()
        row_ids = parent_ids.where(is_child, sheet["item_id"])
        row_ids = row_ids.mask(row_ids == "", sheet["other_ids"])
        sheet.reject_rows(row_ids == "", "item_id", "is empty")
        row_ids = row_ids.where(
            catalogue.get_positions(row_ids) >= 0, values.normalise_ids(row_ids)
        )
        item_indices = _resolve_ids(sheet, row_ids, catalogue)
        product_ids = catalogue.table["item_id"].reindex(item_indices).reset_index(drop=True)
        product_ids = product_ids.fillna(row_ids).where(sheet.row_mask)
        self.row_items, item_ids = pd.factorize(product_ids)
        self.item_ids: pd.Series[str] = pd.Series(item_ids, dtype="str")
        is_by_sku = (product_ids != row_ids).to_numpy() & sheet.row_mask
        is_by_product_id = sheet.row_mask & ~is_by_sku & ~is_child
        self.is_first_row: Bools = is_by_product_id & ~_find_repeats(
            row_ids.where(is_by_product_id)
        )

        self._variants: dict[int, Variants] = {}  # by index in `item_ids`
        if VARIANTS_COLUMN in catalogue.table:
            stored = catalogue.table[VARIANTS_COLUMN].reindex(
                catalogue.get_positions(self.item_ids)
            )
            decoded = enumerate(map(decode_variants, stored.fillna("").tolist()))
            self._variants = {item: variants for item, variants in decoded if variants}
        if (provided_variants := pop_variants_column(sheet)) is not None:
            for row in np.flatnonzero(self.is_first_row & (provided_variants != "").to_numpy()):
                self._variants[int(self.row_items[row])] = decode_variants(provided_variants[row])
        self._targets: dict[int, list[Cells]] = {}  # the variants that each row refers to
        self._options: dict[int, dict[str, str]] = {}  # of the row that matched each variant
        self._new_rows: set[int] = set()  # those that add a variant
        self._is_parent_row = find_parent_rows(sheet) | (
            is_by_product_id & np.isin(self.row_items, self.row_items[is_child])
        )
        self._is_child, self._is_by_sku = is_child, is_by_sku
        self._resolve_rows(sheet, row_ids.where(is_by_sku, "").tolist())
        self.is_variant_row: Bools = np.isin(np.arange(len(row_ids)), list(self._targets))
        if layout.has_parent_rows:
            self._is_child = self.is_variant_row

    def _resolve_rows(self, sheet: InputSheet, skus_as_ids: list[str]) -> None:
        identity = VariantIdentity.from_sheet(sheet, self._layout, self._is_child)
        options = {
            normalise_name(sheet.table.header[index]): sheet[index].tolist()
            for index in find_option_columns(sheet, self._layout)
        }
        product_items = self.row_items[sheet.row_mask & ~self._is_child]
        row_counts = np.bincount(product_items, minlength=len(self.item_ids))
        has_image = (read_column(sheet, "image(src|source)|productimageurl") != "").to_numpy()
        is_repeated, claimed = np.zeros(len(sheet.row_mask), bool), set[tuple[int, int]]()
        for row in np.flatnonzero(sheet.row_mask).tolist():
            item, sku = int(self.row_items[row]), skus_as_ids[row]
            variants = self._variants.get(item, {})
            row_options = {name: cells[row] for name, cells in options.items() if cells[row]}
            if sku:
                targets = _match_variants(variants, [sku], {})
            elif self._is_child[row] or (
                identity.is_identified(row)
                and not self._is_parent_row[row]
                and (variants or self._layout.variant_columns or row_counts[item] > 1)
            ):
                targets = self._find_or_add_variants(
                    item, row, identity, row_options, row_counts[item] == 1
                )
            else:
                targets = []
            if targets:
                self._targets[row] = targets
            elif not (sku or self.is_first_row[row]) and has_image[row]:
                continue  # Shopify gives each further image a row.
            keys = {(item, id(target)) for target in targets} or {(item, 0)}
            is_repeated[row] = not claimed.isdisjoint(keys)
            claimed |= keys
        sheet.reject_rows(is_repeated, "item_id", "comes twice")

    def _find_or_add_variants(
        self,
        item: int,
        row: int,
        identity: VariantIdentity,
        options: dict[str, str],
        is_only_row: bool,
    ) -> list[Cells]:
        """Return the row's variants. A row that gives the parent's own SKU has none."""
        variants, ids = self._variants.setdefault(item, {}), identity.list_ids(row)
        names = {normalise_name(name) for variant in variants.values() for name in variant}
        targets = _match_variants(variants, ids, {n: options[n] for n in options.keys() & names})
        # Within one request, rows with one SKU and other option values are other variants.
        targets = [t for t in targets if self._options.get(id(t), options) == options or not ids]
        if not targets:
            is_product_row = not ids and names and options.keys().isdisjoint(names)
            is_product_row = is_product_row and self.is_first_row[row] and is_only_row
            if not self._is_child[row] and (self._layout.has_parent_rows or is_product_row):
                return []
            # The product's cells are those of its first variant, which a new one must not inherit.
            shared = set.intersection(*map(set, variants.values())) if variants else set()
            blanks = dict.fromkeys(() if self._is_child[row] else shared - {"other_ids"})
            targets = [variants.setdefault(identity.build_key(row, variants), blanks)]
            self._new_rows.add(row)
        for target in targets if ids else ():
            self._options[id(target)] = options
            target["other_ids"] = "\n".join(dict.fromkeys([*get_variant_ids(target), *ids]))
        return targets

    def apply_attribute(
        self, name: str, column: pd.Series, is_provided: Bools, product_cells: pd.Series | None
    ) -> tuple[Bools, dict[int, Any]]:
        """Write one attribute to the variants.

        Args:
            name: The column's name in the catalogue.
            column: Its typed cell in each row of the request.
            is_provided: Which rows provide a cell.
            product_cells: The products' cells before the change, or None for a new column.

        Returns:
            The rows whose cell belongs to the product, and the new cell of each product whose
            cell is that of its first filled variant.
        """
        if not self._variants:
            return is_provided, {}
        scalars, is_product_cell = convert_to_scalars(column), is_provided.copy()
        previous = [None] * len(self.item_ids)
        previous = previous if product_cells is None else convert_to_scalars(product_cells)
        is_status = name in self._status_columns
        mirroring = {
            item
            for item, variants in self._variants.items()
            if previous[item] in (None, _find_first_filled(variants, name)) and not is_status
        }
        rows = np.flatnonzero(is_provided & (self.row_items >= 0)).tolist()
        continued = {
            int(self.row_items[row])
            for row in rows
            if row in self._targets and not self.is_first_row[row] and scalars[row] is not None
        }
        for row in sorted(rows, key=self._targets.__contains__):  # Products' rows come first.
            item, scalar = int(self.row_items[row]), scalars[row]
            variants = self._variants.get(item, {})
            if row not in self._targets:
                if self._is_parent_row[row]:  # An export's parent has cells of its own.
                    if scalar is not None:
                        mirroring.discard(item)
                elif not is_status and (self.is_first_row[row] or self._is_by_sku[row]):
                    _set_cells([v for v in variants.values() if name in v], name, scalar)
            elif self._is_variant_cell(row, name, variants, item in continued):
                is_product_cell[row] = False
                inherits = self._is_child[row] and scalar is None and item not in mirroring
                for target in self._targets[row]:
                    if inherits:
                        target.pop(name, None)
                    else:
                        target[name] = scalar
            elif self._is_child[row]:
                is_product_cell[row] = False
        mirrored = {
            item: _find_first_filled(variants, name)
            for item in mirroring
            if (variants := self._variants[item]) and all(name in v for v in variants.values())
        }
        return is_product_cell, mirrored

    def _is_variant_cell(self, row: int, name: str, variants: Variants, is_continued: bool) -> bool:
        if re.fullmatch(self._layout.variant_columns, normalise_name(name)):
            return True
        if re.fullmatch(self._layout.product_columns, normalise_name(name)):
            return False
        if self._is_child[row] or self._is_by_sku[row] or is_continued:
            return True
        if any(name in variant for variant in variants.values()):
            return True
        # A row that adds a variant to a product with others must not change their cells.
        return row in self._new_rows and len(variants) > 1 and not self._layout.variant_columns

    def write_variants(self, rows: pd.DataFrame) -> None:
        """Store the edited variants in `rows`, which has a row for each of `item_ids`."""
        if not any(self._variants.values()):
            return
        other_ids = rows["other_ids"].fillna("").tolist() if "other_ids" in rows else None
        other_ids, encoded = other_ids or [""] * len(rows), [""] * len(rows)
        for item, variants in self._variants.items():
            ids = [i for variant in variants.values() for i in get_variant_ids(variant)]
            other_ids[item] = "\n".join(dict.fromkeys([*other_ids[item].splitlines(), *ids]))
            encoded[item] = encode_variants(variants)
        if "other_ids" in rows or any(other_ids):
            rows["other_ids"] = pd.Series(other_ids, dtype="str")
        rows[VARIANTS_COLUMN] = pd.Series(encoded, dtype="str")

    def select_product_cells(
        self, column: pd.Series, is_provided: Bools
    ) -> tuple[pd.Series, Bools]:
        """Return each product's first cell of `column` where `is_provided`, and which have one.

        A blank clears the product's cell only in the first row that names the product itself.
        """
        is_filled = (column.notna() & (column.astype("str") != "")).to_numpy()
        is_product_row = self.is_first_row | (self._is_by_sku & ~self.is_variant_row)
        is_used = is_provided & (is_filled | is_product_row) & (self.row_items >= 0)
        rows = np.flatnonzero(is_used & ~self._is_child)[::-1]
        source_rows: Ints = np.full(len(self.item_ids), -1)
        source_rows[self.row_items[rows]] = rows  # Of repeated indices, the last is assigned.
        return column.reindex(source_rows).reset_index(drop=True), source_rows >= 0


def expand_cells(cells: dict[int, Any], length: int, dtype: Any) -> tuple[pd.Series, Bools]:
    """Return a column of `length` and `dtype` from `cells` by index, and a mask of its keys."""
    column = convert_from_scalars([cells.get(index) for index in range(length)], dtype)
    return column, np.isin(np.arange(length), list(cells))


def _resolve_ids(sheet: InputSheet, row_ids: pd.Series[str], catalogue: Catalogue) -> Ints:
    """A row with a title and a SKU of its own is a new item, even if its id is another's SKU."""
    item_indices, skus = catalogue.resolve_ids(row_ids), sheet["other_ids"]
    is_by_sku = (item_indices >= 0) & (catalogue.get_positions(row_ids) < 0)
    is_complete = is_by_sku & ((skus != "") & (sheet["title"] != "")).to_numpy()
    for row in np.flatnonzero(is_complete):
        if catalogue.resolve_id(skus[row]) != item_indices[row]:
            item_indices[row] = -1
    return item_indices


def _find_repeats(ids: pd.Series[str]) -> Bools:
    return ids.duplicated().to_numpy()


def _match_variants(variants: Variants, ids: list[str], options: dict[str, str]) -> list[Cells]:
    """Match by id, and by the option values where the id is unknown or shared."""
    by_id = [v for v in variants.values() if not set(ids).isdisjoint(get_variant_ids(v))]
    if not options:
        return by_id
    by_options = [
        variant
        for variant in by_id or variants.values()
        if options.items()
        <= {normalise_name(n): _format_option(cell) for n, cell in variant.items()}.items()
    ]
    if ids and not by_id:  # A new SKU can belong only to a variant that has none.
        return [variant for variant in by_options if not get_variant_ids(variant)][:1]
    return by_options or (by_id if len(by_id) == 1 else [])


def _format_option(cell: Any) -> str:
    return f"{cell:g}" if isinstance(cell, float) else str(cell)


def _find_first_filled(variants: Variants, name: str) -> Any:
    cells = (variant.get(name) for variant in variants.values())
    return next((cell for cell in cells if cell is not None), None)


def _set_cells(variants: list[Cells], name: str, scalar: Any) -> None:
    for variant in variants:
        variant[name] = scalar
