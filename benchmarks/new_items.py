"""Items with no events: a fifth of the items are hidden whole, with the `new_items` split.

    python benchmarks/new_items.py DATA [citeulike-a | amazon-beauty]...

First only the hidden items are ranked. Then all are, to measure their share of the lists.

    python benchmarks/new_items.py DATA --shops [online-retail | amazon-office]...

This only compares `auto` with the index, with no language model, and takes a minute for each set.
"""

import sys
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.sparse import csr_matrix, hstack
from study_metrics import format_mean_with_interval
from tasks import (
    Holdout,
    Task,
    build_grid,
    format_ratio,
    get_or_compute,
    print_results,
    read_dataset,
)

from dayzero.data.arrays import Floats
from dayzero.data.ratings import History
from dayzero.encoders.settings import IndexSettings
from dayzero.evaluation.settings import SplitSettings
from dayzero.evaluation.split import Study
from dayzero.scorers.base import Model, Scorer, Training
from dayzero.scorers.fitting import fit_scorer
from dayzero.scorers.registry import build_scorer

DATASET_NAMES = ("citeulike-a", "amazon-beauty")
SHOP_NAMES = ("online-retail", "amazon-office")
MAX_USER_COUNT = 6000
LIGHTFM_GRID = [
    *build_grid(factors=[64, 200], epochs=[10], components=[0]),
    *build_grid(factors=[200], epochs=[25], components=[0]),
    *build_grid(factors=[64], epochs=[10], components=[64]),
]


class LightFMModel(Model):
    """LightFM's representations. `rows` maps a user id to a row of `user_factors`."""

    rows: dict[str, int]
    user_factors: Floats
    items: Floats
    biases: Floats

    def score(self, histories: Sequence[History]) -> Floats:
        """Score `histories`. A user whose events were all hidden gets the biases alone."""
        rows = np.array([self.rows.get(history.user_id, -1) for history in histories])
        return (self.user_factors[rows] * (rows >= 0)[:, None]) @ self.items.T + self.biases


class LightFMScorer(Scorer, IndexSettings):
    """LightFM with WARP, on the index's terms and the leading components of its vectors."""

    factors: int = 64
    epochs: int = 10
    components: int = 0

    def index_settings(self) -> IndexSettings:
        return self.to_index_settings()

    def fit(self, training: Training) -> LightFMModel:
        with warnings.catch_warnings(action="ignore"):
            from lightfm import LightFM

        index, rated = training.index, training.known.user_counts > 0
        # A term that no rated item has would keep its random start.
        terms = index.weighted_terms[:, index.weighted_terms[rated].sum(axis=0) > 0]
        features = csr_matrix(hstack([terms, csr_matrix(index.vectors[:, : self.components])]))
        model = LightFM(self.factors, loss="warp", random_state=0)
        # Hidden items are left out, or else they would be learned as negatives.
        likes = csr_matrix(training.known.likes[:, rated])
        model.fit(likes, item_features=features[rated], epochs=self.epochs)
        biases, items = model.get_item_representations(features)
        return LightFMModel(training.known.row_by_user_id, model.user_embeddings, items, biases)


def build_task(data_directory: Path, name: str) -> Task:
    """Return the task for the set `name` in `data_directory`."""
    catalogue, log, kind = read_dataset(data_directory, name)
    protocol = SplitSettings(split="new_items", pool="test_items", development_share=0.2)
    test = Study.from_log(catalogue, log, protocol).test_splits[0]
    holdouts = (Holdout.from_split(split) for split in (test.development, test))
    sampled = (
        full._replace(queries=full.queries[:: 1 + len(full.queries) // MAX_USER_COUNT])
        for full in holdouts
    )
    return Task(f"new_items/{name}", catalogue, kind, *sampled)


def print_new_item_share(task: Task) -> None:
    """Print new items' share of the lists of `task`, for a sample of all its training users."""
    holdout = task.holdout

    def compute_result() -> dict[str, Floats]:
        histories = holdout.training.list_histories()
        history_input = [
            replace(h, times=None) for h in histories[:: 1 + len(histories) // MAX_USER_COUNT]
        ]
        all_users = Holdout(
            holdout.training, [holdout.queries[0]._replace(history_input=h) for h in history_input]
        )
        lists = task.evaluate_model(task.fit_model("auto", {}, holdout)[0], all_users)["lists"]
        return {"places": holdout.pool[lists].mean(axis=1), "reached": np.unique(lists)}

    result = get_or_compute(f"{task.name}/auto, among all", compute_result)
    coverage = holdout.pool[result["reached"]].sum() / holdout.pool.sum()
    print(f"New items are {holdout.pool.mean():.1%} of the catalogue.", end=" ")
    share = format_mean_with_interval(result["places"])
    print(f"Their share of list positions is {share}, and {coverage:.0%} get one.")


def print_gain_over_index(task: Task) -> None:
    """Print the nDCG@10 of the index and of `auto` on `task`, with no language model."""
    scorer = build_scorer("auto", {"model": "none"}, kind=task.kind)
    auto = fit_scorer(scorer, task.catalogue, task.holdout.training).model
    index_ndcg, auto_ndcg = (
        task.evaluate_model(model, task.holdout)["nDCG"]
        for model in (auto.feature_models.content, auto)
    )
    cells = [
        *map(format_mean_with_interval, (index_ndcg, auto_ndcg)),
        format_ratio(auto_ndcg, index_ndcg),
    ]
    print(f"| {task.name} | {' | '.join(cells)} |", flush=True)


def print_comparison(task: Task) -> None:
    """Print every scorer's result on `task`, and the share of new items in the lists."""
    results = task.get_results("sentence", "index", "auto")
    results["LightFM"] = task.get_result(LightFMScorer, "lightfm", LIGHTFM_GRID)
    print_results(task.name, results)
    for other in ("LightFM", "index"):
        print(f"auto to {other}:", format_ratio(results["auto"]["nDCG"], results[other]["nDCG"]))
    print_new_item_share(task)


if __name__ == "__main__":
    if sys.argv[2:3] == ["--shops"]:
        print("| Set | The index | auto | Ratio |\n| --- | --- | --- | --- |")
        for name in sys.argv[3:] or SHOP_NAMES:
            print_gain_over_index(build_task(Path(sys.argv[1]), name))
    else:
        for name in sys.argv[2:] or DATASET_NAMES:
            print_comparison(build_task(Path(sys.argv[1]), name))
