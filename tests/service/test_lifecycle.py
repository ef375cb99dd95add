"""Starts, kills, refits, erasures and replicas."""

import signal
import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from projects import Project, get_error_message
from samples import FILMS
from services import wait_until

from dayzero import History, Recommender
from dayzero.service.training.snapshot import Snapshot

FILES = ("--catalogue", "films.csv", "--ratings", "ratings.csv")
POPULARITY = (*FILES, "--scorer", "popularity")


def build_purchases(item, users, **extra):
    return [{"user_id": user, "item_id": item, "event": "purchase", **extra} for user in users]


def test_what_was_acknowledged_survives_a_kill_and_a_restart_undoes_nothing(
    start, address, tiny, ratings
):
    arguments = (*FILES, "--model", tiny(), "--store", address, "--no-refit")
    service = start(*arguments)
    rows = [
        {"item_id": "a/b", "title": "Solaris", "price": 2.5, "new": True},
        {"item_id": "f1", "price": 99},
    ]
    service.request_ok("PUT", "/items", rows)
    service.request_ok("DELETE", "/items/f2")
    service.request_ok("POST", "/events", build_purchases("a/b", ["ann"], event_id="1"))
    service.request_ok("DELETE", "/users/u1")
    assert service.request("DELETE", "/items/f99")[0] == 404

    def check_state(service):
        everything = {*FILMS["item_id"], "a/b"} - {"f2"}
        assert (
            set(service.get_item_ids(k=99))
            == set(service.get_item_ids(user_id="u1", k=99))
            == everything
        )
        assert set(service.get_item_ids(user_id="ann", k=99)) == everything - {"a/b"}
        assert service.get_item_ids(where=["price=2.5", "new=true"]) == ["a/b"]
        (changed,) = service.request_ok("POST", "/recommend", {"where": ["price>50"]})["items"]
        assert (changed["title"], changed["year"]) == ("Aliens", 1986)
        assert (
            service.request_ok("POST", "/events", build_purchases("a/b", ["ann"], event_id="1"))[
                "stored"
            ]
            == 0
        )

    check_state(service)
    service.stop()
    check_state(service := start(*arguments))
    service.stop()
    # With more rows in the file, and then with neither the files nor a kept model.
    extra = pd.concat([ratings, ratings[:1].assign(user_id="late")])
    extra.to_csv("ratings.csv", index=False)
    check_state(service := start(*arguments))
    assert (
        service.request_ok("GET", "/info")["events_at_fit"] == (extra["user_id"] != "u1").sum() + 1
    )
    request_id = service.request_ok("POST", "/recommend", {"user_id": "cy"})["request_id"]
    assert service.stop(signal.SIGTERM) == 0
    service = start("--store", address, DAYZERO_CACHE=str(Path("another cache").resolve()))
    check_state(service)
    (impression,) = service.request_ok("GET", "/users/cy")["impressions"]
    assert impression["request_id"] == request_id


def test_the_store_is_a_table_of_ratings(start, address, ratings):
    service = start(*POPULARITY, "--store", address, "--no-refit")
    service.request_ok(
        "POST", "/events", [*build_purchases("f0", ["ann"]), {"user_id": "ann", "item_id": "f1"}]
    )
    service.request_ok("POST", "/events", [{"user_id": "ann", "item_id": "f2", "rating": 1}])
    stored, plain = (Recommender(FILMS, log, scorer="ease") for log in (address, ratings))
    ann = stored._data.ratings.get_history("ann")
    assert dict(
        zip(stored._data.catalogue.table["item_id"][ann.items], ann.opinions, strict=True)
    ) == {
        "f0": 1,
        "f1": 1,
        "f2": -1,
    }
    for user in ("u0", "u7"):
        actual, expected = (r._data.ratings.get_history(user) for r in (stored, plain))
        assert (list(actual.items), list(actual.opinions)) == (
            list(expected.items),
            list(expected.opinions),
        )


