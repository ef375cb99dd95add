"""The variants of products, which the catalogue's table stores in the text column `variants`.

A cell is "" or a JSON object `{variant key: {column name: scalar}}` in variant order. A column that
a variant omits has the product's value, and null is a blank. The column `other_ids` of a variant
holds the ids that resolve to it, one a line.
"""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dayzero.data.arrays import Bools, Ints

VARIANTS_COLUMN = "variants"
RENAMED_VARIANTS_COLUMN = "variants_2"  # for an input column with the reserved name
type Variants = dict[str, dict[str, Any]]

_ENCODED = r'(?s)|\{\s*\}|\{\s*".*\}\s*\}'
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=str)


def encode_variants(variants: Mapping[str, Mapping[str, Any]]) -> str:
    """Return the cell that stores `variants`, which is "" if there are none."""
    return _ENCODER.encode(variants) if variants else ""


def decode_variants(cell: Any) -> Variants:
    """Return the variants in `cell`, which are none if it is not in the reserved format."""
    try:
        decoded = json.loads(cell) if cell else {}
    except ValueError, TypeError, RecursionError:
        return {}
    return {key: cells for key, cells in decoded.items() if isinstance(cells, dict)}


def is_variants_column(cells: pd.Series) -> bool:
    """Return whether all `cells` are blank or have the form that `encode_variants` writes."""
    return bool(cells.astype("str").fillna("").str.fullmatch(_ENCODED).all())


def convert_to_scalars(cells: pd.Series) -> list[Any]:
    """Return `cells` as JSON scalars: None for a blank, and ISO 8601 text for a date."""
    if pd.api.types.is_datetime64_any_dtype(cells):
        return [None if pd.isna(date) else date.isoformat() for date in cells.tolist()]
    scalars = pa.array(cells, from_pandas=True).to_pylist()
    return [None if scalar == "" else scalar for scalar in scalars]


def convert_from_scalars(scalars: list[Any], dtype: Any) -> pd.Series:
    """Return JSON scalars as a column of `dtype`, or of the narrowest type that holds them all."""
    types = set(map(type, scalars)) - {type(None)}
    if not types:
        dtype = "str" if pd.api.types.is_string_dtype(dtype) else dtype
    elif types == {bool}:
        dtype = "boolean"
    elif types <= {int, float}:
        dtype = "Int64" if types == {int} and not pd.api.types.is_float_dtype(dtype) else "float64"
    elif pd.api.types.is_datetime64_any_dtype(dtype):
        dates = pd.to_datetime(pd.Series(scalars, dtype="str"), format="ISO8601", errors="coerce")
        return dates.astype("datetime64[us]")
    else:
        dtype = "str"
    column = pd.Series(scalars, dtype=object).astype(dtype)
    return column.fillna("") if dtype == "str" else column


class VariantTable:
    """A view of a catalogue with one row for each variant, and for each product that has none.

    Args:
        table: The catalogue's table.
        previous: The view of an earlier version of it, whose unchanged cells are not decoded again.
    """

    def __init__(self, table: pd.DataFrame, previous: VariantTable | None = None) -> None:
        self._table = table
        self._columns: dict[str, pd.Series] = {}
        self._rows: list[dict[str, Any]] = []
        self._decoded: dict[str, list[dict[str, Any]]] = {}
        reusable = previous._decoded if previous else {}
        counts = np.ones(len(table), np.int64)
        if VARIANTS_COLUMN in table:
            for item, cell in enumerate(table[VARIANTS_COLUMN].tolist()):
                rows = reusable.get(cell) or list(decode_variants(cell).values()) or [{}]
                self._decoded[cell] = rows
                self._rows += rows
                counts[item] = len(rows)
        self.items: Ints = np.repeat(np.arange(len(table)), counts)  # each row's product
        self.column_names: set[str] = set().union(*self._rows)  # those that a variant sets

    def get_column(self, name: str) -> pd.Series:
        """Return the column `name`, with the product's cell where a variant omits it."""
        if not self._rows:
            return self._table[name]
        if name not in self._columns:
            column = self._table[name].take(self.items).reset_index(drop=True)
            if name in self.column_names:
                inherited = convert_to_scalars(column)
                scalars = [row.get(name, x) for row, x in zip(self._rows, inherited, strict=True)]
                column = convert_from_scalars(scalars, column.dtype).rename(name)
            self._columns[name] = column
        return self._columns[name]

    def find_first_rows(self, mask: Bools) -> Ints:
        """Return each product's first row for which `mask` is true, or -1."""
        rows = np.flatnonzero(mask)[::-1]
        first_rows = np.full(len(self._table), -1)
        first_rows[self.items[rows]] = rows  # Of repeated indices, the last is assigned.
        return first_rows

    def reduce_to_products(self, mask: Bools) -> Bools:
        """Return for each product whether `mask` is true for any of its rows."""
        if not self._rows:
            return mask
        return np.bincount(self.items[mask], minlength=len(self._table)) > 0

    def index_ids(self) -> dict[str, int]:
        """Return the product's position for each id of a variant."""
        return {
            variant_id: item
            for item, row in zip(self.items[::-1].tolist(), reversed(self._rows), strict=False)
            for variant_id in get_variant_ids(row)
        }


def get_variant_ids(cells: Mapping[str, Any]) -> list[str]:
    """Return the ids that resolve to the variant whose values are `cells`."""
    return str(cells.get("other_ids") or "").splitlines()
