"""Recent responses. One is valid until its user's history, the items or the model change."""

import time
from collections import OrderedDict
from typing import NamedTuple

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dayzero.service.http.served_lists import ServedList
from dayzero.service.replica import Replica, ServingState

_MAX_BYTES = 64_000_000
_ENTRY_OVERHEAD_BYTES = 700

type _Key = tuple[str, bytes]  # the path, and the raw body


class CacheEntry(NamedTuple):
    served: ServedList
    version: object  # the result of `get_version` before the list was computed
    user_id: str | None  # as in the request
    expires_at: float  # on the monotonic clock
    route: object  # for the metrics


def get_version(state: ServingState, user_id: str | None) -> tuple[object, ...]:
    """Return what must stay equal in `state` for a list of `user_id` to be valid."""
    user_id = user_id and state.resolve_user_id(user_id)
    return _get_generation(state), user_id, state.histories.get_version(user_id)


class ResponseCache:
    """A least-recently-used cache of the lists of `replica`. Only the event loop may use it."""

    def __init__(self, replica: Replica) -> None:
        self.replica, self._byte_count = replica, 0
        self._generation: object = None
        self._entries: OrderedDict[_Key, CacheEntry] = OrderedDict()

    def find(self, key: _Key) -> CacheEntry | None:
        """Return the entry under `key`, if it is still valid."""
        state = self.replica.state
        if (generation := _get_generation(state)) != self._generation:
            self._generation, self._entries, self._byte_count = generation, OrderedDict(), 0
        entry = self._entries.get(key)
        if not entry or entry.version != get_version(state, entry.user_id):
            return None
        self._entries.move_to_end(key)
        return entry if time.monotonic() < entry.expires_at else None

    def put(self, key: _Key, entry: CacheEntry) -> None:
        """Store `entry` under `key`, unless it is outdated already."""
        if entry.version != get_version(self.replica.state, entry.user_id):
            return
        if replaced := self._entries.pop(key, None):
            self._byte_count -= _measure_entry(key, replaced)
        self._entries[key] = entry
        self._byte_count += _measure_entry(key, entry)
        while self._byte_count > _MAX_BYTES:
            self._byte_count -= _measure_entry(*self._entries.popitem(last=False))


class ResponseCacheMiddleware:
    """Serves a repeated request from `cache`, before `app` routes and parses it."""

    def __init__(self, app: ASGIApp, cache: ResponseCache) -> None:
        self.app, self.cache = app, cache

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST":
            return await self.app(scope, receive, send)
        unread = [first := await receive()]
        is_complete = first["type"] == "http.request" and not first.get("more_body")
        entry = self.cache.find((scope["path"], first.get("body", b"")))
        if is_complete and entry:
            scope["route"] = entry.route
            response = entry.served.log_and_respond(self.cache.replica.state)
            return await response(scope, receive, send)

        async def replay_receive() -> Message:
            return unread.pop() if unread else await receive()

        return await self.app(scope, replay_receive, send)


def _get_generation(state: ServingState) -> object:
    return state.version, state.histories.offsets.last_erasure


def _measure_entry(key: _Key, entry: CacheEntry) -> int:
    content_size = len(entry.served.content) + len(entry.served.impression.item_ids)
    return len(key[1]) + content_size + _ENTRY_OVERHEAD_BYTES
