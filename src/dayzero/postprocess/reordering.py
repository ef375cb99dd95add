"""Cutting and reordering lists, for the steps that demote items."""

import numpy as np

from dayzero.data.arrays import Ints, enumerate_within_groups
from dayzero.postprocess.base import RankedItems

PAGE_LENGTH = 10  # the items that a step takes a user to see together, whatever k is


def truncate_lists(lists: RankedItems, k: int) -> RankedItems:
    """Return the first `k` items of each of `lists`."""
    rows = np.flatnonzero(lists.rank <= k)
    return RankedItems(lists.user[rows], lists.rank[rows], lists.item[rows], lists.score[rows])


def reorder_lists(lists: RankedItems, sort_keys: Ints, k: int) -> RankedItems:
    """Return each user's first `k` rows of `lists` by `sort_keys`, with ties in their row order.

    A demoted item takes the score of the item before it, so that no list's scores increase.
    """
    rows = np.lexsort((sort_keys, lists.user))
    indices = enumerate_within_groups(lists.user[rows])
    rows, indices = rows[indices < k], indices[indices < k]
    users = lists.user[rows]
    scores = np.zeros((users.max(initial=0) + 1, indices.max(initial=0) + 1))
    scores[users, indices] = lists.score[rows]
    scores = np.minimum.accumulate(scores, axis=1)
    return RankedItems(users, indices + 1, lists.item[rows], scores[users, indices])
