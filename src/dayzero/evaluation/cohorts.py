"""Finding the users in an event log whose choice of items departs from that of trusted users.

An event's log ratio is log((p + q) / 2p), where p is its item's share of the trusted events and q
its share of the cohort's. Only a user's first event with each item counts towards a share.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from dayzero.data.arrays import Bools, Floats, Ints
from dayzero.data.catalogue import Catalogue

_MIN_MATCH_LOG_RATIO = 1.0  # mean over a user's events
_SURGE_FACTOR = 20
_MIN_COHORT_SIZE = 10  # users
_MIN_CONTINUING_USER_SHARE = 0.2
_MIN_CONTINUATION_SECONDS = 86_400


@dataclass(frozen=True)
class EventArrays:
    """Parallel arrays with one element per event. Every mask in this module selects events."""

    users: Ints
    items: Ints
    times: Floats
    pairs: Ints  # the index of the event's (user, item) pair
    item_count: int

    @classmethod
    def from_log(cls, log: pd.DataFrame, catalogue: Catalogue) -> Self:
        """Encode the ids of `log`, whose items are all in `catalogue`."""
        users, items = pd.factorize(log["user_id"])[0], catalogue.get_positions(log["item_id"])
        pairs = pd.factorize(users.astype(np.int64) * len(catalogue) + items)[0]
        return cls(users, items, log["timestamp"].to_numpy(float), pairs, len(catalogue))

    def find_outliers(self, suspects: Bools, trusted: Bools) -> Bools:
        """Return the `suspects` events of the users who depart most from the `trusted` events.

        These are the users whose summed log ratio is at least half of the typical positive sum. So
        buyers of one new top seller are distinguished from a batch that promotes many items.
        """
        sums = self._sum_log_ratios(suspects, suspects, trusted)[0]
        if not len(positive := sums[sums > 0]):
            return np.zeros_like(suspects)
        typical = np.quantile(positive, 0.5, weights=positive, method="inverted_cdf")
        return np.asarray(suspects & (sums >= typical / 2)[self.users])

    def find_continued(self, quarantined: Bools, new: Bools, trusted: Bools) -> Bools:
        """Return the `quarantined` events whose pattern continues, with the `new` ones that do so.

        A pattern continues if a fifth of the users with new events follow it a day or more after
        it began. A log without timestamps needs no such delay. `trusted` gives the usual pattern.
        """
        continuing = self._find_matches(new, quarantined, trusted)
        continued = self._find_matches(quarantined, continuing, trusted)
        if not continued.any():
            return continued
        start = pd.Series(self.times[continued]).quantile(0.1)
        is_late = ~(self.times < start + _MIN_CONTINUATION_SECONDS)
        required = _MIN_CONTINUING_USER_SHARE * self.count_users(new)
        if self.count_users(continuing & is_late) < max(required, _MIN_COHORT_SIZE):
            return np.zeros_like(new)
        return continued | continuing

    def find_precursors(self, new: Bools, trusted: Bools) -> Bools:
        """Return the `trusted` events of the last day that follow the pattern of the `new` ones.

        A batch that arrives across several refits is thereby validated as a whole. The pattern is
        measured against the older half of `trusted`, which the batch has not diluted.
        """
        is_older = np.cumsum(trusted) <= trusted.sum() // 2
        start = pd.Series(self.times[new]).median() - _MIN_CONTINUATION_SECONDS
        recent = trusted & ~is_older & (self.times > start)
        matches = self._find_matches(recent, new, trusted & is_older)
        return matches if self.count_users(matches) >= _MIN_COHORT_SIZE else np.zeros_like(new)

    def count_surging_items(self, suspects: Bools, trusted: Bools) -> int:
        """Return how many items have 20 times as many unknown users in `suspects` as known users.

        A known user has a `trusted` event, and all their events count. So an item that known
        users also choose does not surge.
        """
        is_known = self.find_user_events(trusted)
        expected = np.maximum(self._count_item_users(is_known), 1)
        return int((self._count_item_users(suspects & ~is_known) >= _SURGE_FACTOR * expected).sum())

    def find_user_events(self, mask: Bools) -> Bools:
        """Return all events of the users who have an event in `mask`."""
        return np.isin(self.users, self.users[mask])

    def count_users(self, mask: Bools) -> int:
        """Return the number of users with an event in `mask`."""
        return int(np.count_nonzero(np.bincount(self.users[mask])))

    def _find_matches(self, mask: Bools, cohort: Bools, trusted: Bools) -> Bools:
        sums, counts = self._sum_log_ratios(mask, cohort, trusted)
        return np.asarray(mask & (sums >= _MIN_MATCH_LOG_RATIO * counts)[self.users])

    def _sum_log_ratios(self, mask: Bools, cohort: Bools, trusted: Bools) -> tuple[Floats, Ints]:
        """Return each user's sum of log ratios over their items in `mask`, and the item count."""
        expected, observed = self._count_item_users(trusted), self._count_item_users(cohort)
        shares = (expected + 1) / (expected + 1).sum()
        log_ratios = np.log((1 + observed / max(int(observed.sum()), 1) / shares) / 2)
        rows, size = self._find_first_rows(mask), self.users.max() + 1
        sums = np.bincount(self.users[rows], log_ratios[self.items[rows]], size).astype(float)
        return sums, np.bincount(self.users[rows], minlength=size)

    def _count_item_users(self, mask: Bools) -> Ints:
        return np.bincount(self.items[self._find_first_rows(mask)], minlength=self.item_count)

    def _find_first_rows(self, mask: Bools) -> Ints:
        rows = np.flatnonzero(mask)
        return np.asarray(rows[~pd.Index(self.pairs[rows]).duplicated()])
