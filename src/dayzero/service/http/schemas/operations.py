"""The responses that describe the service itself."""

from typing import Literal

from pydantic import BaseModel, Field


class RefitResponse(BaseModel):
    outcome: Literal["swapped", "failed"] = Field(description="Whether the model was replaced.")
    detail: str = Field(description="The result of the validation, or the cause of the failure.")


class StatusResponse(BaseModel):
    status: Literal["ok"]


class InfoResponse(BaseModel):
    model: str = Field(description="The model in use.", examples=["fitted at the start"])
    scorer: str = Field(description="The model's scorer.", examples=["auto"])
    items: int = Field(description="The items that can be recommended.")
    events_at_fit: int = Field(description="The events that the model learned from.")
    events_quarantined: int = Field(description="The events that the last refit left out.")
    columns: list[str] = Field(
        description="The catalogue's columns.", examples=[["title", "price"]]
    )
    advice: list[str] = Field(description="Unused data that would improve the lists.")
