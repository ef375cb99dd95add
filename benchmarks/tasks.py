"""Scorers on one task: settings are tuned on its development holdout, and measured on the test.

Each result is cached in the directory DAYZERO_RESULTS, under the task's and the scorer's names, so
an interrupted run resumes. Delete a file to measure it again. With DAYZERO_SIDE=development, the
figures are those of the development holdout, and the test holdout is not read.
"""

import json
import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sets import KINDS, HoldoutQuery, K
from study_metrics import format_mean_with_interval

from dayzero.data.arrays import Bools, Floats
from dayzero.data.catalogue import Catalogue
from dayzero.data.ratings import History, Ratings
from dayzero.encoders.indexing import get_or_build_index
from dayzero.encoders.item_index import ItemIndex
from dayzero.encoders.settings import IndexSettings
from dayzero.engine.query import RankingQuery
from dayzero.engine.ranking import rank_block
from dayzero.evaluation.metrics import compute_accuracy
from dayzero.evaluation.split import Split
from dayzero.readers.schemas.catalogues import read_catalogue
from dayzero.readers.schemas.interactions import read_ratings
from dayzero.scorers.base import Model
from dayzero.scorers.fitting import fit_scorer
from dayzero.scorers.registry import build_scorer

RESULTS_DIRECTORY = Path(
    os.environ.get("DAYZERO_RESULTS", Path(__file__).parents[1] / "data/benchmarks")
)
HOLDOUT_NAME = os.environ.get("DAYZERO_SIDE", "test")
BATCH_SIZE = 200

Result = dict[str, Any]
Grid = list[dict[str, Any]]


def build_grid(**choices: Sequence[Any]) -> Grid:
    """Return every combination of the values in `choices`, as settings."""
    return [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]


GRIDS = {
    "ease": build_grid(
        values=["likes"], l2=[3, 30, 300, 3000], dropout=[0, 0.5], largest_matrix=[5000]
    ),
    "itemknn": build_grid(popularity_discount=[0, 0.3, 0.6]),
    "userknn": build_grid(neighbours=[30, 100, 400], power=[1, 3]),
    "graphfilter": build_grid(factors=[16, 64, 256], damping=[0.03, 0.3]),
    "puresvd": build_grid(factors=[2, 8, 32]),
    "rm2": build_grid(similarity=["cosine"], neighbours=[50, 200]),
    "bpr": build_grid(factors=[10, 32]),
    "transitions": build_grid(decay=[0.3, 0.6, 0.85]),
    "sessionknn": build_grid(neighbours=[100, 300]),
    "together": build_grid(popularity_discount=[0, 0.3, 0.6]),
    "trending": build_grid(half_life=[0.01, 0.02, 0.05, 0.1, 0.3]),
}


def get_or_compute(
    name: str, compute: Callable[[], Result], holdout_name: str = HOLDOUT_NAME
) -> Result:
    """Return a cached result, or compute and cache it.

    Args:
        name: The file's path under the holdout's directory, without a suffix.
        compute: Returns the result as named arrays.
        holdout_name: The subdirectory of `RESULTS_DIRECTORY`.
    """
    if not (path := RESULTS_DIRECTORY / holdout_name / f"{name}.npz").exists():
        result = compute()
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez(temporary_path := path.with_suffix(".part.npz"), **result)
        temporary_path.replace(path)
    return dict(np.load(path))


class Holdout(NamedTuple):
    """Training ratings, and the queries that measure a model fitted on them."""

    training: Ratings | None
    queries: Sequence[HoldoutQuery]
    pool: Bools | None = None  # the items that may be recommended

    @classmethod
    def from_split(cls, split: Split) -> Holdout:
        """Return the training ratings, the queries and the item pool of `split`."""
        users, items = np.divmod(split.ground_truth.pairs, len(split.study.catalogue))
        targets = map(History.of, np.split(items, np.flatnonzero(np.diff(users)) + 1))
        return cls(
            split.select_training_ratings(),
            list(map(HoldoutQuery, split.build_histories(), targets, strict=True)),
            split.pool,
        )


