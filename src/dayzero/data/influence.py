"""Bounds on one user's influence on a fitted model.

The bounds are quantiles over the users, so no single user can raise them. They apply to the
training data only: a user's own list is still computed from their whole history.
"""

from dataclasses import replace

import numpy as np

from dayzero.data.arrays import Bools, Floats, Keys, enumerate_within_groups, mix_hashes
from dayzero.data.ratings import Ratings

_COUNT_QUANTILE = 0.95  # of each user's largest count
_MIN_COUNT_LIMIT = 3
# An outlier exceeds all of: an entry count, a share of all entries, and a multiple of the 99th
# percentile of the users' entry counts.
_OUTLIER_ENTRY_COUNT, _OUTLIER_SHARE, _OUTLIER_FACTOR = 50, 0.01, 4
_MIN_USER_COUNT = 10  # Fewer users do not show how long a normal history is.
_LARGE_WINDOW = 1000  # the sum of decays above which one recent like cannot lead a list


def bound_influence(ratings: Ratings, item_keys: Keys) -> Ratings:
    """Return `ratings` with counts capped, and with each outlier's history cut to a normal size.

    Args:
        ratings: The training data. It is returned as it is if nobody exceeds a bound.
        item_keys: The catalogue's keys, which select the entries that an outlier keeps.
    """
    if not len(ratings):
        return ratings
    ratings = ratings.select_entries(_sample_outliers(ratings, item_keys))
    if ratings.counts is None:
        return ratings
    return replace(ratings, confidence=_cap_confidence(ratings, ratings.counts), counts=None)


def compute_recent_votes(ratings: Ratings, decays: Floats) -> Floats:
    """Return each entry's like weight times its decay, capped so that one user cannot set a trend.

    Where few entries are recent, a vote is at most the sum of the item's other votes, or its weight
    at the mean decay if that is more.

    Args:
        ratings: The training data.
        decays: Each entry's factor, which is 1 for the latest.
    """
    weights = ratings.like_weights
    votes = decays * weights
    if len(ratings.user_ids) < _MIN_USER_COUNT or decays.sum() > _LARGE_WINDOW:
        return votes
    others = np.bincount(ratings.items, votes, ratings.n_items)[ratings.items] - votes
    return np.asarray(np.minimum(votes, np.maximum(others, decays.mean() * weights)))


def _cap_confidence(ratings: Ratings, counts: Floats) -> Floats:
    largest = np.maximum.reduceat(counts, ratings.starts[:-1])
    limit = max(float(np.quantile(largest, _COUNT_QUANTILE, method="lower")), _MIN_COUNT_LIMIT)
    assert ratings.confidence is not None
    confidence, is_over = ratings.confidence.copy(), counts > limit
    confidence[is_over] *= np.log2(1 + limit) / np.log2(1 + counts[is_over])
    return confidence


def _sample_outliers(ratings: Ratings, item_keys: Keys) -> Bools:
    """Return the entries to keep: of an outlier, a sample as large as the median history."""
    sizes, mask = np.diff(ratings.starts), np.ones(len(ratings), bool)
    median, high = np.quantile(sizes, [0.5, 0.99], method="lower")
    limit = max(_OUTLIER_ENTRY_COUNT, _OUTLIER_SHARE * len(ratings), _OUTLIER_FACTOR * high)
    if len(sizes) < _MIN_USER_COUNT or sizes.max() <= limit:
        return mask
    rows = np.flatnonzero((sizes > limit)[ratings.users])
    rows = rows[np.lexsort((mix_hashes(item_keys[ratings.items[rows]], 0), ratings.users[rows]))]
    mask[rows] = enumerate_within_groups(ratings.users[rows]) < median
    return mask
