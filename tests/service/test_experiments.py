"""Experiments over HTTP, and users who log in during them."""

from collections import Counter
from pathlib import Path

import pytest
from replicas import sync_files
from samples import FILMS
from scipy import stats

from dayzero.evaluation.settings import SplitSettings
from dayzero.pipelines.ingestion.nodes import clean_ratings, draw_cases
from dayzero.pipelines.provenance.sources import RawData
from dayzero.service.store.experiments import ExperimentDefinition, ExperimentRun

ITEM_IDS = {"low": [f"f{n}" for n in range(12)], "high": [f"f{n}" for n in range(12, 24)]}
VARIANTS = {"control": "low", "treatment": "high"}


def open_shop(open_replica, address="s.db", **fields):
    """Start the experiment `x` on two scenarios that share no item."""
    FILMS.assign(brand=["a", "b", "c"] * 8).to_csv("films.csv", index=False)
    shop = open_replica(address, "films.csv")
    for name, item_ids in ITEM_IDS.items():
        shop.request_ok("PUT", f"/scenarios/{name}", {"candidates": item_ids})
    shop.request_ok("PUT", "/experiments/x", {"scenario": "for_you", "variants": VARIANTS} | fields)
    return shop


def get_results(shop, path="/experiments/x"):
    variants = shop.request_ok("GET", path)["variants"]
    return {name: tuple(totals.values()) for name, totals in variants.items()}


def find_users(shop, variant):
    experiment = shop.replica.state.config.experiments["for_you"]
    return (f"u{n}" for n in range(1000) if experiment.assign_variant(f"u{n}") == variant)


def test_the_hash_follows_the_weights_and_is_independent_between_runs():
    weights = {"a": 1, "off": 0, "b": 3}
    definition = ExperimentDefinition("for_you", dict.fromkeys(weights, "new"), weights)
    runs = [ExperimentRun(run, "x", run, definition, 0, None) for run in (1, 2)]
    counts = Counter("".join(run.assign_variant(str(n)) for run in runs) for n in range(8000))
    assert counts.keys() == {"aa", "ab", "ba", "bb"}
    observed = [counts[pair] for pair in sorted(counts)]
    assert stats.chisquare(observed, [500, 1500, 1500, 4500]).pvalue > 0.01


def test_results_count_all_purchases_from_the_first_list_to_the_stop(open_replica, address, clock):
    shop, other = open_shop(open_replica, address), open_replica(address)
    ann, bob = (next(find_users(shop, variant)) for variant in VARIANTS)
    shop.add_purchase(ann, "f20", value=100)
    for replica in (shop, other, other):
        for user_id, variant in zip((ann, bob), VARIANTS, strict=True):
            shown = replica.show_list(user_id)
            assert shown["variant"] == variant
            assert set(shown["item_ids"]) <= set(ITEM_IDS[VARIANTS[variant]])
    assert "variant" not in shop.show_list(None) | shop.show_list(ann, scenario="low")
    shop.add_purchase(
        ann, "f20", event="refund", value=100
    )  # of the purchase before her first list
    shop.add_purchase(ann, "f21", value=7)  # which she was never shown
    shop.add_purchase(ann, "f22", event="click")
    shop.add_purchase(bob, shown["item_ids"][0], event="click")
    shop.add_purchase(bob, shown["item_ids"][0], value=30)
    shop.add_purchase(bob, shown["item_ids"][0], event="refund", value=10)
    shop.add_purchase("someone else", "f0", value=1000)
    shop.request_ok("DELETE", "/experiments/x")
    assert other.show_list(bob)["variant"]  # It has not noticed the stop, which still holds.
    other.add_purchase(bob, "f0", value=1000)
    shop.get_totals()
    expected = {"control": (1, 3, 0, 1, 7), "treatment": (1, 3, 1, 1, 20)}
    assert get_results(other) == get_results(shop) == expected
    assert "variant" not in shop.show_list(bob)

    assert shop.request_ok("PUT", "/experiments/x", {"variants": VARIANTS})["run"] == 2
    assert get_results(shop) == dict.fromkeys(VARIANTS, (0, 0, 0, 0, 0))
    assert get_results(shop, "/experiments/x?run=1") == expected
    runs = shop.request_ok("GET", "/experiments")["experiments"]
    assert [(x["run"], x["status"]) for x in runs] == [(2, "running"), (1, "stopped")]

    raw = RawData(address if "://" in address else Path(address), "the store")
    catalogue = shop.snapshot.data.catalogue.table
    _, design = draw_cases(raw, catalogue, clean_ratings(raw, catalogue)[:0], SplitSettings())
    response, reported = shop.request_ok("GET", "/experiments/x?run=1"), design["live_experiments"]
    assert reported[1].keys() - response.keys() == {"started_on", "stopped_on"}
    assert all(reported[1][key] == response[key] for key in reported[1].keys() & response.keys())


