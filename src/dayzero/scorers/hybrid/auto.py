"""The default scorer: the item index on day zero, and learning to rank once there are ratings.

1. Several models are fitted on the log, and each gives a few of the features in `FEATURES`.
2. A linear retrieval head sums the features, and selects candidates under the request's filters.
3. A small network reranks the candidates.

The head and the network are fitted for each query type, on held-out parts of the same log.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from importlib import import_module

import numpy as np

from dayzero.data.arrays import Bools, Floats, Ints
from dayzero.data.catalogue import Catalogue
from dayzero.data.ratings import History
from dayzero.data.visits import convert_visit_to_cart
from dayzero.encoders.item_index import ItemIndex
from dayzero.encoders.settings import IndexSettings
from dayzero.errors import InputError
from dayzero.runtime.progress import iterate_with_progress
from dayzero.runtime.threads import limit_blas_threads
from dayzero.scorers.base import Model, Scorer, Training
from dayzero.scorers.browsed_items import space_out_browsed_items
from dayzero.scorers.cold_items.features import NewItemFeatures
from dayzero.scorers.cold_items.ranker import NewItemRanker
from dayzero.scorers.cold_items.training import fit_new_item_ranker
from dayzero.scorers.collaborative.base import CollaborativeModel, compute_item_cosines
from dayzero.scorers.content.index import IndexModel
from dayzero.scorers.hybrid.feature_extraction import FeatureExtractor
from dayzero.scorers.hybrid.feature_models import FeatureModels
from dayzero.scorers.hybrid.hyperparameters import DAY_ZERO_VISIT_SHARE
from dayzero.scorers.hybrid.query_types import LogShape, QueryType
from dayzero.scorers.hybrid.ranker import Ranker
from dayzero.scorers.hybrid.training import build_validation_sets, derive_visit_ranker, fit_ranker
from dayzero.scorers.repeats.model import RepeatRanker, RepeatsModel
from dayzero.scorers.repeats.training import fit_repeat_ranker


class Auto(Scorer, IndexSettings, type_id="auto"):
    """It takes the index's settings. If `index` is false, it uses the ratings alone."""

    use_of_ratings = "optional"
    worth_caching = True

    index: bool = True

    def index_settings(self) -> IndexSettings | None:
        return self.to_index_settings() if self.index else None

    def fit(self, training: Training) -> AutoModel | IndexModel:
        """Return the index's model alone if `training` has no likes."""
        content = (
            IndexModel.from_index(training.catalogue, training.index) if training.index else None
        )
        ratings, keys = training.ratings, training.catalogue.keys
        if not (ratings and ratings.liked.any()):
            if not content:
                raise InputError(
                    "Without the index, the auto scorer needs ratings that hold likes."
                )
            return replace(content, visit_share=DAY_ZERO_VISIT_SHARE)
        shape = LogShape.from_ratings(ratings)
        # BLAS's rounding depends on its thread count, and training amplifies that into other lists.
        import_module("scipy.linalg")
        with limit_blas_threads():
            models = FeatureModels.fit(ratings, content, keys, shape, np.zeros(len(keys), bool))
            validation_sets = build_validation_sets(ratings, models, keys, shape)
            rankers: dict[str, Ranker] = {
                validation_set.query_type: fit_ranker(validation_set, ratings, content is not None)
                for validation_set in iterate_with_progress(
                    "Learning to rank", "query types", validation_sets
                )
            }
            new_item_ranker = fit_new_item_ranker(ratings, models, keys)
            repeat_ranker = fit_repeat_ranker(ratings, training.catalogue, shape.has_clock)
        if "visit" not in rankers:
            rankers["visit"] = derive_visit_ranker(rankers["newcomer"])
        return AutoModel(ratings, shape, models, rankers, repeat_ranker, new_item_ranker)


