"""Whether answers to the ten starters give better lists than answers to ten other items.

    python benchmarks/starters.py DATA [SET]...

On each set's 400 most used items, a test user says which of the ten they like. The cells are the
nDCG@10, with 95% intervals, of their other likes in a list that leaves out the ten. `day zero` has
no ratings, except to find the ten most popular. `with ratings` learns from the users who are not
tested. Ten at random are drawn anew for each user.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from sets import KINDS, BenchmarkDataset, HoldoutQuery, K, read_datasets
from study_metrics import format_mean_with_interval

from dayzero.data.arrays import Floats, Ints
from dayzero.data.ratings import History
from dayzero.engine.query import RankingQuery
from dayzero.engine.ranking import rank_block
from dayzero.engine.starters import build_starters_model
from dayzero.scorers.base import Model
from dayzero.scorers.fitting import fit_scorer
from dayzero.scorers.registry import build_scorer


def compute_ndcg_after_answers(
    dataset: BenchmarkDataset, model: Model, asked_items: Sequence[Ints]
) -> Floats:
    """Return each test user's nDCG@10 after they rate their `asked_items`.

    `model` ranks the catalogue of `dataset`. A user who likes no other item is skipped.
    """
    queries = []
    for history, items in zip(
        map(dataset.ratings.get_history, dataset.select_users(test=True)), asked_items, strict=True
    ):
        answers = History(items, np.full(K, np.nan), 1 * np.isin(items, history.likes))
        if len((remaining := history.only(~np.isin(history.items, items))).likes):
            queries.append(HoldoutQuery(answers, remaining))
    return dataset.compute_ndcg(model, queries)


def build_rows(dataset: BenchmarkDataset) -> list[dict[str, str]]:
    """Return the table's two rows for `dataset`."""
    training = dataset.get_training_ratings()
    user_count = len(dataset.select_users(test=True))
    rng = np.random.default_rng(0)
    query, table_rows = RankingQuery([History.of()], K), []
    for label, ratings in (("day zero", None), ("with ratings", training)):
        fitted = fit_scorer(build_scorer("auto"), dataset.catalogue, ratings, dataset.index)
        starter_model = build_starters_model(fitted, dataset.catalogue, ratings, query)
        strategies = {
            "Starters": [rank_block(starter_model, dataset.catalogue, query).item] * user_count,
            "Most popular": [np.argsort(-(training.likes > 0).sum(axis=0))[:K]] * user_count,
            "Best known": [np.argsort(-fitted.model.popularity())[:K]] * user_count,
            "Random": [
                rng.choice(len(dataset.catalogue), K, replace=False) for _ in range(user_count)
            ],
        }
        cells = {
            strategy: format_mean_with_interval(
                compute_ndcg_after_answers(dataset, fitted.model, asked_items)
            )
            for strategy, asked_items in strategies.items()
        }
        table_rows.append({"Set": dataset.name, "": label, **cells})
    return table_rows


if __name__ == "__main__":
    subsets = (
        dataset
        for dataset in read_datasets(Path(sys.argv[1]), sys.argv[2:] or list(KINDS))
        if not dataset.is_complete
    )
    print(
        pd.DataFrame([row for dataset in subsets for row in build_rows(dataset)]).to_string(
            index=False
        )
    )
