"""The built-in scenarios, stored ones and their YAML files, through Python and the commands."""

import time

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from dayzero import InputError, Recommender
from dayzero.cli.main import main
from dayzero.engine.scenario_files import format_scenarios, read_scenarios
from dayzero.engine.scenarios import BUILTIN_SCENARIOS

DAY = 86_400
ITEMS = pd.DataFrame(
    {
        "item_id": list("abcdefgh"),
        "title": ["Red Cap", "Blue Cap", "Red Hat", "Tea", "Green Tea", "Mug", "Red Mug", "Spade"],
        "group": ["cap", "cap", "", "", "", "", "", ""],
        "brand": list("XXXYYZZZ"),
        "price": [8, 9, 20, 3, 4, 6, 7, 30],
    }
)


def build_events(*rows):
    """Each row is a user, an item, a type and a day of 2020."""
    return [
        {"user_id": user, "item_id": item, "event": kind, "timestamp": 1_577_836_800 + day * DAY}
        for user, item, kind, day in rows
    ]


def get_ids(recommender, *arguments, **options):
    return "".join(recommender.recommend(*arguments, **options)["item_id"])


@pytest.fixture(scope="module")
def shop():
    events = build_events(
        *((f"u{user}", "d", "purchase", user) for user in range(12)),
        *((f"u{user}", "f", "purchase", 60) for user in range(4)),
        ("ann", "a", "purchase", 20),
        ("ann", "b", "purchase", 21),
        ("ann", "b", "return", 22),
        ("ann", "d", "purchase", 23),
        ("ann", "e", "view", 24),
        ("ann", "g", "cart", 25),
    )
    return Recommender(ITEMS, events, scorer="tfidf")


@pytest.mark.parametrize("scorer", ["tfidf", "chance"])
def test_every_builtin_scenario_serves_with_no_events_or_dates(scorer):
    recommender = Recommender(ITEMS, scorer=scorer)
    for name in BUILTIN_SCENARIOS:
        ids = get_ids(recommender, ["Tea"], user="ann", scenario=name)
        assert len(ids) == (0 if name == "buy_again" else 6)
    assert len(get_ids(recommender, scenario="cart")) == 7


def test_buy_again_has_only_the_very_items_that_were_bought(shop):
    assert sorted(get_ids(shop, user="ann", scenario="buy_again")) == ["a", "d"]
    pin = {"item_id": "h", "rank": 1}
    assert get_ids(shop, user="ann", scenario="buy_again", pin=pin, where="price>5") == "a"
    assert get_ids(shop, ["Tea"], user="ann", scenario="buy_again") == "a"


def test_a_cart_and_a_product_page_rank_by_their_items(shop):
    expected = "".join(shop.similar("Red Mug")["item_id"])
    assert get_ids(shop, "Red Mug", scenario="similar") == expected
    assert get_ids(shop, "Red Mug", scenario="cart", repeats=True)[0] == "f"
    assert not {"a", "d"} & set(get_ids(shop, "Red Mug", user="ann", scenario="cart"))


def test_trending_follows_new_events_with_one_vote_for_each_user(shop):
    recommender = shop.__copy__()
    assert get_ids(recommender, scenario="trending")[0] == "f"
    recommender.add_events([{"user_id": "bot", "item_id": "c", "event": "purchase"}] * 50)
    assert get_ids(recommender, scenario="trending")[0] == "d"  # the best-seller of the old log
    recommender.add_events([{"user_id": x, "item_id": "h", "event": "purchase"} for x in "xyz"])
    assert get_ids(recommender, scenario="trending")[0] == "h"
    recommender.add_events([{"user_id": x, "item_id": "h", "event": "return"} for x in "xyz"])
    assert get_ids(recommender, scenario="trending")[0] == "d"


def test_live_votes_equal_a_naive_decayed_count():
    rng, recommender, votes = np.random.default_rng(0), Recommender(ITEMS, scorer="chance"), {}
    rows = [
        (f"u{rng.integers(9)}", rng.choice(list("cdefgh")), kind, rng.uniform(0, 8))
        for kind in rng.choice(["view", "purchase"], 80).tolist()
    ]
    for start in range(0, 80, 20):
        recommender.add_events(build_events(*rows[start : start + 20]))
    last_day = max(row[3] for row in rows)
    for user, item, kind, day in rows:
        vote = (1 if kind == "purchase" else 0.2) * 2 ** ((day - last_day) / 2)
        votes[user, item] = max(vote, votes.get((user, item), 0))
    result = recommender.recommend(scenario="trending", k=6)
    expected = [sum(v for (_, x), v in votes.items() if x == item) for item in result["item_id"]]
    assert result["score"].tolist() == pytest.approx(expected, abs=0.011)


def test_trending_starts_from_the_catalogues_popularity():
    items = ITEMS.assign(sold=[1, 2, 8, 3, 7, 4, 6, 5])
    recommender = Recommender(items, scorer="chance", columns={"popularity": "sold"})
    assert get_ids(recommender, scenario="trending") == "ceghfdb"


