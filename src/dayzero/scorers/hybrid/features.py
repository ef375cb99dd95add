"""The registry of `auto`'s features: each one's name, formula and computation.

Saved weights are keyed by these names. The order of `FEATURES` is that of a reranker's inputs.
In the formulas, with vectors as rows:

    x          the history's likes, in which a new item is replaced by its neighbours. In a query
               of a visit, only that visit's likes, as also in the features of the item index
    h          in a query of a visit, the likes before that visit
    r(d)       the history's entries, weighted by d to the power of their age in baskets
    L(n)       log(n + mean(n) / 10), standardised over the items
    C(s)       log(1 + s⁺ / the root mean square of s⁺ outside the history), with s⁺ = max(s, 0)
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from dayzero.data.arrays import Floats, Ints
from dayzero.data.history_batch import HistoryBatch
from dayzero.data.query_rows import QueryRows
from dayzero.data.ratings import History
from dayzero.scorers.content.index import IndexModel
from dayzero.scorers.hybrid.feature_models import CartModels, FeatureModels, SequenceModels
from dayzero.scorers.hybrid.hyperparameters import FAST_DECAY, SLOW_DECAY
from dayzero.scorers.hybrid.query_types import QueryType

# What a feature varies with, which decides the shape of the array that it is computed as.
Group = Literal[
    "prior",  # [items]
    "collaborative",  # [users, rated items], to which the extractor applies C
    "lift",  # [users, rated items], which are logarithms already
    "user",  # [users, 1]
    "personal",  # [users, items]
    "new_item",  # [users, new items]
]
_MAX_RECENT_ITEM_COUNT, _MAX_QUERY_TERM_COUNT = 32, 64  # These bound a query's work.


@dataclass
class FeatureInputs:
    """A block of histories of one query type, and the intermediate results that features share."""

    models: FeatureModels
    histories: Sequence[History]
    query_type: QueryType
    values: dict[str, Floats] = field(default_factory=dict)  # of the features computed so far
    _recent_rows: dict[float, QueryRows] = field(default_factory=dict)

    @property
    def content(self) -> IndexModel:
        assert self.models.content
        return self.models.content

    @property
    def sequences(self) -> SequenceModels:
        assert self.models.sequences
        return self.models.sequences

    @property
    def carts(self) -> CartModels:
        assert self.models.carts
        return self.models.carts

    @cached_property
    def batch(self) -> HistoryBatch:
        return HistoryBatch.from_histories(self.histories, self.models.item_count)

    @cached_property
    def rated_batch(self) -> HistoryBatch:
        return self.batch.map_items(self.models.rated_item_mapping)

    @cached_property
    def current_histories(self) -> Sequence[History]:
        """`histories`, or in a query of a visit only its entries and the dislikes."""
        if self.query_type != "visit":
            return self.histories
        return [
            history.only(history.is_requested | (history.opinions < 0))
            for history in self.histories
        ]

    @cached_property
    def current_batch(self) -> HistoryBatch:
        if self.query_type != "visit":
            return self.batch
        return HistoryBatch.from_histories(self.current_histories, self.models.item_count)

    @cached_property
    def past_batch(self) -> HistoryBatch:
        return self.batch.select_entries(~np.concatenate([h.is_requested for h in self.histories]))

    @cached_property
    def likes(self) -> QueryRows:
        """x, as [users, rated items]."""
        if self.query_type != "visit":
            return self.rated_batch.likes
        return self.current_batch.map_items(self.models.rated_item_mapping).likes

    @cached_property
    def past_likes(self) -> QueryRows:
        """h, as [users, rated items]."""
        return self.past_batch.map_items(self.models.rated_item_mapping).likes

    @cached_property
    def personal_heads(self) -> dict[str, Floats]:
        return self.content.compute_personal_heads(self.current_histories)

    def get_recent_rows(self, decay: float) -> QueryRows:
        """Return r(`decay`) as [users, rated items], cut to its most informative entries."""
        if decay not in self._recent_rows:
            rows, rarity = (
                self.rated_batch.build_recency_rows(decay),
                self.sequences.sessions.nearest.rarity,
            )
            importance = rows.values * rarity[rows.columns]
            self._recent_rows[decay] = rows.keep_top_entries(_MAX_RECENT_ITEM_COUNT, importance)
        return self._recent_rows[decay]

    def match_terms(self, rows: QueryRows) -> Floats:
        """Return C(`rows` T Tᵀ), where T is the TF-IDF matrix [items, terms]."""
        terms = (
            rows.multiply_sparse(self.content.index.weighted_terms)
            .sum_duplicates()
            .keep_top_entries(_MAX_QUERY_TERM_COUNT)
        )
        scores = terms.multiply_sparse_to_dense(self.models.items_by_term)
        compress_scores(scores[None], self.batch.users, self.batch.items)
        return scores

    def predict_taste(self) -> Floats:
        """Return the feature `taste`."""
        batch, factors = self.batch, self.models.taste_factors
        assert factors is not None
        counts = np.bincount(batch.users, batch.opinions != 0)[batch.users]
        # The factor brings the feature to about the spread of the others.
        signs = 5 * batch.opinions * batch.weights / np.sqrt(counts + 1)
        return np.asarray(batch.build_rows(signs, signs != 0).multiply_dense(factors) @ factors.T)

    def average_neighbours(self) -> Floats:
        """Return the feature `new_neighbours`."""
        scores = [v for name, v in self.values.items() if FEATURES[name].group == "collaborative"]
        mean = np.mean(scores, axis=0)  # [users, rated items + 1]
        # The models have memorised a training user's items, and not a new user's. So both get a
        # constant for them, which is about the best score outside a history.
        mean[self.batch.users, self.models.rated_columns[self.batch.items]] = 2.5
        return np.asarray(self.models.neighbour_weights @ mean[:, :-1].T).T


Condition = Callable[[FeatureModels, QueryType], bool]


class Feature(NamedTuple):
    """A feature is 0 outside its group's items, and wherever `condition` does not hold."""

    group: Group
    formula: str
    compute: Callable[[FeatureInputs], Floats]
    condition: Condition = lambda models, query_type: True


