"""PCA with partial whitening, after which cosines discriminate between items."""

from typing import Self

import numpy as np

from dayzero.data.arrays import Floats
from dayzero.storage.serialization import Serializable


class Projection(Serializable, type_id="projection"):
    """A linear map from a model's vectors to their leading principal components."""

    mean: Floats
    axes: Floats  # [width, components]

    @classmethod
    def fit(cls, sample: Floats, component_count: int, whitening: float, standardise: bool) -> Self:
        """Fit the projection by randomised SVD.

        Args:
            sample: [items, width], the training vectors.
            component_count: The maximum number of components.
            whitening: Each component is divided by its singular value to this power.
            standardise: Whether to scale each input dimension to unit variance first.
        """
        from sklearn.utils.extmath import randomized_svd

        x = sample.astype(np.float32)
        mean = x.mean(axis=0)
        std = x.std(axis=0) + 1e-6 if standardise else np.ones_like(mean)
        _, singular_values, axes = randomized_svd(
            (x - mean) / std, component_count, n_oversamples=64, random_state=0
        )
        # A small catalogue has a lower rank.
        if not (is_significant := singular_values > 1e-4 * singular_values[0]).any():
            return cls(mean, np.zeros((len(mean), 1), np.float32))
        return cls(
            mean,
            axes[is_significant].T / singular_values[is_significant] ** whitening / std[:, None],
        )

    def transform(self, vectors: Floats) -> Floats:
        """Return the projections of `vectors`, at unit length."""
        blocks = np.array_split(vectors, 1 + len(vectors) // 4096)
        return normalise_rows(np.concatenate([(block - self.mean) @ self.axes for block in blocks]))


def normalise_rows(rows: Floats) -> Floats:
    """Return `rows` at unit L2 norm, in float32. A zero row stays zero."""
    norms = np.linalg.norm(rows, axis=-1, keepdims=True)
    return np.asarray(rows / np.maximum(norms, 1e-12), np.float32)
