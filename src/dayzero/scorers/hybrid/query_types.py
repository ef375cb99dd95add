"""The types of query that `auto` serves. Each has a separate ranker."""

from typing import Literal, Self, get_args

import numpy as np

from dayzero.data.baskets import assign_basket_numbers, has_shared_clock
from dayzero.data.entry_flags import BROWSING
from dayzero.data.ratings import History, Ratings
from dayzero.data.visits import MAX_GAP_SECONDS, MIN_UNIX_SECONDS, find_visit
from dayzero.storage.serialization import Serializable

# Saved rankers are keyed by these strings.
QueryType = Literal[
    "stranger",  # a history with no likes
    "newcomer",  # a short history with no timestamps
    "regular",  # a long history with no timestamps
    "next",  # a history with timestamps, whose next basket is predicted
    "cart",  # a basket to complete
    "visit",  # a history followed by part of a visit, whose rest is predicted
]

# These are not tuned.
_SHORT_HISTORY_MAX_LIKE_COUNT = 12
_MIN_ORDERED_SHARE = 0.05  # of the entries must follow an earlier basket, for order to be learned
_MIN_CART_SHARE = 0.25  # of the entries must share their basket, for carts to be learned
_MIN_BROWSING_SHARE = 0.1  # of the entries must be browsing, for its lasting effect to be learned


class LogShape(Serializable, type_id="log_shape"):
    """What can be learned from the timestamps of a log."""

    has_order: bool  # Users have several baskets.
    has_clock: bool  # Timestamps compare between users.
    has_carts: bool  # Baskets are purchases of several items.
    # Browsing that ended before this time is no current visit. With None it always is.
    visit_cutoff: float | None = None

    @classmethod
    def from_ratings(cls, ratings: Ratings) -> Self:
        """Inspect the timestamps of `ratings`."""
        baskets, is_timed = (
            assign_basket_numbers(ratings.users, ratings.times),
            ~np.isnan(ratings.times),
        )
        first_times = np.fmin.reduceat(ratings.times, ratings.starts[:-1])
        has_order = bool((ratings.times > first_times[ratings.users]).mean() >= _MIN_ORDERED_SHARE)
        has_clock = bool(is_timed.mean() >= 0.5) and has_shared_clock(ratings)
        has_baskets = (is_timed & (np.bincount(baskets)[baskets] > 1)).mean() >= _MIN_CART_SHARE
        # Ratings that share a timestamp are no purchase.
        has_carts = bool(has_baskets and (has_order or has_clock) and ratings.measure != "rating")
        return cls(has_order, has_clock, has_carts, _find_visit_cutoff(ratings))

    @property
    def query_types(self) -> list[QueryType]:
        """The query types for which the log can train a ranker."""
        is_supported: dict[QueryType, bool] = {
            "next": self.has_order,
            "cart": self.has_carts,
            "visit": self.has_order or self.has_carts,
        }
        return [name for name in get_args(QueryType) if is_supported.get(name, True)]

    def has_current_visit(self, history: History) -> bool:
        """Return whether `history` ends in a visit with a like, and is not a request alone."""
        is_in_visit, is_requested = find_visit(history), history.is_requested
        is_liked = history.opinions > 0
        if (is_requested & is_liked).any():
            return not is_requested.all()
        if history.times is None or not (is_in_visit & is_liked).any():
            return False
        return self.visit_cutoff is None or bool(np.nanmax(history.times) > self.visit_cutoff)

    def classify_query(self, history: History) -> QueryType:
        """Return the query type of `history`, if it has no current visit."""
        if not (like_count := np.count_nonzero(history.opinions > 0)):
            return "stranger"
        if self.has_order and history.timed:
            return "next"
        return "newcomer" if like_count <= _SHORT_HISTORY_MAX_LIKE_COUNT else "regular"


def _find_visit_cutoff(ratings: Ratings) -> float | None:
    """In a log with much browsing, the other rankers learn what a finished visit says."""
    times = ratings.times if ratings.latest_times is None else ratings.latest_times
    if ratings.flags is None or (ratings.flags & BROWSING != 0).mean() < _MIN_BROWSING_SHARE:
        return None
    end = float(np.fmax.reduce(times, initial=0))
    return end - MAX_GAP_SECONDS if end > MIN_UNIX_SECONDS else end
