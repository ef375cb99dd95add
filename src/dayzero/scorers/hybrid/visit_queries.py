"""Validation queries of the type "visit": a user's past, followed by part of a later visit."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dayzero.data.arrays import Bools, Ints, mix_hashes
from dayzero.data.ratings import History
from dayzero.data.splitting import Splitter
from dayzero.data.visits import assign_visit_numbers

_VISIT_LENGTHS = (1, 2, 3, 3, 4, 5, 8)
_MAX_QUERIES_PER_VISIT = 4
_MIN_LONG_VISIT_SHARE = 0.25  # of the entries must share their visit, for visits to be split
_MAX_BORROWED_LENGTH = 3
# A user often comes for something that their past says nothing of, and a log of loyal buyers hides
# that. So this share of the queries has another user's past.
SWAPPED_PAST_SHARE = 0.15


@dataclass(frozen=True)
class VisitSampler:
    """Draws queries from the entries of `splitter` that `is_held_out` selects.

    Where nearly all visits hold one item, the last few items before a target stand in for a visit.
    """

    splitter: Splitter
    is_held_out: Bools

    def sample_queries(
        self, entries: Ints, limit: int, rng: np.random.Generator
    ) -> Iterator[tuple[int, History, History]]:
        """Yield the user, the history and the targets of queries.

        Args:
            entries: A held-out entry of each basket to predict.
            limit: The maximum number of queries.
            rng: The source of the samples.
        """
        ratings, numbers = self.splitter.ratings, self._visit_numbers
        entries = entries[np.sort(np.unique(numbers[entries], return_index=True)[1])]
        round_count = _MAX_QUERIES_PER_VISIT if self._has_long_visits else 1
        query_count = 0
        previous_past: History | None = None
        for entry in np.tile(entries, round_count):
            user = int(ratings.users[entry])
            history = ratings.get_history(ratings.user_ids[user])
            past, visit, targets = self._split_history(history, user, numbers[entry], rng)
            if not len(visit) or not len(targets.likes):
                continue
            is_swapped = previous_past is not None and rng.random() < SWAPPED_PAST_SHARE
            if is_swapped and previous_past is not None:
                past, previous_past = previous_past, past
                past = past.only(~np.isin(past.items, targets.items))
            else:
                previous_past = past
            yield user, past.followed_by(History.of(visit)), targets
            if (query_count := query_count + 1) == limit:
                return

    def _split_history(
        self, history: History, user: int, number: int, rng: np.random.Generator
    ) -> tuple[History, Ints, History]:
        """Return the past, the items so far and the targets of the visit `number` of `user`."""
        span = slice(*self.splitter.ratings.starts[user : user + 2])
        numbers, baskets = self._visit_numbers[span], self.splitter.baskets[span]
        is_target = (numbers == number) & self.is_held_out[span]
        is_past = (numbers <= number) & ~is_target
        # Within a basket the order is random.
        order = np.lexsort(
            (mix_hashes(self.splitter.entry_keys[span], int(rng.integers(2**32))), baskets)
        )
        order = order[history.opinions[order] > 0]
        if self._has_long_visits:
            likes = order[is_target[order]]
            inputs = likes[: min(rng.choice(_VISIT_LENGTHS), max(len(likes) - 1, 0))]
        else:
            inputs = order[is_past[order]][-rng.integers(1, _MAX_BORROWED_LENGTH + 1) :]
        is_past[inputs] = is_target[inputs] = False
        return history.only(is_past), history.items[inputs], history.only(is_target)

    @cached_property
    def _visit_numbers(self) -> Ints:
        return assign_visit_numbers(self.splitter.ratings.users, self.splitter.ratings.times)

    @cached_property
    def _has_long_visits(self) -> bool:
        numbers = self._visit_numbers[self.is_held_out]
        return bool(
            (np.bincount(numbers)[numbers] > 1).sum() > _MIN_LONG_VISIT_SHARE * len(numbers)
        )
