"""From a request to its response."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dayzero.data.arrays import Bools, Floats
from dayzero.data.catalogue import Catalogue
from dayzero.data.ratings import History, Ratings
from dayzero.engine.bulk import rank_in_blocks
from dayzero.engine.default_steps import select_request_steps
from dayzero.engine.explanations import explain_lists
from dayzero.engine.filtering import find_barred_items, select_allowed_items
from dayzero.engine.fixed_scores import FixedScores, build_trending_model
from dayzero.engine.query import RankingQuery
from dayzero.engine.request import (
    ANONYMOUS_USER_ID,
    DEFAULT_K,
    BaseScenario,
    RecommendationRequest,
    to_strings,
)
from dayzero.engine.response import OutputColumns, RecommendationResponse
from dayzero.engine.rule_resolution import check_pins, resolve_rules
from dayzero.engine.scenario_validation import validate_scenario
from dayzero.engine.scenarios import apply_scenario
from dayzero.engine.search import build_search_model
from dayzero.engine.starters import build_starters_model
from dayzero.errors import InputError
from dayzero.postprocess.base import RankedItems
from dayzero.readers.columns import ColumnNames
from dayzero.retrieval.conditions import ConditionMatcher
from dayzero.retrieval.filters import ItemId, ItemReference, resolve_item_ids
from dayzero.scorers.base import Model
from dayzero.scorers.fitting import FittedScorer

# Returns the stored history of each user id, which is empty for an unknown user.
type HistoryReader = Callable[[Sequence[str]], Sequence[History]]
# Returns each item's score under the base scenario `trending` or `new`.
type ItemScoreReader = Callable[[BaseScenario], Floats]


class _Plan(NamedTuple):
    """A request that has been resolved against the catalogue, and is ready to rank."""

    model: Model
    catalogue: Catalogue
    query: RankingQuery
    columns: OutputColumns
    explain: bool
    notes: list[str]
    rules_key: Hashable  # equal for plans whose queries have equal rules


@dataclass(frozen=True, eq=False)
class Engine:
    """Serves requests from one immutable state of a recommender. It costs nothing to create.

    Args:
        catalogue: The items.
        available: A mask of the items that may be listed.
        get_fitted: Returns the model. It may have to fit it, so a request is validated first.
        get_ratings: Returns the ratings, from which starters are selected.
        read_histories: The source of stored histories.
        column_names: The caller's names for the columns of a table of candidates.
        score_items: The source of the scores of `trending` and `new`.
    """

    catalogue: Catalogue
    available: Bools
    get_fitted: Callable[[], FittedScorer]
    get_ratings: Callable[[], Ratings | None]
    read_histories: HistoryReader
    column_names: ColumnNames
    score_items: ItemScoreReader

    def recommend(self, request: RecommendationRequest) -> RecommendationResponse:
        """Return the lists of `request`, or raise `InputError`."""
        plan = self._create_plan(request)
        return _build_response(plan, rank_in_blocks(plan.model, plan.catalogue, plan.query))

    @staticmethod
    def recommend_batch(
        jobs: Sequence[tuple[Engine, RecommendationRequest]],
    ) -> list[RecommendationResponse | InputError]:
        """Return the response or the error of each of `jobs`, scoring compatible ones together."""
        results: dict[int, RecommendationResponse | InputError] = {}
        batches: dict[Hashable, dict[int, _Plan]] = {}
        for index, (engine, request) in enumerate(jobs):
            try:
                plan = engine._create_plan(request)
            except InputError as error:
                results[index] = error
            else:
                batches.setdefault(_get_batch_key(plan) or index, {})[index] = plan
        for plans in batches.values():
            try:
                results.update(zip(plans, _execute_plans(list(plans.values())), strict=True))
            except InputError as error:
                results.update(dict.fromkeys(plans, error))
        return [results[index] for index in range(len(jobs))]

    def _create_plan(self, request: RecommendationRequest) -> _Plan:
        request = apply_scenario(request, {})  # unless the caller has applied a stored one
        try:
            return self._resolve_request(request)
        except InputError:  # The catalogue may have changed since a scenario was saved.
            for name, scenario in request.applied_scenarios.items():
                validate_scenario(name, scenario, self.catalogue, check_ids=False)
            raise

    def _resolve_request(self, request: RecommendationRequest) -> _Plan:
        options, notes = request.options, list[str]()
        visit = self._build_visit(request)
        histories = self._build_histories(request, visit, notes)
        viewed_items = visit.likes.tolist()
        matcher = ConditionMatcher(self.catalogue, viewed_items)
        conditions = to_strings(options.where)
        variants = matcher.match_variants(conditions) if conditions else None
        columns = OutputColumns.from_options(self.catalogue, to_strings(options.show), variants)
        allowed, candidates = select_allowed_items(
            request, self.catalogue, histories, self.column_names, notes
        )
        allowed &= self.available
        if variants is not None:
            allowed &= self.catalogue.variants.reduce_to_products(variants)
        seen = [find_barred_items(request, self.catalogue, history) for history in histories]
        if request.base in ("similar", "cart") or request.list_type == "similar":
            allowed[visit.items] = False  # whatever `repeats` says
        check_pins(request, self.catalogue, notes)
        consumed = None
        if is_item_based := self._is_item_based(request, visit, histories):
            consumed = [history.barred(False) for history in histories]
            histories = [replace(visit, user_id=history.user_id) for history in histories]
        query = RankingQuery(
            histories,
            request.k or DEFAULT_K,
            allowed,
            candidates,
            seen,
            by_group=request.base != "buy_again",
            fame=options.fame or 0,
            variety=options.variety or 0,
            similar=is_item_based,
            rules=resolve_rules(rules := request.rules, self.catalogue, matcher),
            offset=options.offset or 0,
            steps=select_request_steps(request, self.get_fitted()),
            consumed=consumed,
        )
        model = self._select_model(request, query)
        boost_key = (rules.boost, *viewed_items) if rules.boost else ()
        rules_key = query.rules and (rules.pin, boost_key, *rules.max_per.items())
        return _Plan(model, self.catalogue, query, columns, bool(options.explain), notes, rules_key)

    def _is_item_based(
        self, request: RecommendationRequest, visit: History, histories: Sequence[History]
    ) -> bool:
        """Return whether the likes of `visit` alone rank the items, as on a product's page."""
        if request.base != "cart" or not request.likes:
            return request.base == "similar"
        has_past = any(len(history.items) > len(visit.items) for history in histories)
        return not (has_past and self.get_fitted().model.knows_visits)

    def _build_visit(self, request: RecommendationRequest) -> History:
        likes, dislikes = self._find_items(request.likes), self._find_items(request.dislikes)
        if conflicts := set(likes) & set(dislikes):
            raise InputError(
                f"{self.catalogue.format_label(conflicts.pop())} is both liked and disliked."
            )
        return History.of(likes, dislikes, ANONYMOUS_USER_ID)

    def _build_histories(
        self, request: RecommendationRequest, visit: History, notes: list[str]
    ) -> Sequence[History]:
        """Return each user's stored events, followed by `visit`."""
        histories = request.histories
        if request.user_ids is not None and request.list_type != "recommend":
            return [replace(visit, user_id=user_id) for user_id in request.user_ids]
        if request.user_ids is not None:
            histories = self.read_histories(request.user_ids)
            if unknown_ids := [history.user_id for history in histories if not len(history.items)]:
                notes.append(
                    f"The user {unknown_ids[0]!r} is unknown, and gets a newcomer's list. "
                    f"Unknown users: {len(unknown_ids)}."
                )
        if histories is None:
            return [visit]
        return [past.followed_by(visit) for past in histories] if len(visit.items) else histories

    def _find_items(self, references: Sequence[ItemReference]) -> list[int]:
        """Return the distinct items of `references`. An unknown or ambiguous one is an error."""
        items = []
        for reference in references:
            if isinstance(reference, ItemId):
                items += resolve_item_ids(self.catalogue, [reference.text])
            else:
                items.append(self.catalogue.resolve_item(reference))
        return list(dict.fromkeys(items))

    def _select_model(self, request: RecommendationRequest, query: RankingQuery) -> Model:
        fitted = self.get_fitted()
        if request.list_type == "search":
            return build_search_model(fitted, request.text)
        if request.list_type == "starters":
            return build_starters_model(fitted, self.catalogue, self.get_ratings(), query)
        if request.base == "trending":
            return build_trending_model(fitted.model, self.catalogue, self.score_items("trending"))
        if request.base == "new":
            return FixedScores(self.score_items("new"), fitted.model)
        if request.options.repeats and not query.similar:
            return fitted.model.with_repeats()
        return fitted.model


