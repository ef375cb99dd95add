"""The columns of a log that only measurement reads: the list behind an event, and its money."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dayzero.data import values
from dayzero.data.arrays import Floats
from dayzero.data.normalisation import normalise_name
from dayzero.errors import InputError
from dayzero.readers.columns import TableSchema, get_column_name
from dayzero.readers.schemas.sheets import InputSheet

_MAX_AMOUNT = 1e9  # A running total would not get its cents back once a larger one is corrected.


def add_outcome_roles(schema: TableSchema) -> TableSchema:
    """Return `schema` with the roles that `read_outcomes` needs."""
    return replace(schema, optional=(*schema.optional, "request_id", "revenue", "unit_price"))


def assign_revenue_role(sheet: InputSheet, schema: TableSchema) -> None:
    """Let a column `value` of `sheet` hold money too, unless `schema` disables that role."""
    index = sheet.role_indices.get("value")
    is_unassigned = "revenue" in schema.optional and "revenue" not in sheet
    if index is None or not is_unassigned or schema.is_disabled("revenue"):
        return
    if normalise_name(get_column_name(sheet.table, index)) != "weight":
        sheet.role_indices["revenue"] = index


def read_outcomes(sheet: InputSheet, schema: TableSchema, log: dict[str, Any]) -> dict[str, Any]:
    """Return the columns `request_id` and `value`, where they apply.

    Args:
        sheet: The log.
        schema: The user's overrides.
        log: The result of `read_feedback`.
    """
    outcomes: dict[str, Any] = {}
    if "request_id" in sheet:
        request_ids = sheet["request_id"]
        outcomes["request_id"] = request_ids.mask(request_ids == "").array
    if "revenue" in sheet:
        outcomes["value"] = _read_money(sheet, schema, "revenue")
        if sheet.role_indices.get("rating") == sheet.role_indices["revenue"]:
            outcomes["value"] = np.where(pd.isna(log["rating"]), outcomes["value"], np.nan)
    elif "unit_price" in sheet:
        outcomes["value"] = _read_money(sheet, schema, "unit_price") * log.get("count", 1)
    return outcomes


def _read_money(sheet: InputSheet, schema: TableSchema, role: str) -> Floats:
    try:
        amounts = sheet.parse_numbers(role, values.parse_numbers, "an amount of money")
    except InputError as error:
        if role in schema.overrides:
            raise
        sheet.warnings.append(str(error))  # No list depends on a column that only its name chose.
        return np.full(len(sheet.row_mask), np.nan)
    is_too_large = np.abs(amounts) > _MAX_AMOUNT
    sheet.warn_rows(is_too_large, role, f"is above {_MAX_AMOUNT:,.0f}", "left blank")
    return np.where(is_too_large, np.nan, amounts)
