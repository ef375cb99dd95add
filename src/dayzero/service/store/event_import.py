"""Making the store's imported events equal to a ratings file, with the fewest changes."""

from collections.abc import Mapping
from itertools import repeat
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import sqlalchemy as sa

from dayzero.data import event_types
from dayzero.data.arrays import Bools, Ints
from dayzero.data.event_logs import PLAIN_WEIGHT, RATED_WEIGHT, widen_log
from dayzero.data.normalisation import normalise_name
from dayzero.runtime.progress import iterate_with_progress
from dayzero.service.store import erasures, event_log, import_checks, merges, pending_users, tables
from dayzero.service.store.event_log import FILE_COLUMNS
from dayzero.service.store.migrations import v1_provenance
from dayzero.service.store.store import Store
from dayzero.service.store.transaction import WriteTransaction


class EventChanges(NamedTuple):
    """The difference between the stored imported events and a file."""

    inserted: pd.DataFrame
    deleted_numbers: list[int]
    affected_user_ids: list[str]  # those who lose events


def compute_changes(
    store: Store, last_event: int, log: pd.DataFrame, weights: Mapping[str, float], force: bool
) -> EventChanges:
    """Compare a ratings file with the store. This takes no lock.

    Args:
        store: The store.
        last_event: The highest event number to compare with.
        log: The file's events.
        weights: The new weight of each event type whose weight changes with this import.
        force: Accept a file that looks truncated.
    """
    outcomes = log.reindex(columns=["request_id", "value"]).astype({"request_id": "str"})
    file_events = pd.concat([widen_log(log), outcomes], axis="columns")
    user_ids = file_events["user_id"].unique()
    with store.read() as connection:
        erased_ids = erasures.filter_erased(erasures.read_erasures(connection), user_ids)
        aliases = merges.read_aliases(connection, user_ids)
    file_events = file_events[~file_events["user_id"].isin(erased_ids)]
    stored = event_log.read_events(store, last_event, with_source=True)
    is_imported = stored["imported"].to_numpy()
    if not force:
        import_checks.check_event_count(int(is_imported.sum()), len(file_events))
    is_replaced = v1_provenance.find_imported_events(store, stored, file_events)

    # A file may repeat what came over HTTP, as an export of the store itself does.
    http_events = stored[~(is_imported | is_replaced)]
    new_weights = http_events["event"].map(dict(weights)).astype(float)
    http_events = http_events.assign(event_weight=new_weights.fillna(http_events["event_weight"]))
    is_repeated, _ = _match_rows(
        _resolve_aliases(_fill_defaults(file_events), aliases), _fill_defaults(http_events)
    )
    file_events, imported = file_events[~is_repeated], stored[is_imported]
    imported = imported.assign(user_id=imported["merged_from"].fillna(imported["user_id"]))
    is_stored, is_in_file = _match_rows(file_events, imported[list(FILE_COLUMNS)])
    deleted_numbers = [*imported.index[~is_in_file].tolist(), *stored.index[is_replaced].tolist()]
    affected_user_ids = stored["user_id"].loc[deleted_numbers].unique().tolist()
    return EventChanges(file_events[~is_stored], deleted_numbers, affected_user_ids)


def _resolve_aliases(events: pd.DataFrame, aliases: merges.Aliases) -> pd.DataFrame:
    if not aliases:
        return events
    is_alias = events["user_id"].isin(aliases)
    pairs = events.loc[is_alias, ["user_id", "timestamp"]].itertuples(index=False)
    user_ids = events["user_id"].copy()
    user_ids[is_alias] = [merges.resolve_alias(aliases, *pair) for pair in pairs]
    return events.assign(user_id=user_ids)


def _fill_defaults(events: pd.DataFrame) -> pd.DataFrame:
    """Return what identifies an event in any source: `paid` equals `purchase` by its weight."""
    default_weights = pd.Series(
        np.where(events["rating"].isna(), PLAIN_WEIGHT, RATED_WEIGHT), events.index
    )
    return events[["user_id", "item_id", "rating", "timestamp"]].assign(
        count=events["count"].fillna(1), weight=events["event_weight"].fillna(default_weights)
    )


