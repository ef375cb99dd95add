"""Pins, boosts, caps and paging against a naive reference, on scores of every kind."""

import math
from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

from dayzero import InputError, ListOptions, Model, Recommender
from dayzero.data.ratings import History
from dayzero.engine.engine import Engine
from dayzero.engine.query import RankingQuery
from dayzero.engine.ranking import rank_block
from dayzero.engine.request import RecommendationRequest
from dayzero.engine.rule_resolution import resolve_rules
from dayzero.engine.rules import ListRules
from dayzero.readers.schemas.catalogues import read_catalogue
from dayzero.recommending.engine_inputs import create_engine
from dayzero.retrieval.conditions import ConditionMatcher
from dayzero.retrieval.filters import ItemId
from dayzero.scorers.base import SearchingModel

NO_MODELS = {"model": "none", "encoder": "none"}
ITEM_COUNT = 130  # more than the first pool of `variety`
_RNG = np.random.default_rng(0)
ITEMS = pd.DataFrame(
    {
        "item_id": [f"{item:03}" for item in range(ITEM_COUNT)],
        "title": [f"Item {item} word{item % 7} term{item % 11}" for item in range(ITEM_COUNT)],
        "group": [f"g{item % 20}" if item < 50 else "" for item in range(ITEM_COUNT)],
        "brand": _RNG.choice(
            ["Acme", "ACME", "Bolt", "Cog", ""], ITEM_COUNT, p=[0.3] * 3 + [0.05] * 2
        ),
        "tags": [
            "|".join(_RNG.choice(list("abcdef"), _RNG.integers(4), False)) for _ in range(130)
        ],
        "price": _RNG.integers(1, 30, ITEM_COUNT),
    }
)
EVENTS = pd.DataFrame(
    [
        (f"u{user}", f"{item:03}", 1_700_000_000 + 3600 * (user + index))
        for user in range(60)
        for index, item in enumerate(np.unique(_RNG.normal(user % 6 * 20, 12, 9).astype(int) % 130))
    ],
    columns=["user_id", "item_id", "timestamp"],
)
CATALOGUE, ROWS = read_catalogue(ITEMS), ITEMS.to_dict("records")
PREDICATES = {
    "price>20": lambda row: row["price"] > 20,
    "price>3": lambda row: row["price"] > 3,
    "brand=cog": lambda row: row["brand"] == "Cog",
    "tags=a": lambda row: "a" in row["tags"],
    "item_id=007": lambda row: row["item_id"] == "007",
}


class RankedScores(Model):
    """A row of `scores` for each user, whose id is its index."""

    scores: np.ndarray

    def score(self, histories):
        return self.scores[[int(history.user_id) for history in histories]]


class LogLikelihoods(RankedScores):
    def convert_to_log_likelihoods(self, scores):
        return scores


class TopScoresOnly(SearchingModel):
    """As a language model's search does, it finds only the scores that are asked for."""

    scores: np.ndarray

    def shortlist(self, histories, eligible, k):
        scores = np.where(eligible, RankedScores(self.scores).score(histories), -np.inf)
        return np.where(scores >= np.sort(scores)[:, [-k]], scores, -np.inf)


def draw_rules(rng):
    pin_count = rng.choice([0, 0, 1, 4])
    pins = zip(*(rng.choice(n, pin_count, False) for n in (ITEM_COUNT, 25)), strict=True)
    conditions = rng.choice(list(PREDICATES), rng.choice([0, 1, 3])).tolist()
    columns = rng.choice(["brand", "tags", "price"], rng.choice([0, 1, 2]), False).tolist()
    return {
        "pin": [{"item_id": f"{item:03}", "rank": int(rank) + 1} for item, rank in pins],
        "boost": [
            {"where": c, "factor": rng.choice([0.0123, 0.7071, 2.3456, 987.65])} for c in conditions
        ],
        "max_per": {column: int(rng.integers(1, 5)) for column in columns},
    }


def apply_rules_naively(items, scores, rules, has_likelihoods):
    """Return the whole list that `rules` make of `items`, which are sorted by `scores`."""

    def compute_key(item):
        mean_rank = (
            2 * scores.index(score := scores[items.index(item)]) + scores.count(score) + 1
        ) / 2
        likelihood = math.exp(score) if has_likelihoods else (mean_rank + 5) ** -0.8
        factors = [b["factor"] for b in rules["boost"] if PREDICATES[b["where"]](ROWS[item])]
        return -likelihood * math.prod(factors)

    def list_limits(item):
        limits = {("group", ROWS[item]["group"] or item): 1}
        for column, limit in rules["max_per"].items():
            limits |= {(column, v): limit for v in str(ROWS[item][column]).lower().split("|") if v}
        return limits

    pins = {p["rank"]: int(p["item_id"]) for p in rules["pin"] if int(p["item_id"]) in items}
    counts, result = Counter(key for item in pins.values() for key in list_limits(item)), []
    for item in sorted(items, key=compute_key):
        if all(counts[key] < limit for key, limit in list_limits(item).items()):
            counts.update(list(list_limits(item)))
            result.append(item)
    for rank in sorted(pins):
        result.insert(rank - 1, pins[rank])
    return result


