"""The item index as a scorer. Each item is encoded once, and a list is then arithmetic.

Each of the two `heads` is a weighted sum of the index's priors and of these features. With L the
likes, D the dislikes, and g a factor that grows from 1 at five likes to 2 at eighty:

    sentence, language_model   g · the mean cosine to L in that view
    title, genres, creator,    g · the mean cosine to L in that field's terms, less the mean
    description                cosine to all items
    focus                      `language_model` again, where the likes are all of one kind
    era                        the mean over L of exp(−|year_i − year_j| / ERA_YEARS)
    spelling, opening          g · the mean over L of that feature of the `neighbours`
    walk                       ln(1 + g · the mean over L of the walk / WALK_FLOOR)
    dislikes                   the cosines to D of the whole vector, summed, over |D| + 1
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from dayzero.data.arrays import Floats, Ints, standardise_columns
from dayzero.data.catalogue import Catalogue
from dayzero.data.history_batch import HistoryBatch
from dayzero.data.query_rows import QueryRows
from dayzero.data.ratings import History
from dayzero.data.sparse_rows import compute_sparse_products
from dayzero.data.visits import emphasise_visit
from dayzero.encoders.evidence import compute_knowledge_share
from dayzero.encoders.item_index import ItemIndex
from dayzero.encoders.settings import IndexSettings
from dayzero.scorers.base import Model, Scorer, Training
from dayzero.scorers.browsed_items import space_out_browsed_items
from dayzero.scorers.content.heads import blend_heads
from dayzero.scorers.content.weights import HeadWeights, get_head_weights, get_similarity_weights
from dayzero.scorers.repeats.model import RepeatRanker, RepeatsModel

# The weight of the owner's standardised log popularity, if the language model knows no titles and
# if it does, and the factor on the other priors then. These did best on development users.
_POPULARITY_WEIGHTS, _RESIDUAL_PRIOR_WEIGHT = (0.3, 0.5), 0.25
# The rest are set by hand.
_ERA_YEARS, _WALK_FLOOR = 8, 3e-3
# A query reads every item's vector, so a large catalogue uses only the leading components.
_MAX_VECTOR_CELLS, _MIN_COMPONENTS = 6_400_000, 32
# Mean cosines among a user's likes. Most real histories of films are below the first.
_MIXED_COSINE, _FOCUSED_COSINE = 0.2, 0.35


class Index(Scorer, IndexSettings, type_id="index"):
    """Ranks items by their similarity to the likes in the item index."""

    use_of_ratings = "none"

    def index_settings(self) -> IndexSettings:
        return self.to_index_settings()

    def fit(self, training: Training) -> IndexModel:
        assert training.index
        return IndexModel.from_index(training.catalogue, training.index)


class ColumnWeights(NamedTuple):
    """Sets of feature weights, expanded to the index's columns."""

    components: Floats  # [sets, components]
    focus: Floats  # [sets, components]
    dislikes: Floats  # [sets]
    terms: Floats  # [sets, terms]
    mean_cosines: Floats  # [sets, items], the weighted cosines to all items
    era: Floats  # [sets]
    pairs: dict[str, Floats]  # [sets], for each feature of the neighbours


