"""Floors on real catalogues for the default list steps. No pretrained model runs."""

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from dayzero import Recommender
from dayzero.data.sales_columns import find_sales_column
from dayzero.data.series import SeriesParser

OPTIONS = {"model": "none", "settings": {"encoder": "none"}, "columns": {"group": ""}}
DISCOUNTS = 1 / np.log2(2 + np.arange(10))


def read_table(path, **options):
    return pd.read_csv(path, dtype={"item_id": str, "user_id": str}, **options)


@pytest.fixture(scope="module")
def books(real_data):
    return read_table(real_data / "goodbooks/books.csv.gz").rename(columns={"book_id": "item_id"})


def test_one_like_seldom_takes_over_and_the_lists_stay_as_accurate(real_data):
    directory = real_data / "catalogues/online-retail"
    items, log = (read_table(directory / f"{name}.csv.gz") for name in ("items", "ratings"))
    items = items[:1800]  # Neighbouring ids are ranges of one product, which is what takes over.
    log = log[log["item_id"].isin(items["item_id"])].sample(frac=1, random_state=0)
    log = log[log.groupby("user_id").transform("size") >= 5][["user_id", "item_id"]]
    is_like = log.groupby("user_id").cumcount() < 3
    likes, targets = log[is_like].sort_values("user_id"), log[~is_like]
    ideal = DISCOUNTS.cumsum()[targets["user_id"].value_counts().sort_index().clip(upper=10) - 1]
    recommender, ids = Recommender(items, **OPTIONS), pd.Index(items["item_id"])
    vectors = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5)).fit_transform(items["title"])
    cosines = (vectors @ vectors.T).toarray()

    def measure_lists(**options):
        lists = recommender.recommend(histories=likes, **options).sort_values(["user_id", "rank"])
        liked, listed = (ids.get_indexer(table["item_id"]) for table in (likes, lists))
        nearest = cosines[liked.reshape(-1, 3, 1), listed.reshape(-1, 1, 10)].argmax(axis=1)
        counts = (nearest[:, None] == np.arange(3)[:, None]).sum(axis=2).max(axis=1)
        hits = lists.merge(targets, "left", indicator=True)["_merge"].eq("both").to_numpy()
        return (counts >= 9).mean(), (hits.reshape(-1, 10) @ DISCOUNTS / ideal).mean()

    plain_share, plain_ndcg = measure_lists(candidates=ids.tolist())
    share, ndcg = measure_lists()
    assert share < min(0.03, plain_share / 2)
    assert ndcg > 0.99 * plain_ndcg
    first = ids.get_indexer(recommender.recommend()["item_id"])
    assert np.triu(cosines[np.ix_(first, first)], 1).max() < 0.5


def test_a_cart_is_not_filled_with_other_colours(real_data):
    items = read_table(real_data / "catalogues/hm-fashion/items.csv.gz", nrows=600)
    recommender = Recommender(items, **OPTIONS)
    items["name"] = items["title"].str.rpartition(", ")[0]
    in_many_colours = items[items.groupby("name").transform("size") > 4].drop_duplicates("name")

    def count_colours(row, **options):
        result = recommender.recommend(f"id:{row.item_id}", scenario="cart", **options)
        return result["title"].str.startswith(f"{row.name}, ").sum()

    rows = list(in_many_colours[:15].itertuples())
    assert count_colours(rows[0], candidates=items["item_id"].tolist()) >= 4
    assert max(map(count_colours, rows)) <= 2


def test_volume_3_follows_volumes_1_and_2(books):
    books = books[:1500].astype({"item_id": str})
    volumes = books["title"].str.extract(r"\((?P<user_id>[^()#]+), #(?P<number>\d+)\)$")
    volumes = volumes.assign(item_id=books["item_id"]).dropna().astype({"number": int})
    numbers = volumes.groupby("user_id")["number"].agg(set)
    names = numbers.index[numbers.map({1, 2, 3, 4}.issubset)]
    histories = volumes[volumes["user_id"].isin(names) & volumes["number"].le(2)]
    lists = Recommender(books, **OPTIONS).recommend(histories=histories[["user_id", "item_id"]])
    offered = lists.merge(volumes).groupby("user_id")["number"].agg(set)
    assert len(names) > 20
    assert offered.to_dict() == {name: {3} for name in names}


@pytest.mark.parametrize(
    "name", ["amazon-beauty", "amazon-industrial", "amazon-office", "amazon-sports", "yelp"]
)
def test_a_shop_s_numbers_make_no_series(real_data, name):
    items = read_table(real_data / "catalogues" / name / "items.csv.gz", usecols=["title"]).dropna()
    table = items.reset_index().assign(creator="", year=None)
    series = SeriesParser(table, np.zeros(len(table), np.uint64)).table
    titles = table["title"][series.items if series else []]
    # These two courses on DVD are the only volumes among the shops' titles.
    expected = [f"insanity: the asylum volume {n}" for n in (1, 2) if name == "amazon-sports"]
    assert titles.str[:29].tolist() == expected


def test_the_count_of_ratings_is_suggested_for_goodbooks(books):
    assert find_sales_column(books) == "work_ratings_count"
