"""Visits: runs of one user's events with no long gap between them.

The current visit of a history is the items of the request, and the run of browsing that ends the
history. It reads no clock, so a history always gets the same list.
"""

from dataclasses import replace

import numpy as np

from dayzero.data.arrays import Bools, Floats, Ints
from dayzero.data.baskets import assign_basket_numbers
from dayzero.data.entry_flags import BROWSING, EXCLUDING, REQUESTED
from dayzero.data.ratings import History

MAX_GAP_SECONDS = 1800  # the usual session timeout of web analytics
MIN_UNIX_SECONDS = 1e8  # Smaller times are positions or day numbers, whose gaps mean nothing.
# These are not tuned.
_MAX_BROWSED_COUNT = 20  # the latest entries of a longer run
_BROWSING_DECAY = 0.9  # for each later event of the visit
_MAX_BROWSING_RATIO = 0.5  # of the browsing's weight to the request's, since it may be days old


def assign_visit_numbers(users: Ints, times: Floats) -> Ints:
    """Return each entry's visit number, ordered by `users` and then `times`, with NaN first."""
    baskets = assign_basket_numbers(users, times)
    entries = np.unique(baskets, return_index=True)[1]  # one of each basket
    users, times = users[entries], times[entries]
    is_continued = (np.diff(users) == 0) & (np.diff(times) <= MAX_GAP_SECONDS)
    is_continued &= times[1:] > MIN_UNIX_SECONDS
    return np.asarray(np.append(0, np.cumsum(~is_continued))[baskets])


def find_visit(history: History) -> Bools:
    """Return a mask of the entries of `history` that are its current visit."""
    is_in_visit, is_browsing = history.is_requested, history.has_flag(BROWSING)
    if history.times is None or not is_browsing.any():
        return is_in_visit
    # A purchase or a rating ends a visit.
    start = np.fmax.reduce(history.times[~(is_in_visit | is_browsing)], initial=-np.inf)
    entries = np.flatnonzero(is_browsing & (history.times >= start))
    entries = entries[np.lexsort((history.items[entries], history.times[entries]))]
    entries = entries[-_MAX_BROWSED_COUNT:]
    gaps = np.flatnonzero(np.diff(history.times[entries]) > MAX_GAP_SECONDS)
    is_in_visit[entries[gaps.max(initial=-1) + 1 :]] = True
    return is_in_visit


def convert_visit_to_cart(history: History) -> History:
    """Return `history` as if the likes of its current visit had all come with the request.

    They become its last basket, and the strongest of them gets its highest confidence. So a model
    that has only seen purchases treats three views as it treats a cart of three.
    """
    is_requested = history.is_requested
    is_browsed = find_visit(history) & ~is_requested & (history.opinions > 0)
    if not is_browsed.any():
        return history
    assert history.times is not None
    assert history.flags is not None
    confidence = np.ones(len(history.items)) if history.confidence is None else history.confidence
    confidence, times, top = confidence.copy(), history.times[is_browsed], confidence.max()
    ages = np.unique(-times, return_inverse=True)[1]
    # The confidence of a bought or rated item is that of the past, and not of its latest view.
    weights, is_past = confidence[is_browsed], history.has_flag(EXCLUDING)[is_browsed]
    weights = np.where(is_past, weights.min(), weights) * _BROWSING_DECAY**ages
    weights /= weights.max()
    if cart_size := np.count_nonzero(is_requested & (history.opinions > 0)):
        weights *= min(_MAX_BROWSING_RATIO * cart_size / weights.sum(), _MAX_BROWSING_RATIO)
    confidence[is_requested], confidence[is_browsed] = top, top * weights
    now = np.nextafter(np.nanmax(history.times), np.inf)
    return replace(
        history,
        confidence=confidence,
        times=np.where(is_browsed | is_requested, now, history.times),
        flags=np.where(is_browsed, history.flags & ~BROWSING | REQUESTED, history.flags),
    )


def emphasise_visit(history: History, share: float) -> History:
    """Return `history` with at least `share` of its likes' weight on those of its current visit."""
    if not share or history.flags is None:
        return history
    history = convert_visit_to_cart(history)
    is_liked, is_in_visit, weights = history.opinions > 0, history.is_requested, history.weights
    visit_total, past_total = (weights[is_liked & x].sum() for x in (is_in_visit, ~is_in_visit))
    if not visit_total or visit_total >= share * (visit_total + past_total):
        return history
    factor = share / (1 - share) * past_total / visit_total
    return replace(history, confidence=np.where(is_in_visit, factor * weights, weights))
