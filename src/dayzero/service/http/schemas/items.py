"""The bodies of the requests that read and change items."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

MAX_ITEMS = 1000  # in a batch
MAX_CELL_DEPTH = 20  # of the lists and objects in an item's cell


def _check_depth(row: dict[str, Any]) -> dict[str, Any]:
    level: list[Any] = list(row.values())
    for _ in range(MAX_CELL_DEPTH):
        containers = (value for value in level if isinstance(value, dict | list))
        level = [
            x for cell in containers for x in (cell.values() if isinstance(cell, dict) else cell)
        ]
        if not level:
            return row
    raise ValueError(f"a cell is nested more than {MAX_CELL_DEPTH} levels deep")


ItemRow = Annotated[
    dict[str, Any],
    AfterValidator(_check_depth),
    Field(examples=[{"item_id": "17", "title": "Trowel", "price": 9.5, "stock": 4}]),
]


class ItemsResponse(BaseModel):
    stored: int = Field(description="The rows that were stored.")
    new_columns: list[str] = Field([], description="The columns that the request added, if any.")


class StoredItem(BaseModel):
    """It also has every other column in which it has a value, and its `variants`."""

    model_config = ConfigDict(extra="allow")

    item_id: str = Field(description="The product's id.", examples=["17"])
    title: str = Field(description="The product's title.", examples=["Trowel"])
    recommendable: bool = Field(description="False if it is deleted, delisted or not on sale.")


class ItemPageResponse(BaseModel):
    items: list[StoredItem] = Field(description="One page, ordered by id.")
    total: int = Field(description="The items on all pages.", examples=[3600])
    next_offset: int | None = Field(description="The next page's `offset`, or null on the last.")
