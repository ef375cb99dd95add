"""Models that give every user the same scores: search, trending and new items."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from dayzero.data.arrays import Floats, Ints, standardise_columns
from dayzero.data.catalogue import Catalogue
from dayzero.data.ratings import History
from dayzero.errors import InputError
from dayzero.scorers.base import Model

_SMOOTHING_VOTES = 0.01  # of the most popular item, which order those that have no real votes


class FixedScores(Model, type_id="search"):
    """The same `scores` for every user. `model` serves `fame` and `variety`."""

    ranks_on_threads = True

    scores: Floats
    model: Model
    has_counts: bool = False  # The scores are positive, and in proportion to likelihoods.

    def score(self, histories: Sequence[History]) -> Floats:
        return np.tile(self.scores, (len(histories), 1))

    def convert_to_log_likelihoods(self, scores: Floats) -> Floats | None:
        return np.log(scores) if self.has_counts else None

    def popularity(self) -> Floats:
        return self.model.popularity()

    def similarity(self, items: Ints) -> Floats:
        return self.model.similarity(items)


def build_trending_model(model: Model, catalogue: Catalogue, votes: Floats) -> FixedScores:
    """Rank by `votes`, and without any by the popularity in `catalogue` or else in `model`."""
    popularity: Floats = np.zeros(len(votes))
    if catalogue.popularity is not None:
        popularity = np.log1p(np.fmax(catalogue.popularity, 0))
    else:
        with suppress(InputError):  # Not every model has a popularity.
            popularity = standardise_columns(model.popularity().astype(float))
    smoothing = _SMOOTHING_VOTES * np.exp(np.maximum(popularity - popularity.max(), -30))
    return FixedScores(votes + smoothing, model, has_counts=True)