def test_replicas_see_each_others_writes(start, address):
    with ThreadPoolExecutor(2) as pool:  # They start together, on an empty database.
        one, other = pool.map(lambda _: start(*POPULARITY, "--store", address, "--no-refit"), "ab")
    assert (
        one.request_ok("GET", "/info")["events_at_fit"]
        == other.request_ok("GET", "/info")["events_at_fit"]
    )
    one.request_ok("PUT", "/items", [{"item_id": "new", "title": "Solaris"}])
    other.request_ok("POST", "/events", build_purchases("new", ["ann"]))

    def write(n):
        service = (one, other)[n % 2]
        service.request_ok("PUT", "/items", [{"item_id": "new", f"c{n}": n}])
        return service.request_ok(
            "POST",
            "/events",
            build_purchases(f"f{n}", ["ann"], event_id=str(n))
            + build_purchases("f20", ["bob"], event_id="same"),
        )

    with ThreadPoolExecutor(8) as pool:
        assert sum(counts["stored"] for counts in pool.map(write, range(12))) == 13
    left = {f"f{n}" for n in range(12, 24)}
    for service in (one, other):
        wait_until(lambda s=service: set(s.get_item_ids(user_id="ann", k=99)) == left, 10)
        every_cell = {"where": [f"c{n}={n}" for n in range(12)]}
        wait_until(lambda s=service, b=every_cell: s.request("POST", "/recommend", b)[0] == 200, 10)
        assert service.get_item_ids(**every_cell) == ["new"]
    wait_until(lambda: one.request_ok("GET", "/users/ann")["impression_count"] >= 2, 10)
    one.request_ok("DELETE", "/users/ann")
    wait_until(lambda: len(other.get_item_ids(user_id="ann", k=99)) == 25, 10)
    assert "tests:" not in one.log


def test_it_refits_by_itself_and_swaps_with_no_failed_request(start, ratings):
    service = start(*POPULARITY)
    last = service.get_item_ids(k=99)[-1]
    service.request_ok("POST", "/events", build_purchases(last, [f"new {n}" for n in range(200)]))
    with ThreadPoolExecutor(4) as pool:  # `get_item_ids` fails on any status but 200.
        list(pool.map(lambda _: wait_until(lambda: service.get_item_ids(k=1) == [last]), range(4)))
    wait_until(lambda: f"It learned all {len(ratings) + 200:,} events" in service.log)
    metrics = service.request_ok("GET", "/metrics")
    assert 'dayzero_refits_total{outcome="swapped"} 1.0' in metrics
    assert "dayzero_events_since_fit 0.0" in metrics


def test_a_refit_that_dies_changes_nothing(start):
    service = start(*POPULARITY, "--no-refit")
    before = service.get_item_ids(k=99)
    service.request_ok(
        "POST", "/events", build_purchases(before[-1], [f"user {n}" for n in range(200)])
    )
    with ThreadPoolExecutor(1) as pool:
        refit = pool.submit(service.request_ok, "POST", "/refit")
        wait_until(psutil.Process(service.process.pid).children)[0].kill()
        assert refit.result() == {
            "outcome": "failed",
            "detail": "The refit subprocess was terminated by signal 9.",
        }
    assert service.get_item_ids(k=99) == before
    (record,) = service.request_ok("GET", "/reports/refits")["refits"]
    assert refit.result().items() <= record.items()
    (problem,) = service.request_ok("GET", "/reports/health")["problems"]
    assert record["detail"] in problem


def test_a_deleted_user_leaves_the_store_at_once_and_the_model_at_the_next_fit(
    start, files, ratings
):
    name, cache = "someone-who-left", files / "cache"
    ratings.replace({"user_id": {"u1": name}}).to_csv("ratings.csv", index=False)
    service = start(*FILES, "--scorer", "rm2", "--no-refit", DAYZERO_CACHE=str(cache))
    service.request_ok("POST", "/events", build_purchases("f0", [name]))

    def is_in_store():
        return any(name.encode() in file.read_bytes() for file in files.glob("dayzero.sqlite*"))

    def find_in_model():
        (snapshot_path,) = (file for file in cache.rglob("*") if file.is_file())
        assert stat.S_IMODE(snapshot_path.stat().st_mode) == 0o600
        snapshot = Snapshot.read(snapshot_path, "rm2")
        return {
            name in ratings.row_by_user_id
            for ratings in (snapshot.data.ratings, snapshot.fitted.model.ratings)
        }

    assert is_in_store() and find_in_model() == {True}
    service.request_ok("DELETE", f"/users/{name}")
    assert not is_in_store()
    assert service.get_item_ids(user_id=name) == service.get_item_ids()
    assert service.request_ok("POST", "/refit")["outcome"] == "swapped"
    assert find_in_model() == {False}
    assert {stat.S_IMODE(file.stat().st_mode) for file in files.glob("dayzero.sqlite*")} == {0o600}


