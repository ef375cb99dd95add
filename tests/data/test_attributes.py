"""Attributes, groups and the popularity column, through the API and the commands."""

import io
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from samples import FILMS, build_table

from dayzero import InputError, Recommender
from dayzero.readers.schemas.catalogues import read_catalogue

SHOP = """\
sku,Product Name,Brand,Category,Price,In stock,Colour,Added,Barcode,Size,score
1,Felt Cap,Acme,"Kitchen, Dining","12,50",yes,red|blue,2024-03-14 09:30,0012,38,1
2,Rope Belt,Oskel & Co,Belts,20,no,Red,2024-05-01,0013,M,2
3,Tin Mug,,"Kitchen, Dining",n/a,yes,,2023-12-31,0014,40,3
"""


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    (path := tmp_path_factory.mktemp("shop") / "shop.csv").write_text(SHOP)
    return Recommender(path, scorer="chance")


@pytest.mark.parametrize(
    ("where", "ids"),
    [
        ("price<20", "1"),
        ("PRICE <= 20", "12"),
        ("price=12.5,20", "12"),
        ("price!=20", "13"),
        ("price=", "3"),
        ("colour=red", "12"),
        ("colour=green, Blue", "1"),
        ("brand!=Acme", "23"),
        ("creator='oskel & co'", "2"),
        ("category=Kitchen, Dining", "13"),
        ("in_stock=true", "13"),
        ("added=2024-03-14", "1"),
        ("added>2024-03-14", "2"),
        ("barcode=0013", "2"),
        ("size=M", "2"),
        ("size>38", "3"),
        (["colour=red", "price>15"], "2"),
        ("colour=__import__('os').abort()", ""),
    ],
)
def test_conditions(shop, where, ids):
    assert sorted(shop.recommend(where=where)["item_id"]) == list(ids)


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("prise<20", "Did you mean 'Price'"),
        ("price", "is not a condition"),
        ("price<20 or 1==1", "which is not a number"),
        ("colour>red", "takes only = and !="),
        ("added<7", "not a date"),
    ],
)
def test_a_bad_condition_is_refused(shop, where, message):
    with pytest.raises(InputError, match=message):
        shop.recommend(where=where)


@given(st.text("price<>=!,'\" 2(*\\", max_size=12))
def test_any_text_is_a_condition_or_one_message(shop, text):
    try:
        item_ids = shop.recommend(where=f"price{text}")["item_id"].tolist()
        assert sorted(item_ids) == sorted(set(item_ids) & {"1", "2", "3"})
    except InputError as error:
        assert "price" in str(error).lower()


def test_shown_columns_are_typed_and_saved(shop, tmp_path):
    column_names = ["price", "In stock", "added", "barcode", "score", "title"]
    table = shop.recommend(show=column_names).sort_values("item_id")
    assert list(table)[6:] == ["Price", "In stock", "Added", "Barcode", "item_score"]
    assert table.iloc[0, 6:].tolist() == [12.5, True, pd.Timestamp("2024-03-14 09:30"), "0012", 1]
    shop.save(tmp_path / "shop.zip")
    loaded = Recommender.load(tmp_path / "shop.zip")
    assert_frame_equal(loaded.recommend(show=column_names), shop.recommend(show=column_names))


def test_the_command_filters_shows_and_repeats(dayzero, files):
    (files / "shop.csv").write_text(SHOP)
    arguments = ("recommend", "1", "--catalogue", "shop.csv", "--scorer", "chance", "--where")
    arguments += ("colour=red", "--show", "price", "--show", "added", "--format")
    result = dayzero(*arguments, "json")
    assert [(row["Price"], row["Added"][:10]) for row in json.loads(result.stdout)] == [
        (20, "2024-05-01")
    ]
    assert "Brand as creator, Category as genres; kept as attributes Price" in result.stderr
    again = pd.read_csv(io.StringIO(dayzero(*arguments, "csv", "--repeats").stdout))
    assert set(again["title"]) == {"Felt Cap", "Rope Belt"}


