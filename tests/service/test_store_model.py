"""Random imports, writes, lists, logins, deletions, restarts and restores against a reference."""

import copy
import itertools
import json
from collections import Counter
from contextlib import closing

import pandas as pd
import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from replicas import LocalReplica, sync_files

from dayzero.service.measurement.ledger import process_pending_users
from dayzero.service.store.backup import restore_backup, write_backup
from dayzero.service.store.impressions import Impression
from dayzero.service.store.store import Store

COLUMNS, USERS = ("price", "stock"), ("ann", "bob", "cy")
FILE_IDS, HTTP_IDS = ("a", "b", "c", "d"), ("d", "x")
PAST, WEIGHTS = 1_700_000_000, {"view": 1, "paid": 5, "refunded": -5}

cells = st.sampled_from([0, 1, 2, 2.5])
file_rows = st.fixed_dictionaries({"price": cells, "stock": st.none() | cells})
catalogues = st.dictionaries(st.sampled_from(FILE_IDS), file_rows, min_size=2)
file_events = st.tuples(
    st.sampled_from(USERS),
    st.sampled_from(FILE_IDS),
    st.sampled_from(list(WEIGHTS)),
    st.sampled_from([PAST, PAST + 86_400]),
)
replica_indexes = st.integers(0, 1)


class ReferenceStore:
    """The rule with no patches or diffs: each change is written over the cell, in order."""

    def __init__(self):
        self.cells, self.last_file_rows, self.listed = {}, {}, set()
        self.delisted, self.deleted, self.erased = set(), set(), set()
        self.file_events, self.http_events = [], {}
        self.aliases, self.lists = (
            {},
            [],
        )  # A list is a user_id, an item_id and a serial number.

    def resolve(self, user_id):
        return self.aliases.get(user_id, user_id)

    def merge_users(self, source_id, user_id):
        user_id = self.resolve(user_id)
        if source_id != user_id:
            self.aliases = {
                key: user_id if x == source_id else x for key, x in self.aliases.items()
            }
            self.aliases[source_id] = user_id

    def import_files(self, rows, events):
        for item_id, row in rows.items():
            previous = self.last_file_rows.get(item_id, dict.fromkeys(COLUMNS))
            item = self.cells.setdefault(item_id, dict.fromkeys(COLUMNS))
            item |= {name: row[name] for name in COLUMNS if row[name] != previous[name]}
        self.delisted = (self.delisted | self.listed) - rows.keys()
        self.last_file_rows |= rows
        self.listed = set(rows)
        self.file_events = [event for event in events if event[0] not in self.erased]

    def erase_user(self, user_id):
        ids = {user_id, *(key for key, x in self.aliases.items() if x == user_id)}
        self.erased |= ids
        self.file_events = [event for event in self.file_events if event[0] not in ids]
        self.http_events = {key: x for key, x in self.http_events.items() if x[0] not in ids}
        self.lists = [shown for shown in self.lists if shown[0] not in ids]
        self.aliases = {key: x for key, x in self.aliases.items() if key not in ids}

    def get_items(self):
        return {
            item_id: tuple(row[name] for name in COLUMNS)
            for item_id, row in self.cells.items()
            if item_id not in self.delisted | self.deleted
        }

    def get_events(self):
        events = [*self.file_events, *self.http_events.values()]
        return sorted((self.resolve(x), item, name, WEIGHTS[name]) for x, item, name, *_ in events)

    def count_attributed(self):
        """Return the views and purchases that followed a list with their item, by user."""
        return Counter(
            (self.resolve(user_id), name == "paid")
            for user_id, item_id, name, number in self.http_events.values()
            if name != "refunded"
            and any(
                (self.resolve(shown[0]), shown[1]) == (self.resolve(user_id), item_id)
                for shown in self.lists
                if shown[2] < number
            )
        )


