"""The analysis of an experiment in which each user sees one variant."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dayzero.evaluation.online.results import (
    METRICS,
    MIN_ACTIVE_USER_COUNT,
    ExperimentAnalysis,
    Interval,
    Metric,
    UserOutcomes,
    estimate_additional_users,
    format_traffic,
)
from dayzero.evaluation.online.sequential import (
    ALPHA,
    compute_critical_value,
    estimate_traffic_factor,
    has_sample_ratio_mismatch,
)

# The smallest relative difference that is worth waiting for.
_MIN_RELEVANT_LIFT = 0.05
# Each user's total is capped at this quantile of the active users of both variants together.
_WINSOR_QUANTILE = 0.99
_MIN_VARIANT_USER_COUNT = 10


class _Comparison(NamedTuple):
    """A treatment against the control, on one metric."""

    interval: Interval
    control_mean: float
    traffic_factor: float  # to detect the observed difference, or the smallest relevant one
    is_negligible: bool

    def format_difference(self) -> str:
        interval, mean = self.interval, self.control_mean
        values = (interval.estimate, interval.low, interval.high)
        # A percentage of a mean that is mostly noise would mislead.
        is_relative = mean > (interval.high - interval.low) / 4
        estimate, low, high = (
            f"{value / mean:+.1%}" if is_relative else f"{value:+,.2f}" for value in values
        )
        return f"{estimate} (95% interval {low} to {high})"


def analyse_experiment(
    outcomes: Mapping[str, UserOutcomes],
    weights: Mapping[str, float] | None = None,
    elapsed_days: float | None = None,
    metric: Metric | None = None,
) -> ExperimentAnalysis:
    """Return the intervals and the verdict of an experiment.

    Args:
        outcomes: Each variant's users. The first variant is the control.
        weights: The intended positive weight of each variant. By default they are equal.
        elapsed_days: How long the experiment has run, for an estimate of the remaining time.
        metric: The metric that decides. By default it is the first of `METRICS` that has data.
    """
    control, *treatments = outcomes
    user_counts = np.array([len(users.clicks) for users in outcomes.values()], float)
    shares = np.array([weights[name] if weights else 1 for name in outcomes], float)
    shares /= shares.sum()
    alpha = ALPHA / len(treatments)  # Bonferroni's correction
    comparisons = {
        name: {
            compared: comparison
            for compared in METRICS
            if (comparison := _compare(outcomes[control], outcomes[name], compared, alpha))
        }
        for name in treatments
    }
    metric = metric or _select_metric(outcomes)
    analysis = ExperimentAnalysis(
        "",
        metric=metric,
        intervals={
            name: {compared: comparison.interval for compared, comparison in by_metric.items()}
            for name, by_metric in comparisons.items()
        },
    )
    user_count = int(user_counts.sum())
    if has_sample_ratio_mismatch(user_counts, shares):
        split = ", ".join(
            f"{name} has {count / user_count:.1%} and should have {share:.1%}"
            for name, count, share in zip(outcomes, user_counts, shares, strict=True)
        )
        verdict = (
            f"Do not trust these results: the users are not split as intended ({split}). Look for "
            "failed requests, bots or changing user ids in one variant, then start again."
        )
        return replace(analysis, verdict=verdict, sample_ratio_mismatch=True)
    deciding = {name: by[metric] for name, by in comparisons.items() if metric in by}
    if metric is None or not deciding:
        verdict = (
            f"Too early to tell (users so far: {user_count:,}). A first estimate needs "
            f"at least {_MIN_VARIANT_USER_COUNT} users in each variant, and "
            f"{MIN_ACTIVE_USER_COUNT} in all with {metric or 'clicks or purchases'}."
        )
        return replace(analysis, verdict=verdict)
    is_complete = len(deciding) == len(treatments)
    return _decide(analysis, control, deciding, is_complete, user_count, elapsed_days)


def _select_metric(outcomes: Mapping[str, UserOutcomes]) -> Metric | None:
    for metric in METRICS:
        if any(getattr(users, metric).any() for users in outcomes.values()):
            return metric
    return None


def _compare(
    control: UserOutcomes, treatment: UserOutcomes, metric: Metric, alpha: float
) -> _Comparison | None:
    """Return the comparison on `metric`, or None if there are too few users for one."""
    values = np.concatenate([getattr(control, metric), getattr(treatment, metric)]).astype(float)
    counts, active = (len(control.clicks), len(treatment.clicks)), np.abs(values[values != 0])
    if min(counts) < _MIN_VARIANT_USER_COUNT or len(active) < MIN_ACTIVE_USER_COUNT:
        return None
    # The cap does not depend on who is in which variant, so it favours neither.
    cap = np.quantile(active, _WINSOR_QUANTILE)
    values = values.clip(-cap, cap)
    first, second = values[: counts[0]], values[counts[0] :]
    # With unequal weights, Welch's variance is too small while the smaller variant has had no large
    # order, and the pooled one is too small once it has had one.
    variance = max(
        first.var(ddof=1) / counts[0] + second.var(ddof=1) / counts[1],
        values.var(ddof=1) * (1 / counts[0] + 1 / counts[1]),
    )
    events = "clicks" if metric == "clicks" else "purchases"
    event_count = max(
        len(active), getattr(control, events).sum() + getattr(treatment, events).sum()
    )
    standard_error, difference = math.sqrt(variance), float(second.mean() - first.mean())
    half_width = compute_critical_value(event_count, alpha) * standard_error
    relevant_difference = _MIN_RELEVANT_LIFT * float(np.abs(values).mean())
    effect = max(abs(difference), relevant_difference)
    return _Comparison(
        Interval(difference, difference - half_width, difference + half_width),
        float(first.mean()),
        estimate_traffic_factor(effect / standard_error, event_count, alpha) if variance else 1,
        abs(difference) + half_width < relevant_difference,
    )


def _decide(
    analysis: ExperimentAnalysis,
    control: str,
    comparisons: dict[str, _Comparison],
    is_complete: bool,
    user_count: int,
    elapsed_days: float | None,
) -> ExperimentAnalysis:
    """Return `analysis` with its verdict. `is_complete` says that every treatment was compared."""
    summary = f"{str(analysis.metric).capitalize()} per user, against {control}: " + "; ".join(
        f"{name} {comparison.format_difference()}" for name, comparison in comparisons.items()
    )
    intervals = {name: comparison.interval for name, comparison in comparisons.items()}
    if better := [name for name, interval in intervals.items() if interval.low > 0]:
        winner = max(better, key=lambda name: intervals[name].estimate)
        claim = "wins" if len(better) == 1 else f"leads, of {len(better)} that beat {control}"
        return replace(analysis, winner=winner, verdict=f"{winner} {claim}. {summary}.")
    contenders = [
        comparison for comparison in comparisons.values() if comparison.interval.high >= 0
    ]
    if is_complete and not contenders:
        return replace(analysis, winner=control, verdict=f"{control} wins. {summary}.")
    undecided = [comparison for comparison in contenders if not comparison.is_negligible]
    if is_complete and not undecided:
        verdict = (
            f"No winner, and no more traffic is needed: any gain is under "
            f"{_MIN_RELEVANT_LIFT:.0%}. {summary}."
        )
        return replace(analysis, verdict=verdict, users_needed=0)
    factor = min((comparison.traffic_factor for comparison in undecided), default=2)
    users_needed = estimate_additional_users(user_count, factor)
    verdict = (
        f"No winner yet. {summary}. To confirm a difference of this size, or of at least "
        f"{_MIN_RELEVANT_LIFT:.0%}, takes {format_traffic(users_needed, user_count, elapsed_days)}."
    )
    return replace(analysis, verdict=verdict, users_needed=users_needed)
