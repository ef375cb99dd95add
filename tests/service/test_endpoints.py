"""One running service, asked as an app would."""

from concurrent.futures import ThreadPoolExecutor

import forks
import pytest
from samples import FILMS
from services import Service

from dayzero import Recommender
from dayzero.service.http.schemas.events import MAX_EVENTS
from dayzero.service.http.schemas.fields import MAX_BODY_BYTES
from dayzero.service.http.schemas.lists import MAX_K

pytestmark = pytest.mark.skipif(not forks.AVAILABLE, reason="These tests fork their services")
SHOP = FILMS.assign(price=range(len(FILMS)), added="2024-01-05", sale=["yes", "no"] * 12)


@pytest.fixture(scope="module")
def recommender(ratings, tiny):
    return Recommender(SHOP, ratings, model=tiny())


@pytest.fixture(scope="module")
def service(recommender, tmp_path_factory):
    directory = tmp_path_factory.mktemp("service")
    recommender.save(directory / "shop.zip")
    service = Service(directory, "--load", "shop.zip", "--no-refit")
    yield service
    service.stop()
    assert "Traceback" not in service.log


@pytest.mark.parametrize(
    ("body", "arguments"),
    [
        ({}, {}),
        ({"user_id": "a stranger"}, {}),
        ({"user_id": "u3", "k": 3}, {"user": "u3", "k": 3}),
        ({"items": ["f0", "f8"], "explain": True}, {"titles": ["Alien", "Heat"], "explain": True}),
        ({"titles": ["Up"], "dislikes": ["f1"]}, {"titles": "Up", "dislikes": "Aliens"}),
        ({"user_id": "u4", "items": ["f13"]}, {"user": "u4", "titles": "Her"}),
        (
            {"where": ["price<9", "price>1"], "exclude": ["f3", "gone"], "show": ["Price"]},
            {"where": ["price<9", "price>1"], "exclude": "Inception", "show": "price"},
        ),
        ({"user_id": "u5", "repeats": True}, {"user": "u5", "repeats": True}),
        ({"user_id": "u5", "repeats": 1, "k": "3"}, {"user": "u5", "repeats": True, "k": 3}),
    ],
)
def test_it_answers_as_the_library_does(service, recommender, body, arguments):
    expected = recommender.recommend(**arguments).drop(columns="user_id")
    items = service.request_ok("POST", "/recommend", body)["items"]
    assert [item.pop("score") for item in items] == pytest.approx(
        list(expected.pop("score")), abs=1e-4
    )
    assert items == expected.to_dict("records")


def test_similar_items_are_the_librarys(service, recommender):
    expected = recommender.similar(["Alien", "Heat"], k=4)["item_id"].tolist()
    assert service.get_item_ids("/similar", items=["f0", "f8"], k=4) == expected


def test_search_and_starters_are_the_librarys(service, recommender):
    expected = recommender.search("the alien", 3, where="price>0")["item_id"].tolist()
    assert service.get_item_ids("/search", text="the alien", k=3, where=["price>0"]) == expected
    starters = recommender.starters(4, where="price<12")["item_id"].tolist()
    assert service.get_item_ids("/starters", k=4, where=["price<12"]) == starters
    assert starters[0] not in service.get_item_ids(
        "/starters", k=4, where=["price<12"], exclude=starters[:1]
    )


def test_requests_that_arrive_together_each_get_their_own_list(service):
    requests = [
        {"user_id": f"u{n}", "k": 2 + n % 2, "where": ["price>3"][: n % 3]} for n in range(60)
    ]
    with ThreadPoolExecutor(16) as pool:
        together = list(pool.map(lambda body: service.get_item_ids(**body), requests))
    assert together == [service.get_item_ids(**body) for body in requests]


def test_an_event_counts_in_the_very_next_answer_and_only_once(service):
    event = {"user_id": 77, "item_id": "f0", "event": "purchase", "event_id": "order 1"}
    assert service.request_ok("POST", "/events", [event, event]) == {
        "stored": 1,
        "repeated": 1,
        "ignored": 0,
    }
    assert service.request_ok("POST", "/events", [event])["stored"] == 0
    assert set(service.get_item_ids(user_id="77", k=99)) == set(FILMS["item_id"]) - {"f0"}
    assert "f0" in service.get_item_ids(user_id=77, k=99, repeats=True)
    service.request_ok("POST", "/events", [{"user_id": 77, "item_id": "f0", "event": "return"}])
    assert "f0" not in service.get_item_ids(user_id=77, k=99, repeats=True)


