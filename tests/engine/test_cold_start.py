"""Search, starters and item vectors."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import FILMS, build_table

from dayzero import InputError, Recommender
from dayzero.engine import starters

NO_MODELS = {"model": "none", "settings": {"encoder": "none"}}
SHOP = pd.DataFrame(
    [
        (1, "Steel trowel and pruning shears", "Ann Oak", 18),
        (2, "Tulip bulbs, 20 pack", "Ann Oak", 6),
        (3, "Wireless gaming mouse", "Bo Byte", 40),
        (4, "Mechanical keyboard", "Bo Byte", 70),
        (5, "Cast iron frying pan", "Cy Cook", 30),
        (6, "Chef's knife", "Cy Cook", 25),
    ],
    columns=["item_id", "title", "creator", "price"],
)


@pytest.mark.real_model
def test_search_matches_by_meaning_and_takes_filters(tmp_path):
    Recommender(SHOP, model="none").save(tmp_path / "shop.zip")
    shop = Recommender.load(tmp_path / "shop.zip")
    assert shop.search("a gift for a gardener")["item_id"][0] == 2
    assert set(shop.search("something to cook with", 2)["item_id"]) == {5, 6}
    assert set(shop.search("computer accessories", 2)["item_id"]) == {3, 4}
    cheap = shop.search("a gift for a gardener", where="price<10", show="price")
    assert cheap[["item_id", "price"]].to_numpy().tolist() == [[2, 6]]


def test_search_finds_a_creator_among_other_words():
    results = Recommender(SHOP, **NO_MODELS).search("anything by cy cook, please", 2)
    assert set(results["item_id"]) == {5, 6}


@pytest.mark.parametrize("text", ["", " ?! ", "word " * 500, None])
def test_a_search_for_nothing_is_refused_before_any_fit(text):
    with pytest.raises(InputError, match="Search for some words"):
        Recommender(SHOP, model="nobody/nothing", lazy=True).search(text)


def test_a_scorer_with_no_index_is_refused(ratings):
    ease = Recommender(FILMS, ratings, scorer="ease")
    for operation in (lambda: ease.search("space"), ease.item_vectors):
        with pytest.raises(InputError, match="needs the item index"):
            operation()


@given(st.integers(0, 1000))
def test_each_starter_explains_most_of_the_residual_variance(seed):
    factors = np.random.default_rng(seed).normal(size=(7, 4))
    covariance, selected = factors @ factors.T, []

    def compute_variances(items):
        noisy = covariance[np.ix_(items, items)] + 0.1 * np.eye(len(items))
        return np.diag(
            covariance - covariance[:, items] @ np.linalg.solve(noisy, covariance[items])
        )

    for best in starters._select_greedily(covariance, 0.1, 3):
        others = [item for item in range(7) if item not in selected]
        before = compute_variances(selected)
        gains = [np.delete(before - compute_variances([*selected, x]), x).sum() for x in others]
        assert best == others[np.argmax(gains)]
        selected.append(best)


def test_starters_skip_what_everyone_likes_and_cover_each_cluster_once():
    rows = [(f"u{u}", f"f{i}", 5) for u in range(120) for i in (0, *[(1, 2, 3), ()][u % 2])]
    rows += [(f"u{u}", f"f{i}", 5) for u in range(120) if u // 2 % 2 for i in (4, 5, 6)]
    selected = Recommender(FILMS, build_table(rows), scorer="popularity").starters(2)["item_id"]
    assert sorted((int(item[1:]) + 2) // 3 for item in selected) == [1, 2]


def test_without_ratings_starters_span_the_catalogue_within_the_filters():
    shop = Recommender(SHOP, **NO_MODELS)
    assert shop.starters(3, show="creator")["creator"].nunique() == 3
    assert set(shop.starters(where="price>26")["item_id"]) == {3, 4, 5}
    assert shop.starters(where="price>100").empty


def test_item_vectors_are_unit_rows_under_the_callers_ids(tiny):
    vectors = Recommender(SHOP, model=tiny(), settings={"encoder": tiny("bert")}).item_vectors()
    assert vectors.index.tolist() == SHOP["item_id"].tolist()
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-5)


def test_the_search_and_starters_commands(dayzero):
    options = ("--catalogue", "films.csv", "--model", "none", "--set", "encoder=none")
    rows = json.loads(dayzero("search", "toy", "story", *options, "--format", "json").stdout)
    assert [row["title"] for row in rows[:2]] == ["Toy Story", "Toy Story 2"]
    selected = dayzero("starters", "-k", 3, "--genre", "Horror", *options, "--format", "csv")
    items = pd.read_csv(io.StringIO(selected.stdout)).merge(FILMS, on="item_id")
    assert items["rank"].tolist() == [1, 2, 3]
    assert items["genres"].str.contains("Horror").all()
