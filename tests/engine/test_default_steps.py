"""Which requests get the series and coverage steps, through the API and the commands."""

import pandas as pd
import pytest

from dayzero import Recommender
from dayzero.engine.request import RecommendationRequest
from dayzero.recommending.engine_inputs import create_engine

NO_MODELS = {"model": "none", "settings": {"encoder": "none"}}
COLOURS = ["Red", "Blue", "Green", "Black", "Pink", "White", "Grey", "Navy", "Yellow", "Brown"]
NOUNS = "necklace lantern cushion mirror blanket hammock kettle basket umbrella whistle doormat"
TITLES = {
    **{f"tides{n}": f"Salt Tide {'wxyzuv'[n - 1]} (Salt Tides, #{n})" for n in range(1, 7)},
    **{f"cap{n}": f"Felt Cap, {colour}" for n, colour in enumerate(COLOURS)},
    **{f"tile{n}": f"Number Tile Vintage Font {n}" for n in range(14)},
    **{noun: noun.title() for noun in NOUNS.split()},
}
ITEMS = pd.DataFrame({"item_id": list(TITLES), "title": list(TITLES.values())})
EVENTS = pd.DataFrame({"user_id": ["ida", "ida", "bo"], "item_id": ["tides1", "tides2", "kettle"]})


@pytest.fixture(scope="module")
def recommender():
    return Recommender(ITEMS, EVENTS, scorer="index", **NO_MODELS)


def select_ids(result, prefix):
    return [item_id for item_id in result["item_id"] if item_id.startswith(prefix)]


def test_a_reader_gets_the_next_volume_and_no_later_one(recommender):
    for result in (
        recommender.recommend(["tides1", "tides2"]),
        recommender.recommend(user="ida"),
        recommender.similar(["tides1", "tides2"]),
        recommender.recommend("tides1", user="ida", scenario="cart"),
    ):
        assert select_ids(result, "tides") == ["tides3"]
        assert len(result) == 10
    assert select_ids(recommender.recommend(user="ida", exclude="tides3"), "tides") == []


def test_a_new_reader_gets_the_first_available_volume(recommender):
    result = recommender.recommend(user="bo", k=len(ITEMS) - 6, exclude="tides1")
    assert select_ids(result, "tides") == ["tides2"]


def test_search_and_candidates_find_any_volume(recommender):
    assert len(select_ids(recommender.search("salt tides"), "tides")) == 6
    result = recommender.recommend(user="ida", candidates=["tides5", "kettle"])
    assert result["item_id"].tolist() == ["tides5", "kettle"]


def test_another_scorer_s_lists_are_its_ranking():
    result = Recommender(ITEMS, scorer="tfidf").recommend(["tides1", "tides2"], 4)
    assert len(select_ids(result, "tides")) == 4


def test_a_cart_s_item_comes_in_two_other_colours_at_most(recommender):
    for result in (
        recommender.recommend("cap0"),
        recommender.recommend("cap0", user="bo"),
        recommender.recommend(["cap0", "kettle"], scenario="cart"),
        recommender.similar(["cap0", "kettle"]),
    ):
        assert len(select_ids(result, "cap")) == 2


def test_a_viewed_item_counts_as_a_cart(recommender):
    events = [{"user_id": "al", "item_id": "cap0", "event": "view", "timestamp": 1_700_000_000}]
    assert len(select_ids(recommender.recommend(histories=events), "cap")) == 2


def test_one_like_does_not_take_over(recommender):
    likes = ["tile0", "necklace", "kettle"]
    plain = recommender.recommend(likes, candidates=list(TITLES))
    assert len(select_ids(plain, "tile")) == 10
    assert len(select_ids(recommender.recommend(likes), "tile")) == 7


def test_a_user_with_no_history_gets_no_near_duplicates(recommender):
    result = recommender.recommend()
    assert all(len(select_ids(result, prefix)) <= 1 for prefix in ("tile", "cap", "tides"))


@pytest.mark.parametrize("likes", [[], ["cap0"], ["tides1", "tile0", "cap0"]])
def test_pages_add_up_to_a_list_of_every_item(recommender, likes):
    whole = recommender.recommend(likes, 100)
    pages = [recommender.recommend(likes, 9, offset=offset) for offset in range(0, len(whole), 9)]
    pd.testing.assert_frame_equal(pd.concat(pages, ignore_index=True), whole)
    assert sorted([*whole["item_id"], *likes]) == sorted(TITLES)
    assert whole["score"].is_monotonic_decreasing


@pytest.mark.parametrize(
    ("options", "is_advised"),
    [
        ({}, True),
        ({"ratings": EVENTS}, False),
        ({"columns": {"popularity": "Units sold"}}, False),
        ({"columns": {"popularity": ""}}, False),
        ({"scorer": "tfidf"}, False),
    ],
)
def test_unused_sales_figures_are_named(options, is_advised, caplog):
    recommender = Recommender(ITEMS.assign(**{"Units sold": ITEMS.index}), lazy=True, **options)
    assert ("--column 'popularity=Units sold'" in caplog.text) == is_advised
    assert not (is_advised and recommender._data.catalogue.popularity is not None)


def test_the_command_gives_the_advice_and_the_next_volume(dayzero):
    ITEMS.assign(loans=ITEMS.index).to_csv("items.csv", index=False)
    arguments = ["--catalogue", "items.csv", "--model", "none", "--set", "encoder=none"]
    result = dayzero("recommend", "tides1", *arguments, "--format", "csv")
    assert "--column popularity=loans" in result.stderr
    assert result.stdout.count("Salt Tides") == result.stdout.count("#2)") == 1


def test_a_batch_gives_each_request_its_own_list(recommender):
    engine = create_engine(recommender._data, lambda: recommender._fitted)
    requests = [
        RecommendationRequest(list_type=list_type, user_ids=user_ids, likes=likes)
        for list_type in ("recommend", "similar")
        for user_ids in (None, ["ida"], ["bo"])
        for likes in (["tides1"], ["cap0"], ["tile0", "cap0"])
    ]
    responses = engine.recommend_batch([(engine, request) for request in requests])
    for request, response in zip(requests, responses, strict=True):
        assert response.lists.item.tolist() == engine.recommend(request).lists.item.tolist()
