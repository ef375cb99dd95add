"""Treating some items as a number of times as likely.

    score = log likelihood + log factor

Most scorers give no likelihoods, so those follow from the rank, by a power law. Items with equal
scores share their mean rank.

    log likelihood = −RANK_EXPONENT · log(rank + RANK_OFFSET)
"""

import numpy as np

from dayzero.data.arrays import Floats, enumerate_within_groups
from dayzero.postprocess.base import RANK_OFFSET, ListSource, RankedItems, iterate_longer_lists
from dayzero.scorers.base import Model

# About the median slope of the hit rate over the first 200 ranks, among scorers on shops' logs.
_RANK_EXPONENT = 0.8


def apply_boosts(source: ListSource, model: Model, log_factors: Floats, k: int) -> RankedItems:
    """Return each user's `k` best items by the score above.

    Args:
        source: Lists whose scores do not increase. They are read until no later item can enter.
        model: The model that gave the scores.
        log_factors: The logarithm of each item's factor.
        k: The length of the result.
    """
    max_log_factor = log_factors.max()
    for pool, is_cut in iterate_longer_lists(source, 4 * k, len(log_factors)):
        if (likelihoods := model.convert_to_log_likelihoods(pool.score)) is None:
            likelihoods = -_RANK_EXPONENT * np.log(_compute_mean_ranks(pool) + RANK_OFFSET)
        scores = likelihoods + log_factors[pool.item]
        order = np.lexsort((-scores, pool.user))
        # No unread item is likelier than the last one read, whose mean rank can only grow.
        last_rows = np.flatnonzero(is_cut)
        kth_rows = order[last_rows - pool.rank[last_rows] + k]
        if (scores[kth_rows] > likelihoods[last_rows] + max_log_factor).all():
            break
    ranks = enumerate_within_groups(pool.user) + 1
    rows = order[ranks <= k]
    return RankedItems(pool.user[rows], ranks[ranks <= k], pool.item[rows], scores[rows])


def _compute_mean_ranks(lists: RankedItems) -> Floats:
    is_first = (lists.rank == 1) | (np.diff(lists.score, prepend=0) != 0)
    ties = np.cumsum(is_first) - 1
    return np.asarray((np.bincount(ties, lists.rank) / np.bincount(ties))[ties])
