"""A store that is locked, frozen, removed, restored, copied, shared or pooled."""

import os
import shutil
import signal
import socket
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command
from replicas import sync_files
from samples import FILMS
from services import wait_until

from dayzero import Recommender
from dayzero.readers.formats.databases import create_postgres_engine
from dayzero.readers.schemas.catalogues import read_catalogue
from dayzero.readers.schemas.interactions import read_ratings
from dayzero.service.store import schema
from dayzero.service.store.errors import StoreUnavailableError

FILES = ("films.csv", "ratings.csv")
SERVE = ("--catalogue", "films.csv", "--ratings", "ratings.csv", "--scorer", "popularity")
PURCHASE = [{"user_id": "ann", "item_id": "f0", "event": "purchase"}]
STORE_CALLS = [
    ("POST", "/events", PURCHASE),
    ("PUT", "/items", [{"item_id": "f1", "price": 0}]),
    ("DELETE", "/items/f2"),
    ("DELETE", "/users/u1"),
    ("GET", "/ready"),
]


@contextmanager
def connect_postgres(url):
    engine = create_postgres_engine(url)
    with engine.connect() as connection:
        yield connection
    engine.dispose()


@contextmanager
def lock_store(address):
    if "://" in address:
        with connect_postgres(address) as connection:
            connection.exec_driver_sql("LOCK TABLE state, event_log, item_rows")
            yield
    else:
        with closing(sqlite3.connect(address)) as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield


@contextmanager
def freeze_backends(url):
    """Stops the backends of this test's database, one of which holds the store's write lock."""
    with connect_postgres(url) as connection:
        connection.exec_driver_sql("UPDATE state SET last_event = last_event")
        query = "SELECT pid FROM pg_stat_activity WHERE datname = current_database()"
        process_ids = connection.exec_driver_sql(query).scalars().all()
        try:
            for process_id in process_ids:
                os.kill(process_id, signal.SIGSTOP)
            yield
        finally:
            for process_id in process_ids:
                os.kill(process_id, signal.SIGCONT)


def check_outage(service, calls):
    """Many calls that need the store all get 503, and the others are served in the meantime."""
    with ThreadPoolExecutor(10 * len(calls)) as pool:
        responses = [pool.submit(service.request, *call) for call in calls * 10]
        assert service.request_ok("GET", "/health") == {"status": "ok"}
        assert (
            len(service.get_item_ids(user_id="u3", k=3))
            == len(service.get_item_ids(items=["f3"], k=3))
            == 3
        )
        assert {response.result(timeout=25)[0] for response in responses} == {503}


def check_recovery(service):
    wait_until(lambda: service.request("GET", "/ready")[0] == 200, 30)
    wait_until(lambda: service.request("POST", "/events", PURCHASE)[0] == 200, 30)
    assert "f0" not in service.get_item_ids(user_id="ann", k=99)
    assert "f2" in service.get_item_ids(k=99)


def test_a_locked_store_gives_503_and_recovers(start, address):
    service = start(*SERVE, "--store", address, "--no-refit")
    with lock_store(address):
        check_outage(service, STORE_CALLS)
    check_recovery(service)


def test_frozen_backends_give_503_and_recover(start, postgres):
    service = start(*SERVE, "--store", postgres, "--no-refit")
    with freeze_backends(postgres):
        check_outage(service, STORE_CALLS)
    check_recovery(service)
    assert service.stop(signal.SIGTERM) == 0


def test_a_removed_file_acknowledges_nothing_until_a_backup_is_restored(start, dayzero):
    service = start(*SERVE, "--no-refit")
    assert dayzero("backup", "-o", "backup.sqlite").exit_code == 0
    Path("dayzero.sqlite").unlink()
    check_outage(service, [*STORE_CALLS, ("POST", "/refit")])
    assert not Path("dayzero.sqlite").exists()
    assert dayzero("restore", "backup.sqlite").exit_code == 0
    check_recovery(service)


def test_a_half_sent_request_is_closed(start):
    service = start(*SERVE, "--no-refit")
    head = b"POST /events HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    clients = [socket.create_connection(("127.0.0.1", service.port), 60) for _ in range(4)]
    complete = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"
    for client, data in zip(
        clients, (complete, b"", head, head + b"Content-Length: 9\r\n\r\n["), strict=True
    ):
        client.sendall(data)
    assert [client.recv(1000) for client in clients[1:]] == [b""] * 3
    # The idle connection has outlasted them.
    clients[0].sendall(complete)
    received = b""
    while received.count(b'"ok"') < 2:
        chunk = clients[0].recv(1000)
        assert chunk
        received += chunk
    for client in clients:
        client.close()


def test_a_removed_write_ahead_log_loses_nothing(open_replica):
    replica = open_replica("s.db", "films.csv")
    replica.add_purchase("ann", "f0")
    Path("s.db-wal").unlink()
    with pytest.raises(StoreUnavailableError, match="removed or replaced"):
        replica.add_purchase("ann", "f1")
    replica.poll()
    replica.poll()
    replica.add_purchase("ann", "f2")
    shutil.copyfile("s.db", "copy.db")
    assert open_replica("copy.db").read_events("item_id") == [("f0",), ("f2",)]


