"""The event log, and the merging of a user's repeated events with one item.

The log is a table of user_id, item_id, rating and timestamp, and perhaps count, event and
event_weight. It keeps every event, so that a split by time comes before repeats are merged.
"""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dayzero.data.arrays import Bools, Floats, Ints
from dayzero.data.entry_flags import BROWSING, LIKED, Flags, classify_events
from dayzero.data.occurrences import Occurrences

Measure = Literal["rating", "event", "count", "row"]


# A log, or only its numeric columns where building a DataFrame would dominate the cost.
NumericColumns = pd.DataFrame | Mapping[str, Floats]


def detect_measure(log: NumericColumns) -> Measure:
    """Return which column of `log` distinguishes likes, or "row" if every row is a like."""
    if not np.isnan(np.asarray(log["rating"], float)).all():
        return "rating"
    return "event" if "event_weight" in log else "count" if "count" in log else "row"


class Events(NamedTuple):
    """Parallel arrays. A rating or a time is NaN where there is none."""

    users: Ints
    items: Ints
    ratings: Floats
    times: Floats
    weights: Floats | None  # of each event's type, and below zero for a return
    counts: Floats | None
    latest_times: Floats | None = None  # once repeats are merged, the time of the latest
    occurrences: Occurrences | None = None  # once repeats are merged and counted
    flags: Flags | None = None

    @classmethod
    def from_log(
        cls, log: NumericColumns, users: Ints, items: Ints, types: ArrayLike | None
    ) -> Events:
        """Return the events of a log.

        Args:
            log: The log.
            users: Each row's user index.
            items: Each row's catalogue position.
            types: Each row's event type, or None if the log has no types.
        """
        weights = np.asarray(log["event_weight"], float) if "event_weight" in log else None
        counts = np.asarray(log["count"], float) if "count" in log else None
        ratings, times = (np.asarray(log[name], float) for name in ("rating", "timestamp"))
        flags = classify_events(ratings, weights, types)
        if counts is not None:  # Below zero, a count is a return.
            weights = np.ones(len(users)) if weights is None else weights
            weights, counts = np.where(counts < 0, -np.abs(weights), weights), np.abs(counts)
        return cls(users, items, ratings, times, weights, counts, flags=flags)

    def compute_weight_signs(self) -> Ints:
        """Return 1 for a like and -1 for a dislike, judged by the weights alone."""
        if self.weights is None:
            return np.ones(len(self.users), np.int8)
        return np.sign(self.weights).astype(np.int8)

    def select_rows(self, selection: Bools | Ints) -> Events:
        """Return the rows that `selection`, a mask or an array of indices, selects."""
        return Events(*(None if array is None else array[selection] for array in self))  # type: ignore[arg-type]


def merge_repeats(events: Events, n_items: int, count_repeats: bool) -> Events:
    """Return one entry for each user and item, in its last event's row, with its first time.

    The latest rating counts. Of the events the strongest type wins, so a view never undoes a
    purchase, and the others add to its count in proportion:

        weight = ± max |wᵢ|          count = Σ wᵢ nᵢ / weight

    The sign is that of most of the strongest events. Where they cancel, as a purchase and its
    return do, it is the sign of the latest.

    Args:
        events: The events to merge.
        n_items: The number of items in the catalogue.
        count_repeats: Combine the weights and counts by the formula above.
    """
    pairs = events.users.astype(np.int64) * n_items + events.items
    pairs.sort()
    if not len(repeated_pairs := np.unique(pairs[1:][pairs[1:] == pairs[:-1]])):
        return events
    pairs = events.users.astype(np.int64) * n_items + events.items
    rows = np.flatnonzero(pd.Index(repeated_pairs).get_indexer(pairs) >= 0)
    rows = rows[np.argsort(pairs[rows], kind="stable")]
    repeats, pair = events.select_rows(rows), np.searchsorted(repeated_pairs, pairs[rows])
    del pairs
    starts = np.searchsorted(pair, np.arange(len(repeated_pairs)))
    ends = np.append(starts[1:], len(pair)) - 1
    sort_times = np.nan_to_num(repeats.times, nan=-np.inf)

    # Within one second the lower rating wins, so that the order of the rows cannot matter.
    tie_breaks = np.where(np.isnan(repeats.times), 0, -repeats.ratings)
    by_recency = np.lexsort((tie_breaks, sort_times, ~np.isnan(repeats.ratings), pair))
    rating = repeats.ratings[by_recency[ends]]
    results: dict[str, Any] = {"ratings": rating, "times": np.fmin.reduceat(repeats.times, starts)}
    if count_repeats:
        w, n = (np.ones(len(rows)) if a is None else a for a in (repeats.weights, repeats.counts))
        strength = np.maximum.reduceat(np.abs(w), starts)
        strongest = np.abs(w) == strength[pair]
        net = np.add.reduceat(np.sign(w) * n * strongest, starts)
        latest_sign = np.sign(w[np.lexsort((-w, sort_times, strongest, pair))[ends]])
        results["weights"] = weight = np.where(net == 0, latest_sign, np.sign(net)) * strength
        total = np.add.reduceat(w * n, starts) / np.where(weight == 0, 1, weight)
        results["counts"] = np.maximum(total, np.where(net == 0, 1, np.abs(net)))
    if (flags := repeats.flags) is not None:
        # At one time browsing comes first, as a view precedes its purchase.
        latest = np.lexsort((flags & BROWSING == 0, sort_times, pair))[ends]
        merged = np.bitwise_or.reduceat(flags & ~BROWSING, starts) | flags[latest] & BROWSING
        results["flags"] = np.where(results.get("weights", 1) < 0, merged & ~LIKED, merged)

    is_retained = np.ones(len(events.users), dtype=bool)
    is_retained[rows] = False
    is_retained[rows[ends]] = True
    result_rows, result = np.cumsum(is_retained)[rows[ends]] - 1, events.select_rows(is_retained)
    latest_times = result.times.copy()
    latest_times[result_rows] = np.fmax.reduceat(repeats.times, starts)
    result = result._replace(latest_times=latest_times)
    if count_repeats:
        is_counted, entries = np.ones(len(is_retained), bool), np.cumsum(is_retained) - 1
        is_counted[rows], entries[rows] = strongest & (w > 0), result_rows[pair]
        occurrences = Occurrences.from_entries(
            entries[is_counted], events.times[is_counted], len(latest_times)
        )
        result = result._replace(occurrences=occurrences)
    for name, values in results.items():
        if getattr(result, name) is None:
            result = result._replace(**{name: np.ones(len(result.users))})  # type: ignore[arg-type]
        getattr(result, name)[result_rows] = values
    return result


def compute_confidence(events: Events) -> Floats | None:
    """Return |weight| · log₂(1 + count) for each of `events`, which is 1 for one plain event.

    The logarithm is that of Hu, Koren and Volinsky (2008), so a thousand plays are worth ten.
    """
    if events.weights is None and events.counts is None:
        return None
    weights = 1 if events.weights is None else np.abs(events.weights)
    values = weights * (1 if events.counts is None else np.log2(1 + events.counts))
    return np.where(values > 0, values, 1.0)  # A rating may come with an event of no weight.
