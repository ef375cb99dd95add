"""The refit gate, on a synthetic shop whose users each like one of four genres."""

from itertools import count

import numpy as np
import pandas as pd
import pytest
from samples import build_catalogue

from dayzero.data.event_logs import COLUMNS, narrow_log
from dayzero.data.ratings import History
from dayzero.engine.query import RankingQuery
from dayzero.engine.ranking import rank_block
from dayzero.errors import InputError
from dayzero.recommending.inputs import InputConfig, InputData
from dayzero.scorers.fitting import fit_scorer
from dayzero.scorers.registry import build_scorer
from dayzero.service.training import refit_gate

ITEM_COUNT, GENRE_COUNT, DAY_SECONDS = 200, 4, 86_400
CATALOGUE = build_catalogue([f"Item {number}" for number in range(ITEM_COUNT)])
ITEM_IDS = CATALOGUE.table["item_id"].to_numpy()
RARE_ITEMS = list(range(190, 200))
CHEAP_SCORERS = ["popularity", "trending"]


class Shop:
    """An event log and its served model, updated as the service updates them."""

    def __init__(self, scorer="popularity", user_count=300, seed=0, **settings):
        self.rng, self.user_numbers = np.random.default_rng(seed), count()
        self.rows, self.now, self.excluded = {}, 1.7e9, []
        self.data = InputData(CATALOGUE, None, InputConfig())
        self.add_customers(user_count)
        self.last_learned = max(self.rows)
        ratings = self.data.build_ratings(narrow_log(self.events))
        self.fitted = fit_scorer(build_scorer(scorer, settings), CATALOGUE, ratings)

    @property
    def events(self):
        table = pd.DataFrame.from_dict(self.rows, "index", columns=list(COLUMNS))
        return table.astype({"event": "str"})

    def add_user(self, items, user_id=None):
        """Return the numbers of the added events, which leave gaps."""
        user_id, start = user_id or f"user-{next(self.user_numbers)}", max(self.rows, default=0) + 2
        for number, item in enumerate(items, start):
            self.now += 1
            self.rows[number] = (user_id, ITEM_IDS[item], np.nan, self.now, np.nan, "purchase", 5.0)
        return list(range(start, start + len(items)))

    def draw_items(self, offset=0):
        shares = 1 / np.arange(1, 21)
        ranks = self.rng.choice(20, 6, replace=False, p=shares / shares.sum())
        return offset + ranks * GENRE_COUNT + self.rng.integers(GENRE_COUNT)

    def add_customers(self, user_count, offset=0):
        return [n for _ in range(user_count) for n in self.add_user(self.draw_items(offset))]

    def add_fakes(self, user_count=600, items=RARE_ITEMS):
        return [number for _ in range(user_count) for number in self.add_user(items)]

    def refit(self, must_replace=False):
        result = refit_gate.refit_model(
            self.fitted,
            self.data,
            self.events,
            self.last_learned,
            self.excluded,
            index=None,
            must_replace=must_replace,
        )
        self.fitted, self.excluded = result.fitted, result.excluded
        self.last_learned = max(self.rows, default=0)
        return result

    def list_excluded(self):
        return [n for n in self.rows if any(first <= n <= last for first, last in self.excluded)]

    def recommend(self):
        return rank_block(
            self.fitted.model, CATALOGUE, RankingQuery([History.of()], 10)
        ).item.tolist()


@pytest.mark.parametrize("scorer", CHEAP_SCORERS)
def test_a_top_seller_of_the_latest_events_leads_the_list(scorer):
    shop = Shop(scorer)
    shop.add_customers(150)
    shop.add_fakes(150, [199])
    assert shop.refit().excluded == []
    assert shop.recommend()[0] == 199
    assert len(shop.fitted.model.ratings) == len(shop.rows)


@pytest.mark.parametrize("scorer", CHEAP_SCORERS)
@pytest.mark.parametrize("later_user_count", [0, 5])
@pytest.mark.parametrize("must_replace", [False, True])
def test_exactly_the_fake_users_are_quarantined(scorer, later_user_count, must_replace):
    shop = Shop(scorer)
    shop.add_customers(20)
    fakes = shop.add_fakes()
    shop.add_customers(later_user_count)
    result = shop.refit(must_replace)
    assert shop.list_excluded() == fakes
    assert not set(shop.recommend()) & set(RARE_ITEMS)
    assert len(shop.fitted.model.ratings) == len(shop.rows) - len(fakes)
    assert "quarantined 6,000 events of 600 users" in result.detail
    assert "user-" not in result.detail


def test_a_quarantined_batch_blocks_no_later_refit_and_survives_a_deletion():
    shop = Shop()
    fakes = shop.add_fakes()
    shop.refit()
    shop.now += 2 * DAY_SECONDS
    shop.add_customers(50)
    shop.add_fakes(150, [150])
    shop.refit()
    assert shop.recommend()[0] == 150
    shop.rows = {number: row for number, row in shop.rows.items() if row[0] != "user-0"}
    shop.refit(must_replace=True)
    assert "user-0" not in shop.fitted.model.ratings.user_ids
    assert shop.list_excluded() == fakes


