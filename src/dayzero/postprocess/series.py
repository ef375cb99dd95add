"""Of a series, the next unread volume and no later one.

The next volume takes the rank of the series' best item. Unread volumes and side stories up to the
volume after the user's furthest one keep their ranks. The series' other items move to the end.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dayzero.data.arrays import Bools, Ints
from dayzero.data.series import SeriesTable
from dayzero.postprocess.base import ListSource, RankedItems
from dayzero.postprocess.reordering import reorder_lists, truncate_lists

_MARGIN = 30  # items beyond k in the first call of the source, since some will be demoted
# A covered entry is another edition of a volume that was read, or is part of a read omnibus.
_UNREAD, _COVERED, _READ = 0, 1, 2


class _SeriesProgress(NamedTuple):
    """Entries of the `SeriesTable`, for each pair of a user and a series."""

    next_entries: Ints  # the volume to offer, or -1
    limits: Ints  # The unread entries before this one keep their ranks.


def offer_next_volumes(
    source: ListSource, table: SeriesTable, read_items: Sequence[Ints], eligible: Bools, k: int
) -> RankedItems:
    """Return lists in which each series is led by the user's next volume.

    Args:
        source: It is asked for longer lists until each has `k` items to offer or cannot grow.
        table: The catalogue's series.
        read_items: Each user's consumed items.
        eligible: [users, items], the items that pass the filters.
        k: The length of the result.
    """
    states, length = _build_states(table, read_items), k + _MARGIN
    while True:
        lists = source(length)
        if (table.entries[lists.item[lists.rank <= k]] < 0).all():
            return truncate_lists(lists, k)
        lengths = np.bincount(lists.user, minlength=len(eligible))
        lists, is_demoted = _insert_next_volumes(lists, table, states, eligible)
        offered_counts = np.bincount(lists.user[~is_demoted], minlength=len(eligible))
        if ((offered_counts >= k) | (lengths < length)).all():
            return reorder_lists(lists, lists.rank + is_demoted * length, k)
        length *= 4


def _expand_ranges(starts: Ints, stops: Ints) -> tuple[Ints, Ints, Ints]:
    """Return each element's range index and value, and each range's offset among the elements."""
    sizes = stops - starts
    indices, offsets = np.repeat(np.arange(len(sizes)), sizes), sizes.cumsum() - sizes
    return indices, np.arange(len(indices)) + (starts - offsets)[indices], offsets


def _build_states(table: SeriesTable, read_items: Sequence[Ints]) -> Ints:
    """Return [users, entries] of `_UNREAD`, `_COVERED` or `_READ`."""
    states = np.zeros((len(read_items), len(table.items)), np.int8)
    entries = table.entries[np.concatenate(read_items)]
    if len(rows := np.flatnonzero(entries >= 0)):
        users = np.repeat(np.arange(len(read_items)), list(map(len, read_items)))[rows]
        entries = entries[rows]
        starts, stops = table.number_starts[entries], table.content_stops[entries]
        indices, covered_entries, _ = _expand_ranges(starts, stops)
        states[users[indices], covered_entries] = _COVERED
        states[users, entries] = _READ
    return states


def _insert_next_volumes(
    lists: RankedItems, table: SeriesTable, states: Ints, eligible: Bools
) -> tuple[RankedItems, Bools]:
    """Return unsorted rows with each next volume at its series' best rank, and which to demote."""
    rows = np.flatnonzero(table.entries[lists.item] >= 0)
    users, entries = lists.user[rows], table.entries[lists.item[rows]]
    series = table.series[entries]
    _, best, pairs = np.unique(
        users * len(table.offsets) + series, return_index=True, return_inverse=True
    )
    next_entries, limits = _find_progress(table, states, eligible, users[best], series[best])
    # Of the next volume's editions the model's favourite is offered, unless it is an omnibus.
    numbers = np.where(next_entries < 0, -1, table.number_starts[next_entries])
    is_edition = table.number_starts[entries] == numbers[pairs]
    is_single = table.content_stops[entries] == table.number_stops[entries]
    next_entries = np.where((is_edition & is_single)[best], entries[best], next_entries)

    is_demoted, is_retained = np.zeros(len(lists.item), bool), np.ones(len(lists.item), bool)
    is_covered = states[users, entries] == _COVERED
    is_demoted[rows] = is_edition | is_covered | (entries >= limits[pairs])
    is_retained[rows] = entries != next_entries[pairs]
    inserted = rows[best[next_entries >= 0]]
    selected = np.append(inserted, np.flatnonzero(is_retained))
    result = RankedItems._make(column[selected] for column in lists)
    result.item[: len(inserted)] = table.items[next_entries[next_entries >= 0]]
    return result, np.append(np.zeros(len(inserted), bool), is_demoted[is_retained])


def _find_progress(
    table: SeriesTable, states: Ints, eligible: Bools, users: Ints, series: Ints
) -> _SeriesProgress:
    """Return the progress of each of `users` in the corresponding one of `series`."""
    pairs, entries, offsets = _expand_ranges(table.offsets[series], table.offsets[series + 1])
    end, entry_users, is_main = len(table.items), users[pairs], table.is_main[entries]
    is_read = states[entry_users, entries] != _UNREAD
    is_eligible = eligible[entry_users, table.items[entries]]

    def find_first(mask: Bools) -> Ints:
        return np.minimum.reduceat(np.where(mask, entries, end), offsets)

    furthest = np.maximum.reduceat(np.where(is_read, entries, -1), offsets)
    is_started = furthest >= 0
    # A reader waits for a next volume that is not eligible. Others get the first that is.
    is_after_start = entries > find_first(is_read)[pairs]
    due = find_first(is_main & ~is_read & np.where(is_started[pairs], is_after_start, is_eligible))
    due_stops = table.number_stops.take(due, mode="clip")
    next_entries = find_first(is_eligible & (entries >= due[pairs]) & (entries < due_stops[pairs]))
    following = find_first(is_main & (entries > furthest[pairs]))
    limits = np.where(
        is_started, table.number_stops.take(following, mode="clip"), np.where(due < end, 0, end)
    )
    return _SeriesProgress(np.where(next_entries < end, next_entries, -1), limits)