@dataclass(frozen=True)
class Task:
    """A catalogue with a development holdout and a test holdout."""

    name: str
    catalogue: Catalogue
    kind: str
    development: Holdout
    test: Holdout
    similar: bool = False  # whether to rank as `dayzero similar` does

    @property
    def holdout(self) -> Holdout:
        return self.test if HOLDOUT_NAME == "test" else self.development

    def fit_model(
        self, scorer: Any, settings: Mapping[str, Any], holdout: Holdout
    ) -> tuple[Model, float]:
        """Return the model and the CPU seconds of its fit, excluding the index.

        Args:
            scorer: A scorer's name or class.
            settings: Its settings.
            holdout: The source of the training ratings.
        """
        configured_scorer = build_scorer(scorer, settings, kind=self.kind)
        index = (
            _build_index(self.catalogue, self.kind) if configured_scorer.index_settings() else None
        )
        started = time.process_time()
        model = fit_scorer(configured_scorer, self.catalogue, holdout.training, index).model
        return model, time.process_time() - started

    def evaluate_model(
        self, model: Model, holdout: Holdout, withhold_history: bool = False
    ) -> Result:
        """Return each user's list and its accuracy, and the CPU seconds of ranking.

        Args:
            model: The fitted model.
            holdout: The queries and the eligible items.
            withhold_history: Whether to give the model empty histories.
        """
        started, lists = time.process_time(), np.full((len(holdout.queries), K), -1)
        for start in range(0, len(lists), BATCH_SIZE):
            histories = [q.history_input for q in holdout.queries[start : start + BATCH_SIZE]]
            query = RankingQuery(
                histories,
                K,
                holdout.pool,
                seen=[h.items for h in histories],
                similar=self.similar,
            )
            query = (
                replace(query, histories=[History.of()] * len(histories))
                if withhold_history
                else query
            )
            ranked = rank_block(model, self.catalogue, query)
            lists[start + ranked.user, ranked.rank - 1] = ranked.item
        return {"ranking": time.process_time() - started} | score_lists(lists, holdout.queries)

    def get_result(
        self, scorer: Any, label: str = "", choices: Grid = (), **ranking_options: bool
    ) -> Result:
        """Tune, fit and measure a scorer, or return the cached result.

        Args:
            scorer: A scorer's name or class.
            label: The result's name, if it is not `scorer`.
            choices: The settings to try, by default those in `GRIDS`.
            ranking_options: Passed to `evaluate_model`.
        """
        name, candidates = f"{self.name}/{label or scorer}", choices or GRIDS.get(scorer, [{}])

        def tune_settings() -> Result:
            # A sample of the users is enough for tuning.
            step = 1 + len(self.development.queries) // 3000
            sample = self.development._replace(queries=self.development.queries[::step])

            def compute_ndcg(settings: Mapping[str, Any]) -> float:
                model, _ = self.fit_model(scorer, settings, sample)
                return self.evaluate_model(model, sample)["nDCG"].mean()

            best = max(candidates, key=compute_ndcg) if candidates[1:] else candidates[0]
            return {"settings": json.dumps(best)}

        def compute_result() -> Result:
            tuned = get_or_compute(name, tune_settings, "choices")
            model, seconds = self.fit_model(
                scorer, json.loads(str(tuned["settings"])), self.holdout
            )
            return (
                tuned
                | {"fitting": seconds}
                | self.evaluate_model(model, self.holdout, **ranking_options)
            )

        return get_or_compute(name, compute_result)

    def get_results(self, *scorers: str) -> dict[str, Result]:
        """Return the results of `scorers` and of the standard baselines."""
        results = {
            name: self.get_result(name) for name in ("chance", "popularity", "tfidf", *scorers)
        }
        return results | {
            "index, no history": self.get_result("index", "no history", withhold_history=True)
        }


@cache
def _build_index(catalogue: Catalogue, kind: str) -> ItemIndex:
    return get_or_build_index(catalogue, IndexSettings(kind=kind))


def score_lists(lists: Any, queries: Sequence[HoldoutQuery]) -> Result:
    """Return the hit rate and nDCG of the [users, K] `lists` against the targets of `queries`."""
    likes = [set(query.targets.likes.tolist()) for query in queries]
    gains = np.array(
        [[i in liked for i in row] for row, liked in zip(lists.tolist(), likes, strict=True)], float
    )
    relevant = np.array(list(map(len, likes)))
    ndcg = compute_accuracy(gains, 1.0 * (np.arange(K) < relevant[:, None]), relevant)["nDCG"]
    return {"lists": lists, "HR": gains.max(axis=1), "nDCG": ndcg}


def read_dataset(data_directory: Path, name: str) -> tuple[Catalogue, pd.DataFrame, str]:
    """Return the catalogue, the log and the kind of item of `name` in `data_directory`."""
    catalogue = read_catalogue(data_directory / "catalogues" / name / "items.csv.gz")
    log = read_ratings(data_directory / "catalogues" / name / "ratings.csv.gz", catalogue).table
    return catalogue, log, KINDS.get(name.removesuffix("-ordered"), "products")


def format_ratio(numerator: Floats, denominator: Floats) -> str:
    """Return mean(`numerator`) / mean(`denominator`), with a 95% delta-method interval.

    The two arrays are paired by user.
    """
    value = numerator.mean() / denominator.mean()
    error = (
        np.std(numerator - value * denominator, ddof=1) / denominator.mean() / len(numerator) ** 0.5
    )
    return f"{value:.2f} ± {1.96 * error:.2f}"


def print_results(title: str, results: Mapping[str, Result]) -> None:
    """Print `results` by label as a Markdown table under `title`."""
    print(f"\n{title}: {len(next(iter(results.values()))['HR']):,} lists\n")
    print("| Scorer | HR@10 | nDCG@10 | Fit, s | Lists, s | Settings |\n" + "| --- " * 6 + "|")
    for label, result in results.items():
        cells = [format_mean_with_interval(result[metric]) for metric in ("HR", "nDCG")]
        cells += [f"{result[step]:.1f}" for step in ("fitting", "ranking")]
        print(f"| {label} | {' | '.join(cells)} | {result['settings']} |", flush=True)
