"""EASE (Steck 2019), on the ratings or on the likes alone."""

import logging
from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import Field

from dayzero.data.arrays import Floats
from dayzero.data.query_rows import QueryRows
from dayzero.data.ratings import History, build_indicator_matrix
from dayzero.scorers.base import Scorer, Training
from dayzero.scorers.collaborative.base import CollaborativeModel
from dayzero.scorers.collaborative.item_regression import MAX_MATRIX_SIZE, ItemRegression

logger = logging.getLogger(__name__)


class EaseModel(CollaborativeModel, type_id="ease_model"):
    """A fitted `Ease`. `on_likes` is whether its inputs are likes instead of ratings."""

    regression: ItemRegression
    on_likes: bool

    def score(self, histories: Sequence[History]) -> Floats:
        item_count = self.ratings.n_items
        rows = (
            build_indicator_matrix(histories, 1, item_count)
            if self.on_likes
            else self.ratings.build_rating_rows(histories)
        )
        return self.regression.predict(QueryRows.from_csr(rows))


class Ease(Scorer, type_id="ease"):
    """A ridge regression of each item on all the others."""

    l2: float = Field(5000, ge=0.01)
    values: Literal["ratings", "likes"] = "ratings"
    dropout: float = Field(0, ge=0, lt=1)
    largest_matrix: int = Field(MAX_MATRIX_SIZE, ge=2)

    def fit(self, training: Training) -> EaseModel:
        ratings, on_likes = training.known, self.values == "likes"
        matrix, keys = ratings.likes if on_likes else ratings.matrix, training.catalogue.keys
        regression = ItemRegression.fit(matrix, self.l2, keys, self.largest_matrix, self.dropout)
        if len(regression.items) < len(np.unique(matrix.indices)):
            logger.info(
                "EASE models the %d most rated items. The others score 0.", self.largest_matrix
            )
        return EaseModel(ratings, regression, on_likes)
