"""Ratings for scorers: a sparse matrix to fit on, and histories to score."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

from dayzero.data.arrays import Bools, Floats, Ints, find_positions
from dayzero.data.catalogue import Catalogue
from dayzero.data.entry_flags import EXCLUDING, PURCHASED, RATED, REQUESTED, Flags
from dayzero.data.events import Events, Measure, compute_confidence, detect_measure, merge_repeats
from dayzero.data.feedback_policy import FeedbackPolicy, Thresholds, compute_opinions
from dayzero.data.occurrences import Occurrences
from dayzero.runtime.progress import track_progress
from dayzero.storage.serialization import Serializable

MAX_HISTORY_LENGTH = 100_000


class History(Serializable, type_id="history"):
    """One user's items, oldest first. A rating is NaN where the user gave none."""

    items: Ints
    ratings: Floats
    opinions: Ints  # 1 for a like, -1 for a dislike, 0 for neither
    user_id: str = ""
    confidence: Floats | None = None  # from counts and types of event. None where all are equal
    times: Floats | None = None  # of each item's latest event. Without them a history is a set
    occurrences: Occurrences | None = None  # None where each entry is one event
    flags: Flags | None = None  # None where every entry is `RATED`

    @classmethod
    def of(
        cls,
        likes: Sequence[int] | Ints = (),
        dislikes: Sequence[int] | Ints = (),
        user_id: str = "",
    ) -> Self:
        """Return a history with no ratings or times.

        Args:
            likes: The positions of the liked items.
            dislikes: The positions of the disliked items.
            user_id: The user.
        """
        items = np.array([*dislikes, *likes], dtype=np.int64)
        opinions = np.repeat([-1, 1], [len(dislikes), len(likes)])
        return cls(items, np.full(len(items), np.nan), opinions, user_id)

    @property
    def likes(self) -> Ints:
        return self.items[self.opinions > 0]

    @property
    def purchases(self) -> Ints:
        """The items that the user bought, and has neither returned nor disliked."""
        return self.items[self.is_purchased]

    @property
    def is_purchased(self) -> Bools:
        return self.has_flag(PURCHASED) & (self.opinions >= 0)

    @property
    def is_requested(self) -> Bools:
        """Whether each entry came with the request, by way of `followed_by`."""
        return self.has_flag(REQUESTED)

    def has_flag(self, flags: np.uint8) -> Bools:
        """Return whether each entry has any of `flags`."""
        return self._get_flags() & flags != 0

    def _get_flags(self) -> Flags:
        return np.full(len(self.items), RATED) if self.flags is None else self.flags

    def barred(self, repeats: bool) -> Ints:
        """Return the items to exclude: those that were bought, rated, disliked or requested.

        If `repeats` is true, only the last two are. Browsing never excludes an item.
        """
        is_barred = self.has_flag(EXCLUDING)
        if repeats:
            is_barred &= (self.opinions < 0) | self.is_requested
        return self.items[is_barred]

    def followed_by(self, later: History) -> Self:
        """Return this history with `later`, such as a cart, as an overriding last basket."""
        earlier = self.only(~np.isin(self.items, later.items))
        confidence, times = earlier.confidence, None
        if self.times is not None and self.timed:
            now = np.nextafter(np.nanmax(self.times), np.inf)
            times = np.append(np.asarray(earlier.times, float), np.full(len(later.items), now))
        if confidence is not None:  # The later items get the highest confidence so far.
            confidence = np.append(confidence, np.full(len(later.items), confidence.max(initial=1)))
        return replace(
            earlier,
            items=np.append(earlier.items, later.items),
            ratings=np.append(earlier.ratings, later.ratings),
            opinions=np.append(earlier.opinions, later.opinions),
            confidence=confidence,
            times=times,
            flags=np.append(earlier._get_flags(), np.full(len(later.items), REQUESTED)),
            occurrences=self._carry_occurrences(np.append(earlier.items, later.items)),
        )

    def get_occurrences(self) -> Occurrences:
        """Return `occurrences`, or else one for each entry."""
        times = np.full(len(self.items), np.nan) if self.times is None else self.times
        return self.occurrences or Occurrences.from_single_times(times)

    def _carry_occurrences(self, items: Ints) -> Occurrences:
        """Return the occurrences of `items`, which are none for an item outside this history."""
        entries = {item: entry for entry, item in enumerate(self.items.tolist())}
        indices = np.array([entries.get(item, -1) for item in items.tolist()], np.intp)
        return self.get_occurrences().select_padded(indices)

    @property
    def timed(self) -> bool:
        return self.times is not None and not np.isnan(self.times).all()

    @property
    def weights(self) -> Floats:
        """Each entry's confidence, scaled so that the likes have a mean of 1."""
        return _normalise_confidence(self.confidence, self.opinions > 0)

    def only(self, kept: Bools | Ints | slice) -> Self:
        """Return the entries that `kept`, a mask, an array of indices or a slice, selects."""
        return replace(
            self,
            items=self.items[kept],
            ratings=self.ratings[kept],
            opinions=self.opinions[kept],
            confidence=_select_optional(self.confidence, kept),
            times=_select_optional(self.times, kept),
            flags=_select_optional(self.flags, kept),
            occurrences=self.occurrences and self.occurrences[kept],
        )


