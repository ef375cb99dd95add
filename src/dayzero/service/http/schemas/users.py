"""The bodies of the users' endpoints."""

from datetime import datetime

from pydantic import BaseModel, Field

from dayzero.service.http.schemas.fields import Id, RequestBody
from dayzero.service.http.schemas.measurement import EXAMPLE_REQUEST_ID

_MERGED_FROM = "The id that it came under, if that was merged into this user."


class MergeBody(RequestBody):
    source_id: Id = Field(alias="from", description="The visitor's id.", examples=["visitor-9"])


class MergeResponse(BaseModel):
    user_id: str = Field(description="The user whom both ids now name.", examples=["ann"])
    events: int = Field(description="The events that this request moved.", examples=[12])
    impressions: int = Field(description="The lists that this request moved.", examples=[5])


class UserEvent(BaseModel):
    item_id: str = Field(description="The product.", examples=["17"])
    event: str | None = Field(description="The type.", examples=["purchase"])
    timestamp: float | None = Field(description="Unix time.", examples=[1799582400])
    rating: float | None = Field(description="The rating.")
    count: float | None = Field(description="The quantity.")
    value: float | None = Field(description="The amount of money.", examples=[9.5])
    request_id: str | None = Field(description="The list that it names.")
    event_id: str | None = Field(description="The id that it was sent with.")
    imported: bool = Field(description="Whether it came from a file.")
    merged_from: str | None = Field(description=_MERGED_FROM)


class UserImpression(BaseModel):
    request_id: str = Field(description="The list's id.", examples=[EXAMPLE_REQUEST_ID])
    timestamp: float = Field(description="Unix time.", examples=[1799582399.25])
    scenario: str = Field(description="The scenario that was served.", examples=["for_you"])
    model: str = Field(description="The model that was in use.")
    variant: str | None = Field(description="The variant, in an experiment.")
    items: list[str] = Field(description="The ids, in order.", examples=[["17", "4"]])
    merged_from: str | None = Field(description=_MERGED_FROM)


class UserExperiment(BaseModel):
    name: str = Field(description="The experiment's name.", examples=["home-page"])
    run: int = Field(description="The number of its run.", examples=[1])
    variant: str = Field(description="The user's variant.", examples=["treatment"])
    exposed_at: datetime = Field(description="The time of the user's first list in it, in UTC.")


class UserResponse(BaseModel):
    user_id: str = Field(description="The id as it is stored.", examples=["ann"])
    merged_into: str | None = Field(description="The user who has this id's data after a merge.")
    merged_from: list[str] = Field(description="The ids that were merged into this user.")
    experiments: list[UserExperiment] = Field(description="The runs that the user took part in.")
    events: list[UserEvent] = Field(description="One page, oldest first.")
    impressions: list[UserImpression] = Field(description="One page, oldest first.")
    event_count: int = Field(description="The events on all pages.")
    impression_count: int = Field(description="The lists on all pages.")
    next_offset: int | None = Field(description="The next page's `offset`, or null on the last.")
