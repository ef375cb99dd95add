import io
import json
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from models import compute_reference_likelihoods
from samples import FILMS, build_catalogue, build_table

from dayzero import InputError, Recommender
from dayzero.scorers.likelihood.completion import parse_title_list

FORMAT_1_PATH = Path(__file__).parent / "fixtures/auto-v1.zip"


@pytest.fixture(scope="module")
def ease(ratings):
    return Recommender(FILMS, ratings, scorer="ease", settings={"l2": 100})


def test_only_likes_go_into_the_prompt_in_the_order_given(tiny):
    histories = build_table([("a", "f8", 5), ("a", "f0", 1), ("a", "f12", 4)])
    table = Recommender(FILMS, scorer="likelihood", model=tiny(), kind="books").recommend(
        histories=histories
    )
    expected = compute_reference_likelihoods(
        tiny(), "Books like Heat, Up,", [f" {title}," for title in table["title"]]
    )
    assert table["score"].tolist() == pytest.approx(expected, abs=1e-3)


def test_histories_are_read_on_the_scale_of_the_ratings(ratings):
    recommender = Recommender(FILMS, ratings.assign(rating=ratings["rating"] * 2), scorer="bpr")
    table = recommender.recommend(histories=build_table([("a", "f0", 4)]), explain=True)
    assert (table["because"] == "").all()  # 4 of 10 is no like


def test_genres_and_years_filter(ease):
    assert set(ease.recommend("Up", genre="horror", years=(1979, 1982))["title"]) == {
        "Alien",
        "The Thing",
        "The Shining",
    }
    assert set(ease.recommend("Up", years=(2011, None))["title"]) == {"It", "Her"}
    assert ease.recommend("Up", years=(1800, 1801), explain=True).empty


def test_each_user_gets_their_own_candidates(ease):
    histories = build_table([("a", "f0"), ("b", "f1"), ("c", "f1")])
    candidates = build_table([("a", "f0"), ("a", "f5"), ("a", "f5"), ("b", "f6"), ("z", "f7")])
    table = ease.recommend(histories=histories, candidates=candidates)
    assert table[["user_id", "item_id"]].values.tolist() == [["a", "f5"], ["b", "f6"]]


def test_explanations_name_the_title_whose_removal_lowers_the_score_most(ease):
    likes = ["Alien", "Up", "Heat", "Her"]
    table = ease.recommend(likes, k=6, explain=True)
    ablated_scores = {
        removed: ease.recommend([t for t in likes if t != removed], k=24).set_index("item_id")[
            "score"
        ]
        for removed in likes
    }
    for row in table.itertuples():
        assert row.because.split("; ")[0] == min(
            likes, key=lambda t: ablated_scores[t][row.item_id]
        )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"titles": "Incepshun"}, r"'Incepshun'.*Nearest: Inception \(2010\)"),
        ({"titles": "Up", "all_users": True}, "one of these at a time"),
        ({"titles": "Up", "dislikes": "Up"}, "both liked and disliked"),
        ({"genre": "Horor"}, "Did you mean 'horror'"),
        ({"k": 0}, "k must be"),
        ({"candidates": build_table([("f99",)], "item_id")}, "row 1: item_id 'f99' is not in the"),
    ],
)
def test_invalid_requests_are_refused(ease, arguments, message):
    with pytest.raises(InputError, match=message):
        ease.recommend(**arguments)


def test_damaged_foreign_and_newer_files_do_not_load(ease, tmp_path):
    path = tmp_path / "saved"
    ease.save(path)
    manifest = json.loads(zipfile.ZipFile(path).read("manifest.json"))
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="cannot be read"):
        Recommender.load(path)
    for change, message in (({"format": "x"}, "not a saved"), ({"format_version": 99}, "upgrade")):
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("manifest.json", json.dumps(manifest | change))
        with pytest.raises(InputError, match=message):
            Recommender.load(path)


def test_generated_text_is_split_into_titles():
    text = " The Good, the Bad and the Ugly, Zork, and Heat. Up, Her"
    matches = [(name, bool(items)) for name, items in parse_title_list(text, build_catalogue())]
    assert matches == [("The Good, the Bad and the Ugly", True), ("Zork", False), ("Heat", True)]


@pytest.mark.parametrize(
    ("text", "titles"),
    [
        (" The Matrix are all about, well, Heat", ["The Matrix"]),
        (" Up, and Toy Story 2 have been", ["Up", "Toy Story 2"]),
        (" The Matrix Reloaded is", []),
        (" Up in the Air is", []),
        (" it is a film", []),
    ],
)
def test_a_title_before_more_words_is_found(text, titles):
    assert [name for name, items in parse_title_list(text, build_catalogue()) if items] == titles


@pytest.mark.parametrize(
    "path", sorted((Path(__file__).parent / "fixtures").glob("auto-*.zip")), ids=lambda p: p.name
)
def test_files_of_every_released_format_open_whole_without_their_model(path):
    recommender = Recommender.load(path)
    assert recommender.recommend(all_users=True)["user_id"].nunique() == 60
    table = recommender.recommend(["Alien", "Heat", "The Thing"], k=5)
    assert table["item_id"].isin([f"f{n}" for n in range(12)]).all()


def test_a_title_outside_the_catalogue_is_text_only_on_request(tiny, ease):
    recommender = Recommender(FILMS, scorer="likelihood", model=tiny())
    with pytest.raises(InputError, match="No title 'Solaris'"):
        recommender.recommend(["Solaris", "Up"])
    table = recommender.recommend(["Solaris", "Up"], k=99, as_text=True)
    expected = compute_reference_likelihoods(
        tiny(), "Movies like Solaris, Up,", [f" {t}," for t in table["title"]]
    )
    assert table["score"].tolist() == pytest.approx(expected, abs=1e-3)
    assert set(table["item_id"]) == set(FILMS["item_id"]) - {"f12"}
    indexed = Recommender(FILMS, model=tiny())
    first, second = (indexed.recommend(t, 99, as_text=True) for t in ("Solaris (1972)", "Shrek"))
    assert len(first) == len(FILMS)
    assert first["item_id"].tolist() != second["item_id"].tolist()
    with pytest.raises(InputError, match="has no language model"):
        ease.recommend("Solaris", as_text=True)


def copy_archive(source, target, changes):
    """Copy an archive with `changes` to its members, where None removes one."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name, content in ({name: old.read(name) for name in old.namelist()} | changes).items():
            if content is not None:
                new.writestr(name, content)
    return target


def test_a_file_that_names_no_like_threshold_opens_under_the_one_it_was_fitted_with(tmp_path):
    """That release took a scale of 7 for one of 10."""
    log = pd.read_parquet(io.BytesIO(zipfile.ZipFile(FORMAT_1_PATH).read("ratings.parquet")))
    changes = {"ratings.parquet": log.assign(rating=log["rating"] + 2).to_parquet()}
    loaded = Recommender.load(copy_archive(FORMAT_1_PATH, tmp_path / "old.zip", changes))
    assert loaded._data.ratings.liked_from == 8


def test_a_saved_file_that_lacks_a_member_does_not_load(ease, tmp_path):
    ease.save(path := tmp_path / "complete.zip")
    damaged = [(path, name) for name in zipfile.ZipFile(path).namelist()]
    names = ("ratings.parquet", "catalogue.parquet", "index.vectors.npy")
    for source, name in damaged + [(FORMAT_1_PATH, name) for name in names]:
        with pytest.raises(InputError, match=r"is missing|has no manifest"):
            Recommender.load(copy_archive(source, tmp_path / "cut.zip", {name: None}))
