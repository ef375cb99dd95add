"""A bias towards popular or obscure items."""

from collections.abc import Sequence

import numpy as np

from dayzero.data.arrays import Bools, Floats
from dayzero.data.ratings import History
from dayzero.postprocess.base import RANK_OFFSET
from dayzero.scorers.base import Model

# Set by hand, so that a `fame` of 1 or -1 still gives a useful list.
_POSITIVE_WEIGHT, _NEGATIVE_WEIGHT = 3, 1.5


class PopularityBoost(Model, type_id="popularity_boost"):
    """−log(rank by score) − weight · fame · log(rank by popularity), for scores of any scale.

    Both ranks are over the whole catalogue, so this wraps `model` and precedes retrieval.
    """

    model: Model
    fame: float  # from -1 to 1

    def score(self, histories: Sequence[History]) -> Floats:
        return self._apply_boost(self.model.score(histories))

    def shortlist(self, histories: Sequence[History], eligible: Bools, k: int) -> Floats:
        if not self.model.scores_depend_on_eligible:
            return self.score(histories)
        return self._apply_boost(self.model.shortlist(histories, eligible, eligible.shape[1]))

    def convert_to_log_likelihoods(self, scores: Floats) -> Floats:
        return scores

    def _apply_boost(self, scores: Floats) -> Floats:
        weight = (_POSITIVE_WEIGHT if self.fame > 0 else _NEGATIVE_WEIGHT) * self.fame
        penalties = weight * _compute_log_ranks(self.model.popularity())
        return np.asarray(-_compute_log_ranks(scores) - penalties)


def _compute_log_ranks(values: Floats) -> Floats:
    from scipy.stats import rankdata

    return np.asarray(np.log(rankdata(-values, axis=-1) + RANK_OFFSET))
