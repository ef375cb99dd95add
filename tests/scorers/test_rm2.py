"""RM2 against its formula, written as plain loops."""

import math
import statistics

import numpy as np
import pytest
from samples import FILMS, build_table
from scipy.special import logsumexp

from dayzero import InputError, Recommender


def compute_similarity(user_ratings, other_ratings, similarity):
    shared = sorted(user_ratings.keys() & other_ratings.keys())
    x, y = [user_ratings[i] for i in shared], [other_ratings[i] for i in shared]
    if similarity == "pearson":
        return statistics.correlation(x, y) if len(set(x)) > 1 < len(set(y)) else None
    if similarity == "jaccard":
        return len(shared) / len(user_ratings.keys() | other_ratings.keys())
    return np.dot(x, y) / math.hypot(*user_ratings.values()) / math.hypot(*other_ratings.values())


def compute_reference_scores(table, user, smoothing, strength, user_prior, neighbours, similarity):
    r = {u: dict(zip(t["item_id"], t["rating"], strict=True)) for u, t in table.groupby("user_id")}
    total = {v: sum(r[v].values()) for v in r}
    collection = table.groupby("item_id")["rating"].sum() / table["rating"].sum()

    def get_probability(i, v):
        rating = r[v].get(i, 0)
        if smoothing == "jm":
            return (1 - strength) * rating / total[v] + strength * collection[i]
        if smoothing == "dp":
            return (rating + strength * collection[i]) / (strength + total[v])
        return (max(rating - strength, 0) + strength * len(r[v]) * collection[i]) / total[v]

    nearest = {v: compute_similarity(r[user], r[v], similarity) for v in r if v != user}
    nearest = sorted((v for v in nearest if nearest[v] is not None), key=nearest.get, reverse=True)[
        :neighbours
    ]
    prior = {v: total[v] if user_prior == "linear" else 1 for v in nearest}
    return {
        i: sum(
            math.log(sum(get_probability(i, v) * prior[v] * get_probability(j, v) for v in nearest))
            for j in r[user]
        )
        for i in collection.index
    }


@pytest.mark.parametrize(("smoothing", "strength"), [("jm", 0.3), ("dp", 100), ("ad", 0.1)])
@pytest.mark.parametrize("user_prior", ["uniform", "linear"])
@pytest.mark.parametrize(
    ("similarity", "neighbours"),
    [("pearson", 12), ("pearson", 400), ("cosine", 7), ("jaccard", 59)],
)
def test_rm2_follows_its_formula(ratings, smoothing, strength, user_prior, similarity, neighbours):
    settings = {"smoothing": smoothing, "strength": strength, "user_prior": user_prior}
    settings |= {"neighbours": neighbours, "similarity": similarity}
    expected = compute_reference_scores(ratings, "u7", **settings)
    table = Recommender(FILMS, ratings, scorer="rm2", settings=settings).recommend(user="u7", k=24)
    normalised = table["item_id"].map(expected) - logsumexp(list(expected.values()))
    assert table["score"].tolist() == pytest.approx(normalised.tolist(), abs=1e-4)


def test_a_list_of_likes_finds_neighbours_although_it_has_no_variance(ratings):
    lists = [
        Recommender(FILMS, ratings, scorer="rm2", settings={"similarity": s}).recommend(
            ["Up", "Her"]
        )
        for s in ("pearson", "cosine")
    ]
    assert lists[0].equals(lists[1])


def test_a_higher_weight_promotes_an_item(ratings, tmp_path):
    def get_ranks(item, weight):
        build_table([(item, weight)], "item_id weight").to_csv(
            tmp_path / "weights.csv", index=False
        )
        settings = {"item_weights": str(tmp_path / "weights.csv")}
        recommender = Recommender(FILMS, ratings, scorer="rm2", settings=settings)
        return [
            recommender.recommend(titles, k=24)["item_id"].tolist().index(item)
            for titles in (["Up"], ["Up", "Her", "Heat", "Toy Story"])
        ]

    low, unweighted, high = (np.array(get_ranks("f20", weight)) for weight in (0.2, 1, 5))
    assert (high <= unweighted).all() and (unweighted < low).all()
    assert high.tolist() == [0, 0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"neighbors": 3}, "Did you mean 'neighbours'"),
        ({"smoothing": "kn"}, "smoothing: Input should be 'jm', 'dp' or 'ad', not 'kn'"),
        ({"smoothing": "jm", "strength": 100}, "at most 1"),
        ({"strength": "nan"}, "finite"),
    ],
)
def test_bad_settings_are_named(ratings, settings, message):
    with pytest.raises(InputError, match=message):
        Recommender(FILMS, ratings, scorer="rm2", settings=settings)


@pytest.mark.parametrize("settings", [{}, {"smoothing": "dp", "similarity": "cosine"}])
def test_bounds_and_dense_products_change_no_list(real_data, settings):
    archive = real_data / "ml-100k.zip"
    recommender = Recommender(archive, archive, scorer="rm2", settings=settings)
    all_lists = recommender.recommend(all_users=True)
    for user in map(str, range(1, 944, 40)):
        exhaustive = recommender.recommend(user=user, k=2000).head(10)
        user_list = all_lists[all_lists["user_id"] == user]
        assert user_list["item_id"].tolist() == exhaustive["item_id"].tolist()
        assert user_list["score"].tolist() == pytest.approx(exhaustive["score"].tolist(), abs=1e-3)