def test_a_low_rating_is_a_dislike_and_an_impression_is_nothing(service):
    events = [
        {"item_id": "f1", "rating": 1},
        {"item_id": "f2", "event": "impression"},
        {"item_id": "f3"},
    ]
    assert (
        service.request_ok("POST", "/events", [{"user_id": "ann"} | e for e in events])["ignored"]
        == 1
    )
    assert {"f1", "f2", "f3"} & set(service.get_item_ids(user_id="ann", k=99)) == {"f2"}
    assert {"f1", "f2", "f3"} & set(service.get_item_ids(user_id="ann", k=99, repeats=True)) == {
        "f2",
        "f3",
    }


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"item_id": "f99"}, "Row 2: item_id 'f99' is not in the catalogue."),
        ({"event": "wink"}, "Row 2: event 'wink' is not a known type"),
        ({"rating": 99}, "Row 2: rating 99 is off the scale, which goes to 5."),
        ({"rating": "good"}, "Row 2: rating: Input should be a valid number"),
        ({"rating": float("nan")}, "Row 2: rating: Input should be a finite number"),
        ({"timestamp": "soon"}, "Row 2: timestamp 'soon' is not a date or a number."),
        ({"timestamp": "2999-01-01"}, "is in the future"),
        ({"user_id": None}, "Row 2: user_id"),
        ({"user_id": "a\0b"}, "Row 2: user_id"),
        ({"user_id": "\ud800"}, "Row 2: user_id"),
        ({"stars": 1}, "Row 2: stars: This is not a known field."),
    ],
)
def test_a_bad_event_refuses_its_whole_batch(service, change, message):
    good = {"user_id": "bob", "item_id": "f0"}
    assert message in service.request_error("POST", "/events", [good, good | change])
    assert "f0" in service.get_item_ids(user_id="bob", k=99)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"item_id": "x2"}, "row 2: item_id 'x2' has no title"),
        ({"title": "No id"}, "row 2: the item_id is empty"),
        ({"item_id": "x1", "title": "Twice"}, "row 2: item_id 'x1' comes twice"),
        ({"item_id": "f1", "price": "cheap"}, "row 2: price 'cheap' is not a number"),
        ({"item_id": "f1", "sale": "maybe"}, "row 2: sale 'maybe' is not true or false"),
        ({"item_id": "f1", "added": "soon"}, "row 2: added 'soon' is not a date"),
        ({"item_id": "f1", "title": "x" * 1001}, "row 2: title"),
        ({"item_id": "x" * 300, "title": "Long id"}, "Row 2: item_id"),
        ("f1", "Row 2"),
    ],
)
def test_a_bad_item_refuses_its_whole_batch(service, row, message):
    assert message in service.request_error(
        "PUT", "/items", [{"item_id": "x1", "title": "Fine"}, row]
    )
    assert "x1" not in service.get_item_ids(k=99)


@pytest.mark.parametrize(
    ("path", "body", "message"),
    [
        ("/recommend", {"k": MAX_K + 1}, "k: Input should be less than or equal to 1000"),
        ("/recommend", {"where": ["__import__('os')"]}, "is not a condition"),
        ("/recommend", {"where": ["prize<3"]}, "Did you mean 'price'"),
        ("/recommend", {"items": ["f99"]}, "'f99' is not in the catalogue"),
        ("/recommend", {"titles": ["Alian"]}, "Nearest: Alien"),
        ("/recommend", b"{", "not JSON"),
        ("/recommend", b"[" * 100_000, "error parsing the body"),
        ("/similar", {}, "Give items or titles"),
        ("/search", {"text": " ?! "}, "Search for some words"),
        ("/search", {}, "text: Field required"),
        ("/events", {"user_id": "a"}, "should be a valid list"),
        ("/events", [{}] * (MAX_EVENTS + 1), "at most 10000 items"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_requests_are_refused_with_their_cause(service, path, body, message):
    assert message in service.request_error("POST", path, body)


def test_a_large_body_is_refused_whether_or_not_it_says_its_size(service):
    size = str(MAX_BODY_BYTES + 1)
    assert "over the limit" in service.request_error("POST", "/events", b"", Content_Length=size)
    chunks = iter([b" " * MAX_BODY_BYTES, b"[]"])
    assert "over the limit" in service.request_error("POST", "/events", chunks)


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://shop.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Host": "rebound.example"},
        {"Host": "127.0.0.1.example"},
        {"Sec_Fetch_Site": "cross-site"},
        {"Content_Type": "text/plain"},
    ],
)
def test_what_another_sites_page_can_send_is_refused(service, headers):
    service.request_error("POST", "/events", [{"user_id": "eve", "item_id": "f0"}], **headers)
    service.request_error("POST", "/recommend", {}, **headers)
    assert "f0" in service.get_item_ids(user_id="eve", k=99)


def test_it_describes_itself(service):
    assert service.request_ok("GET", "/health") == {"status": "ok"}
    assert service.request_ok("GET", "/info")["model"] == "loaded from shop.zip"
    assert "docs.js" in (docs := service.request_ok("GET", "/docs")) and "//" not in docs
    description = service.request_ok("GET", "/openapi.json")  # which that script renders
    assert {"/recommend", "/events"} < description["paths"].keys()
    assert "event_id" in description["components"]["schemas"]["Event"]["properties"]
    service.request_ok("DELETE", "/users/a-secret-id")
    metrics = service.request_ok("GET", "/metrics")
    assert 'dayzero_request_seconds_count{route="/users/{user_id:path}",status="204"}' in metrics
    assert "dayzero_items 24.0" in metrics and "a-secret-id" not in metrics
