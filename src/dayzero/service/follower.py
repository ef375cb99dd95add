"""The background thread that keeps a replica current, and reloads it when its store is replaced."""

import logging
import threading

from dayzero.service.replica import Replica
from dayzero.service.store import erasures
from dayzero.service.store.errors import StoreReplacedError, StoreUnavailableError
from dayzero.service.store.store import Store
from dayzero.service.training.fitting import fit_snapshot

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.5


class StoreFollower:
    """Polls the store of `replica`. Lists go on from what is known while the store is down."""

    def __init__(self, replica: Replica) -> None:
        self._replica, self._stop_event = replica, threading.Event()

    def start(self) -> None:
        # A daemon, so that a shutdown does not wait for a reload's fit.
        threading.Thread(target=self._run, name="store-follower", daemon=True).start()

    def stop(self) -> None:
        self._stop_event.set()

    def _run(self) -> None:
        while not self._stop_event.wait(POLL_SECONDS):
            self.poll()

    def poll(self) -> None:
        """Apply the store's changes, or try once to recover from the previous poll's failure."""
        replica = self._replica
        try:
            if not replica.is_connected:
                self._reconnect()
            replica.synchronize()
        except Exception as error:
            if replica.is_connected:
                logger.warning("%s", (str(error) or repr(error)).splitlines()[0])
            replica.is_connected = False
        else:
            if not replica.is_connected:
                logger.info("The store is in use again.")
            replica.is_connected = True

    def _reconnect(self) -> None:
        store = self._replica.state.store
        store.database.connect(create=False)
        try:
            store.read_offsets()
        except StoreReplacedError:
            store.close()
            self._reload(Store(store.database.address, timeouts=store.timeouts))

    def _reload(self, store: Store) -> None:
        replica = self._replica
        try:
            if "types" not in store.read_setup():
                raise StoreUnavailableError(f"The store {store.display_name} is empty.")
            with store.write() as transaction:
                erasures.replay_erasures(transaction, replica.erasure_log)
            store.database.purge_deleted_rows(store.timeouts.lock)
            replica.snapshot_cache.clear()
            scorer = replica.state.snapshot.fitted.scorer
            snapshot = fit_snapshot(store, scorer, "fitted after the store was replaced")
            replica.install(store, snapshot.precompute_lists())
        except Exception:
            store.close()
            raise
