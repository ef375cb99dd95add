"""Time the measurement's reads and writes on a store with millions of impressions.

    python benchmarks/measurement.py NEW_STORE [IMPRESSION_COUNT]

Each user has ten impressions and is in one experiment, and one user in ten has bought something.
"""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import pandas as pd
import sqlalchemy as sa
from fastapi.testclient import TestClient

from dayzero.scorers.registry import build_scorer
from dayzero.service.http.app import create_app
from dayzero.service.replica import Replica
from dayzero.service.store.importing import read_files
from dayzero.service.store.impressions import Impression
from dayzero.service.store.store import Store
from dayzero.service.training.startup import StartupConfig, prepare_snapshot

ITEM_IDS = json.dumps([f"p{number}" for number in range(10)])
NUMBERS = (
    "WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n < :last)"
)
VARIANT = "CASE WHEN n / 10 % 2 = 0 THEN 'a' ELSE 'b' END"
BATCH_SIZE = 1000


def fill_store(store: Store, impression_count: int) -> None:
    user_count = impression_count // 10
    statements = {
        f"""INSERT INTO dayzero_impression_log (request_id, shown_at, user_id, scenario, model,
            item_ids, first_rank)
            SELECT '00' || (100000000 + n), {time.time() - 86_400} + n / 1000.0,
            'u' || (n / 10), 'for_you', 'model', '{ITEM_IDS}', 1 FROM numbers""": impression_count,
        f"""INSERT INTO dayzero_experiment_users SELECT 1, 'u' || n, {VARIANT}, 1, 10
            FROM numbers""": user_count,
        f"""INSERT INTO dayzero_experiment_outcomes SELECT 1, 'u' || n, {VARIANT}, 2, 1, n % 97
            FROM numbers WHERE n % 10 = 0""": user_count,
    }
    with store.write() as transaction:
        for statement, count in statements.items():
            transaction.connection.execute(sa.text(f"{NUMBERS} {statement}"), {"last": count - 1})


@contextmanager
def report_time(label: str) -> Iterator[None]:
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    print(f"{label}: {time.perf_counter() - wall:.3f} s, {time.process_time() - cpu:.3f} CPU s")


def main(address: str, impression_count: str = "10000000") -> None:
    store, item_ids = Store(address, create=True), json.loads(ITEM_IDS)
    catalogue = pd.DataFrame({"item_id": item_ids, "title": item_ids})
    config = StartupConfig(read_files(store, catalogue, None, None, {}, {}), build_scorer("chance"))
    replica = Replica(store, *prepare_snapshot(store, config))
    client = TestClient(create_app(replica, None, auto_refit=False), "http://localhost")
    client.put("/experiments/x", json={"variants": {"a": "trending", "b": "for_you"}})
    fill_store(store, int(impression_count))

    experiment = replica.state.config.experiments["for_you"]
    user_ids = [f"u{n * 7919 % (int(impression_count) // 10)}" for n in range(BATCH_SIZE)]
    rows = [Impression("", 0, user_id, None, "for_you", "model", ITEM_IDS) for user_id in user_ids]
    rows = [row._replace(experiment_id=experiment.experiment_id, variant="a") for row in rows]
    with report_time(f"Log {BATCH_SIZE:,} lists, on the requests' path"):
        for row in rows:
            replica.impressions.record(row, 0)
    with report_time("Store them"):
        replica.impressions.flush()
    with report_time(f"Store {BATCH_SIZE:,} purchases"):
        events = [{"user_id": user_id, "item_id": "p0", "value": 5} for user_id in user_ids]
        client.post("/events", json=events).raise_for_status()
    for label, method, path, body in (
        ("Attribute them", "GET", "/reports/totals", None),
        ("Totals", "GET", "/reports/totals", None),
        ("An experiment's results", "GET", "/experiments/x", None),
        ("An export", "GET", "/users/u5", None),
        ("A merge", "POST", "/users/u5/merge", {"from": "u6"}),
        ("A deletion", "DELETE", "/users/u5", None),
    ):
        with report_time(label):
            client.request(method, path, json=body).raise_for_status()
    store.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
