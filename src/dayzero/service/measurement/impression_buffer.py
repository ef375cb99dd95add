"""The lists that a replica has served and not yet stored."""

import secrets
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from dayzero.service.store import impressions
from dayzero.service.store.impressions import Impression
from dayzero.service.store.store import Store

MAX_BYTES = 64_000_000
_ENTRY_OVERHEAD_BYTES = 500
_BATCH_BYTES = 2_000_000  # in one transaction, which holds the store's write lock


class _Entry(NamedTuple):
    impression: Impression
    known_event: int

    @property
    def byte_count(self) -> int:
        return len(self.impression.item_ids) + _ENTRY_OVERHEAD_BYTES


class ImpressionBuffer:
    """Holds up to `MAX_BYTES` of lists while the store is down, and drops any further ones.

    Args:
        get_store: Returns the replica's present store.
    """

    def __init__(self, get_store: Callable[[], Store]) -> None:
        self._get_store, self.dropped_count = get_store, 0
        self._entries: deque[_Entry] = deque()
        self._by_user: dict[str | None, deque[Impression]] = {}
        self._byte_count = 0
        self._failed_count = 0  # the length of a batch whose commit was not acknowledged
        self._entries_lock, self._flush_lock = threading.Lock(), threading.Lock()

    def __len__(self) -> int:
        return len(self._entries)

    def record(self, template: Impression, known_event: int) -> str:
        """Log a list without using the store, and return its new request_id.

        Args:
            template: The list. Its request_id and its time are replaced.
            known_event: An event number that is stored already.
        """
        now = time.time()
        # The time comes first, so that the store appends to its index.
        request_id = f"{int(now * 1000):012x}{secrets.token_hex(10)}"
        entry = _Entry(Impression(request_id, now, *template[2:]), known_event)
        with self._entries_lock:
            if self._byte_count >= MAX_BYTES:
                self.dropped_count += 1
                return request_id
            self._entries.append(entry)
            self._by_user.setdefault(template.user_id, deque()).append(entry.impression)
            self._byte_count += entry.byte_count
        return request_id

    def flush(self) -> None:
        """Store the lists that are in the buffer now. After a failure they stay in it."""
        with self._flush_lock:
            remaining_count = len(self)
            while remaining_count > 0:
                batch = self._select_batch()
                self._write_batch(batch)
                self._remove_batch(batch)
                remaining_count -= len(batch)

    def _select_batch(self) -> list[_Entry]:
        batch, byte_count = list[_Entry](), 0
        with self._entries_lock:
            for entry in self._entries:
                batch.append(entry)
                byte_count += entry.byte_count
                if byte_count >= _BATCH_BYTES or len(batch) == self._failed_count:
                    break
        return batch

    def _write_batch(self, batch: list[_Entry]) -> None:
        rows = [entry.impression for entry in batch]
        is_retry, self._failed_count = bool(self._failed_count), len(batch)
        with self._get_store().write() as transaction:
            request_ids = [row.request_id for row in rows] if is_retry else []
            if not impressions.read_named_impressions(transaction.connection, request_ids):
                known_event = min(entry.known_event for entry in batch)
                impressions.append_impressions(transaction, rows, known_event)
        self._failed_count = 0

    def _remove_batch(self, batch: list[_Entry]) -> None:
        with self._entries_lock:
            for entry in batch:
                self._entries.popleft()
                self._byte_count -= entry.byte_count
                (user_rows := self._by_user[entry.impression.user_id]).popleft()
                if not user_rows:
                    del self._by_user[entry.impression.user_id]

    def count_ignored(
        self, user_id: str, since: float, paged_scenario: str | None = None
    ) -> dict[str, int]:
        """Return how many lists held each item after the user's last event with it.

        Args:
            user_id: The user.
            since: The Unix time from which lists count, stored or not.
            paged_scenario: As in `impressions.count_ignored`.
        """
        with self._entries_lock:
            buffered = list(self._by_user.get(user_id, ()))
        with self._get_store().read() as connection:
            counts = impressions.count_ignored(
                connection, [user_id], since, paged_scenario, buffered
            )
        return counts.get(user_id, {})
