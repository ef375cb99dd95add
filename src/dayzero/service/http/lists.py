"""Passes each request body to the engine. No step that reads or scores runs on the event loop."""

import asyncio
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from dayzero.data.arrays import Floats
from dayzero.data.ratings import History
from dayzero.engine.engine import Engine
from dayzero.engine.request import (
    BaseScenario,
    ListOptions,
    ListType,
    RecommendationRequest,
    to_list,
    to_strings,
)
from dayzero.engine.response import Records
from dayzero.engine.scenarios import apply_scenario, get_scenario_name
from dayzero.errors import InputError
from dayzero.recommending.engine_inputs import create_engine
from dayzero.retrieval.conditions import is_relative_to_now
from dayzero.retrieval.filters import ItemId
from dayzero.service.http.batching import RequestBatcher
from dayzero.service.http.schemas.lists import ListBody, RecommendBody, SearchBody, SimilarBody
from dayzero.service.http.store_queue import StoreQueue
from dayzero.service.live_scores import LiveScores
from dayzero.service.replica import ServingState
from dayzero.service.store.errors import StoreUnavailableError

_OPTION_NAMES = (
    *("scenario", "offset", "where", "max_per", "show"),
    *("fame", "variety", "repeats", "explain"),
)
_LIST_TYPES: dict[type[ListBody], ListType] = {
    RecommendBody: "recommend",
    SimilarBody: "similar",
    SearchBody: "search",
    ListBody: "starters",
}
_READER_THREAD_COUNT = 4
_RELATIVE_TIME_CACHE_SECONDS = 1
_MAX_BATCHED_OFFSET = 1000


class ListHandlers:
    """Each handler returns the list that the serving `state` has for a request's `body`."""

    def __init__(self) -> None:
        self._batcher = RequestBatcher(_process_batch)
        self._readers = StoreQueue(_READER_THREAD_COUNT)
        self._live_scores, self._score_reader = LiveScores(), StoreQueue()

    async def recommend(self, state: ServingState, body: RecommendBody) -> Records:
        return await self._serve(state, resolve_request(state, body))

    async def find_similar(self, state: ServingState, body: SimilarBody) -> Records:
        return await self._serve(state, resolve_request(state, body))

    async def search(self, state: ServingState, body: SearchBody) -> Records:
        return await self._serve(state, resolve_request(state, body))

    async def select_starters(self, state: ServingState, body: ListBody) -> Records:
        return await self._serve(state, resolve_request(state, body))

    async def _serve(self, state: ServingState, request: RecommendationRequest) -> Records:
        snapshot, index = state.snapshot, state.histories
        # The store is read ahead, so that the scoring thread never waits for it.
        prefetched: dict[str, History] = {}
        for user_id in request.user_ids or () if request.list_type == "recommend" else ():
            if index.get_version(user_id):
                history = await self._readers.run(index.read_history, user_id, snapshot.data)
                prefetched[user_id] = history

        def read_histories(user_ids: Sequence[str]) -> list[History]:
            histories = (prefetched.get(x) or index.get_logged_history(x) for x in user_ids)
            # An empty history may lack its id, by which rotation finds the user.
            return [
                history if history.user_id else replace(history, user_id=user_id)
                for user_id, history in zip(user_ids, histories, strict=True)
            ]

        if request.rotate and request.user_ids:
            with suppress(StoreUnavailableError):  # A list that repeats itself is better than none.
                request = await self._readers.run(_add_ignored_counts, state, request)
        item_scores = await self._read_item_scores(state, request.base)
        engine = create_engine(
            snapshot.data, lambda: snapshot.fitted, read_histories, item_scores.__getitem__
        )
        if snapshot.fitted.scorer.costly or _is_slow(request):
            return await asyncio.to_thread(lambda: engine.recommend(request).to_records())
        return await self._batcher.submit((engine, request))

    async def _read_item_scores(
        self, state: ServingState, base: BaseScenario | None
    ) -> dict[BaseScenario, Floats]:
        if base != "trending" and base != "new":
            return {}
        if (scores := self._live_scores.find_scores(state, base)) is None:
            scores = await self._score_reader.run(self._live_scores.read_scores, state, base)
        return {base: scores}


def get_cache_seconds(state: ServingState, body: ListBody) -> float:
    """Return how long the list for `body` is valid while `state` and its user's history stay."""
    if not (body.scenario or body.where or body.boost or state.config.scenarios):
        return math.inf
    request = resolve_request(state, body)
    if request.base == "trending" or (request.rotate and body.user_id):
        return 0
    conditions = to_strings(request.options.where)
    conditions += (condition for boost in request.rules.boost for condition in boost.where)
    return _RELATIVE_TIME_CACHE_SECONDS if any(map(is_relative_to_now, conditions)) else math.inf


def resolve_request(state: ServingState, body: ListBody) -> RecommendationRequest:
    """Return the request of `body`, with the scenarios of `state` applied."""
    fields = vars(body)
    options = ListOptions(
        exclude=list(map(ItemId, body.exclude)),
        candidates=None if body.candidates is None else list(map(ItemId, body.candidates)),
        pin=list(map(vars, body.pin)),
        boost=list(map(vars, body.boost)),
        **{name: fields[name] for name in _OPTION_NAMES if name in fields},
    )
    request = RecommendationRequest(
        list_type=_LIST_TYPES[type(body)],
        k=body.k,
        user_ids=[state.histories.resolve_user_id(body.user_id)] if body.user_id else None,
        likes=[*map(ItemId, fields.get("items", ())), *fields.get("titles", ())],
        dislikes=list(map(ItemId, fields.get("dislikes", ()))),
        text=fields.get("text", ""),
        options=options,
    )
    return apply_scenario(request, state.config.parsed_scenarios)


def _add_ignored_counts(
    state: ServingState, request: RecommendationRequest
) -> RecommendationRequest:
    assert request.rotate and request.user_ids
    user_id, since = request.user_ids[0], request.rotate.compute_start_time()
    options = request.options
    name = get_scenario_name(options.scenario, request.list_type, state.config.parsed_scenarios)
    counts = state.impressions.count_ignored(user_id, since, name if options.offset else None)
    return replace(request, ignored_counts={user_id: counts})


def _is_slow(request: RecommendationRequest) -> bool:
    """Return whether `request` could delay a batch, as the lookup of a title can."""
    options = request.options
    return (
        request.list_type in ("search", "starters")
        or bool(options.explain or options.variety)
        or (options.offset or 0) > _MAX_BATCHED_OFFSET
        or any(isinstance(like, str) for like in request.likes)
        or any(" " in str(reference) for reference in to_list(options.exclude))
    )


def _process_batch(
    jobs: Sequence[tuple[Engine, RecommendationRequest]],
) -> list[Records | Exception]:
    return [
        result if isinstance(result, InputError) else result.to_records()
        for result in Engine.recommend_batch(jobs)
    ]