def _select_optional[T: np.generic](
    values: NDArray[T] | None, selection: Bools | Ints | slice
) -> NDArray[T] | None:
    return None if values is None else values[selection]


def _normalise_confidence(confidence: Floats | None, liked: Bools) -> Floats:
    if confidence is None or not liked.any():
        return np.ones(len(liked), np.float32)
    return np.asarray(confidence / confidence[liked].mean(), np.float32)


def build_user_rows(starts: Ints, items: Ints, values: Floats, n_items: int) -> csr_array:
    """Return a [users, items] matrix without explicit zeros.

    Args:
        starts: [users + 1] of offsets into `items` and `values`.
        items: Each entry's column.
        values: Each entry's value. The matrix reuses this array and modifies it.
        n_items: The number of columns.
    """
    indices = (items.astype(np.int32), starts.astype(np.int32))
    matrix = csr_array((values, *indices), shape=(len(starts) - 1, n_items))
    matrix.eliminate_zeros()
    matrix.sort_indices()
    return matrix


def build_indicator_matrix(histories: Sequence[History], opinion: int, n_items: int) -> csr_array:
    """Return a [users, items] matrix of the likes' weights, or of 1 for each dislike.

    Args:
        histories: One for each row.
        opinion: 1 for the likes, or -1 for the dislikes.
        n_items: The number of columns.
    """
    items = [history.items[history.opinions == opinion] for history in histories]
    starts = np.cumsum([0, *map(len, items)])
    weights = np.ones(starts[-1], np.float32)
    if opinion > 0 and any(history.confidence is not None for history in histories):
        weights = np.concatenate([history.weights[history.opinions > 0] for history in histories])
    entries = (weights, np.concatenate(items), starts)
    return csr_array(entries, shape=(len(histories), n_items))


