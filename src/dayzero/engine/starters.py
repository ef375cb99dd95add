"""The items to ask a new user about: those whose ratings predict most about all the others.

With C the covariance between likes of a pool of popular items, each step selects the item that
explains the most variance of the rest. C then becomes the covariance conditional on that item:

    s = argmax Σ_{j≠s} C_sj² / (C_ss + noise),    C ← C − C_s C_sᵀ / (C_ss + noise)

C is measured on the ratings. Without enough of those it is estimated from the index, as
similarity² · √(popularity_i · popularity_j).
"""

from collections.abc import Sequence

import numpy as np

from dayzero.data.arrays import Bools, Floats, Ints, Keys
from dayzero.data.catalogue import Catalogue
from dayzero.data.influence import bound_influence
from dayzero.data.ratings import History, Ratings
from dayzero.engine.query import RankingQuery
from dayzero.engine.search import get_item_index
from dayzero.scorers.base import Model
from dayzero.scorers.content.index import IndexModel
from dayzero.scorers.fitting import FittedScorer

_MIN_USER_COUNT = 100  # to measure the covariance. Set by hand.
_MIN_SELECTION_SIZE = 50  # So groups and rules, which skip items, draw on the same order for any k.
# These were chosen on the development users of the benchmarks' data sets.
_POOL_SIZE = 600
_RATINGS_NOISE, _INDEX_NOISE = 0.01, 0.1
_POPULARITY_POWER = 4  # The pool is sampled in proportion to estimated popularity to this power.


def build_starters_model(
    fitted: FittedScorer, catalogue: Catalogue, ratings: Ratings | None, query: RankingQuery
) -> StartersModel:
    """Select starters from `ratings` if they have enough users, and else from the index.

    Args:
        fitted: The model whose index is used.
        catalogue: The items.
        ratings: The ratings, if there are any.
        query: Its `k` items are selected among those that it allows.
    """
    allowed = np.ones(len(catalogue), bool) if query.allowed is None else query.allowed
    k = max(query.offset + query.k, _MIN_SELECTION_SIZE)
    if ratings and (len(ratings.user_ids) >= _MIN_USER_COUNT or not fitted.index):
        return StartersModel.from_ratings(ratings, allowed, catalogue.keys, k)
    index = get_item_index(fitted, "Choosing starters without ratings")
    return StartersModel.from_index(
        IndexModel.from_index(catalogue, index), allowed, catalogue.keys, k
    )


class StartersModel(Model, type_id="starters"):
    """The same `scores` for every user, which decrease in the order of selection."""

    scores: Floats

    @classmethod
    def from_ratings(cls, ratings: Ratings, allowed: Bools, keys: Keys, k: int) -> StartersModel:
        """Select `k` `allowed` items by the covariance in `ratings`. `keys` break ties."""
        likes = (bound_influence(ratings, keys).likes > 0).astype(np.float32)
        likes.resize(likes.shape[0], len(keys))  # Items may have been added since the fit.
        like_rates = likes.mean(axis=0)
        order = np.lexsort((keys, -like_rates, ~allowed))
        pool = order[: min(_POOL_SIZE, allowed.sum())]
        joint_rates = (likes[:, pool].T @ likes[:, pool]).toarray() / likes.shape[0]
        covariance = joint_rates - np.outer(like_rates[pool], like_rates[pool])
        # The items that only one user likes are perfectly correlated, and would be selected first.
        is_shared = likes.sum(axis=0)[pool] > 1
        covariance *= np.outer(is_shared, is_shared)
        return cls._from_order(order, _select_greedily(covariance, _RATINGS_NOISE, k))

    @classmethod
    def from_index(cls, model: IndexModel, allowed: Bools, keys: Keys, k: int) -> StartersModel:
        """Select `k` `allowed` items by the similarities of `model`. `keys` seed the sample."""
        # With Gumbel noise the highest are a weighted sample, which spans the catalogue.
        log_popularity = model.popularity()
        gumbel_noise = -np.log(-np.log((keys // 2**12 + 0.5) / 2**52))
        order = np.lexsort((-(_POPULARITY_POWER * log_popularity + gumbel_noise), ~allowed))
        pool = order[: min(_POOL_SIZE, allowed.sum())]
        roots = np.exp((log_popularity[pool] - log_popularity[pool].max(initial=-np.inf)) / 2)
        covariance = np.maximum(model.compute_pairwise_similarity(pool), 0) ** 2 * np.outer(
            roots, roots
        )
        return cls._from_order(order, _select_greedily(covariance, _INDEX_NOISE, k))

    @classmethod
    def _from_order(cls, order: Ints, selected: list[int]) -> StartersModel:
        order = np.concatenate([order[selected], np.delete(order, selected)])
        return cls(1 / (1 + np.argsort(order)))

    def score(self, histories: Sequence[History]) -> Floats:
        return np.tile(self.scores, (len(histories), 1))


def _select_greedily(covariance: Floats, noise: float, k: int) -> list[int]:
    residual, selected = covariance.astype(float), list[int]()
    for _ in range(min(k, len(residual))):
        variances = np.maximum(residual.diagonal(), 0) + noise
        gains = (np.einsum("ij,ij->i", residual, residual) - residual.diagonal() ** 2) / variances
        gains[selected] = -np.inf
        selected.append(best := int(gains.argmax()))
        residual -= np.outer(residual[best], residual[best] / variances[best])
    return selected
