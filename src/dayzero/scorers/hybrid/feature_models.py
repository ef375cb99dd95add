"""The fitted models from which `auto`'s features are computed.

The collaborative models cover only the rated items, so unrated items cost them nothing. A new item
is represented by its most similar rated items, both in a history and as a candidate.
"""

from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array, vstack

from dayzero.data.arrays import Bools, Floats, Ints, Keys, standardise_columns
from dayzero.data.baskets import Baskets
from dayzero.data.ratings import Ratings
from dayzero.data.sparse_rows import keep_top_entries
from dayzero.scorers.collaborative.basket_neighbours import (
    NearestRows,
    NearestSessions,
    SessionKNN,
    UserKNN,
)
from dayzero.scorers.collaborative.graph_filter import FilterFactors, GraphFilter
from dayzero.scorers.collaborative.item_neighbours import ItemKNN
from dayzero.scorers.collaborative.item_regression import ItemRegression
from dayzero.scorers.collaborative.transitions import (
    DECAYING_LAG_WEIGHTS,
    NEXT_BASKET_LAG_WEIGHTS,
    TransitionCounts,
)
from dayzero.scorers.collaborative.trending import Trending
from dayzero.scorers.content.index import IndexModel
from dayzero.scorers.hybrid import hyperparameters as hp
from dayzero.scorers.hybrid import item_priors
from dayzero.scorers.hybrid.query_types import LogShape
from dayzero.storage.serialization import Serializable

_MAX_ITEMS_PER_TERM = 2000  # bounds a query's work
_SIMILARITY_BLOCK_CELL_COUNT = 4_000_000


class SequenceModels(Serializable, type_id="sequences", field_ids={"next_basket": "next"}):
    """What follows what, in a log whose events have an order."""

    soon_after: TransitionCounts
    next_basket: TransitionCounts
    sessions: NearestSessions

    @classmethod
    def fit(cls, ratings: Ratings) -> Self:
        """Fit on the baskets of `ratings`."""
        baskets = Baskets.from_ratings(ratings)
        return cls(
            TransitionCounts.from_baskets(baskets, DECAYING_LAG_WEIGHTS),
            TransitionCounts.from_baskets(baskets, NEXT_BASKET_LAG_WEIGHTS),
            SessionKNN().build_index(baskets),
        )


class CartModels(
    Serializable,
    type_id="carts",
    field_ids={"item_neighbours": "together", "basket_neighbours": "nearest"},
):
    """What is bought together, in a log of baskets."""

    item_neighbours: csr_array
    basket_neighbours: NearestRows

    @classmethod
    def fit(cls, ratings: Ratings) -> Self:
        """Fit on the likes in each basket of `ratings`."""
        rows = Baskets.from_ratings(ratings.select_entries(ratings.liked)).matrix.sign()
        return cls(ItemKNN().compute_weights(rows), UserKNN().build_index(rows))


