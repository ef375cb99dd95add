"""The bodies of stored scenarios."""

from typing import Annotated, Any

from fastapi import Path
from pydantic import BaseModel, ConfigDict, Field

from dayzero.engine.request import BaseScenario
from dayzero.engine.rules import MAX_RANK, MAX_ROTATION_DAYS, Rotation
from dayzero.engine.scenario_files import NAME_PATTERN
from dayzero.service.http.schemas.fields import NUMBER_TEXT, RequestBody, Text
from dayzero.service.http.schemas.lists import HistoryFields, ListFields, RankingFields

ScenarioName = Annotated[
    str,
    Path(pattern=NAME_PATTERN, description="`default` applies to every list.", examples=["home"]),
]
_DEFAULT_ROTATION = Rotation()
_EXAMPLE: Any = {
    "base": "for_you",
    "k": 8,
    "where": ["stock>0"],
    "pin": [{"item_id": "17", "rank": 1}],
    "boost": [{"where": "margin>0.4", "factor": 2}],
    "max_per": {"brand": 2},
    "rotate": {"after": 3, "days": 7},
}


class RotationBody(RequestBody):
    """Leaves out an item that a user has ignored in `after` lists within `days` days."""

    after: Annotated[int, Field(ge=1, le=MAX_RANK), NUMBER_TEXT] = Field(
        _DEFAULT_ROTATION.after,
        description="The lists that showed it since their last event on it.",
    )
    days: Annotated[float, Field(gt=0, le=MAX_ROTATION_DAYS), NUMBER_TEXT] = Field(
        _DEFAULT_ROTATION.days, description="How long a list counts. The item then comes back."
    )


class ScenarioBody(HistoryFields, RankingFields, ListFields):
    """Stored fields of a list. A request adds to its rules, and overrides its single values."""

    model_config = ConfigDict(json_schema_extra={"examples": [_EXAMPLE]})

    base: BaseScenario | None = Field(
        None, description="The built-in scenario that ranks. Default: that of its name, or for_you."
    )
    description: Text | None = Field(None, description="What the scenario is for.")
    rotate: RotationBody | None = Field(None, description="Leave out what a user keeps ignoring.")


class ScenarioEntry(BaseModel):
    """One scenario that a request can name."""

    name: str = Field(examples=["home"])
    is_builtin: bool = Field(description="It exists without being stored.")
    is_stored: bool = Field(description="It has been saved, and DELETE can remove it.")
    definition: ScenarioBody = Field(description="Only the fields that were set.")
    error: str | None = Field(
        description="Why its lists fail on the present catalogue, if they do."
    )


class ScenariosResponse(BaseModel):
    """The built-in scenarios, followed by the other stored ones by name."""

    scenarios: list[ScenarioEntry]
