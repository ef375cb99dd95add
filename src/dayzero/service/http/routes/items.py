"""The endpoints that read and change items."""

from typing import Annotated

import numpy as np
from fastapi import APIRouter, Body, HTTPException, Query

from dayzero.errors import NotFoundError
from dayzero.service.http.openapi import BODY_ERRORS, describe_errors
from dayzero.service.http.schemas.fields import MAX_TEXT_LENGTH, Offset, PathId
from dayzero.service.http.schemas.items import (
    MAX_ITEMS,
    ItemPageResponse,
    ItemRow,
    ItemsResponse,
    StoredItem,
)
from dayzero.service.http.store_queue import StoreQueue
from dayzero.service.item_lookup import describe_items, find_items
from dayzero.service.replica import Replica


def create_router(replica: Replica) -> APIRouter:
    """Return the routes of the items of `replica`."""
    router = APIRouter(tags=["items"])
    item_queue = StoreQueue()  # Items wait for an encoder, which must not delay events.

    @router.get("/items", responses=describe_errors(422))
    def list_items(
        q: Annotated[
            str, Query(max_length=MAX_TEXT_LENGTH, description="Words in the id or the title.")
        ] = "",
        offset: Offset = 0,
        limit: Annotated[int, Query(ge=1, le=MAX_ITEMS, description="The page's length.")] = 100,
    ) -> ItemPageResponse:
        """The items, also those that are not recommended."""
        data = replica.state.snapshot.data
        items = find_items(data.catalogue, q)
        rows = list(map(StoredItem.model_validate, describe_items(data, items[offset:][:limit])))
        next_offset = offset + limit if offset + limit < len(items) else None
        return ItemPageResponse(items=rows, total=len(items), next_offset=next_offset)

    @router.get("/items/{item_id:path}", responses=describe_errors(404, 422))
    def get_item(item_id: PathId) -> StoredItem:
        """One product, by its id or by that of a variant."""
        data = replica.state.snapshot.data
        if (item := data.catalogue.resolve_id(item_id)) is None:
            raise HTTPException(404, f"The item {item_id!r} is not in the catalogue.")
        return StoredItem.model_validate(describe_items(data, np.array([item]))[0])

    @router.put(
        "/items",
        responses=describe_errors(*BODY_ERRORS, 503),
        response_model_exclude_defaults=True,
    )
    async def put_items(
        rows: Annotated[list[ItemRow], Body(max_length=MAX_ITEMS)],
    ) -> ItemsResponse:
        """Add a list of catalogue rows. A row with a known id changes the cells that it gives."""
        new_columns = await item_queue.run(replica.put_items, rows) if rows else []
        return ItemsResponse(stored=len(rows), new_columns=new_columns)

    @router.delete(
        "/items/{item_id:path}", status_code=204, responses=describe_errors(404, 422, 503)
    )
    async def delete_item(item_id: PathId) -> None:
        """Stop recommending an item. Its events still count, and PUT brings it back."""
        try:
            await item_queue.run(replica.delete_item, item_id)
        except NotFoundError as error:
            raise HTTPException(404, str(error)) from None

    return router