@pytest.mark.parametrize("kind", ["ranks", "tied ranks", "likelihoods", "searched"])
def test_every_page_equals_the_naive_reference(kind):
    for seed in range(40):
        rng = np.random.default_rng(seed)
        scores, rules = rng.normal(size=(3, ITEM_COUNT)), draw_rules(rng)
        model = {
            "ranks": RankedScores(1000 * scores),
            "tied ranks": RankedScores(np.maximum(2 * scores, 0).round()),
            "likelihoods": LogLikelihoods(scores),
            "searched": TopScoresOnly(ITEM_COUNT, scores),
        }[kind]
        allowed = rng.random((3, ITEM_COUNT)) < rng.choice([0, 0.05, 0.5, 1, 1], (3, 1))
        histories = [History.of(user_id=str(user)) for user in range(3)]
        plain_query = RankingQuery(histories, ITEM_COUNT, allowed)
        plain = rank_block(model, CATALOGUE, plain_query)
        resolved = resolve_rules(ListRules(**rules), CATALOGUE, ConditionMatcher(CATALOGUE))
        k, offset = int(rng.integers(1, 12)), int(rng.choice([0, 0, 3, 20]))
        query = replace(plain_query, k=k, offset=offset, by_group=True, rules=resolved)
        lists = rank_block(model, CATALOGUE, query)
        for user in range(3):
            items, item_scores = (a[plain.user == user].tolist() for a in (plain.item, plain.score))
            expected = apply_rules_naively(items, item_scores, rules, kind == "likelihoods")
            expected = list(enumerate(expected, 1))[offset : offset + k]
            rows = lists.user == user
            assert list(zip(lists.rank[rows], lists.item[rows], strict=True)) == expected, seed


@pytest.fixture(scope="module", params=["auto", "ease", "index", "popularity", "tfidf"])
def recommender(request):
    settings = {"auto": {"index": False}, "index": NO_MODELS}.get(request.param)
    return Recommender(ITEMS, EVENTS, scorer=request.param, settings=settings)


def test_pages_equal_one_long_list(recommender, request):
    has_similarity = "tfidf" not in request.node.name
    for seed in range(8):
        rng = np.random.default_rng(seed)
        options = draw_rules(rng) | {"where": "price>2", "exclude": ["id:001"]}
        if has_similarity:
            options |= {"variety": rng.choice([0, 0.5]), "fame": rng.choice([0, 0, -0.4])}
        scenario = ["for_you", "similar", "cart", "trending", "new", "for_you"][seed % 6]
        options |= {"titles": ["id:060", "id:090"], "user": "u3", "scenario": scenario}
        pages = [recommender.recommend(k=7, offset=7 * page, **options) for page in range(4)]
        expected = recommender.recommend(k=28, **options)
        pd.testing.assert_frame_equal(pd.concat(pages, ignore_index=True), expected)


def test_a_cart_draws_on_the_history_only_where_the_model_has_learned_to(recommender):
    options = {"titles": ["id:060", "id:061"], "candidates": ITEMS["item_id"][70:].tolist()}
    cart = recommender.recommend(user="u0", scenario="cart", **options)["score"]
    has_history = recommender._fitted.model.knows_visits
    reference = {"user": "u0"} if has_history else {"scenario": "similar"}
    assert cart[0] == recommender.recommend(**reference, **options)["score"][0]


def test_search_and_starters_take_rules_and_pages():
    recommender = Recommender(ITEMS, EVENTS, scorer="index", settings=NO_MODELS)
    options = {"pin": {"item_id": "099", "rank": 5}, "max_per": {"brand": 4}, "show": "brand"}
    for get_list in (partial(recommender.search, "word3 term4"), recommender.starters):
        expected = get_list(k=12, **options)
        pages = [get_list(k=3, offset=offset, **options) for offset in range(0, 12, 3)]
        pd.testing.assert_frame_equal(pd.concat(pages, ignore_index=True), expected)
        assert expected["item_id"][4] == "099"
        assert (expected["brand"].str.lower() == "acme").sum() <= 4


