"""Scenarios and rules over HTTP, on replicas in this process."""

import pandas as pd
import pytest
from click.testing import CliRunner
from replicas import sync_files
from starlette.testclient import TestClient

from dayzero.cli.main import main
from dayzero.engine.scenarios import BUILTIN_SCENARIOS
from dayzero.service.http.app import create_app
from dayzero.service.http.lists import get_cache_seconds
from dayzero.service.http.schemas.lists import RecommendBody

ITEMS = pd.DataFrame(
    {
        "item_id": list("abcdef"),
        "title": ["Red Cap", "Red Hat", "Tea", "Green Tea", "Mug", "Red Mug"],
        "brand": list("XXYYZZ"),
        "stock": [1, 1, 1, 0, 1, 1],
    }
)
HOME = {
    "base": "trending",
    "k": 3,
    "where": ["stock>0"],
    "pin": [{"item_id": "a", "rank": 2}],
    "boost": [{"where": "brand=Z", "factor": 1000}],
    "max_per": {"brand": 1},
}


class Client(TestClient):
    def __init__(self, local):
        super().__init__(create_app(local.replica, None, False), "http://127.0.0.1")
        self.local = local

    def get_ids(self, path="/recommend", **body):
        response = self.post(path, json=body)
        assert response.status_code == 200, response.text
        return "".join(item["item_id"] for item in response.json()["items"])

    def add_purchases(self, item_id, user_ids):
        events = [{"user_id": x, "item_id": item_id, "event": "purchase"} for x in user_ids]
        assert self.post("/events", json=events).status_code == 200


@pytest.fixture
def store_path(files):
    return str(files / "store.db")


@pytest.fixture
def client(open_replica, store_path):
    return Client(open_replica(store_path, ITEMS, scorer="tfidf"))


def test_a_scenario_reaches_every_replica_and_clears_its_cache(open_replica, address):
    client = Client(open_replica(address, ITEMS, scorer="tfidf"))
    other = Client(open_replica(address))
    client.add_purchases("f", "xy")
    assert "d" in other.get_ids() == other.get_ids()
    assert client.put("/scenarios/home", json=HOME).json() == HOME
    assert client.put("/scenarios/default", json={"exclude": ["d"]}).status_code == 200
    other.local.poll()
    assert "d" not in other.get_ids() + other.get_ids("/similar", items=["c"])
    assert other.get_ids(scenario="home") == "fac"
    assert other.get_ids(scenario="home", where=["brand!=X"]) == "fc"
    assert other.get_ids(scenario="home", offset=1, candidates=["a", "c", "e", "zz"]) == "ac"
    assert other.get("/scenarios/home").json() == HOME
    names = [entry["name"] for entry in other.get("/scenarios").json()["scenarios"]]
    assert names == [*BUILTIN_SCENARIOS, "default", "home"]
    assert [other.delete("/scenarios/home").status_code for _ in range(2)] == [204, 404]
    assert client.get("/scenarios/home").status_code == 404
    assert "Unknown scenario" in client.post("/recommend", json={"scenario": "home"}).text


def test_a_bad_rule_is_refused_when_it_is_saved(client):
    for body, cause in (
        ({"where": ["stok>0"]}, "where: Unknown catalogue column 'stok'"),
        ({"where": ["brand>item.brand"]}, "holds text"),
        ({"where": ["stock"]}, "is not a condition"),
        ({"boost": [{"where": "stock>many", "factor": 2}]}, "boost: stock is compared with"),
        ({"boost": [{"where": "stock>0", "factor": -2}]}, "boost: factor: Input should be"),
        ({"pin": [{"item_id": "zz", "rank": 1}]}, "pin: The item 'zz'"),
        ({"max_per": {"colour": 1}}, "max_per: Unknown catalogue column"),
        ({"show": ["colour"]}, "show: Unknown catalogue column"),
        ({"fame": 0.5}, "fame: This scorer cannot"),
        ({"base": "home"}, "base"),
        ({"user_id": "ann"}, "not a known field"),
    ):
        response = client.put("/scenarios/home", json=body)
        assert (response.status_code, cause in response.json()["detail"]) == (422, True), body
    assert client.get("/scenarios/home").status_code == 404
    assert client.post("/scenarios/home").headers["Allow"] == "DELETE, GET, PUT"


