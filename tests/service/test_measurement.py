"""Impressions, and the clicks, purchases and refunds that are attributed to them."""

import asyncio
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import pandas as pd
import pytest
import sqlalchemy as sa
from replicas import sync_files

from dayzero.service.measurement import impression_buffer, ledger
from dayzero.service.measurement.attribution import (
    Action,
    ShownItem,
    attribute_actions,
    classify_event,
)
from dayzero.service.measurement.writer import MeasurementWriter
from dayzero.service.store.errors import STORE_UNAVAILABLE_STATUS, StoreUnavailableError
from dayzero.service.training import scheduler

DAY = 86_400


@pytest.fixture
def shop(open_replica, clock):
    return open_replica("s.db", "films.csv")


def show_item(replica, user_id, item_id="f0", **body):
    return replica.show_list(user_id, candidates=[item_id], repeats=True, **body)["request_id"]


def add_click(replica, user_id, item_id="f0", **fields):
    return replica.add_purchase(user_id, item_id, event="click", **fields)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (("Product Clicked", 1, None, None, None), "click"),
        (("add_to_cart", 3, None, None, 9), None),
        (("wc-completed", 5, None, 2, 9), "purchase"),
        ((None, None, None, None, None), "purchase"),
        ((None, None, 5, None, None), None),
        ((None, None, None, -1, None), "refund"),
        (("purchase", 5, None, None, -9), "refund"),
        (("closed", -5, None, None, None), "refund"),
        (("dislike", -5, None, None, None), None),
        (("own_order", 8, None, None, None), "purchase"),
    ],
)
def test_an_event_is_classified_by_its_kind(fields, expected):
    assert classify_event(*fields) == expected


@pytest.mark.parametrize(
    ("refund", "expected"),
    [
        ({}, [30, 0]),
        ({"value": 5}, [30, 15]),
        ({"value": 26}, [24, 0]),
        ({"value": 999}, [0, 0]),
        ({"quantity": 1}, [30, 10]),
        ({"quantity": 3}, [20, 0]),
        ({"value": 30, "request_id": "first"}, [0, 20]),
        ({"occurred_at": 0}, [30, 20]),
        ({"item_id": "other"}, [30, 20]),
    ],
)
def test_a_refund_takes_back_the_value_of_earlier_purchases(refund, expected):
    actions = [
        Action("refund", "a", 3)._replace(**refund),
        Action("purchase", "a", 1, "first", 30, 3),
        Action("purchase", "a", 2, None, 20, 2),
    ]
    assert [x.revenue for x in attribute_actions(actions, [])] == pytest.approx(expected)


def test_an_action_belongs_to_its_named_list_or_else_to_the_latest_in_the_window():
    shown = [
        ShownItem("a", "old", 0, ""),
        ShownItem("a", "new", DAY, ""),
        ShownItem("b", "b", 0, ""),
    ]
    expected = {
        (-1, None): None,
        (-1, "new"): "new",
        (1, None): "old",
        (2 * DAY, "old"): "old",
        (2 * DAY, "b"): "new",
        (8 * DAY, "unknown"): "new",
        (8 * DAY + 1, None): None,
        (50 * DAY, "old"): "old",
    }
    for fields, request_id in expected.items():
        (conversion,) = attribute_actions([Action("click", "a", *fields)], shown)
        assert (conversion.source and conversion.source.request_id) == request_id


def test_every_list_is_logged_once_and_a_preview_is_not(shop):
    lists = [shop.show_list("ann", k=2) for _ in range(3)]  # Two come from the cache.
    lists += [
        shop.show_list("ann", "/similar", items=["f1"]),
        shop.show_list("ann", scenario="new"),
    ]
    assert shop.show_list("ann", "/preview/recommend", k=2)["items"] == lists[0]["items"]
    shop.show_list(None), shop.show_list("null")
    export = shop.request_ok("GET", "/users/ann")["impressions"]
    assert [(x["request_id"], x["items"]) for x in export] == [
        (x["request_id"], x["item_ids"]) for x in lists
    ]
    assert [x["scenario"] for x in export] == [*["for_you"] * 3, "similar", "new"]
    assert {x["model"] for x in export} == {shop.snapshot.label}
    assert len({x["request_id"] for x in lists}) == 5 and "variant" not in lists[0]
    assert shop.get_totals() == (7, 0, 0, 0)
    page = shop.client.get("/users/ann?offset=2&limit=2")
    assert page.json()["impressions"] == export[2:4] and page.json()["next_offset"] == 4
    assert page.headers["Cache-Control"] == "no-store"


