"""Scenarios: named sets of list options, and how they combine with a request."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, get_args

from pydantic import Field

from dayzero.engine.request import (
    BaseScenario,
    ListOptions,
    ListType,
    RecommendationRequest,
    to_list,
    to_strings,
)
from dayzero.engine.rules import (
    NOT_BOOLEAN,
    ONE_OR_MANY,
    Conditions,
    ListRules,
    Name,
    Rotation,
)
from dayzero.errors import build_unknown_name_error
from dayzero.retrieval.filters import ItemId, ItemReference

BUILTIN_SCENARIOS: tuple[BaseScenario, ...] = get_args(BaseScenario.__value__)
DEFAULT_SCENARIO = "default"  # applies to every list
MAX_K, MAX_OFFSET, MAX_CANDIDATES, MAX_SHOWN_COLUMNS = 1000, 10_000, 10_000, 100

_Ids = Annotated[tuple[Name, ...], Field(max_length=MAX_CANDIDATES), ONE_OR_MANY]


class Scenario(ListRules):
    """Stored `ListOptions`. A request adds to its rules, and overrides its single values."""

    base: BaseScenario | None = None
    description: str | None = None
    k: Annotated[int, Field(ge=1, le=MAX_K), NOT_BOOLEAN] | None = None
    offset: Annotated[int, Field(ge=0, le=MAX_OFFSET), NOT_BOOLEAN] | None = None
    where: Conditions = ()
    exclude: _Ids = ()
    candidates: _Ids | None = None
    show: Annotated[tuple[Name, ...], Field(max_length=MAX_SHOWN_COLUMNS), ONE_OR_MANY] = ()
    fame: Annotated[float, Field(ge=-1, le=1), NOT_BOOLEAN] | None = None
    variety: Annotated[float, Field(ge=0, le=1), NOT_BOOLEAN] | None = None
    repeats: bool | None = None
    explain: bool | None = None
    rotate: Rotation | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the fields that were set as plain data, in the form that a user writes."""
        values = self.model_dump(mode="json", exclude_unset=True, exclude_none=True)
        for boost in values.get("boost", ()):
            if len(boost["where"]) == 1:
                (boost["where"],) = boost["where"]
        return dict(sorted(values.items(), key=lambda pair: pair[0] in ListRules.model_fields))


type Scenarios = Mapping[str, Scenario]

# The options of which a list has one value. None means that it is not set.
_SINGLE_VALUE_NAMES = ("offset", "fame", "variety", "repeats", "explain")


def apply_scenario(request: RecommendationRequest, scenarios: Scenarios) -> RecommendationRequest:
    """Return `request` combined with its entry of `scenarios` and with the entry `default`.

    The result has a `base`, and applying this to it again changes nothing. An unknown scenario
    raises `InputError`.
    """
    if request.base:
        return request
    name = request.options.scenario
    if name not in (None, DEFAULT_SCENARIO, *BUILTIN_SCENARIOS) and name not in scenarios:
        raise build_unknown_name_error("scenario", str(name), [*BUILTIN_SCENARIOS, *scenarios])
    name = get_scenario_name(name, request.list_type, scenarios)
    # The first takes precedence.
    applied = {key: scenarios[key] for key in (name, DEFAULT_SCENARIO) if key in scenarios}
    options, k, rotate = request.options, request.k, request.rotate
    for scenario in applied.values():
        options, k = _merge_options(options, scenario, request), k or scenario.k
        rotate = rotate or scenario.rotate
    base = _select_base(request, name, scenarios.get(name))
    if base == "buy_again":
        options = replace(options, repeats=True)
    return replace(
        request, k=k, options=options, rotate=rotate, base=base, applied_scenarios=applied
    )


def get_scenario_name(name: str | None, list_type: ListType, scenarios: Scenarios) -> str:
    """Return the scenario of a request for `list_type` that names `name`, under `scenarios`."""
    if name is not None and name != DEFAULT_SCENARIO:
        return name
    if list_type != "recommend":
        return list_type
    default = scenarios.get(DEFAULT_SCENARIO)
    return (default and default.base) or "for_you"


def _select_base(
    request: RecommendationRequest, name: str, scenario: Scenario | None
) -> BaseScenario:
    if request.list_type in ("search", "starters"):
        return "for_you"  # They take a scenario's rules, and keep their ranking.
    base: BaseScenario = name if name in BUILTIN_SCENARIOS else "for_you"
    if scenario and scenario.base:
        base = scenario.base
    return "similar" if base == "for_you" and request.list_type == "similar" else base


def _merge_options(
    options: ListOptions, scenario: Scenario, request: RecommendationRequest
) -> ListOptions:
    """Return `options` with those of `scenario`, except its candidates and its `ListRules`."""
    values: dict[str, Any] = {
        name: getattr(scenario, name)
        for name in _SINGLE_VALUE_NAMES
        if getattr(options, name) is None
        and not (request.list_type == "starters" and name in ("fame", "variety"))
    }
    excluded: list[ItemReference] = to_list(options.exclude)
    return replace(
        options,
        where=list(dict.fromkeys([*to_strings(options.where), *scenario.where])),
        exclude=[*excluded, *map(ItemId, scenario.exclude)],
        show=[*to_strings(options.show), *scenario.show],
        **values,
    )
