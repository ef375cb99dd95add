import numpy as np
import pytest
from scipy import integrate, stats

from dayzero.evaluation.online.sequential import (
    compute_critical_value,
    estimate_traffic_factor,
    has_sample_ratio_mismatch,
)


@pytest.mark.parametrize("event_count", [30, 1000, 50_000])
def test_the_mixture_likelihood_ratio_is_one_over_alpha_at_the_critical_value(event_count):
    total = compute_critical_value(event_count) * np.sqrt(event_count)
    means = np.linspace(-1, 1, 200_001)
    ratios = np.exp(means * total - event_count * means**2 / 2)
    mixture = integrate.trapezoid(ratios * stats.norm.pdf(means, scale=np.sqrt(0.008)), means)
    assert mixture == pytest.approx(20)


def test_the_estimated_traffic_gives_a_power_of_80_percent():
    factor = estimate_traffic_factor(0.7, 300)
    power = stats.norm.sf(compute_critical_value(300 * factor) - 0.7 * np.sqrt(factor))
    assert power == pytest.approx(0.8, abs=1e-3)


@pytest.mark.parametrize("shares", [[0.5, 0.5], [0.9, 0.1], [0.2, 0.3, 0.5]])
def test_the_sample_ratio_test_equals_the_ratio_of_two_distributions(shares):
    shares, rng, results = np.array(shares), np.random.default_rng(0), set()
    for _ in range(100):
        counts = rng.multinomial(3000, rng.dirichlet(300 * shares))
        log_factor = stats.dirichlet_multinomial.logpmf(counts, 200 * shares, 3000)
        log_factor -= stats.multinomial.logpmf(counts, 3000, shares)
        results.add(result := has_sample_ratio_mismatch(counts, shares))
        assert result == (log_factor > np.log(1000))
    assert results == {False, True}
