"""What every scorer must do, through the public API."""

import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from samples import FILMS, build_table

from dayzero import InputError, Recommender
from dayzero.recommending.shared_state import State
from dayzero.runtime import workers
from dayzero.scorers.registry import SCORERS, load_scorer_class
from dayzero.storage.serialization import compute_fingerprint


@pytest.fixture(params=SCORERS)
def name(request):
    return request.param


@pytest.fixture
def build_recommender(name, tiny, ratings):
    options = {"scorer": name}
    if "model" in load_scorer_class(name).model_fields:
        options["model"] = tiny("bert" if name == "nextsentence" else "gpt2")
    if "encoder" in load_scorer_class(name).model_fields:
        options["settings"] = {"encoder": tiny("bert")}
    return lambda films=FILMS, table=ratings: Recommender(films, table, **options)


def test_the_table_is_ranked_and_complete(build_recommender):
    table = build_recommender().recommend(["Alien", "Heat"], k=100)
    assert list(table) == ["user_id", "rank", "item_id", "title", "year", "score"]
    assert table["rank"].tolist() == list(range(1, len(FILMS) - 1))
    assert set(table["item_id"]) == set(FILMS["item_id"]) - {"f0", "f8"}
    assert table["score"].is_monotonic_decreasing
    assert np.isfinite(table["score"]).all()


def test_seen_items_are_excluded_whatever_their_rating(build_recommender, ratings):
    table = build_recommender().recommend(all_users=True, k=4)
    assert (table.groupby("user_id").size() == 4).all()
    assert table["user_id"].nunique() == 60
    assert table.merge(ratings, on=["user_id", "item_id"]).empty


def test_filters_apply_before_the_top_k(build_recommender):
    seen, first_ten = ["Alien", "Aliens", "The Matrix", "Inception"], FILMS[:10]
    table = build_recommender().recommend(
        seen, k=5, candidates=first_ten[["item_id"]], exclude="Heat"
    )
    assert set(table["item_id"]) == {"f4", "f5", "f6", "f7", "f9"}


def test_scores_do_not_depend_on_the_batch(build_recommender):
    recommender = build_recommender()
    histories = build_table([("a", "f0"), ("b", "f14"), ("a", "f2"), ("b", "f16"), ("c", "f5")])
    batched = recommender.recommend(histories=histories).query("user_id == 'a'")
    single = recommender.recommend(["Alien", "The Matrix"]).assign(user_id="a")
    assert_frame_equal(batched, single, atol=1e-3)


def test_lists_do_not_depend_on_row_order(build_recommender, ratings):
    shuffled = build_recommender(
        FILMS.sample(frac=1, random_state=1), ratings.sample(frac=1, random_state=2)
    )
    users = ["u1", "u2"]
    assert_frame_equal(shuffled.recommend(user=users), build_recommender().recommend(user=users))


def test_unrated_items_and_empty_histories_give_finite_scores(build_recommender):
    new_items = pd.DataFrame({"item_id": ["n1", "n2"], "title": ["Brand New", "Newer Still"]})
    recommender = build_recommender(pd.concat([FILMS, new_items]))
    for titles in ([], ["Brand New"]):
        table = recommender.recommend(titles, k=100)
        assert sorted(table["item_id"]) == sorted([*FILMS["item_id"], *["n1", "n2"][len(titles) :]])
        assert np.isfinite(table["score"]).all()


def test_four_users_and_six_items_are_enough(build_recommender):
    rows = [(f"u{u}", f"f{i}", 3 + (u + i) % 3) for u in range(4) for i in range(6) if (u + i) % 4]
    table = build_recommender(FILMS[:6], build_table(rows)).recommend("Alien")
    assert sorted(table["item_id"]) == ["f1", "f2", "f3", "f4", "f5"]
    assert np.isfinite(table["score"]).all()


def test_clicks_need_no_ratings(build_recommender, ratings):
    clicks = ratings[["user_id", "item_id"]]
    table = build_recommender(table=clicks).recommend(user="u3", k=100)
    seen = set(clicks.query("user_id == 'u3'")["item_id"])
    assert sorted(table["item_id"]) == sorted(set(FILMS["item_id"]) - seen)
    assert np.isfinite(table["score"]).all()


