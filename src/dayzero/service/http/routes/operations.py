"""The endpoints for probes, refits and monitoring."""

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from dayzero.data.variants import VARIANTS_COLUMN
from dayzero.recommending.advice import list_advice
from dayzero.service.http.metrics import Metrics
from dayzero.service.http.openapi import describe_errors
from dayzero.service.http.schemas.operations import InfoResponse, RefitResponse, StatusResponse
from dayzero.service.http.store_queue import StoreQueue
from dayzero.service.replica import Replica
from dayzero.service.store.database import PROBE_TIMEOUTS
from dayzero.service.store.errors import StoreUnavailableError
from dayzero.service.training.scheduler import RefitScheduler


def create_router(replica: Replica, scheduler: RefitScheduler, metrics: Metrics) -> APIRouter:
    """Return the routes that describe `replica`, start a refit in `scheduler` or show `metrics`."""
    router = APIRouter(tags=["operations"])
    probe_queue = StoreQueue()

    @router.post("/refit", responses=describe_errors(503))
    async def refit() -> RefitResponse:
        """Refit now, and wait for the outcome."""
        await probe_queue.run(replica.state.store.read_offsets)
        return RefitResponse(**(await scheduler.refit())._asdict())

    @router.get("/health")
    async def check_health() -> StatusResponse:
        """Responds while the process can recommend, whatever the state of the store."""
        return StatusResponse(status="ok")

    @router.get("/ready", responses=describe_errors(503))
    async def check_readiness() -> StatusResponse:
        """Responds with 200 only while the store can be written."""
        try:
            await probe_queue.run(replica.state.store.check_writable, PROBE_TIMEOUTS)
        except StoreUnavailableError:  # The cause names the store, and this route needs no key.
            raise StoreUnavailableError("The store cannot be written.") from None
        return StatusResponse(status="ok")

    @router.get("/info")
    async def get_info() -> InfoResponse:
        """Which model is in use, and what the catalogue holds."""
        snapshot = replica.state.snapshot
        return InfoResponse(
            model=snapshot.label,
            scorer=snapshot.scorer_name,
            items=int(snapshot.data.available.sum()),
            events_at_fit=snapshot.training.event_count,
            events_quarantined=snapshot.training.excluded_count,
            columns=[name for name in snapshot.data.catalogue.cells if name != VARIANTS_COLUMN],
            advice=list_advice(snapshot.data, snapshot.fitted.scorer),
        )

    @router.get("/metrics", response_class=Response)
    async def get_metrics() -> Response:
        """Requests, events and refits, in Prometheus's format."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return router
