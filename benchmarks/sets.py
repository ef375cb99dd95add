"""The catalogues on which day zero is measured, and their test users.

A hash of their id puts each user in the test half or in the development half. Weights are fitted
on development users alone. MovieLens 1M also keeps the test users of handover.py out of those.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from study_metrics import NOTEBOOK_PROTOCOL, build_study

from dayzero.data.arrays import Bools, Floats, hash_texts, mix_hashes
from dayzero.data.catalogue import Catalogue
from dayzero.data.ratings import History, Ratings
from dayzero.encoders.indexing import encode_catalogue, get_or_build_index
from dayzero.encoders.item_index import EncoderOutputs, ItemIndex
from dayzero.encoders.settings import NONE, IndexSettings
from dayzero.engine.bulk import rank_in_blocks
from dayzero.engine.query import RankingQuery
from dayzero.evaluation.metrics import compute_accuracy
from dayzero.readers.schemas.catalogues import read_catalogue
from dayzero.readers.schemas.interactions import read_ratings
from dayzero.scorers.base import Model

KINDS = {
    "steam": "video games",
    "online-retail": "products",
    "amazon-beauty": "beauty products",
    "amazon-office": "office products",
    "citeulike-a": "papers",
    "kmrd-korean": "movies",
    "goodbooks": "books",
    "goodbooks, described": "books",
    "ml-1m": "movies",
    "anime": "anime",
    "yelp": "businesses",
    "amazon-toys": "toys",
    "amazon-industrial": "industrial products",
    "amazon-sports": "sports products",
    "hm-fashion": "clothes",
    "groceries-journey": "groceries",
    "mind-news": "news articles",
}
LIKED_FROM = {"kmrd-korean": 8, "anime": 8}  # Their ratings run from 1 to 10.
MAX_SUBSET_ITEMS, MAX_USER_COUNT, MIN_LIKE_COUNT, MAX_HISTORY_LENGTH, K = 400, 1000, 4, 5, 10


class HoldoutQuery(NamedTuple):
    """A user's history, split into the model's input and the held-out targets."""

    history_input: History
    targets: History


@dataclass
class BenchmarkDataset:
    """A benchmark data set, with its split into test and development users."""

    name: str
    is_complete: bool  # False for the subset of the most rated items
    catalogue: Catalogue
    ratings: Ratings
    reserved_user_ids: list[str]  # never used for development
    # Development users of handover.py, whose input is five top-rated films.
    favourite_queries: list[HoldoutQuery]

    @property
    def source(self) -> str:
        """The name of the source data. Its variants are left out of a fit together."""
        return self.name.partition(",")[0]

    @cached_property
    def index(self) -> ItemIndex:
        return get_or_build_index(self.catalogue, IndexSettings(kind=KINDS[self.name]))

    @cached_property
    def text_index(self) -> ItemIndex:
        """The index with no language model."""
        return get_or_build_index(self.catalogue, IndexSettings(model=NONE))

    @cached_property
    def readings(self) -> EncoderOutputs:
        return encode_catalogue(self.catalogue, None, IndexSettings(kind=KINDS[self.name]))[-1]

    def select_users(self, test: bool) -> list[str]:
        """Return the ids of the test users if `test`, or else of the development users."""
        ids = np.array(self.ratings.user_ids)
        hashes = mix_hashes(hash_texts(ids), 0)
        is_selected = np.bincount(self.ratings.users, self.ratings.liked) >= MIN_LIKE_COUNT
        is_selected &= (
            hashes < 2**63 if test else (hashes >= 2**63) & ~np.isin(ids, self.reserved_user_ids)
        )
        return ids[is_selected][np.argsort(hashes[is_selected])][:MAX_USER_COUNT].tolist()

    def build_queries(self, test: bool) -> list[HoldoutQuery]:
        """Return a query for each user of `select_users(test)`.

        Its input is a random half of the user's likes, and five at most.
        """
        rng, queries = np.random.default_rng(0), []
        for history in map(self.ratings.get_history, self.select_users(test)):
            likes = rng.permutation(np.sort(history.likes))
            input_items = likes[: min(MAX_HISTORY_LENGTH, len(likes) // 2)]
            queries.append(
                HoldoutQuery(
                    History.of(input_items), history.only(~np.isin(history.items, input_items))
                )
            )
        return queries

    def get_training_ratings(self) -> Ratings:
        """Return the ratings of all the users who are not test users."""
        is_test_user: Bools = np.isin(self.ratings.user_ids, self.select_users(test=True))
        return self.ratings.select_entries(~is_test_user[self.ratings.users])

    def compute_ndcg(
        self, model: Model, queries: list[HoldoutQuery], withhold_history: bool = False
    ) -> Floats:
        """Return each user's nDCG@10.

        Args:
            model: The model that ranks the catalogue.
            queries: The users' inputs and targets.
            withhold_history: Whether to give the model empty histories. The inputs are still
                excluded.
        """
        histories = [History.of() if withhold_history else q.history_input for q in queries]
        query = RankingQuery(histories, K, seen=[q.history_input.items for q in queries])
        lists, gains = rank_in_blocks(model, self.catalogue, query), np.zeros((len(queries), K))
        likes = [set(q.targets.likes.tolist()) for q in queries]
        hits = [item in likes[user] for user, item in zip(lists.user, lists.item, strict=True)]
        gains[lists.user, lists.rank - 1] = hits
        relevant = np.array(list(map(len, likes)))
        return compute_accuracy(gains, 1.0 * (np.arange(K) < relevant[:, None]), relevant)["nDCG"]


def read_datasets(data_directory: Path, names: list[str]) -> Iterator[BenchmarkDataset]:
    """Yield each of `names` from `data_directory`: its most rated items, and then all of them."""
    for name in names:
        items, ratings = (
            data_directory / "catalogues" / name / f"{n}.csv.gz" for n in ("items", "ratings")
        )
        reserved_user_ids, favourite_histories = [], []
        if name.startswith("goodbooks"):
            items, ratings = (
                data_directory / "goodbooks" / f"{n}.csv.gz" for n in ("books", "ratings")
            )
        elif name == "ml-1m":
            items = ratings = data_directory / "ml-1m.zip"
            test = build_study(
                items, test_share=0.6, development_share=0.39, **NOTEBOOK_PROTOCOL
            ).test_splits[0]
            reserved_user_ids, favourite_histories = (
                test.user_ids,
                test.development.build_histories(),
            )
        full_catalogue = read_catalogue(items)
        if name.endswith("described"):
            texts = pd.read_csv(
                data_directory / "goodbooks/descriptions.csv.gz", dtype=str, index_col=0
            )
            descriptions = full_catalogue.table["item_id"].map(texts["description"]).fillna("")
            full_catalogue = Catalogue(full_catalogue.table.assign(description=descriptions))
        log = read_ratings(ratings, full_catalogue).table
        rating_counts = np.bincount(
            full_catalogue.get_positions(log["item_id"]), minlength=len(full_catalogue)
        )
        subset = full_catalogue.select_items(
            np.sort(np.lexsort((full_catalogue.keys, -rating_counts))[:MAX_SUBSET_ITEMS])
        )
        for catalogue in (subset, full_catalogue):
            catalogue_log = log[catalogue.get_positions(log["item_id"]) >= 0]
            all_ratings = Ratings.from_log(catalogue_log, catalogue, LIKED_FROM.get(name))
            favourite_queries = [
                HoldoutQuery(
                    history_input,
                    (full_history := all_ratings.get_history(history_input.user_id)).only(
                        ~np.isin(full_history.items, history_input.items)
                    ),
                )
                for history_input in favourite_histories * (catalogue is full_catalogue)
            ]
            yield BenchmarkDataset(
                name,
                catalogue is full_catalogue,
                catalogue,
                all_ratings,
                reserved_user_ids,
                favourite_queries,
            )