@pytest.mark.parametrize("scorer", ["auto", "rm2", "ease", "likelihood"])
def test_a_list_has_one_of_a_group_and_none_of_the_historys(scorer, ratings, tiny):
    options = {"scorer": scorer} | ({"model": tiny()} if scorer in ("auto", "likelihood") else {})
    grouped = FILMS.assign(group=[f"g{n // 8}" if n < 16 else "" for n in range(24)])
    full_list = Recommender(FILMS, ratings, **options).recommend("Alien", k=24)
    full_list = full_list.merge(grouped[["item_id", "group"]]).query("group != 'g0'")
    expected = full_list[(full_list["group"] == "") | ~full_list["group"].duplicated()]["item_id"][
        :3
    ]
    table = Recommender(grouped, ratings, **options).recommend("Alien", k=3)
    assert (table["item_id"].tolist(), table["rank"].tolist()) == (expected.tolist(), [1, 2, 3])


def test_copies_of_a_book_are_one_work_by_default():
    rows = [(1, "Emma", "Austen"), (2, "Emma", "Austen"), (3, "Emma", "Other"), (4, "Kim", "")]
    books = build_table([*rows, (5, "KIM", "")], "id title author")

    def list_item_ids(request, **options):
        return sorted(
            Recommender(books, scorer="chance", **options).recommend(**request)["item_id"]
        )

    assert list_item_ids({"titles": "Emma by Austen", "exclude": "Kim"}) == [3]
    for request in ({}, {"titles": [1], "repeats": True}):
        assert [{1: 2, 4: 5}.get(item_id, item_id) for item_id in list_item_ids(request)] == [
            2,
            3,
            5,
        ]
    assert list_item_ids({"titles": [1]}, columns={"group": ""}) == [2, 3, 4, 5]


def test_repeats_bring_back_no_dislike(ratings):
    table = Recommender(FILMS, ratings, scorer="ease").recommend(user="u1", k=99, repeats=True)
    disliked = ratings.query("user_id == 'u1' and rating < 2.5")["item_id"]
    assert set(table["item_id"]) == set(FILMS["item_id"]) - set(disliked)


def test_the_owners_popularity_is_read_only_on_request(tiny):
    sales = 3.0 ** np.random.default_rng(0).permutation(24)
    items, columns = FILMS.assign(popularity=sales), {"popularity": "popularity"}
    best = items.nlargest(5, "popularity")["item_id"].tolist()
    assert_frame_equal(*(Recommender(i, model=tiny()).recommend() for i in (items, FILMS)))
    assert (
        len(
            set(Recommender(items, model=tiny(), columns=columns).recommend(k=5)["item_id"])
            - set(best)
        )
        <= 1
    )
    assert (
        Recommender(items, scorer="popularity", columns=columns).recommend(k=5)["item_id"].tolist()
        == best
    )


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pl.LazyFrame, dict, "records"])
def test_results_join_back_onto_the_callers_ids(kind, tmp_path):
    items = {"item_id": [10, 9, 2**53 + 1], "title": ["Cap", "Belt", "Mug"]}
    log = {"user_id": [7, 7, 8], "item_id": [10, 9, 9]}
    sources = [
        pd.DataFrame(t).to_dict("records") if kind == "records" else kind(t) for t in (items, log)
    ]
    Recommender(*sources, scorer="popularity").save(tmp_path / "saved")
    for recommender in (
        Recommender(*sources, scorer="popularity"),
        Recommender.load(tmp_path / "saved"),
    ):
        table = recommender.recommend(all_users=True).merge(pd.DataFrame(items), on="item_id")
        assert table[["user_id", "title_y"]].values.tolist() == [[7, "Mug"], [8, "Cap"], [8, "Mug"]]
        assert recommender.recommend([9], candidates=[9, 10])["item_id"].tolist() == [10]


def test_plain_lists_are_tables():
    recommender = Recommender(
        ["Cap", "Belt", "Mug"], [("a", "Belt"), ("b", "Belt")], scorer="popularity"
    )
    assert recommender.recommend(candidates=["Mug", "Belt"])["item_id"].tolist() == ["Belt", "Mug"]
    with pytest.raises(InputError, match="must be a path, a DataFrame or a list"):
        Recommender(7)


def test_a_stored_catalogue_reads_as_itself(shop):
    table = shop._data.catalogue.table.drop(columns=["genres", "Category", "sku"])
    assert_frame_equal(read_catalogue(table).table[table.columns], table)
