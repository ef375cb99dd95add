"""A fitted model with the data that it serves, and how both follow the store."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Self

import pandas as pd

from dayzero.data.catalogue import Catalogue
from dayzero.data.event_logs import narrow_log
from dayzero.engine.precomputed import precompute_lists
from dayzero.recommending import saved, updates
from dayzero.recommending.inputs import InputConfig, InputData
from dayzero.scorers.fitting import FittedScorer, fit_scorer
from dayzero.scorers.registry import get_scorer_name
from dayzero.service.store.cells import get_column_types
from dayzero.service.store.event_log import read_events
from dayzero.service.store.store import Store
from dayzero.service.store.transaction import StoreOffsets


@dataclass(frozen=True)
class TrainingRecord:
    """What a model learned from.

    Args:
        last_event: The highest event number that it was offered.
        last_erasure: The store's offset at the fit, or -1 if the model knows an erased user.
        log_revision: The store's offset at the fit, or -1 if a sync replaced a saved model's log.
        event_count: The number of events that it learned.
        item_count: The size of the catalogue at the fit.
        indexed_item_count: The size of the catalogue when the item index was built.
        excluded: The inclusive ranges of event numbers that the refit gate quarantined.
        excluded_count: The number of events in those ranges.
    """

    last_event: int
    last_erasure: int
    log_revision: int
    event_count: int
    item_count: int
    indexed_item_count: int
    excluded: list[tuple[int, int]]
    excluded_count: int

    def is_invalidated(self, offsets: StoreOffsets) -> bool:
        """Return whether an erasure or an import up to `offsets` has rewritten the learned log."""
        return self.last_erasure < offsets.last_erasure or self.log_revision < offsets.log_revision


@dataclass(frozen=True, eq=False)
class Snapshot:
    data: InputData
    fitted: FittedScorer
    log_offsets: StoreOffsets  # of the store, when `data.log` was read
    item_offsets: StoreOffsets  # and when `data.catalogue` was
    training: TrainingRecord
    label: str  # identifies the model in the log and in GET /info

    @property
    def scorer_name(self) -> str:
        return get_scorer_name(type(self.fitted.scorer))

    def update_items(self, store: Store) -> Self:
        """Return the snapshot with the items that have changed in `store`, with no refit."""
        data, fitted, revision = self.data, self.fitted, self.item_offsets.item_revision
        if store.read_offsets().item_revision <= revision:
            return self
        old_types = get_column_types(data.catalogue)
        rows, removed_ids, offsets = store.read_items(revision, old_types)
        if not len(data.catalogue):
            data = data.replace_fields(catalogue=rows, removed_ids=frozenset(removed_ids))
            fitted = fit_scorer(fitted.scorer, rows) if len(rows) else fitted
            return replace(self, data=data, fitted=fitted, item_offsets=offsets)
        if stale_columns := dict(old_types.items() - get_column_types(rows).items()):
            table = data.catalogue.table.drop(columns=list(stale_columns))
            data = data.replace_fields(catalogue=Catalogue(table))
        if len(rows):
            data, fitted = updates.upsert_items(data, fitted, rows)
        data = data.replace_fields(removed_ids=(data.removed_ids - set(rows.by_id)) | removed_ids)
        return replace(self, data=data, fitted=fitted, item_offsets=offsets)

    def reload_log(self, store: Store) -> tuple[Self, pd.DataFrame]:
        """Return the snapshot with the present log of `store`, and that log by event number."""
        offsets = store.read_offsets()
        events, snapshot = read_events(store, offsets.last_event), self.update_items(store)
        data = build_data(store, snapshot.data.catalogue, snapshot.data.removed_ids, events)
        return replace(snapshot, data=data, log_offsets=offsets), events

    def precompute_lists(self) -> Self:
        fitted = precompute_lists(
            self.fitted, self.data.catalogue, self.data.ratings, self.data.available
        )
        return replace(self, fitted=fitted)

    def write(self, path: Path) -> None:
        """Write the snapshot to `path`, as a saved recommender that only its owner can read."""
        saved.write_recommender(
            path,
            self.data,
            self.fitted,
            private=True,
            offsets=[self.log_offsets, self.item_offsets],
            training=asdict(self.training),
            label=self.label,
        )

    @classmethod
    def read(cls, path: Path, scorer_name: str) -> Self:
        """Read the snapshot at `path`, whose scorer must be `scorer_name`."""
        data, fitted, notes = saved.read_recommender(path, scorer_name)
        log_offsets, item_offsets = (StoreOffsets(*offsets) for offsets in notes["offsets"])
        training = TrainingRecord(**notes["training"])
        return cls(data, fitted, log_offsets, item_offsets, training, notes["label"])


def build_data(
    store: Store, catalogue: Catalogue, removed_ids: frozenset[str], events: pd.DataFrame
) -> InputData:
    """Combine `catalogue`, `removed_ids` and `events` under the input options of `store`."""
    reading = InputConfig(**store.read_setup()["reading"])
    if events.empty:
        return InputData(catalogue, None, reading, removed_ids)
    log = narrow_log(events)
    return InputData(catalogue, log, reading.fit_threshold(log), removed_ids)
