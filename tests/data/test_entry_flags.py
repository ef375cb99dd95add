"""Which events exclude an item, and which are purchases."""

import pytest
from samples import FILMS, build_catalogue, build_ratings, build_table

from dayzero import Recommender
from dayzero.data.ratings import History

# The events of one user with one item, whether it is then excluded, and whether it is a purchase.
CASES = [
    ("view", False, False),
    ("click view view", False, False),
    ("add_to_cart", False, False),
    ("view add_to_cart remove_from_cart", False, False),
    ("remove_from_cart", False, False),
    ("wishlist", False, False),
    ("play", False, False),
    ("like unlike", False, False),
    ("like view", True, False),
    ("dislike view", True, False),
    ("purchase", True, True),
    ("view purchase view", True, True),
    ("purchase remove_from_cart", True, True),
    ("purchase return", True, False),
    ("loan", True, True),
    ("checkout", True, True),
    ("view 3", True, False),
    ("purchase 5", True, True),
    ("purchase 2", True, False),
]


def build_events(names):
    return [
        {"user_id": "ann", "item_id": "f0", "timestamp": 10 + index}
        | ({"rating": float(name)} if name.isdigit() else {"event": name})
        for index, name in enumerate(names.split())
    ]


@pytest.mark.parametrize(("names", "is_excluded", "is_purchase"), CASES)
def test_only_a_purchase_a_rating_or_a_dislike_excludes_an_item(names, is_excluded, is_purchase):
    earlier = [{"user_id": "ann", "item_id": "f1", "event": "purchase", "timestamp": 1}]
    live = Recommender(FILMS, earlier, scorer="popularity")
    for event in build_events(names):
        live.add_events([event])
    refitted = Recommender(FILMS, earlier, scorer="popularity")
    for event in build_events(names):
        refitted.add_events([event])
    refitted.refit()
    for recommender in (live, refitted):
        listed = set(recommender.recommend(user="ann", k=30)["item_id"])
        assert set(FILMS["item_id"]) - listed == ({"f0", "f1"} if is_excluded else {"f1"})
        (history,) = recommender._data.get_histories(["ann"])
        assert (0 in history.purchases) == is_purchase


@pytest.mark.parametrize(
    ("name", "weight", "is_excluded"),
    [
        ("view", 9, False),
        ("purchase", 0.5, True),
        ("watch", 5, True),
        ("sample", 2, False),
        ("sample", 4, True),
        ("skip", -1, True),
    ],
)
def test_a_weight_decides_only_where_the_name_does_not(name, weight, is_excluded):
    recommender = Recommender(FILMS, build_events(name), scorer="chance", events={name: weight})
    assert ("f0" not in set(recommender.recommend(user="ann", k=30)["item_id"])) == is_excluded


def test_a_viewed_best_seller_leads_the_list():
    rows = [("ann", "f0", "view", 1), ("ann", "f2", "purchase", 9), ("bob", "f0", "purchase", 9)]
    log = build_table(rows, "user_id item_id event timestamp")
    assert Recommender(FILMS, log, scorer="popularity").recommend(user="ann")["item_id"][0] == "f0"


def test_rows_with_no_type_exclude_and_only_unrated_logs_hold_purchases():
    plain = build_ratings(build_table([("a", "f0")], "user_id item_id"), build_catalogue())
    rated = build_ratings(build_table([("a", "f0", 5), ("a", "f1", None)]), build_catalogue())
    assert plain.is_purchased.tolist() == [True]
    assert rated.is_purchased.tolist() == [False, False]
    assert sorted(rated.get_history("a").barred(False)) == [0, 1]
    assert not len(History.of([0]).purchases)


def test_repeats_bring_back_purchases_but_not_the_items_of_the_request():
    rows = [("a", "f0", "purchase"), ("a", "f1", "purchase"), ("a", "f2", "remove_from_cart")]
    rows += [("a", "f3", "return"), ("a", "f4", "view")]
    recommender = Recommender(FILMS, build_table(rows, "user_id item_id event"), scorer="chance")
    listed = recommender.recommend(["f1", "f4"], user="a", k=30, repeats=True)["item_id"]
    assert set(FILMS["item_id"]) - set(listed) == {"f1", "f3", "f4"}