class FeatureModels(
    Serializable,
    type_id="parts",
    field_ids={"rated_items": "rated", "new_items": "new", "neighbour_weights": "lenders"},
):
    """Every model that the feature registry reads."""

    content: IndexModel | None
    priors: dict[str, Floats]  # [items], by feature name
    taste_factors: Floats | None  # [items, factors]
    rated_items: Ints
    new_items: Ints
    neighbour_weights: csr_array  # [new items, rated items], with rows that sum to 1
    ease: ItemRegression
    item_neighbours: csr_array
    user_neighbours: NearestRows
    graph_filter: FilterFactors
    sequences: SequenceModels | None
    carts: CartModels | None

    @classmethod
    def fit(
        cls,
        ratings: Ratings,
        content: IndexModel | None,
        item_keys: Keys,
        shape: LogShape,
        is_cold: Bools,
    ) -> Self:
        """Fit the models that the log supports.

        Args:
            ratings: The training ratings.
            content: The item index's model, without which no item counts as new.
            item_keys: The hash of each item's id.
            shape: What the timestamps of the log support.
            is_cold: The items whose ratings a validation fold holds out. If there are any, they
                alone are new.
        """
        index = content.index if content else None
        regression = item_priors.IndexRegression.from_index(index, ratings.n_items)
        like_counts, is_new = item_priors.estimate_popularity(ratings, regression, is_cold)
        priors = {"popularity": _standardise_log(like_counts)}
        for name, half_life in hp.TREND_HALF_LIVES.items() if shape.has_clock else ():
            priors[name] = _standardise_log(
                Trending(half_life=half_life).compute_decayed_counts(ratings)
            )
        if shape.has_order and not shape.has_clock:
            priors["late"] = _standardise_log(Trending().compute_decayed_counts(ratings))
        if factors := item_priors.fit_rating_factors(ratings, regression):
            # The factor brings the feature to about the spread of the others.
            priors["quality"] = (2.5 * factors.item_biases).astype(np.float32)

        rated_items = np.flatnonzero(ratings.user_counts)
        columns = (np.cumsum(ratings.user_counts > 0, dtype=np.int32) - 1)[ratings.items]
        ratings = replace(ratings, items=columns, n_items=len(rated_items))
        likes, user_count = ratings.likes, len(ratings.user_ids)
        # The penalty grows with the Gram matrix, so that it regularises equally at any size.
        l2 = (1.5 + user_count / 120) * max(likes.nnz / user_count, 1) ** 0.5
        models = cls(
            content=content,
            priors=priors,
            taste_factors=factors.item_factors.astype(np.float32) if factors else None,
            rated_items=rated_items,
            new_items=np.arange(0),
            neighbour_weights=csr_array((0, len(rated_items)), dtype=np.float32),
            ease=ItemRegression.fit(
                likes, l2, item_keys[rated_items], hp.EASE_MAX_ITEM_COUNT, hp.EASE_DROPOUT
            ),
            item_neighbours=ItemKNN().compute_weights(likes),
            user_neighbours=UserKNN().build_index(likes),
            graph_filter=GraphFilter().compute_factors(likes),
            sequences=SequenceModels.fit(ratings) if shape.has_order else None,
            carts=CartModels.fit(ratings) if shape.has_carts else None,
        )
        new_items = np.flatnonzero(is_cold if is_cold.any() else is_new)
        return models.add_new_items(new_items, content) if content else models

    def add_new_items(self, items: Ints, content: IndexModel) -> Self:
        """Return a copy in which `items` are new, with their neighbours' priors under `content`."""
        weights = compute_neighbour_weights(items, self.rated_items, content)

        def impute_values(values: Floats) -> Floats:
            resized = np.resize(values, (len(content.index.vectors), *values.shape[1:]))
            resized[items] = weights @ values[self.rated_items]
            return resized

        factors = self.taste_factors
        return replace(
            self,
            content=content,
            priors={name: impute_values(values) for name, values in self.priors.items()},
            taste_factors=None if factors is None else impute_values(factors),
            new_items=np.append(self.new_items, items),
            neighbour_weights=vstack([self.neighbour_weights, weights], format="csr"),
        )

    @property
    def item_count(self) -> int:
        return len(self.priors["popularity"])

    @cached_property
    def rated_columns(self) -> Ints:
        """[items]: each one's index in `rated_items`, or else the length of that array."""
        return _invert_indices(self.rated_items, self.item_count)

    @cached_property
    def new_columns(self) -> Ints:
        """[items]: each one's index in `new_items`, or else the length of that array."""
        return _invert_indices(self.new_items, self.item_count)

    @cached_property
    def rated_item_mapping(self) -> csr_array:
        """[items, rated items]: a rated item maps to itself, and a new one to its neighbours."""
        rated_count, weights = len(self.rated_items), self.neighbour_weights.tocoo()
        rows = np.append(self.rated_items, self.new_items[weights.row])
        columns = np.append(np.arange(rated_count), weights.col)
        values = np.append(np.ones(rated_count, np.float32), weights.data)
        return csr_array((values, (rows, columns)), (self.item_count, rated_count))

    @cached_property
    def items_by_term(self) -> csr_array:
        """[terms, items]: the largest TF-IDF weights of each term."""
        assert self.content
        return keep_top_entries(self.content.index.weighted_terms.T.tocsr(), _MAX_ITEMS_PER_TERM)


def compute_neighbour_weights(items: Ints, rated_items: Ints, content: IndexModel) -> csr_array:
    """Return [items, rated items], with rows that sum to 1 over each item's nearest rated items.

    Args:
        items: The positions of the new items.
        rated_items: Those of the rated items.
        content: The source of the similarities.
    """
    count = min(hp.NEW_ITEM_NEIGHBOUR_COUNT, len(rated_items))
    neighbours = np.zeros((len(items), count), np.int32)
    weights = np.zeros((len(items), count), np.float32)
    block_size = max(_SIMILARITY_BLOCK_CELL_COUNT // len(content.index.vectors), 1)
    for start in range(0, len(items), block_size):
        block = slice(start, start + block_size)
        similarities = content.similarity(items[block]).take(rated_items, axis=1)
        neighbours[block] = np.argpartition(similarities, -count, axis=1)[:, -count:]
        largest = np.take_along_axis(similarities, neighbours[block], 1)
        weights[block] = np.exp(hp.NEW_ITEM_SHARPNESS * largest)
    weights /= weights.sum(axis=1, keepdims=True)
    starts = np.arange(len(items) + 1, dtype=np.int32) * count
    return csr_array((weights.ravel(), neighbours.ravel(), starts), (len(items), len(rated_items)))


def _invert_indices(items: Ints, item_count: int) -> Ints:
    columns = np.full(item_count, len(items))
    columns[items] = np.arange(len(items))
    return columns


def _standardise_log(counts: Floats) -> Floats:
    return standardise_columns(np.log(counts + counts.mean() / 10 + 1e-12)).astype(np.float32)
