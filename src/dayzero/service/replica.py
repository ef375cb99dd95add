"""One process's view of the store: what it serves from, and the writes that change that."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dayzero.data.ratings import History
from dayzero.engine.query import ListSteps, RankingQuery
from dayzero.engine.ranking import rank_block
from dayzero.errors import InputError, NotFoundError
from dayzero.readers.schemas.item_changes import read_item_changes
from dayzero.recommending import updates
from dayzero.scorers import model_users
from dayzero.scorers.fitting import fit_scorer
from dayzero.service.event_parsing import EventFields, infer_rating_range, parse_events
from dayzero.service.histories import HistoryIndex
from dayzero.service.measurement.impression_buffer import ImpressionBuffer
from dayzero.service.merged_users import MergedUsers
from dayzero.service.serving_config import ServingConfig
from dayzero.service.store import erasures, event_log, items, merges, scenarios
from dayzero.service.store.cells import create_patch, extract_cells, get_column_types
from dayzero.service.store.errors import StoreReplacedError, StoreUnavailableError
from dayzero.service.store.personal_data import read_learned_items
from dayzero.service.store.store import Store
from dayzero.service.store.transaction import StoreOffsets
from dayzero.service.training.fitting import record_validation
from dayzero.service.training.snapshot import Snapshot
from dayzero.service.training.snapshot_cache import SnapshotCache

MAX_ID_LENGTH = 256
_ITEMS_LOCK_TIMEOUT = 30  # seconds, in which another change of items may be encoded
_PURGE_TIMEOUT = 2  # seconds, for SQLite's readers to finish


class ServingState(NamedTuple):
    """All that one request reads. It is replaced whole, so a request never sees half a change."""

    store: Store
    snapshot: Snapshot
    histories: HistoryIndex
    rating_range: tuple[float, float]
    config: ServingConfig
    merged_users: MergedUsers
    impressions: ImpressionBuffer
    version: int  # unique to this state

    @property
    def unlearned_event_count(self) -> int:
        """The events that came after the fit, and those in quarantine."""
        training = self.snapshot.training
        return self.histories.offsets.last_event - training.last_event + training.excluded_count

    def resolve_user_id(self, text: str) -> str:
        """Return the id under which the user that `text` names is stored."""
        return self.merged_users.resolve_alias(self.histories.resolve_user_id(text))


class EventCounts(NamedTuple):
    stored: int
    repeated: int
    ignored: int


class Replica:
    """Applies its own writes and those of other processes. Every method may block on the store.

    Args:
        store: The store.
        snapshot: The model to serve first.
        snapshot_cache: The cache for the models that follow.
    """

    state: ServingState

    def __init__(self, store: Store, snapshot: Snapshot, snapshot_cache: SnapshotCache) -> None:
        self.snapshot_cache, self.is_connected = snapshot_cache, True
        self._versions, self.impressions = count(), ImpressionBuffer(lambda: self.state.store)
        # Encoding items may take seconds, and events must not wait for that.
        self._items_lock, self._users_lock = threading.RLock(), threading.Lock()
        self._needs_purge = True  # A process that was killed may have left an erasure unfinished.
        with store.read(snapshot=True) as connection:
            # A restored store gets these again.
            self.erasure_log = erasures.read_erasure_log(connection)
        self.install(store, snapshot)

    def install(self, store: Store, snapshot: Snapshot) -> None:
        """Serve `snapshot` from `store`, once it has caught up."""
        histories = HistoryIndex(store, snapshot.data, snapshot.log_offsets)
        rating_range, merged_users = infer_rating_range(snapshot.data), MergedUsers(store)
        self._catch_up(histories, merged_users, store.read_offsets())
        with self._items_lock:
            snapshot = _warm_up(snapshot.update_items(store))
            with self._users_lock:
                self._catch_up(histories, merged_users, store.read_offsets())
                self.state = ServingState(
                    store,
                    snapshot,
                    histories,
                    rating_range,
                    ServingConfig.from_store(store),
                    merged_users,
                    self.impressions,
                    next(self._versions),
                )

    def swap_model(self, snapshot: Snapshot, path: Path) -> None:
        """Serve the refitted `snapshot`, and move its file at `path` into the cache."""
        store = self.state.store
        if not store.contains_commit(snapshot.log_offsets):
            raise StoreReplacedError("The store was restored or replaced during the refit.")
        self.install(store, snapshot)
        self.snapshot_cache.publish(snapshot, path)
        self.snapshot_cache.clear(self.state.histories.offsets.last_erasure)
        record_validation(store, snapshot.training)

    def synchronize(self) -> None:
        """Apply whatever other replicas and imports have stored."""
        store, snapshot, *_ = self.state
        offsets = store.read_offsets()
        if offsets.log_revision > snapshot.log_offsets.log_revision:
            reloaded, _ = snapshot.reload_log(store)
            _ = reloaded.data.ratings  # The slow part comes before the lock.
            with self._items_lock:
                if self.state.snapshot.training is snapshot.training:  # No refit came between.
                    self.install(store, reloaded)
        self._synchronize_users(offsets)
        if offsets.config_revision > self.state.config.revision:
            self.synchronize_config()
        if offsets.item_revision > snapshot.item_offsets.item_revision:
            self._synchronize_items()
        if self._needs_purge:
            self._purge_erased_rows(timeout=0)

    def add_events(self, events: Sequence[EventFields]) -> EventCounts:
        """Store `events` whole or not at all. They count in the next response."""
        catalogue = self.state.snapshot.data.catalogue
        if None in map(catalogue.resolve_id, {event.item_id for event in events}):
            self._synchronize_items()  # Another replica may have added it.
        store, snapshot, histories, rating_range, *_ = self.state
        rows = parse_events(events, snapshot.data, histories, rating_range)
        with store.write() as transaction:
            activity, repeated_count = event_log.append_events(transaction, rows)
        with self._users_lock:
            histories = self.state.histories
            histories.add_activity(activity)
            # A repeated event may have been stored by another replica a moment ago.
            if repeated_count or transaction.initial_offsets.is_ahead_on_users(histories.offsets):
                self._catch_up(histories, self.state.merged_users, transaction.offsets)
            elif transaction.offsets.commit_number > histories.offsets.commit_number:
                histories.offsets = transaction.offsets
        stored_count = len(activity)
        return EventCounts(
            stored_count, repeated_count, len(events) - stored_count - repeated_count
        )

    def put_items(self, rows: list[dict[str, Any]]) -> list[str]:
        """Add or change the items in `rows`, and return the columns that are new."""
        with self._lock_items():
            self._synchronize_items()
            store, snapshot, *_ = self.state
            data, catalogue = snapshot.data, snapshot.data.catalogue
            changes = read_item_changes(rows, catalogue, data.input_config.columns)
            for number, item_id in enumerate(changes.item_ids, start=1):
                if len(item_id) > MAX_ID_LENGTH or "\0" in item_id:
                    cause = f"item_id is not text of up to {MAX_ID_LENGTH} characters"
                    raise InputError(f"Row {number}: {cause}.")
            # The items are encoded first, so that nothing is stored that could not be served.
            if len(catalogue):
                changed = updates.upsert_items(data, snapshot.fitted, changes.rows)[0].catalogue
            else:
                fit_scorer(snapshot.fitted.scorer, changed := changes.rows)
            positions = changed.get_positions(changes.rows.table["item_id"])
            old_rows = extract_cells(catalogue.select_items(positions[positions < len(catalogue)]))
            patches = {
                item_id: create_patch(old_rows.get(item_id, {}), cells)
                for item_id, cells in extract_cells(changed.select_items(positions)).items()
            }
            types = get_column_types(catalogue), get_column_types(changed)
            with store.write() as transaction:
                items.patch_items(transaction, patches, set(changes.item_ids), types)
            self._synchronize_items()
        return changes.new_columns

    def delete_item(self, item_id: str) -> None:
        """Stop recommending the product that `item_id` resolves to, or raise `NotFoundError`."""
        with self._lock_items():
            self._synchronize_items()
            store, catalogue = self.state.store, self.state.snapshot.data.catalogue
            if (item := catalogue.resolve_id(item_id)) is None:
                raise NotFoundError(f"The item {item_id!r} is not in the catalogue.")
            with store.write() as transaction:
                items.delete_item(transaction, catalogue.cells["item_id"][item])
            self._synchronize_items()

    def put_scenarios(self, changes: Mapping[str, scenarios.Definition | None]) -> None:
        """Store the definitions in `changes`, all or none. None deletes a scenario."""
        with self.state.store.write() as transaction:
            scenarios.write_scenarios(transaction, changes)
        self.synchronize_config()

    def synchronize_config(self) -> None:
        """Serve with the scenarios and experiments that the store has now."""
        with self._users_lock:
            config = ServingConfig.from_store(self.state.store)
            if config.revision > self.state.config.revision:
                self.state = self.state._replace(config=config, version=next(self._versions))

    def merge_users(self, source_id: str, user_id: str) -> merges.MergeCounts:
        """Give the events, lists and variants of the visitor `source_id` to `user_id`."""
        self.impressions.flush()
        ids = map(self.state.histories.resolve_user_id, (source_id, user_id))
        with self.state.store.write() as transaction:
            counts = merges.merge_users(transaction, *ids)
        self._synchronize_users(transaction.offsets)
        return counts

    def erase_user(self, user_id: str) -> None:
        """Delete the data of `user_id` from the store, its journal and the cache."""
        store, histories = self.state.store, self.state.histories
        user_id = histories.resolve_user_id(user_id)
        # This comes first, since a retry after the commit would find no events to match.
        with store.read() as connection:
            item_ids_by_user = read_learned_items(connection, user_id)
        for learned_id, item_ids in item_ids_by_user.items():
            model_users.delete_models(learned_id, item_ids)
        with store.write() as transaction:
            log = erasures.erase_user(transaction, user_id)
        self.erasure_log.users.extend(log.users)
        self.erasure_log.event_id_digests.update(log.event_id_digests)
        self._needs_purge = True
        self._synchronize_users(transaction.offsets)
        if not self._purge_erased_rows(_PURGE_TIMEOUT):
            raise StoreUnavailableError(
                "The user is deleted, but another program is reading the store, so its files still "
                "hold the old rows. They are overwritten when that read ends. Retry to confirm."
            )

    def _purge_erased_rows(self, timeout: float) -> bool:
        self._needs_purge = is_purged = False
        try:
            is_purged = self.state.store.database.purge_deleted_rows(timeout)
        finally:
            self._needs_purge |= not is_purged
        return is_purged

    def _synchronize_users(self, offsets: StoreOffsets) -> None:
        with self._users_lock:
            self._catch_up(self.state.histories, self.state.merged_users, offsets)

    def _catch_up(
        self, histories: HistoryIndex, merged_users: MergedUsers, offsets: StoreOffsets
    ) -> None:
        if user_ids := merged_users.catch_up(offsets, histories.offsets.last_merge):
            histories.add_activity((user_id, None) for user_id in user_ids)
        if new_erasures := histories.catch_up(offsets):
            self.erasure_log.users.extend(new_erasures)
            self.snapshot_cache.clear(offsets.last_erasure)

    def _synchronize_items(self) -> None:
        with self._lock_items():
            store, snapshot, *_ = self.state
            if (updated := snapshot.update_items(store)) is not snapshot:
                updated = _warm_up(updated)
                with self._users_lock:  # Every assignment of the state holds this lock.
                    self.state = self.state._replace(snapshot=updated, version=next(self._versions))

    @contextmanager
    def _lock_items(self) -> Iterator[None]:
        if not self._items_lock.acquire(timeout=_ITEMS_LOCK_TIMEOUT):
            raise StoreUnavailableError("An earlier change of items is still being applied.")
        try:
            yield
        finally:
            self._items_lock.release()


def _warm_up(snapshot: Snapshot) -> Snapshot:
    """Fill the caches of the model and of the catalogue before a request waits for them."""
    catalogue, available = snapshot.data.catalogue, snapshot.data.available
    if catalogue.by_id and not snapshot.fitted.scorer.costly:
        history, steps = History.of(np.arange(min(2, len(catalogue)))), ~ListSteps.NONE
        query = RankingQuery([history], 1, available, by_group=True, steps=steps)
        rank_block(snapshot.fitted.model, catalogue, query)
    return snapshot