def test_requests_in_a_batch_keep_their_own_rules(recommender):
    engine = create_engine(recommender._data, lambda: recommender._fitted)
    variants = [{}, {"offset": 2}, {"boost": {"where": "price>item.price", "factor": 50}}]
    variants += [draw_rules(np.random.default_rng(seed)) for seed in range(4)]
    requests = [
        RecommendationRequest(user_ids=[f"u{item}"], likes=[ItemId(f"{item:03}")], options=options)
        for options in (ListOptions(**fields) for fields in variants)
        for item in (11, 52)
    ]
    responses = Engine.recommend_batch([(engine, request) for request in requests])
    for request, response in zip(requests, responses, strict=True):
        assert response.lists.item.tolist() == engine.recommend(request).lists.item.tolist()


def test_an_extreme_boost_keeps_the_order_within_each_part(recommender):
    options = {
        "user": "u3",
        "k": ITEM_COUNT,
        "where": "group=",
        "show": "price",
        "scenario": "for_you",
    }
    plain = recommender.recommend(**options, boost={"where": "price>20", "factor": 1})
    pd.testing.assert_frame_equal(plain, recommender.recommend(**options))
    for factor, is_first in ((1e9, plain["price"] > 20), (0, plain["price"] <= 20)):
        boosted = recommender.recommend(**options, boost={"where": "price>20", "factor": factor})
        expected = [*plain["item_id"][is_first], *plain["item_id"][~is_first]]
        assert boosted["item_id"].tolist() == expected


def test_a_boost_multiplies_the_counts_of_a_popularity_scorer():
    items = pd.DataFrame({"item_id": list("abcd"), "title": list("ABCD"), "new": [0, 0, 0, 1]})
    counts = {"a": 10, "b": 7, "c": 5, "d": 3}
    events = [(user, item) for item, count in counts.items() for user in range(count)]
    recommender = Recommender(items, events, scorer="popularity")
    for factor, expected in ((1.5, "abcd"), (2, "abdc"), (3, "adbc"), (4, "dabc")):
        result = recommender.recommend(boost=[{"where": "new=1", "factor": factor}])
        assert "".join(result["item_id"]) == expected


@pytest.fixture(scope="module")
def hats():
    titles = ["Felt Hat", "Felt Cap S", "Felt Cap M", "Rope Belt", "Wool Scarf", "Cotton Socks"]
    items = {"item_id": ["hat", "cap-s", "cap-m", "belt", "scarf", "sock"], "title": titles}
    items |= {"group": ["", "cap", "cap", "", "", ""], "stock": [1, 1, 1, 0, 1, 1]}
    return Recommender(items, scorer="tfidf")


def test_excluding_a_page_excludes_its_groups(hats):
    first_page = hats.recommend("Felt Hat", k=2)["item_id"].tolist()
    second_page = hats.recommend("Felt Hat", k=9, exclude=first_page)["item_id"].tolist()
    assert sorted(name[:3] for name in first_page + second_page) == ["bel", "cap", "sca", "soc"]


@pytest.mark.parametrize(
    ("item_id", "options"),
    [
        ("belt", {"where": "stock>0"}),
        ("belt", {"exclude": "belt"}),
        ("belt", {"candidates": ["sock", "scarf"]}),
        ("belt", {"dislikes": "belt"}),
        ("hat", {}),
    ],
)
def test_a_pin_never_overrides_a_filter(hats, item_id, options):
    pinned = hats.recommend("Felt Hat", pin=[{"item_id": item_id, "rank": 1}], **options)
    pd.testing.assert_frame_equal(pinned, hats.recommend("Felt Hat", **options))


def test_no_candidates_give_an_empty_list(hats):
    assert hats.recommend("Felt Hat", candidates=[]).empty


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"offset": -1}, "offset must be a whole number from 0"),
        ({"pin": {"item_id": "cape", "rank": 1}}, "pin: The item 'cape' is not in the catalogue"),
        ({"pin": {"item_id": "belt", "rank": 0}}, "pin.0.rank: .* not 0"),
        ({"pin": [{"item_id": x, "rank": 2} for x in "ab"]}, "Two pins have the rank 2"),
        ({"boost": {"where": "stock>0", "factor": -1}}, "boost.0.factor: .* not -1"),
        ({"boost": {"where": "stock", "factor": 2}}, "'stock' is not a condition"),
        ({"boost": {"where": "stock>0", "factr": 2}}, "Did you mean 'factor'"),
        ({"max_per": {"stok": 1}}, "Did you mean 'stock'"),
        ({"max_per": {"stock": 0}}, "max_per.stock: .* not 0"),
        ({"scenario": "trend"}, "Did you mean 'trending'"),
    ],
)
def test_a_bad_rule_is_refused_with_its_cause(hats, options, message):
    with pytest.raises(InputError, match=message):
        hats.recommend("Felt Hat", **options)
