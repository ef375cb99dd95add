import numpy as np

from dayzero.evaluation.online.preferences import analyse_interleaving
from dayzero.evaluation.online.results import UserOutcomes


def analyse_clicks(control, treatment):
    return analyse_interleaving(
        {
            name: UserOutcomes(clicks, 0 * clicks, 0 * clicks)
            for name, clicks in (("a", np.array(control)), ("b", np.array(treatment)))
        }
    )


def test_each_active_user_has_one_vote():
    analysis = analyse_clicks([0] * 150 + [1] * 49 + [5000, 0], [1] * 150 + [3] * 49 + [0, 0])
    assert analysis.winner == "b"
    assert analysis.intervals["b"]["clicks"].estimate == (150 + 49 / 2 - 1) / 200
    assert "b gets 93.4% of each user's clicks and purchases" in analysis.verdict


def test_daily_looks_at_equal_variants_name_a_winner_at_most_one_time_in_twenty():
    rng, win_count = np.random.default_rng(0), 0
    for _ in range(200):
        # The same users come back every day, and each leans to one variant.
        rates = 0.02 * rng.pareto(2, (2, 300))
        days = rng.poisson(rates, (30, *rates.shape)).cumsum(axis=0)
        win_count += any(analyse_clicks(*totals).winner for totals in days)
    assert win_count <= 10


def test_few_users_or_only_ties_give_no_winner():
    assert analyse_clicks([0] * 19, [1] * 19).verdict.startswith("Too early")
    assert analyse_clicks([], []).verdict.startswith("Too early")
    assert analyse_clicks([1] * 30, [1] * 30).winner is None
