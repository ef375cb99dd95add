"""The responses that say what the lists earn, and how the service is doing."""

from datetime import date, datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from dayzero.service.http.schemas.lists import ListResponse

EXAMPLE_REQUEST_ID = "01a3266f0c2e5be1a07d93c4f8026b71"
Revenue = Annotated[
    float, Field(description="The value of the purchases, less their refunds.", examples=[1249.5])
]


class LoggedListResponse(ListResponse):
    request_id: str = Field(
        description="Send it with the events that this list leads to.",
        examples=[EXAMPLE_REQUEST_ID],
    )
    variant: str = Field(
        "", description="Only in an experiment: the user's variant.", examples=["treatment"]
    )


class Totals(BaseModel):
    impressions: int = Field(description="The lists that were served.", examples=[5200])
    clicks: int = Field(description="The clicks that are attributed to a list.", examples=[310])
    purchases: int = Field(description="The purchases that are attributed to one.", examples=[42])
    revenue: Revenue


class ScenarioDayTotals(Totals):
    day: date = Field(description="In UTC.", examples=["2027-01-09"])
    scenario: str = Field(description="The scenario that was served.", examples=["for_you"])


class TotalsResponse(BaseModel):
    totals: Totals = Field(description="Over all scenarios and days of the period.")
    scenarios: dict[str, Totals] = Field(description="Over the period, by scenario.")
    days: list[ScenarioDayTotals] = Field(
        description="By day and scenario, oldest first. A day with no activity has no row."
    )


class Refit(BaseModel):
    finished_at: datetime = Field(description="In UTC.")
    seconds: float = Field(description="How long it took.", examples=[33.2])
    outcome: Literal["swapped", "failed"] = Field(description="Whether the model was replaced.")
    detail: str = Field(description="The result of the validation, or the cause of the failure.")
    model: str = Field(description="The model that was in use afterwards.")


class RefitsResponse(BaseModel):
    refits: list[Refit] = Field(description="Those of all replicas, latest first.")


class HealthResponse(BaseModel):
    """The state of the replica that responds."""

    status: Literal["ok", "degraded"] = Field(description="`ok` if there are no problems.")
    problems: list[str] = Field(
        description="One sentence for each.", examples=[["The store cannot be written."]]
    )
    version: str = Field(description="The release of dayzero.")
    started_at: datetime = Field(description="When this replica started, in UTC.")
    model: str = Field(description="The model in use.", examples=["fitted at the start"])
    scorer: str = Field(description="The model's scorer.", examples=["auto"])
    items: int = Field(description="The items that can be recommended.", examples=[3600])
    events_at_fit: int = Field(description="The events that the model learned from.")
    events_since_fit: int = Field(description="The events that it has not, quarantined or new.")
    events_quarantined: int = Field(description="The events that the last refit left out.")
    is_refitting: bool = Field(description="Whether a refit is under way.")
    impressions_buffered: int = Field(description="The lists that are not stored yet.")
    impressions_dropped: int = Field(description="The lists that found the buffer full.")
    retention_days: int | None = Field(
        description="How long a list is kept. Null while the store is down.", examples=[90]
    )
    attribution_days: int = Field(
        description="How long after a list an event with no request_id belongs to it.", examples=[7]
    )
