"""Reading the feedback in each row of a log: a rating, an event type, a count, or none."""

import re
import shlex

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dayzero.data import event_types, values
from dayzero.data.arrays import Bools, Floats, Ints
from dayzero.data.event_types import ORDER_STATUSES, EventWeights
from dayzero.data.normalisation import normalise_name
from dayzero.data.scales import RatingScale
from dayzero.errors import InputError
from dayzero.readers.batches import cast_to_text
from dayzero.readers.columns import TableSchema, format_names, get_column_name
from dayzero.readers.schemas.sheets import InputSheet

_MAX_DISTINCT_VALUES = 101  # of a rating scale or a set of event types
_SAMPLE_ROWS = 5000
_MIN_ON_SCALE_FRACTION = 0.9  # of the filled cells
_RATING_NAME = re.compile(r"rati?ng|stars|bewertung|valoracion")
_STATUS_COLUMNS = ("orderstatus", "poststatus", "paymentstatus", "status")
# Small numbers in a column with such a name are not ratings.
_NON_RATING_NAME = re.compile(
    r"(?:\b|_|(?<=[a-z])(?=[A-Z]))(?i:id|no|nr|number|price|cost|total|subtotal|amount|taxes|tax"
    r"|shipping|discount|day|dow|weekday|month|hour|week|age|gender|rank|position|line|size|preis"
    r"|prix|precio)(?:\b|_|(?=[A-Z]))"
)


def may_be_feedback(cells: pa.Array) -> bool:
    """Return whether a column's first `cells` have few enough distinct values to be feedback."""
    return len(pc.unique(cast_to_text(cells[:_SAMPLE_ROWS]))) <= 2 * _MAX_DISTINCT_VALUES


def adopt_order_status(sheet: InputSheet, schema: TableSchema, weights: EventWeights) -> None:
    """Assign a status column the event role, if it holds order statuses of different weights.

    Args:
        sheet: The log, whose `role_indices` are updated.
        schema: The user's overrides, which take precedence.
        weights: The user's event weights, which may define custom statuses.
    """
    if "event" in sheet or "rating" in sheet or schema.is_disabled("event"):
        return
    indices = {normalise_name(get_column_name(sheet.table, index)): index for index in sheet.cells}
    for index in (indices[name] for name in _STATUS_COLUMNS if name in indices):
        types = {normalise_name(value) for value in _count_values(sheet, index).index}
        if (
            types <= event_types.resolve_weights(types, weights).keys()
            and types & {*ORDER_STATUSES, "paid"}
            and (types & weights.keys() or _find_event_types(sheet, index))
        ):
            sheet.role_indices["event"] = index
            return


def read_feedback(
    sheet: InputSheet,
    schema: TableSchema,
    event_weights: EventWeights,
    users: Ints,
    times: Floats,
    max_rating: float,
) -> dict[str, object]:
    """Return the column `rating` and, where they apply, `count`, `event` and `event_weight`.

    Args:
        sheet: The log. Rows without usable feedback are dropped.
        schema: The user's overrides.
        event_weights: The user's weight for each event type.
        users: Each row's user index.
        times: Each row's Unix time.
        max_rating: The top of an already known scale, which a few rows may not reach, or 0.
    """
    _assign_value_role(sheet)
    if not ("rating" in sheet or "event" in sheet):
        reject_unassigned_feedback(sheet, schema)
    feedback: dict[str, object] = {}
    ratings = sheet.parse_numbers("rating", values.parse_ratings, "a number")
    if "event" in sheet:
        types = _read_event_types(sheet, users, times)
        if "value" in sheet:
            is_rating_event = types.isin(
                [t for t in types.categories if normalise_name(t) in event_types.RATING_EVENTS]
            )
            if "rating" in sheet or not is_rating_event.any():
                del sheet.role_indices["value"]
            else:
                sheet.role_indices["rating"] = sheet.role_indices.pop("value")
                ratings = np.where(
                    is_rating_event,
                    sheet.parse_numbers("rating", values.parse_ratings, "a number"),
                    np.nan,
                )
        weights = _compute_event_weights(sheet, types, event_weights, np.isnan(ratings))
        feedback = {"event": types, "event_weight": weights}
    elif "cancelled_at" in sheet:
        sheet.skip_rows(_find_cancelled(sheet), "cancelled_at", "marks a cancelled order")

    scale = RatingScale.from_ratings(ratings if sheet.row_mask.all() else ratings[sheet.row_mask])
    if scale.top == np.inf and "count" not in sheet:
        sheet.role_indices["count"] = sheet.role_indices.pop("rating")
        ratings[:] = np.nan
    elif "rating" in sheet:
        _clear_invalid_ratings(sheet, ratings, scale, max_rating, "event" in sheet)
    if "count" in sheet:
        is_only_feedback = "event" not in sheet and bool(np.isnan(ratings).all())
        feedback["count"] = _read_counts(sheet, users, is_only_feedback)
    return {"rating": ratings} | feedback


