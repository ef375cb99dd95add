"""Fitting a model on the store's events: for the first time, and again through the refit gate."""

from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

import pandas as pd

from dayzero.errors import InputError
from dayzero.recommending.inputs import InputData
from dayzero.scorers.base import Model, Scorer
from dayzero.scorers.fitting import FittedScorer, fit_scorer
from dayzero.scorers.registry import get_scorer_name
from dayzero.service.store import erasures
from dayzero.service.store.errors import StoreUnavailableError
from dayzero.service.store.event_log import count_http_events, read_events
from dayzero.service.store.store import Store
from dayzero.service.store.transaction import StoreOffsets
from dayzero.service.training.refit_gate import build_range_mask, refit_model
from dayzero.service.training.snapshot import Snapshot, TrainingRecord, build_data

_INDEX_REBUILD_GROWTH = 1.25  # Below it, new items keep the projection of the old ones.
# A start fits this many events that no refit has validated, rather than pay for the gate's fits.
_MAX_UNVALIDATED_COUNT = 50
_REFIT_LABEL = ", and refitted at "


def fit_snapshot(store: Store, scorer: Scorer, label: str) -> Snapshot:
    """Fit `scorer` on the unquarantined events of `store`, and name the model `label`."""
    offsets = store.read_offsets()
    events = read_events(store, offsets.last_event)
    catalogue, removed_ids, item_offsets = store.read_items()
    data = build_data(store, catalogue, frozenset(removed_ids), events)
    last_event, excluded = store.read_setup().get("validated", (offsets.last_event, []))
    is_learned = ~build_range_mask(events.index.to_numpy(), excluded)
    is_validated = is_learned & (events.index <= last_event)
    needs_gate = (
        scorer.use_of_ratings != "none"
        and is_validated.any()
        and count_http_events(store, last_event) > _MAX_UNVALIDATED_COUNT
    )
    is_learned = is_validated if needs_gate else is_learned
    learned = (
        data
        if is_learned.all()
        else build_data(store, catalogue, data.removed_ids, events[is_learned])
    )
    if len(catalogue):
        fitted = fit_scorer(scorer, catalogue, learned.ratings)
    elif scorer.needs_ratings(catalogue):
        raise InputError(f"The {get_scorer_name(type(scorer))} scorer cannot start with no items.")
    else:
        fitted = FittedScorer(scorer, Model(), None, 0)  # The first items get a real fit.
    training = _build_record(offsets, events, excluded, len(catalogue), len(catalogue))
    snapshot = Snapshot(data, fitted, offsets, item_offsets, training, label)
    if not needs_gate:
        return snapshot
    snapshot = replace(snapshot, training=replace(training, last_event=last_event))
    return replace(_run_gate(snapshot, events)[0], label=label)


def wrap_saved_model(store: Store, data: InputData, fitted: FittedScorer, label: str) -> Snapshot:
    """Serve `fitted`, which learned `data`, under `label` with the contents of `store`."""
    offsets, item_count = store.read_offsets(), len(data.catalogue)
    training = TrainingRecord(0, 0, 0, 0, item_count, item_count, [], 0)
    no_items = offsets._replace(item_revision=0)
    snapshot = Snapshot(replace(data, log=None), fitted, offsets, no_items, training, label)
    snapshot, events = snapshot.reload_log(store)
    offsets = snapshot.log_offsets
    user_ids = pd.Series(dtype="str") if data.log is None else data.log["user_id"]
    with store.read() as connection:
        erased_ids = erasures.filter_erased(erasures.read_erasures(connection), user_ids.unique())
    is_superseded = "ratings" in store.read_setup().get("synced", ())
    training = replace(
        training,
        last_event=offsets.last_event - max(len(events) - len(user_ids), 0),
        last_erasure=-1 if erased_ids else offsets.last_erasure,
        log_revision=-1 if is_superseded else offsets.log_revision,
        event_count=len(user_ids),
    )
    return replace(snapshot, training=training)


def refit_snapshot(store: Store, current: Snapshot) -> tuple[Snapshot, str]:
    """Return the successor of `current` on the events of `store`, and its validation's result."""
    snapshot, events = current.reload_log(store)
    if not len(snapshot.data.catalogue):
        raise InputError("The catalogue has no items yet.")
    return _run_gate(snapshot, events)


def _run_gate(snapshot: Snapshot, events: pd.DataFrame) -> tuple[Snapshot, str]:
    previous, item_count = snapshot.training, len(snapshot.data.catalogue)
    keeps_index = item_count <= _INDEX_REBUILD_GROWTH * previous.indexed_item_count
    fitted, detail, excluded = refit_model(
        snapshot.fitted,
        snapshot.data,
        events,
        previous.last_event,
        previous.excluded,
        index=snapshot.fitted.index if keeps_index else None,
        must_replace=previous.is_invalidated(snapshot.log_offsets),
    )
    indexed_count = previous.indexed_item_count if keeps_index else item_count
    training = _build_record(snapshot.log_offsets, events, excluded, item_count, indexed_count)
    origin = snapshot.label.partition(_REFIT_LABEL)[0]
    label = f"{origin}{_REFIT_LABEL}{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    return replace(snapshot, fitted=fitted, training=training, label=label), detail


def record_validation(store: Store, training: TrainingRecord) -> None:
    """Store the gate's verdict from `training` in `store`.

    A start with no cached model then cannot bypass the gate.
    """
    with suppress(StoreUnavailableError), store.write() as transaction:
        if training.last_event >= transaction.read_setup().get("validated", [0])[0]:
            transaction.update_setup(validated=[training.last_event, training.excluded])


def _build_record(
    offsets: StoreOffsets,
    events: pd.DataFrame,
    excluded: list[tuple[int, int]],
    item_count: int,
    indexed_item_count: int,
) -> TrainingRecord:
    excluded_count = int(build_range_mask(events.index.to_numpy(), excluded).sum())
    return TrainingRecord(
        last_event=offsets.last_event,
        last_erasure=offsets.last_erasure,
        log_revision=offsets.log_revision,
        event_count=len(events) - excluded_count,
        item_count=item_count,
        indexed_item_count=indexed_item_count,
        excluded=excluded,
        excluded_count=excluded_count,
    )