@pytest.mark.parametrize("method", ["rename", "overwrite", "pg_restore"])
def test_a_replica_reloads_a_store_that_is_restored_under_it(open_replica, request, method):
    address = request.getfixturevalue("postgres") if method == "pg_restore" else "s.db"
    replica = open_replica(address, *FILES, scorer="popularity")
    if method == "pg_restore":
        subprocess.run(["pg_dump", "-Fc", "--dbname", address, "-f", "old"], check=True)
    else:
        subprocess.run(["cp", "s.db", "old"], check=True)  # Closing it here would drop the locks.
    replica.replica.put_items([{"item_id": "new", "title": "Solaris"}])
    replica.replica.delete_item("f1")
    replica.add_purchase("ann", "new")
    replica.replica.erase_user("u1")
    command = {
        "rename": ["mv", "old", "s.db"],
        "overwrite": ["cp", "old", "s.db"],
        "pg_restore": ["pg_restore", "--clean", "--dbname", address, "old"],
    }
    subprocess.run(command[method], check=True)
    with pytest.raises(StoreUnavailableError):
        replica.add_purchase("ann", "f0")
    replica.poll()
    replica.poll()
    assert set(replica.get_items()) == set(FILMS["item_id"])
    replica.add_purchase("ann", "f0")
    replica.replica.put_items([{"item_id": "f2", "title": "Stalker"}])
    assert replica.get_history("ann") == {"f0"}
    assert ("u1",) not in replica.read_events("user_id")  # The replica erased them again.


def test_a_copy_of_a_store_never_shares_its_snapshot(open_replica):
    production = open_replica("production.db", *FILES, scorer="popularity")
    production.close()
    shutil.copyfile("production.db", "staging.db")
    staging = open_replica("staging.db")
    staging.add_purchase("tester", "f0")
    staging.replica.put_items([{"item_id": "f0", "title": "Test"}])
    staging.refit()
    staging.close()
    production = open_replica("production.db")
    production.add_purchase("ann", "f1")
    production.replica.put_items([{"item_id": "f1", "title": "Solaris"}])
    assert (production.get_history("tester"), production.get_items("title")["f0"]) == (
        set(),
        ("Alien",),
    )
    production.refit()
    production.close()
    # At the same address, the staging copy has the very counters of production's snapshot.
    shutil.copyfile("staging.db", "production.db")
    assert open_replica("production.db").get_history("ann") == set()


def test_the_cache_holds_one_snapshot_of_a_store_and_spares_other_files(open_replica, ratings):
    other_users = ratings.assign(user_id="other-" + ratings["user_id"])
    Recommender("films.csv", other_users, scorer="auto", settings={"index": False})
    models = list(Path("cache/models").iterdir())
    other = open_replica("other.db", "films.csv")
    with other.replica.snapshot_cache.open_refit_directory() as directory:
        for count in (3, 2, 1):
            ratings[:-count].to_csv("ratings.csv", index=False)
            (replica := open_replica("s.db", *FILES, scorer="popularity")).close()
        (replica := open_replica("s.db")).replica.erase_user("u1")
        replica.refit()
        other.refit()
        assert directory.exists()
    assert len(list(Path("cache/service").iterdir())) == 2
    assert models and all(path.exists() for path in models)


def test_a_restart_with_unchanged_files_does_not_fit_again(open_replica, monkeypatch):
    open_replica("s.db", *FILES, scorer="popularity").close()
    monkeypatch.delattr("dayzero.service.training.startup.fit_snapshot")
    assert open_replica("s.db", *FILES, scorer="popularity").get_history("u1")


@pytest.mark.parametrize("fixture_name", ["postgres", "pgbouncer"])
def test_concurrent_writes_succeed_under_any_defaults_and_a_pooler(
    open_replica, request, fixture_name
):
    with connect_postgres(url := request.getfixturevalue("postgres")) as connection:
        setting = "default_transaction_isolation = serializable"
        connection.exec_driver_sql(f"ALTER DATABASE {sa.make_url(url).database} SET {setting}")
        connection.commit()
    address = request.getfixturevalue(fixture_name)
    replicas = [open_replica(address, *FILES), open_replica(address)]
    with ThreadPoolExecutor(8) as pool:
        counts = pool.map(lambda n: replicas[n % 2].add_purchase(f"new {n}", "f0"), range(80))
        assert sum(count.stored for count in counts) == 80
    sync_files(address, *FILES)
    assert len(Recommender(FILMS, address, scorer="popularity")._data.ratings.user_ids) == 60 + 80


@pytest.mark.parametrize("table_name", ["invoices", "events"])
def test_a_database_with_other_tables_is_used_and_they_are_left_alone(
    open_replica, postgres, table_name
):
    with connect_postgres(postgres) as connection:
        connection.exec_driver_sql(f"CREATE TABLE {table_name} AS SELECT 7 AS number")
        connection.commit()
        open_replica(postgres, "films.csv").add_purchase("ann", "f0")
        assert open_replica(postgres).get_history("ann") == {"f0"}
        assert connection.exec_driver_sql(f"SELECT * FROM {table_name}").all() == [(7,)]
    options = "?options=-csearch_path%3Ddayzero" if table_name == "events" else ""
    log = read_ratings(postgres + options, read_catalogue("films.csv")).table
    assert log[["user_id", "item_id"]].to_numpy().tolist() == [["ann", "f0"]]


def test_an_older_store_is_migrated_beside_tables_that_it_does_not_own(open_replica, postgres):
    with connect_postgres(postgres) as connection:
        command.upgrade(schema._build_config(connection), "2")
        for table_name in ("scenarios", "attributions", "daily_totals"):
            connection.exec_driver_sql(f"CREATE TABLE {table_name} AS SELECT 7 AS number")
        connection.commit()
        replica = open_replica(postgres, "films.csv")
        replica.request_ok("PUT", "/scenarios/home", {"k": 3})
        item_id, _, _ = replica.show_list("ann", scenario="home")["item_ids"]
        replica.add_purchase("ann", item_id, value=5)
        assert replica.get_totals() == (1, 0, 1, 5)
        assert connection.exec_driver_sql("SELECT * FROM scenarios").all() == [(7,)]
