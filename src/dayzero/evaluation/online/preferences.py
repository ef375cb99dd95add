"""The analysis of an experiment in which each user sees both variants, interleaved."""

import math
from collections.abc import Mapping

import numpy as np

from dayzero.evaluation.online.results import (
    MIN_ACTIVE_USER_COUNT,
    ExperimentAnalysis,
    Interval,
    Metric,
    UserOutcomes,
    estimate_additional_users,
    format_traffic,
)
from dayzero.evaluation.online.sequential import compute_critical_value, estimate_traffic_factor

# A split of 52.5% to 47.5%, the smallest preference that is worth waiting for.
_MIN_RELEVANT_PREFERENCE = 0.05


def analyse_interleaving(
    credit: Mapping[str, UserOutcomes],
    elapsed_days: float | None = None,
    metric: Metric | None = None,
) -> ExperimentAnalysis:
    """Return the interval and the verdict of an interleaved experiment.

    Each active user has one vote, split in proportion to their credit, so a few heavy users cannot
    decide it.

    Args:
        credit: For the control and then the treatment, what each user did with the items that the
            variant contributed. Both have the same users in the same order.
        elapsed_days: How long the experiment has run, for an estimate of the remaining time.
        metric: The metric that decides. By default clicks and purchases count together.
    """
    control, treatment = credit
    first, second = (
        np.maximum(getattr(users, metric) if metric else users.clicks + users.purchases, 0)
        for users in credit.values()
    )
    user_count, is_active = len(first), first + second > 0
    votes = (second - first)[is_active] / (first + second)[is_active]
    label = metric or "clicks and purchases"
    if len(votes) < MIN_ACTIVE_USER_COUNT:
        return ExperimentAnalysis(
            f"Too early to tell (users so far: {user_count:,}). A first estimate needs "
            f"at least {MIN_ACTIVE_USER_COUNT} users with {label} on the listed items.",
            metric=metric,
        )
    event_count = max(len(votes), float((first + second).sum()) if metric != "revenue" else 0)
    # The second moment about zero is the variance if neither variant is preferred.
    mean, standard_error = float(votes.mean()), math.sqrt(votes @ votes) / len(votes)
    half_width = compute_critical_value(event_count) * standard_error
    interval = Interval(mean, max(mean - half_width, -1), min(mean + half_width, 1))
    summary = (
        f"{treatment} gets {(1 + mean) / 2:.1%} of each user's {label} (95% interval "
        f"{(1 + interval.low) / 2:.1%} to {(1 + interval.high) / 2:.1%})"
    )
    winner, users_needed = None, None
    if abs(mean) > half_width:
        winner = treatment if mean > 0 else control
        verdict = f"{winner} wins: users prefer its items. {summary}."
    elif abs(mean) + half_width < _MIN_RELEVANT_PREFERENCE:
        users_needed = 0
        verdict = f"No winner, and no more traffic is needed: the two are level. {summary}."
    else:
        effect_size = max(abs(mean), _MIN_RELEVANT_PREFERENCE) / standard_error
        factor = estimate_traffic_factor(effect_size, event_count)
        users_needed = estimate_additional_users(user_count, factor)
        traffic = format_traffic(users_needed, user_count, elapsed_days)
        verdict = f"No winner yet. {summary}. To confirm a preference takes {traffic}."
    metric = metric or ("clicks" if any(u.clicks.any() for u in credit.values()) else "purchases")
    intervals = {treatment: {metric: interval}}
    return ExperimentAnalysis(verdict, winner, metric, intervals, users_needed=users_needed)
