"""The feedback policy: which ratings, events and counts are likes, and which are dislikes."""

import logging
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from dayzero.data.arrays import Ints
from dayzero.data.entry_flags import TYPED
from dayzero.data.events import Events, Measure, NumericColumns, detect_measure
from dayzero.data.scales import (
    BINARY_THRESHOLD,
    MIN_COUNT_TO_INFER_SCALE,
    RatingScale,
    classify_ratings,
)
from dayzero.errors import InputError

logger = logging.getLogger(__name__)

_MAX_LOGGED_EVENT_TYPES = 12
_FIVE_STARS = 5.0

Thresholds = Mapping[Measure, float]  # the lowest value that is a like, on each measure's scale


class FeedbackPolicy(NamedTuple):
    """Decides the like threshold of a training log, of new events and of a table of histories.

    Attributes:
        liked_from: The threshold that the caller configured, if any.
        measure: The measure of the training log, or None if there is no log yet.
        fitted_from: The threshold of the training log, on the scale of `measure`.
        earlier_thresholds: Those of the measures that the log had before it gained `measure`.
    """

    liked_from: float | None = None
    measure: Measure | None = None
    fitted_from: float | None = None
    earlier_thresholds: Thresholds | None = None

    @property
    def thresholds(self) -> dict[Measure, float]:
        """The threshold of each measure that the training log has had."""
        thresholds = dict(self.earlier_thresholds or {})
        if self.measure is not None and self.fitted_from is not None:
            thresholds[self.measure] = self.fitted_from
        return thresholds

    def resolve_threshold(self, log: NumericColumns, is_partial: bool = False) -> float:
        """Return the lowest value that is a like, on the scale of the measure of `log`.

        Args:
            log: The events.
            is_partial: `log` holds live events, which may not reach the top of their scale yet.
        """
        measure = detect_measure(log)
        if (threshold := self._find_threshold(measure, is_partial)) is not None:
            return threshold
        if measure != "rating":
            return 0
        ratings = np.asarray(log["rating"])
        if is_partial and np.nanmax(ratings) > 1:
            ratings = np.append(ratings, [_FIVE_STARS] * 2)  # A single one would be an outlier.
        return RatingScale.from_ratings(ratings).liked_from

    def _find_threshold(self, measure: Measure, is_partial: bool) -> float | None:
        """Return the fitted or configured threshold, or None if neither applies to `measure`."""
        # Only a graded scale carries over to another file: 0/1 ratings say nothing about stars.
        is_graded = measure == "rating" and self.fitted_from != BINARY_THRESHOLD
        if measure == self.measure and (is_partial or is_graded):
            return self.fitted_from
        if self.measure not in (None, measure):
            return self.thresholds.get(measure) if is_partial else None
        if measure == "row":
            return None
        # With no log, `liked_from` is taken to be a rating, and must not discard live purchases.
        return self.liked_from if measure == "rating" or not is_partial else None

    def announce_threshold(self, log: pd.DataFrame, table_name: str) -> float:
        """Log and return the threshold of `log`, which messages call `table_name`.

        Raises:
            InputError: The threshold must be inferred, and the rating scale is ambiguous.
        """
        measure, threshold, rules = detect_measure(log), self.resolve_threshold(log), []
        if measure == "rating":
            if self._find_threshold(measure, is_partial=False) is None:
                _check_scale_is_unambiguous(log, table_name)
            rules.append(f"a rating of {threshold:g} or more is a like")
        elif measure == "count":
            condition = f"of {threshold:g} or more" if threshold else "above zero"
            rules.append(f"a count {condition} is a like")
        if "event_weight" in log:
            types = log.loc[log["event"] != "", ["event", "event_weight"]].drop_duplicates("event")
            types = types.sort_values(["event_weight", "event"], ascending=[False, True])
            pairs = types.to_numpy()[:_MAX_LOGGED_EVENT_TYPES]
            weights = ", ".join(f"{name}={weight:g}" for name, weight in pairs)
            has_threshold = threshold and measure == "event"
            condition = f"{threshold:g} or more" if has_threshold else "above zero"
            rules.append(f"an event that weighs {condition} is a like ({weights})")
        if rules:
            logger.info("In the %s, %s.", table_name, ", and without one ".join(rules))
        else:
            logger.info("Every row of the %s is a like, since it gives no rating.", table_name)
        return threshold


def announce_like_threshold(log: pd.DataFrame, liked_from: float | None) -> float:
    """Log and return the like threshold of the training `log`: `liked_from`, or else inferred."""
    if liked_from is not None and detect_measure(log) == "row":
        raise InputError(
            "--liked-from has no column to apply to, since the ratings give no rating, count or "
            "event. Name one, as in --column rating=NAME."
        )
    return FeedbackPolicy(liked_from).announce_threshold(log, "ratings")


def compute_opinions(
    events: Events, measure: Measure, has_types: bool, thresholds: Thresholds
) -> Ints:
    """Return 1 for each like, -1 for each dislike and 0 for the rest.

    An entry is judged by its rating, or else by its weight, and by its count if it has no type.

    Args:
        events: One merged entry for each user and item.
        measure: The highest measure that the log has.
        has_types: The log has event types. Without them a blank among ratings is not a like.
        thresholds: It has `measure`. Any positive value of a measure that it omits is a like.
    """
    if measure == "rating" and not has_types:
        return classify_ratings(events.ratings, thresholds["rating"])
    opinions = events.compute_weight_signs()
    if has_types and events.weights is not None:
        opinions[(opinions > 0) & (events.weights < thresholds.get("event", 0))] = 0
    if events.flags is not None and "count" in thresholds:
        counts = 1 if events.counts is None else events.counts
        is_low = (counts < thresholds["count"]) & (events.flags & TYPED == 0)
        opinions[(opinions > 0) & is_low] = 0
    if measure != "rating":
        return opinions
    is_rated = ~np.isnan(events.ratings)
    return np.where(is_rated, classify_ratings(events.ratings, thresholds["rating"]), opinions)


def _check_scale_is_unambiguous(log: pd.DataFrame, table_name: str) -> None:
    ratings = log["rating"].to_numpy()
    if np.nanmax(ratings) == 2 and np.nanmin(ratings) >= 0 and len(log) >= MIN_COUNT_TO_INFER_SCALE:
        raise InputError(
            f"The {table_name} go no higher than 2, which may be a like or two stars of five. Give "
            "--liked-from 2 or --liked-from 4."
        )
