"""The service's Prometheus metrics."""

import time

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dayzero.service.replica import Replica

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 1, 5, 30)


class Metrics:
    """The metrics of `replica`, in a registry of their own."""

    def __init__(self, replica: Replica) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.request_seconds = Histogram(
            "dayzero_request_seconds",
            "Time to respond",
            ["route", "status"],
            registry=registry,
            buckets=_BUCKETS,
        )
        self.events = Counter("dayzero_events_stored", "Events stored here", registry=registry)
        self.refits = Counter("dayzero_refits", "Refits by outcome", ["outcome"], registry=registry)

        def count_items() -> int:
            return int(replica.state.snapshot.data.available.sum())

        def count_unlearned_events() -> int:
            return replica.state.unlearned_event_count

        def count_dropped_lists() -> int:
            return replica.impressions.dropped_count

        for name, description, function in (
            ("dayzero_items", "Items that can be recommended", count_items),
            ("dayzero_events_since_fit", "Events that are not learned", count_unlearned_events),
            ("dayzero_impressions_buffered", "Lists not stored yet", replica.impressions.__len__),
            ("dayzero_impressions_dropped", "Lists that were not logged", count_dropped_lists),
        ):
            Gauge(name, description, registry=registry).set_function(function)


class TimingMiddleware:
    """Records the duration and the status of each request to `app` in `metrics`."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self.app, self.metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started_at, status = time.perf_counter(), 500

        async def send_and_record_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            return await self.app(scope, receive, send_and_record_status)
        finally:
            # The route's pattern, so that no id becomes a label.
            route = getattr(scope.get("route"), "path", "other")
            seconds = time.perf_counter() - started_at
            self.metrics.request_seconds.labels(route, status).observe(seconds)
