"""A real shop's first months, sent to the service in the order in which they happened."""

import asyncio
from collections import Counter, defaultdict
from itertools import batched, pairwise

import numpy as np
import pandas as pd
import pytest
from replicas import LocalReplica
from scipy import stats

from dayzero.scorers.registry import build_scorer
from dayzero.service.http.lists import ListHandlers
from dayzero.service.http.schemas.lists import RecommendBody

STAGES = (0, 1500, 8000, 20_000)  # events
BASKETS, K, DAY = 300, 10, 86_400
VARIANTS = {"control": "trending", "treatment": "for_you"}


def compute_ndcg(listed, targets):
    discounts = 1 / np.log2(2 + np.arange(K))
    return discounts[: len(listed)] @ np.isin(listed, targets) / discounts[: len(targets)].sum()


def group_baskets(log):
    return log.groupby(["timestamp", "user_id"])["item_id"].agg(list).reset_index()


def select_next_baskets(baskets, rng):
    """Each customer's next basket, as one item in the cart and the rest to be found."""
    baskets = baskets.drop_duplicates("user_id")
    baskets = baskets[baskets["item_id"].map(len) > 1][:BASKETS]
    shuffled = (rng.permutation(items).tolist() for items in baskets["item_id"])
    return [(u, cart, rest) for u, (cart, *rest) in zip(baskets["user_id"], shuffled, strict=True)]


def score_best_sellers(past, days, queries):
    recent = past[past["timestamp"] >= past["timestamp"].max() - days * DAY]
    ranked = recent["item_id"].value_counts().index.tolist()
    histories, scores = past.groupby("user_id")["item_id"].agg(set).to_dict(), []
    for user_id, cart, rest in queries:
        excluded = {cart, *histories.get(user_id, ())}
        listed = [x for x in ranked[: K + len(excluded)] if x not in excluded]
        scores.append(compute_ndcg(listed[:K], rest))
    return np.array(scores)


def is_ahead(scores, baseline_scores):
    return stats.ttest_rel(scores, baseline_scores, alternative="greater").pvalue < 0.025


def measure_ndcg(shop, queries):
    """The requests are sent together, so that they are scored as one batch."""
    handlers, state = ListHandlers(), shop.replica.state
    bodies = [RecommendBody(user_id=user_id, items=[cart]) for user_id, cart, _ in queries]

    async def request_lists():
        return await asyncio.gather(*(handlers.recommend(state, body) for body in bodies))

    pairs = zip(asyncio.run(request_lists()), queries, strict=True)
    return np.array([compute_ndcg([x["item_id"] for x in items], q[2]) for items, q in pairs])


@pytest.fixture(scope="module")
def log(real_data):
    path = real_data / "catalogues/online-retail/ratings.csv.gz"
    log = pd.read_csv(path, dtype={"user_id": str, "item_id": str})
    return log.sort_values("timestamp", kind="stable").assign(event="purchase")[:60_000]


@pytest.fixture(scope="module")
def catalogue(real_data):
    return real_data / "catalogues/online-retail/items.csv.gz"


def test_lists_improve_from_no_events_and_stay_ahead_of_recent_best_sellers(
    catalogue, log, tmp_path, request
):
    # The session's cache may hold the items' encodings already.
    scorer = build_scorer("auto", kind="products", model="none")
    shop = LocalReplica(str(tmp_path / "s.db"), catalogue, scorer=scorer)
    request.addfinalizer(shop.close)
    baskets, rng = group_baskets(log), np.random.default_rng(0)
    for start_time, end_time in pairwise(log["timestamp"].iloc[list(STAGES)]):
        past = log[log["timestamp"] < end_time]
        queries = select_next_baskets(baskets[baskets["timestamp"] >= end_time], rng)
        before = measure_ndcg(shop, queries)
        events = past[past["timestamp"] >= start_time].to_dict("records")
        for batch in batched(events, 5000, strict=False):
            shop.request_ok("POST", "/events", batch)
        shop.refit()
        after = measure_ndcg(shop, queries)
        # Each model is held to the best-sellers of the events that it knew. The first knew none.
        for scores, known in ((before, past[past["timestamp"] < start_time]), (after, past)):
            baselines = [score_best_sellers(known, days, queries) for days in (7, 30)]
            assert is_ahead(scores, max(baselines, key=np.mean))
        assert after.mean() > before.mean()