def test_new_items_come_by_date_and_else_by_arrival_and_first_event(shop, tmp_path):
    dates = [f"2021-03-0{day}" for day in (1, 2, 8, 3, 7, 4, 6, 5)]
    items = ITEMS.assign(created_by="Tom", updated_at=dates[::-1], date_added=dates)
    assert get_ids(Recommender(items, scorer="chance"), scenario="new") == "ceghfdb"
    recommender = shop.__copy__()
    assert get_ids(recommender, scenario="new")[2:] == "fgebd"
    for item_id in "zy":
        recommender.add_items([{"item_id": item_id, "title": f"Item {item_id}"}])
        time.sleep(0.02)
    recommender.add_items([{"item_id": "z", "price": 2}, {"item_id": "d", "price": 2}])
    recommender.refit()
    recommender.save(tmp_path / "shop.dayzero")
    assert get_ids(Recommender.load(tmp_path / "shop.dayzero"), scenario="new")[:2] == "yz"


SCENARIOS = {
    "default": {"where": "price<25", "max_per": {"brand": 2}, "k": 5},
    "top": {"base": "trending", "k": 2, "pin": [{"item_id": "c", "rank": 1}], "show": "price"},
    "trending": {"exclude": ["f"]},
    "few": {"candidates": ["c", "d", "e", "h"]},
}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"scenario": "top"}, "cf"),
        ({"scenario": "top", "k": 3, "where": "price<10"}, "fda"),
        ({"scenario": "top", "k": 3, "pin": {"item_id": "e", "rank": 1}}, "ecf"),
        ({"scenario": "top", "pin": {"item_id": "h", "rank": 1}}, "cf"),
        ({"scenario": "top", "k": 9, "max_per": {"brand": 1}}, "cfd"),
        ({"scenario": "trending", "k": 1}, "d"),
        ({"scenario": "few", "candidates": ["d", "f", "h"]}, "d"),
    ],
)
def test_a_request_adds_to_its_scenario_and_to_the_default(shop, options, expected):
    assert get_ids(shop, scenarios=SCENARIOS, **options) == expected


def test_the_default_scenario_applies_to_every_list(shop):
    options = {"scenarios": {"default": {"base": "new", "where": "brand=Z"}}}
    assert set(get_ids(shop, **options)) == set("fgh") == set(shop.starters(**options)["item_id"])
    assert get_ids(shop, **options)[0] == "h"
    assert get_ids(shop, scenario="trending", **options)[0] == "f"
    assert shop.similar("Red Hat", **options)["item_id"][0] == "g"


def test_a_scenario_that_the_catalogue_breaks_is_named(shop):
    scenarios = {"default": {"where": "stock>0"}}
    with pytest.raises(InputError, match=r"scenario 'default': where: Unknown .* column 'stock'"):
        shop.recommend(scenarios=scenarios)


def test_yaml_keeps_ids_as_text_and_reads_back_its_export(tmp_path):
    path = tmp_path / "rules.yml"
    path.write_text(
        "home:\n  exclude: [010, no, 1.10, 'null']\n  repeats: true\n  rotate: {after: 2}\n"
        "  boost: {where: größe>2, factor: 1e3}\n  k:\nempty:\n",
        "utf-8-sig",
    )
    scenarios = read_scenarios(path)
    assert scenarios["home"].exclude == ("010", "no", "1.10", "null")
    assert (scenarios["home"].repeats, scenarios["home"].boost[0].factor) == (True, 1000)
    path.write_text(format_scenarios({n: s.to_dict() for n, s in scenarios.items()}), "utf-8")
    assert read_scenarios(path) == scenarios


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a:\n  k: 1\n  k: 2", "line 3: 'k' is repeated"),
        (b"a:\n  where: [price<3", "line 2"),
        (b"- a", "a mapping from each name"),
        (b"a b: {}", "scenario name 'a b'"),
        (b"where: [price<3]", "'where' is not a mapping of fields"),
        (b"a: {maxper: {brand: 1}}", "Did you mean 'max_per'"),
        (b"a: {base: b}", "base: Input should be 'for_you'"),
        (b"a: !!python/object/apply:os.getcwd []", "'a' is not a mapping"),
        (b"a: &x {}\nb: *x", "line 2: an alias"),
        (b"a: \xff", "is not YAML"),
        (b"- " * 1000, "is not YAML"),
    ],
    ids=range(11),
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, message):
    (tmp_path / "rules.yml").write_bytes(content)
    with pytest.raises(InputError, match=f"rules.yml.*{message}"):
        read_scenarios(tmp_path / "rules.yml")


def test_the_commands_mirror_each_field(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ITEMS.to_csv("items.csv", index=False)
    (tmp_path / "rules.yml").write_text("page: {where: price>item.price, k: 3, show: price}")
    command = "similar Tea --catalogue items.csv --scorer tfidf --format csv --scenarios rules.yml"
    rules = "--scenario page --pin h=2 --boost brand=X=1e6 --max-per brand=1 --offset 1"
    result = CliRunner().invoke(main, f"{command} {rules}")
    rows = [line.split(",") for line in result.stdout.splitlines()[1:]]
    assert [(row[1], row[2], row[-1]) for row in rows] == [("2", "h", "30"), ("3", "e", "4")]
    assert "'h' is not ID=RANK" in CliRunner().invoke(main, f"{command} --pin h").stderr
