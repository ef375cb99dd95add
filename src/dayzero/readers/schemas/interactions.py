"""Tables that refer to the catalogue: the event log, histories, candidates and weights."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dayzero.data import event_types, values
from dayzero.data.arrays import Floats, Ints
from dayzero.data.catalogue import Catalogue
from dayzero.data.event_types import EventWeights
from dayzero.data.normalisation import normalise_name
from dayzero.data.ratings import MAX_HISTORY_LENGTH
from dayzero.errors import InputError
from dayzero.readers.column_names import EVENT_ITEM_ALIASES
from dayzero.readers.columns import ColumnNames, TableSchema
from dayzero.readers.formats.sources import Source
from dayzero.readers.schemas.feedback import adopt_order_status, may_be_feedback, read_feedback
from dayzero.readers.schemas.outcomes import add_outcome_roles, assign_revenue_role, read_outcomes
from dayzero.readers.schemas.references import (
    encode_users,
    fill_anonymous_users,
    prefer_catalogue_ids,
    resolve_items,
)
from dayzero.readers.schemas.sheets import InputSheet, read_sheet
from dayzero.runtime.progress import track_progress
from dayzero.runtime.threads import map_in_threads

RATINGS_FILES = (
    "ratings",
    "interactions",
    "events",
    "orders",
    "loans",
    "plays",
    "clicks",
    "u.data",
)
RATINGS_SCHEMA = TableSchema(
    "ratings",
    ("user_id", "item_id"),
    (
        *("rating", "event", "count", "timestamp", "event_weight", "value", "item_name"),
        *("anonymous_id", "cancelled_at"),
    ),
    aliases={"item_id": EVENT_ITEM_ALIASES},
    file_names=RATINGS_FILES,
    tuple_roles=("user_id", "item_id", "rating", "timestamp"),
)
_CANDIDATES_SCHEMA = TableSchema(
    "candidates",
    ("item_id",),
    ("user_id",),
    list_role="item_id",
    tuple_roles=("user_id", "item_id"),
    is_strict=False,
)
_SORT_BLOCK_ROWS = 250_000  # A block of this size stays in the CPU cache.
_USER_LIKE_NAME = re.compile(r"us[er]{1,2}id|user|customer")


class ParsedLog(NamedTuple):
    """An event log with one row per event, and the dtype in which to return its user ids."""

    table: pd.DataFrame
    user_id_dtype: Any = None  # of the caller's user ids, if they are integers


def read_ratings(
    source: Source,
    catalogue: Catalogue,
    column_names: ColumnNames | None = None,
    events: EventWeights | None = None,
    with_outcomes: bool = False,
) -> ParsedLog:
    """Return every event, sorted by user, time and item, so that the row order has no effect.

    Args:
        source: A file, a database or a table in memory.
        catalogue: The items that the events refer to.
        column_names: The user's column name or position for each role.
        events: The user's weight for each event type.
        with_outcomes: Add the columns `request_id` and `value`, if the source has them.
    """
    schema = add_outcome_roles(RATINGS_SCHEMA) if with_outcomes else RATINGS_SCHEMA
    weights = event_types.validate_weights(events)
    return _read_log(source, catalogue, schema.apply_overrides(column_names), weights, 0)


def read_histories(
    source: Source,
    catalogue: Catalogue,
    column_names: ColumnNames | None = None,
    events: EventWeights | None = None,
    max_rating: float = 0,
) -> ParsedLog:
    """Return every event, in the order of the source.

    Args:
        source: A file, a database or a table in memory.
        catalogue: The items that the events refer to.
        column_names: The user's column name or position for each role.
        events: The user's weight for each event type.
        max_rating: The top of the rating scale in the training data, or 0.
    """
    schema = replace(RATINGS_SCHEMA, table_name="histories", is_strict=False).apply_overrides(
        column_names
    )
    return _read_log(source, catalogue, schema, event_types.validate_weights(events), max_rating)


@track_progress("Reading the ratings")
def _read_log(
    source: Source,
    catalogue: Catalogue,
    schema: TableSchema,
    event_weights: EventWeights,
    max_rating: float,
) -> ParsedLog:
    sheet = read_sheet(source, prefer_catalogue_ids(schema, catalogue), may_be_feedback)
    adopt_order_status(sheet, schema, event_weights)
    # A service's weights may be meant only for the events that come over HTTP.
    lacks_event_column = "event" not in sheet and not schema.is_disabled("event")
    if event_weights and schema.is_strict and lacks_event_column:
        raise InputError(
            f"{sheet.table.header_location}: --event has no event column to apply to. "
            "Name one with --column event=NAME. If the file has none, give --column event="
        )
    fill_anonymous_users(sheet, schema)
    users, user_ids = encode_users(sheet)
    previous_mask = sheet.row_mask.copy()
    items = resolve_items(sheet, catalogue)
    _warn_dropped_users(sheet, users, previous_mask)
    times = sheet.parse_numbers("timestamp", values.parse_time_column, "a date or a number")
    sheet.release_columns("timestamp", "item_id")
    assign_revenue_role(sheet, schema)
    log = read_feedback(sheet, schema, event_weights, users, times, max_rating) | {
        "timestamp": times
    }
    log |= read_outcomes(sheet, schema, log)
    rows: Ints = np.flatnonzero(sheet.row_mask)
    _reject_long_histories(sheet, users, items)
    sheet.log_summary()
    user_id_dtype = sheet.table.integer_dtypes.get(sheet.role_indices["user_id"])
    sheet.release_columns(*sheet.role_indices)
    del sheet

    if schema.table_name == "ratings":
        rows = _sort_rows(rows, users, times, items)
    del times
    table = {
        "user_id": user_ids.array.take(users[rows]),
        "item_id": catalogue.table["item_id"].array.take(items[rows]),
    }
    for name in ("rating", "timestamp", "count", "event", "event_weight", "request_id", "value"):
        if name in log:
            table[name] = log.pop(name)[rows]  # type: ignore[index]
    if "event" in table:
        table["event"] = pd.Series(table["event"]).astype("str").fillna("").array
    return ParsedLog(pd.DataFrame(table, copy=False), user_id_dtype)


def _sort_rows(rows: Ints, users: Ints, times: Floats, items: Ints) -> Ints:
    """Sort `rows` stably by user, time and item."""

    def sort_block(block_rows: Ints) -> Ints:
        block_rows = block_rows[
            np.argsort(users[block_rows].astype(np.int64) << 32 | items[block_rows], kind="stable")
        ]
        # Complex numbers sort by real part first, which is quick as the users are already sorted.
        keys = np.empty(len(block_rows), complex)
        keys.real, keys.imag = (
            users[block_rows],
            np.nan_to_num(times[block_rows], copy=False, nan=-np.inf),
        )
        return block_rows[np.argsort(keys, kind="stable")]

    # Sorting `user << 32 | row` is several times as fast as argsort.
    packed = users[rows].astype(np.int64) << 32 | rows
    packed.sort()
    block_starts = np.unique(packed.searchsorted(packed[::_SORT_BLOCK_ROWS] >> 32 << 32))
    packed &= 2**32 - 1
    row_blocks = np.split(packed, block_starts[1:])  # No user spans two blocks.
    for block, block_rows in zip(row_blocks, map_in_threads(sort_block, row_blocks), strict=True):
        block[:] = block_rows
    return packed


def _warn_dropped_users(sheet: InputSheet, users: Ints, previous_mask: np.ndarray) -> None:
    if not np.array_equal(previous_mask, sheet.row_mask):
        is_dropped = (
            previous_mask
            & (np.bincount(users[sheet.row_mask], minlength=users.max() + 1) == 0)[users]
        )
        if is_dropped.any():
            summary = (
                f"People like them: {len(np.unique(users[is_dropped])):,}, and they get no list."
            )
            cause = "has no item that is in the catalogue"
            sheet.warnings.append(
                f"{sheet.describe_first_cell(is_dropped, 'user_id')} {cause}. {summary}"
            )


def _reject_long_histories(sheet: InputSheet, users: Ints, items: Ints) -> None:
    for user in np.flatnonzero(np.bincount(users) > MAX_HISTORY_LENGTH):
        if len(np.unique(items[sheet.row_mask & (users == user)])) > MAX_HISTORY_LENGTH:
            sheet.reject_rows(
                users == user, "user_id", f"has more than the limit of {MAX_HISTORY_LENGTH:,} items"
            )


def read_candidates(
    source: Source, catalogue: Catalogue, column_names: ColumnNames | None = None
) -> pd.DataFrame:
    """Return each candidate's catalogue index as `item`, with `user_id` if the table has it.

    Args:
        source: A table or a list of items.
        catalogue: The items that it refers to.
        column_names: The user's column name or position for each role.
    """
    schema = prefer_catalogue_ids(_CANDIDATES_SCHEMA.apply_overrides(column_names), catalogue)
    sheet = read_sheet(source, schema)
    table = {}
    if "user_id" in sheet:
        users, user_ids = encode_users(sheet)
        table["user_id"] = user_ids.array.take(users)
    elif sheet.table.has_header and not schema.is_disabled("user_id"):
        # Ignoring a user column would give every user all the candidates.
        for name in (
            name for name in sheet.table.header if _USER_LIKE_NAME.search(normalise_name(name))
        ):
            raise InputError(
                f"{sheet.table.header_location}: is the column {name!r} meant to be user_id? Give "
                "--column user_id=NAME if so, and else --column user_id="
            )
    table["item"] = resolve_items(sheet, catalogue)
    sheet.log_summary()
    return pd.DataFrame(table)[sheet.row_mask]


def read_item_weights(source: Source, catalogue: Catalogue) -> Floats:
    """Return a weight per item of `catalogue` from `source`'s item_id and weight, by default 1."""
    sheet = read_sheet(
        source, prefer_catalogue_ids(TableSchema("weights", ("item_id", "weight")), catalogue)
    )
    items, row_weights = (
        resolve_items(sheet, catalogue),
        sheet.parse_numbers("weight", values.parse_numbers, "a number"),
    )
    sheet.reject_rows(pd.Index(items).duplicated(), "item_id", "already has a weight")
    sheet.drop_invalid_rows(~(row_weights > 0), "weight", "is not above zero")
    sheet.log_summary()
    weights = np.ones(len(catalogue))
    weights[items[sheet.row_mask]] = row_weights[sheet.row_mask]
    return weights


def read_folds(path: Path) -> pd.DataFrame:
    """Return the fold, user_id and item_id of each test rating in MovieLens 100K at `path`."""
    roles = ("user_id", "item_id")
    sheets = {fold: read_sheet(path, TableSchema(f"u{fold}.test", roles)) for fold in range(1, 6)}
    parts = [
        pd.DataFrame({role: sheet[role] for role in roles}).assign(fold=fold)
        for fold, sheet in sheets.items()
    ]
    return pd.concat(parts, ignore_index=True)
