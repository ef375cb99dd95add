"""The base class of the models that learn from ratings, and functions that several use."""

import logging

import numpy as np

from dayzero.data.arrays import Floats, Ints
from dayzero.data.ratings import Ratings
from dayzero.scorers.base import Model

logger = logging.getLogger(__name__)


class CollaborativeModel(Model, type_id="collaborative_model"):
    """A model that derives item popularity and item similarity from its training ratings."""

    ratings: Ratings

    def popularity(self) -> Floats:
        return np.asarray(np.log1p(self.ratings.user_counts))

    def similarity(self, items: Ints) -> Floats:
        return compute_item_cosines(self.ratings, items)


def compute_item_cosines(ratings: Ratings, items: Ints) -> Floats:
    """Return [len(items), all items] cosines of the like columns of `items` in `ratings`."""
    rows = ratings.normalised_item_users
    return np.asarray((rows @ rows[items].toarray().T).T)


def clamp_factor_count(factor_count: int, ratings: Ratings) -> int:
    """Return `factor_count`, or half the smaller dimension of `ratings` if it reaches that.

    A full-rank factorisation would reproduce the ratings and predict nothing.
    """
    user_count, item_count = ratings.matrix.shape
    clamped_count = max(min(user_count, item_count) // 2, 1)
    if factor_count < min(user_count, item_count) or factor_count == clamped_count:
        return factor_count
    logger.warning(
        "%d users and %d items allow %d factors, not %d.",
        user_count,
        item_count,
        clamped_count,
        factor_count,
    )
    return int(clamped_count)
