"""A floor on the gain of the ranker of new items over the index, in a real shop."""

import numpy as np

from dayzero.encoders.indexing import get_or_build_index
from dayzero.encoders.settings import IndexSettings
from dayzero.evaluation.metrics import compute_user_metrics
from dayzero.evaluation.runs import rank_split
from dayzero.evaluation.settings import SplitSettings
from dayzero.evaluation.split import Study
from dayzero.readers.schemas.catalogues import read_catalogue
from dayzero.readers.schemas.interactions import read_ratings
from dayzero.scorers.cold_items.training import fit_new_item_ranker
from dayzero.scorers.content.index import IndexModel
from dayzero.scorers.hybrid.auto import AutoModel
from dayzero.scorers.hybrid.feature_models import FeatureModels
from dayzero.scorers.hybrid.query_types import LogShape
from dayzero.scorers.hybrid.ranker import Ranker


def test_the_ranker_outperforms_the_index_on_hidden_items(real_data):
    directory = real_data / "catalogues/online-retail"
    catalogue = read_catalogue(directory / "items.csv.gz")
    log = read_ratings(directory / "ratings.csv.gz", catalogue).table
    log = log[log["user_id"].isin(log["user_id"].unique()[::3])]
    protocol = SplitSettings(split="new_items", pool="test_items", development_share=0)
    split = Study.from_log(catalogue, log, protocol).test_splits[0]
    ratings, shape = split.select_training_ratings(), LogShape(False, False, False)
    index = get_or_build_index(catalogue, IndexSettings(model="none", encoder="none"))
    content = IndexModel.from_index(catalogue, index)
    models = FeatureModels.fit(
        ratings, content, catalogue.keys, shape, np.zeros(len(catalogue), bool)
    )
    # The index selects the candidates, since fitting the other rankers takes much longer.
    rankers = dict.fromkeys(
        shape.query_types, Ranker({"retrieval_prior": 1, "retrieval_personal": 1}, None)
    )
    auto = AutoModel(
        ratings,
        shape,
        models,
        rankers,
        new_item_ranker=fit_new_item_ranker(ratings, models, catalogue.keys),
    )
    ndcg, index_ndcg = (
        compute_user_metrics(rank_split(m, split.build_histories(), split), split)["nDCG@10"].mean()
        for m in (auto, content)
    )
    assert ndcg > 1.01 * index_ndcg  # It is 1.02 times with this third of the users.
