"""The figures that the dashboard shows."""

import time
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import BeforeValidator

from dayzero import __version__
from dayzero.service.http.openapi import describe_errors
from dayzero.service.http.schemas.measurement import (
    HealthResponse,
    Refit,
    RefitsResponse,
    ScenarioDayTotals,
    Totals,
    TotalsResponse,
)
from dayzero.service.http.store_queue import StoreQueue
from dayzero.service.measurement.attribution import ATTRIBUTION_DAYS
from dayzero.service.measurement.writer import MeasurementWriter, read_retention_days
from dayzero.service.replica import Replica
from dayzero.service.store.daily_totals import DailyTotal, read_totals, round_money
from dayzero.service.store.database import PROBE_TIMEOUTS
from dayzero.service.store.errors import StoreUnavailableError
from dayzero.service.store.refit_history import MAX_REFIT_COUNT, RefitRecord, read_refits
from dayzero.service.training.scheduler import RefitScheduler

_EPOCH = date(1970, 1, 1)
_Date = Annotated[date, BeforeValidator(date.fromisoformat)]  # pydantic also takes Unix time.


def create_router(
    replica: Replica, writer: MeasurementWriter, scheduler: RefitScheduler
) -> APIRouter:
    """Return the routes that report on `replica`, the log of `writer` and `scheduler`'s refits."""
    router, started_at = APIRouter(tags=["reports"]), time.time()
    read_queue, probe_queue = StoreQueue(), StoreQueue()

    def read_period(first_day: int, last_day: int) -> list[DailyTotal]:
        writer.synchronize()
        with replica.state.store.read_report() as connection:
            return read_totals(connection, first_day, last_day)

    def read_history(limit: int) -> list[RefitRecord]:
        writer.flush()
        with replica.state.store.read() as connection:
            return read_refits(connection, limit)

    def probe_store() -> int:
        replica.state.store.check_writable(PROBE_TIMEOUTS)
        return read_retention_days(replica.state.store)

    @router.get("/reports/totals", responses=describe_errors(422, 503))
    async def get_totals(
        since: Annotated[_Date | None, Query(description="The first day, in UTC.")] = None,
        until: Annotated[_Date | None, Query(description="The last day, in UTC.")] = None,
    ) -> TotalsResponse:
        """Impressions, and the clicks, purchases and revenue that they led to, by day."""
        bounds = (since or date.min) - _EPOCH, (until or date.max) - _EPOCH
        return _build_totals(await read_queue.run(read_period, bounds[0].days, bounds[1].days))

    @router.get("/reports/refits", responses=describe_errors(422, 503))
    async def get_refits(
        limit: Annotated[int, Query(ge=1, le=MAX_REFIT_COUNT, description="The most refits.")] = 50,
    ) -> RefitsResponse:
        """The latest refits of all replicas."""
        records = await read_queue.run(read_history, limit)
        return RefitsResponse(refits=[Refit.model_validate(x._asdict()) for x in records])

    @router.get("/reports/health")
    async def get_health() -> HealthResponse:
        """The model, the backlog and any problems of this replica, even while the store is down."""
        problems, retention_days, state = [], None, replica.state
        try:
            retention_days = await probe_queue.run(probe_store)
        except StoreUnavailableError as error:
            problems.append(str(error))
        if (refit := scheduler.last_refit) and refit.outcome == "failed":
            problems.append(f"The last refit failed: {refit.detail}")
        if dropped_count := replica.impressions.dropped_count:
            problems.append(f"{dropped_count:,} lists were not logged, since the buffer was full.")
        return HealthResponse(
            status="degraded" if problems else "ok",
            problems=problems,
            version=__version__,
            started_at=datetime.fromtimestamp(started_at, UTC),
            model=state.snapshot.label,
            scorer=state.snapshot.scorer_name,
            items=int(state.snapshot.data.available.sum()),
            events_at_fit=state.snapshot.training.event_count,
            events_since_fit=state.unlearned_event_count,
            events_quarantined=state.snapshot.training.excluded_count,
            is_refitting=scheduler.is_refitting,
            impressions_buffered=len(replica.impressions),
            impressions_dropped=dropped_count,
            retention_days=retention_days,
            attribution_days=ATTRIBUTION_DAYS,
        )

    return router


def _build_totals(rows: Sequence[DailyTotal]) -> TotalsResponse:
    by_scenario: dict[str, list[DailyTotal]] = {}
    for row in rows:
        by_scenario.setdefault(row.scenario, []).append(row)
    return TotalsResponse(
        totals=_sum_totals(rows),
        scenarios={name: _sum_totals(by_scenario[name]) for name in sorted(by_scenario)},
        days=[
            ScenarioDayTotals.model_validate(x._asdict() | {"day": _EPOCH + timedelta(x.day)})
            for x in rows
        ],
    )


def _sum_totals(rows: Sequence[DailyTotal]) -> Totals:
    sums: dict[str, Any] = {x: sum(getattr(row, x) for row in rows) for x in Totals.model_fields}
    return Totals.model_validate(sums | {"revenue": round_money(sums["revenue"])})
