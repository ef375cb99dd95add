"""Confidence sequences and a sequential test of the sample ratio."""

import math

import numpy as np

from dayzero.data.arrays import Floats

ALPHA = 0.05
# The mixture's variance, for each event. It makes the intervals tightest at about 1,000 events.
_MIXTURE_VARIANCE = 0.008
_POWER_QUANTILE = 0.8416  # of the normal distribution, for a power of 80%
_SAMPLE_RATIO_ALPHA = 0.001
_PRIOR_USER_COUNT = 200  # The Dirichlet prior's concentration: it expects errors of a few percent.


def compute_critical_value(event_count: float, alpha: float = ALPHA) -> float:
    """Return the half-width, in standard errors, of an interval that holds at every look.

    This is Robbins's normal mixture, sqrt((1 + 1/t) · log((1 + t) / `alpha`²)). Its time t is
    proportional to `event_count`, since returning users add evidence without adding users.
    """
    time = _MIXTURE_VARIANCE * event_count
    return math.sqrt((1 + 1 / time) * math.log((1 + time) / alpha**2))


def estimate_traffic_factor(effect_size: float, event_count: float, alpha: float = ALPHA) -> float:
    """Return how many times the present traffic detects an effect with a power of 80%.

    Args:
        effect_size: The effect, in present standard errors.
        event_count: The present number of events.
        alpha: The error rate of the comparison.
    """
    factor = 1.0
    for _ in range(30):  # A fixed point: the critical value changes slowly with the traffic.
        critical_value = compute_critical_value(factor * event_count, alpha)
        factor = ((critical_value + _POWER_QUANTILE) / effect_size) ** 2
    return factor


def has_sample_ratio_mismatch(user_counts: Floats, shares: Floats) -> bool:
    """Return whether `user_counts` contradict the intended `shares`, which sum to 1.

    The Dirichlet-multinomial Bayes factor is a martingale if the shares are right. So by Ville's
    inequality it ever passes 1 / alpha with a probability of at most alpha.
    """
    prior = _PRIOR_USER_COUNT * shares
    log_bayes_factor = _compute_log_beta(prior + user_counts) - _compute_log_beta(prior)
    log_bayes_factor -= float(user_counts @ np.log(shares))
    return log_bayes_factor > -math.log(_SAMPLE_RATIO_ALPHA)


def _compute_log_beta(values: Floats) -> float:
    return sum(map(math.lgamma, values)) - math.lgamma(values.sum())