def test_a_bad_or_conflicting_experiment_is_refused(open_replica):
    shop = open_shop(open_replica)
    for name, fields, status, message in (
        ("x", {"weights": [1, 2]}, 409, "is running with other settings"),
        ("y", {}, 409, "'x' is running on the scenario 'for_you'"),
        ("y", {"scenario": "hihg"}, 422, "Did you mean 'high'?"),
        ("y", {"variants": {"a": "low"}}, 422, "at least 2"),
        ("y", {"variants": {"a": "low", "b": "default"}}, 422, "applies to every list"),
        ("y", {"weights": {"control": 1, "other": 1}}, 422, "one number for each of"),
        ("y", {"weights": [0, 0]}, 422, "all 0"),
        ("y", {"weights": [1, -1]}, 422, "greater than or equal to 0"),
        ("y", {"weights": [1, 1], "mode": "interleaving"}, 422, "no weights"),
    ):
        error = shop.request_error("PUT", f"/experiments/{name}", {"variants": VARIANTS} | fields)
        assert error[0] == status and message in error[1]
    assert shop.request_ok("PUT", "/experiments/x", {"variants": VARIANTS})["run"] == 1
    assert shop.request_error("DELETE", "/scenarios/low")[0] == 409
    assert {shop.request_error(x, "/experiments/y")[0] for x in ("GET", "DELETE")} == {404}


def test_a_login_keeps_the_history_the_lists_and_the_first_variant(open_replica, address, clock):
    shop, other = open_shop(open_replica, address), open_replica(address)
    visitor, (ann, cookie, *_) = next(find_users(shop, "treatment")), find_users(shop, "control")
    Path("orders.csv").write_text(f"user_id,item_id,timestamp\n{visitor},f0,2020-01-01\n")
    sync_files(address, ratings="orders.csv")
    item_id = other.show_list(visitor)["item_ids"][0]  # This stays in the other replica's buffer.
    for expected_count in (1, 0):
        response = shop.request_ok("POST", f"/users/{ann}/merge", {"from": visitor})
        assert response["events"] == expected_count
    other.get_totals()
    assert shop.show_list(cookie)["variant"] == "control"
    shop.request_ok("POST", f"/users/{ann}/merge", {"from": cookie})
    assert shop.request_ok("POST", f"/users/{visitor}/merge", {"from": ann})["user_id"] == ann
    shop.add_purchase(ann, item_id, event="click")
    other.add_purchase(visitor, "f1", value=4)
    assert get_results(shop) == {"control": (0, 0, 0, 0, 0), "treatment": (1, 2, 1, 1, 4)}

    sync_files(address, ratings="orders.csv")
    shop.refit()
    for replica in (shop, other, open_replica(address)):
        replica.poll()
        assert replica.get_history(ann) == {"f0", "f1", item_id}
        lists = [replica.show_list(user_id) for user_id in (ann, visitor, cookie)]
        assert {(x["variant"], *x["item_ids"]) for x in lists} == {
            ("treatment", *lists[0]["item_ids"])
        }
    export = shop.request_ok("GET", f"/users/{ann}")
    assert (export["event_count"], export["merged_from"]) == (3, sorted([visitor, cookie]))
    export = shop.request_ok("GET", f"/users/{visitor}")
    assert (export["merged_into"], export["events"], export["impressions"]) == (ann, [], [])

    shop.request_ok("DELETE", f"/users/{visitor}")
    other.poll()
    assert other.get_history(ann) == {item_id} and other.show_list(ann)["variant"] == "treatment"


@pytest.mark.parametrize(
    "rules", [{}, {"max_per": {"brand": 2}, "pin": [{"item_id": "f0", "rank": 3}]}]
)
def test_an_interleaved_list_pages_obeys_rules_and_credits_its_teams(open_replica, clock, rules):
    shop = open_shop(open_replica, mode="interleaving")
    for name, item_ids in ITEM_IDS.items():
        shop.request_ok("PUT", f"/scenarios/{name}", {"candidates": [*item_ids, "f0"]})
    shop.request_ok("PUT", "/scenarios/default", rules)
    shown = shop.show_list("ann", k=7, show=["brand"])
    assert [item["rank"] for item in shown["items"]] == list(range(1, 7 if rules else 8))
    pages = [shop.show_list("ann", k=2, offset=offset)["item_ids"] for offset in (0, 2, 4)]
    assert [item_id for page in pages for item_id in page] == shown["item_ids"][:6]
    if rules:
        assert shown["item_ids"][2] == "f0"
        assert set(Counter(item["brand"] for item in shown["items"]).values()) == {2}
        shop.add_purchase("ann", "f0", event="click")  # A pin belongs to neither variant.
    for n in range(24):
        item_ids = shop.show_list(f"u{n}", k=4)["item_ids"]
        item_id = next(item_id for item_id in item_ids if item_id in ITEM_IDS["high"])
        shop.add_purchase(f"u{n}", item_id, event="click")
    assert get_results(shop) == {"control": (25, 28, 0, 0, 0), "treatment": (25, 28, 24, 0, 0)}
    intervals = shop.request_ok("GET", "/experiments/x")["intervals"]
    assert intervals["treatment"]["clicks"]["estimate"] == 1
