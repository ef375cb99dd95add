"""Lower bounds on the default scorer's accuracy, with its default models, on real histories."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from dayzero import Recommender

USER_COUNT = 600
DISCOUNTS = 1 / np.log2(2 + np.arange(10))
# The kind, the item count and the history length. The language models' time grows with the items.
SETS = {
    "ml-1m-ordered": ("movies", 64, 5),
    "online-retail": ("products", 400, 5),
    "amazon-toys": ("toys", 400, 2),
    "anime": ("anime", 400, 5),
}


class HoldoutSplit:
    """A set's most used items. Test users give a few likes, and the others are for training."""

    def __init__(self, directory):
        self.kind, item_count, history_length = SETS[directory.name]
        items, log = (
            pd.read_csv(directory / f"{name}.csv.gz", dtype={"item_id": str})
            for name in ("items", "ratings")
        )
        top_items = log["item_id"].value_counts().sort_index().nlargest(item_count).index
        self.items = items[items["item_id"].isin(top_items)]
        self.log = log = log[log["item_id"].isin(top_items)].astype({"user_id": str})
        likes = log[log["rating"] >= 0.8 * log["rating"].max()] if "rating" in log else log
        likes = likes.sample(frac=1, random_state=0)[["user_id", "item_id"]]
        likes = likes[likes.groupby("user_id").transform("size") >= 2 * history_length]
        likes = likes[likes["user_id"].isin(likes["user_id"].unique()[:USER_COUNT])]
        is_history = likes.groupby("user_id").cumcount() < history_length
        self.histories, self.targets = likes[is_history], likes[~is_history]
        self.training_log = log[~log["user_id"].isin(likes["user_id"])].filter(
            ["user_id", "item_id", "rating"]
        )

    def sample_log(self, user_count, seed=0):
        users = np.random.default_rng(seed).permutation(self.training_log["user_id"].unique())
        return self.training_log[self.training_log["user_id"].isin(users[:user_count])]

    def compute_ndcg(self, ratings=None, **options):
        recommender = Recommender(self.items, ratings, kind=self.kind, **options)
        hits = recommender.recommend(histories=self.histories).merge(self.targets)
        target_counts = self.targets["user_id"].value_counts().clip(upper=10)
        ideal_gains = DISCOUNTS.cumsum()[hits["user_id"].map(target_counts) - 1]
        return (DISCOUNTS[hits["rank"] - 1] / ideal_gains).sum() / len(target_counts)


@pytest.fixture(scope="module")
def get_split(real_data):
    return cache(lambda name: HoldoutSplit(real_data / "catalogues" / name))


# Each floor is about 5% under what is measured, which is several times what rounding moves.
@pytest.mark.real_model
@pytest.mark.parametrize(
    ("name", "training_user_count", "day_zero_floor", "trained_floor"),
    [("ml-1m-ordered", 1000, 0.555, 0.62), ("online-retail", None, 0.41, 0.49)],
)
def test_the_default_outperforms_the_baselines(
    get_split, name, training_user_count, day_zero_floor, trained_floor
):
    split = get_split(name)
    log = split.sample_log(training_user_count)
    day_zero, trained = split.compute_ndcg(), split.compute_ndcg(log)
    assert day_zero > max(day_zero_floor, 1.02 * split.compute_ndcg(scorer="tfidf"))
    assert day_zero > split.compute_ndcg(scorer="sentence")
    assert day_zero > 0.98 * split.compute_ndcg(model="none")
    ease = split.compute_ndcg(log, scorer="ease", settings={"values": "likes", "l2": 500})
    assert trained > max(trained_floor, 0.98 * ease)


@pytest.mark.real_model
def test_favourite_films_rank_above_disliked_ones(get_split):
    split = get_split("ml-1m-ordered")
    lists = Recommender(split.items).recommend(histories=split.histories, k=len(split.items))
    rated = lists.merge(split.log)
    pairs = rated[rated["rating"] == 5].merge(rated[rated["rating"] <= 2], on="user_id")
    # MAP@1 among five candidates grows with this share, which needs fewer dislikes to measure.
    assert (pairs["rank_x"] < pairs["rank_y"]).mean() > 0.68


@pytest.mark.parametrize("name", ["amazon-toys", "anime"])
def test_a_few_users_cost_at_most_three_percent(get_split, name):
    split, options = get_split(name), {"model": "none", "settings": {"encoder": "none"}}
    logs = [split.sample_log(count, seed) for seed, count in enumerate([5] * 6 + [25] * 2)]
    ndcgs = [split.compute_ndcg(log, **options) for log in logs]
    assert min(ndcgs) > 0.97 * split.compute_ndcg(**options)
