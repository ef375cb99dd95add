"""The splitter, against loops over each user's entries on random logs."""

import numpy as np
import pytest
from samples import build_catalogue

from dayzero.data.events import Events
from dayzero.data.ratings import Ratings
from dayzero.data.splitting import Splitter

USER_COUNT, ITEM_COUNT = 40, 30
ITEM_KEYS = build_catalogue([f"Item {number}" for number in range(ITEM_COUNT)]).keys


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


@pytest.fixture
def splitter(rng):
    """Users have 1 to 11 entries, with tied and missing timestamps."""
    counts = rng.integers(1, 12, USER_COUNT)
    users = np.repeat(np.arange(USER_COUNT), counts)
    items = np.concatenate([rng.choice(ITEM_COUNT, count, replace=False) for count in counts])
    times = rng.choice([np.nan, *range(8)], len(users))
    events = Events(users, items, np.full(len(users), np.nan), times, None, None)
    user_ids = [f"user-{user}" for user in range(USER_COUNT)]
    return Splitter(Ratings.from_events(user_ids, events, ITEM_COUNT, "row", False, 0), ITEM_KEYS)


def test_random_and_latest_holdouts_fill_each_quota_from_the_eligible_entries(splitter, rng):
    ratings = splitter.ratings
    eligible, quotas = rng.random(len(ratings)) < 0.7, rng.integers(0, 6, USER_COUNT)
    is_random = splitter.hold_out_random(eligible, quotas)
    is_latest = splitter.hold_out_latest(eligible, quotas, ratings.times)
    times = np.nan_to_num(ratings.times, nan=-1)
    assert not ((is_random | is_latest) & ~eligible).any()
    assert (is_random != is_latest).any()
    for user, quota in enumerate(quotas):
        is_user = ratings.users == user
        expected_times = sorted(times[is_user & eligible], reverse=True)[:quota]
        assert sorted(times[is_user & is_latest], reverse=True) == expected_times
        assert is_random[is_user].sum() == len(expected_times)


def test_the_latest_baskets_are_held_out_whole(splitter, rng):
    ratings, quotas = splitter.ratings, rng.integers(0, 4, USER_COUNT)
    is_held_out, times = (
        splitter.hold_out_latest_baskets(quotas),
        np.nan_to_num(ratings.times, nan=-1),
    )
    for user, quota in enumerate(quotas):
        user_times = times[ratings.users == user]
        basket_times = sorted(set(user_times), reverse=True)
        assert splitter.count_baskets()[user] == len(basket_times)
        expected = [time in basket_times[:quota] for time in user_times]
        assert is_held_out[ratings.users == user].tolist() == expected


@pytest.mark.parametrize("share", [0.1, 0.5, 0.99])
def test_a_holdout_by_time_is_the_future_and_leaves_a_past(splitter, share):
    times, is_held_out = splitter.ratings.times, splitter.hold_out_by_time(share)
    sorted_times = sorted(times[~np.isnan(times)])
    cutoff = sorted_times[int(np.ceil((1 - share) * (len(sorted_times) - 1)))]
    assert is_held_out.tolist() == [time >= cutoff and time > sorted_times[0] for time in times]


def test_choices_depend_on_the_seed_and_not_on_other_users(splitter):
    def list_choices(ratings, seed=0):
        splitter, user_count = Splitter(ratings, ITEM_KEYS, seed), len(ratings.user_ids)
        users = splitter.shuffle_users(np.ones(user_count, bool))
        mask = splitter.hold_out_random(np.ones(len(ratings), bool), np.full(user_count, 2))
        return [
            (ratings.user_ids[user], ratings.items[mask & splitter.hold_out_users(user)].tolist())
            for user in users
        ]

    subset = splitter.ratings.select_entries(splitter.ratings.users % 2 == 1)
    expected = [row for row in list_choices(splitter.ratings) if row[0] in subset.user_ids]
    assert list_choices(subset) == expected
    assert dict(list_choices(subset, seed=1)) != dict(expected)


def test_item_samples_are_nested_and_differ_by_salt(splitter):
    items = np.arange(5, ITEM_COUNT)
    small, large = (splitter.sample_items(items, count, 0) for count in (4, 10))
    assert set(small) < set(large) < set(items)
    assert set(splitter.sample_items(items, 10, 1)) != set(large)
    assert splitter.hold_out_items(small).tolist() == [i in small for i in splitter.ratings.items]
