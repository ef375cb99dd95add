"""NNCosNgbr (Cremonesi et al. 2010): item neighbours by shrunk cosine, with no normalising.

    score(u, i) = b_ui + Σ_j d_ij (r_uj − b_uj),    d_ij = cos(i, j) · n_ij / (n_ij + shrinkage)

The sum runs over the items nearest to i among those that u rated. b_ui is the mean plus biases.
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


class NNCosNgbr(Scorer, type_id="nn_cos_ngbr"):
    """Item neighbours by shrunk cosine, applied to the residuals of a bias model."""

    neighbours: int = Field(50, ge=1)
    shrinkage: float = Field(100, ge=0)
    bias_l2: float = Field(0.9, gt=0)

    def fit(self, training: Training) -> NNCosNgbrModel:
        r, l2 = training.known.matrix.tocoo(), self.bias_l2
        mean, (user_count, item_count) = r.data.mean(), r.shape
        user_biases = np.zeros(user_count)
        for _ in range(20):
            item_biases = np.bincount(r.col, r.data - mean - user_biases[r.row], item_count)
            item_biases = item_biases / (np.bincount(r.col, minlength=item_count) + l2)
            user_biases = np.bincount(r.row, r.data - mean - item_biases[r.col], user_count)
            user_biases = user_biases / (np.bincount(r.row, minlength=user_count) + l2)
        norms = np.sqrt(np.bincount(r.col, r.data**2, item_count))
        return NNCosNgbrModel(
            training.known, self, mean + item_biases, np.where(norms > 0, norms, 1)
        )


class NNCosNgbrModel(
    CollaborativeModel, type_id="nn_cos_ngbr_model", field_ids={"norms": "lengths"}
):
    """A fitted `NNCosNgbr`."""

    settings: NNCosNgbr
    baseline: Floats  # the mean plus each item's bias
    norms: Floats  # of the items' columns

    @cached_property
    def _cooccurrences(self) -> tuple[Cooccurrence, Cooccurrence]:
        return Cooccurrence(self.ratings.matrix), Cooccurrence(self.ratings.matrix.sign())

    def score(self, histories: Sequence[History]) -> Floats:
        settings, baseline, norms = self.settings, self.baseline, self.norms
        rated = self.ratings.build_rating_rows(histories)
        scores = np.empty(rated.shape)
        for row, (start, stop) in enumerate(zip(rated.indptr, rated.indptr[1:], strict=False)):
            items = rated.indices[start:stop]
            residuals = rated.data[start:stop] - baseline[items]
            bias = residuals.sum() / (len(items) + settings.bias_l2)
            products, rater_counts = (matrix.get_rows(items) for matrix in self._cooccurrences)
            d = products / np.outer(norms[items], norms)  # [rated, items]
            d *= rater_counts / np.maximum(rater_counts + settings.shrinkage, 1)
            if len(items) > settings.neighbours:
                d[d < np.partition(d, -settings.neighbours, axis=0)[-settings.neighbours]] = 0
            scores[row] = baseline + bias + (residuals - bias) @ d
        return scores