def test_a_click_may_reach_the_store_before_another_replicas_list(open_replica, address, clock):
    first, second = open_replica(address, "films.csv"), open_replica(address)
    add_click(second, "ann")  # before the list
    show_item(first, "ann")
    add_click(second, "ann", timestamp=int(clock.now))  # The same second counts as after it.
    add_click(second, "ann", "f1")
    add_click(second, "bob", request_id=show_item(first, None), timestamp="2011-01-01")
    second.add_purchase("bob", "f0", value=12.5)
    assert second.get_totals() == (0, 0, 0, 0)
    assert first.get_totals() == second.get_totals() == (2, 2, 1, 12.5)


def test_two_replicas_never_count_one_event_twice(open_replica, address, clock, monkeypatch):
    first, second = open_replica(address, "films.csv"), open_replica(address)
    show_item(first, "ann")
    add_click(first, "ann")
    compute_changes = ledger._compute_changes

    def compute_after_the_other_replica(*arguments):
        monkeypatch.setattr(ledger, "_compute_changes", compute_changes)
        add_click(second, "ann")
        assert second.get_totals() == (1, 2, 0, 0)
        return compute_changes(*arguments)

    monkeypatch.setattr(ledger, "_compute_changes", compute_after_the_other_replica)
    assert first.get_totals() == (1, 2, 0, 0)


def test_a_files_values_and_request_ids_are_measured_and_follow_its_corrections(shop, clock):
    request_id = show_item(shop, None)
    show_item(shop, "bob", "f1")
    clock.now += 60
    orders = pd.DataFrame({"user_id": ["ann", "bob"], "item_id": ["f0", "f1"], "event": "purchase"})
    orders = orders.assign(timestamp=int(clock.now) - 5, request_id=[request_id, None])
    for table, expected in (
        (orders.assign(value=["$1,200.50", "3"]), (2, 0, 2, 1203.5)),
        (orders.assign(price=[2, 3], quantity=[2, 1]), (2, 0, 2, 7)),
        (orders.assign(value=4, event=["refunded", "paid"]), (2, 0, 1, 4)),
        (orders.assign(value="n/a!"), (2, 0, 2, 0)),
        (orders.assign(weight=4)[:1], (2, 0, 1, 0)),
    ):
        table.to_csv("orders.csv", index=False)
        sync_files("s.db", ratings="orders.csv")
        assert shop.get_totals() == expected


def test_retention_deletes_lists_and_keeps_totals_and_results(open_replica, address, clock):
    shop = open_replica(address, "films.csv", retention_days=2)
    variants = {"a": "for_you", "b": "for_you"}
    shop.request_ok("PUT", "/experiments/x", {"variants": variants})
    shop.add_purchase("ann", "f0", value=30, request_id=show_item(shop, "ann"))
    results = shop.request_ok("GET", "/experiments/x")["variants"]
    clock.now += 2 * DAY + 1
    recent_id = show_item(shop, "ann", scenario="new")
    MeasurementWriter(shop.replica).delete_expired()
    export = shop.request_ok("GET", "/users/ann")
    assert [x["request_id"] for x in export["impressions"]] == [recent_id]
    assert shop.request_ok("GET", "/experiments/x")["variants"] == results
    shop.add_purchase("ann", "f0", event="refund", value=10)
    days = shop.request_ok("GET", "/reports/totals")["days"]
    assert [tuple(row.values()) for row in days] == [
        (1, 0, 1, 20, "2027-01-15", "for_you"),
        (1, 0, 0, 0, "2027-01-17", "new"),
    ]
    assert shop.request_ok("GET", "/reports/totals?since=2027-01-16")["days"] == days[1:]


def test_a_deletion_covers_stored_and_buffered_lists(shop, open_replica):
    user_id, visitor_id, other = "someone-who-left", "their-cookie", open_replica("s.db")
    shop.request_ok("PUT", "/experiments/x", {"variants": {"a": "for_you", "b": "new"}})
    shop.add_purchase(visitor_id, "f0", value=5, request_id=show_item(shop, visitor_id))
    shop.request_ok("POST", f"/users/{user_id}/merge", {"from": visitor_id})
    assert shop.get_totals() == (1, 0, 1, 5)
    show_item(shop, user_id), show_item(other, visitor_id)
    shop.request_ok("DELETE", f"/users/{user_id}")
    other.get_totals()
    assert shop.get_totals() == (3, 0, 1, 5)
    assert {x["users"] for x in shop.request_ok("GET", "/experiments/x")["variants"].values()} == {
        0
    }
    shop.close(), other.close()
    content = b"".join(path.read_bytes() for path in Path().glob("s.db*"))
    assert user_id.encode() not in content and visitor_id.encode() not in content


