"""Merged entries keep the times of their purchases."""

import numpy as np
import pytest

from dayzero.data.events import Events
from dayzero.data.ratings import History, Ratings

USER_IDS, ITEM_COUNT = ["a", "b", "c", "d"], 9


def list_times(history):
    occurrences = history.get_occurrences()
    spans = np.split(occurrences.times, occurrences.starts[1:-1])
    return {int(item): sorted(times) for item, times in zip(history.items, spans, strict=True)}


@pytest.fixture(params=range(3))
def events(request):
    rng, count = np.random.default_rng(request.param), 70
    users, items = np.sort(rng.integers(4, size=count)), rng.integers(ITEM_COUNT, size=count)
    times, weights = rng.permutation(count).astype(float), rng.choice([1.0, 5.0], count)
    return Events(users, items, np.full(count, np.nan), times, weights, None)


@pytest.fixture
def ratings(events):
    return Ratings.from_events(USER_IDS, events, ITEM_COUNT, "event", True, 0)


def test_an_entry_has_the_times_of_its_strongest_events(events, ratings):
    for user, history in enumerate(ratings.list_histories()):
        for item, times in list_times(history).items():
            is_pair = (events.users == user) & (events.items == item)
            is_strongest = events.weights == events.weights[is_pair].max()
            assert times == sorted(events.times[is_pair & is_strongest])


def test_selections_keep_each_entrys_times(ratings):
    history = ratings.get_history("b")
    expected = {item: times for item, times in list_times(history).items() if item % 2}
    assert list_times(history.only(history.items % 2 == 1)) == expected
    assert list_times(ratings.select_entries(ratings.items % 2 == 1).get_history("b")) == expected


def test_a_cart_keeps_earlier_purchases_and_adds_none(ratings):
    history = ratings.get_history("b")
    with_cart = history.followed_by(History.of([history.items[0], ITEM_COUNT]))
    assert list_times(with_cart) == list_times(history) | {ITEM_COUNT: []}