class IndependentCount:
    """What the shop's own back end would count, as each thing happens."""

    def __init__(self):
        self.days, self.variants = defaultdict(Counter), defaultdict(Counter)
        self.user_variants, self.latest_lists = {}, {}

    def add_list(self, user_id, response, now):
        variant = self.user_variants.setdefault(user_id, response["variant"])
        assert variant == response["variant"]
        self.variants[variant]["requests"] += 1
        self.variants[variant]["users"] = list(self.user_variants.values()).count(variant)
        self.days[int(now // DAY), VARIANTS[variant]]["impressions"] += 1
        self.latest_lists |= {(user_id, item_id): now for item_id in response["item_ids"]}

    def add_amounts(self, user_id, item_id, now, **amounts):
        if variant := self.user_variants.get(user_id):
            self.variants[variant].update(amounts)
        if now - self.latest_lists.get((user_id, item_id), 0) <= 7 * DAY:
            self.days[int(now // DAY), VARIANTS[variant]].update(amounts)


def test_the_totals_of_an_experiment_equal_an_independent_count(
    open_replica, catalogue, log, clock
):
    """The log has no prices, clicks, logins or refunds, so those are drawn at random."""
    past, later = log[:8000], log[8000:]
    shop = open_replica("s.db", catalogue, past, scorer="itemknn")
    baskets = group_baskets(later[later["user_id"].astype(int) % 8 == 0])
    rng, expected, seen_ids = np.random.default_rng(0), IndependentCount(), set(past["user_id"])
    shop.request_ok("PUT", "/experiments/home", {"scenario": "for_you", "variants": VARIANTS})
    for number, (timestamp, user_id, item_ids) in enumerate(baskets.itertuples(index=False)):
        clock.now, events, listed = max(timestamp + 0.0005, clock.now if number else 0), [], {}
        if rng.random() < 0.7:  # The others buy without visiting the home page.
            is_visitor = user_id not in seen_ids and rng.random() < 0.5
            response = shop.show_list(f"visitor-{number}" if is_visitor else user_id, k=20)
            expected.add_list(user_id, response, timestamp)
            listed = dict.fromkeys(response["item_ids"], response["request_id"])
            if is_visitor:
                shop.request_ok("POST", f"/users/{user_id}/merge", {"from": f"visitor-{number}"})
        seen_ids.add(user_id)
        for item_id in dict.fromkeys(item_ids):
            event, cents = {"user_id": user_id, "item_id": item_id}, int(rng.integers(50, 5000))
            if item_id in listed:
                request_id = listed[item_id] if rng.random() < 0.5 else None
                events.append(event | {"event": "click", "request_id": request_id})
                expected.add_amounts(user_id, item_id, timestamp, clicks=1)
            events.append(event | {"event": "purchase", "value": cents / 100})
            if rng.random() < 0.1:
                events.append(event | {"event": "refund", "value": (refund := cents // 2) / 100})
                cents -= refund
            expected.add_amounts(user_id, item_id, timestamp, purchases=1, revenue=cents)
        shop.add_events(*events)
        if number % 100 == 99:
            shop.get_totals()  # The owner looks now and then.

    def convert_to_counter(totals):
        return +Counter(totals | {"revenue": round(100 * totals["revenue"])})

    report = shop.request_ok("GET", "/reports/totals")
    days = {
        (pd.Timestamp(row.pop("day")).timestamp() // DAY, row.pop("scenario")): row
        for row in report["days"]
    }
    assert {key: convert_to_counter(row) for key, row in days.items()} == expected.days
    assert convert_to_counter(report["totals"]) == sum(expected.days.values(), Counter())
    variants = shop.request_ok("GET", "/experiments/home")["variants"]
    assert {name: convert_to_counter(row) for name, row in variants.items()} == expected.variants
    assert len(days) > 10 and report["totals"]["purchases"] > report["totals"]["clicks"] > 50