def _match_rows(left: pd.DataFrame, right: pd.DataFrame) -> tuple[Bools, Bools]:
    """Pair equal rows one to one, and return which rows of each table have a partner."""
    if left.empty or right.empty:
        return np.zeros(len(left), bool), np.zeros(len(right), bool)
    both = pd.concat([left, right], ignore_index=True)
    groups = both.groupby(list(both.columns), dropna=False, sort=False).ngroup().to_numpy()

    def find_paired(row_groups: Ints, other_groups: Ints) -> Bools:
        occurrence = pd.Series(row_groups).groupby(row_groups, sort=False).cumcount().to_numpy()
        return np.asarray(occurrence < np.bincount(other_groups, minlength=len(both))[row_groups])

    left_groups, right_groups = groups[: len(left)], groups[len(left) :]
    return find_paired(left_groups, right_groups), find_paired(right_groups, left_groups)


def apply_changes(transaction: WriteTransaction, changes: EventChanges) -> tuple[int, int]:
    """Write `changes` in `transaction`, and return the counts of inserted and deleted events."""
    deleted_count = transaction.delete_matching(tables.event_log.c.number, changes.deleted_numbers)
    inserted, last_event = changes.inserted, transaction.offsets.last_event
    # A user may have been erased since the comparison.
    erased_at = erasures.find_erasure_times(transaction, inserted["user_id"].unique())
    inserted = inserted[~inserted["user_id"].isin(erased_at)]
    starts = range(0, len(inserted), event_log.CHUNK_SIZE)
    for start in iterate_with_progress("Storing the ratings", "batches", starts):
        chunk = inserted[start : start + event_log.CHUNK_SIZE]
        columns = (pa.array(chunk[name], from_pandas=True).to_pylist() for name in FILE_COLUMNS)
        event_log.insert_events(
            transaction, (*FILE_COLUMNS, "imported"), list(zip(*columns, repeat(True)))
        )
    if inserted["timestamp"].notna().any():  # A later event over HTTP needs no search for a copy.
        previous_time = transaction.read_setup().get("latest_imported_time", -np.inf)
        latest_time = max(float(inserted["timestamp"].max()), previous_time)
        transaction.update_setup(latest_imported_time=latest_time)
    pending_users.enqueue_event_users(transaction, last_event)
    pending_users.enqueue_converted_users(transaction, changes.affected_user_ids)
    v1_provenance.finish_events(transaction)
    return len(inserted), deleted_count


def find_changed_weights(
    store: Store, old: Mapping[str, float], new: Mapping[str, float]
) -> dict[str, float]:
    """Return the new weights of the event types in `store`.

    `old` and `new` are the values of `--event`, and a type whose weight stays is omitted.
    """
    if old == new:
        return {}
    column = tables.event_log.c.event
    with store.read() as connection:
        names = connection.scalars(sa.select(column).where(column != "").distinct()).all()
    keys = {name: normalise_name(name) or name for name in names}
    before, after = (
        event_types.resolve_weights(set(keys.values()), weights) for weights in (old, new)
    )
    return {
        name: after[key]
        for name, key in keys.items()
        if key in after and after[key] != before.get(key)
    }


def update_weights(
    transaction: WriteTransaction, weights: Mapping[str, float], include_imported: bool
) -> None:
    """Give the stored events of each type in `weights` its weight.

    Args:
        transaction: The open write.
        weights: The result of `find_changed_weights`.
        include_imported: Update imported events too, since no file replaces them.
    """
    columns = tables.event_log.c
    statement = tables.event_log.update()
    statement = statement if include_imported else statement.where(~columns.imported)
    for name, weight in weights.items():
        transaction.connection.execute(
            statement.where(columns.event == name), {"event_weight": weight}
        )
