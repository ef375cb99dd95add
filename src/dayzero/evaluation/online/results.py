"""What the analysis of an experiment takes and returns."""

import math
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from dayzero.data.arrays import Floats

type Metric = Literal["revenue", "purchases", "clicks"]

# In the order in which they decide an experiment.
METRICS: tuple[Metric, ...] = ("revenue", "purchases", "clicks")
# With fewer users who clicked or bought, a normal approximation does not hold.
MIN_ACTIVE_USER_COUNT = 20


class UserOutcomes(NamedTuple):
    """One variant's totals, each of shape [users]. A user who did nothing has zeros."""

    clicks: Floats
    purchases: Floats
    revenue: Floats


@dataclass(frozen=True)
class Interval:
    """An `estimate`, and its 95% interval from `low` to `high`, which holds at every look."""

    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class ExperimentAnalysis:
    """The conclusion from an experiment so far.

    Args:
        verdict: The conclusion in words.
        winner: The name of the best variant, once the evidence suffices.
        metric: The metric that decides.
        intervals: By treatment and metric, the difference from the control for each user. With
            interleaving it is the treatment's share of the credit, less the control's.
        sample_ratio_mismatch: Whether the users are not split as the weights intend.
        users_needed: About how many more users a decision needs, if that can be estimated.
    """

    verdict: str
    winner: str | None = None
    metric: Metric | None = None
    intervals: dict[str, dict[Metric, Interval]] = field(default_factory=dict)
    sample_ratio_mismatch: bool = False
    users_needed: int | None = None


def estimate_additional_users(user_count: int, traffic_factor: float) -> int:
    """Return what must be added to `user_count` for `traffic_factor` times it, to two digits."""
    count = max(user_count * (traffic_factor - 1), 0.1 * user_count, 10)
    unit = 10 ** (int(math.log10(count)) - 1)
    return int(math.ceil(count / unit) * unit)


def format_traffic(users_needed: int, user_count: int, elapsed_days: float | None) -> str:
    """Return a phrase for the remaining traffic.

    Args:
        users_needed: The number of further users.
        user_count: The number of users so far.
        elapsed_days: The time that those took. Less than a day gives no rate.
    """
    text = f"about {users_needed:,} more users"
    if elapsed_days is None or elapsed_days < 1:
        return text
    days = math.ceil(elapsed_days * users_needed / user_count)
    duration = "over a year" if days > 365 else "1 day" if days == 1 else f"{days} days"
    return f"{text} ({duration} at the present rate)"
