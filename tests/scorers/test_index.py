import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from samples import FILMS, build_table

from dayzero import InputError, Recommender

HORROR = [
    *(
        "The Exorcist (1973)",
        "Halloween (1978)",
        "A Nightmare on Elm Street (1984)",
        "Scream (1996)",
    ),
    *("Friday the 13th (1980)", "Poltergeist (1982)", "The Evil Dead (1981)", "Hellraiser (1987)"),
    *("Dawn of the Dead (1978)", "The Omen (1976)", "Carrie (1976)", "Child's Play (1988)"),
]
DISNEY = [
    *("The Lion King (1994)", "Aladdin (1992)", "The Little Mermaid (1989)", "Mulan (1998)"),
    *("Beauty and the Beast (1991)", "Tarzan (1999)", "Cinderella (1950)", "Bambi (1942)"),
    *("Pocahontas (1995)", "Dumbo (1941)", "Pinocchio (1940)", "Lady and the Tramp (1955)"),
]
OTHERS = ["The Godfather (1972)", "Casablanca (1942)", "Top Gun (1986)", "Forrest Gump (1994)"]


def build_random_items(**columns):
    rng = np.random.default_rng(0)
    titles = ["".join(rng.choice(list("abdeiklmnorstu"), 9)).title() for _ in range(120)]
    return pd.DataFrame({"item_id": range(120), "title": titles, **columns})


@pytest.fixture(scope="module")
def real_recommender():
    titles = HORROR + DISNEY + OTHERS
    items = pd.DataFrame({"item_id": titles, "title": titles})
    return Recommender(items, model="HuggingFaceTB/SmolLM2-135M")


def get_scores(recommender, likes, **options):
    """The scorer's scores. With named candidates, no step moves an item down."""
    options["candidates"] = recommender.item_vectors().index.tolist()
    return recommender.recommend(likes, k=30, **options).set_index("item_id")["score"]


def compute_margin(scores, genre):
    """Return the mean score of `genre` minus that of the rest. One score may round by nearly 1."""
    within = scores.index.isin(genre)
    return scores[within].mean() - scores[~within].mean()


@pytest.mark.real_model
@pytest.mark.parametrize("genre", [HORROR, DISNEY])
def test_a_real_model_separates_genres_from_titles_alone(real_recommender, genre):
    scores = get_scores(real_recommender, genre[:3])
    assert scores.index[:3].isin(genre).sum() >= 2
    assert scores.index[:9].isin(genre).sum() >= 6  # of the genre's other nine. Chance finds three.
    assert compute_margin(scores, genre) > 3
    assert real_recommender.similar(genre[0], k=3)["item_id"].isin(genre).all()


@pytest.mark.real_model
def test_unrated_items_are_recommended_to_users_of_their_genre():
    titles, new, rng = HORROR + DISNEY + OTHERS, (HORROR[4], DISNEY[4]), np.random.default_rng(0)
    rows = [
        (user, title, 5 if title in (HORROR, DISNEY)[user % 2] else 1)
        for user in range(60)
        for title in rng.choice(titles, 14, replace=False)
        if title not in new
    ]
    items = pd.DataFrame({"item_id": titles, "title": titles})
    recommender = Recommender(items, build_table(rows), model="HuggingFaceTB/SmolLM2-135M")
    for genre, expected in zip((HORROR, DISNEY), new, strict=True):
        assert set(recommender.recommend(genre[:3])["item_id"]) & set(new) == {expected}
    shift = get_scores(recommender, HORROR[:3]) - get_scores(recommender, DISNEY[:3])
    assert shift[new[0]] > 1 and shift[new[1]] < -1


@pytest.mark.real_model
@pytest.mark.parametrize("genre", [HORROR, DISNEY])
def test_a_dislike_lowers_the_scores_of_its_genre(real_recommender, genre):
    # Both lists use the same encodings, so most of their rounding cancels.
    disliked = get_scores(real_recommender, OTHERS[:2], dislikes=genre[:3])
    shift = disliked - get_scores(real_recommender, OTHERS[:2], exclude=genre[:3])
    assert compute_margin(shift, genre) < -1
    assert shift.nsmallest(3).index.isin(genre).all()


@pytest.mark.parametrize(
    "columns",
    [
        {"genres": ["Polka", "Grunge", "Ambient", "Opera"] * 30},
        {"creator": ["A. One", "B. Two", "C. Three", "D. Four"] * 30},
        {
            "description": ["A haunted crypt", "Love in Paris", "Rockets to Mars", "A bank heist"]
            * 30
        },
    ],
)
def test_unknown_titles_are_ranked_by_the_other_columns(tiny, columns):
    items = build_random_items(**columns)
    table = Recommender(items, model=tiny(), kind="bands").recommend(items["title"][[1, 5, 9]])
    assert (table["item_id"].astype(int) % 4 == 1).sum() >= 9


@pytest.mark.parametrize("size", [1, 2, 3])
def test_a_tiny_catalogue_lists_every_other_item(tiny, size):
    table = Recommender(FILMS[:size], scorer="index", model=tiny()).recommend("Alien")
    assert sorted(table["item_id"]) == sorted(FILMS["item_id"][1:size])
    assert table["rank"].tolist() == list(range(1, size))


def test_once_the_index_exists_the_command_loads_no_model(files, tiny):
    Recommender("films.csv", "ratings.csv", model=tiny())
    arguments = [
        "recommend",
        "Up",
        "--catalogue",
        "films.csv",
        "--ratings",
        "ratings.csv",
        "--model",
        tiny(),
    ]
    command = [sys.executable, "-X", "importtime", "-m", "dayzero", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "dayzero.scorers.hybrid.feature_models" in imported
    assert not imported & {"torch", "transformers", "sklearn", "scipy.optimize"}


def test_fame_shifts_popularity_in_both_directions(ratings):
    recommender = Recommender(FILMS, ratings, scorer="ease")
    raters = ratings["item_id"].value_counts()
    obscure, baseline, famous = (
        raters[recommender.recommend("Up", k=5, fame=fame)["item_id"]].mean() for fame in (-1, 0, 1)
    )
    assert obscure < baseline < famous


@pytest.mark.real_model
def test_variety_diversifies_a_list_of_similar_items(real_recommender):
    baseline, varied = (
        real_recommender.recommend(DISNEY[:3], k=6, variety=variety) for variety in (0, 0.8)
    )
    assert varied["item_id"][0] == baseline["item_id"][0]
    # Single picks turn on near ties, so only the mix is judged.
    assert baseline["item_id"][:5].isin(DISNEY).all()
    assert not varied["item_id"][:5].isin(DISNEY).all()
    assert (varied["rank"].tolist(), varied["item_id"].nunique()) == ([1, 2, 3, 4, 5, 6], 6)


def test_the_likelihood_scorer_rejects_fame(tiny):
    with pytest.raises(InputError, match="cannot tell how famous"):
        Recommender(FILMS, scorer="likelihood", model=tiny()).recommend("Up", fame=1)
