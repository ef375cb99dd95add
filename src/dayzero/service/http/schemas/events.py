"""The bodies of POST /events."""

from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints

from dayzero.service.http.schemas.fields import NO_NUL, Id, Number, RequestBody, Text
from dayzero.service.http.schemas.measurement import EXAMPLE_REQUEST_ID

MAX_EVENTS = 10_000  # in a batch

_RequestId = Annotated[Text, StringConstraints(strip_whitespace=True, pattern=NO_NUL)]


class Event(RequestBody):
    user_id: Id = Field(description="Any id, also a new one.", examples=["ann"])
    item_id: Id = Field(
        description="The id of a product, or of one of its variants.", examples=["17"]
    )
    event: Annotated[Text, StringConstraints(pattern=NO_NUL)] | None = Field(
        None, description="A type, such as view, purchase or return.", examples=["purchase"]
    )
    rating: Number | None = Field(None, description="On the scale of the stored ratings.")
    count: Number | None = Field(None, description="A quantity. Below zero, it is a return.")
    timestamp: Text | None = Field(
        None, description="A date as files may spell it, or Unix time. Default: now."
    )
    event_id: Id | None = Field(None, description="An event with an id is stored only once.")
    request_id: _RequestId | None = Field(
        None, description="That of the list which led to the event.", examples=[EXAMPLE_REQUEST_ID]
    )
    value: Number | None = Field(
        None, description="The money that was paid or refunded, for all of `count`.", examples=[9.5]
    )


class EventsResponse(BaseModel):
    stored: int = Field(description="The events that were added to the store.")
    repeated: int = Field(description="Events that were stored already, by event_id or a file.")
    ignored: int = Field(description="Events of weight 0, of no user, or of a deleted user's past.")
