"""The endpoints that export, merge and delete users."""

from typing import Annotated

from fastapi import APIRouter, Query

from dayzero.data.values import is_missing_id
from dayzero.errors import InputError
from dayzero.service.http.openapi import BODY_ERRORS, describe_errors
from dayzero.service.http.schemas.fields import Offset, PathId
from dayzero.service.http.schemas.users import MergeBody, MergeResponse, UserResponse
from dayzero.service.http.store_queue import StoreQueue
from dayzero.service.replica import Replica
from dayzero.service.store import merges, tables
from dayzero.service.store.impressions import Impression
from dayzero.service.store.personal_data import read_exposures, read_user_page

MAX_PAGE_SIZE = 10_000


def create_router(replica: Replica) -> APIRouter:
    """Return the routes of the users of `replica`."""
    router = APIRouter(tags=["users"])
    # An erasure waits for readers, which must delay neither events nor logins.
    erasure_queue, merge_queue, export_queue = StoreQueue(), StoreQueue(), StoreQueue()

    @router.get("/users/{user_id:path}", responses=describe_errors(422, 503))
    async def export_user(
        user_id: PathId,
        offset: Offset = 0,
        limit: Annotated[
            int, Query(ge=1, le=MAX_PAGE_SIZE, description="The most events, and the most lists.")
        ] = MAX_PAGE_SIZE,
    ) -> UserResponse:
        """All that the store holds about a user. For an unknown one, the lists are empty."""
        return await export_queue.run(_export_user, replica, user_id, offset, limit)

    @router.post("/users/{user_id:path}/merge", responses=describe_errors(*BODY_ERRORS, 503))
    async def merge_users(user_id: PathId, body: MergeBody) -> MergeResponse:
        """At login, give a visitor's history, lists and variants to a user. It is idempotent."""
        for text in filter(is_missing_id, (user_id, body.source_id)):
            raise InputError(f"The id {text!r} names no user, so it cannot be merged.")
        counts = await merge_queue.run(replica.merge_users, body.source_id, user_id)
        return MergeResponse(**counts._asdict())

    @router.delete("/users/{user_id:path}", status_code=204, responses=describe_errors(422, 503))
    async def erase_user(user_id: PathId) -> None:
        """Delete a user's events and lists now. A refit then takes them out of the model."""
        await erasure_queue.run(replica.erase_user, user_id)

    return router


def _export_user(replica: Replica, user_id: str, offset: int, limit: int) -> UserResponse:
    replica.impressions.flush()
    user_id = replica.state.histories.resolve_user_id(user_id)
    with replica.state.store.read_report() as connection:
        events, lists = (
            read_user_page(connection, table, user_id, offset, limit)
            for table in (tables.event_log, tables.impression_log)
        )
        owner_id = merges.resolve_alias(merges.read_aliases(connection, [user_id]), user_id)
        source_ids = merges.read_source_ids(connection, user_id)
        experiments = read_exposures(connection, user_id)
    impressions = [
        row._asdict() | {"timestamp": row.shown_at, "items": row.parse_item_ids()}
        for row in map(Impression._make, lists.rows)
    ]
    has_next_page = offset + limit < max(events.total, lists.total)
    return UserResponse.model_validate(
        {
            "user_id": user_id,
            "merged_into": None if owner_id == user_id else owner_id,
            "merged_from": source_ids,
            "experiments": experiments,
            "events": [row._asdict() for row in events.rows],
            "impressions": impressions,
            "event_count": events.total,
            "impression_count": lists.total,
            "next_offset": offset + limit if has_next_page else None,
        }
    )
