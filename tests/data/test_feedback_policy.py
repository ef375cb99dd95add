"""The like threshold of events that differ from the training log."""

import numpy as np
import pytest

from dayzero.data.feedback_policy import FeedbackPolicy

STARS = {"rating": np.array([1.0, 3.0, 5.0])}
COUNTS = {"rating": np.full(2, np.nan), "count": np.array([1.0, 9.0])}
PLAIN = {"rating": np.full(2, np.nan)}
THREE_POINT = {"rating": np.repeat([1.0, 2.0, 3.0], 20)}


@pytest.mark.parametrize(
    ("policy", "log", "expected_for_file", "expected_for_live_events"),
    [
        (FeedbackPolicy(), STARS, 4, 4),
        (FeedbackPolicy(), THREE_POINT, 2.4, 4),
        (FeedbackPolicy(3), STARS, 3, 3),
        (FeedbackPolicy(3), COUNTS, 3, 0),
        (FeedbackPolicy(3), PLAIN, 0, 0),
        (FeedbackPolicy(None, "rating", 8), STARS, 8, 8),
        (FeedbackPolicy(None, "rating", 0.5), STARS, 4, 0.5),
        (FeedbackPolicy(3, "rating", 3), COUNTS, 0, 0),
        (FeedbackPolicy(2, "count", 2), COUNTS, 2, 2),
        (FeedbackPolicy(2, "count", 2), STARS, 4, 4),
    ],
)
def test_a_threshold_applies_only_to_its_measure(
    policy, log, expected_for_file, expected_for_live_events
):
    assert policy.resolve_threshold(log) == expected_for_file
    assert policy.resolve_threshold(log, is_partial=True) == expected_for_live_events
