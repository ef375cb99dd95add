"""RM2 (Valcarce 2015). With I_u the items that u rated, and V_u their neighbours:

    p(i | R_u)  ∝  p(i) · Π_{j in I_u} Σ_{v in V_u} p(i|v) p(v) p(j|v) / p(i)

The score is log p(i | R_u). The item prior p(i) is uniform, so it cancels.

A mean of logarithms is at most the logarithm of the mean. That bounds every item's score at the
price of one j, so only the few items whose bounds are high enough need the whole product.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator
from scipy.sparse import csr_array

from dayzero.data.arrays import Bools, Floats, Ints
from dayzero.data.ratings import History
from dayzero.scorers.base import Scorer, SearchingModel, Training
from dayzero.scorers.collaborative.base import CollaborativeModel
from dayzero.scorers.collaborative.user_neighbours import Similarity, UserNeighbourSearch

_DEFAULT_STRENGTH = {"jm": 0.1, "dp": 100.0, "ad": 0.1}  # from the paper
# An item that nobody rated has p(i|C) = 0. It counts as this much of a rating, to stay finite.
_UNRATED_MASS = 1e-6
_NEGLIGIBLE_LOG_GAP = 25  # An item this far below the best adds nothing to the normaliser.


class RM2(Scorer, type_id="rm2"):
    """A relevance model, in which a history is the query and its neighbours are the documents."""

    smoothing: Literal["jm", "dp", "ad"] = "ad"
    strength: float | None = Field(None, ge=1e-9)
    user_prior: Literal["uniform", "linear"] = "uniform"
    neighbours: int = Field(400, ge=1)
    similarity: Similarity = "pearson"
    item_weights: str | None = None
    novelty: float = 0

    @model_validator(mode="after")
    def _check_strength(self) -> Self:
        if self.smoothing == "jm" and (self.strength or 0) > 1:
            raise ValueError("strength is a share for jm smoothing, so it is at most 1.")
        return self

    def item_weights_file(self) -> str | None:
        return self.item_weights

    def fit(self, training: Training) -> RM2Model:
        ratings = training.known
        mass = np.maximum(ratings.matrix.sum(axis=0), _UNRATED_MASS)
        collection = mass / mass.sum()
        weights = collection**-self.novelty
        if training.item_weights is not None:
            weights *= training.item_weights
        return RM2Model(ratings, ratings.n_items, self, collection, np.log(weights))


class RM2Model(SearchingModel, CollaborativeModel, type_id="rm2_model"):
    """A fitted `RM2`."""

    settings: RM2
    collection: Floats  # p(i|C)
    log_weights: Floats

    @cached_property
    def _user_models(self) -> tuple[csr_array, Floats, Floats]:
        """The foreground, the background and the unnormalised p(v).

        p(i|v) = p(i|C) · (foreground[v, i] + background[v])
        """
        r, smoothing = self.ratings.matrix, self.settings.smoothing
        strength = self.settings.strength or _DEFAULT_STRENGTH[smoothing]
        total = np.maximum(r.sum(axis=1), _UNRATED_MASS)  # T_v
        rows = np.repeat(np.arange(r.shape[0], dtype=np.int32), np.diff(r.indptr))
        if smoothing == "jm":
            foreground = (1 - strength) * r.data / total[rows]
            background = np.full(len(total), strength)
        elif smoothing == "dp":
            foreground = r.data / (strength + total[rows])
            background = strength / (strength + total)
        else:
            foreground = np.maximum(r.data - strength, 0) / total[rows]
            background = strength * np.diff(r.indptr) / total
        # Relative to p(i|C) the terms are near 1, so float32 does not underflow.
        foreground = (foreground / self.collection[r.indices]).astype(np.float32)
        prior = total if self.settings.user_prior == "linear" else np.ones(len(total))
        return csr_array((foreground, r.indices, r.indptr), shape=r.shape), background, prior

    @cached_property
    def _neighbour_search(self) -> UserNeighbourSearch:
        return UserNeighbourSearch(self.ratings)

    def shortlist(self, histories: Sequence[History], eligible: Bools, k: int) -> Floats:
        neighbour_rows = self._neighbour_search.find_neighbours(
            histories, self.settings.similarity, self.settings.neighbours
        )
        rated = self.ratings.build_rating_rows(histories)
        scores = np.full(eligible.shape, -np.inf)
        queries = zip(
            np.split(rated.indices, rated.indptr[1:-1]),
            neighbour_rows,
            eligible,
            scores,
            strict=True,
        )
        for rated_items, neighbours, is_eligible, row in queries:
            items, values = self._score_top_items(
                rated_items[self.ratings.user_counts[rated_items] > 0], neighbours, is_eligible, k
            )
            values = values - values.max()
            row[items] = values - np.log(np.exp(values).sum())
        return scores

    def _score_top_items(
        self, rated: Ints, neighbours: Ints, eligible: Bools, k: int
    ) -> tuple[Ints, Floats]:
        """Return the items that may be in the top `k` or affect the normaliser, and log scores."""
        item_terms = max(len(rated), 1) * self._log_item_terms
        if not len(neighbours) or not len(rated):
            return np.arange(len(item_terms)), item_terms  # Only the collection model applies.
        foreground, background, prior = self._user_models
        foreground, background = foreground[neighbours].tocsc(), background[neighbours]

        def compute_ratios(items: Ints) -> Floats:  # [items, neighbours]: p(i|v) / p(i|C)
            return np.asarray(foreground[:, items].toarray().T + background.astype(np.float32))

        terms = compute_ratios(rated) * (prior[neighbours] / prior[neighbours].sum()).astype(
            np.float32
        )

        def compute_exact_scores(items: Ints) -> Floats:
            columns, scores = compute_ratios(items).T, item_terms[items]
            for start in range(0, len(rated), 128):
                sums = terms[start : start + 128] @ columns  # [j, items]
                scores += np.log(sums, out=sums).sum(axis=0, dtype=np.float64)
            return scores

        term_sums = terms.sum(axis=1)
        mean = (1 / term_sums) @ terms / len(rated)  # [neighbours]
        # The 1e-4 allows for rounding.
        bound = item_terms + len(rated) * (np.log(mean @ foreground + mean @ background) + 1e-4)
        bound += np.log(term_sums).sum(dtype=np.float64)
        eligible_items = np.flatnonzero(eligible)
        can_prune = len(eligible_items) > 4 * k
        seed_items = (
            eligible_items[np.argpartition(bound[eligible_items], -2 * k)[-2 * k :]]
            if can_prune
            else eligible_items[:0]
        )
        values = compute_exact_scores(np.append(seed_items, bound.argmax()))
        threshold = np.sort(values[:-1])[-k] if can_prune else -np.inf
        items = np.flatnonzero(
            eligible & (bound >= threshold) | (bound >= values.max() - _NEGLIGIBLE_LOG_GAP)
        )
        return items, compute_exact_scores(items)

    @cached_property
    def _log_item_terms(self) -> Floats:
        # A weight multiplies p(i|v), once for each j. As p(i) it would enter with the power
        # 1 - |I_u|, and raising it would demote the item.
        return np.asarray(np.log(self.collection) + self.log_weights)
