"""The background thread that stores a replica's lists, attributes events and enforces retention."""

import logging
import threading
import time
from collections import deque
from contextlib import suppress

from dayzero.data.conditions import SECONDS_PER_DAY
from dayzero.service.measurement.ledger import process_pending_users
from dayzero.service.replica import Replica
from dayzero.service.store import impressions
from dayzero.service.store.errors import StoreUnavailableError
from dayzero.service.store.refit_history import MAX_REFIT_COUNT, RefitRecord, append_refits
from dayzero.service.store.store import Store

logger = logging.getLogger(__name__)

DEFAULT_RETENTION_DAYS = 90
_FLUSH_SECONDS = 0.25
_EXPIRY_SECONDS = 60  # between two searches for expired lists
_EXPIRY_BATCH_SIZE = 5000
_READ_TIMEOUT = 10  # seconds that a read waits for the attribution of a backlog


def read_retention_days(store: Store) -> int:
    """Return the number of days for which `store` keeps a list."""
    return int(store.read_setup().get("retention_days", DEFAULT_RETENTION_DAYS))


class MeasurementWriter:
    """Writes for `replica`, off the path of its requests."""

    def __init__(self, replica: Replica) -> None:
        self._replica, self._stop_event = replica, threading.Event()
        self._refits: deque[RefitRecord] = deque(maxlen=MAX_REFIT_COUNT)
        self._ledger_lock = threading.Lock()
        self._next_expiry = 0.0
        self._thread = threading.Thread(target=self._run, name="measurement", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """End the thread, and store what is left in the buffer."""
        self._stop_event.set()
        self._thread.join()
        with suppress(StoreUnavailableError):
            self.flush()
            if self._replica.is_connected:
                self.synchronize()
        if lost_count := len(self._replica.impressions):
            logger.warning("The store is down, so %d lists were not logged.", lost_count)

    def record_refit(self, record: RefitRecord) -> None:
        """Add `record` to the store's history of refits, once the store can be written."""
        self._refits.append(record)

    def synchronize(self, timeout: float = _READ_TIMEOUT) -> None:
        """Store this replica's lists, and attribute events for up to `timeout` seconds."""
        self.flush()
        with self._ledger_lock:
            process_pending_users(self._replica.state.store, timeout)

    def delete_expired(self) -> bool:
        """Delete one batch of the lists that are past the retention, and return if it was full."""
        store = self._replica.state.store
        cutoff = time.time() - read_retention_days(store) * SECONDS_PER_DAY
        with store.read() as connection:
            if (impressions.read_oldest_time(connection) or cutoff) >= cutoff:
                return False
        with store.write() as transaction:
            deleted_count = impressions.delete_expired(transaction, cutoff, _EXPIRY_BATCH_SIZE)
        return deleted_count == _EXPIRY_BATCH_SIZE

    def flush(self) -> None:
        """Store this replica's lists and refits."""
        self._replica.impressions.flush()
        if records := list(self._refits):
            with self._replica.state.store.write() as transaction:
                append_refits(transaction, records)
            for record in records:
                with suppress(ValueError):  # Another thread has stored it too.
                    self._refits.remove(record)

    def _run(self) -> None:
        while not self._stop_event.wait(_FLUSH_SECONDS):
            try:
                if self._replica.is_connected:
                    self.synchronize(_FLUSH_SECONDS)
                    if time.monotonic() > self._next_expiry and not self.delete_expired():
                        self._next_expiry = time.monotonic() + _EXPIRY_SECONDS
            except StoreUnavailableError:
                continue  # The follower reports an outage, and the buffer keeps the lists.
            except Exception:
                logger.exception("Lists could not be logged or attributed.")
                self._stop_event.wait(_EXPIRY_SECONDS)
