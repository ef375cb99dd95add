"""PureSVD (Cremonesi et al. 2010): a history projected onto the leading singular vectors."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from dayzero.data.arrays import Floats
from dayzero.data.ratings import History
from dayzero.scorers.base import Scorer, Training
from dayzero.scorers.collaborative.base import CollaborativeModel, clamp_factor_count
from dayzero.scorers.collaborative.sparse_products import compute_gram, open_gram_operator


class PureSVD(Scorer, type_id="pure_svd"):
    """A truncated singular value decomposition of the ratings, with missing ratings as 0."""

    factors: int = Field(50, ge=1)

    def fit(self, training: Training) -> PureSVDModel:
        from scipy.sparse.linalg import LinearOperator, eigsh

        r, factors = training.known.matrix, clamp_factor_count(self.factors, training.known)
        item_count, basis_size = r.shape[1], max(3 * factors, 20)
        if basis_size >= item_count:  # Lanczos's method would span the whole space.
            eigenvalues, vectors = np.linalg.eigh(compute_gram(r))
        else:
            initial_vector = np.random.default_rng(0).random(item_count)
            with open_gram_operator(r) as product:
                operator = LinearOperator((item_count, item_count), product, dtype=float)
                eigenvalues, vectors = eigsh(
                    operator, factors, v0=initial_vector, ncv=basis_size, tol=1e-6
                )
        leading = np.argsort(-eigenvalues)[:factors]
        leading = leading[eigenvalues[leading] > 1e-12 * eigenvalues.max()]
        return PureSVDModel(training.known, np.ascontiguousarray(vectors[:, leading], np.float32))


class PureSVDModel(CollaborativeModel, type_id="pure_svd_model"):
    """score(u) = r_u Q Qᵀ"""

    ranks_on_threads = True

    item_factors: Floats  # Q: [items, factors]

    def score(self, histories: Sequence[History]) -> Floats:
        q = self.item_factors
        return np.asarray((self.ratings.build_rating_rows(histories).astype(q.dtype) @ q) @ q.T)
