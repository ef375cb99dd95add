"""Items that were added after the fit of a model that cannot score them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dayzero.data.arrays import Bools, Floats, Ints
from dayzero.data.catalogue import Catalogue
from dayzero.data.ratings import History
from dayzero.encoders.item_index import ItemIndex
from dayzero.scorers.base import Model


class NewItemsLast(Model, type_id="new_items_last", field_ids={"fitted_count": "n_fitted"}):
    """Wraps `model`. An added item ranks below all others, and is ignored in a history."""

    model: Model
    fitted_count: int  # The added items follow these.
    n_items: int

    @property
    def scores_depend_on_eligible(self) -> bool:
        return self.model.scores_depend_on_eligible

    @property
    def knows_visits(self) -> bool:
        return self.model.knows_visits

    def score(self, histories: Sequence[History]) -> Floats:
        return self._pad_scores(self.model.score(self._drop_new_items(histories)))

    def shortlist(self, histories: Sequence[History], eligible: Bools, k: int) -> Floats:
        mask = eligible[:, : self.fitted_count]
        return self._pad_scores(self.model.shortlist(self._drop_new_items(histories), mask, k))

    def convert_to_log_likelihoods(self, scores: Floats) -> Floats | None:
        return self.model.convert_to_log_likelihoods(scores)

    def popularity(self) -> Floats:
        return self._pad_scores(self.model.popularity())

    def similarity(self, items: Ints) -> Floats:
        similarities, is_fitted = np.zeros((len(items), self.n_items)), items < self.fitted_count
        similarities[is_fitted, : self.fitted_count] = self.model.similarity(items[is_fitted])
        return similarities

    def with_repeats(self) -> Model:
        return replace(self, model=self.model.with_repeats())

    def with_items(self, catalogue: Catalogue, index: ItemIndex | None) -> Model:
        return replace(self, n_items=len(catalogue))

    def _drop_new_items(self, histories: Sequence[History]) -> list[History]:
        return [history.only(history.items < self.fitted_count) for history in histories]

    def _pad_scores(self, values: Floats) -> Floats:
        lowest = values.min(axis=-1, keepdims=True, where=np.isfinite(values), initial=0) - 1
        padding = lowest.repeat(self.n_items - self.fitted_count, -1)
        return np.concatenate([values, padding], axis=-1)
