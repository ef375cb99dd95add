"""UIR-Item (Wang et al. 2006): a relevance model over how often items are rated together.

score(u, i) = log p(i) + Σ_{j in I_u} log(1 + (1 − λ) p(j|i) / (λ · count(j)))
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from pydantic import Field

from dayzero.data.arrays import Floats
from dayzero.data.ratings import History
from dayzero.scorers.base import Scorer, Training
from dayzero.scorers.collaborative.base import CollaborativeModel
from dayzero.scorers.collaborative.sparse_products import Cooccurrence


class UIRItem(Scorer, type_id="uir_item"):
    """An item-based relevance model with Jelinek-Mercer smoothing."""

    strength: float = Field(0.5, gt=0, le=1)

    def fit(self, training: Training) -> UIRItemModel:
        return UIRItemModel(training.known, self.strength)


class UIRItemModel(CollaborativeModel, type_id="uir_item_model"):
    """A fitted `UIRItem`."""

    strength: float  # λ

    @cached_property
    def _cooccurrence(self) -> Cooccurrence:
        return Cooccurrence(self.ratings.matrix.sign())

    def score(self, histories: Sequence[History]) -> Floats:
        counts = np.maximum(
            self.ratings.user_counts, 1e-6
        )  # An unrated item comes last, but is finite.
        odds = (1 - self.strength) / self.strength
        rated = self.ratings.build_rating_rows(histories)
        sums = [
            np.log1p(
                odds * self._cooccurrence.get_rows(items) / np.outer(counts[items], counts)
            ).sum(axis=0)
            for items in np.split(rated.indices, rated.indptr[1:-1])
        ]
        scores: Floats = np.log(counts / counts.sum()) + np.array(sums)
        return scores