def test_an_outage_fills_a_bounded_buffer_and_repeats_no_list(shop, monkeypatch):
    monkeypatch.setattr(impression_buffer, "MAX_BYTES", 1500)
    write = shop.store.write

    @contextmanager
    def lose_acknowledgement():
        with write() as transaction:
            yield transaction
        raise StoreUnavailableError("The connection was lost.")

    show_item(shop, "ann")
    monkeypatch.setattr(shop.store, "write", lose_acknowledgement)
    assert shop.client.get("/reports/totals").status_code == 503
    for _ in range(4):
        show_item(shop, "ann")
    monkeypatch.setattr(shop.store, "write", write)
    health = shop.request_ok("GET", "/reports/health")
    assert (health["impressions_buffered"], health["impressions_dropped"]) == (3, 2)
    assert health["status"] == "degraded" and shop.get_totals() == (3, 0, 0, 0)


def test_ignored_impressions_are_counted_since_the_last_event(shop, clock):
    def count_ignored(*arguments):
        return shop.replica.impressions.count_ignored("ann", since, *arguments)

    show_item(shop, "ann")
    since = clock()
    for _ in range(2):
        shop.show_list("ann", candidates=["f0", "f1"])
    shop.get_totals()
    add_click(shop, "ann", "f1")
    shop.show_list("ann", candidates=["f0", "f1"], repeats=True), show_item(shop, "bob")
    assert count_ignored() == {"f0": 3, "f1": 1}
    assert count_ignored("for_you") == {"f0": 2}


def test_no_statement_scans_a_table_that_grows_with_the_traffic(shop, clock):
    statements, engine = set(), shop.store.database._engine
    sa.event.listen(
        engine, "checkout", lambda driver, *_: driver.set_trace_callback(statements.add)
    )
    shop.request_ok("PUT", "/experiments/x", {"variants": {"a": "for_you", "b": "new"}})
    shop.add_purchase("visitor", "f0", request_id=show_item(shop, "visitor"))
    shop.request_ok("POST", "/users/ann/merge", {"from": "visitor"})
    for path in ("/experiments/x", "/reports/totals", "/users/ann"):
        shop.request_ok("GET", path)
    shop.replica.impressions.count_ignored("ann", 0)
    clock.now += 100 * DAY
    MeasurementWriter(shop.replica).delete_expired()
    shop.request_ok("DELETE", "/users/visitor"), shop.request_ok("DELETE", "/users/ann")
    with closing(sqlite3.connect("s.db")) as connection:
        steps = [
            row[3].split()
            for statement in statements
            if statement.split()[0] in ("SELECT", "INSERT", "UPDATE", "DELETE")
            for row in connection.execute(f"EXPLAIN QUERY PLAN {statement}")
        ]
    searched, scanned = (
        {x[1].removeprefix("dayzero_") for x in steps if x[0] == verb}
        for verb in ("SEARCH", "SCAN")
    )
    large_tables = {"impression_log", "event_log", "attributions", "experiment_users", "other"}
    assert large_tables <= searched and not scanned & {*large_tables, "experiment_outcomes"}


def test_items_are_paged_and_found_by_their_words(shop):
    shop.request_ok("PUT", "/items", [{"item_id": "a/1", "title": "Crème Brûlée", "price": 3}])
    shop.request_ok("DELETE", "/items/f1")
    pages = [shop.request_ok("GET", f"/items?limit=20&offset={offset}") for offset in (0, 20)]
    assert [(x["total"], x["next_offset"]) for x in pages] == [(25, 20), (25, None)]
    items = {item["item_id"]: item for page in pages for item in page["items"]}
    assert list(items) == sorted(shop.snapshot.data.catalogue.by_id)
    assert [key for key, item in items.items() if not item["recommendable"]] == ["f1"]
    assert shop.request_ok("GET", "/items/a/1") == items["a/1"] and items["a/1"]["price"] == 3
    assert shop.request_ok("GET", "/items?q=brulee CREME")["items"] == [items["a/1"]]
    assert shop.request_ok("GET", "/items?q=f2")["items"][0] == items["f2"]
    assert shop.request_ok("GET", "/items?q=(")["items"] == []
    assert shop.request_error("GET", "/items/absent")[0] == 404


def test_a_refit_that_an_outage_ended_is_soon_due_again(shop, monkeypatch):
    async def run_worker(_):
        return status, "", "The store cannot be used."

    monkeypatch.setattr(scheduler, "_run_worker", run_worker)
    delays = []
    for status in (STORE_UNAVAILABLE_STATUS, 1):  # noqa: B007
        refits = scheduler.RefitScheduler(shop.replica)
        assert asyncio.run(refits.refit()) == ("failed", "The store cannot be used.")
        delays.append(refits._not_before - refits._finished_at - refits.last_refit.seconds)
    assert delays == pytest.approx([5, 300])
