"""How far the heads' weights move from their prior."""

import numpy as np
import pytest

from dayzero.scorers.hybrid.head_priors import HeadPrior

PRIOR = HeadPrior([{"retrieval_personal": 1.0}, {"popularity": 1.0}], [1.0, 0.0])
NAMES = ["retrieval_personal", "popularity"]


def fit_quadratic(optimum, precision, user_count):
    def compute_loss(weights):
        error = weights - np.array(optimum)
        return precision * float(error @ error) / 2, precision * error

    return list(PRIOR.fit_weights(NAMES, compute_loss, np.arange(user_count).repeat(3)).values())


def test_many_users_with_strong_evidence_reach_the_optimum():
    assert fit_quadratic([0.5, 0.8], 5000, 500) == pytest.approx([0.5, 0.8], abs=0.01)


@pytest.mark.parametrize(
    ("optimum", "precision", "user_count"),
    [([1, 0.8], 4, 500), ([0.3, 0], 100, 500), ([1, 0.8], 5000, 0)],
    ids=["weak evidence", "only another scale", "no user"],
)
def test_the_weights_stay_at_the_mean(optimum, precision, user_count):
    assert fit_quadratic(optimum, precision, user_count) == pytest.approx([1, 0])


def test_the_step_grows_with_the_user_count():
    steps = [fit_quadratic([1, 1], 5000, user_count)[1] for user_count in (1, 5, 25)]
    assert steps[0] < 0.05 < steps[1] < 0.3 and steps[2] > 0.85