def _has_index(models: FeatureModels, query_type: QueryType) -> bool:
    return models.content is not None


def _has_new_items(models: FeatureModels, query_type: QueryType) -> bool:
    return len(models.new_items) > 0  # Only an index can identify them.


def _is_sequence(models: FeatureModels, query_type: QueryType) -> bool:
    if query_type == "visit" and models.carts is not None:  # The baskets then say more.
        return False
    return query_type in ("next", "visit") and models.sequences is not None


def _is_cart(models: FeatureModels, query_type: QueryType) -> bool:
    return query_type in ("cart", "visit") and models.carts is not None


def _is_visit(models: FeatureModels, query_type: QueryType) -> bool:
    return query_type == "visit"


def _lacks_nearer_neighbours(models: FeatureModels, query_type: QueryType) -> bool:
    has_baskets = query_type == "visit" and models.carts is not None
    return not (has_baskets or _is_sequence(models, query_type))


def _declare_fitted_prior(name: str, formula: str) -> Feature:
    """Declare a prior that `FeatureModels.fit` stores if the log supports it."""
    return Feature(
        "prior", formula, lambda i: i.models.priors[name], lambda models, _: name in models.priors
    )


FEATURES: dict[str, Feature] = {
    "popularity": _declare_fitted_prior("popularity", "L(the posterior mean number of likes)"),
    "trending": _declare_fitted_prior("trending", "L(likes, halved every 2% of the log)"),
    "seasonal": _declare_fitted_prior("seasonal", "L(likes, halved every 10% of the log)"),
    "late": _declare_fitted_prior("late", "L(likes, decayed along each user's sequence)"),
    "quality": _declare_fitted_prior("quality", "2.5 · the item's bias, in standard deviations"),
    "retrieval_prior": Feature(
        "prior",
        "the index's retrieval head for an empty history",
        lambda i: i.content.get_prior_heads()["retrieval_prior"],
        _has_index,
    ),
    "preference_prior": Feature(
        "prior",
        "the index's preference head for an empty history",
        lambda i: i.content.get_prior_heads()["preference_prior"],
        _has_index,
    ),
    "new": Feature(
        "prior",
        "1 for a new item",
        lambda i: 1.0 * (i.models.new_columns < len(i.models.new_items)),
        _has_new_items,
    ),
    "new_popularity": Feature(
        "prior",
        "new · popularity",
        lambda i: i.values["new"] * i.values["popularity"],
        _has_new_items,
    ),
    "ease": Feature(
        "collaborative",
        "C(x B), where B is EASE's item-item regression",
        lambda i: i.models.ease.predict(i.likes),
    ),
    "graphfilter": Feature(
        "collaborative",
        "C(x G), where G is the low-pass filter of the item graph",
        lambda i: i.models.graph_filter.predict(i.likes),
    ),
    "itemknn": Feature(
        "collaborative",
        "C(x K), where K holds each item's nearest items by shared users",
        lambda i: i.likes.multiply_sparse_to_dense(i.models.item_neighbours),
    ),
    "userknn": Feature(
        "collaborative",
        "C(Σ similarity³ · likes), over the users nearest to x",
        lambda i: i.models.user_neighbours.predict(i.likes),
        _lacks_nearer_neighbours,
    ),
    "sessionknn": Feature(
        "collaborative",
        "C(Σ similarity³ · the following baskets), over the baskets nearest to r(0.8)",
        lambda i: i.sequences.sessions.predict(i.rated_batch),
        _is_sequence,
    ),
    "transitions": Feature(
        "collaborative",
        "C(r(FAST_DECAY) N), where N holds normalised counts of one item soon after another",
        lambda i: i.get_recent_rows(FAST_DECAY).multiply_sparse_to_dense(
            i.sequences.soon_after.weights
        ),
        _is_sequence,
    ),
    "recent_graphfilter": Feature(
        "collaborative",
        "C(r(FAST_DECAY) G)",
        lambda i: i.models.graph_filter.predict(i.get_recent_rows(FAST_DECAY)),
        _is_sequence,
    ),
    "together": Feature(
        "collaborative",
        "C(x K), where K holds each item's nearest items by shared baskets",
        lambda i: i.likes.multiply_sparse_to_dense(i.carts.item_neighbours),
        _is_cart,
    ),
    "basketknn": Feature(
        "collaborative",
        "C(Σ similarity³ · basket), over the baskets nearest to x",
        lambda i: i.carts.basket_neighbours.predict(i.likes),
        _is_cart,
    ),
    "past_ease": Feature(
        "collaborative", "C(h B)", lambda i: i.models.ease.predict(i.past_likes), _is_visit
    ),
    "recent_lift": Feature(
        "lift",
        "r(FAST_DECAY) log(1 + P(j soon after i) / P(j))",
        lambda i: i.get_recent_rows(FAST_DECAY).multiply_sparse_to_dense(
            i.sequences.soon_after.lifts
        ),
        _is_sequence,
    ),
    "lasting_lift": Feature(
        "lift",
        "r(SLOW_DECAY) log(1 + P(j soon after i) / P(j))",
        lambda i: i.get_recent_rows(SLOW_DECAY).multiply_sparse_to_dense(
            i.sequences.soon_after.lifts
        ),
        _is_sequence,
    ),
    "next_lift": Feature(
        "lift",
        "r(0) log(1 + P(j in the basket after i) / P(j))",
        lambda i: i.get_recent_rows(0).multiply_sparse_to_dense(i.sequences.next_basket.lifts),
        _is_sequence,
    ),
    "length": Feature(
        "user",
        "log(1 + the length of the history, or of the visit)",
        lambda i: np.log1p([[len(h.items)] for h in i.current_histories], dtype=np.float32),
    ),
    "past_length": Feature(
        "user",
        "log(1 + the length of the history before the visit)",
        lambda i: np.log1p([[(~h.is_requested).sum()] for h in i.histories], dtype=np.float32),
        _is_visit,
    ),
    "retrieval_personal": Feature(
        "personal",
        "the index's retrieval head − retrieval_prior",
        lambda i: i.personal_heads["retrieval_personal"],
        _has_index,
    ),
    "preference_personal": Feature(
        "personal",
        "the index's preference head − preference_prior",
        lambda i: i.personal_heads["preference_personal"],
        _has_index,
    ),
    "words": Feature(
        "personal",
        "C(likes T Tᵀ), where T is the TF-IDF matrix [items, terms]",
        lambda i: i.match_terms(i.current_batch.likes),
        _has_index,
    ),
    "past_words": Feature(
        "personal",
        "C(h T Tᵀ)",
        lambda i: i.match_terms(i.past_batch.likes),
        lambda models, query_type: query_type == "visit" and _has_index(models, query_type),
    ),
    "recent_words": Feature(
        "personal",
        "C(r(FAST_DECAY) T Tᵀ)",
        lambda i: i.match_terms(i.batch.build_recency_rows(FAST_DECAY)),
        lambda models, query_type: query_type == "next" and _has_index(models, query_type),
    ),
    "taste": Feature(
        "personal",
        "5 · (likes − dislikes) F Fᵀ / √(1 + their number), where F holds the rating factors",
        FeatureInputs.predict_taste,
        lambda models, _: models.taste_factors is not None,
    ),
    "new_neighbours": Feature(
        "new_item",
        "the mean of the collaborative features, weighted over the item's neighbours",
        FeatureInputs.average_neighbours,
        _has_new_items,
    ),
    # Text says more about an item that has no events, so these get separate weights.
    "new_retrieval_personal": Feature(
        "new_item",
        "new · retrieval_personal",
        lambda i: i.values["retrieval_personal"][:, i.models.new_items],
        _has_new_items,
    ),
    "new_words": Feature(
        "new_item",
        "new · words",
        lambda i: i.values["words"][:, i.models.new_items],
        _has_new_items,
    ),
    "new_recent_words": Feature(
        "new_item",
        "new · recent_words",
        lambda i: i.values["recent_words"][:, i.models.new_items],
        lambda models, query_type: query_type == "next" and _has_new_items(models, query_type),
    ),
}


def check_feature_names(names: Iterable[str]) -> None:
    """Raise a ValueError if any of `names` is not in the registry."""
    if unknown := [name for name in names if name not in FEATURES]:
        raise ValueError(f"The auto scorer has no feature named {unknown[0]!r}.")


def compress_scores(scores: Floats, users: Ints, items: Ints) -> None:
    """Apply C in place.

    Args:
        scores: [features, users, items].
        users: The row of each history entry.
        items: The column of each history entry.
    """
    np.maximum(scores, 0, out=scores)
    history_scores = scores[:, users, items]
    scores[:, users, items] = 0
    rms = np.sqrt(np.vecdot(scores, scores) / scores.shape[2])
    scores[:, users, items] = history_scores
    # Where a model scores no item outside the history, the remainder is rounding error.
    scores *= np.divide(1, rms, out=np.zeros_like(rms), where=rms > 1e-9)[..., None]
    scores += 1
    np.log(scores, out=scores)