def _get_batch_key(plan: _Plan) -> Hashable:
    """Return what plans must share to be scored together, or None for one that must run alone."""
    query = plan.query
    if len(query.histories) != 1 or query.candidates is not None:
        return None
    # `auto` treats a call to `similar_to` as carts only if every history in it is one.
    is_cart = query.similar and len(query.histories[0].likes) > 1
    options = query.k, query.offset, query.fame, query.variety, query.similar, is_cart
    return plan.model, plan.catalogue, plan.rules_key, options, query.steps


def _execute_plans(plans: list[_Plan]) -> list[RecommendationResponse]:
    first, queries = plans[0], [plan.query for plan in plans]
    if len(plans) == 1:
        return [_build_response(first, rank_in_blocks(first.model, first.catalogue, first.query))]
    combined = replace(
        first.query,
        histories=[history for query in queries for history in query.histories],
        allowed=np.array([query.allowed for query in queries]),
        seen=[seen for query in queries for seen in query.seen or ()],
        consumed=[items for query in queries for items in query.consumed or ()] or None,
    )
    lists = rank_in_blocks(first.model, first.catalogue, combined)
    offsets = np.searchsorted(lists.user, np.arange(len(plans) + 1)).tolist()
    lists = lists._replace(user=np.zeros_like(lists.user))
    spans = (slice(start, stop) for start, stop in pairwise(offsets))
    return [
        _build_response(plan, RankedItems._make(column[span] for column in lists))
        for plan, span in zip(plans, spans, strict=True)
    ]


def _build_response(plan: _Plan, lists: RankedItems) -> RecommendationResponse:
    histories, notes = plan.query.histories, list(plan.notes)
    if empty_count := len(histories) - np.count_nonzero(lists.rank == plan.query.offset + 1):
        notes.append(f"No item is left to recommend to {empty_count} of {len(histories)} users.")
    explanations = None
    if plan.explain:
        explanations = explain_lists(plan.model, plan.catalogue, lists, histories)
    user_ids = [history.user_id for history in histories]
    return RecommendationResponse(user_ids, lists, plan.columns, explanations, notes)
