"""Catalogue rows as JSON objects, and patches to them.

A row omits its blank cells. A variant omits those that it inherits, and holds "" for a blank one.
A patch is a JSON merge patch (RFC 7396): it holds the cells that differ, null removes a cell, and
an object descends into the variants.
"""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import pandas as pd
from pydantic_core import to_json, to_jsonable_python

from dayzero.data.catalogue import Catalogue
from dayzero.data.variants import (
    VARIANTS_COLUMN,
    convert_to_scalars,
    decode_variants,
    encode_variants,
)
from dayzero.readers.schemas.cells import parse_typed_column
from dayzero.runtime.output import to_records

type Cells = dict[str, Any]
type ColumnTypes = dict[str, str]  # the pandas dtype of each column, in the catalogue's order


def extract_cells(catalogue: Catalogue) -> dict[str, Cells]:
    """Return the filled cells of each item of `catalogue`, by item_id."""
    cells_by_id = {}
    for row in to_jsonable_python(to_records(catalogue.table)):
        cells = {name: value for name, value in row.items() if value not in (None, "")}
        if variants := decode_variants(cells.pop(VARIANTS_COLUMN, "")):
            cells[VARIANTS_COLUMN] = _replace_blanks(variants, None, "")
        cells_by_id[row["item_id"]] = cells
    return cells_by_id


def _replace_blanks(variants: Cells, old: str | None, new: str | None) -> Cells:
    return {
        key: {name: new if value == old else value for name, value in variant.items()}
        for key, variant in variants.items()
    }


def get_column_types(catalogue: Catalogue) -> ColumnTypes:
    """Return the dtype of each column of `catalogue`."""
    return {str(name): str(dtype) for name, dtype in catalogue.table.dtypes.items()}


def build_catalogue(rows: list[Cells], types: ColumnTypes) -> Catalogue:
    """Return the catalogue of `rows`, with exactly the columns and dtypes of `types`."""
    table = pd.DataFrame(rows, columns=list(types), dtype=object)
    columns = {name: _convert_column(table[name], dtype) for name, dtype in types.items()}
    return Catalogue(pd.DataFrame(columns))


def _convert_column(values: pd.Series, dtype: Any) -> pd.Series:
    if dtype == "str":
        return values.map(_format_value, na_action="ignore").astype("str").fillna("")
    if dtype.startswith("datetime"):
        values = pd.to_datetime(values, format="ISO8601")
    converted: pd.Series = values.astype(dtype)
    return converted


def _format_value(value: object) -> str:
    if isinstance(value, dict):
        return encode_variants(_replace_blanks(value, "", None))
    return value if isinstance(value, str) else to_json(value).decode()


def infer_type(values: Iterable[object]) -> tuple[str, list[Any]]:
    """Return the dtype that a file's column of `values` would get, and the values in that dtype."""
    column = parse_typed_column(pd.Series(list(map(_format_value, values)), dtype="str"))
    return str(column.dtype), convert_to_scalars(column)


def convert_value(value: object, dtype: str | None) -> Any:
    """Return `value` as a cell of a column of `dtype`, or None if that column cannot hold it."""
    if dtype is None or dtype == "str":
        return dtype and value
    value_type, parsed = _parse_value(_format_value(value))
    return parsed if widen_types(value_type, dtype) == dtype else None


def widen_types(first: str, second: str) -> str:
    """Return the narrowest dtype that holds the values of the dtypes `first` and `second`."""
    if first == second:
        return first
    return "float64" if {first, second} <= {"Int64", "float64"} else "str"


def apply_patch(cells: Cells, patch: Cells) -> Cells:
    """Return `cells` with the changes of `patch`."""
    patched = dict(cells)
    for name, value in patch.items():
        if isinstance(value, dict):
            patched[name] = apply_patch(_as_object(cells.get(name)), value)
        elif value is None:
            patched.pop(name, None)
        else:
            patched[name] = value
    return patched


def create_patch(old: Cells, new: Cells) -> Cells:
    """Return the patch that turns `old` into `new`."""
    patch = dict.fromkeys(name for name in old if name not in new)
    for name, value in new.items():
        if value != old.get(name):
            is_object = isinstance(value, dict)
            patch[name] = create_patch(_as_object(old.get(name)), value) if is_object else value
    return patch


def merge_cells(old: Cells, current: Cells, new: Cells, retyped: bool = False) -> Cells:
    """Return `current` with the cells in which the file changed from `old` to `new`.

    Args:
        old: The item's row in the previous file.
        current: That row with the changes that came over HTTP.
        new: The item's row in the new file.
        retyped: Whether a column changed its dtype, so that equal values may be spelt differently.
    """

    def merge_cell(name: str, rows: Iterable[Cells]) -> Any:
        old_value, current_value, new_value = (row.get(name, "") for row in rows)
        if current_value == old_value:
            return new_value
        is_unchanged = old_value == new_value or (retyped and _is_respelt(old_value, new_value))
        return current_value if is_unchanged else new_value

    products = old, current, new
    merged = {name: merge_cell(name, products) for name in old | current | new}
    old_variants, current_variants, new_variants = (_get_variants(row) for row in products)
    merged[VARIANTS_COLUMN] = variants = {}
    for key in new_variants | current_variants:
        if key in old_variants and key not in new_variants:
            continue  # The file dropped it.
        if key not in current_variants or key not in new_variants:
            variants[key] = (current_variants | new_variants)[key]
            continue
        variant_rows = [old_variants.get(key, {}), current_variants[key], new_variants[key]]
        inherited = [product | cells for product, cells in zip(products, variant_rows, strict=True)]
        values = {name: merge_cell(name, inherited) for name in variant_rows[1] | variant_rows[2]}
        variants[key] = {
            name: value
            for name, value in values.items()
            if name in variant_rows[2] or value != merged.get(name, "")
        }
    return {name: value for name, value in merged.items() if value not in ("", {})}


def _get_variants(cells: Cells) -> Cells:
    return _as_object(cells.get(VARIANTS_COLUMN))


def rename_cells(cells: Cells, names: Mapping[str, str]) -> Cells:
    """Return `cells` under the new column names in `names`, in the item's variants too."""
    renamed = {names.get(name, name): value for name, value in cells.items()}
    if variants := _get_variants(renamed):
        renamed[VARIANTS_COLUMN] = {
            key: variant and rename_cells(variant, names) for key, variant in variants.items()
        }
    return renamed


def _as_object(value: object) -> Cells:
    return value if isinstance(value, dict) else {}


def _is_respelt(old: object, new: object) -> bool:
    if not all(isinstance(value, str | float | int) for value in (old, new)):
        return False
    return bool(_parse_value(_format_value(old))[1] == _parse_value(_format_value(new))[1])


@lru_cache(maxsize=1 << 16)
def _parse_value(text: str) -> tuple[str, Any]:
    dtype, (value,) = infer_type([text])
    return dtype, value
