"""One item of each group, such as a product's variants or a book's editions."""

import numpy as np
import pandas as pd

from dayzero.data.arrays import Ints, enumerate_within_groups
from dayzero.postprocess.base import ListSource, RankedItems


def deduplicate_groups(source: ListSource, groups: Ints, k: int) -> RankedItems:
    """Return the best item of each user's `k` best groups.

    Args:
        source: It is asked for longer lists until each has `k` groups or cannot grow.
        groups: Each item's group, numbered from 0.
        k: The length of the result.
    """
    item_count = len(groups)
    k = min(k, item_count)
    length = min(2 * k, k + item_count - int(groups.max()) - 1)
    while True:
        lists = source(length)
        is_first = ~pd.Index(lists.user * item_count + groups[lists.item]).duplicated()
        lengths, group_counts = np.bincount(lists.user), np.bincount(lists.user[is_first])
        if ((group_counts >= k) | (lengths < length)).all():
            ranks = enumerate_within_groups(lists.user[is_first]) + 1
            rows = np.flatnonzero(is_first)[ranks <= k]
            return RankedItems(
                lists.user[rows], ranks[ranks <= k], lists.item[rows], lists.score[rows]
            )
        length *= 4