class StoreMachine(RuleBasedStateMachine):
    def __init__(self, address, directory):
        super().__init__()
        self.address, self.directory = address, directory
        self.expected, self.replicas, self.batches, self.backup = ReferenceStore(), [], [], None
        self.counter = itertools.count()

    def write_files(self, rows, events, capitalise=False):
        events = [("zoe", min(rows), "paid", PAST), *(x for x in events if x[1] in rows)]
        items = [{"item_id": key, "title": f"Item {key}"} | row for key, row in rows.items()]
        table = pd.DataFrame(items).astype(dict.fromkeys(COLUMNS, float))
        table = table.rename(columns={"stock": "Stock"}) if capitalise else table
        paths = self.directory / "items.csv", self.directory / "events.csv"
        table.to_csv(paths[0], index=False, float_format="%g")
        columns = ["user_id", "item_id", "event", "timestamp"]
        pd.DataFrame(events, columns=columns).to_csv(paths[1], index=False)
        self.expected.import_files(rows, events)
        return paths

    @initialize(rows=catalogues, events=st.lists(file_events, max_size=5))
    def start(self, rows, events):
        paths = self.write_files(rows, events)
        self.replicas.append(LocalReplica(self.address, *paths, scorer="popularity"))
        self.replicas.append(LocalReplica(self.address))

    @rule(
        rows=catalogues,
        events=st.lists(file_events, max_size=5),
        capitalise=st.booleans(),
        restart=st.booleans(),
    )
    def import_files(self, rows, events, capitalise, restart):
        paths = self.write_files(rows, events, capitalise)
        if restart:
            self.replicas[0].close()
            self.replicas[0] = LocalReplica(self.address, *paths, scorer="popularity", force=True)
        else:
            sync_files(self.address, *paths, force=True)

    @rule(index=replica_indexes)
    def restart(self, index):
        self.replicas[index].close()
        self.replicas[index] = LocalReplica(self.address)

    @rule(
        index=replica_indexes,
        item_id=st.sampled_from(FILE_IDS + HTTP_IDS),
        changes=st.dictionaries(st.sampled_from(COLUMNS), cells | st.just(""), min_size=1),
    )
    def put_item(self, index, item_id, changes):
        row = {"item_id": item_id, "title": f"Item {item_id}"} | changes
        self.replicas[index].replica.put_items([row])
        item = self.expected.cells.setdefault(item_id, dict.fromkeys(COLUMNS))
        item |= {name: None if value == "" else value for name, value in changes.items()}
        self.expected.deleted.discard(item_id)
        self.expected.delisted.discard(item_id)

    @rule(index=replica_indexes, data=st.data())
    def delete_item(self, index, data):
        item_id = data.draw(st.sampled_from(sorted(self.expected.cells)))
        self.replicas[index].replica.delete_item(item_id)
        self.expected.deleted.add(item_id)

    @rule(index=replica_indexes, user_id=st.sampled_from(USERS), data=st.data())
    def add_event(self, index, user_id, data):
        item_id = data.draw(st.sampled_from(sorted(self.expected.cells)))
        event = {"user_id": user_id, "item_id": item_id, "event_id": f"e{next(self.counter)}"}
        event["event"] = data.draw(st.sampled_from(list(WEIGHTS)))
        assert self.replicas[index].add_events(event).stored == 1
        fields = user_id, item_id, event["event"], next(self.counter)
        self.expected.http_events[event["event_id"]] = fields
        self.batches.append(event)

    @rule(index=replica_indexes, user_id=st.sampled_from(USERS))
    def show_every_item(self, index, user_id):
        item_ids = sorted(self.expected.cells)
        impression = Impression("", 0, user_id, None, "for_you", "", json.dumps(item_ids))
        (replica := self.replicas[index].replica).impressions.record(impression, 0)
        self.expected.lists += [(user_id, item_id, next(self.counter)) for item_id in item_ids]
        replica.impressions.flush()

    @rule(index=replica_indexes, ids=st.permutations(USERS))
    def merge_users(self, index, ids):
        if ids[0] not in self.expected.aliases:
            self.replicas[index].replica.merge_users(*ids[:2])
            self.expected.merge_users(*ids[:2])

    @precondition(lambda self: self.batches)
    @rule(index=replica_indexes, data=st.data())
    def resend_event(self, index, data):
        assert self.replicas[index].add_events(data.draw(st.sampled_from(self.batches))).stored == 0

    @rule(index=replica_indexes, user_id=st.sampled_from(USERS))
    def erase_user(self, index, user_id):
        user_id = self.expected.resolve(user_id)
        # The backup may know the user under other ids, which a restore deletes one by one.
        if self.backup and self.backup[0].aliases != self.expected.aliases:
            return
        self.replicas[index].replica.erase_user(user_id)
        self.expected.erase_user(user_id)
        if self.backup:
            self.backup[0].erase_user(user_id)

    @rule(index=replica_indexes)
    def refit(self, index):
        (replica := self.replicas[index]).refit()
        assert replica.snapshot.training.event_count == len(self.expected.get_events())

    @rule()
    def back_up_or_restore(self):
        path = self.directory / "backup.sqlite"
        if self.backup:
            restore_backup(path, self.address, force=True)
            (self.expected, self.batches), self.backup = self.backup, None
            for replica in self.replicas:
                replica.poll()  # This one notices, and the invariant's reloads.
        else:
            with closing(Store(self.address)) as store:
                write_backup(store, path)
            self.backup = copy.deepcopy((self.expected, self.batches))

    @invariant()
    def check_replicas(self):
        events = self.expected.get_events()
        for replica in self.replicas:
            replica.poll()
            assert replica.replica.is_connected
            items = replica.get_items(*COLUMNS)
            items = {key: tuple(None if x == "" else x for x in row) for key, row in items.items()}
            assert items == self.expected.get_items()
            for user_id in USERS:
                owner_id = replica.replica.state.resolve_user_id(user_id)
                assert owner_id == self.expected.resolve(user_id)
                assert replica.get_history(owner_id) == {x[1] for x in events if x[0] == owner_id}
        assert replica.read_events("user_id", "item_id", "event", "event_weight") == events
        process_pending_users(replica.store, timeout=60)
        with replica.store.read() as connection:
            rows = connection.exec_driver_sql(
                "SELECT user_id, purchases = 1 FROM dayzero_attributions"
            )
            assert Counter(map(tuple, rows)) == self.expected.count_attributed()

    def teardown(self):
        for replica in self.replicas:
            replica.close()


@pytest.mark.parametrize(("backend", "example_count"), [("sqlite", 12), ("postgres", 5)])
def test_the_store_equals_the_latest_files_plus_the_http_writes(
    backend, example_count, request, tmp_path
):
    paths = (str(tmp_path / f"{number}.sqlite") for number in itertools.count())
    create = paths.__next__ if backend == "sqlite" else request.getfixturevalue("create_database")
    run_state_machine_as_test(
        lambda: StoreMachine(create(), tmp_path),
        settings=settings(
            max_examples=example_count, stateful_step_count=25, phases=[Phase.generate]
        ),
    )
