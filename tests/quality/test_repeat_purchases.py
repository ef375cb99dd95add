"""A floor on the nDCG@10 of next baskets with `repeats`, on a sample of real groceries."""

import numpy as np
import pandas as pd

from dayzero.evaluation.metrics import compute_user_metrics
from dayzero.evaluation.repeats import MostBought, build_next_basket_study
from dayzero.evaluation.runs import rank_split
from dayzero.evaluation.settings import SplitSettings
from dayzero.evaluation.split import Study
from dayzero.readers.schemas.catalogues import read_catalogue
from dayzero.readers.schemas.interactions import read_ratings
from dayzero.scorers.collaborative.popularity import PopularityModel
from dayzero.scorers.repeats.model import RepeatsModel
from dayzero.scorers.repeats.training import fit_repeat_ranker

ITEM_COUNT = 400


def test_the_ranker_outperforms_each_customers_most_bought(real_data):
    directory = real_data / "catalogues/groceries-journey"
    items, log = (pd.read_csv(directory / f"{name}.csv.gz") for name in ("items", "ratings"))
    top_items = log["item_id"].value_counts().sort_index().nlargest(ITEM_COUNT).index
    catalogue = read_catalogue(items[items["item_id"].isin(top_items)])
    log = read_ratings(log[log["item_id"].isin(top_items)], catalogue).table
    study = build_next_basket_study(Study.from_log(catalogue, log, SplitSettings(split="random")))
    split = study.test_splits[0]
    ratings = split.select_training_ratings()
    # Popularity orders the items that were not bought, since a fit of `auto` takes much longer.
    popularity = PopularityModel(np.log1p(ratings.user_counts), ratings)
    model = RepeatsModel(popularity, fit_repeat_ranker(ratings, catalogue, has_clock=True))
    ndcg, baseline = (
        compute_user_metrics(rank_split(m, split.build_histories(), split), split)["nDCG@10"].mean()
        for m in (model, MostBought.from_ratings(ratings))
    )
    assert ndcg > max(0.315, 1.015 * baseline)