class Ratings(Serializable, type_id="ratings", field_ids={"latest_times": "latest"}):
    """One entry for each user and item, grouped by user, in the order of their history."""

    user_ids: list[str]
    users: Ints
    items: Ints
    values: Floats
    opinions: Ints
    n_items: int
    liked_from: float  # on the scale of the measure
    measure: Measure
    times: Floats  # of each entry's first event
    confidence: Floats | None
    latest_times: Floats | None = None  # of each entry's latest event, where any has several
    counts: Floats | None = None  # the count in each entry's `confidence`, until it is capped
    occurrences: Occurrences | None = None  # None where each entry is one event
    flags: Flags | None = None

    @classmethod
    @track_progress("Sorting the ratings")
    def from_log(
        cls,
        log: pd.DataFrame,
        catalogue: Catalogue,
        liked_from: float | None = None,
        row_mask: Bools | None = None,
        thresholds: Thresholds | None = None,
    ) -> Self:
        """Return the ratings of an event log, with each user's repeated events merged.

        Args:
            log: The event log.
            catalogue: Gives the positions of the items.
            liked_from: The like threshold. By default it is inferred from the whole log.
            row_mask: The rows of `log` to use, or None for all.
            thresholds: The like thresholds of the other measures, for entries that have only those.
        """
        measure, has_types = detect_measure(log), "event_weight" in log
        liked_from = FeedbackPolicy(liked_from).resolve_threshold(log)
        log = log if row_mask is None else log[row_mask]
        users, user_ids = pd.factorize(log["user_id"])
        items = catalogue.get_positions(log["item_id"])
        events = Events.from_log(log, users.astype(np.int32), items, log.get("event"))
        del users, items
        if (events.users[1:] < events.users[:-1]).any():
            events = events.select_rows(np.argsort(events.users, kind="stable"))
        return cls.from_events(
            user_ids.tolist(), events, len(catalogue), measure, has_types, liked_from, thresholds
        )

    @classmethod
    def from_events(
        cls,
        user_ids: list[str],
        events: Events,
        n_items: int,
        measure: Measure,
        has_types: bool,
        liked_from: float,
        thresholds: Thresholds | None = None,
    ) -> Self:
        """Return the ratings of events that are grouped by user.

        Args:
            user_ids: The id of each user index.
            events: The unmerged events.
            n_items: The number of items in the catalogue.
            measure: The column that distinguishes likes.
            has_types: The log has event types.
            liked_from: The like threshold, on the scale of `measure`.
            thresholds: The like thresholds of the other measures.
        """
        # A repeated rating replaces the earlier one, and adds no confidence.
        events = merge_repeats(events, n_items, measure != "rating" or events.weights is not None)
        if measure == "rating" and not has_types:  # A blank is then no purchase.
            events = events._replace(flags=np.full(len(events.users), RATED))
        return cls(
            user_ids,
            events.users,
            events.items,
            events.ratings,
            compute_opinions(
                events, measure, has_types, {**(thresholds or {}), measure: liked_from}
            ),
            n_items,
            liked_from,
            measure,
            events.times,
            compute_confidence(events),
            events.latest_times,
            events.counts,
            events.occurrences,
            events.flags,
        )

    def __len__(self) -> int:
        return len(self.items)

    def select_entries(self, mask: Bools) -> Self:
        """Return the entries that `mask` selects, without the users who then have none."""
        if mask.all():
            return self
        users = self.users[mask]
        has_entries = np.bincount(users, minlength=len(self.user_ids)) > 0
        return replace(
            self,
            user_ids=[self.user_ids[user] for user in np.flatnonzero(has_entries)],
            users=(has_entries.cumsum(dtype=np.int32) - 1)[users],
            items=self.items[mask],
            values=self.values[mask],
            opinions=self.opinions[mask],
            times=self.times[mask],
            confidence=_select_optional(self.confidence, mask),
            latest_times=_select_optional(self.latest_times, mask),
            counts=_select_optional(self.counts, mask),
            flags=_select_optional(self.flags, mask),
            occurrences=self.occurrences and self.occurrences[mask],
        )

    def find_entries(self, pairs: pd.DataFrame, catalogue: Catalogue) -> Ints:
        """Return the entry for each user_id and item_id of `pairs` in `catalogue`, or -1."""
        users = find_positions(pairs["user_id"], self.user_ids).astype(np.int64)
        pair_keys = users * self.n_items + catalogue.get_positions(pairs["item_id"])
        # Only those users' entries are indexed, since the rest may be millions.
        entries = np.flatnonzero(np.isin(np.arange(len(self.user_ids)), users)[self.users])
        keys = pd.Index(self.users[entries].astype(np.int64) * self.n_items + self.items[entries])
        return np.asarray(np.append(entries, -1)[keys.get_indexer(pd.Index(pair_keys))])

    def build_pair_mask(self, pairs: pd.DataFrame, catalogue: Catalogue) -> Bools:
        """Return a mask of the entries that `find_entries` gives for `pairs` and `catalogue`."""
        mask = np.zeros(len(self) + 1, dtype=bool)
        mask[self.find_entries(pairs, catalogue)] = True
        return mask[:-1]

    @cached_property
    def liked(self) -> Bools:
        return self.opinions > 0

    @property
    def is_purchased(self) -> Bools:
        """Whether each entry is a purchase that was neither returned nor disliked."""
        flags = RATED if self.flags is None else self.flags
        return (flags & PURCHASED != 0) & (self.opinions >= 0)

    @cached_property
    def row_by_user_id(self) -> dict[str, int]:
        return {user_id: row for row, user_id in enumerate(self.user_ids)}

    @cached_property
    def starts(self) -> Ints:
        """[users + 1] of the offsets of each user's entries."""
        users = np.arange(len(self.user_ids) + 1, dtype=self.users.dtype)
        return np.searchsorted(self.users, users).astype(np.int32)

    def get_history(self, user_id: str) -> History:
        """Return the history of `user_id`, which is empty for an unknown user."""
        row = self.row_by_user_id.get(user_id)
        span = slice(0) if row is None else slice(self.starts[row], self.starts[row + 1])
        entries = self.items[span], self.values[span], self.opinions[span]
        times = self.times if self.latest_times is None else self.latest_times
        confidence = _select_optional(self.confidence, span)
        occurrences = self.occurrences and self.occurrences[span]
        flags = _select_optional(self.flags, span)
        return History(*entries, user_id, confidence, times[span], occurrences, flags)

    def list_histories(self) -> list[History]:
        """Return every user's history, in the order of `user_ids`."""
        return [self.get_history(user_id) for user_id in self.user_ids]

    def find_row(self, history: History) -> int | None:
        """Return the row with the user id and the same items as `history`, or None."""
        stored_items = self.get_history(history.user_id).items
        is_same = np.array_equal(np.sort(stored_items), np.sort(history.items))
        return self.row_by_user_id.get(history.user_id) if is_same else None

    @cached_property
    def matrix(self) -> csr_array:
        """[users, items] of the ratings above zero, and of the weights of likes with no rating."""
        return self._build_matrix(self.starts, self.items, self.values, self.like_weights)

    @cached_property
    def likes(self) -> csr_array:
        """[users, items] with each like's weight. Those have a mean of 1."""
        return build_user_rows(self.starts, self.items, self.like_weights, self.n_items)

    @property
    def like_weights(self) -> Floats:
        """Each entry's weight. The likes have a mean of 1, and the other entries are 0."""
        return _normalise_confidence(self.confidence, self.liked) * self.liked

    def build_rating_rows(self, histories: Sequence[History]) -> csr_array:
        """Return `histories` as rows in the form of `matrix`."""
        starts = np.cumsum([0, *(len(history.items) for history in histories)])
        items = np.concatenate([history.items for history in histories])
        values = np.concatenate([history.ratings for history in histories])
        likes = np.concatenate([h.weights * (h.opinions > 0) for h in histories])
        return self._build_matrix(starts, items, values, likes)

    @cached_property
    def user_counts(self) -> Ints:
        """The number of users who have each item in their history."""
        return np.bincount(self.items, minlength=self.n_items)

    @cached_property
    def normalised_item_users(self) -> csr_array:
        """[items, users] of the likes, with rows of unit length."""
        lengths = np.sqrt(np.maximum(self.likes.power(2).sum(axis=0), 1e-12))
        return csr_array((self.likes / lengths).T)

    @cached_property
    def max_rating(self) -> float:
        """The highest rating, which is also the value of a like with no rating."""
        return float(np.fmax.reduce(self.values, initial=1))

    def _build_matrix(self, starts: Ints, items: Ints, values: Floats, likes: Floats) -> csr_array:
        # In a log with ratings, an unrated like is capped at the highest rating.
        unrated = np.minimum(likes, 1) * self.max_rating if self.measure == "rating" else likes
        values = np.where(np.isnan(values), unrated, np.maximum(values, 0))
        return build_user_rows(starts, items, values, self.n_items)
