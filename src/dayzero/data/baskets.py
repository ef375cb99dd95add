"""Each user's events as a sequence of baskets. Events that share a timestamp are one basket."""

from collections.abc import Mapping
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from dayzero.data.arrays import Floats, Ints
from dayzero.data.ratings import Ratings
from dayzero.storage.serialization import Serializable


def assign_basket_numbers(users: Ints, times: Floats) -> Ints:
    """Return each entry's basket number, ordered by `users` and then `times`, with NaN first."""
    sort_times = np.where(np.isnan(times), -np.inf, times)
    order = np.lexsort((sort_times, users))
    users, sort_times = users[order], sort_times[order]
    numbers = np.zeros(len(order), np.int32)
    numbers[order[1:]] = np.cumsum((users[1:] != users[:-1]) | (sort_times[1:] != sort_times[:-1]))
    return numbers


def count_later_baskets(baskets: Ints, users: Ints) -> Ints:
    """Return how many of the user's baskets follow each entry's, from its `baskets` and `users`."""
    last_basket = np.zeros(users.max(initial=0) + 1, baskets.dtype)
    np.maximum.at(last_basket, users, baskets)
    return last_basket[users] - baskets


def has_shared_clock(ratings: Ratings) -> bool:
    """Return whether the times of `ratings` are comparable between users.

    Sequence indices are not, and are detected by most users starting at the same value.
    """
    first_times = np.fmin.reduceat(ratings.times, ratings.starts[:-1])
    return bool((first_times > np.fmin.reduce(first_times)).mean() >= 0.5)


class Baskets(Serializable, type_id="baskets", field_ids={"users": "people"}):
    """The baskets of all users."""

    matrix: csr_array  # [baskets, items], with rows of unit length
    users: Ints  # sorted, and each user's baskets are in time order

    @classmethod
    def from_ratings(cls, ratings: Ratings) -> Self:
        """Group all entries of `ratings`. Dislikes count, since they also show context."""
        numbers = assign_basket_numbers(ratings.users, ratings.times)
        sizes = np.bincount(numbers).astype(np.float32)
        users = np.zeros(len(sizes), np.int32)
        users[numbers] = ratings.users
        entries = sizes[numbers] ** -0.5, (numbers, ratings.items.astype(np.int32))
        return cls(csr_array(entries, (len(sizes), ratings.n_items)), users)

    def shift_by_lags(self, baskets: Ints, lags: Mapping[int, float]) -> tuple[Ints, Floats]:
        """Return [baskets, lags] of shifted baskets, and of weights, which are 0 across users.

        Args:
            baskets: The basket numbers to shift.
            lags: The weight of each offset, in baskets.
        """
        targets = baskets[:, None] + np.array(list(lags), np.int32)
        clipped = np.minimum(np.maximum(targets, 0), len(self.users) - 1)
        is_valid = (clipped == targets) & (self.users[clipped] == self.users[baskets, None])
        return clipped, is_valid * np.array(list(lags.values()), np.float32)
