"""Every purchase of some users as flat arrays, grouped into (user, item) pairs and baskets."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from dayzero.data.arrays import Bools, Floats, Ints
from dayzero.data.entry_flags import TYPED
from dayzero.data.occurrences import Occurrences
from dayzero.data.ratings import History, Ratings
from dayzero.data.visits import assign_visit_numbers

_MAX_CONFIDENCE = 20  # log₂(1 + count). It keeps the count finite.


@dataclass(frozen=True)
class Purchases:
    """Parallel arrays with one row for each purchase, sorted by user, item and time."""

    users: Ints  # numbered from 0, with no gaps
    items: Ints
    times: Floats
    counts: Floats  # 1, except that a row with no time may stand for several purchases
    source_users: Ints  # [users]: each one's index in the ratings or the histories

    @classmethod
    def from_ratings(cls, ratings: Ratings) -> Self:
        """Return the purchases in `ratings`."""
        occurrences = ratings.occurrences or Occurrences.from_single_times(ratings.times)
        counts = _count_per_occurrence(ratings, occurrences)
        is_selected = ratings.is_purchased[entries := occurrences.entries]
        entries = entries[is_selected]
        times = occurrences.times[is_selected]
        return cls._from_rows(
            ratings.users[entries], ratings.items[entries], times, counts[entries]
        )

    @classmethod
    def from_histories(cls, histories: Sequence[History]) -> Self:
        """Return the purchases in `histories`.

        The earlier purchases of an item in the cart are among them.
        """
        parts = []
        for user, history in enumerate(histories):
            occurrences = history.get_occurrences()
            counts = _count_per_occurrence(history, occurrences)
            is_selected = (history.is_purchased | history.is_requested)[occurrences.entries]
            entries, times = occurrences.entries[is_selected], occurrences.times[is_selected]
            parts.append(
                (np.full(len(times), user), history.items[entries], times, counts[entries])
            )
        return cls._from_rows(*map(np.concatenate, zip(*parts, strict=True)))

    @classmethod
    def _from_rows(cls, users: Ints, items: Ints, times: Floats, counts: Floats) -> Self:
        # With times, a count is a quantity, and not a number of purchases.
        counts, source_users = (
            np.where(np.isnan(times), counts, 1),
            np.arange(users.max(initial=0) + 1),
        )
        rows = cls(users, items, times, counts, source_users)
        return rows.select_rows(np.lexsort((times, items, users)))

    def __len__(self) -> int:
        return len(self.users)

    def select_rows(self, selection: Bools | Ints) -> Self:
        """Return the rows that `selection` selects, with their users numbered anew."""
        users = self.users[selection]
        is_first = np.diff(users, prepend=-1) != 0
        return type(self)(
            is_first.cumsum() - 1,
            self.items[selection],
            self.times[selection],
            self.counts[selection],
            self.source_users[users[is_first]],
        )

    def sum_pairs(self, values: Floats) -> Floats:
        """Return the sum of `values`, one for each row, over each pair."""
        return np.add.reduceat(values, self.pair_starts)

    @property
    def user_count(self) -> int:
        return len(self.source_users)

    @cached_property
    def pair_starts(self) -> Ints:
        """The first row of each pair."""
        is_new_user = np.diff(self.users, prepend=-1) != 0
        return np.flatnonzero(is_new_user | (np.diff(self.items, prepend=-1) != 0))

    @cached_property
    def pairs(self) -> Ints:
        """The pair of each row."""
        return np.repeat(
            np.arange(len(self.pair_starts)), np.diff(self.pair_starts, append=len(self))
        )

    @cached_property
    def pair_users(self) -> Ints:
        return self.users[self.pair_starts]

    @cached_property
    def pair_items(self) -> Ints:
        return self.items[self.pair_starts]

    @cached_property
    def pair_counts(self) -> Floats:
        return self.sum_pairs(self.counts)

    @cached_property
    def baskets(self) -> Ints:
        """The basket of each row, numbered by user and then by time. A visit is one basket."""
        return assign_visit_numbers(self.users, self.times)

    @cached_property
    def is_repeat(self) -> Bools:
        """Whether each row has the pair of the row before it, in a later basket."""
        return np.asarray(
            (np.diff(self.pairs, prepend=-1) == 0) & (np.diff(self.baskets, prepend=-1) > 0)
        )

    @cached_property
    def basket_sizes(self) -> Ints:
        return np.bincount(self.baskets)

    @cached_property
    def basket_users(self) -> Ints:
        users = np.empty(len(self.basket_sizes), self.users.dtype)
        users[self.baskets] = self.users
        return users

    @cached_property
    def basket_times(self) -> Floats:
        """The time of each basket's first purchase."""
        times = np.full(len(self.basket_sizes), np.nan)
        np.fmin.at(times, self.baskets, self.times)
        return times

    @cached_property
    def basket_ages(self) -> Ints:
        """For each row, the number of its user's later baskets."""
        return np.asarray(np.bincount(self.basket_users).cumsum()[self.users] - 1 - self.baskets)


def _count_per_occurrence(source: Ratings | History, occurrences: Occurrences) -> Floats:
    """Return each entry's count over its number of `occurrences`, which is at least 1.

    The confidence of `source` is weight · log₂(1 + count). With event types, the weight of a
    purchase is taken to be the lowest confidence of any.
    """
    if source.confidence is None or source.flags is None:
        return np.ones(len(source.items))
    purchased = source.confidence[source.is_purchased]
    weight = purchased.min(initial=np.inf) if (source.flags & TYPED).any() else 1
    counts = np.exp2(np.minimum(source.confidence / weight, _MAX_CONFIDENCE)) - 1
    return np.maximum(counts / np.maximum(np.diff(occurrences.starts), 1), 1)
