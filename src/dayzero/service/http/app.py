"""The application: its routers, middleware and background tasks."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.routing import compile_path

from dayzero import __version__
from dayzero.errors import InputError
from dayzero.service.follower import StoreFollower
from dayzero.service.http import openapi, pages
from dayzero.service.http.auth import AuthMiddleware
from dayzero.service.http.metrics import Metrics, TimingMiddleware
from dayzero.service.http.openapi import describe_errors
from dayzero.service.http.response_cache import ResponseCache, ResponseCacheMiddleware
from dayzero.service.http.routes import (
    events,
    experiments,
    items,
    lists,
    operations,
    reports,
    scenarios,
    users,
)
from dayzero.service.http.schemas.errors import format_validation_error
from dayzero.service.measurement.writer import MeasurementWriter
from dayzero.service.replica import Replica
from dayzero.service.store.errors import ConflictError, StoreUnavailableError
from dayzero.service.store.refit_history import RefitRecord
from dayzero.service.training.scheduler import RefitScheduler


def create_app(replica: Replica, api_key: str | None, auto_refit: bool) -> FastAPI:
    """Return the ASGI application of `replica`.

    Args:
        replica: The state to serve and to write through.
        api_key: The key that callers must send, or None on loopback.
        auto_refit: Refit as the data grows, and not only on POST /refit.
    """
    scheduler, follower = RefitScheduler(replica), StoreFollower(replica)
    cache, metrics = ResponseCache(replica), Metrics(replica)
    writer = MeasurementWriter(replica)

    def record_refit(record: RefitRecord) -> None:
        metrics.refits.labels(record.outcome).inc()
        writer.record_refit(record)

    scheduler.on_refit = record_refit

    @asynccontextmanager
    async def run_background_tasks(_: FastAPI) -> AsyncIterator[None]:
        follower.start()
        writer.start()
        task = asyncio.create_task(scheduler.run()) if auto_refit else None
        yield
        follower.stop()
        if task:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task
        await asyncio.to_thread(writer.stop)

    # FastAPI's own pages of docs load their scripts from another site.
    app = FastAPI(
        title="dayzero",
        version=__version__,
        lifespan=run_background_tasks,
        docs=None,
        responses=describe_errors(401, 403),
    )
    app.include_router(lists.create_router(cache))
    app.include_router(events.create_router(replica, metrics))
    app.include_router(scenarios.create_router(replica))
    app.include_router(items.create_router(replica))
    app.include_router(users.create_router(replica))
    app.include_router(experiments.create_router(replica, writer))
    app.include_router(reports.create_router(replica, writer, scheduler))
    app.include_router(operations.create_router(replica, scheduler, metrics))
    pages.add_routes(app)
    openapi.extend_description(app, is_required=bool(api_key))
    for error_type in (InputError, RequestValidationError):
        app.add_exception_handler(error_type, _handle_error)
    app.add_exception_handler(405, _handle_wrong_method)
    app.add_middleware(ResponseCacheMiddleware, cache=cache)
    app.add_middleware(AuthMiddleware, api_key=api_key)
    app.add_middleware(TimingMiddleware, metrics=metrics)
    return app


async def _handle_wrong_method(request: Request, error: Exception) -> Response:
    """Starlette's `Allow` has only the methods of the first route that matches the path."""
    assert isinstance(error, HTTPException)
    headers = error.headers
    for template, operations_by_method in request.app.openapi()["paths"].items():
        if compile_path(template)[0].match(request.scope["path"]):
            headers = {"Allow": ", ".join(sorted(operations_by_method)).upper()}
    return JSONResponse({"detail": error.detail}, 405, headers)


async def _handle_error(_: Request, error: Exception) -> Response:
    status, detail, headers = 422, str(error) if isinstance(error, InputError) else "", None
    if isinstance(error, RequestValidationError):
        detail = format_validation_error(error.errors())
    elif isinstance(error, StoreUnavailableError):
        status, headers = 503, {"Retry-After": "1"}
    elif isinstance(error, ConflictError):
        status = 409
    # As ASCII, since the cause may quote text that is not valid Unicode.
    return Response(json.dumps({"detail": detail}), status, headers, "application/json")
