"""What is trending: each user's vote for an item, which halves with every `HALF_LIFE` of age.

    score = Σ_users weight · 2^(−age / HALF_LIFE) + prior

Age runs from the latest event, so that an old log has trends too. The prior is the `trending`
scorer's slower count, scaled to at most `PRIOR_VOTES`. It orders the list after a quiet spell.
"""

import math
import time
from array import array
from typing import Self

import numpy as np
import pandas as pd

from dayzero.data.arrays import Floats
from dayzero.data.catalogue import Catalogue
from dayzero.data.column_values import MIN_UNIX_TIME
from dayzero.data.conditions import SECONDS_PER_DAY
from dayzero.data.event_logs import PLAIN_WEIGHT
from dayzero.data.feedback_policy import FeedbackPolicy
from dayzero.data.ratings import Ratings
from dayzero.scorers.collaborative.trending import Trending

HALF_LIFE = 2 * SECONDS_PER_DAY  # the shortest that predicts about as well as any on online-retail
_PRIOR_VOTES = 2  # So one user cannot lead the list, and three can.
_MIN_PRIOR_EVENTS = 200  # in the prior's half-life, which is otherwise a share of the log


class LoggedTrends:
    """The scores of a log, as the decayed `votes` at `latest_time` and the `prior` of each item."""

    def __init__(self, votes: Floats, prior: Floats, latest_time: float) -> None:
        self.votes, self.prior, self.latest_time = votes, prior, latest_time

    @classmethod
    def from_ratings(cls, ratings: Ratings | None) -> Self:
        """Count the likes in `ratings`. A purchase is one vote, and a view a fifth of one."""
        if not (ratings and ratings.liked.any()):
            return cls(np.zeros(0), np.zeros(0), 0)
        weights = ratings.liked.astype(float)
        if ratings.measure == "event" and ratings.confidence is not None:
            weights *= np.minimum(ratings.confidence / PLAIN_WEIGHT, 1)
        half_life = min(max(Trending().half_life, _MIN_PRIOR_EVENTS / len(ratings)), 1)
        prior = Trending(half_life=half_life).compute_decayed_counts(ratings)
        prior *= _PRIOR_VOTES * weights[ratings.liked].mean() / (prior.max() or 1)
        times = ratings.times if ratings.latest_times is None else ratings.latest_times
        times = np.where(times >= MIN_UNIX_TIME, np.minimum(times, time.time()), -np.inf)
        latest_time = float(times.max(initial=0))
        votes = weights * np.exp2((times - latest_time) / HALF_LIFE)
        return cls(np.bincount(ratings.items, votes, ratings.n_items), prior, latest_time)


class LiveTrends:
    """`logged` trends and the events since. One thread at a time may use it."""

    def __init__(self, logged: LoggedTrends) -> None:
        self._logged, self._latest_time = logged, logged.latest_time
        self._rows: dict[tuple[str, int], int] = {}  # of each user's vote for an item
        self._items, self._weights = array("q"), array("d")
        self._levels = array("d")  # log₂ of a vote, as it would be at time 0

    def add_events(
        self, events: pd.DataFrame, catalogue: Catalogue, policy: FeedbackPolicy
    ) -> None:
        """Count `events`, which have the form of `widen_log`, for the items of `catalogue`.

        A user has one vote for an item, the greatest. A return or a dislike under `policy`
        withdraws it.
        """
        now, items = time.time(), catalogue.get_positions(events["item_id"])
        times = np.fmin(events["timestamp"].to_numpy(float), now)
        weights = _compute_vote_weights(events, policy)
        columns = events["user_id"].tolist(), items.tolist(), weights.tolist(), times.tolist()
        for user_id, item, weight, event_time in zip(*columns, strict=True):
            if item < 0 or not weight:
                continue
            if (row := self._rows.setdefault((user_id, item), len(self._items))) == len(
                self._items
            ):
                self._items.append(item)
                self._weights.append(0)
                self._levels.append(-math.inf)
            if weight > 0:
                self._latest_time = max(self._latest_time, event_time)
                if (level := event_time / HALF_LIFE + math.log2(weight)) > self._levels[row]:
                    self._levels[row], self._weights[row] = level, weight
            elif -weight >= self._weights[row]:  # Emptying a cart does not undo a purchase.
                self._levels[row], self._weights[row] = -math.inf, 0

    def compute_scores(self, item_count: int) -> Floats:
        """Return the score of each of `item_count` items."""
        votes = np.exp2(np.array(self._levels) - self._latest_time / HALF_LIFE)
        scores = np.bincount(np.array(self._items, np.intp), votes, item_count).astype(float)
        logged = self._logged
        decay = np.exp2((logged.latest_time - self._latest_time) / HALF_LIFE)
        scores[: len(logged.votes)] += decay * logged.votes + logged.prior
        return scores[:item_count]


def _compute_vote_weights(events: pd.DataFrame, policy: FeedbackPolicy) -> Floats:
    """Return a weight from -1 to 1 for each of `events`."""
    ratings, counts, weights = (
        events[name].to_numpy(float) for name in ("rating", "count", "event_weight")
    )
    weights = np.clip(np.nan_to_num(weights, nan=PLAIN_WEIGHT) / PLAIN_WEIGHT, -1, 1)
    weights = np.where(counts < 0, -np.abs(weights), weights)
    if (is_rated := ~np.isnan(ratings)).any():
        threshold = policy.resolve_threshold({"rating": ratings}, is_partial=True)
        weights[is_rated] = np.where(ratings[is_rated] >= threshold, 1, -1)
    return np.asarray(weights)
