"""Retrieval by scoring the whole catalogue."""

from collections.abc import Sequence

import numpy as np

from dayzero.data.arrays import Bools, Floats
from dayzero.data.ratings import History
from dayzero.errors import InputError
from dayzero.retrieval.base import Candidates
from dayzero.scorers.base import Model

_BUCKETS_PER_RESULT = 16


class ExhaustiveRetriever:
    """Holds [users, items] scores of `model`, whose `shortlist` is by default its `score`.

    It serves one block of users, and reuses their scores when a longer list is needed.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self._last_call: tuple[list[History], Bools, Floats] | None = None

    def retrieve(self, histories: Sequence[History], eligible: Bools, k: int) -> Candidates:
        """Return at least the `k` best `eligible` items for each of `histories`."""
        if (scores := self._find_scores(histories, eligible)) is None:
            scores = self.model.shortlist(histories, eligible, k)
            if np.shape(scores) != eligible.shape:
                raise InputError(f"The scores' shape is {np.shape(scores)}, not [users, items].")
            self._last_call = list(histories), eligible, scores
        return select_candidates(scores, eligible, k)

    def _find_scores(self, histories: Sequence[History], eligible: Bools) -> Floats | None:
        if self._last_call is None:
            return None
        last_histories, last_eligible, scores = self._last_call
        is_same = last_histories == list(histories) and np.array_equal(last_eligible, eligible)
        # A model that searches leaves the items beyond its k at -inf.
        return scores if is_same and not (eligible & (scores == -np.inf)).any() else None


def select_candidates(scores: Floats, eligible: Bools, k: int) -> Candidates:
    """Return the `eligible` cells of `scores` that reach a lower bound on their row's `k`-th best.

    The bound is the k-th highest of some buckets' maxima, which is quicker than a partition.
    """
    scores, (user_count, item_count) = np.where(eligible, scores, -np.inf), scores.shape
    k, bucket_count = min(k, item_count), min(_BUCKETS_PER_RESULT * k, item_count)
    remainder = item_count % bucket_count
    head, tail = scores[:, : item_count - remainder], scores[:, item_count - remainder :]
    maxima = head.reshape(user_count, -1, bucket_count).max(axis=1)
    np.maximum(maxima[:, :remainder], tail, out=maxima[:, :remainder])
    bounds = np.maximum(np.partition(maxima, -k, axis=1)[:, [-k]], np.finfo(scores.dtype).min)
    rows, items = np.divmod(np.flatnonzero(scores >= bounds), item_count)
    counts = np.bincount(rows, minlength=user_count)
    is_short = counts < k
    if not (maxima < np.inf).all() or (counts[is_short] < eligible[is_short].sum(axis=1)).any():
        raise InputError("The scorer gave scores that are not finite. Check its settings.")
    return Candidates(rows, items, scores[rows, items])
