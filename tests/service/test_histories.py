"""A user's history is the same from the store, after a refit and through the Python API."""

import pytest
from samples import FILMS, build_table
from shops import CATALOGUE, build_category_log

from dayzero import Recommender


def read_history(service, user_id):
    histories = service.replica.state.histories
    if histories.get_version(user_id):
        return histories.read_history(user_id, service.snapshot.data)
    return histories.get_logged_history(user_id)


def list_ids(catalogue, items):
    return sorted(catalogue.table["item_id"].iloc[items])


def test_views_and_cart_events_exclude_nothing(open_replica, files):
    service = open_replica(str(files / "s.db"), FILMS, build_table([("a", "f9")]), "popularity")
    names = ["view", "add_to_cart", "remove_from_cart", "purchase", "dislike"]
    service.add_events(
        *({"user_id": "b", "item_id": f"f{n}", "event": name} for n, name in enumerate(names))
    )
    for step in (service.poll, service.refit):
        step()
        history, catalogue = read_history(service, "b"), service.snapshot.data.catalogue
        assert list_ids(catalogue, history.barred(False)) == ["f3", "f4"]
        assert list_ids(catalogue, history.purchases) == ["f3"]


@pytest.mark.parametrize(
    ("column", "low", "high", "threshold", "event"),
    [
        ("count", 2, 900, 100, {"event": "purchase"}),
        ("count", 2, 900, 100, {"rating": 5}),
        ("event", "view", "purchase", 3, {"rating": 5}),
    ],
)
def test_liked_from_outlasts_an_event_of_a_higher_measure(
    open_replica, files, column, low, high, threshold, event
):
    rows = [(user, item, value) for user in "ab" for item, value in (("f0", low), ("f1", high))]
    log, address = build_table(rows, f"user_id item_id {column}"), str(files / "s.db")
    event = {"user_id": "a", "item_id": "f2"} | event
    expected = [["f1", "f2"], ["f1"]]

    service = open_replica(address, FILMS, log, "popularity", liked_from=threshold)
    service.add_events(event)
    for step in (service.poll, service.refit):
        step()
        catalogue = service.snapshot.data.catalogue
        assert [list_ids(catalogue, read_history(service, user).likes) for user in "ab"] == expected

    recommender = Recommender(FILMS, log, scorer="popularity", liked_from=threshold)
    recommender.add_events([event])
    live = recommender._data
    recommender.refit()
    recommender.save(files / "model.zip")
    for data in (live, Recommender.load(files / "model.zip")._data):
        assert [
            list_ids(data.catalogue, h.likes) for h in data.get_histories(["a", "b"])
        ] == expected


def test_a_visit_gets_the_same_list_over_http_as_in_python(start, files):
    """The log has neither times nor types, and the user u0 has only liked the category 0."""
    recommender = Recommender(CATALOGUE, build_category_log(40), settings={"index": False})
    recommender.save(files / "model.zip")
    service, visit = start("--load", "model.zip", "--no-refit"), ["0007", "0017", "0027"]
    with_cart = recommender.recommend(visit, user="u0")["item_id"].tolist()
    assert service.get_item_ids(user_id="u0", items=visit) == with_cart
    views = [{"user_id": "u0", "item_id": item_id, "event": "view"} for item_id in visit]
    service.request_ok("POST", "/events", views)
    recommender.add_events(views)
    with_views = recommender.recommend(user="u0")["item_id"].tolist()
    assert service.get_item_ids(user_id="u0") == with_views
    assert {item_id[-1] for item_id in with_views + with_cart} == {"7"}
