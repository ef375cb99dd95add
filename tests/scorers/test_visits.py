"""`auto` follows the current visit, whatever its log had to learn from."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from samples import build_ratings
from shops import CATALOGUE, CATEGORIES, build_index, build_log, fit_model, list_top_items

from dayzero.data.ratings import History
from dayzero.engine import precomputed
from dayzero.engine.query import RankingQuery
from dayzero.engine.ranking import rank_block
from dayzero.scorers.base import Training
from dayzero.scorers.browsed_items import space_out_browsed_items, space_out_viewed_purchases
from dayzero.scorers.fitting import FittedScorer
from dayzero.scorers.hybrid.auto import Auto
from dayzero.storage.serialization import deserialize, serialize

START, DAY = 1_700_000_000, 86_400
NOW = START + 400 * DAY
VISIT = [7, 17, 27]  # of the category 7, whereas the user u0 has only bought from the category 0


def build_loyal_log():
    """Each user buys four baskets of three items from one category, and so never strays."""
    rng, rows = np.random.default_rng(0), []
    for user in range(100):
        items = user % 10 + 10 * rng.permutation(20)[:12]
        days = np.sort(rng.permutation(300)[:4]).repeat(3)
        rows += [(user, item, START + DAY * day) for item, day in zip(items, days, strict=True)]
    return build_log(rows)


LOG = build_loyal_log()
POSITIONS = LOG.groupby("user_id").cumcount()
LOGS = {
    "baskets": LOG,
    "seconds apart": LOG.assign(timestamp=LOG["timestamp"] + POSITIONS),
    "hours apart": LOG.assign(timestamp=LOG["timestamp"] + 3600 * POSITIONS),
    "positions": LOG.assign(timestamp=POSITIONS),
    "no times": LOG.drop(columns="timestamp"),
}


def add_events(log, name, start=NOW, items=VISIT):
    """Return the ratings of the purchases in `log`, with events of u0 of the type `name`."""
    events = build_log([(0, item, start + 30 * index) for index, item in enumerate(items)])
    return build_ratings(
        pd.concat([log.assign(event="purchase"), events.assign(event=name)]), CATALOGUE
    )


@pytest.fixture(scope="module")
def basket_model():
    return fit_model(LOG, index=build_index())


@pytest.mark.parametrize("name", [*LOGS, "day zero"])
def test_a_visit_to_another_category_gets_that_category(name, basket_model):
    log = LOGS.get(name, LOG)
    if name == "day zero":
        model = Auto().fit(Training(CATALOGUE, None, build_index()))
    else:
        model = basket_model if name == "baskets" else fit_model(log, index=build_index())
    past = build_ratings(log, CATALOGUE).get_history("u0")
    visits = [add_events(log, event).get_history("u0") for event in ("view", "add_to_cart")]
    histories = [past, past.followed_by(History.of(VISIT)), *visits]
    categories = [
        CATEGORIES[list_top_items(scores, history, 6)].tolist()
        for scores, history in zip(model.score(histories), histories, strict=True)
    ]
    assert categories == [[0] * 6, *[[7] * 6] * 3]


def test_the_past_still_counts_beside_a_visit(basket_model):
    history = add_events(LOG, "view").get_history("u0")
    scores = np.delete(basket_model.score([history])[0], history.items)
    categories = np.delete(CATEGORIES, history.items)
    means = np.bincount(categories, scores) / np.bincount(categories)
    assert np.argsort(-means)[:2].tolist() == [7, 0]


def test_a_visit_scores_the_same_alone_batched_and_restored(basket_model):
    past = build_ratings(LOG, CATALOGUE).get_history("u1")
    histories = [
        past,
        past.followed_by(History.of([12])),
        History.of([], [4]).followed_by(History.of([16, 17], [20])),
        add_events(LOG, "view").get_history("u0"),
        add_events(LOG[LOG["user_id"] != "u0"], "view").get_history("u0"),
    ]
    alone = np.concatenate([basket_model.score([history]) for history in histories])
    assert deserialize(serialize(basket_model)).score(histories) == pytest.approx(alone, abs=1e-3)


def test_a_model_with_no_ranker_of_visits_takes_a_cart_as_the_latest_basket(basket_model):
    rankers = {name: ranker for name, ranker in basket_model.rankers.items() if name != "visit"}
    history = build_ratings(LOG, CATALOGUE).get_history("u0").followed_by(History.of(VISIT))
    assert replace(basket_model, rankers=rankers).score([history]) == pytest.approx(
        basket_model.score([replace(history, flags=None)])
    )


def test_a_finished_visit_is_past_only_in_a_log_with_much_browsing(basket_model):
    views = LOG.assign(event=np.where(POSITIONS % 2, "view", "purchase"))
    shape = type(basket_model.shape).from_ratings(build_ratings(views, CATALOGUE))
    past = LOG[(LOG["user_id"] == "u0") & (POSITIONS < 3)]
    old, recent = (
        add_events(past, "view", start).get_history("u0")
        for start in (past["timestamp"].max() + 60, NOW)
    )
    assert [shape.has_current_visit(history) for history in (old, recent)] == [False, True]
    assert basket_model.shape.has_current_visit(old)


def test_browsed_items_are_spaced_out_and_never_raised():
    past = LOG[LOG["user_id"] == "u0"].assign(event="purchase")
    earlier = build_log([(0, item, NOW - DAY) for item in (1, 2, 3)]).assign(event="view")
    visit = build_log([(0, item, NOW) for item in (4, 5)]).assign(event="view")
    history = build_ratings(pd.concat([past, earlier, visit]), CATALOGUE).get_history("u0")
    scores = np.linspace(1, 0, 200)
    scores[3] = -1
    (spaced,) = space_out_browsed_items(scores[None].copy(), [history])
    ranked = [item for item in np.argsort(-spaced) if item not in history.barred(False)]
    assert [ranked.index(item) + 1 for item in (1, 2, 4, 5, 3)] == [5, 10, 12, 22, len(ranked)]


def test_with_repeats_a_purchase_that_is_viewed_again_does_not_lead_the_list(basket_model):
    item = build_ratings(LOG, CATALOGUE).get_history("u0").items[0]
    history = add_events(LOG, "view", items=[item]).get_history("u0")
    scores = np.linspace(1, 0, 200)
    scores[item] = 2
    (spaced,) = space_out_viewed_purchases(scores[None], [history])
    assert np.argsort(-spaced)[9] == item
    assert item not in np.argsort(-basket_model.with_repeats().score([history])[0])[:9]


def test_a_precomputed_list_of_a_visit_equals_the_live_one(basket_model, monkeypatch):
    monkeypatch.setattr(precomputed, "_LIST_LENGTH", 40)
    ratings = add_events(LOG, "view")
    fitted = FittedScorer(Auto(), basket_model, None, len(CATALOGUE))
    stored = precomputed.precompute_lists(fitted, CATALOGUE, ratings).model
    history = ratings.get_history("u0")
    query = RankingQuery([history], 30, seen=[history.barred(False)], by_group=True)
    live = rank_block(basket_model, CATALOGUE, query).item.tolist()
    monkeypatch.setattr(type(basket_model), "shortlist", None)  # so that only a stored list serves
    assert rank_block(stored, CATALOGUE, query).item.tolist() == live
    assert set(VISIT) <= set(live)
