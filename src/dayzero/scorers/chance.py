"""The random baseline: all scores are equal, so the ranker's tie-breaking orders the items."""

from collections.abc import Sequence

import numpy as np

from dayzero.data.arrays import Floats
from dayzero.data.catalogue import Catalogue
from dayzero.data.ratings import History
from dayzero.encoders.item_index import ItemIndex
from dayzero.scorers.base import Model, Scorer, Training


class ChanceModel(Model, type_id="chance_model"):
    """Scores each of `n_items` items as 0."""

    n_items: int

    def score(self, histories: Sequence[History]) -> Floats:
        return np.zeros((len(histories), self.n_items))

    def with_items(self, catalogue: Catalogue, index: ItemIndex | None) -> Model:
        return ChanceModel(len(catalogue))


class Chance(Scorer, type_id="chance"):
    """A scorer that learns nothing."""

    use_of_ratings = "none"

    def fit(self, training: Training) -> ChanceModel:
        return ChanceModel(len(training.catalogue))
