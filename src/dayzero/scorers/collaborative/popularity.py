"""A non-personalised baseline: items ranked by their likes."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from dayzero.data.arrays import Floats, Ints
from dayzero.data.catalogue import Catalogue
from dayzero.data.ratings import History, Ratings
from dayzero.encoders.item_index import ItemIndex
from dayzero.scorers.base import Model, Scorer, Training
from dayzero.scorers.collaborative.base import compute_item_cosines


class PopularityModel(Model, type_id="popularity_model"):
    """One score per item, which is the same for every history."""

    counts: Floats
    ratings: Ratings | None  # None where the counts come from the catalogue's popularity column

    def score(self, histories: Sequence[History]) -> Floats:
        return np.tile(self.counts, (len(histories), 1))

    def convert_to_log_likelihoods(self, scores: Floats) -> Floats:
        # An item with no count is half as likely as the rarest that has one.
        floor = self.counts.min(where=self.counts > 0, initial=1) / 2
        return np.asarray(np.log(np.maximum(scores, floor)))

    def popularity(self) -> Floats:
        return np.log1p(self.ratings.user_counts if self.ratings else self.counts)

    def similarity(self, items: Ints) -> Floats:
        return (
            compute_item_cosines(self.ratings, items) if self.ratings else super().similarity(items)
        )

    def with_items(self, catalogue: Catalogue, index: ItemIndex | None) -> Model | None:
        return None if self.ratings else _build_from_catalogue(catalogue)


class Popularity(Scorer, type_id="popularity"):
    """Scores an item by its likes or, with no ratings, by the catalogue's popularity column."""

    count: Literal["likes", "people", "ratings"] = "likes"

    def needs_ratings(self, catalogue: Catalogue) -> bool:
        return catalogue.popularity is None

    def fit(self, training: Training) -> PopularityModel:
        if not (ratings := training.ratings):
            return _build_from_catalogue(training.catalogue)
        votes = np.ones(len(ratings)) if self.count == "ratings" else ratings.liked
        if self.count == "likes" and ratings.confidence is not None:
            votes = votes * ratings.confidence
        counts = np.bincount(ratings.items, votes, ratings.n_items).astype(float)
        return PopularityModel(counts, ratings)


def _build_from_catalogue(catalogue: Catalogue) -> PopularityModel:
    counts = np.zeros(len(catalogue)) if catalogue.popularity is None else catalogue.popularity
    return PopularityModel(np.nan_to_num(counts), None)
