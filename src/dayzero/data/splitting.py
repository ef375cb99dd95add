"""The splitter: which users, items and entries are held out.

Evaluation, `auto`'s validation folds and the refit gate all choose through it. Every random choice
is a hash of the seed and the ids, so it does not depend on the order of rows or of calls.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dayzero.data.arrays import (
    Bools,
    Floats,
    Ints,
    Keys,
    enumerate_within_groups,
    hash_texts,
    mix_hashes,
)
from dayzero.data.baskets import assign_basket_numbers, count_later_baskets
from dayzero.data.ratings import Ratings


def find_time_cutoff(times: Floats, share: float) -> float:
    """Return the element of `times` at which their latest `share` begins. NaN is ignored."""
    return float(np.nanquantile(times, 1 - share, method="higher"))


@dataclass(frozen=True)
class Splitter:
    """Selects entries of `ratings`. Each `hold_out_*` method returns a mask over those entries.

    Args:
        ratings: The ratings to split.
        item_keys: The hash of each catalogue item's id.
        seed: The seed of the order of users and of each user's entries.
    """

    ratings: Ratings
    item_keys: Keys
    seed: int = 0

    @cached_property
    def user_keys(self) -> Keys:
        """Each user's pseudo-random sort key."""
        return mix_hashes(hash_texts(self.ratings.user_ids), self.seed)

    @cached_property
    def entry_keys(self) -> Keys:
        """Each entry's pseudo-random sort key."""
        return mix_hashes(self.item_keys[self.ratings.items], self.user_keys[self.ratings.users])

    @cached_property
    def baskets(self) -> Ints:
        """Each entry's basket number, which increases by user and then by time."""
        return assign_basket_numbers(self.ratings.users, self.ratings.times)

    def count_entries(self, mask: Bools) -> Ints:
        """Return each user's number of entries in `mask`."""
        return np.bincount(self.ratings.users[mask], minlength=len(self.ratings.user_ids))

    def count_baskets(self) -> Ints:
        """Return each user's number of baskets."""
        starts = self.ratings.starts[:-1]
        first = np.minimum.reduceat(self.baskets, starts)
        return np.asarray(np.maximum.reduceat(self.baskets, starts) - first + 1)

    def shuffle_users(self, eligible: Bools) -> Ints:
        """Return the users in the mask `eligible`, in random order. Any prefix is a sample."""
        return np.flatnonzero(eligible)[np.argsort(self.user_keys[eligible])]

    def sample_items(self, items: Ints, count: int, salt: int) -> Ints:
        """Return `count` of `items` at random. Each `salt` gives another sample."""
        return items[np.argsort(mix_hashes(self.item_keys[items], self.seed + salt))[:count]]

    def rank_entries(self, eligible: Bools, *sort_keys: Keys | Floats | Ints) -> Ints:
        """Return each entry's rank from 0 among its user's `eligible` entries, or -1.

        The order is ascending in `sort_keys`, the first of which is primary, and then random.
        """
        users, entries = self.ratings.users, np.flatnonzero(eligible)
        keys = [key[entries] for key in (self.entry_keys, *reversed(sort_keys), users)]
        entries = entries[np.lexsort(keys)]
        ranks = np.full(len(users), -1)
        ranks[entries] = enumerate_within_groups(users[entries])
        return ranks

    def hold_out_users(self, users: Ints) -> Bools:
        """Select all entries of `users`."""
        return np.isin(self.ratings.users, users)

    def hold_out_items(self, items: Ints) -> Bools:
        """Select all entries of `items`."""
        return np.isin(self.ratings.items, items)

    def hold_out_random(self, eligible: Bools, quotas: Ints) -> Bools:
        """Select `quotas[user]` of each user's `eligible` entries at random."""
        # Hashed again, so that this sample is independent of the ties in `hold_out_latest`.
        ranks = self.rank_entries(eligible, mix_hashes(self.entry_keys, 1))
        return eligible & (ranks < quotas[self.ratings.users])

    def hold_out_latest(self, eligible: Bools, quotas: Ints, times: Floats | Ints) -> Bools:
        """Select the latest `quotas[user]` of each user's `eligible` entries.

        Entries are ordered by `times`, in which NaN is the earliest, and ties are broken at random.
        """
        ranks = self.rank_entries(eligible, -np.nan_to_num(times, nan=-np.inf))
        return eligible & (ranks < quotas[self.ratings.users])

    def hold_out_latest_baskets(self, quotas: Ints) -> Bools:
        """Select all entries of each user's latest `quotas[user]` baskets."""
        users = self.ratings.users
        return np.asarray(count_later_baskets(self.baskets, users) < quotas[users])

    def hold_out_by_time(self, share: float) -> Bools:
        """Select the latest `share` of all entries, but never those with the earliest time."""
        times = self.ratings.times
        return np.asarray((times >= find_time_cutoff(times, share)) & (times > np.nanmin(times)))
