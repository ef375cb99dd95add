"""The Gaussian prior of the heads' weights, which holds until a log supports other values."""

from typing import NamedTuple

import numpy as np

from dayzero.data.arrays import Ints
from dayzero.scorers.hybrid.features import check_feature_names
from dayzero.scorers.hybrid.hyperparameters import (
    MIXTURE_STD,
    PAST_WEIGHTS,
    PRIOR_PSEUDOCOUNT,
    WEIGHT_STD,
)
from dayzero.scorers.hybrid.linear_heads import Loss, find_posterior_mode
from dayzero.scorers.hybrid.query_types import QueryType

# Tuned on development users, with the draws of benchmarks/few_users.py. The gain is in nats.
_CHANCE_GAIN, _HALF_STEP_USER_COUNT = 2.0, 8

_UNTIMED_WEIGHTS = {
    "retrieval_prior": 0.15,
    "retrieval_personal": 0.4,
    "popularity": 0.4,
    "ease": 0.5,
    "itemknn": 0.1,
    "graphfilter": 0.3,
    "userknn": 0.2,
    "words": 0.2,
    "new_neighbours": 0.5,
    "new_retrieval_personal": 0.3,
    "new_words": 0.2,
}
_RETRIEVAL_WEIGHTS = {
    "stranger": {
        "retrieval_prior": 0.2,
        "retrieval_personal": 0.4,
        "popularity": 1.0,
        "trending": 0.3,
        "seasonal": 0.3,
    },
    "newcomer": _UNTIMED_WEIGHTS,
    "regular": _UNTIMED_WEIGHTS,
    "next": _UNTIMED_WEIGHTS
    | {
        "popularity": 0.2,
        "sessionknn": 0.2,
        "transitions": 0.3,
        "recent_lift": 0.5,
        "lasting_lift": 0.3,
        "recent_words": 0.2,
        "trending": 0.2,
    },
    "cart": _UNTIMED_WEIGHTS | {"together": 0.3, "basketknn": 0.3, "trending": 0.2},
    "visit": _UNTIMED_WEIGHTS
    | {"popularity": 0.1, "trending": 0.2, "together": 0.3, "basketknn": 0.3}
    | {"transitions": 0.3, "recent_lift": 0.3},
}
_PREFERENCE_WEIGHTS = {
    "retrieval_prior": -0.13,
    "preference_prior": 0.09,
    "preference_personal": 0.75,
    "popularity": -0.07,
    "quality": 0.82,
    "ease": 0.3,
    "graphfilter": 0.1,
    "taste": 0.35,
}


class HeadPrior(NamedTuple):
    """weights = Σ share · component, with noise on each weight and more noise on each share."""

    components: list[dict[str, float]]
    shares: list[float]

    @property
    def mean(self) -> dict[str, float]:
        names = dict.fromkeys(name for component in self.components for name in component)
        check_feature_names(names)
        terms = list(zip(self.shares, self.components, strict=True))
        return {name: sum(share * term.get(name, 0) for share, term in terms) for name in names}

    def fit_weights(self, names: list[str], loss: Loss, users: Ints) -> dict[str, float]:
        """Return the posterior mode, shrunk towards the mean as far as it may be due to chance.

        Args:
            names: The features to fit. The others keep their means.
            loss: The negative log-likelihood of the validation queries.
            users: The user of each query in `loss`.
        """
        components = np.array([[term.get(name, 0) for term in self.components] for name in names])
        mean = components @ self.shares
        scale = np.hstack([WEIGHT_STD * np.eye(len(names)), MIXTURE_STD * components])
        mode = find_posterior_mode(loss, mean, scale)
        # Rescaling the mean lowers the loss and changes no ranking, so it is no evidence.
        gain = loss(find_posterior_mode(loss, mean, mean[:, None]))[0] - loss(mode)[0]
        weights = mean + compute_step_fraction(gain, len(np.unique(users))) * (mode - mean)
        return self.mean | dict(zip(names, weights.tolist(), strict=True))


def compute_step_fraction(gain: float, user_count: int) -> float:
    """Return the fraction, from 0 to 1, of the step from the prior's mean to the posterior mode.

    The first factor is a positive-part James-Stein estimate from the log-likelihood `gain`. The
    second discounts a small `user_count`, because a few users can share items by chance.
    """
    significance = 1 - _CHANCE_GAIN / max(gain, _CHANCE_GAIN)
    return significance * user_count**2 / (user_count**2 + _HALF_STEP_USER_COUNT**2)


def build_priors(
    query_type: QueryType, like_count: int, has_index: bool
) -> tuple[HeadPrior, HeadPrior]:
    """Return the priors of the retrieval head and the preference head.

    Args:
        query_type: It selects the default retrieval weights.
        like_count: As it grows, the mean moves from the index's heads to the default weights.
        has_index: Without an index, the mean is the default weights.
    """
    share = like_count / (like_count + PRIOR_PSEUDOCOUNT) if has_index else 1

    def build_prior(head: str, default_weights: dict[str, float]) -> HeadPrior:
        components = [{f"{head}_prior": 1.0}, {f"{head}_personal": 1.0}, default_weights]
        if query_type == "visit" and head == "retrieval":  # The past counts in a log of any size.
            components[1:] = [weights | PAST_WEIGHTS for weights in components[1:]]
        return HeadPrior(components, [1 - share, 1 - share, share])

    return (
        build_prior("retrieval", _RETRIEVAL_WEIGHTS[query_type]),
        build_prior("preference", _PREFERENCE_WEIGHTS),
    )
