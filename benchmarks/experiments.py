"""How often an experiment that is read every day names a winner, by seeded simulation.

    python benchmarks/experiments.py [RUN_COUNT]

A shop gets 1,000 new visitors a day for 30 days. Visitors differ in how likely they are to buy (3%
on average), and some buy again on later days. The baseline is Welch's t-test at every look.
"""

import sys
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.stats import binomtest

from dayzero.data.arrays import Floats
from dayzero.evaluation.online.ab_testing import analyse_experiment
from dayzero.evaluation.online.results import UserOutcomes

DAY_COUNT, DAILY_USER_COUNT, CONVERSION_RATE, DAILY_RETURN_RATE = 30, 1000, 0.03, 0.03
ORDER_VALUES: dict[str, Callable[[np.random.Generator, int], Floats]] = {
    "log-normal": lambda rng, count: rng.lognormal(3.5, 1.2, count),
    "Pareto": lambda rng, count: 15 * (1 + rng.pareto(1.5, count)),  # of infinite variance
}


class Simulation(NamedTuple):
    """The order values' distribution, the treatment's share of users, and its lift in orders."""

    order_values: str
    treatment_share: float = 0.5
    lift: float = 0


def simulate_looks(simulation: Simulation, seed: int) -> Iterator[dict[str, UserOutcomes]]:
    """Yield both variants' outcomes after each day of `simulation`, as drawn with `seed`."""
    rng, user_count = np.random.default_rng(seed), DAY_COUNT * DAILY_USER_COUNT
    is_treated = rng.random(user_count) < simulation.treatment_share
    buy_rates = rng.beta(0.5, 0.5 / CONVERSION_RATE - 0.5, user_count)
    buy_rates *= 1 + simulation.lift * is_treated
    totals, variants = (
        np.zeros((3, user_count)),
        (np.flatnonzero(~is_treated), np.flatnonzero(is_treated)),
    )
    for start in range(0, user_count, DAILY_USER_COUNT):
        stop = start + DAILY_USER_COUNT
        returning = rng.integers(start or 1, size=rng.binomial(start, DAILY_RETURN_RATE))
        visitors = np.union1d(returning, np.arange(start, stop))
        buyers = visitors[rng.random(len(visitors)) < buy_rates[visitors]]
        totals[1, buyers] += 1
        totals[2, buyers] += ORDER_VALUES[simulation.order_values](rng, len(buyers))
        yield {
            name: UserOutcomes(*totals.take(users[: users.searchsorted(stop)], axis=1))
            for name, users in zip(("control", "treatment"), variants, strict=True)
        }


def find_t_test_winner(outcomes: dict[str, UserOutcomes]) -> str | None:
    """Return the winner by Welch's t-test at 5% on the revenue in `outcomes`."""
    control, treatment = (users.revenue for users in outcomes.values())
    variance = control.var(ddof=1) / len(control) + treatment.var(ddof=1) / len(treatment)
    difference = treatment.mean() - control.mean()
    if difference**2 <= 1.96**2 * variance:
        return None
    return "treatment" if difference > 0 else "control"


def find_first_winners(simulation: Simulation, seed: int) -> tuple[str | None, str | None]:
    """Return the first winners that dayzero and the t-test name in one run of `simulation`."""
    weights = {"control": 1 - simulation.treatment_share, "treatment": simulation.treatment_share}
    winner = baseline_winner = None
    for outcomes in simulate_looks(simulation, seed):
        winner = winner or analyse_experiment(outcomes, weights).winner
        baseline_winner = baseline_winner or find_t_test_winner(outcomes)
        if winner and baseline_winner:
            break
    return winner, baseline_winner


def format_rate(count: int, run_count: int) -> str:
    """Return `count` of `run_count` as a percentage with its 95% interval."""
    low, high = binomtest(count, run_count).proportion_ci()
    return f"{count / run_count:.1%} ({low:.1%} to {high:.1%})"


def main(run_count: int) -> None:
    """Print a row for each simulation, from `run_count` runs."""
    print("| Order values | Split | True lift | dayzero | A t-test every day |")
    null_simulations = [Simulation(name, share) for name in ORDER_VALUES for share in (0.5, 0.1)]
    lifted = [Simulation("log-normal", lift=lift) for lift in (0.1, 0.2, 0.3, 0.5)]
    for simulation in null_simulations + lifted:
        winners = [find_first_winners(simulation, seed) for seed in range(run_count)]
        # With no lift, any winner is an error. With one, only the treatment's wins count.
        counted = ("treatment",) if simulation.lift else ("control", "treatment")
        rates = (
            format_rate(sum(winner in counted for winner in column), run_count)
            for column in zip(*winners, strict=True)
        )
        share = round(100 * simulation.treatment_share)
        cells = (simulation.order_values, f"{100 - share}:{share}", f"{simulation.lift:.0%}")
        print("|", " | ".join((*cells, *rates)), "|", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 500)
