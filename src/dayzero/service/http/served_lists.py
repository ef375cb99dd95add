"""A list as a visitor gets it: from their variant of an experiment, and with its impression."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from fastapi import Response
from pydantic_core import to_json

from dayzero.data.values import is_missing_id
from dayzero.engine.request import ListType
from dayzero.engine.response import Records
from dayzero.engine.scenarios import get_scenario_name
from dayzero.service.http.interleaved_lists import interleave_lists
from dayzero.service.http.lists import get_cache_seconds
from dayzero.service.http.schemas.lists import ListBody
from dayzero.service.replica import ServingState
from dayzero.service.store.impressions import Impression

type ListHandler = Callable[[ServingState, Any], Awaitable[Records]]


class ServedList(NamedTuple):
    """A list that can be sent any number of times."""

    content: bytes  # the response's JSON object, without its request_id
    impression: Impression  # without its request_id and its time
    cache_seconds: float

    def log_and_respond(self, state: ServingState) -> Response:
        """Log an impression in `state`, and return the response with its request_id."""
        request_id = state.impressions.record(self.impression, state.histories.offsets.last_event)
        content = b'%b,"request_id":"%b"}' % (self.content[:-1], request_id.encode())
        return Response(content, media_type="application/json")


async def compute_records(state: ServingState, handler: ListHandler, body: ListBody) -> Records:
    """Return the list that `handler` has for `body` in `state`, outside any experiment."""
    if body.user_id and (user_id := state.resolve_user_id(body.user_id)) != body.user_id:
        body = body.model_copy(update={"user_id": user_id})
    return await handler(state, body) if len(state.snapshot.data.catalogue) else []


async def compute_served_list(
    state: ServingState, list_type: ListType, handler: ListHandler, body: ListBody
) -> ServedList:
    """Return the list for a request, from the user's variant if its scenario has an experiment.

    Args:
        state: The serving state.
        list_type: The endpoint.
        handler: Computes a list of that type.
        body: The request. Without a user_id it takes no part in an experiment.
    """
    scenario = get_scenario_name(body.scenario, list_type, state.config.parsed_scenarios)
    user_id = alias = None
    if body.user_id and not is_missing_id(body.user_id):
        alias = state.histories.resolve_user_id(body.user_id)
        user_id = state.merged_users.resolve_alias(alias)
    experiment = state.config.experiments.get(scenario) if user_id else None
    variant, teams, bodies = None, None, [body]
    if experiment and user_id:
        variant = state.merged_users.get_variant(experiment, user_id)
        variants = experiment.definition.variants
        if experiment.definition.mode == "ab":
            variants = {variant: (scenario := variants[variant])}
        bodies = [body.model_copy(update={"scenario": name}) for name in variants.values()]
    if experiment and user_id and len(bodies) > 1:
        records, teams = await interleave_lists(
            state,
            bodies,
            lambda team_body: compute_records(state, handler, team_body),
            experiment.hash_user(user_id),
        )
    else:
        records = await compute_records(state, handler, bodies[0])
    impression = Impression(
        request_id="",
        shown_at=0,
        user_id=user_id,
        merged_from=None if alias == user_id else alias,
        scenario=scenario,
        model=state.snapshot.label,
        item_ids=to_json([record["item_id"] for record in records]).decode(),
        first_rank=records[0]["rank"] if records else (body.offset or 0) + 1,
        experiment_id=experiment.experiment_id if experiment else None,
        variant=variant,
        teams=teams,
    )
    response = {"items": records} | ({"variant": variant} if variant else {})
    cache_seconds = min(get_cache_seconds(state, team_body) for team_body in bodies)
    return ServedList(to_json(response, inf_nan_mode="null"), impression, cache_seconds)