def test_a_loaded_recommender_returns_the_same_lists(build_recommender, tmp_path):
    recommender = build_recommender()
    recommender.save(tmp_path / "saved.zip")
    loaded = Recommender.load(tmp_path / "saved.zip")
    assert_frame_equal(loaded.recommend(user="u5"), recommender.recommend(user="u5"))
    assert_frame_equal(loaded.similar("Up"), recommender.similar("Up"))
    members = zipfile.ZipFile(tmp_path / "saved.zip").namelist()
    assert {member.rpartition(".")[2] for member in members} <= {"json", "parquet", "npy"}


def test_ratings_are_used_only_as_declared(build_recommender, name):
    use = load_scorer_class(name).use_of_ratings
    if use == "needs":
        with pytest.raises(InputError, match="learns from ratings"):
            build_recommender(table=None)
    else:
        is_unchanged = (
            build_recommender(table=None)
            .recommend("Up")
            .equals(build_recommender().recommend("Up"))
        )
        assert is_unchanged == (use == "none")


@pytest.mark.parametrize("scorer_name", ["auto", "rm2", "ease", "bpr", "puresvd", "svd", "svdpp"])
def test_a_new_user_gets_items_from_their_cluster(scorer_name, ratings, tiny):
    settings = {
        "rm2": {"neighbours": 15},
        "ease": {"l2": 50, "values": "likes"},
        "auto": {"model": tiny()},
    }
    settings |= {"puresvd": {"factors": 2}, "svd": {"epochs": 200}, "svdpp": {"epochs": 200}}
    recommender = Recommender(
        FILMS, ratings, scorer=scorer_name, settings=settings.get(scorer_name)
    )
    for cluster in (range(12), range(12, 24)):
        rows = [("new", f"f{i}", 5) for i in cluster[:5]] + [
            ("new", f"f{(cluster[0] + 12) % 24}", 1)
        ]
        table = recommender.recommend(histories=build_table(rows), k=5)
        assert table["item_id"].isin([f"f{i}" for i in cluster]).sum() >= 4


def test_a_scorer_that_has_been_used_can_be_sent_to_a_worker(build_recommender):
    recommender = build_recommender()
    expected = recommender.recommend(user="u1")
    header, *arrays = workers._pack_job(recommender._fitted)
    unpacked = pickle.loads(header.data, buffers=arrays)
    recommender._state.update_state(lambda state: State.from_fitted(state.data, unpacked))
    assert_frame_equal(recommender.recommend(user="u1"), expected)


def test_scoring_changes_neither_the_model_nor_the_cache(build_recommender, tmp_path, monkeypatch):
    recommender = build_recommender()
    monkeypatch.setenv("DAYZERO_CACHE", str(tmp_path))
    before = compute_fingerprint(recommender._fitted)
    recommender.recommend(["Alien", "Heat"], explain=True)
    assert compute_fingerprint(recommender._fitted) == before
    assert not any(tmp_path.iterdir())


def test_added_items_can_be_recommended_and_liked_with_no_refit(
    build_recommender, monkeypatch, tmp_path
):
    recommender = build_recommender()
    monkeypatch.setattr(type(recommender._scorer), "fit", None)
    for item_id, title in (("a", "Solaris"), ("z", "Stalker")):
        recommender.add_items([{"item_id": item_id, "title": title}])
    recommender.add_events([("u1", "a", 5)])
    for table in (recommender.recommend("Solaris", k=99), recommender.recommend(user="u1", k=99)):
        assert set(table["item_id"]) & {"a", "z"} == {"z"}
        assert np.isfinite(table["score"]).all()
    similar = recommender.similar(["Stalker", "Up"], k=99)
    assert sorted(similar["title"]) == sorted(recommender.recommend(["Stalker", "Up"], 99)["title"])
    assert set(similar["item_id"]) & {"a", "z"} == {"a"}
    recommender.save(tmp_path / "saved.zip")
    assert_frame_equal(Recommender.load(tmp_path / "saved.zip").recommend(user="u1", k=99), table)
