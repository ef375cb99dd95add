"""Per-item estimates from ratings, which stay sound when the ratings are few.

An item's popularity and mean rating are shrunk towards a regression on the item index. So they
start at the values of similar items, and move to the item's observed ones as its ratings arrive.
"""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from dayzero.data.arrays import Bools, Floats
from dayzero.data.ratings import Ratings
from dayzero.encoders.item_index import ItemIndex
from dayzero.runtime.progress import iterate_with_progress
from dayzero.scorers.hybrid import hyperparameters as hp

# The grid on which the likelihood is maximised: the shape of the gamma distribution of popularity
# around its prediction, and the share of the catalogue that is new.
_GAMMA_SHAPES, _NEW_ITEM_SHARES = (0.25, 0.5, 1.0, 2.0), (0.002, 0.01, 0.03, 0.1, 0.2, 0.3)


@dataclass(frozen=True)
class IndexRegression:
    """Ridge regression of any per-item quantity on the item index."""

    design: Floats  # [items, coefficients]
    penalties: Floats  # [coefficients]

    @classmethod
    def from_index(cls, index: ItemIndex | None, item_count: int) -> Self:
        """Regress on `index`, or with none on an intercept alone, for `item_count` items."""
        priors, vectors = (list(index.priors.values()), [index.vectors]) if index else ([], [])
        design = np.column_stack([np.ones(item_count, np.float32), *priors, *vectors])
        penalties = np.ones(design.shape[1])
        penalties[0], penalties[1 : 1 + len(priors)] = 1e-6, hp.INDEX_PRIOR_L2
        return cls(design, penalties)

    def fit_predict(self, values: Floats, weights: Floats, l2: float) -> Floats:
        """Return the fitted values.

        Args:
            values: [items] or [items, outputs].
            weights: [items], the weights of the squared errors.
            l2: The factor of `penalties`.
        """
        weighted = self.design * np.sqrt(weights, dtype=np.float32)[:, None]
        normal_matrix = weighted.T @ weighted + np.diag(l2 * self.penalties)
        sums = self.design.T @ (values.T * weights).T.astype(np.float32)
        coefficients = np.linalg.solve(normal_matrix, sums).astype(np.float32)
        return np.asarray(self.design @ coefficients, float)


def estimate_popularity(
    ratings: Ratings, regression: IndexRegression, is_cold: Bools
) -> tuple[Floats, Bools]:
    """Return each item's posterior mean number of likes, and whether it is new.

    The counts are modelled as zero-inflated negative binomial. So an unrated item is new if many
    likes were predicted for it, and is otherwise unpopular.

    Args:
        ratings: The training ratings.
        regression: It predicts the logarithm of the counts.
        is_cold: The items that are known to be new.
    """
    likes, is_unrated = ratings.likes.sum(axis=0).astype(float), ratings.user_counts == 0
    means, shape = (likes + likes.mean() + 1e-6) / 2, _GAMMA_SHAPES[-1]
    new_probability = 1.0 * is_cold
    for step in range(8):  # iteratively reweighted least squares
        responses = np.log(means) + np.minimum(likes / means - 1, 3)
        weights = (1 - new_probability) * means / (1 + means / shape)
        log_means = regression.fit_predict(responses, weights, hp.POPULARITY_L2)
        means = np.exp(np.clip(log_means, -20, 20))
        if step in (3, 5, 7):
            shape, share = _fit_dispersion(likes[~is_cold], means[~is_cold], is_unrated[~is_cold])
            zero_probability = (1 - share) * (shape / (shape + means)) ** shape
            new_probability = np.maximum(is_unrated * share / (share + zero_probability), is_cold)
    return means * (likes + shape) / (means + shape), new_probability > 0.5


def _fit_dispersion(likes: Floats, means: Floats, is_unrated: Bools) -> tuple[float, float]:
    """Return the gamma shape and the share of new items with the greatest likelihood."""
    from scipy.special import gammaln

    log_masses = {
        k: gammaln(likes + k) - gammaln(k) + k * np.log(k) - (k + likes) * np.log(k + means)
        for k in _GAMMA_SHAPES
    }

    def compute_log_likelihood(pair: tuple[float, float]) -> float:
        shape, share = pair
        rated = log_masses[shape][~is_unrated].sum() + (~is_unrated).sum() * np.log1p(-share)
        unrated = np.log(share + (1 - share) * np.exp(log_masses[shape][is_unrated])).sum()
        return float(rated + unrated)

    return max(product(_GAMMA_SHAPES, _NEW_ITEM_SHARES), key=compute_log_likelihood)


class RatingFactors(NamedTuple):
    """standardised rating ≈ user bias + item bias + user factors · item factors"""

    item_biases: Floats  # [items]
    item_factors: Floats  # [items, factors]


def fit_rating_factors(ratings: Ratings, regression: IndexRegression) -> RatingFactors | None:
    """Factorise `ratings`, with each item shrunk towards the prediction of `regression`.

    A log without rating values gives likes against dislikes. Constant values give None.
    """
    if ratings.measure == "rating":
        ratings = ratings.select_entries(~np.isnan(ratings.values))
        values = ratings.values
    else:
        ratings = ratings.select_entries(ratings.opinions != 0)
        values = ratings.opinions.astype(float)
    if not (len(ratings) and values.std()):
        return None
    values = (values - values.mean()) / values.std()
    users, items, counts = ratings.users, ratings.items, ratings.user_counts
    item_biases = np.zeros(ratings.n_items)
    for _ in range(3):
        user_sums = np.bincount(users, values - item_biases[items])
        user_biases = user_sums / (np.bincount(users) + hp.USER_PSEUDOCOUNT)
        sums = np.bincount(items, values - user_biases[users], ratings.n_items)
        weights = counts / (1 + counts / hp.ITEM_PSEUDOCOUNT)
        predicted = regression.fit_predict(sums / np.maximum(counts, 1), weights, hp.QUALITY_L2)
        item_biases = (sums + hp.ITEM_PSEUDOCOUNT * predicted) / (counts + hp.ITEM_PSEUDOCOUNT)
    factors = _fit_item_factors(ratings, values - user_biases[users] - item_biases[items])
    weights = np.minimum(counts / hp.FACTOR_FULL_WEIGHT_RATER_COUNT, 1)
    predicted = regression.fit_predict(factors, weights, hp.FACTOR_REGRESSION_L2)
    factors += predicted * (hp.FACTOR_PSEUDOCOUNT / (counts + hp.FACTOR_PSEUDOCOUNT))[:, None]
    return RatingFactors(item_biases, factors)


def _fit_item_factors(ratings: Ratings, residuals: Floats) -> Floats:
    """Return the [items, factors] of `residuals`, by alternating least squares."""
    cells, shape = (ratings.items, ratings.starts), (len(ratings.user_ids), ratings.n_items)
    values, mask = (csr_array((d, *cells), shape) for d in (residuals, np.ones(len(ratings))))
    size = hp.FACTOR_COUNT

    def solve_rows(values: csr_array, mask: csr_array, fixed: Floats) -> Floats:
        grams = mask @ (fixed[:, :, None] * fixed[:, None, :]).reshape(-1, size**2)
        grams = grams.reshape(-1, size, size) + hp.FACTOR_L2 * np.eye(size)
        return np.linalg.solve(grams, (values @ fixed)[:, :, None])[:, :, 0]

    factors: Floats = np.random.default_rng(0).normal(0, 0.1, (ratings.n_items, size))
    for _ in iterate_with_progress("Learning item factors", "rounds", range(8)):
        factors = solve_rows(values.T, mask.T, solve_rows(values, mask, factors))
    return factors
