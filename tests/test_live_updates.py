"""Items and events that are added to a fitted recommender."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from samples import FILMS, build_catalogue, build_table, get_merged_values

from dayzero import InputError, Recommender
from dayzero.data.event_logs import concatenate_logs
from dayzero.readers.schemas.interactions import read_ratings
from dayzero.recommending import updates
from dayzero.recommending.inputs import InputData
from dayzero.storage.serialization import compute_fingerprint

PRODUCTS = pd.DataFrame(
    {
        "SKU": [1, 2, 3],
        "Name": ["Felt Cap", "Wool Scarf", "Tin Mug"],
        "Brand": ["Acme", "Bolt", "Acme"],
        "Price": [10, 20, 30],
        "Colour": ["red", "", "blue"],
    }
)


def list_item_rows(recommender, *columns):
    table = recommender.recommend(k=99, show=columns).sort_values("title")
    return table[["item_id", "title", *columns]].to_numpy().tolist()


def test_a_row_changes_only_the_cells_that_it_gives():
    shop = Recommender(PRODUCTS, scorer="chance")
    shop.add_items([{"sku": 1, "price": 9.5}, {"sku": 3, "colour": "", "brand": "Bolt"}])
    shop.add_items(
        pd.DataFrame({"item_id": [4], "title": ["Clay Pot (2000)"], "creator": ["Kiln"]})
    )
    assert list_item_rows(shop, "Brand", "creator", "Colour") == [
        [4, "Clay Pot (2000)", "Kiln", "Kiln", ""],
        [1, "Felt Cap", "Acme", "Acme", "red"],
        [3, "Tin Mug", "Bolt", "Bolt", ""],
        [2, "Wool Scarf", "Bolt", "Bolt", ""],
    ]
    assert shop.recommend(where="price<10")["item_id"].tolist() == [1]
    shop.add_items([{"sku": "x-1", "name": "Odd One"}])
    assert set(shop.recommend()["item_id"]) == {"1", "2", "3", "4", "x-1"}


def test_a_new_copy_of_a_work_joins_its_group():
    library = Recommender(FILMS, scorer="chance")
    library.add_items([{"item_id": "copy", "title": "Alien (1979)"}])
    assert len(library.recommend(k=99)) == len(FILMS)
    assert "copy" not in set(library.recommend("id:f0", k=99)["item_id"])


def test_a_new_item_is_encoded_as_it_would_have_been_and_moves_no_other(tiny):
    recommender = Recommender(FILMS, scorer="index", model=tiny())
    before = recommender._fitted.index.vectors.copy()
    recommender.add_items(FILMS[3:4].assign(item_id="a copy"))
    after, original = recommender._fitted.index.vectors, recommender._data.catalogue.by_id["f3"]
    assert (after[:-1] == before).all()
    assert after[-1] == pytest.approx(before[original], abs=1e-3)
    unchanged = compute_fingerprint(recommender._fitted)
    recommender.add_items([{"item_id": "f3", "stock": 0}])
    assert compute_fingerprint(recommender._fitted) == unchanged


def test_a_removed_item_stays_out_until_it_is_added_again(ratings, tmp_path):
    recommender = Recommender(FILMS, ratings, scorer="ease")
    recommender.remove_items(["f0", "f1"])
    recommender.refit()
    recommender.save(tmp_path / "saved")
    recommender = Recommender.load(tmp_path / "saved")
    recommender.add_items([{"item_id": "f1"}])
    assert set(FILMS["item_id"]) - set(recommender.recommend(k=99)["item_id"]) == {"f0"}
    with pytest.raises(InputError, match="'f99' is not in the catalogue"):
        recommender.remove_items("f99")


def test_added_events_count_at_once_and_a_refit_equals_a_fit_on_them_all(ratings, tmp_path):
    early, late = (ratings[side(ratings["timestamp"], 800)] for side in (np.less, np.greater_equal))
    recommender = Recommender(FILMS, early, scorer="ease")
    histories = recommender.recommend(histories=ratings[ratings["user_id"] == "u3"])
    for part in np.array_split(np.arange(len(late)), 40):
        recommender.add_events(late.iloc[part])
    assert_frame_equal(recommender.recommend(user="u3"), histories)
    recommender.save(tmp_path / "saved")
    assert_frame_equal(Recommender.load(tmp_path / "saved").recommend(user="u3"), histories)
    recommender.refit()
    expected = Recommender(FILMS, ratings, scorer="ease").recommend(all_users=True)
    assert_frame_equal(recommender.recommend(all_users=True), expected, atol=1e-6)


def test_recent_events_change_only_the_history_of_their_user():
    log = build_table([("ann", "f0", 5, 1), ("bob", "f1", None, 2), ("cy", "f2", None, 3)])
    data = InputData.from_sources(FILMS, log, None, None, None)
    data = updates.append_events(data, build_table([("bob", "f3", 9)], "user_id item_id timestamp"))
    ann, bob, cy = data.get_histories(["ann", "bob", "cy"])
    assert [h.opinions.tolist() for h in (ann, bob, cy)] == [[1], [0, 1], [0]]
    assert bob.items.tolist() == [data.catalogue.by_id[item_id] for item_id in ("f1", "f3")]
    assert compute_fingerprint(data.get_histories(["bob"])) == compute_fingerprint([bob])
    assert data.merge_recent_logs().ratings.get_history("bob").opinions.tolist() == [0, 1]


def test_the_first_ratings_are_out_of_five():
    recommender = Recommender(FILMS, scorer="chance")
    recommender.add_events([("ann", "f0", 2), ("bob", "f0", 4)])
    repeated = recommender.recommend(user=["ann", "bob"], k=99, repeats=True)
    assert repeated.loc[repeated["item_id"] == "f0", "user_id"].tolist() == ["bob"]


def test_a_cart_extends_the_history_and_an_unknown_user_gets_the_cold_start_list(ratings):
    recommender = Recommender(FILMS, ratings, scorer="ease", settings={"values": "likes"})
    user_rows = ratings[ratings["user_id"] == "u3"]
    cart = sorted(set(FILMS["item_id"]) - set(user_rows["item_id"]))[0]
    combined = pd.concat([user_rows, build_table([("u3", cart, 5, 9999)])])
    assert_frame_equal(
        recommender.recommend(cart, user="u3"), recommender.recommend(histories=combined)
    )
    assert_frame_equal(recommender.recommend(user="you"), recommender.recommend())


_KINDS = {
    "user item": [()],
    "user item rating": [(1,), (5,), (None,)],
    "user item event": [("view",), ("purchase",), ("return",)],
    "user item quantity": [(1,), (3,), (-1,)],
}


@given(st.lists(st.sampled_from(list(_KINDS)), min_size=1, max_size=3))
def test_a_row_keeps_its_meaning_beside_rows_of_any_other_kind(kinds):
    logs = [
        read_ratings(
            build_table([(f"u{n}", f"f{i}", *cells) for i, cells in enumerate(_KINDS[kind])], kind),
            build_catalogue(),
        ).table
        for n, kind in enumerate(kinds)
    ]
    separate_opinions = {
        pair: opinion
        for log in logs
        for pair, opinion in get_merged_values(log, "opinions").items()
    }
    assert get_merged_values(concatenate_logs(logs), "opinions") == separate_opinions
