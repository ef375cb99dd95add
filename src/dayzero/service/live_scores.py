"""The scores of the scenarios `trending` and `new`, as the store has them now."""

import threading
from contextlib import suppress
from weakref import WeakKeyDictionary

import pandas as pd

from dayzero.data.arrays import Floats
from dayzero.engine.newness import compute_newness
from dayzero.engine.request import BaseScenario
from dayzero.engine.trends import LiveTrends
from dayzero.service.histories import HistoryIndex
from dayzero.service.replica import ServingState
from dayzero.service.store.errors import StoreUnavailableError
from dayzero.service.store.event_log import read_events
from dayzero.service.store.items import read_added_times


class LiveScores:
    """Reads the store only when a list needs it. While it is down, the last scores serve."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        # A replica has a new `HistoryIndex` for each log that it loads.
        self._trackers = WeakKeyDictionary[HistoryIndex, _Tracker]()

    def find_scores(self, state: ServingState, base: BaseScenario) -> Floats | None:
        """Return the scores of `base` if they are current for `state`. This never blocks."""
        tracker = self._trackers.get(state.histories)
        version, scores = tracker.scores.get(base, ((), None)) if tracker else ((), None)
        return scores if version == _get_version(state, base) else None

    def read_scores(self, state: ServingState, base: BaseScenario) -> Floats:
        """Return the score of each item of `state` in the scenario `base`."""
        with self._lock:
            if (scores := self.find_scores(state, base)) is not None:
                return scores
            tracker = self._trackers.get(state.histories)
            # An erased user's votes go with the tracker, as their events have left the store.
            if not tracker or tracker.last_erasure < state.histories.offsets.last_erasure:
                tracker = self._trackers[state.histories] = _Tracker(state)
            version, is_current = _get_version(state, base), False
            with suppress(StoreUnavailableError):
                (tracker.read_items if base == "new" else tracker.read_events)(state)
                is_current = True
            scores = tracker.compute_scores(state, base)
            if is_current:
                tracker.scores[base] = version, scores
            return scores


def _get_version(state: ServingState, base: BaseScenario) -> tuple[int, ...]:
    offsets, item_revision = state.histories.offsets, state.snapshot.item_offsets.item_revision
    if base == "new":
        return (item_revision,)
    return item_revision, offsets.last_event, offsets.last_erasure


class _Tracker:
    """What the store has gained since the log of `state` was read."""

    def __init__(self, state: ServingState) -> None:
        self.scores: dict[BaseScenario, tuple[tuple[int, ...], Floats]] = {}
        self.last_erasure = state.histories.offsets.last_erasure
        self._trends = LiveTrends(state.snapshot.data.logged_trends)
        self._last_event = state.snapshot.log_offsets.last_event
        self._pending_events: pd.DataFrame | None = None
        self._added_times: dict[str, float] = {}
        self._item_count = 0

    def read_events(self, state: ServingState) -> None:
        data, last_event = state.snapshot.data, state.histories.offsets.last_event
        events = read_events(state.store, last_event, after=self._last_event)
        if self._pending_events is not None:
            events = pd.concat([self._pending_events, events])
        self._trends.add_events(events, data.catalogue, data.input_config.feedback_policy)
        # Another replica may have added an item, and an event with it, a moment ago.
        is_pending = data.catalogue.get_positions(events["item_id"]) < 0
        self._pending_events = events[is_pending] if is_pending.any() else None
        self._last_event = last_event

    def read_items(self, state: ServingState) -> None:
        if (item_count := len(state.snapshot.data.catalogue)) > self._item_count:
            with state.store.read() as connection:
                self._added_times, self._item_count = read_added_times(connection), item_count

    def compute_scores(self, state: ServingState, base: BaseScenario) -> Floats:
        data = state.snapshot.data
        if base == "new":
            return compute_newness(data.catalogue, data.ratings, self._added_times)
        return self._trends.compute_scores(len(data.catalogue))