def test_a_scenario_that_a_later_catalogue_breaks_fails_alone(client, store_path):
    client.put("/scenarios/home", json=HOME)
    sync_files(store_path, ITEMS.drop(columns="stock"), force=True)
    client.local.poll()
    response, cause = client.post("/recommend", json={"scenario": "home"}), "'home': where: Unknown"
    assert (response.status_code, cause in response.text) == (422, True)
    assert cause in client.get("/scenarios").json()["scenarios"][-1]["error"]
    assert len(client.get_ids(scenario="trending")) == len(ITEMS)


def test_the_builtin_scenarios_follow_the_store_from_its_first_day(client, open_replica):
    other = Client(open_replica(client.local.address))
    assert other.get_ids(scenario="buy_again", user_id="x") == ""
    assert len(other.get_ids(scenario="trending")) == len(other.get_ids(scenario="new")) == 6
    for item_id in "hg":
        client.put("/items", json=[{"item_id": item_id, "title": f"Item {item_id}"}])
    client.put("/items", json=[{"item_id": "h", "stock": 3}, {"item_id": "a", "stock": 3}])
    client.add_purchases("h", "xy")
    client.add_purchases("c", "x")
    assert client.get_ids(scenario="trending")[:2] == "hc"
    other.add_purchases("b", "zzz")  # It has not polled for the new items.
    assert other.get_ids(scenario="trending")[:2] == "bc"
    other.local.poll()
    assert other.get_ids(scenario="trending")[:3] == "hbc"
    assert sorted(other.get_ids(scenario="buy_again", user_id="x")) == ["c", "h"]
    assert client.delete("/users/x").status_code == 204
    assert client.get_ids(scenario="trending")[:2] == "bh"
    client.local.refit()
    assert client.get_ids(scenario="new")[:2] == other.get_ids(scenario="new")[:2] == "gh"


def test_ignored_items_rotate_out_and_pages_do_not_shift(client, store_path):
    client.put("/scenarios/home", json={"base": "new", "k": 2, "rotate": {"after": 2}})
    body = {"scenario": "home", "user_id": "ann"}
    unrotated = client.get_ids(scenario="new", k=6)
    assert client.get_ids(**body) == client.get_ids(**body) == unrotated[:2]
    assert client.get_ids(**body, offset=2) == unrotated[2:4]
    client.post("/events", json=[{"user_id": "ann", "item_id": unrotated[0], "event": "view"}])
    assert set(client.get_ids(**body, k=6)) == set(unrotated) - {unrotated[1]}
    assert client.get_ids(scenario="home", user_id="bob") == unrotated[:2]
    client.local.replica.state.impressions.flush()
    command = ["recommend", "--all-users", "--scenario", "home", "-k", "6", "--format", "csv"]
    output = CliRunner().invoke(main, [*command, "--store", store_path]).stdout
    assert {line.split(",")[2] for line in output.splitlines()[1:]} == {
        unrotated[0],
        *unrotated[4:],
    }


def test_a_cached_list_expires_if_a_condition_is_relative_to_now(client):
    state = client.local.replica.state
    for where, is_finite in ((["stock>0"], False), (["added>now-1d"], True)):
        assert (get_cache_seconds(state, RecommendBody(where=where)) < 60) == is_finite


def test_the_commands_import_export_and_list_from_a_live_store(client, store_path, files):
    def run_command(command):
        return CliRunner().invoke(main, [*command.split(), "--store", store_path])

    path = files / "rules.yml"
    path.write_text("mail: {where: stock>0, k: 2}\nbad: {max_per: {colour: 1}}")
    assert "'bad': max_per" in run_command(f"scenarios import {path.name}").stderr
    assert run_command("scenarios export").stdout == "{}\n"
    path.write_text("mail: {where: stock>0, k: 2}")
    assert run_command(f"scenarios import {path.name}").exit_code == 0
    assert run_command("scenarios export").stdout == "mail:\n  k: 2\n  where:\n  - stock>0\n"
    client.add_purchases("c", "x")
    client.add_purchases("a", "y")
    client.put("/items", json=[{"item_id": "b", "stock": 0}])
    client.delete("/items/f")
    client.local.poll()
    output = run_command("recommend --all-users --scenario mail --format csv").stdout
    rows = [line.split(",") for line in output.splitlines()[1:]]
    for user_id in "xy":
        expected = client.get_ids(scenario="mail", user_id=user_id)
        assert "".join(row[2] for row in rows if row[0] == user_id) == expected
        assert len(expected) == 2 and not set(expected) & set("bdf")
