"""Biased matrix factorisation and SVD++ (Koren 2008), trained by Surprise to predict ratings."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field

from dayzero.data.arrays import Floats, Ints
from dayzero.data.ratings import History
from dayzero.errors import InputError
from dayzero.scorers.base import Scorer, Training
from dayzero.scorers.collaborative.base import CollaborativeModel, clamp_factor_count


class SVD(Scorer, type_id="svd"):
    """Matrix factorisation with user and item biases, fitted to the observed ratings."""

    algorithm: ClassVar[str] = "SVD"

    factors: int = Field(100, ge=1)
    epochs: int = Field(20, ge=1)
    learning_rate: float = Field(0.005, gt=0)
    l2: float = Field(0.02, gt=0)
    initial_spread: float = Field(0.1, gt=0)
    seed: int = Field(0, ge=0, lt=2**32)

    def fit(self, training: Training) -> SVDModel:
        if not find_spec("surprise"):
            raise InputError(f"{self.algorithm} needs scikit-surprise, which is not installed.")
        import surprise

        ratings, r = training.known, training.known.matrix.tocoo()
        if not r.nnz:
            raise InputError(f"{self.algorithm} needs a rating above zero, and there is none.")
        # Surprise's default learning rates suit a five-star scale.
        scale = max(ratings.max_rating, r.data.max()) / 5
        table = pd.DataFrame({"user": r.row, "item": r.col, "rating": r.data / scale})
        trainset = surprise.Dataset.load_from_df(table, surprise.Reader()).build_full_trainset()
        model = getattr(surprise, self.algorithm)(
            n_factors=clamp_factor_count(self.factors, ratings),
            n_epochs=self.epochs,
            lr_all=self.learning_rate,
            reg_all=self.l2,
            init_std_dev=self.initial_spread,
            random_state=self.seed,
        ).fit(trainset)
        users = [int(trainset.to_raw_uid(user)) for user in trainset.all_users()]
        items = [int(trainset.to_raw_iid(item)) for item in trainset.all_items()]
        # A user's last factor is their bias, which every item takes with a weight of one.
        trained_users = np.column_stack([self._get_user_factors(model, trainset), model.bu]) * scale
        item_factors = np.column_stack(
            [_scatter_rows(model.qi, items, r.shape[1]), np.ones(r.shape[1])]
        )
        biases = trainset.global_mean + _scatter_rows(model.bi, items, r.shape[1])
        user_factors = _scatter_rows(trained_users, users, r.shape[0])
        return SVDModel(ratings, self, user_factors, item_factors, biases * scale)

    def _get_user_factors(self, model: Any, trainset: Any) -> Floats:
        return np.asarray(model.pu)


class SVDpp(SVD, type_id="svdpp"):
    """SVD in which a user's vector also has an implicit term for the items that they rated."""

    algorithm = "SVDpp"

    factors: int = Field(20, ge=1)
    learning_rate: float = Field(0.007, gt=0)

    def _get_user_factors(self, model: Any, trainset: Any) -> Floats:
        rated = [[item for item, _ in trainset.ur[user]] for user in trainset.all_users()]
        implicit = [model.yj[items].sum(axis=0) / np.sqrt(len(items)) for items in rated]
        user_factors: Floats = model.pu + np.array(implicit)
        return user_factors


class SVDModel(CollaborativeModel, type_id="svd_model"):
    """score(u, i) = p_u · q_i + b_i, where b_i holds the mean rating and p_u the user bias."""

    settings: SVD
    user_factors: Floats
    item_factors: Floats
    item_biases: Floats

    def score(self, histories: Sequence[History]) -> Floats:
        user_vectors, rated = [], self.ratings.build_rating_rows(histories)
        for history, start, stop in zip(histories, rated.indptr, rated.indptr[1:], strict=False):
            if (row := self.ratings.find_row(history)) is not None:
                user_vectors.append(self.user_factors[row])
            else:
                user_vectors.append(
                    self._fold_in(rated.indices[start:stop], rated.data[start:stop])
                )
        scores: Floats = np.array(user_vectors) @ self.item_factors.T + self.item_biases
        return scores

    def _fold_in(self, items: Ints, ratings: Floats) -> Floats:
        """Return a new user's vector, by ridge regression on their `ratings` of `items`."""
        q = self.item_factors[items]
        penalty = max(self.settings.l2 * len(items), 1) * np.eye(q.shape[1])
        return np.linalg.solve(q.T @ q + penalty, q.T @ (ratings - self.item_biases[items]))


def _scatter_rows(rows: Floats, indices: list[int], row_count: int) -> Floats:
    """Return `row_count` rows, with `rows` at `indices` and zeros elsewhere."""
    scattered = np.zeros((row_count, *rows.shape[1:]))
    scattered[indices] = rows
    return scattered