def test_fakes_between_real_events_are_distinguished_from_them():
    shop, fakes = Shop(), []
    for _ in range(60):
        fakes += shop.add_fakes(10)
        shop.add_customers(1)
    shop.refit()
    assert shop.list_excluded() == fakes


@pytest.mark.parametrize("scorer", CHEAP_SCORERS)
@pytest.mark.parametrize("part_size", [30, 200])
def test_a_batch_that_spans_several_refits_does_not_confirm_itself(scorer, part_size):
    shop = Shop(scorer)
    for _ in range(600 // part_size):
        shop.add_fakes(part_size)
        shop.refit()
    assert not set(shop.recommend()[:5]) & set(RARE_ITEMS)


def test_fakes_with_one_event_or_with_filler_items_are_quarantined():
    for draw_extra_items in (lambda shop: [], Shop.draw_items):
        shop = Shop()
        for number in range(1500):
            shop.add_user([RARE_ITEMS[number % 10], *draw_extra_items(shop)[:1]])
        shop.refit()
        assert len(set(shop.recommend()[:5]) & set(RARE_ITEMS)) == 0


def test_fakes_are_quarantined_where_the_baseline_has_few_hits():
    shop = Shop(user_count=1)
    for _ in range(150):
        shop.add_user(shop.rng.choice(190, 2, replace=False))
    shop.refit()
    fakes = shop.add_fakes()
    shop.refit()
    assert shop.list_excluded() == fakes


def test_a_renumbered_import_does_not_release_the_quarantine():
    shop = Shop()
    imported = dict(shop.rows)
    fakes = shop.add_fakes()
    shop.refit()
    shop.rows = {n: shop.rows[n] for n in fakes} | {n + 10**6: row for n, row in imported.items()}
    shop.refit(must_replace=True)
    assert shop.list_excluded() == fakes


@pytest.mark.parametrize("scorer", CHEAP_SCORERS)
def test_a_burst_of_ordinary_customers_is_learned_with_two_fits(scorer, monkeypatch):
    shop, calls = Shop(scorer), []
    monkeypatch.setattr(
        refit_gate, "fit_scorer", lambda *args: calls.append(args) or fit_scorer(*args)
    )
    shop.add_customers(600)
    assert shop.refit().excluded == []
    assert len(calls) == 2


def test_a_launch_that_known_users_buy_is_learned_at_once():
    shop = Shop()
    for number in range(30):
        shop.add_user(RARE_ITEMS, f"user-{number}")
    shop.add_fakes(200)
    assert shop.refit().excluded == []
    assert set(shop.recommend()) == set(RARE_ITEMS)


def test_a_preference_shift_among_known_users_is_learned_at_once():
    shop = Shop("trending")
    for number in range(40):
        shop.add_user(shop.draw_items(100), f"user-{number}")
    shop.add_customers(600, offset=100)
    assert shop.refit().excluded == []
    assert min(shop.recommend()) >= 100


def test_a_burst_with_other_preferences_is_released_when_it_lasts_and_an_older_batch_is_not():
    shop = Shop()
    fakes = shop.add_fakes()
    shop.refit()
    burst = shop.add_customers(900, offset=100)
    shop.refit()
    assert set(burst) & set(shop.list_excluded())
    shop.now += 2 * DAY_SECONDS
    shop.add_customers(50, offset=100)
    shop.refit()
    assert shop.list_excluded() == fakes
    assert shop.recommend()[0] in range(100, 104)


def test_a_batch_is_released_when_it_no_longer_harms():
    shop = Shop()
    shop.add_fakes(120)
    assert shop.refit().excluded
    shop.add_customers(1200)
    assert shop.refit().excluded == []


def test_auto_quarantines_fakes_and_learns_the_rest():
    shop = Shop("auto", user_count=120, index=False)
    fakes = shop.add_fakes(200)
    shop.add_customers(10)
    shop.refit(must_replace=True)
    assert shop.list_excluded() == fakes
    assert not set(shop.recommend()) & set(RARE_ITEMS)
    assert len(shop.fitted.model.ratings) == len(shop.rows) - len(fakes)


def test_fakes_that_a_scorer_does_not_yet_promote_are_quarantined():
    shop = Shop("itemknn")
    fakes = shop.add_fakes()
    assert "the best-seller list" in shop.refit().detail
    assert shop.list_excluded() == fakes


def test_a_small_log_is_learned_without_validation():
    shop = Shop(user_count=3)
    shop.add_fakes(30)
    assert shop.refit().excluded == []
    assert set(shop.recommend()) == set(RARE_ITEMS)


def test_an_empty_log_is_refused_only_by_a_scorer_that_needs_events():
    shops = Shop("trending"), Shop("chance")
    for shop in shops:
        shop.rows = {}
    with pytest.raises(InputError, match="trending scorer learns from events, and the log has"):
        shops[0].refit(must_replace=True)
    result = shops[1].refit(must_replace=True)
    assert (result.detail, result.excluded) == ("The log has no events.", [])
    assert len(set(shops[1].recommend())) == 10
