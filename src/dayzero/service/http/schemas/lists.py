"""The bodies of the requests for lists, and of their responses."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from dayzero.engine.rules import (
    MAX_BOOSTS,
    MAX_CAPS,
    MAX_CONDITIONS,
    MAX_FACTOR,
    MAX_PINS,
    MAX_RANK,
)
from dayzero.engine.scenarios import MAX_CANDIDATES, MAX_K, MAX_OFFSET, MAX_SHOWN_COLUMNS
from dayzero.service.http.schemas.fields import NUMBER_TEXT, Flag, Id, RequestBody, Text

MAX_LIST_LENGTH = 1000

_Count = Annotated[int, Field(ge=1, le=MAX_RANK), NUMBER_TEXT]
_Conditions = Annotated[tuple[Text, ...], Field(max_length=MAX_CONDITIONS)]


class PinBody(RequestBody):
    """Puts an item at a rank, if it passes the filters."""

    item_id: Id = Field(description="The id of a product, or of one of its variants.")
    rank: _Count = Field(description="From 1, counted over all pages.")


class BoostBody(RequestBody):
    """Treats the matching items as `factor` times as likely."""

    where: Text | _Conditions = Field(description="One condition, or several that must all hold.")
    factor: Annotated[float, Field(ge=0, le=MAX_FACTOR), NUMBER_TEXT] = Field(
        description="Above 1 raises the items, below 1 buries them, and 0 puts them last."
    )


class ListFields(RequestBody):
    """The fields of every list and of a scenario. Where one is null, the scenario's value holds."""

    k: Annotated[int, Field(ge=1, le=MAX_K), NUMBER_TEXT] | None = Field(
        None, description="The length of the list. Default: 10."
    )
    offset: Annotated[int, Field(ge=0, le=MAX_OFFSET), NUMBER_TEXT] | None = Field(
        None, description="The number of items to skip. Pages add up to one long list."
    )
    where: _Conditions = Field(
        (),
        description="Conditions, which must all hold.",
        examples=[["price<20", "added>now-30d", "brand!=item.brand"]],
    )
    exclude: tuple[Text, ...] = Field(
        (), max_length=MAX_LIST_LENGTH, description="Ids to leave out, with their groups."
    )
    candidates: Annotated[tuple[Id, ...], Field(max_length=MAX_CANDIDATES)] | None = Field(
        None, description="The only ids to rank. An unknown one is ignored."
    )
    pin: tuple[PinBody, ...] = Field(
        (),
        max_length=MAX_PINS,
        description="Items at fixed ranks. A pin never overrides a filter.",
        examples=[[{"item_id": "17", "rank": 1}]],
    )
    boost: tuple[BoostBody, ...] = Field(
        (),
        max_length=MAX_BOOSTS,
        description="The factors of an item's boosts multiply.",
        examples=[[{"where": "margin>0.4", "factor": 2}]],
    )
    max_per: dict[str, _Count] = Field(
        default_factory=dict,
        max_length=MAX_CAPS,
        description="The most items for each value of a column. A blank has no limit.",
        examples=[{"brand": 2}],
    )
    show: tuple[Text, ...] = Field(
        (), max_length=MAX_SHOWN_COLUMNS, description="More columns to return."
    )


class RankingFields(RequestBody):
    """The fields that need a model's popularity or similarity."""

    fame: Annotated[float, Field(ge=-1, le=1), NUMBER_TEXT] | None = Field(
        None, description="From obscure to famous. Default: 0."
    )
    variety: Annotated[float, Field(ge=0, le=1), NUMBER_TEXT] | None = Field(
        None, description="How much to avoid near repeats. Default: 0."
    )


class HistoryFields(RequestBody):
    """The fields that concern a user's history."""

    repeats: Flag | None = Field(None, description="Let items from the history come back.")
    explain: Flag | None = Field(None, description="Add `because`: the likes behind each item.")


class ListBody(ListFields):
    scenario: Text | None = Field(
        None,
        description="A stored scenario, or for_you, similar, cart, buy_again, trending or new.",
        examples=["trending"],
    )
    user_id: Id | None = Field(None, description="Who is shown the list. It is logged for them.")


class SimilarBody(RankingFields, ListBody):
    items: tuple[Id, ...] = Field(
        (), max_length=MAX_LIST_LENGTH, description="Ids, such as a cart."
    )
    titles: tuple[Text, ...] = Field(
        (), max_length=MAX_LIST_LENGTH, description="Titles, as with ids."
    )


class RecommendBody(HistoryFields, SimilarBody):
    user_id: Id | None = Field(None, description="Whose stored history to use. Any id will do.")
    dislikes: tuple[Id, ...] = Field((), max_length=MAX_LIST_LENGTH, description="Disliked ids.")


class SearchBody(ListBody):
    text: Text = Field(min_length=1, description="What is looked for, in any words.")


class RankedItem(BaseModel):
    """It also has the columns that `show` names."""

    model_config = ConfigDict(extra="allow")

    rank: int = Field(description="From 1, counted over all pages.", examples=[1])
    item_id: str = Field(description="The product's id.", examples=["T01"])
    title: str = Field(examples=["Ceramic Pour-Over Coffee Dripper"])
    year: int | None = Field(examples=[None])
    score: float = Field(description="Comparable only within one list.", examples=[0.83])
    because: str = Field("", description="With `explain`: the liked titles behind the item.")


class ListResponse(BaseModel):
    items: list[RankedItem]
