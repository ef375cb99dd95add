"""Merging event logs that have different columns, into one log or into one user's history."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dayzero.data.arrays import Bools, Floats, Ints
from dayzero.data.entry_flags import BROWSING, classify_events
from dayzero.data.event_types import EVENT_KINDS
from dayzero.data.events import Events, NumericColumns, detect_measure
from dayzero.data.feedback_policy import FeedbackPolicy
from dayzero.data.ratings import History, Ratings

COLUMNS = ("user_id", "item_id", "rating", "timestamp", "count", "event", "event_weight")
NUMERIC_COLUMNS = ("rating", "timestamp", "count", "event_weight")
# The weights of rated and unrated rows with no event type, in a log that has types.
RATED_WEIGHT, PLAIN_WEIGHT = EVENT_KINDS["like"][0], EVENT_KINDS["purchase"][0]


def widen_log(log: pd.DataFrame, row_mask: Bools | None = None) -> pd.DataFrame:
    """Return `log` with all of `COLUMNS`, so that a row's meaning is independent of the others.

    In this form a row with no rating or weight is a like, so a seen-only row gets the weight 0.

    Args:
        log: An event log.
        row_mask: The rows to return, or None for all. The whole log decides their meaning.
    """
    rows = log if row_mask is None else log[row_mask]
    wide = rows.reindex(columns=list(COLUMNS)).astype({"event": "str"})
    if detect_measure(log) == "rating" and "event_weight" not in log:
        wide["event_weight"] = np.where(wide["rating"].isna(), 0, np.nan)
    return wide


def narrow_numeric_columns(wide: NumericColumns) -> dict[str, Floats]:
    """Return the numeric columns that any row of the log `wide` needs, with defaults for blanks."""
    ratings, times, counts, weights = (np.asarray(wide[name], float) for name in NUMERIC_COLUMNS)
    log, has_rating, has_weight = (
        {"rating": ratings, "timestamp": times},
        ~np.isnan(ratings),
        ~np.isnan(weights),
    )
    if not np.isnan(counts).all():
        log["count"] = np.where(np.isnan(counts), 1, counts)
    # A log of only rated and seen-only rows needs no weights.
    only_ratings = has_rating.any() and np.where(has_rating, ~has_weight, weights == 0).all()
    if (has_weight.any() or has_rating.any()) and not only_ratings:
        log["event_weight"] = np.where(
            has_weight, weights, np.where(has_rating, RATED_WEIGHT, PLAIN_WEIGHT)
        )
    return log


def narrow_log(wide: pd.DataFrame) -> pd.DataFrame:
    """Return the log `wide` without its unneeded columns, sorted by user and time."""
    log = wide[["user_id", "item_id"]].assign(**narrow_numeric_columns(wide))
    if "event_weight" in log:
        log["event"] = wide["event"].fillna("")
    users = pd.factorize(wide["user_id"], sort=True)[0]
    order = np.lexsort((wide["timestamp"].fillna(-np.inf).to_numpy(), users))
    return log.iloc[order].reset_index(drop=True)


def concatenate_logs(logs: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Return `logs` as one log, sorted by user and time."""
    return narrow_log(pd.concat(map(widen_log, logs), ignore_index=True))


def has_browsing(log: pd.DataFrame) -> bool:
    """Return whether any event of `log` is browsing, such as a view."""
    if "event" not in log:
        return False
    ratings, weights = (log[name].to_numpy(float) for name in ("rating", "event_weight"))
    return bool((classify_events(ratings, weights, log["event"]) & BROWSING).any())


def merge_history(
    user_id: str,
    items: Ints,
    types: NDArray[np.object_],
    numbers: Floats,
    item_count: int,
    policy: FeedbackPolicy,
) -> History:
    """Return the history that one user's events add up to. It builds no DataFrame, for speed.

    Args:
        user_id: The user.
        items: [events] of catalogue positions, oldest first. There is at least one.
        types: [events] of event types, with None or NaN for blanks.
        numbers: [len(NUMERIC_COLUMNS), events] in the form of `widen_log`, with NaN for blanks.
        item_count: The number of items in the catalogue.
        policy: Decides which events are likes.
    """
    log = narrow_numeric_columns(dict(zip(NUMERIC_COLUMNS, numbers, strict=True)))
    events = Events.from_log(log, np.zeros_like(items), items, types)
    threshold = policy.resolve_threshold(log, is_partial=True)
    measure, has_types = detect_measure(log), "event_weight" in log
    ratings = Ratings.from_events(
        [user_id], events, item_count, measure, has_types, threshold, policy.thresholds
    )
    return ratings.get_history(user_id)