def test_a_key_guards_all_but_the_pages_and_the_health_check(start):
    service = start(*POPULARITY, DAYZERO_API_KEY="open sesame")
    assert service.request("POST", "/recommend", {}, Host="shop.example")[0] == 200
    guarded = [
        (method.upper(), path.replace("{", "").replace("}", ""))
        for path, methods in service.request_ok("GET", "/openapi.json")["paths"].items()
        for method in methods
        if path not in ("/health", "/ready")
    ]
    assert {("GET", "/users/user_id"), ("GET", "/reports/totals")} < set(guarded)
    for wrong in ("", "Bearer open", "Basic open sesame", "Bearer é"):
        assert {service.request(*call, Authorization=wrong)[0] for call in guarded} == {401}
        assert {
            service.request("GET", path, Authorization=wrong)[0] for path in ("/", "/health")
        } == {200}


def test_what_must_not_be_served_is_refused_before_anything_is_written(start, files):
    def get_error(*arguments):
        return get_error_message(
            Project(files).run_command("dayzero", "serve", "--port", 0, *arguments)
        )

    assert "Set DAYZERO_API_KEY" in get_error(*POPULARITY, "--host", "0.0.0.0")
    assert "no such file" in get_error("--catalogue", "absent.csv").lower()
    assert not list(files.glob("*.sqlite"))
    before = (files / "ratings.csv").read_bytes()
    assert "file is not a database" in get_error(*POPULARITY, "--store", "ratings.csv")
    assert (files / "ratings.csv").read_bytes() == before
    sqlite3.connect("shop.db").executescript("CREATE TABLE orders (n)")
    assert "holds other tables" in get_error(*POPULARITY, "--store", "shop.db")

    service = start(*POPULARITY)
    assert "Address already in use" in get_error(*POPULARITY, "--port", service.port)
    FILMS.assign(title=FILMS["title"][::-1].array).to_csv("others.csv", index=False)
    assert "holds another catalogue" in get_error("--catalogue", "others.csv", "--scorer", "chance")
    sqlite3.connect("dayzero.sqlite").executescript("UPDATE dayzero_version SET version_num = '99'")
    assert "newer dayzero" in get_error()


def test_a_changed_catalogue_file_changes_only_its_changed_rows(start):
    service = start(*POPULARITY)
    service.request_ok("PUT", "/items", [{"item_id": "f0", "price": 70}])
    service.stop()
    table = pd.read_csv("films.csv")[:-1]
    table.assign(price=table["price"].replace(5, 80)).to_csv("films.csv", index=False)
    service = start(*POPULARITY)
    assert set(service.get_item_ids(where=["price>50"])) == {"f0", "f5"}
    assert "f23" not in service.get_item_ids(k=99)


def test_neither_a_deletion_nor_a_restart_lets_a_quarantined_batch_in(open_replica):
    def get_top_items():
        snapshot = replica.snapshot
        scores = snapshot.fitted.model.score([History.of()])[0]
        return set(snapshot.data.catalogue.table["item_id"].iloc[np.argsort(-scores)[:10]])

    rng = np.random.default_rng(0)
    shares = 1 / np.arange(1, 201) / (1 / np.arange(1, 201)).sum()
    rows = [(f"u{u}", i) for u in range(300) for i in rng.choice(200, 8, replace=False, p=shares)]
    items = {str(number): f"Item {number}" for number in range(200)}
    log = pd.DataFrame(rows, columns=["user_id", "item_id"])
    replica = open_replica("s.db", items, log, scorer="popularity")
    expected = get_top_items()
    bots = [f"bot {number}" for number in range(600)]
    replica.add_events(*(e for item in range(190, 200) for e in build_purchases(item, bots)))
    for user_id in ("u0", "u1"):  # Each restart finds no cached model, the first before any refit.
        replica.replica.erase_user(user_id)
        replica = open_replica("s.db")
        assert replica.snapshot.training.excluded_count == 6000
        assert len(get_top_items() & expected) >= 9
    replica.add_purchase("ann", "0")
    replica.replica.erase_user("u2")
    replica.refit()
    assert replica.snapshot.training.event_count == len(rows) - 3 * 8 + 1
    assert len(get_top_items() & expected) >= 9
