"""Where a list shows the items that its user has browsed, and neither bought nor rated.

Such an item may be recommended, but it is part of the model's input and so matches itself. With no
limit, a list would be the user's last ten views.
"""

from collections.abc import Sequence

import numpy as np

from dayzero.data.arrays import Floats, Ints
from dayzero.data.entry_flags import BROWSING, EXCLUDING
from dayzero.data.ratings import History
from dayzero.data.visits import find_visit

# The number of other items that precede each browsed one. The user has just seen those of the
# current visit, and may have forgotten the earlier ones.
_VISIT_SPACING, _EARLIER_SPACING = 9, 4


def space_out_browsed_items(scores: Floats, histories: Sequence[History]) -> Floats:
    """Return [users, items] `scores`, with the browsed items of `histories` lowered in place.

    Each is at most the score of the item that must precede it, and their order stays.
    """
    for row, history in zip(scores, histories, strict=True):
        if history.flags is None or not (is_browsed := ~history.has_flag(EXCLUDING)).any():
            continue
        other_scores, is_in_visit = np.delete(row, history.items), find_visit(history)
        _lower_scores(row, history.items[is_browsed & is_in_visit], other_scores, _VISIT_SPACING)
        _lower_scores(row, history.items[is_browsed & ~is_in_visit], other_scores, _EARLIER_SPACING)
    return scores


def space_out_viewed_purchases(scores: Floats, histories: Sequence[History]) -> Floats:
    """Lower `scores` in place, for the purchases that `histories` browse again in their visits."""
    for row, history in zip(scores, histories, strict=True):
        if (is_browsed := history.is_purchased & history.has_flag(BROWSING)).any():
            is_in_visit = find_visit(history)
            other_scores = np.delete(row, history.items[is_in_visit | ~history.is_purchased])
            items = history.items[is_browsed & is_in_visit]
            _lower_scores(row, items, other_scores, _VISIT_SPACING)
    return scores


def _lower_scores(row: Floats, items: Ints, other_scores: Floats, spacing: int) -> None:
    """Put `spacing` more of `other_scores` before each of `items` in `row`."""
    if not len(items) or len(other_scores) < _VISIT_SPACING:
        return
    count = min(spacing * len(items) + 1, len(other_scores))
    best = np.sort(np.partition(other_scores, -count)[-count:])[::-1]
    items = items[np.lexsort((items, -row[items]))]
    indices = np.minimum(spacing * np.arange(1, len(items) + 1), count - 1)
    row[items] = np.minimum(row[items], (best[indices - 1] + best[indices]) / 2)
