"""Finding visits, and weighting the current one."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import build_catalogue, build_ratings, build_table

from dayzero.data.ratings import History
from dayzero.data.visits import (
    assign_visit_numbers,
    convert_visit_to_cart,
    emphasise_visit,
    find_visit,
)

START = 1_700_000_000
CATALOGUE = build_catalogue([f"Item {n}" for n in range(40)])


def build_history(*events):
    """Each of `events` is an item, a type and the seconds since `START`."""
    rows = [("a", f"{item:04}", name, START + seconds) for item, name, seconds in events]
    table = build_table(rows, "user_id item_id event timestamp")
    return build_ratings(table, CATALOGUE).get_history("a")


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 12)), min_size=1, max_size=20))
def test_visit_numbers_equal_those_of_a_loop(events):
    expected, number, previous = {}, -1, None
    for user, step in sorted(set(events)):
        number += previous is None or user != previous[0] or 900 * (step - previous[1]) > 1800
        expected[user, step], previous = number, (user, step)
    users, steps = np.array(events).T
    assert assign_visit_numbers(users, START + 900.0 * steps).tolist() == [
        expected[event] for event in events
    ]


def test_positions_in_a_sequence_are_no_seconds():
    assert assign_visit_numbers(np.zeros(4, int), np.array([1.0, 2, 2, 3])).tolist() == [0, 1, 1, 2]


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([(1, "purchase", 0)], []),
        ([(1, "purchase", 0), (2, "view", 5), (3, "cart", 1700), (4, "view", 3400)], [2, 3, 4]),
        ([(1, "view", 0), (2, "view", 1801), (3, "view", 1802)], [2, 3]),
        ([(1, "view", 0), (2, "view", 5), (2, "purchase", 9)], []),
        ([(1, "view", 0), (2, "purchase", 5), (3, "view", 9)], [3]),
        ([(1, "purchase", 0), (2, "view", 9000), (1, "view", 9005)], [1, 2]),
        ([(item, "view", item) for item in range(30)], list(range(10, 30))),
    ],
)
def test_the_current_visit_is_the_browsing_since_a_gap_or_a_purchase(events, expected):
    history = build_history(*events)
    assert sorted(history.items[find_visit(history)]) == expected
    with_cart = history.followed_by(History.of([39]))
    assert sorted(with_cart.items[find_visit(with_cart)]) == [*expected, 39]


def test_views_weigh_like_a_cart_even_if_one_was_bought_before():
    history = build_history((1, "purchase", 0), (2, "purchase", 0), (2, "view", 9), (3, "view", 9))
    converted = convert_visit_to_cart(history)
    assert sorted(converted.items[converted.is_requested]) == [2, 3]
    assert converted.confidence[converted.is_requested].tolist() == [history.confidence.max()] * 2


def test_a_cart_outweighs_any_number_of_views():
    history = build_history(*((item, "view", item) for item in range(20)))
    weights = convert_visit_to_cart(history.followed_by(History.of([39]))).weights
    assert weights[-1] == pytest.approx(2 * weights[:-1].sum())


def test_emphasis_raises_the_share_of_a_visit_and_never_lowers_it():
    past = build_history(*((item, "purchase", 0) for item in range(30)))
    weights = emphasise_visit(past.followed_by(History.of([38, 39])), 0.75).weights
    assert weights[-2:].sum() / weights.sum() == pytest.approx(0.75)
    short = past.only([0]).followed_by(History.of(range(30, 39)))
    assert emphasise_visit(short, 0.75).weights.tolist() == short.weights.tolist()
    assert emphasise_visit(past, 0.75) is past
