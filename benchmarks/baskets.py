"""Later purchases on online-retail, split at the time after which a fifth of the purchases came.

    python benchmarks/baskets.py DATA

It measures three things: each customer's later purchases, the rest of a later basket from a cart
of half of it (five items at most), and whether the order of the rows or of the ids changes a list.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sets import MAX_HISTORY_LENGTH, HoldoutQuery
from tasks import Holdout, Task, get_or_compute, print_results, read_dataset

from dayzero.data.catalogue import Catalogue
from dayzero.data.ratings import History
from dayzero.evaluation.settings import SplitSettings
from dayzero.evaluation.split import Split, Study
from dayzero.evaluation.time_split import split_periods

DATASET_NAME = "online-retail"


def build_splits(catalogue: Catalogue, log: pd.DataFrame) -> tuple[Split, Split]:
    """Return the development and test splits by time of `log`, over `catalogue`."""
    test = Study.from_log(catalogue, log, SplitSettings(split="by_time")).test_splits[0]
    return test.development, test


def build_cart_queries(split: Split) -> Iterator[HoldoutQuery]:
    """Yield a query for each held-out basket of `split` that has at least four items."""
    study, rng = split.study, np.random.default_rng(0)
    held_out = split_periods(study.log, study.catalogue, study.protocol, split.group)[1]
    for history in held_out.list_histories():
        for timestamp in np.unique(history.times):
            basket = rng.permutation(np.sort(history.items[history.times == timestamp]))
            if len(basket) >= 4:
                yield HoldoutQuery(
                    *map(History.of, np.split(basket, [min(MAX_HISTORY_LENGTH, len(basket) // 2)]))
                )


def compare_row_orders(task: Task, log: pd.DataFrame) -> None:
    """Print whether the order of the rows of `log` changes the test lists of `task`."""
    logs = {
        "shuffled": log.sample(frac=1, random_state=0),
        "by id": log.sort_values(["user_id", "timestamp", "item_id"]),
        "by id, falling": log.sort_values(["user_id", "timestamp", "item_id"], ascending=False),
    }
    for scorer in ("transitions", "sessionknn", "auto"):
        results = {}
        for label, ordered_log in logs.items():

            def compute_result(
                ordered_log: pd.DataFrame = ordered_log, scorer: str = scorer
            ) -> dict:
                reordered_task = replace(
                    task, test=Holdout.from_split(build_splits(task.catalogue, ordered_log)[1])
                )
                return reordered_task.evaluate_model(
                    reordered_task.fit_model(scorer, {}, reordered_task.test)[0],
                    reordered_task.test,
                )

            results[label] = get_or_compute(f"{task.name}/{scorer}, {label}", compute_result)
        reference_lists = results["shuffled"]["lists"]
        for label, result in results.items():
            same_share = (result["lists"] == reference_lists).all(axis=1).mean()
            ndcg = result["nDCG"].mean()
            print(f"{scorer}, rows {label}: nDCG@10 {ndcg:.4f}, {same_share:.1%} the same")


def main(data_directory: Path) -> None:
    """Print the three comparisons for the set in `data_directory`."""
    catalogue, log, kind = read_dataset(data_directory, DATASET_NAME)
    splits = build_splits(catalogue, log)
    later_task = Task("baskets/later", catalogue, kind, *map(Holdout.from_split, splits))
    single_scorers = ("trending", "ease", "graphfilter", "transitions", "sessionknn")
    print_results("Later purchases", later_task.get_results(*single_scorers, "auto"))
    holdouts = (
        Holdout(split.select_training_ratings(), list(build_cart_queries(split)))
        for split in splits
    )
    cart_task = Task("baskets/cart", catalogue, kind, *holdouts, similar=True)
    print_results(
        "Bought together", cart_task.get_results("trending", "ease", "itemknn", "together", "auto")
    )
    compare_row_orders(later_task, log)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
