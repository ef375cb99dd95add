"""The default list steps and the advice on sales figures, over HTTP in this process."""

import pandas as pd
import replicas
from starlette.testclient import TestClient

from dayzero.scorers.registry import build_scorer
from dayzero.service.http.app import create_app

TITLES = [
    *("Ebb (Tides, #1)", "Neap (Tides, #3)", "Flood (Tides, #4)", "Teapot", "Lantern"),
    *(f"Felt Cap, {colour}" for colour in ("Red", "Blue", "Green", "Pink", "Black")),
]


def test_lists_follow_series_and_limit_colours(open_replica, files, monkeypatch):
    scorer = build_scorer("auto", {"encoder": "none"}, model="none")
    monkeypatch.setattr(replicas, "build_scorer", lambda name: scorer)
    items = pd.DataFrame({"item_id": list("acdefghijk"), "title": TITLES, "sales": range(10)})
    local = open_replica(str(files / "store.db"), items)
    client = TestClient(create_app(local.replica, None, False), "http://127.0.0.1")

    def get_ids(**body):
        return [item["item_id"] for item in client.post("/recommend", json=body).json()["items"]]

    (advice,) = client.get("/info").json()["advice"]
    assert "--column popularity=sales" in advice
    local.add_purchase("ida", "a")
    assert get_ids(user_id="ida", k=1) == ["c"]
    assert client.put("/items", json=[{"item_id": "b", "title": "Surge (Tides, #2)"}]).is_success
    ids = get_ids(user_id="ida", k=20)
    assert (ids[0], set(ids[-2:])) == ("b", {"c", "d"})
    assert len(set(get_ids(items=["g"], scenario="cart", k=4)) & set("hijk")) == 2
