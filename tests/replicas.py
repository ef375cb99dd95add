"""A replica in the test's own process, with no HTTP server and no background thread."""

from contextlib import closing
from functools import cached_property

from fastapi.testclient import TestClient

from dayzero.scorers.registry import build_scorer
from dayzero.service.follower import StoreFollower
from dayzero.service.http.app import create_app
from dayzero.service.http.schemas.events import Event
from dayzero.service.replica import Replica
from dayzero.service.store import event_log
from dayzero.service.store.database import REQUEST_TIMEOUTS
from dayzero.service.store.importing import import_inputs, read_files
from dayzero.service.store.store import Store
from dayzero.service.training.fitting import refit_snapshot
from dayzero.service.training.startup import StartupConfig, prepare_snapshot


class LocalReplica:
    """Makes the calls that `dayzero serve` and its endpoints make."""

    def __init__(self, address, catalogue=None, ratings=None, scorer="chance", **options):
        self.address, store = address, Store(address, create=True)
        try:
            config = StartupConfig()
            if catalogue is not None:
                liked_from, events = options.pop("liked_from", None), options.pop("events", {})
                inputs = read_files(store, catalogue, ratings, liked_from, {}, events)
                scorer = build_scorer(scorer) if isinstance(scorer, str) else scorer
                config = StartupConfig(inputs, scorer, **options)
            self.replica = Replica(store, *prepare_snapshot(store, config))
        except Exception:
            store.close()
            raise
        store.timeouts = REQUEST_TIMEOUTS
        self.poll = StoreFollower(self.replica).poll

    @property
    def store(self):
        return self.replica.state.store

    @property
    def snapshot(self):
        return self.replica.state.snapshot

    @cached_property
    def client(self):
        """The endpoints. With no background thread, a list is stored by the next read of it."""
        return TestClient(create_app(self.replica, None, auto_refit=False), "http://localhost")

    def request_ok(self, method, path, body=None):
        response = self.client.request(method, path, json=body)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def request_error(self, method, path, body=None):
        response = self.client.request(method, path, json=body)
        assert response.is_client_error, response.text
        return response.status_code, response.json()["detail"]

    def show_list(self, user_id, path="/recommend", **body):
        """Return the response to a request for a list, with its ids as `item_ids`."""
        response = self.request_ok("POST", path, {"user_id": user_id} | body)
        return response | {"item_ids": [item["item_id"] for item in response["items"]]}

    def get_totals(self):
        """Return the impressions, clicks, purchases and revenue."""
        return tuple(self.request_ok("GET", "/reports/totals")["totals"].values())

    def add_events(self, *events):
        return self.replica.add_events([Event(**event) for event in events])

    def add_purchase(self, user_id, item_id, **fields):
        return self.add_events(
            {"user_id": user_id, "item_id": item_id, "event": "purchase"} | fields
        )

    def refit(self):
        with self.replica.snapshot_cache.open_refit_directory() as directory:
            snapshot, _ = refit_snapshot(self.store, self.snapshot)
            snapshot.write(directory / "new.zip")
            self.replica.swap_model(snapshot, directory / "new.zip")

    def get_items(self, *column_names):
        """Return the cells in `column_names` of each item that can be recommended."""
        data = self.snapshot.data
        columns = [
            data.catalogue.get_python_values(data.catalogue.resolve_column_name(x))
            for x in column_names
        ]
        return {
            item_id: tuple(column[item] for column in columns)
            for item_id, item in data.catalogue.by_id.items()
            if data.available[item]
        }

    def get_history(self, user_id):
        """Return the ids of the items in the history that a request of `user_id` is scored on."""
        histories, data = self.replica.state.histories, self.snapshot.data
        if histories.get_version(user_id):
            history = histories.read_history(user_id, data)
        else:
            history = histories.get_logged_history(user_id)
        return set(data.catalogue.table["item_id"].iloc[history.items])

    def read_events(self, *column_names):
        events = event_log.read_events(self.store, self.store.read_offsets().last_event)
        return sorted(events[list(column_names)].itertuples(index=False, name=None))

    def close(self):
        self.store.close()


def sync_files(address, catalogue=None, ratings=None, force=False, events=None):
    """Make the calls of `dayzero sync`."""
    with closing(Store(address)) as store:
        import_inputs(store, read_files(store, catalogue, ratings, None, {}, events or {}), force)
