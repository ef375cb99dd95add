"""The refit gate: validate the new events, quarantine a harmful batch, and fit on all the rest.

A refit is never refused. Events are quarantined only if learning them costs the users who were
known before a large share of their nDCG, and every refit examines the quarantined events again.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from dayzero.data.arrays import Bools, Floats, Ints
from dayzero.data.event_logs import narrow_log
from dayzero.encoders.item_index import ItemIndex
from dayzero.errors import InputError
from dayzero.evaluation.cohorts import EventArrays
from dayzero.evaluation.holdout import Holdout, K
from dayzero.recommending.inputs import InputData
from dayzero.scorers.collaborative.popularity import PopularityModel
from dayzero.scorers.fitting import FittedScorer, fit_scorer
from dayzero.scorers.registry import get_scorer_name

# Relative losses of nDCG. One new item at rank 1 costs at most 0.37 in the ranks below it, so a
# top seller passes. The lower limit keeps a batch from returning as soon as it is slightly diluted.
_QUARANTINE_LOSS, _RELEASE_LOSS = 0.5, 0.15
_MIN_Z_SCORE = 3.0
# A small or sparse log gives too few hits for a strict test, so less evidence is required where
# enough items have surged to fill half of a list.
_MIN_SURGING_ITEM_COUNT, _SURGE_LOSS, _MIN_SURGE_Z_SCORE = K // 2, 0.3, 1.0
_MIN_TRUSTED_USER_COUNT = 20  # With fewer, no loss can be significant.
_MAX_SEARCH_ROUNDS = 3
_LIST_NAMES = ("known users' lists", "the anonymous list", "the best-seller list")


class RefitResult(NamedTuple):
    """The outcome of a refit. It holds no user ids other than those inside the model."""

    fitted: FittedScorer
    detail: str  # describes the validation
    excluded: list[tuple[int, int]]  # inclusive ranges of event numbers that were not learned


def refit_model(
    current: FittedScorer,
    data: InputData,
    events: pd.DataFrame,
    last_learned: int,
    excluded: Sequence[tuple[int, int]],
    *,
    index: ItemIndex | None,
    must_replace: bool,
) -> RefitResult:
    """Fit the scorer of `current` on every event that is not quarantined.

    Args:
        current: The model in use.
        data: The catalogue, the reading options and the available items. Its log is ignored.
        events: The whole log, with all of `event_logs.COLUMNS`, indexed by event number.
        last_learned: The number of the last event that `current` was offered.
        excluded: Inclusive ranges of event numbers that `current` did not learn.
        index: The item index to reuse, or None to build one.
        must_replace: Whether `current` learned events that were since deleted or changed. It is
            then not used as the baseline.

    Raises:
        InputError: If `events` is empty and the scorer needs ratings.
    """
    scorer = current.scorer
    if events.empty:
        if scorer.needs_ratings(data.catalogue):
            raise InputError(
                f"The {get_scorer_name(type(scorer))} scorer learns from events, and the log has "
                "none left. Add events, or use the auto scorer."
            )
        return RefitResult(
            fit_scorer(scorer, data.catalogue, None, index), "The log has no events.", []
        )
    if scorer.use_of_ratings == "none":
        fitted = fit_scorer(scorer, data.catalogue, None, index)
        return RefitResult(fitted, "The scorer does not learn from events.", [])

    events = events.sort_index()
    numbers = events.index.to_numpy()
    gate = _Gate(current, data, events, index)
    is_comparable = not must_replace and current.n_items == len(data.catalogue)
    rejected, detail = gate.validate_events(
        build_range_mask(numbers, excluded), numbers > last_learned, is_comparable
    )
    return RefitResult(gate.fit_events(~rejected), detail, _build_ranges(numbers, rejected))


class _Gate:
    """Fits and validates models on subsets of one log. Every mask selects events."""

    def __init__(
        self, current: FittedScorer, data: InputData, events: pd.DataFrame, index: ItemIndex | None
    ) -> None:
        self.current, self.events, self.index = current, events, index
        log = narrow_log(events)
        self.data = replace(
            data, log=log, input_config=data.input_config.fit_threshold(log), recent_logs=()
        )
        self.arrays = EventArrays.from_log(events, data.catalogue)

    def fit_events(self, mask: Bools) -> FittedScorer:
        data = self.data
        ratings = data.ratings if mask.all() else data.build_ratings(narrow_log(self.events[mask]))
        fitted = fit_scorer(self.current.scorer, data.catalogue, ratings, self.index)
        self.index = fitted.index
        return fitted

    def validate_events(
        self, quarantined: Bools, new: Bools, is_comparable: bool
    ) -> tuple[Bools, str]:
        """Return the events to quarantine, and a description of the validation."""
        arrays, new = self.arrays, new & ~quarantined
        trusted, no_events = ~(quarantined | new), np.zeros_like(new)
        if arrays.count_users(trusted) < _MIN_TRUSTED_USER_COUNT:
            trusted, new, is_comparable = ~quarantined, no_events, False
        if (cohort := arrays.find_precursors(new, trusted)).any():
            trusted, new, is_comparable = trusted & ~cohort, new | cohort, False
        if quarantined.any() and (cohort := arrays.find_continued(quarantined, new, trusted)).any():
            trusted, is_comparable = trusted | cohort, False
        validation = None if trusted.all() else _Validation(self, trusted, new & ~trusted)
        if not (validation and validation.holdout.histories):
            return no_events, f"It learned all {len(new):,} events, without validation."

        # Comparing with the current model saves a fit, but a loss is confirmed on a fair baseline.
        baseline = validation.score_current() if is_comparable else None
        if baseline is None or validation.is_harmful(no_events, baseline, _QUARANTINE_LOSS):
            baseline = validation.score_without(~trusted)
        rejected = validation.find_harmful_events(baseline)
        if (retained := rejected | (quarantined & ~trusted)).sum() > rejected.sum():
            reference = validation.score_without(retained)
            if validation.is_harmful(rejected, reference, _RELEASE_LOSS):
                rejected = retained
        return rejected, validation.describe_outcome(rejected, baseline)

    @cached_property
    def entries(self) -> Ints:
        """Each event's index among the entries of the whole log's ratings."""
        assert self.data.ratings is not None
        return self.data.ratings.find_entries(self.events, self.data.catalogue)


class _Validation:
    """One holdout, and the scores of the models that were fitted without it."""

    def __init__(self, gate: _Gate, trusted: Bools, new: Bools) -> None:
        ratings = gate.data.ratings
        assert ratings is not None
        is_trusted, is_new = (
            np.bincount(gate.entries[mask], minlength=len(ratings)) > 0 for mask in (trusted, new)
        )
        self.gate, self.trusted, self.ratings = gate, trusted, ratings
        self.holdout = Holdout.from_ratings(
            ratings, gate.data.catalogue.keys, is_trusted, is_new & ~is_trusted
        )
        self.is_held_out = self.holdout.entries[gate.entries]
        self._scores: dict[bytes, Floats] = {}

    def score_fitted(self, fitted: FittedScorer, mask: Bools) -> Floats:
        """Return nDCG as [`_LIST_NAMES`, users] for a model of the events in `mask`.

        The best-seller list is scored too, since a learned ranker may ignore a batch while it is
        the latest, and promote it at the next refit.
        """
        data, ratings = self.gate.data, self.ratings
        is_liked = ratings.liked & (np.bincount(self.gate.entries[mask], None, len(ratings)) > 0)
        counts = np.bincount(ratings.items[is_liked], minlength=ratings.n_items).astype(float)
        models = (fitted.model, False), (fitted.model, True), (PopularityModel(counts, None), True)
        return np.array(
            [
                self.holdout.score_model(model, data.catalogue, data.available, anonymous)
                for model, anonymous in models
            ]
        )

    def score_current(self) -> Floats:
        """Score the current model, which has learned the targets of the inactive users.

        Their personalised lists would always show a loss, so they are scored as ties if there
        are enough active users to compare on.
        """
        scores = self.score_fitted(self.gate.current, self.trusted & ~self.is_held_out)
        is_active = self.holdout.is_active
        if is_active.sum() >= _MIN_TRUSTED_USER_COUNT:
            scores[0, ~is_active] = self.score_without(np.zeros_like(self.trusted))[0, ~is_active]
        return scores

    def score_without(self, rejected: Bools) -> Floats:
        mask = ~(rejected | self.is_held_out)
        if (key := np.packbits(mask).tobytes()) not in self._scores:
            self._scores[key] = self.score_fitted(self.gate.fit_events(mask), mask)
        return self._scores[key]

    def is_harmful(self, rejected: Bools, baseline: Floats, max_loss: float) -> bool:
        """Return whether a model that learns all but `rejected` loses more than `max_loss`."""
        surging_count = self.gate.arrays.count_surging_items(
            ~(self.trusted | rejected), self.trusted
        )
        z_score = _MIN_Z_SCORE
        if surging_count >= _MIN_SURGING_ITEM_COUNT:
            max_loss, z_score = min(max_loss, _SURGE_LOSS), _MIN_SURGE_Z_SCORE
        return self.holdout.measure_loss(baseline, self.score_without(rejected), z_score) > max_loss

    def find_harmful_events(self, baseline: Floats) -> Bools:
        """Reject outliers, then all unknown users, then all suspects, until no harm is left."""
        arrays, suspects = self.gate.arrays, ~self.trusted
        rejected = np.zeros_like(suspects)
        for round_index in range(_MAX_SEARCH_ROUNDS + 2):
            if not self.is_harmful(rejected, baseline, _QUARANTINE_LOSS):
                return rejected
            if round_index < _MAX_SEARCH_ROUNDS:
                rejected |= arrays.find_outliers(suspects & ~rejected, self.trusted)
            else:
                rejected |= ~arrays.find_user_events(self.trusted)
        return suspects

    def describe_outcome(self, rejected: Bools, baseline: Floats) -> str:
        accepted = self.score_without(rejected)
        sample = f"{len(self.holdout.histories):,} validation users"
        if not rejected.any():
            return (
                f"It learned all {len(rejected):,} events. On {sample} its nDCG@{K} is "
                f"{accepted[0].mean():.3f}, against {baseline[0].mean():.3f} before."
            )
        unfiltered = self.score_without(np.zeros_like(rejected))
        ratios = unfiltered.mean(axis=1) / (accepted.mean(axis=1) + 1e-12)
        list_type = int(np.argmin(ratios))
        return (
            f"It learned {(~rejected).sum():,} events, and quarantined {rejected.sum():,} events "
            f"of {self.gate.arrays.count_users(rejected):,} users. On {sample} they lower the "
            f"nDCG@{K} of {_LIST_NAMES[list_type]} from "
            f"{accepted[list_type].mean():.3f} to {unfiltered[list_type].mean():.3f}."
        )


def build_range_mask(numbers: Ints, ranges: Sequence[tuple[int, int]]) -> Bools:
    """Return which of the sorted event `numbers` lie in one of the inclusive `ranges`."""
    mask = np.zeros(len(numbers), bool)
    for first, last in ranges:
        mask[np.searchsorted(numbers, first) : np.searchsorted(numbers, last, "right")] = True
    return mask


def _build_ranges(numbers: Ints, mask: Bools) -> list[tuple[int, int]]:
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
    return [(int(numbers[start]), int(numbers[stop - 1])) for start, stop in edges]
