"""A deleted user stays deleted, and a backup holds one committed state."""

import sqlite3
import stat
import subprocess
import threading
from contextlib import closing
from pathlib import Path

import pytest
from replicas import sync_files

from dayzero import Recommender
from dayzero.service.store.errors import StoreUnavailableError

USER = "someone-who-left"
FILES = ("films.csv", "ratings.csv")


def find_files_with_user():
    """In another process, since closing a database file here would drop SQLite's locks on it."""
    command = ["grep", "-rlaF", USER, ".", "--exclude=*.csv"]
    return subprocess.run(command, capture_output=True, text=True).stdout.split()


@pytest.fixture
def shop(open_replica, ratings):
    ratings.replace({"user_id": {"u1": USER}}).to_csv("ratings.csv", index=False)
    return open_replica("s.db", *FILES, scorer="rm2")


def test_an_open_reader_delays_the_acknowledgement_and_not_the_erasure(shop):
    with closing(sqlite3.connect("s.db")) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM event_log").fetchone()
        shop.add_purchase(USER, "f0", event_id=f"order of {USER}")
        with pytest.raises(StoreUnavailableError, match="another program is reading"):
            shop.replica.erase_user(USER)
        assert shop.get_history(USER) == set()
        assert shop.add_purchase("ann", "f0").stored == 1
        assert find_files_with_user()
    shop.poll()
    assert find_files_with_user() == []


def test_no_page_of_a_large_store_keeps_an_erased_id(shop):
    for batch in range(20):
        users = [USER if n % 10 == 0 else f"someone-{batch * n}" for n in range(500)]
        shop.add_events(*({"user_id": user_id, "item_id": "f0"} for user_id in users))
    shop.replica.erase_user(USER)
    assert find_files_with_user() == []


def test_a_restart_before_the_refit_does_not_serve_the_old_snapshot(shop, open_replica):
    assert list(Path("cache/service").iterdir())
    shop.replica.erase_user(USER)
    assert not list(Path("cache/service").iterdir())
    shop.close()
    restarted = open_replica("s.db", *FILES, scorer="rm2")
    assert USER not in restarted.snapshot.fitted.model.ratings.row_by_user_id
    assert find_files_with_user() == []


def test_a_user_with_no_events_yet_is_kept_out_of_later_files(open_replica, address):
    replica = open_replica(address, "films.csv")
    replica.replica.erase_user("u1")
    sync_files(address, ratings="ratings.csv")
    user_ids = {user_id for (user_id,) in replica.read_events("user_id")}
    assert len(user_ids) == 59 and "u1" not in user_ids


def test_a_resent_batch_is_ignored_and_a_new_visit_counts(open_replica, address):
    replica = open_replica(address, "films.csv")
    batch = [
        {"user_id": USER, "item_id": "f0", "event_id": "1"},
        {"user_id": USER, "item_id": "f1", "timestamp": "2024-03-14"},
    ]
    replica.add_events(*batch)
    replica.replica.erase_user(USER)
    assert replica.add_events(*batch) == (0, 0, 2)
    replica.add_purchase(USER, "f2", event_id="2")
    assert replica.get_history(USER) == {"f2"}


def test_a_backup_under_load_holds_whole_batches(open_replica, address, dayzero):
    replica, stop_event = open_replica(address, "films.csv"), threading.Event()

    def write_batches():
        while not stop_event.is_set():
            replica.add_events(*({"user_id": "ann", "item_id": f"f{n}"} for n in range(7)))

    replica.add_events(*({"user_id": "bob", "item_id": f"f{n}"} for n in range(7)))
    (writer := threading.Thread(target=write_batches)).start()
    result = dayzero("backup", "--store", address, "-o", "backup.sqlite")
    stop_event.set()
    writer.join()
    assert result.exit_code == 0
    assert stat.S_IMODE(Path("backup.sqlite").stat().st_mode) == 0o600
    assert dayzero("restore", "backup.sqlite", "--store", "restored.db").exit_code == 0
    restored = open_replica("restored.db")
    event_count = len(restored.read_events("user_id"))
    assert event_count % 7 == 0 and event_count == restored.store.read_offsets().last_event >= 7
    assert restored.get_items("title") == replica.get_items("title")


def test_a_restore_keeps_the_erasures_of_its_target_and_of_a_newer_store(
    shop, open_replica, address, dayzero
):
    def read_user_ids(store):
        return {user_id for (user_id,) in open_replica(store).read_events("user_id")}

    target = address.replace("s.db", "target.db")
    assert dayzero("backup", "--store", "s.db", "-o", "backup.sqlite").exit_code == 0
    shop.replica.erase_user(USER)
    other = open_replica(target, "films.csv")
    other.replica.erase_user("u2")
    arguments = ("restore", "backup.sqlite", "--store", target, "--erasures-from", "s.db")
    assert "Give --force" in dayzero(*arguments).stderr
    assert read_user_ids(target) == set()
    assert "Deleted users who were left out: 2." in dayzero(*arguments, "--force").stderr
    sync_files(target, *FILES)
    assert read_user_ids(target) == {f"u{n}" for n in range(60)} - {"u1", "u2"}


def test_a_damaged_backup_is_refused_and_no_store_is_overwritten(shop, dayzero):
    dayzero("backup", "--store", "s.db", "-o", "backup.sqlite")
    content = Path("backup.sqlite").read_bytes()
    Path("cut.sqlite").write_bytes(content[: len(content) // 2])
    Path("empty.sqlite").touch()
    for name in ("cut.sqlite", "empty.sqlite", "films.csv", "absent.sqlite"):
        result = dayzero("restore", name, "--store", "s.db", "--force")
        assert result.exit_code == 1 and result.stderr.startswith(f"Error: {name}")
    assert "a store in use" in dayzero("backup", "--store", "s.db", "-o", "s.db").stderr
    assert shop.add_purchase("ann", "f0").stored == 1


def test_an_erasure_deletes_only_the_cached_models_that_learned_from_the_user(shop, ratings):
    def fit_model(events):
        previous = set(Path("cache/models").glob("*"))
        Recommender("films.csv", events, scorer="auto", settings={"index": False})
        (path,) = set(Path("cache/models").glob("*")) - previous
        return path

    shop.add_purchase("7", "f0")
    other_shop = ratings[ratings["item_id"] != "f0"].replace({"user_id": {"u2": "7"}})
    unrelated_path, store_path = fit_model(other_shop), fit_model("s.db")
    shop.replica.erase_user("7")
    assert (unrelated_path.exists(), store_path.exists()) == (True, False)
