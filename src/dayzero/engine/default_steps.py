"""The post-processing that needs no rule: which steps a request gets, and their inputs.

Only `auto` and `index` get them. Any other scorer's lists are exactly its ranking.
"""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from dayzero.data.arrays import Bools, Ints
from dayzero.data.catalogue import Catalogue
from dayzero.data.ratings import History
from dayzero.data.visits import find_visit
from dayzero.engine.query import ListSteps, RankingQuery
from dayzero.engine.request import ANONYMOUS_USER_ID, RecommendationRequest
from dayzero.postprocess.base import ListSource
from dayzero.postprocess.coverage import cover_interests
from dayzero.postprocess.near_duplicates import separate_near_duplicates
from dayzero.postprocess.series import offer_next_volumes
from dayzero.retrieval.precomputed import PrecomputedRetriever
from dayzero.scorers.base import Scorer
from dayzero.scorers.content.index import IndexModel
from dayzero.scorers.fitting import FittedScorer
from dayzero.scorers.registry import get_scorer_name

_SCORER_NAMES = ("auto", "index")
_PERSONAL_BASES = ("for_you", "similar", "cart")
_NO_ITEMS = np.arange(0)


def select_model_steps(fitted: FittedScorer) -> ListSteps:
    """Return the steps for every whole-catalogue list of the model in `fitted`."""
    if not _has_steps(type(fitted.scorer)):
        return ListSteps.NONE
    model = fitted.model.model if isinstance(fitted.model, PrecomputedRetriever) else fitted.model
    # A model that learned from events knows when a history's last interest does predict the rest.
    is_day_zero = isinstance(model, IndexModel)
    return ListSteps.NEAR_DUPLICATES | (ListSteps.INTERESTS if is_day_zero else ListSteps.NONE)


def select_request_steps(request: RecommendationRequest, fitted: FittedScorer) -> ListSteps:
    """Return the steps for `request`, whose scenario is applied, to the model in `fitted`."""
    steps = select_model_steps(fitted)
    is_personal = request.base in _PERSONAL_BASES and request.list_type in ("recommend", "similar")
    if not (steps and is_personal) or _has_candidates(request):
        return ListSteps.NONE
    is_anonymous = request.user_ids is None and request.histories is None
    if is_anonymous and request.base == "for_you" and len(request.likes) > 1:
        # These likes state a taste, and another colour of one of them often suits it.
        return steps | ListSteps.SERIES | ListSteps.INTERESTS
    return steps | ListSteps.SERIES | ListSteps.VARIANTS


@cache
def _has_steps(scorer_class: type[Scorer]) -> bool:
    return get_scorer_name(scorer_class) in _SCORER_NAMES


def _has_candidates(request: RecommendationRequest) -> bool:
    return request.options.candidates is not None or any(
        scenario.candidates is not None for scenario in request.applied_scenarios.values()
    )


def add_series_step(
    source: ListSource, catalogue: Catalogue, query: RankingQuery, eligible: Bools
) -> ListSource:
    """Return `source` followed by the series step, if `query` has it and `catalogue` has series.

    `eligible` is the [users, items] mask of the filters.
    """
    if ListSteps.SERIES not in query.steps or not (table := catalogue.series.table):
        return source
    read_items = query.consumed or [history.barred(False) for history in query.histories]
    return partial(offer_next_volumes, source, table, read_items, eligible)


def add_coverage_steps(source: ListSource, catalogue: Catalogue, query: RankingQuery) -> ListSource:
    """Return `source` followed by those steps of `query` that compare the titles of `catalogue`."""
    if not (steps := query.steps) & ~ListSteps.SERIES:
        return source
    likes = [history.likes for history in query.histories]
    like_counts = np.array(list(map(len, likes)))
    if ListSteps.NEAR_DUPLICATES in steps and not like_counts.all():
        source = partial(separate_near_duplicates, source, catalogue, like_counts == 0)
    has_interests = ListSteps.INTERESTS in steps and like_counts.max() > 1
    no_items: Sequence[Ints] = [_NO_ITEMS] * len(likes)
    carts = no_items
    if ListSteps.VARIANTS in steps:
        carts = likes if query.similar else list(map(_find_cart, query.histories))
    if has_interests or any(map(len, carts)):
        return partial(
            cover_interests, source, catalogue, likes if has_interests else no_items, carts
        )
    return source


def _find_cart(history: History) -> Ints:
    """Return the likes of the current visit, so that recent views count as a cart does."""
    if history.user_id == ANONYMOUS_USER_ID and history.flags is None:
        return history.likes
    return history.items[find_visit(history) & (history.opinions > 0)]
