"""Lists with `repeats`, through the API."""

import numpy as np
import pandas as pd
import pytest
from grocers import GROCERIES, START_TIMESTAMP, WEEK_COUNT, WEEK_SECONDS, build_grocery_log
from samples import build_ratings

from dayzero import Recommender
from dayzero.data.ratings import History
from dayzero.readers.schemas.catalogues import read_catalogue
from dayzero.scorers.repeats.features import Carts, compute_features
from dayzero.scorers.repeats.purchases import Purchases
from dayzero.scorers.repeats.training import fit_repeat_ranker

LOG, CATALOGUE = build_grocery_log(), read_catalogue(GROCERIES)
NO_MODELS = {"model": "none", "settings": {"encoder": "none"}}
END_TIMESTAMP = START_TIMESTAMP + WEEK_COUNT * WEEK_SECONDS


def list_ids(recommender, k=3, **request):
    return recommender.recommend(k=k, repeats=True, **request)["item_id"].tolist()


def get_staples(user_id):
    return {item for item in LOG["item_id"][LOG["user_id"] == user_id] if item.startswith("s")}


def build_purchases(user_id, item_ids, start=END_TIMESTAMP):
    timestamps = start + WEEK_SECONDS * np.arange(len(item_ids))
    return pd.DataFrame({"user_id": user_id, "item_id": item_ids, "timestamp": timestamps})


@pytest.fixture(scope="module")
def saved_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("repeats") / "grocer.zip"
    Recommender(GROCERIES, LOG, **NO_MODELS).save(path)
    return path


@pytest.fixture
def recommender(saved_path):
    return Recommender.load(saved_path)


def test_the_usual_order_leads(recommender):
    for user_id in ("u0", "u1", "u2"):
        assert set(list_ids(recommender, user=user_id)) == get_staples(user_id)


def test_an_items_repeat_rate_decides_between_single_purchases(recommender):
    events = build_purchases("new", ["d1", "s1", "d2"]).assign(timestamp=END_TIMESTAMP)
    recommender.add_events(events)
    assert list_ids(recommender, user="new", scenario="buy_again")[0] == "s1"


@pytest.mark.parametrize("years_later", [0, 5])
def test_purchases_since_the_fit_count(recommender, years_later):
    staple = min(get_staples("u1") - get_staples("u0"))
    start = END_TIMESTAMP + 52 * years_later * WEEK_SECONDS
    recommender.add_events(build_purchases("u0", [staple] * 4, start).assign(event="purchase"))
    assert set(list_ids(recommender, 4, user="u0")) == get_staples("u0") | {staple}


def test_a_cart_is_completed_with_the_other_staples(recommender):
    in_cart, *others = sorted(get_staples("u3"))
    assert set(list_ids(recommender, 2, user="u3", titles=[in_cart])) == set(others)


def test_the_other_items_keep_their_scores(recommender):
    with_repeats = recommender.recommend(user="u0", k=99, repeats=True)
    without = recommender.recommend(user="u0", k=99)
    others = with_repeats[with_repeats["item_id"].isin(without["item_id"])]
    assert (
        others[["item_id", "score"]].values.tolist()
        == without[["item_id", "score"]].values.tolist()
    )


def test_an_item_added_after_the_fit_can_repeat(recommender):
    recommender.add_items(pd.DataFrame({"item_id": ["s99", "s98"], "title": ["Milk", "Tea"]}))
    recommender.add_events(build_purchases("new", ["s99"] * 4))
    assert list_ids(recommender, 1, user="new", titles=["Tea"]) == ["s99"]


def test_day_zero_orders_by_frequency_and_then_recency():
    recommender = Recommender(GROCERIES, **NO_MODELS)
    recommender.add_events(build_purchases("ann", ["s1", "s1", "s2", "s1", "s3"]))
    assert list_ids(recommender, user="ann") == ["s1", "s3", "s2"]


def predict_odds(log, user_id="u0"):
    ratings = build_ratings(log, CATALOGUE)
    ranker = fit_repeat_ranker(ratings, CATALOGUE, has_clock="timestamp" in log)
    _, items, log_odds = ranker.predict_log_odds([ratings.get_history(user_id)])
    return pd.Series(np.exp(log_odds), CATALOGUE.table["item_id"].to_numpy()[items])


@pytest.mark.parametrize(
    "log",
    [
        LOG.drop(columns="timestamp"),
        LOG.groupby(["user_id", "item_id"]).size().reset_index(name="count"),
        LOG.assign(timestamp=(LOG["timestamp"] - START_TIMESTAMP) // WEEK_SECONDS),
    ],
    ids=["no times", "counts", "positions"],
)
def test_a_log_without_dates_leads_with_the_most_bought(log):
    assert set(predict_odds(log).nlargest(3).index) == get_staples("u0")


def test_a_log_without_repeats_makes_them_unlikely():
    log = build_grocery_log(250).drop_duplicates(["user_id", "item_id"])
    assert predict_odds(log).sum() < 0.1 < 1 < predict_odds(LOG).sum()


def test_features_equal_a_loop_over_the_log():
    ratings = build_ratings(LOG, CATALOGUE)
    statistics = fit_repeat_ranker(ratings, CATALOGUE, has_clock=True).statistics
    cart_item = CATALOGUE.resolve_id(min(get_staples("u5")))
    histories = [
        ratings.get_history("u4"),
        ratings.get_history("u5").followed_by(History.of([cart_item])),
    ]
    purchases = Purchases.from_histories(histories)
    features = compute_features(purchases, Carts(np.array([1]), np.array([cart_item])), statistics)
    assert statistics.interval == WEEK_SECONDS
    log = LOG.assign(item=CATALOGUE.get_positions(LOG["item_id"]))
    for pair, (user, item) in enumerate(
        zip(purchases.pair_users, purchases.pair_items, strict=True)
    ):
        rows = log[log["user_id"] == f"u{4 + user}"]
        times = rows["timestamp"][rows["item"] == item]
        ages = (rows["timestamp"].max() - times) / WEEK_SECONDS
        cart_times = rows["timestamp"][rows["item"] == cart_item]
        expected = {
            "count": np.log(len(times)),
            "fast_count": np.log((0.6**ages).sum() + 0.05),
            "age": np.log((LOG["timestamp"].max() - times.max()) / WEEK_SECONDS + 0.1),
            "cart_baskets": np.log1p(cart_times.isin(times).mean()) if user else 0,
        }
        assert {name: features.pair_values[name][pair] for name in expected} == pytest.approx(
            expected
        )