class AutoModel(CollaborativeModel, type_id="auto_model", field_ids={"feature_models": "parts"}):
    """The feature models, and a ranker for each query type that the log supports."""

    knows_similarity = ranks_on_threads = True

    shape: LogShape
    feature_models: FeatureModels
    rankers: dict[str, Ranker]  # by query type
    repeat_ranker: RepeatRanker | None = None
    new_item_ranker: NewItemRanker | None = None

    @property
    def scores_depend_on_eligible(self) -> bool:
        return any(ranker.reranker or ranker.preference for ranker in self.rankers.values())

    @property
    def knows_visits(self) -> bool:
        return "visit" in self.rankers

    def score(self, histories: Sequence[History]) -> Floats:
        return self._score_mixed_types(histories, None)

    def shortlist(self, histories: Sequence[History], eligible: Bools, k: int) -> Floats:
        """Rerank the best `eligible` items for `histories`. No score depends on `k`."""
        return self._score_mixed_types(histories, eligible)

    def similar_to(self, histories: Sequence[History]) -> Floats:
        """In a log of baskets, `histories` of several items are carts to complete."""
        return self._score_similar(histories, None)

    def shortlist_similar(self, histories: Sequence[History], eligible: Bools) -> Floats:
        """Rerank the best `eligible` items for the carts in `histories`."""
        return self._score_similar(histories, eligible)

    def convert_to_log_likelihoods(self, scores: Floats) -> Floats | None:
        """The heads are fitted on a softmax, but blending in the preference rescales `scores`."""
        return None if any(ranker.preference for ranker in self.rankers.values()) else scores

    def popularity(self) -> Floats:
        return self.feature_models.priors["popularity"]

    def similarity(self, items: Ints) -> Floats:
        cosines = compute_item_cosines(self.ratings, items)
        if not (content := self.feature_models.content):
            return cosines
        # The share of co-ratings approaches a half, and is a quarter for an item with 50 raters.
        rater_counts = self.ratings.user_counts[items]
        share = (rater_counts / (rater_counts + 50) / 2)[:, None]
        return np.asarray((1 - share) * content.similarity(items) + share * cosines)

    def with_repeats(self) -> Model:
        return self._repeats_model

    def with_items(self, catalogue: Catalogue, index: ItemIndex | None) -> Model | None:
        if not ((content := self.feature_models.content) and index):
            return None
        added_items = np.arange(self.ratings.n_items, len(catalogue))
        models = self.feature_models.add_new_items(
            added_items, content.with_items(catalogue, index)
        )
        ratings = replace(self.ratings, n_items=len(catalogue))
        return replace(self, ratings=ratings, feature_models=models)

    def _score_similar(self, histories: Sequence[History], eligible: Bools | None) -> Floats:
        if self.shape.has_carts and all(len(history.likes) > 1 for history in histories):
            return self._score_one_type("cart", histories, eligible)
        return super().similar_to(histories)

    def _score_mixed_types(self, histories: Sequence[History], eligible: Bools | None) -> Floats:
        query_types = [self._classify_query(history) for history in histories]
        scores = np.empty((len(histories), self.ratings.n_items), np.float32)
        for query_type in set(query_types):
            rows = [row for row, row_type in enumerate(query_types) if row_type == query_type]
            mask = None if eligible is None else eligible[rows]
            inputs = [histories[row] for row in rows]
            if query_type == "visit":
                inputs = list(map(convert_visit_to_cart, inputs))
            scores[rows] = self._score_one_type(query_type, inputs, mask)
        return space_out_browsed_items(scores, histories)

    def _classify_query(self, history: History) -> QueryType:
        if "visit" in self.rankers and self.shape.has_current_visit(history):
            return "visit"
        return self.shape.classify_query(history)

    def _score_one_type(
        self, query_type: QueryType, histories: Sequence[History], eligible: Bools | None
    ) -> Floats:
        def score_block(rows: slice) -> Floats:
            features = self._extractor.extract_features(histories[rows], query_type)
            mask = None if eligible is None else eligible[rows]
            scores = self.rankers[query_type].score(features, histories[rows], mask)
            if self.new_item_ranker:
                self.new_item_ranker.reorder_scores(
                    scores, histories[rows], query_type, features, self._new_item_features
                )
            return scores

        blocks = self._extractor.split_into_blocks(len(histories))
        return np.concatenate(list(map(score_block, blocks)))

    @cached_property
    def _repeats_model(self) -> Model:
        """It is one object, since only requests to the same model are scored together."""
        return RepeatsModel(self, self.repeat_ranker) if self.repeat_ranker else self

    @cached_property
    def _new_item_features(self) -> NewItemFeatures:
        assert self.new_item_ranker
        return self.new_item_ranker.bind_models(self.feature_models, self.ratings.user_counts)

    @cached_property
    def _extractor(self) -> FeatureExtractor:
        return FeatureExtractor(self.feature_models)
