"""One user, however many events they have, does not move other users' lists."""

import numpy as np
import pandas as pd
import pytest
from samples import build_catalogue, fit_model

from dayzero.data.event_logs import concatenate_logs
from dayzero.data.influence import bound_influence
from dayzero.data.ratings import History, Ratings
from dayzero.engine.starters import StartersModel

ITEM_COUNT, POPULAR_COUNT = 200, 30
CATALOGUE = build_catalogue([f"Item {number}" for number in range(ITEM_COUNT)])
ITEM_IDS = CATALOGUE.table["item_id"].to_numpy()


def build_log(user_ids, items, times, **columns):
    base_columns = {"user_id": user_ids, "item_id": ITEM_IDS[items], "rating": np.nan}
    return pd.DataFrame(base_columns | {"timestamp": np.asarray(times, float)} | columns)


def build_plain_log(user_count=60):
    """Each user has six of the popular items, at random times."""
    rng, shares = np.random.default_rng(0), 1 / np.arange(1, POPULAR_COUNT + 1)
    items = [rng.choice(POPULAR_COUNT, 6, False, shares / shares.sum()) for _ in range(user_count)]
    user_ids = np.repeat([f"user-{number}" for number in range(user_count)], 6)
    return build_log(user_ids, np.concatenate(items), rng.permutation(len(user_ids)))


def build_views(items):
    times = 10**6 + np.arange(100_000)
    return build_log("bot", np.resize(items, len(times)), times, event="view", event_weight=1.0)


@pytest.fixture(scope="module", params=["bulk purchase", "few items", "many items"])
def skewed_ratings(request):
    plain = build_plain_log()
    if request.param == "bulk purchase":
        logs = plain, build_log("bot", [199], [10**6], count=1e3, event="buy", event_weight=5.0)
    else:
        first = 195 if request.param == "few items" else POPULAR_COUNT
        logs = plain.assign(event="view", event_weight=1.0), build_views(range(first, ITEM_COUNT))
    return Ratings.from_log(concatenate_logs(logs), CATALOGUE)


@pytest.mark.parametrize("scorer", ["popularity", "trending", "auto"])
def test_one_user_puts_no_item_into_the_anonymous_top_ten(skewed_ratings, scorer):
    settings = {"index": False} if scorer == "auto" else {}
    scores = fit_model(scorer, CATALOGUE, skewed_ratings, **settings).score([History.of()])[0]
    assert np.argsort(-scores)[:10].max() < POPULAR_COUNT


def test_one_user_puts_no_item_among_the_starters(skewed_ratings):
    starters = StartersModel.from_ratings(
        skewed_ratings, np.ones(ITEM_COUNT, bool), CATALOGUE.keys, 10
    )
    assert np.argsort(-starters.scores)[:10].max() < POPULAR_COUNT


def test_a_plain_row_weighs_like_a_purchase_in_a_mixed_log():
    purchase = build_log("bob", [1], [1], event="purchase", event_weight=5.0)
    ratings = Ratings.from_log(concatenate_logs([build_log("ann", [0], [0]), purchase]), CATALOGUE)
    assert fit_model("popularity", CATALOGUE, ratings).counts[:2].tolist() == [5, 5]


@pytest.mark.parametrize(("usual_count", "expected"), [(1, 2), (63, 6)])
def test_a_count_is_capped_at_what_other_users_reach(usual_count, expected):
    log = build_plain_log().assign(count=usual_count)
    ratings = Ratings.from_log(
        concatenate_logs([log, build_log("bot", [199], [0], count=1e6)]), CATALOGUE
    )
    assert fit_model("popularity", CATALOGUE, ratings).counts[199] == pytest.approx(expected)
    assert ratings.get_history("bot").confidence == pytest.approx([np.log2(1 + 1e6)])


def test_only_an_outlier_is_sampled():
    plain = Ratings.from_log(build_plain_log(), CATALOGUE)
    assert bound_influence(plain, CATALOGUE.keys) is plain
    ratings = Ratings.from_log(
        concatenate_logs([build_plain_log(), build_views(range(ITEM_COUNT))]), CATALOGUE
    )
    assert np.diff(bound_influence(ratings, CATALOGUE.keys).starts).tolist() == [6] * 61
