"""Each user's history as the store has it now."""

from collections.abc import Iterable
from itertools import count

import numpy as np

from dayzero.data import values
from dayzero.data.event_logs import merge_history
from dayzero.data.normalisation import normalise_name
from dayzero.data.ratings import History
from dayzero.recommending.inputs import InputData
from dayzero.service.store import erasures, event_log
from dayzero.service.store.store import Store
from dayzero.service.store.transaction import StoreOffsets


class HistoryIndex:
    """Serves a user from the snapshot's log, or from the store if they have newer events.

    One thread at a time may call the methods that change it.

    Args:
        store: The store.
        data: The snapshot's data.
        offsets: The store's offsets when the log of `data` was read.
    """

    def __init__(self, store: Store, data: InputData, offsets: StoreOffsets) -> None:
        self._store, self._ratings, self.offsets = store, data.ratings, offsets
        self._logged_users = self._ratings.row_by_user_id if self._ratings else {}
        self._versions: dict[str, int] = {}  # of the users whose events changed since
        self._version_counter = count(1)
        self._erased_digests: set[str] = set()
        types = () if data.log is None or "event" not in data.log else data.log["event"].unique()
        self.event_types = frozenset(map(normalise_name, types))

    def catch_up(self, offsets: StoreOffsets) -> list[erasures.Erasure]:
        """Apply the store's events and erasures up to `offsets`, and return those erasures."""
        new_erasures = []
        if offsets.last_event > self.offsets.last_event:
            after = self.offsets.last_event
            self.add_activity(event_log.read_activity(self._store, after, offsets.last_event))
        if offsets.last_erasure > self.offsets.last_erasure:
            with self._store.read() as connection:
                new_erasures = erasures.read_erasures(connection, self.offsets.last_erasure)
            self._erased_digests |= {erasure.digest for erasure in new_erasures}
        self.offsets = max(offsets, self.offsets, key=lambda offsets: offsets.commit_number)
        return new_erasures

    def add_activity(self, pairs: Iterable[tuple[str, str | None]]) -> None:
        """Note `pairs` of user_id and event type, from events that are in the store."""
        pairs, version = set(pairs), next(self._version_counter)
        self._versions.update((user_id, version) for user_id, _ in pairs)
        self.event_types |= {normalise_name(name) for name in {name for _, name in pairs} if name}

    def resolve_user_id(self, text: str) -> str:
        """Return the id that a file would store for `text`, such as `7` for `7.0`."""
        return text if text in self._logged_users else values.normalise_id(text)

    def get_version(self, user_id: str | None) -> int:
        """Return a number that changes with each event of `user_id`, and is 0 before the first."""
        return self._versions.get(user_id or "", 0)

    def get_logged_history(self, user_id: str) -> History:
        """Return the history of `user_id`, whose version is 0, without using the store."""
        digests = self._erased_digests
        is_erased = digests and erasures.hash_id(self._store.name, user_id) in digests
        return (
            self._ratings.get_history(user_id) if self._ratings and not is_erased else History.of()
        )

    def read_history(self, user_id: str, data: InputData) -> History:
        """Return the history of `user_id` from the store, in the positions of `data.catalogue`."""
        positions = data.catalogue.by_id
        # Another replica may have added an item, and an event with it, a moment ago.
        rows = event_log.read_user_events(self._store, user_id)
        if not (rows := [row for row in rows if row[0] in positions]):
            return History.of()
        item_ids, types, *numbers = zip(*rows, strict=True)
        items = np.array([positions[item_id] for item_id in item_ids], np.int32)
        policy = data.input_config.feedback_policy
        return merge_history(
            user_id,
            items,
            np.array(types, object),
            np.array(numbers, float),
            len(positions),
            policy,
        )
