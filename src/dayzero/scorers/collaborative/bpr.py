"""Bayesian personalised ranking (Rendle et al. 2009), trained by LightFM on the likes."""

import warnings
from collections.abc import Sequence
from functools import cached_property
from importlib.util import find_spec

import numpy as np
from pydantic import Field
from scipy.sparse import coo_matrix
from scipy.special import expit

from dayzero.data.arrays import Floats, Ints
from dayzero.data.ratings import History
from dayzero.errors import InputError
from dayzero.runtime.progress import iterate_with_progress
from dayzero.scorers.base import Scorer, Training
from dayzero.scorers.collaborative.base import CollaborativeModel, clamp_factor_count

_NEGATIVE_SAMPLE_SIZE = 256  # for a fold-in. It is not tuned.


class BPR(Scorer, type_id="bpr"):
    """Matrix factorisation with a pairwise loss that ranks a liked item above any other item."""

    factors: int = Field(10, ge=1)
    epochs: int = Field(30, ge=1)
    learning_rate: float = Field(0.05, gt=0)
    l2: float = Field(1e-5, ge=0)
    fold_in_l2: float = Field(1.0, gt=0)
    seed: int = Field(0, ge=0, lt=2**32)

    def fit(self, training: Training) -> BPRModel:
        if not find_spec("lightfm"):
            raise InputError(
                "BPR needs lightfm-next, which is not installed and has no build for Windows. "
                "Choose another scorer, or set its runs to null in parameters.yml."
            )
        with warnings.catch_warnings(action="ignore"):  # about OpenMP, which one thread never needs
            from lightfm import LightFM

        ratings = training.known
        if not ratings.liked.any():
            raise InputError(f"BPR needs likes, and no rating reaches {ratings.liked_from:g}.")
        likes = ratings.likes.tocoo()
        coordinates = (likes.row.astype(np.int32), likes.col.astype(np.int32))
        interactions, weights = (
            coo_matrix((data, coordinates), shape=likes.shape)
            for data in (likes.data > 0, likes.data)
        )
        model = LightFM(
            clamp_factor_count(self.factors, ratings),
            loss="bpr",
            learning_rate=self.learning_rate,
            item_alpha=self.l2,
            user_alpha=self.l2,
            random_state=self.seed,
        )
        for _ in iterate_with_progress("Training BPR", "epochs", range(self.epochs)):
            # More threads would not be repeatable.
            model.fit_partial(interactions, sample_weight=weights, num_threads=1)
        parameters = model.user_embeddings, model.item_embeddings, model.item_biases
        return BPRModel(ratings, self, *parameters)


class BPRModel(CollaborativeModel, type_id="bpr_model"):
    """score(u, i) = p_u · q_i + b_i"""

    settings: BPR
    user_factors: Floats
    item_factors: Floats
    item_biases: Floats

    def score(self, histories: Sequence[History]) -> Floats:
        rows = [self.ratings.find_row(history) for history in histories]
        user_vectors = [
            self._fold_in(history) if row is None else self.user_factors[row]
            for history, row in zip(histories, rows, strict=True)
        ]
        scores: Floats = np.array(user_vectors, float) @ self.item_factors.T + self.item_biases
        return scores

    @cached_property
    def _negatives(self) -> Ints:
        rng = np.random.default_rng(self.settings.seed)
        return rng.permutation(self.ratings.n_items)[:_NEGATIVE_SAMPLE_SIZE]

    def _fold_in(self, history: History) -> Floats:
        """Return a new user's vector, which minimises the BPR loss with the item factors fixed."""
        from scipy.optimize import minimize

        items, biases, l2 = self.item_factors, self.item_biases, self.settings.fold_in_l2
        order = np.argsort(history.likes)
        likes, weights = history.likes[order], history.weights[history.opinions > 0][order, None]
        negatives = np.setdiff1d(self._negatives, likes)
        initial_vector = np.zeros(items.shape[1])
        if not len(likes) or not len(negatives):
            return initial_vector
        positive_factors = items[likes].astype(float)
        negative_factors = items[negatives].astype(float)

        def compute_loss(user_vector: Floats) -> tuple[float, Floats]:
            margins = np.subtract.outer(
                positive_factors @ user_vector + biases[likes],
                negative_factors @ user_vector + biases[negatives],
            )
            margin_gradients = weights * expit(-margins) / len(negatives)  # [likes, negatives]
            value = (weights * np.logaddexp(0, -margins)).sum() / len(negatives)
            value += l2 * user_vector @ user_vector / 2
            return value, margin_gradients.sum(axis=0) @ negative_factors - margin_gradients.sum(
                axis=1
            ) @ positive_factors + l2 * user_vector

        user_vector: Floats = minimize(compute_loss, initial_vector, jac=True, method="L-BFGS-B").x
        return user_vector
