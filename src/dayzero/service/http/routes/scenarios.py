"""The endpoints that read and change scenarios."""

from typing import Any

from fastapi import APIRouter, HTTPException
from fastapi.responses import JSONResponse

from dayzero.engine.scenario_files import parse_scenarios
from dayzero.engine.scenario_validation import validate_scenario
from dayzero.engine.scenarios import BUILTIN_SCENARIOS
from dayzero.errors import InputError
from dayzero.service.http.openapi import BODY_ERRORS, describe_errors
from dayzero.service.http.schemas.scenarios import ScenarioBody, ScenarioName, ScenariosResponse
from dayzero.service.http.store_queue import StoreQueue
from dayzero.service.replica import Replica, ServingState
from dayzero.service.store.scenarios import Definition
from dayzero.service.stored_scenarios import build_definitions


def create_router(replica: Replica) -> APIRouter:
    """Return the routes of the scenarios of `replica`. A definition is returned as it is stored."""
    router, queue = APIRouter(prefix="/scenarios", tags=["scenarios"]), StoreQueue()

    def read_state() -> ServingState:
        replica.synchronize_config()
        return replica.state

    def list_entries() -> list[dict[str, Any]]:
        state = read_state()
        return [
            {
                "name": name,
                "is_builtin": name in BUILTIN_SCENARIOS,
                "is_stored": name in state.config.scenarios,
                "definition": definition,
                "error": _find_error(state, name),
            }
            for name, definition in _list_definitions(state).items()
        ]

    def store_scenario(name: str, body: ScenarioBody) -> Definition:
        scenarios = parse_scenarios({name: body.model_dump(exclude_unset=True)})
        # The scenario may name an item or a column that another replica has just added.
        snapshot = replica.state.snapshot.update_items(replica.state.store)
        definitions = build_definitions(scenarios, snapshot.data.catalogue, snapshot.fitted.model)
        replica.put_scenarios(definitions)
        return definitions[name]

    @router.get("", response_model=ScenariosResponse, responses=describe_errors(503))
    async def list_scenarios() -> JSONResponse:
        """Every scenario, with the cause for any that the catalogue has since broken."""
        return JSONResponse({"scenarios": await queue.run(list_entries)})

    @router.get("/{name}", response_model=ScenarioBody, responses=describe_errors(404, 422, 503))
    async def get_scenario(name: ScenarioName) -> JSONResponse:
        """A scenario's fields, in the form that PUT takes."""
        if (definition := _list_definitions(await queue.run(read_state)).get(name)) is None:
            raise HTTPException(404, f"There is no scenario {name!r}.")
        return JSONResponse(definition)

    @router.put(
        "/{name}", response_model=ScenarioBody, responses=describe_errors(*BODY_ERRORS, 503)
    )
    async def put_scenario(name: ScenarioName, body: ScenarioBody) -> JSONResponse:
        """Create or replace a scenario, if the catalogue has all that its rules name."""
        return JSONResponse(await queue.run(store_scenario, name, body))

    @router.delete("/{name}", status_code=204, responses=describe_errors(404, 409, 422, 503))
    async def delete_scenario(name: ScenarioName) -> None:
        """Delete a stored scenario. A built-in one loses only its stored fields."""
        if name not in (await queue.run(read_state)).config.scenarios:
            raise HTTPException(404, f"There is no stored scenario {name!r}.")
        await queue.run(replica.put_scenarios, {name: None})

    return router


def _list_definitions(state: ServingState) -> dict[str, Definition]:
    builtins: dict[str, Definition] = {name: {"base": name} for name in BUILTIN_SCENARIOS}
    return {**builtins, **state.config.scenarios}


def _find_error(state: ServingState, name: str) -> str | None:
    try:
        if scenario := state.config.parsed_scenarios.get(name):
            validate_scenario(name, scenario, state.snapshot.data.catalogue, check_ids=False)
    except InputError as error:
        return str(error)
    return None
