"""The endpoints that start, read and stop experiments."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query

from dayzero.engine.scenarios import BUILTIN_SCENARIOS, DEFAULT_SCENARIO
from dayzero.errors import InputError, NotFoundError, build_unknown_name_error
from dayzero.service.http.openapi import BODY_ERRORS, describe_errors
from dayzero.service.http.schemas.experiments import (
    ExperimentBody,
    ExperimentResponse,
    ExperimentsResponse,
    ExperimentSummary,
    Name,
)
from dayzero.service.http.store_queue import StoreQueue
from dayzero.service.measurement.results import read_results
from dayzero.service.measurement.writer import MeasurementWriter
from dayzero.service.replica import Replica
from dayzero.service.store import experiments
from dayzero.service.store.experiments import ExperimentDefinition, ExperimentRun
from dayzero.service.store.scenarios import read_scenarios


def create_router(replica: Replica, writer: MeasurementWriter) -> APIRouter:
    """Return the routes of the experiments of `replica`, whose lists `writer` stores."""
    router = APIRouter(tags=["experiments"], responses=describe_errors(503))
    write_queue, read_queue = StoreQueue(), StoreQueue()

    @router.get("/experiments")
    async def list_experiments() -> ExperimentsResponse:
        """Every run of every experiment, without its results."""
        runs = await read_queue.run(_read_runs, replica)
        return ExperimentsResponse(experiments=list(map(ExperimentSummary.from_run, runs)))

    @router.put("/experiments/{name}", responses=describe_errors(*BODY_ERRORS, 409))
    async def start_experiment(name: Name, body: ExperimentBody) -> ExperimentSummary:
        """Start an experiment. Sent again it changes nothing, and after a stop it starts a run."""
        experiment = await write_queue.run(_start_run, replica, name, body.to_definition())
        return ExperimentSummary.from_run(experiment)

    @router.get("/experiments/{name}", responses=describe_errors(404, 422))
    async def get_results(
        name: Name,
        run: Annotated[int | None, Query(ge=1, description="Default: the latest.")] = None,
    ) -> ExperimentResponse:
        """The totals of each variant, the intervals and the verdict. It is safe to look daily."""
        try:
            return await read_queue.run(_read_results, replica, writer, name, run)
        except NotFoundError as error:
            raise HTTPException(404, str(error)) from None

    @router.delete("/experiments/{name}", status_code=204, responses=describe_errors(404, 422))
    async def stop_experiment(name: Name) -> None:
        """Stop an experiment, and keep its results."""
        try:
            await write_queue.run(_stop_run, replica, name)
        except NotFoundError as error:
            raise HTTPException(404, str(error)) from None

    return router


def _read_runs(replica: Replica) -> list[ExperimentRun]:
    with replica.state.store.read() as connection:
        return list(experiments.read_experiments(connection).values())[::-1]


def _start_run(replica: Replica, name: str, definition: ExperimentDefinition) -> ExperimentRun:
    with replica.state.store.write() as transaction:
        known = dict.fromkeys([*BUILTIN_SCENARIOS, *read_scenarios(transaction.connection)])
        for scenario in (definition.scenario, *definition.variants.values()):
            if scenario == DEFAULT_SCENARIO:
                raise InputError(
                    f"The scenario {scenario!r} applies to every list, so it cannot be compared."
                )
            if scenario not in known:
                raise build_unknown_name_error("scenario", scenario, known)
        experiment = experiments.start_experiment(transaction, name, definition)
    replica.synchronize_config()
    return experiment


def _stop_run(replica: Replica, name: str) -> None:
    with replica.state.store.write() as transaction:
        experiments.stop_experiment(transaction, name)
    replica.synchronize_config()


def _read_results(
    replica: Replica, writer: MeasurementWriter, name: str, run: int | None
) -> ExperimentResponse:
    writer.synchronize()
    with replica.state.store.read_report() as connection:
        results = read_results(connection, experiments.find_experiment(connection, name, run))
    return ExperimentResponse.from_run(results.experiment, **results.to_dict())
