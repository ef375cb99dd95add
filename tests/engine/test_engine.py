"""The Python API and the HTTP handlers, which share the engine, in one process."""

import asyncio
from contextlib import closing

import pytest
from replicas import LocalReplica
from samples import FILMS

from dayzero import InputError, Recommender
from dayzero.engine.engine import Engine
from dayzero.engine.request import ListOptions, RecommendationRequest
from dayzero.recommending.engine_inputs import create_engine
from dayzero.service.http.lists import ListHandlers
from dayzero.service.http.schemas import lists as schemas

CATALOGUE = FILMS.assign(price=range(len(FILMS)))
NEW_EVENT = {"user_id": "3", "item_id": "f20", "rating": 5, "timestamp": "2020-01-01"}
ROUTES = {
    "recommend": ("recommend", schemas.RecommendBody),
    "similar": ("find_similar", schemas.SimilarBody),
    "starters": ("select_starters", schemas.ListBody),
}
# The list type and the HTTP body.
CASES = [
    ("recommend", {}),
    ("recommend", {"user_id": "1", "k": 30}),
    ("recommend", {"user_id": "1.0"}),
    ("recommend", {"user_id": "3", "explain": True}),
    ("recommend", {"user_id": "unknown"}),
    ("recommend", {"user_id": "unknown", "items": ["f0"]}),
    ("recommend", {"user_id": "2", "items": ["f0", "f0"], "dislikes": ["f1"]}),
    ("recommend", {"user_id": "3", "titles": ["Up"], "repeats": True}),
    ("recommend", {"user_id": "4", "where": ["price>5"], "show": ["price"], "fame": -0.5}),
    ("recommend", {"items": ["f2"], "variety": 0.5}),
    ("recommend", {"k": 30, "exclude": ["f3", "deleted", "Psycho", "Matrix", "Toy Story"]}),
    ("recommend", {"where": ["price>99"]}),
    ("similar", {"items": ["f0"]}),
    ("similar", {"items": ["f0", "f14"], "exclude": ["Aliens"]}),
    ("starters", {"k": 3, "exclude": ["f0", "deleted"]}),
]


@pytest.fixture(scope="module")
def shop(ratings, tmp_path_factory):
    """A recommender and a serving state with the same data, and one event since the fit."""
    directory = tmp_path_factory.mktemp("shop")
    paths = [str(directory / name) for name in ("items.csv", "ratings.csv")]
    CATALOGUE.to_csv(paths[0], index=False)
    ratings.assign(user_id=ratings["user_id"].str[1:]).to_csv(paths[1], index=False)
    recommender = Recommender(*paths, scorer="ease")
    recommender.add_events([NEW_EVENT])
    with closing(LocalReplica(str(directory / "store.db"), *paths, scorer="ease")) as service:
        service.add_events(NEW_EVENT)
        yield recommender, service.replica.state


@pytest.fixture(scope="module")
def recommender(shop):
    return shop[0]


def call_api(recommender, list_type, body):
    arguments = dict(body)
    likes = [*arguments.pop("items", ()), *arguments.pop("titles", ())]
    if "user_id" in arguments:
        arguments["user"] = arguments.pop("user_id")
    positional = () if list_type == "starters" else (likes,)
    table = getattr(recommender, list_type)(*positional, **arguments)
    return table.drop(columns="user_id").to_dict("records")


def call_handlers(state, cases):
    """Submit all `cases` at once, so that they are batched."""

    async def gather_results():
        handlers, calls = ListHandlers(), []
        for list_type, body in cases:
            name, schema = ROUTES[list_type]
            calls.append(getattr(handlers, name)(state, schema(**body)))
        return await asyncio.gather(*calls, return_exceptions=True)

    return asyncio.run(gather_results())


def approximate_scores(records):
    return [record | {"score": pytest.approx(record["score"], abs=1e-5)} for record in records]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_api_and_http_give_equal_lists(shop, case):
    recommender, state = shop
    assert call_handlers(state, [case]) == [approximate_scores(call_api(recommender, *case))]


def test_a_batch_changes_no_list_and_isolates_an_invalid_request(shop):
    recommender, state = shop
    error, *results = call_handlers(state, [("recommend", {"items": ["deleted"]}), *CASES])
    assert str(error) == "The item 'deleted' is not in the catalogue."
    assert results == [approximate_scores(call_api(recommender, *case)) for case in CASES]


def test_exclude_removes_all_that_it_names_and_notes_the_rest(recommender, caplog):
    table = recommender.recommend(k=30, exclude=["f3", "Solaris", "Psycho", "Matrix", 99])
    assert set(FILMS["item_id"]) - set(table["item_id"]) == {"f2", "f3", "f9", "f10"}
    assert caplog.messages == [
        "exclude: 'Solaris' is not in the catalogue, and is ignored. Unknown entries: 2."
    ]


@pytest.mark.parametrize(("reference", "remaining"), [(300, "300"), ("300", "Heat")])
def test_an_id_wins_over_an_equal_title_only_if_it_is_typed_as_one(reference, remaining):
    recommender = Recommender([(1, "300"), (300, "Heat")], scorer="chance")
    assert recommender.recommend(exclude=reference)["title"].tolist() == [remaining]


def test_an_unknown_user_gets_the_list_of_an_empty_history(recommender, caplog):
    table = recommender.recommend(user="unknown")
    assert table["item_id"].tolist() == recommender.recommend()["item_id"].tolist()
    assert caplog.messages == [
        "The user 'unknown' is unknown, and gets a newcomer's list. Unknown users: 1."
    ]


def test_a_batch_takes_requests_with_several_users_or_candidates(recommender):
    engine = create_engine(recommender._data, lambda: recommender._fitted)
    candidates = [{"user_id": "you", "item_id": "f5"}]
    requests = [
        RecommendationRequest(user_ids=["1", "2"]),
        RecommendationRequest(options=ListOptions(candidates=candidates)),
        RecommendationRequest(likes=["Up"]),
        RecommendationRequest(user_ids=["2"]),
    ]
    responses = Engine.recommend_batch([(engine, request) for request in requests])
    for request, response in zip(requests, responses, strict=True):
        actual, expected = (x.to_frame() for x in (response, engine.recommend(request)))
        assert actual.drop(columns="score").equals(expected.drop(columns="score"))


def test_an_invalid_request_is_refused_before_the_fit(recommender):
    engine = create_engine(recommender._data, lambda: pytest.fail("The model was requested."))
    with pytest.raises(InputError, match="Unknown catalogue column 'prize'"):
        engine.recommend(RecommendationRequest(options=ListOptions(where="prize<3")))
