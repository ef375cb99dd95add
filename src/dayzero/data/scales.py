"""Inferring the scale of ratings, robustly against outliers."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from dayzero.data.arrays import Bools, Floats, Ints

BINARY_THRESHOLD = 0.5
# The top of each standard scale, and its like threshold.
_THRESHOLD_BY_TOP = {1: BINARY_THRESHOLD, 5: 4, 10: 8, 100: 80, np.inf: 1}
_OUTLIER_SHARE = 0.02  # of the highest values, which are ignored
_MIN_COUNT_TO_TRIM, MIN_COUNT_TO_INFER_SCALE = 20, 50


@dataclass(frozen=True)
class RatingScale:
    """A rating scale, with its like threshold and its codes for a missing rating."""

    bottom: float
    top: float  # infinite for counts
    liked_from: float
    unrated: tuple[float, ...] = ()  # such as Book-Crossing's 0 and MyAnimeList's -1

    @classmethod
    def from_ratings(cls, ratings: Floats) -> Self:
        """Infer the scale of `ratings`, ignoring NaN."""
        value_counts = pd.Series(ratings, copy=False).value_counts().sort_index()
        values, counts = value_counts.index.to_numpy(float), value_counts.to_numpy()
        if not (is_positive := values > 0).any():
            return cls(-np.inf, 1, BINARY_THRESHOLD)
        highest = _compute_trimmed_maximum(values[is_positive], counts[is_positive])
        top = _round_up_to_standard_top(highest)
        # Counts fall off from their lowest value, through a long tail of different ones.
        if top == np.inf or (
            counts[is_positive].argmax() == 0 and (values > max(top, 5)).sum() > 5
        ):
            return cls(-np.inf, np.inf, _THRESHOLD_BY_TOP[np.inf])
        negative_values = values[(values < 0) & (values >= -top)]
        is_symmetric = highest <= 2 or len(negative_values) > 1 or is_positive.sum() == 1
        if is_symmetric and len(negative_values) and negative_values[0] <= -highest / 2:
            return cls(-top, top, float(values[is_positive][0]) if top > 1 else BINARY_THRESHOLD)
        liked_from = _THRESHOLD_BY_TOP[top]
        if 1 < highest < liked_from and counts.sum() >= MIN_COUNT_TO_INFER_SCALE:
            # The scale ends lower, at 3, 7 or 20.
            liked_from, top = round(0.8 * highest, 6), min(top, float(np.ceil(1.1 * highest)))
        # A true zero is about as rare as the ratings next to it.
        low_rating_count = counts[is_positive & (values <= top / 5)].max(initial=0)
        no_rating = (values < 0) | ((values == 0) & (counts > 1.5 * low_rating_count) & (top > 1))
        return cls(0, top, liked_from, tuple(values[no_rating]))

    def find_outliers(self, ratings: Floats) -> Bools:
        """Return a mask of the `ratings` that are outside the scale."""
        return (ratings < self.bottom) | (ratings > self.top)


def _round_up_to_standard_top(value: float) -> float:
    return next(top for top in _THRESHOLD_BY_TOP if value <= top)


def _compute_trimmed_maximum(values: Floats, counts: Ints) -> float:
    """Return the highest of the sorted positive `values` that `counts` shows is no outlier."""
    total, n = counts.sum(), len(values)
    # A code such as 99 stands far above the scale of all the other values.
    while n > 1 and values[n - 1] > 2 * max(_round_up_to_standard_top(values[n - 2]), 5):
        if counts[n - 1 :].sum() >= total / 2 or (n == 2 and counts[1] > 1):
            break
        n -= 1
    values, counts = values[:n], counts[:n]
    if total < _MIN_COUNT_TO_TRIM:
        # Too few to trim. One 6 among ratings up to 5 is a typo, and an 8 shows a scale to 10.
        is_typo = (
            n > 1 and counts[-1] == 1 and values[-2] == 5 and values[-1] < _THRESHOLD_BY_TOP[10]
        )
        return float(values[-1 - is_typo])
    outlier_count = max(1, int(_OUTLIER_SHARE * total))
    highest = values[np.searchsorted(np.cumsum(counts), counts.sum() - outlier_count)]
    # Trimmed values are restored if they continue in small steps towards a standard top.
    upper_values = values[(values >= highest) & (values <= _round_up_to_standard_top(highest))]
    is_gap = np.diff(upper_values, append=np.inf) > max(1, highest / 10)
    return float(upper_values[is_gap.argmax()])


def compute_dislike_threshold(liked_from: float) -> float:
    """Return the highest rating that is a dislike: 2.5 if `liked_from` is 4, and in proportion."""
    return liked_from * 2.5 / 4


def classify_ratings(ratings: Floats, liked_from: float) -> Ints:
    """Return 1 for `ratings` from `liked_from`, -1 for dislikes, and 0 between them or for NaN."""
    liked = ratings >= liked_from
    return liked.astype(np.int8) - (~liked & (ratings <= compute_dislike_threshold(liked_from)))
