"""Many histories as flat arrays, from which a model's query rows are cheap to build."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from dayzero.data.arrays import Bools, Floats, Ints
from dayzero.data.baskets import assign_basket_numbers, count_later_baskets
from dayzero.data.query_rows import QueryRows, locate_row_entries
from dayzero.data.ratings import History

_MAX_RECENT_BASKETS, _MIN_DECAY = 20, 0.01  # Recency rows omit baskets past either bound.


@dataclass(frozen=True)
class HistoryBatch:
    """Parallel arrays with one entry for each user and item of the histories."""

    shape: tuple[int, int]  # [users, items]
    users: Ints  # sorted
    items: Ints
    opinions: Ints
    weights: Floats
    times: Floats

    @classmethod
    def from_histories(cls, histories: Sequence[History], n_items: int) -> Self:
        """Concatenate `histories`, whose items are positions in a catalogue of `n_items`."""
        return cls(
            (len(histories), n_items),
            np.repeat(np.arange(len(histories)), [len(h.items) for h in histories]),
            np.concatenate([h.items for h in histories]),
            np.concatenate([h.opinions for h in histories]),
            np.concatenate([h.weights for h in histories]),
            np.concatenate(
                [np.zeros(len(h.items)) if h.times is None else h.times for h in histories]
            ),
        )

    def select_entries(self, mask: Bools) -> HistoryBatch:
        """Return the entries that `mask` selects, with their weights unchanged."""
        users, items, opinions = self.users[mask], self.items[mask], self.opinions[mask]
        return HistoryBatch(
            self.shape, users, items, opinions, self.weights[mask], self.times[mask]
        )

    def map_items(self, mapping: csr_array) -> HistoryBatch:
        """Replace each item by the entries in its row of `mapping`, [items, other items]."""
        counts, indices = locate_row_entries(mapping, self.items)
        entries = np.arange(len(counts)).repeat(counts)
        return HistoryBatch(
            (self.shape[0], mapping.shape[1]),
            self.users[entries],
            mapping.indices[indices],
            self.opinions[entries],
            self.weights[entries] * mapping.data[indices],
            self.times[entries],
        )

    def build_rows(self, values: Floats, mask: Bools) -> QueryRows:
        """Return [users, items] with the `values` of the entries that `mask` selects."""
        return QueryRows(
            self.shape, self.users[mask], self.items[mask], values[mask].astype(np.float32)
        )

    @cached_property
    def likes(self) -> QueryRows:
        return self.build_rows(self.weights, self.opinions > 0)

    def build_recency_rows(self, decay: float) -> QueryRows:
        """Return rows that sum to 1, in which each basket weighs `decay` times the next one."""
        ages, shares = self._recency
        mask = (ages < _MAX_RECENT_BASKETS) & ((decays := decay**ages) > _MIN_DECAY)
        values = shares * decays * mask
        return self.build_rows(values / np.bincount(self.users, values)[self.users], mask)

    @cached_property
    def _recency(self) -> tuple[Ints, Floats]:
        """Each entry's number of later baskets, and its weight within its basket."""
        baskets = assign_basket_numbers(self.users, self.times)
        weights = np.maximum(self.weights, 1e-6)
        shares = weights / np.bincount(baskets, weights)[baskets] ** 0.5
        return count_later_baskets(baskets, self.users), shares
