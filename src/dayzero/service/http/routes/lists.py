"""The endpoints that return a list, for a visitor or as the owner's preview."""

import time
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic_core import to_json

from dayzero.engine.request import ListType
from dayzero.service.http.lists import ListHandlers
from dayzero.service.http.openapi import BODY_ERRORS, describe_errors
from dayzero.service.http.response_cache import CacheEntry, ResponseCache, get_version
from dayzero.service.http.schemas.lists import (
    ListBody,
    ListResponse,
    RecommendBody,
    SearchBody,
    SimilarBody,
)
from dayzero.service.http.schemas.measurement import LoggedListResponse
from dayzero.service.http.served_lists import ListHandler, compute_records, compute_served_list

_ERRORS = describe_errors(*BODY_ERRORS, 503)
_LIST_ROUTE: dict[str, Any] = {"response_model": LoggedListResponse, "tags": ["lists"]}
_PREVIEW_ROUTE: dict[str, Any] = {"response_model": ListResponse, "tags": ["previews"]}
_EMPTY_RECOMMEND_BODY = RecommendBody.model_validate({})
_EMPTY_LIST_BODY = ListBody.model_validate({})


def create_router(cache: ResponseCache) -> APIRouter:
    """Return the routes of lists, whose responses go into `cache`."""
    router, handlers, replica = APIRouter(responses=_ERRORS), ListHandlers(), cache.replica

    async def serve_list(
        list_type: ListType, handler: ListHandler, request: Request, body: ListBody
    ) -> Response:
        state = replica.state
        version = get_version(state, body.user_id)
        served = await compute_served_list(state, list_type, handler, body)
        if served.cache_seconds:
            expires_at = time.monotonic() + served.cache_seconds
            entry = CacheEntry(served, version, body.user_id, expires_at, request.scope["route"])
            cache.put((request.scope["path"], await request.body()), entry)
        return served.log_and_respond(state)

    async def preview_list(handler: ListHandler, body: ListBody) -> Response:
        response = {"items": await compute_records(replica.state, handler, body)}
        return Response(to_json(response, inf_nan_mode="null"), media_type="application/json")

    @router.post("/recommend", **_LIST_ROUTE)
    async def recommend(request: Request, body: RecommendBody = _EMPTY_RECOMMEND_BODY) -> Response:
        """The best items for a user, a cart, both, or an anonymous visitor."""
        return await serve_list("recommend", handlers.recommend, request, body)

    @router.post("/similar", **_LIST_ROUTE)
    async def find_similar(request: Request, body: SimilarBody) -> Response:
        """The items most like one item, or several such as a cart."""
        return await serve_list("similar", handlers.find_similar, request, body)

    @router.post("/search", **_LIST_ROUTE)
    async def search(request: Request, body: SearchBody) -> Response:
        """The items that best fit free text."""
        return await serve_list("search", handlers.search, request, body)

    @router.post("/starters", **_LIST_ROUTE)
    async def select_starters(request: Request, body: ListBody = _EMPTY_LIST_BODY) -> Response:
        """The items to ask a new user about."""
        return await serve_list("starters", handlers.select_starters, request, body)

    @router.post("/preview/recommend", **_PREVIEW_ROUTE)
    async def preview_recommend(body: RecommendBody = _EMPTY_RECOMMEND_BODY) -> Response:
        """The list of POST /recommend, with no impression and outside any experiment."""
        return await preview_list(handlers.recommend, body)

    @router.post("/preview/similar", **_PREVIEW_ROUTE)
    async def preview_similar(body: SimilarBody) -> Response:
        """The list of POST /similar, with no impression and outside any experiment."""
        return await preview_list(handlers.find_similar, body)

    @router.post("/preview/search", **_PREVIEW_ROUTE)
    async def preview_search(body: SearchBody) -> Response:
        """The list of POST /search, with no impression and outside any experiment."""
        return await preview_list(handlers.search, body)

    @router.post("/preview/starters", **_PREVIEW_ROUTE)
    async def preview_starters(body: ListBody = _EMPTY_LIST_BODY) -> Response:
        """The list of POST /starters, with no impression and outside any experiment."""
        return await preview_list(handlers.select_starters, body)

    return router
