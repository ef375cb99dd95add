"""The endpoint that stores events."""

from typing import Annotated

from fastapi import APIRouter, Body

from dayzero.service.http.metrics import Metrics
from dayzero.service.http.openapi import BODY_ERRORS, describe_errors
from dayzero.service.http.schemas.events import MAX_EVENTS, Event, EventsResponse
from dayzero.service.http.store_queue import StoreQueue
from dayzero.service.replica import Replica


def create_router(replica: Replica, metrics: Metrics) -> APIRouter:
    """Return the route that writes events through `replica`, and counts them in `metrics`."""
    router = APIRouter(tags=["events"])
    event_queue = StoreQueue(2)  # One batch is parsed while another reaches the disk.

    @router.post("/events", responses=describe_errors(*BODY_ERRORS, 503))
    async def add_events(
        events: Annotated[list[Event], Body(max_length=MAX_EVENTS)],
    ) -> EventsResponse:
        """Store a list of events, whole or not at all. They count in the very next response."""
        counts = await event_queue.run(replica.add_events, events)
        metrics.events.inc(counts.stored)
        return EventsResponse(**counts._asdict())

    return router
