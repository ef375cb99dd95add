"""At most so many items for each value of a column, and one for each group."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from dayzero.data.arrays import Bools, Ints, enumerate_within_groups
from dayzero.data.column_values import ValueIndex
from dayzero.postprocess.base import ListSource, RankedItems, iterate_longer_lists, split_by_user
from dayzero.storage.serialization import Serializable

_CHUNK_SIZE = 256  # items that are screened at once, before each is checked in turn


class Cap(Serializable, type_id="cap"):
    """Allows `limit` items for each of `values`. A blank has no limit."""

    values: ValueIndex
    limit: int


def apply_caps(
    source: ListSource,
    caps: Sequence[Cap],
    groups: Ints | None,
    eligible: Bools,
    pinned_items: Ints,
    k: int,
) -> RankedItems:
    """Return each user's first `k` items that fit beside those above them and the pinned ones.

    Groups are applied here too, so that an item that a cap rejects yields to the next of its group.

    Args:
        source: It is asked for longer lists while an unread item could fit.
        caps: The limits, all of which must hold.
        groups: Each item's group, or None to allow several items of one.
        eligible: [users, items], the items that pass the filters.
        pinned_items: Those that are eligible count towards the limits first, and are not returned.
        k: The length of the result.
    """
    item_count = eligible.shape[1]
    for pool, is_cut in iterate_longer_lists(source, 2 * k + len(pinned_items), item_count):
        selected = list[int]()
        for span in split_by_user(pool):
            mask, usage = eligible[pool.user[span.start]], _Usage(caps, groups, item_count)
            for item in pinned_items[mask[pinned_items]].tolist():
                usage.add_item(item)
            indices = usage.select_items(pool.item[span], k)
            is_short = len(indices) < k and is_cut[span.stop - 1]
            if is_short and not usage.is_blocked(np.flatnonzero(mask)).all():
                break
            selected += [span.start + index for index in indices]
        else:
            break
    users = pool.user[selected]
    return RankedItems(
        users, enumerate_within_groups(users) + 1, pool.item[selected], pool.score[selected]
    )


class _Usage:
    """What one user's list holds so far, under `caps` and `groups` of `item_count` items."""

    def __init__(self, caps: Sequence[Cap], groups: Ints | None, item_count: int) -> None:
        self._caps, self._groups = caps, groups
        self._is_group_used = np.zeros(item_count, bool)
        self._counts = [Counter[int]() for _ in caps]
        self._is_cell_full = [np.zeros(cap.values.matrix.shape[0], bool) for cap in caps]

    def add_item(self, item: int) -> None:
        self._is_group_used[item if self._groups is None else self._groups[item]] = True
        for cap, counts, is_full in zip(self._caps, self._counts, self._is_cell_full, strict=True):
            for value in cap.values.get_values(item).tolist():
                counts[value] += 1
                if counts[value] == cap.limit:
                    is_full[cap.values.get_codes(value)] = True

    def is_blocked(self, items: Ints | int) -> Bools:
        is_blocked = self._is_group_used[items if self._groups is None else self._groups[items]]
        for cap, is_full in zip(self._caps, self._is_cell_full, strict=True):
            is_blocked = is_blocked | is_full[cap.values.codes[items]]
        return np.asarray(is_blocked)

    def select_items(self, items: Ints, k: int) -> list[int]:
        """Add the first `k` of `items` that fit, and return their indices."""
        indices = list[int]()
        for start in range(0, len(items), _CHUNK_SIZE):
            is_open = ~self.is_blocked(items[start : start + _CHUNK_SIZE])
            for index in (start + np.flatnonzero(is_open)).tolist():
                if not self.is_blocked(item := int(items[index])):
                    self.add_item(item)
                    indices.append(index)
                    if len(indices) == k:
                        return indices
        return indices