def _assign_value_role(sheet: InputSheet) -> None:
    """Treat RecTools' `weight` column as a count, unless its values form a rating scale."""
    if "value" not in sheet or "event" in sheet:
        return
    index = sheet.role_indices.pop("value")
    numbers, counts = _count_numbers(sheet, index)
    if "rating" in sheet or "count" in sheet or counts.sum() == 0:
        return
    if not (_is_scale(numbers, counts) and (numbers.max() > 3 or numbers.min() < 0)):
        sheet.role_indices["count"] = index


def reject_unassigned_feedback(sheet: InputSheet, schema: TableSchema) -> None:
    """Raise if a column of `sheet` may be a rating or an event, unless `schema` disables those.

    Ignoring such a column would turn one-star reviews and refunds into likes.
    """
    unassigned_indices = [
        index
        for index in range(len(sheet.table.header))
        if index not in sheet.role_indices.values()
    ]
    for index in unassigned_indices:
        name = get_column_name(sheet.table, index)
        option = name if sheet.table.has_header and sheet.table.header[index] else str(index + 1)
        option = shlex.quote(option)
        if not schema.is_disabled("event") and (type_names := _find_event_types(sheet, index)):
            raise InputError(
                f"{sheet.table.header_location}: {name!r} holds {format_names(type_names)}, so it "
                f"may be the event. Give --column event={option} if so, and else --column event="
            )
        if not schema.is_disabled("rating") and _looks_like_ratings(sheet, index, name):
            raise InputError(
                f"{sheet.table.header_location}: {name!r} may be a rating. Give "
                f"--column rating={option} if so, --column count={option} if more "
                "is only stronger, and else --column rating="
            )


def _count_values(sheet: InputSheet, index: int) -> pd.Series[int]:
    """Return the frequency of each non-blank text in column `index`, over the rows in use."""
    codes, unique_texts = sheet.encode_column(index)
    counts = np.bincount(codes[sheet.row_mask], minlength=len(unique_texts))
    return pd.Series(counts, pd.Index(unique_texts))[(counts > 0) & ~values.is_blank(unique_texts)]


def _count_numbers(sheet: InputSheet, index: int) -> tuple[Floats, Ints]:
    """Return a column's distinct numbers and their counts, or none if it is mostly text."""
    value_counts = _count_values(sheet, index)
    try:
        numbers = values.parse_ratings(pd.Series(value_counts.index, dtype="str"))
    except values.AmbiguousValueError:
        numbers = values.parse_counts(pd.Series(value_counts.index, dtype="str"))
    is_number = ~np.isnan(numbers) & (
        value_counts[~np.isnan(numbers)].sum() > value_counts.sum() / 2
    )
    return numbers[is_number], value_counts.to_numpy()[is_number]


def _is_scale(numbers: Floats, counts: Ints) -> bool:
    """Return whether most `numbers` are halves up to 10 or tens up to 100, and they vary."""
    is_half_step = (np.abs(numbers) <= 10) & (numbers % 0.5 == 0)
    is_multiple_of_ten = (numbers >= 0) & (numbers <= 100) & (numbers % 10 == 0)
    min_count = min(_MIN_ON_SCALE_FRACTION * counts.sum(), counts.sum() - 1)
    return any(
        mask.sum() > 1 and counts[mask].sum() >= min_count
        for mask in (is_half_step, is_multiple_of_ten)
    )


def _looks_like_ratings(sheet: InputSheet, index: int, name: str) -> bool:
    if _RATING_NAME.search(normalise_name(name)):
        return True
    if (
        _NON_RATING_NAME.search(name)
        or not normalise_name(name)
        or normalise_name(name).startswith(("unnamed", "index"))
    ):
        return False
    numbers, counts = _count_numbers(sheet, index)
    is_row_number = len(numbers) > 2 and counts.max() == 1 and (np.diff(numbers) == 1).all()
    return _is_scale(numbers, counts) and not is_row_number


def _find_event_types(sheet: InputSheet, index: int) -> list[str]:
    """Return a column's values if they include known event types of unequal or negative weight."""
    if len(value_counts := _count_values(sheet, index)) > _MAX_DISTINCT_VALUES:
        return []
    types = {normalise_name(value) for value in value_counts.index}
    weights = event_types.resolve_weights(types, {})
    known_weights = [weights[name] for name in types if name in weights]
    is_informative = len(set(known_weights)) > 1 or min(known_weights, default=1) < 0
    # Such as `purchase` beside `sent_back`. A word like `draft` alone is too common to show that.
    is_informative |= len(known_weights) < len(types) <= 5 and bool(
        types & weights.keys() - ORDER_STATUSES
    )
    return (
        sorted(value_counts.index, key=lambda value: normalise_name(value) not in weights)
        if is_informative
        else []
    )


