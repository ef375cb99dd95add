import json
import runpy
from dataclasses import asdict

import numpy as np
import pytest
from projects import REPOSITORY

from dayzero.evaluation.online.ab_testing import analyse_experiment
from dayzero.evaluation.online.results import UserOutcomes


def draw_users(user_count, buy_rate, seed=0, click_rate=0.0, price=10):
    rng = np.random.default_rng(seed)
    purchases = rng.poisson(buy_rate, user_count)
    return UserOutcomes(rng.poisson(click_rate, user_count), purchases, price * purchases)


@pytest.fixture(scope="module")
def count_wins():
    """Counts the runs of the benchmark's simulation in which dayzero and a t-test name a winner."""
    benchmark = runpy.run_path(REPOSITORY / "benchmarks/experiments.py")

    def count_wins(run_count, *arguments):
        simulation = benchmark["Simulation"](*arguments)
        winners = [benchmark["find_first_winners"](simulation, seed) for seed in range(run_count)]
        return [sum(map(bool, column)) for column in zip(*winners, strict=True)]

    return count_wins


@pytest.mark.parametrize(("order_values", "share"), [("log-normal", 0.5), ("Pareto", 0.1)])
def test_daily_looks_at_equal_variants_name_a_winner_at_most_one_time_in_twenty(
    count_wins, order_values, share
):
    win_count, t_test_win_count = count_wins(40, order_values, share)
    assert win_count <= 2 < t_test_win_count


def test_daily_looks_find_a_large_lift(count_wins):
    assert count_wins(20, "log-normal", 0.5, 0.5)[0] >= 16


@pytest.mark.parametrize(("rates", "expected"), [((0.1, 0.4), "b"), ((0.4, 0.1), "a")])
def test_the_better_variant_wins_and_the_interval_holds_the_true_difference(rates, expected):
    analysis = analyse_experiment(
        {"a": draw_users(500, rates[0]), "b": draw_users(500, rates[1], 1)}
    )
    interval = analysis.intervals["b"]["revenue"]
    assert (analysis.winner, analysis.metric) == (expected, "revenue")
    assert analysis.verdict.startswith(f"{expected} wins. Revenue per user, against a: b ")
    assert interval.low < 10 * (rates[1] - rates[0]) < interval.high


def test_one_large_order_neither_makes_nor_hides_a_winner():
    control, level, better = draw_users(2000, 0.2), draw_users(2000, 0.2, 1), draw_users(2000, 0.3)
    control.revenue[0] = 10**7
    assert analyse_experiment({"a": control, "b": level}).winner is None
    assert analyse_experiment({"a": control, "b": better}).winner == "b"


def test_the_first_metric_with_data_decides_unless_one_is_named():
    def analyse(buy_rate, price, **options):
        control = draw_users(500, buy_rate, 0, 1.0, price)
        analysis = analyse_experiment(
            {"a": control, "b": draw_users(500, 3 * buy_rate, 1, 0.3, price)}, **options
        )
        return analysis.metric, analysis.winner

    assert analyse(0.1, 10) == ("revenue", "b")
    assert analyse(0.1, 0) == ("purchases", "b")
    assert analyse(0, 0) == analyse(0.1, 10, metric="clicks") == ("clicks", "a")


def test_a_sample_ratio_mismatch_withholds_the_winner():
    outcomes = {"a": draw_users(2400, 0.1), "b": draw_users(1600, 0.4, 1)}
    analysis = analyse_experiment(outcomes)
    assert (analysis.sample_ratio_mismatch, analysis.winner) == (True, None)
    assert "a has 60.0% and should have 50.0%" in analysis.verdict
    assert analyse_experiment(outcomes, {"a": 3, "b": 2}).winner == "b"


def test_the_control_wins_only_against_every_treatment():
    rates = {"a": 0.3, "b": 0.1, "c": 0.3}
    outcomes = {name: draw_users(1000, rate, ord(name)) for name, rate in rates.items()}
    assert analyse_experiment(outcomes).winner is None
    assert analyse_experiment(outcomes | {"c": draw_users(1000, 0.1)}).winner == "a"
    assert analyse_experiment(outcomes | {"c": draw_users(1000, 0.6)}).winner == "c"


def test_the_traffic_that_the_verdict_asks_for_confirms_the_difference():
    outcomes = {
        name: UserOutcomes(*np.tile(np.arange(500) < buyer_count, (3, 1)))
        for name, buyer_count in (("a", 100), ("b", 120))
    }
    analysis = analyse_experiment(outcomes, elapsed_days=10)
    assert analysis.winner is None
    assert f"about {analysis.users_needed:,} more users" in analysis.verdict
    assert f"({analysis.users_needed // 100} days at the present rate)" in analysis.verdict

    def analyse_copies(copy_count):
        return analyse_experiment(
            {name: UserOutcomes(*np.tile(users, copy_count)) for name, users in outcomes.items()}
        )

    copy_count = 1 + analysis.users_needed // 1000
    assert (analyse_copies(copy_count).winner, analyse_copies(copy_count // 3).winner) == (
        "b",
        None,
    )


def test_level_variants_end_with_enough_traffic():
    analysis = analyse_experiment({"a": draw_users(50_000, 1), "b": draw_users(50_000, 1, 1)})
    assert (analysis.winner, analysis.users_needed) == (None, 0)


@pytest.mark.parametrize("counts", [(0, 0), (1, 0), (3, 4), (12, 11), (200, 200)])
@pytest.mark.parametrize("value", [0, 5, -5])
def test_few_users_or_equal_totals_give_no_winner_and_valid_json(counts, value):
    outcomes = {
        name: UserOutcomes(*np.full((3, count), [[abs(value)], [abs(value)], [value]]))
        for name, count in zip("ab", counts, strict=True)
    }
    analysis = json.loads(json.dumps(asdict(analyse_experiment(outcomes)), allow_nan=False))
    assert analysis["winner"] is None
    assert analysis["verdict"].startswith(("Too early", "No winner"))
