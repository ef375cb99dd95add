"""Fitting a ranker for each query type, on validation queries from the training log."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dayzero.data.arrays import Keys
from dayzero.data.ratings import Ratings
from dayzero.runtime.threads import map_in_threads
from dayzero.scorers.hybrid import hyperparameters as hp
from dayzero.scorers.hybrid.feature_extraction import FeatureBlock, FeatureExtractor
from dayzero.scorers.hybrid.feature_models import FeatureModels
from dayzero.scorers.hybrid.head_priors import build_priors
from dayzero.scorers.hybrid.linear_heads import (
    HeadExamples,
    build_preference_loss,
    build_retrieval_loss,
    sample_examples,
)
from dayzero.scorers.hybrid.query_types import LogShape, QueryType
from dayzero.scorers.hybrid.ranker import MASKED_SCORE, Ranker, retrieve_candidates
from dayzero.scorers.hybrid.reranker import Reranker, RerankerExamples
from dayzero.scorers.hybrid.validation_folds import ValidationQuery, build_folds


class ValidationSet(NamedTuple):
    """The queries of one type, each fold's with an extractor that was fitted without them."""

    query_type: QueryType
    query_groups: list[tuple[FeatureExtractor, list[ValidationQuery]]]

    def list_feature_names(self) -> list[str]:
        """Return the features that apply in any fold."""
        blocks = (
            extractor.extract_features([queries[0].history], self.query_type)
            for extractor, queries in self.query_groups
        )
        return list(dict.fromkeys(name for block in blocks for name in block.names))

    def map_blocks[R](
        self,
        function: Callable[[Sequence[ValidationQuery], FeatureBlock], R],
        limit: int | None = None,
    ) -> Iterator[R]:
        """Yield `function` of each block's queries and features, for at most `limit` queries."""

        def process_block(block: tuple[FeatureExtractor, list[ValidationQuery]]) -> R:
            extractor, queries = block
            histories = [query.history for query in queries]
            return function(queries, extractor.extract_features(histories, self.query_type))

        blocks = []
        for extractor, queries in self.query_groups:
            selected = queries[: limit and limit // len(self.query_groups)]
            slices = extractor.split_into_blocks(len(selected))
            blocks += [(extractor, selected[rows]) for rows in slices]
        return map_in_threads(process_block, blocks)

    def build_head_examples(self, names: list[str], weights: dict[str, float]) -> HeadExamples:
        """Sample the features `names`, with shortlists from the prior's `weights`."""
        # The samples are drawn sequentially, so that they do not depend on the threads.
        rng = np.random.default_rng(0)
        blocks = self.map_blocks(lambda *block: block, hp.HEAD_QUERY_COUNT)
        return _concatenate_rows(
            [
                sample_examples(queries, features, names, weights, rng)
                for queries, features in blocks
            ]
        )

    def build_reranker_examples(
        self, names: list[str], weights: dict[str, float]
    ) -> RerankerExamples:
        """Gather the features `names` of the candidates that the retrieval `weights` select."""

        def retrieve_block(
            queries: Sequence[ValidationQuery], features: FeatureBlock
        ) -> RerankerExamples:
            items, scores = retrieve_candidates(
                features.compute_weighted_sum(weights),
                [query.history for query in queries],
                hp.CANDIDATE_COUNT,
            )
            gains = [
                (candidates[:, None] == query.targets.likes).any(1) * query.gain
                for candidates, query in zip(items, queries, strict=True)
            ]
            users = np.array([query.user for query in queries])
            values = features.gather_values(items, names)
            return RerankerExamples(values, scores, np.array(gains, np.float32), users)

        return _concatenate_rows(list(self.map_blocks(retrieve_block)))


def build_validation_sets(
    ratings: Ratings, models: FeatureModels, item_keys: Keys, shape: LogShape
) -> list[ValidationSet]:
    """Split the log, and fit the feature models again on each fold.

    Args:
        ratings: The whole log.
        models: Those that were fitted on the whole log.
        item_keys: The hash of each item's id.
        shape: What the timestamps of the log support.
    """
    validation_sets = [ValidationSet(query_type, []) for query_type in shape.query_types]
    # With no index, nothing can be learned about new items, so no item is held out.
    warm_items = np.delete(np.arange(len(item_keys)), models.new_items)
    warm_items = warm_items if models.content else np.arange(0)
    for fold_ratings, is_cold, queries in build_folds(ratings, item_keys, shape, warm_items):
        fold_models = FeatureModels.fit(fold_ratings, models.content, item_keys, shape, is_cold)
        extractor = FeatureExtractor(fold_models)
        for query_type, query_groups in validation_sets:
            if query_type in queries:
                query_groups.append((extractor, queries[query_type]))
    return validation_sets


def fit_ranker(validation_set: ValidationSet, ratings: Ratings, has_index: bool) -> Ranker:
    """Fit the retrieval head, the reranker, the boost of new items and the preference head.

    Args:
        validation_set: The queries to fit on. With none, the heads keep their prior means.
        ratings: The whole log.
        has_index: Whether the item index's features apply.
    """
    query_type, has_dislikes = validation_set.query_type, bool((ratings.opinions < 0).any())
    retrieval_prior, preference_prior = build_priors(
        query_type, int(ratings.liked.sum()), has_index
    )
    if not validation_set.query_groups:
        return Ranker(retrieval_prior.mean, preference_prior.mean if has_dislikes else None)
    names = validation_set.list_feature_names()
    examples = validation_set.build_head_examples(names, retrieval_prior.mean)
    retrieval = retrieval_prior.fit_weights(names, build_retrieval_loss(examples), examples.users)
    ranker = Ranker(retrieval, None)
    if query_type != "stranger":
        if len(np.unique(examples.users)) >= hp.RERANKER_MIN_USER_COUNT:
            candidates = validation_set.build_reranker_examples(names, ranker.retrieval)
            ranker = replace(ranker, reranker=Reranker.fit(names, candidates))
        if has_index:
            ranker = replace(ranker, new_item_boost=_fit_new_item_boost(validation_set, ranker))
    if has_dislikes:
        preference = preference_prior.fit_weights(
            names, build_preference_loss(examples), examples.users[examples.has_pairs]
        )
        ranker = replace(ranker, preference=preference)
    return ranker


def derive_visit_ranker(newcomer: Ranker) -> Ranker:
    """Adapt `newcomer`, the ranker of a few likes, to visits, for a log whose times show none."""
    weights = newcomer.retrieval | hp.PAST_WEIGHTS
    weights["popularity"] *= hp.VISIT_POPULARITY_FACTOR
    for name in ("retrieval_personal", "words"):
        weights[name] += hp.VISIT_TEXT_OFFSET
    return replace(newcomer, retrieval=weights)


def _fit_new_item_boost(validation_set: ValidationSet, ranker: Ranker) -> float:
    """Return the offset at which new items' share of the top 10 equals their share of the targets.

    Less is known about new items, so the most probable items are nearly always old ones. Without
    an offset they would get no impressions, and so never get events.
    """
    gaps, target_shares, length = [], [], hp.BOOST_LIST_LENGTH
    for queries, features in validation_set.map_blocks(lambda *block: block, hp.BOOST_QUERY_COUNT):
        new_items, histories = features.new_items, [query.history for query in queries]
        for query, scores in zip(queries, ranker.score(features, histories), strict=True):
            scores[query.history.items] = MASKED_SCORE
            new, old = np.sort(scores[new_items]), np.sort(np.delete(scores, new_items))
            if min(len(new), len(old)) >= length:
                # The n-th best new item enters the list by passing the n-th last old item in it.
                gaps.append(old[-length:] - new[::-1][:length])
                target_shares.append(np.isin(query.targets.likes, new_items).mean())
    return float(np.clip(np.quantile(gaps, np.mean(target_shares)), 0, hp.MAX_BOOST)) if gaps else 0


def _concatenate_rows[T: (HeadExamples, RerankerExamples)](blocks: list[T]) -> T:
    return type(blocks[0])(*map(np.concatenate, zip(*blocks, strict=True)))