def _read_event_types(sheet: InputSheet, users: Ints, times: Floats) -> pd.Categorical:
    """Return each row's event type. Shopify's further lines of an order inherit the first's."""
    codes, unique_texts = sheet.encode_column("event")
    type_codes, names = pd.factorize(values.normalise_ids(unique_texts).mask(unique_texts == ""))
    codes = type_codes[codes]
    if "cancelled_at" in sheet:  # A cancelled order stays `paid` or `pending` until it is refunded.
        names = names.append(pd.Index(["cancelled"])).unique()
        default_weights = event_types.resolve_weights(set(), {})
        is_positive = np.array(
            [*(default_weights.get(normalise_name(name), 1) > 0 for name in names), False]
        )
        codes[_find_cancelled(sheet) & is_positive[codes]] = names.tolist().index("cancelled")
    is_continuation = np.append(
        False, (codes[1:] < 0) & (users[1:] == users[:-1]) & (np.diff(times) == 0)
    )
    if is_continuation.any():
        codes = codes[np.maximum.accumulate(np.arange(len(codes)) * ~is_continuation)]
    return pd.Categorical.from_codes(codes, names)


def _find_cancelled(sheet: InputSheet) -> Bools:
    codes, unique_texts = sheet.encode_column("cancelled_at")
    is_time = unique_texts.str.contains("[1-9]").to_numpy(bool)  # MySQL's null time is 0000-00-00.
    return np.asarray(is_time[codes])


def _compute_event_weights(
    sheet: InputSheet, types: pd.Categorical, event_weights: EventWeights, is_unrated: np.ndarray
) -> Floats:
    names = [normalise_name(name) or name for name in types.categories]
    weights_by_name = event_types.resolve_weights(set(names), event_weights)
    # A row with a rating needs no type: its code, -1, selects the last entry.
    by_type = np.array(
        [*(weights_by_name.get(name, np.nan) for name in names), weights_by_name["rating"]]
    )
    row_weights = sheet.parse_numbers("event_weight", values.parse_numbers, "a number")
    is_overridden = np.array([*(name in event_weights for name in names), False])[types.codes]
    weights = np.where(np.isnan(row_weights) | is_overridden, by_type[types.codes], row_weights)
    sheet.drop_invalid_rows((types.codes < 0) & is_unrated, "event", "is empty")
    if (is_unknown := np.isnan(weights) & sheet.row_mask).any():
        unknown_types = list(types[is_unknown].unique())
        other_types = f", and nor is {format_names(unknown_types[1:])}" * (len(unknown_types) > 1)
        example = shlex.quote(f"{' '.join(unknown_types[0].split())[:40]}=1")
        sheet.reject_rows(
            is_unknown,
            "event",
            f"is not a known type{other_types}. Give each a weight, as in --event {example}, "
            "where a view is 1, a purchase 5, a return -5 and 0 is ignored",
        )
    sheet.skip_rows((weights == 0) & is_unrated, "event", "has a weight of 0")
    return weights


def _clear_invalid_ratings(
    sheet: InputSheet, ratings: Floats, scale: RatingScale, max_rating: float, has_events: bool
) -> None:
    if not has_events and not (is_blank := np.isnan(ratings)).all():
        sheet.warn_rows(is_blank, "rating", "is blank", "counted as seen but not liked")
    is_unrated = np.isin(ratings, scale.unrated)
    is_outlier = (
        scale.find_outliers(ratings) & ~is_unrated & ~((ratings > 0) & (ratings <= max_rating))
    )
    sheet.warn_rows(is_unrated, "rating", "stands for no rating", "counted as seen but not liked")
    sheet.warn_rows(
        is_outlier, "rating", f"is off the scale, which goes to {scale.top:g}", "left blank"
    )
    ratings[is_unrated | is_outlier] = np.nan


def _read_counts(sheet: InputSheet, users: Ints, is_only_feedback: bool) -> Floats:
    """Return each row's count. A negative one is a return. With other feedback, a blank is 1."""
    counts = sheet.parse_numbers("count", values.parse_counts, "a number")
    if not is_only_feedback:
        return np.where(np.isnan(counts) | (counts == 0), 1, counts)
    sheet.skip_rows(~(np.abs(counts) > 0), "count", "is zero or blank")
    sheet.warn_rows(counts < 0, "count", "is below zero", "counted as returns")
    if (counts[sheet.row_mask] < 0).any():
        has_purchase = (
            np.bincount(users[sheet.row_mask & (counts > 0)], minlength=users.max() + 1) > 0
        )
        sheet.warn_rows(~has_purchase[users], "user_id", "has only returns", "so they have no like")
    return counts