class IndexModel(Model, type_id="index_model"):
    """The two heads over the features of `index`."""

    knows_similarity = ranks_on_threads = True

    index: ItemIndex
    years: Floats  # NaN where there is none
    owner_popularity: Floats | None
    retrieval: dict[str, float]  # each feature's weight
    preference: dict[str, float]
    visit_share: float = 0  # the minimum share of the likes' weight that the current visit gets

    @classmethod
    def from_index(
        cls, catalogue: Catalogue, index: ItemIndex, weights: HeadWeights | None = None
    ) -> Self:
        """Build the model.

        Args:
            catalogue: The source of the years and of the owner's popularity.
            index: The index of `catalogue`.
            weights: The heads' weights. The default is those that follow from `index`.
        """
        pairs = weights or get_head_weights(index)
        retrieval, preference = ({name: pair[i] for name, pair in pairs.items()} for i in (0, 1))
        years = np.array([year or np.nan for year in catalogue.years])
        return cls(index, years, catalogue.popularity, retrieval, preference)

    def with_repeats(self) -> Model:
        return self._repeats_model

    def with_items(self, catalogue: Catalogue, index: ItemIndex | None) -> Self:
        assert index
        updated = self.from_index(catalogue, index)
        return replace(
            self, index=index, years=updated.years, owner_popularity=updated.owner_popularity
        )

    def score(self, histories: Sequence[History]) -> Floats:
        inputs = [emphasise_visit(history, self.visit_share) for history in histories]
        heads = self.sum_personal_features(inputs, self._head_weights) + self._priors[:, None]
        return space_out_browsed_items(blend_heads(heads[0], heads[-1], histories), histories)

    def get_prior_heads(self) -> dict[str, Floats]:
        """Return the part of each head that is the same for every user, as [items]."""
        return {"retrieval_prior": self._priors[0], "preference_prior": self._priors[-1]}

    def compute_personal_heads(self, histories: Sequence[History]) -> dict[str, Floats]:
        """Return the part of each head that depends on `histories`, as [users, items]."""
        heads = self.sum_personal_features(histories, self._head_weights)
        return {"retrieval_personal": heads[0], "preference_personal": heads[-1]}

    def sum_personal_features(
        self, histories: Sequence[History], column_weights: ColumnWeights
    ) -> Floats:
        """Return [sets, users, items]: the features of `histories`, summed by `column_weights`."""
        index, batch = (
            self._truncated_index,
            HistoryBatch.from_histories(histories, len(self.years)),
        )
        likes, user_count = batch.likes, len(histories)
        like_counts = np.bincount(likes.rows, minlength=user_count)[:, None].astype(np.float32)
        # A mean of more vectors is shorter, although it says more.
        scale = np.clip(like_counts / 5, 1, 16) ** 0.25 / np.maximum(like_counts, 1)
        like_sums = likes.multiply_dense(index.vectors)  # [users, components]
        weights = column_weights.components[:, None]
        if column_weights.focus.any():
            focus = self._compute_focus(likes, like_sums, like_counts)
            weights = weights + column_weights.focus[:, None] * focus
        queries = weights * (like_sums * scale)  # [sets, users, components]
        if (is_dislike := batch.opinions < 0).any():
            dislike_weights = 1 / (np.bincount(batch.users, is_dislike)[batch.users] + 1)
            dislike_means = batch.build_rows(dislike_weights, is_dislike).multiply_dense(
                index.vectors
            )
            queries += column_weights.dislikes[:, None, None] * dislike_means
        # For one user, a product per set is faster than packing the vectors for both.
        stacked = queries if user_count == 1 else queries.reshape(1, -1, queries.shape[2])
        sums: Floats = (stacked @ index.vectors.T).reshape(len(queries), user_count, -1)
        sums -= like_counts * scale * column_weights.mean_cosines[:, None]

        mean_likes = likes.scale_entries(scale[likes.rows, 0])
        terms = mean_likes.multiply_sparse(index.terms).sum_duplicates()
        for set_sums, term_weights in zip(sums, column_weights.terms, strict=True):
            terms.scale_entries(term_weights[terms.columns]).multiply_sparse(index.postings).add_to(
                set_sums
            )
        for name, pairs in index.neighbours.features.items() if index.neighbours else ():
            pair_features = mean_likes.multiply_sparse(pairs)
            if name == "walk":
                pair_features = pair_features.sum_duplicates()
                pair_features = pair_features._replace(
                    values=np.log1p(pair_features.values / _WALK_FLOOR)
                )
            for set_sums, weight in zip(sums, column_weights.pairs[name], strict=True):
                pair_features.scale_entries(weight).add_to(set_sums)
        year_indices, year_kernel = self._year_kernel
        if len(year_kernel) > 1:
            years = QueryRows(
                (user_count, len(year_kernel)),
                likes.rows,
                year_indices[likes.columns],
                likes.values,
            )
            era = years.to_dense() @ year_kernel / np.maximum(like_counts, 1)
            sums += (column_weights.era[:, None, None] * era).take(year_indices, axis=2)
        return sums

    def build_column_weights(self, weight_sets: Sequence[Mapping[str, float]]) -> ColumnWeights:
        """Return `weight_sets`, each a weight by feature name, expanded to the index's columns."""
        index = self._truncated_index

        def expand_weights(widths: dict[str, int], names: Sequence[str]) -> Floats:
            rows = [[weights.get(name, 0) for name in names] for weights in weight_sets]
            return np.repeat(np.array(rows, np.float32), list(widths.values()), axis=1)

        # Each view holds 1 / view_count of a vector's squared norm.
        views, view_count = list(index.views), len(index.views)
        focused = ["focus" if view == "language_model" else "" for view in views]
        terms = expand_weights(index.fields, list(index.fields))
        dislikes, era = expand_weights({"dislikes": 1, "era": 1}, ["dislikes", "era"]).T
        mean_cosines = (index.terms @ (terms * index.terms.mean(axis=0)).T).T
        components, focus = (
            view_count * expand_weights(index.views, names) for names in (views, focused)
        )
        pair_names = index.neighbours.features if index.neighbours else ()
        pairs = {name: expand_weights({name: 1}, [name])[:, 0] for name in pair_names}
        mean_cosines = np.asarray(mean_cosines, np.float32)
        return ColumnWeights(components, focus, dislikes, terms, mean_cosines, era, pairs)

    def popularity(self) -> Floats:
        return np.asarray(self._priors[0])

    def similarity(self, items: Ints) -> Floats:
        return self._compute_similarity(
            items, self._truncated_index.vectors, self._truncated_index.postings
        )

    def compute_pairwise_similarity(self, items: Ints) -> Floats:
        """Return the pairwise similarities of `items`, as a square matrix."""
        return self._compute_similarity(
            items, self._truncated_index.vectors[items], self.index.terms[items].T.tocsr()
        )

    def _compute_similarity(self, items: Ints, vectors: Floats, postings: csr_array) -> Floats:
        weights = self._similarity_weights
        term_cosines = compute_sparse_products(self.index.terms[items], postings, weights.terms)[0]
        queries = self._truncated_index.vectors[items] * weights.components
        return np.asarray(queries @ vectors.T + term_cosines)

    def _compute_focus(self, likes: QueryRows, like_sums: Floats, like_counts: Floats) -> Floats:
        """Return 1 for likes of one kind and 0 for a mix, from their mean pairwise cosine."""
        is_state = self._head_weights.focus[0] != 0  # the language model's components
        squares, weights = (
            np.bincount(likes.rows, likes.values**2 * values, len(like_counts)).astype(np.float32)
            for values in (self._state_squares[likes.columns], 1)
        )
        pairs = np.maximum(like_counts**2 - weights[:, None], 1e-6)
        cosine = (
            len(self.index.views)
            * ((like_sums[:, is_state] ** 2).sum(axis=1) - squares)[:, None]
            / pairs
        )
        focus = np.clip((cosine - _MIXED_COSINE) / (_FOCUSED_COSINE - _MIXED_COSINE), 0, 1)
        return np.asarray(np.where(like_counts > 1, focus, 1))

    @cached_property
    def _state_squares(self) -> Floats:
        return np.asarray(
            (self._truncated_index.vectors[:, self._head_weights.focus[0] != 0] ** 2).sum(axis=1)
        )

    @cached_property
    def _repeats_model(self) -> Model:
        return RepeatsModel(self, RepeatRanker.from_prior())

    @cached_property
    def _truncated_index(self) -> ItemIndex:
        return self.index.truncate_components(
            max(_MAX_VECTOR_CELLS // len(self.years), _MIN_COMPONENTS)
        )

    @property
    def _distinct_heads(self) -> list[dict[str, float]]:
        return [self.retrieval, self.preference][: 1 + (self.retrieval != self.preference)]

    @cached_property
    def _head_weights(self) -> ColumnWeights:
        return self.build_column_weights(self._distinct_heads)

    @cached_property
    def _similarity_weights(self) -> ColumnWeights:
        """Scaled so that an item's similarity to itself is 1."""
        feature_weights = get_similarity_weights(self.index)
        weights = {
            name: feature_weights.get(name, 0) for name in [*self.index.views, *self.index.fields]
        }
        total = sum(weights.values()) or 1
        return self.build_column_weights(
            [{name: weight / total for name, weight in weights.items()}]
        )

    @cached_property
    def _priors(self) -> Floats:
        """[heads, items]. If an item has the owner's popularity, its other priors are reduced."""
        priors_by_name, neighbours = self.index.priors, self.index.neighbours
        if neighbours:
            priors_by_name = priors_by_name | {"typicality": neighbours.centrality}
        weights = [[head.get(name, 0) for name in priors_by_name] for head in self._distinct_heads]
        priors = np.array(weights, np.float32) @ np.array(list(priors_by_name.values()), np.float32)
        if (popularity := self.owner_popularity) is not None:
            has_popularity = ~np.isnan(popularity)
            priors[:, has_popularity] *= _RESIDUAL_PRIOR_WEIGHT
            knowledge = compute_knowledge_share(self.index.familiarity)
            weight = np.interp(knowledge, (0, 1), _POPULARITY_WEIGHTS)
            priors[:, has_popularity] += weight * standardise_columns(
                np.log1p(popularity[has_popularity])
            )
        return np.asarray(priors)

    @cached_property
    def _year_kernel(self) -> tuple[Ints, Floats]:
        """Each item's index among the distinct years, and the similarity of each pair of years."""
        years, year_indices = np.unique(self.years, return_inverse=True)
        kernel = np.nan_to_num(np.exp(-np.abs(years[:, None] - years) / _ERA_YEARS))
        # An item with no year is as close to any year as items are on average.
        kernel[:, np.isnan(years)] = kernel[:, year_indices].mean(axis=1, keepdims=True)
        return year_indices, kernel.astype(np.float32)
