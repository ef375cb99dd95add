"""Retrieve, rank and post-process one block of users, in the same way for every scorer."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from dayzero.data.arrays import Bools, Floats, Keys, enumerate_within_groups, mix_hashes
from dayzero.data.catalogue import Catalogue
from dayzero.data.ratings import History
from dayzero.engine.default_steps import add_coverage_steps, add_series_step
from dayzero.engine.query import RankingQuery
from dayzero.postprocess.base import ListSource, RankedItems
from dayzero.postprocess.boosts import apply_boosts
from dayzero.postprocess.caps import apply_caps
from dayzero.postprocess.fame import PopularityBoost
from dayzero.postprocess.groups import deduplicate_groups
from dayzero.postprocess.pins import insert_pins
from dayzero.postprocess.variety import diversify
from dayzero.retrieval.base import Candidates
from dayzero.retrieval.exhaustive import ExhaustiveRetriever
from dayzero.retrieval.filters import build_eligibility_mask, flatten_rows
from dayzero.retrieval.precomputed import PrecomputedRetriever
from dayzero.scorers.base import Model

_PRUNING_FACTOR = 20  # times k. More candidates than that take longer to sort than to prune.


class SimilarItems(Model, type_id="similar_items"):
    """Scores items by their similarity under `model` to a history's likes."""

    model: Model

    def score(self, histories: Sequence[History]) -> Floats:
        return self.model.similar_to(histories)

    @property
    def scores_depend_on_eligible(self) -> bool:
        return self.model.scores_depend_on_eligible

    def shortlist(self, histories: Sequence[History], eligible: Bools, k: int) -> Floats:
        return self.model.shortlist_similar(histories, eligible)

    def popularity(self) -> Floats:
        return self.model.popularity()


def rank_block(model: Model, catalogue: Catalogue, query: RankingQuery) -> RankedItems:
    """Return the lists of `model` for `query`, over the items of `catalogue`.

    This holds [users, items] in memory. `rank_in_blocks` takes any number of users.
    """
    keys, groups = catalogue.keys, catalogue.groups if query.by_group else None
    seen = query.seen or [history.items for history in query.histories]
    eligible = build_eligibility_mask(len(keys), seen, query.allowed, query.candidates, groups)
    scoring_model = _select_scoring_model(model, query)
    retrieve = _create_retrieval(scoring_model)
    salts, (rows, seen_items) = np.zeros(len(seen), np.uint64), flatten_rows(seen)
    np.add.at(salts, rows, keys[seen_items])

    def rank_top_k(k: int) -> RankedItems:
        k = min(k, len(keys))
        return sort_candidates(retrieve(query.histories, eligible, k), k, keys, salts)

    source: ListSource = add_series_step(rank_top_k, catalogue, query, eligible)
    rules = query.rules
    # A boost or a cap may favour another item of a group, so `apply_caps` then selects it.
    if groups is not None and not (rules and (rules.caps or rules.log_factors is not None)):
        source = partial(deduplicate_groups, source, groups)
    source = add_coverage_steps(source, catalogue, query)
    if rules and rules.log_factors is not None:
        source = partial(apply_boosts, source, scoring_model, rules.log_factors)
    if rules and (rules.caps or len(rules.pinned_items) or groups is not None):
        source = partial(apply_caps, source, rules.caps, groups, eligible, rules.pinned_items)
    if query.variety:
        source = partial(diversify, source, model, query.variety)
    if rules and len(rules.pinned_items):
        source = partial(insert_pins, source, rules.pinned_items, rules.pin_ranks, eligible)
    lists = source(min(query.offset + query.k, len(keys)))
    if query.offset:
        return RankedItems._make(column[lists.rank > query.offset] for column in lists)
    return lists


def _select_scoring_model(model: Model, query: RankingQuery) -> Model:
    if query.similar and model.knows_similarity:
        model = SimilarItems(model)
    return PopularityBoost(model, query.fame) if query.fame else model


def _create_retrieval(model: Model) -> Callable[[Sequence[History], Bools, int], Candidates]:
    if isinstance(model, PrecomputedRetriever):
        return partial(model.retrieve, live=ExhaustiveRetriever(model.model))
    return ExhaustiveRetriever(model).retrieve


def sort_candidates(candidates: Candidates, k: int, keys: Keys, salts: Keys) -> RankedItems:
    """Return each user's `k` best `candidates`.

    Equal scores are ordered by a hash of the item's entry in `keys` and the user's in `salts`. So
    no position, id or order of rows is favoured, and the same history always gets the same list.
    """
    rows, items, scores = candidates
    tie_breakers, counts = mix_hashes(keys[items], salts[rows]), np.bincount(rows)
    if len(large_rows := np.flatnonzero(counts > _PRUNING_FACTOR * k)):
        # Of the many that tie at a row's lowest score, only the first k can be listed.
        mask, starts = np.ones(len(rows), bool), counts.cumsum() - counts
        for row in large_rows:
            span = slice(starts[row], starts[row] + counts[row])
            if (is_tied := scores[span] == scores[span].min()).sum() > k:
                threshold = np.partition(tie_breakers[span][is_tied], k)[k]
                mask[span] = ~is_tied | (tie_breakers[span] <= threshold)
        rows, items, scores = rows[mask], items[mask], scores[mask]
        tie_breakers = tie_breakers[mask]
    order = np.lexsort((tie_breakers, -scores, rows))
    ranks = enumerate_within_groups(rows[order]) + 1
    order = order[ranks <= k]
    return RankedItems(rows[order], ranks[ranks <= k], items[order], scores[order].astype(float))
