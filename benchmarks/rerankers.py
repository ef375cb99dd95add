"""`auto`'s reranker network against LightGBM, and reranking before against after a filter.

    python benchmarks/rerankers.py learners|filters DATA [SET]...

It needs the LightGBM of peers.txt. The queries are those on which `auto` trains, with no item index
and none of the test users of sets.py. Three fifths of the users train the retrieval head and both
learners, and the others are scored. Both learners get the same candidates and features, start from
the retrieval scores, and hold out 15% of their users. The network chooses the strength of its
correction on those, and LightGBM its number of trees and its configuration.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from time import process_time
from timeit import repeat
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import log_softmax
from sets import BenchmarkDataset, read_datasets

from dayzero.data.arrays import Bools, Floats, Keys, hash_texts, mix_hashes
from dayzero.scorers.hybrid.feature_extraction import FeatureBlock
from dayzero.scorers.hybrid.feature_models import FeatureModels
from dayzero.scorers.hybrid.query_types import LogShape
from dayzero.scorers.hybrid.ranker import Ranker
from dayzero.scorers.hybrid.reranker import Reranker, RerankerExamples, compute_context
from dayzero.scorers.hybrid.training import ValidationSet, build_validation_sets, fit_ranker
from dayzero.scorers.hybrid.validation_folds import ValidationQuery

SET_NAMES = ["steam", "amazon-office", "online-retail", "kmrd-korean"]
MAX_QUERY_COUNT, MIN_USER_COUNT = 4000, 100  # of each query type, on each side of the split
CATEGORY_COUNTS = (5, 20, 100)
BATCH_SIZE = 256
DISCOUNTS = 1 / np.log2(2 + np.arange(10))
MAX_TREE_COUNT, EARLY_STOPPING_ROUNDS = 300, 30
SHARED_PARAMETERS = {
    "objective": "lambdarank",
    "metric": "ndcg",
    "eval_at": [10],
    "learning_rate": 0.1,
    "max_bin": 63,
    "min_data_in_leaf": 100,
    "feature_fraction": 0.7,
    "num_threads": 1,
    "force_col_wise": True,
    "deterministic": True,
    "verbosity": -1,
}
CONFIGURATIONS: dict[str, dict[str, Any]] = {
    "4 leaves": {"num_leaves": 4},
    "15 leaves": {"num_leaves": 15, "learning_rate": 0.05, "lambda_l2": 10},
    "63 leaves": {"num_leaves": 63, "learning_rate": 0.05, "lambda_l2": 10},
    "extra trees": {"num_leaves": 15, "extra_trees": True, "lambda_l2": 1},
    "xendcg": {"num_leaves": 15, "objective": "rank_xendcg", "lambda_l2": 1},
}

Corrector = Callable[[Floats, Floats], Floats]


def build_tree_inputs(features: Floats, scores: Floats) -> Floats:
    """Return a row for each candidate, which holds the list's context as the network sees it."""
    log_shares = log_softmax(scores, axis=1)
    context = np.exp(log_shares)[:, None] @ features
    columns = [features, features - context, scores[..., None], log_shares[..., None]]
    return np.concatenate(columns, axis=2).reshape(scores.size, -1)


def fit_booster(data: RerankerExamples, configuration: dict[str, Any]) -> lightgbm.Booster:
    """Train LightGBM with `configuration` on the queries of `data` that retrieved a target."""
    has_target = data.gains.any(axis=1)
    users = np.unique(data.users[has_target])
    held_out = np.random.default_rng(0).permutation(users)[: round(0.15 * len(users))]
    is_held_out = np.isin(data.users, held_out)

    def build_dataset(mask: Bools, reference: lightgbm.Dataset | None = None) -> lightgbm.Dataset:
        return lightgbm.Dataset(
            build_tree_inputs(data.features[mask], data.scores[mask]),
            (data.gains[mask] > 0).ravel(),
            reference,
            group=np.full(mask.sum(), data.scores.shape[1]),
            init_score=data.scores[mask].ravel(),
        )

    train_set = build_dataset(has_target & ~is_held_out)
    return lightgbm.train(
        SHARED_PARAMETERS | configuration,
        train_set,
        MAX_TREE_COUNT,
        [build_dataset(has_target & is_held_out, train_set)],
        callbacks=[lightgbm.early_stopping(EARLY_STOPPING_ROUNDS, verbose=False)],
    )


def predict_network_corrections(network: Reranker, features: Floats, scores: Floats) -> Floats:
    """Return what `network` adds to the `scores` of candidates with these `features`."""
    return network.predict_corrections(features, compute_context(features, scores))


def predict_tree_corrections(booster: lightgbm.Booster, features: Floats, scores: Floats) -> Floats:
    """Return what `booster` adds to the `scores` of candidates with these `features`."""
    inputs = build_tree_inputs(features, scores)
    return np.reshape(booster.predict(inputs, num_threads=1), scores.shape)


def compute_ndcg(scores: Floats, gains: Floats) -> Floats:
    """Return nDCG@10 for each row of `scores`, given `gains` that are divided by the ideal DCG."""
    return np.take_along_axis(gains, np.argsort(-scores, axis=1)[:, :10], axis=1) @ DISCOUNTS


def time_corrector(correct: Corrector, data: RerankerExamples, query_count: int) -> float:
    """Return the milliseconds in which `correct` serves the first `query_count` rows of `data`."""
    call = partial(correct, data.features[:query_count], data.scores[:query_count])
    return 1000 * min(repeat(call, timer=process_time, number=1, repeat=5))


def compare_learners(
    train_set: ValidationSet, scored_set: ValidationSet, ranker: Ranker
) -> tuple[pd.DataFrame, dict[str, float]]:
    """Return each query's nDCG@10 under each learner, and the learners' CPU times.

    Args:
        train_set: The queries on which the learners train.
        scored_set: Other users' queries.
        ranker: Its retrieval head selects the candidates.
    """
    names = train_set.list_feature_names()
    train_data, data = (
        s.build_reranker_examples(names, ranker.retrieval) for s in (train_set, scored_set)
    )
    correctors: dict[str, Corrector] = {"head": lambda _, scores: 0 * scores}
    start = process_time()
    network = Reranker.fit(names, train_data)
    fit_seconds = {"network": process_time() - start}
    correctors["network"] = (
        partial(predict_network_corrections, network) if network else correctors["head"]
    )
    held_out_ndcg = {}
    for name, configuration in CONFIGURATIONS.items():
        start = process_time()
        booster = fit_booster(train_data, configuration)
        fit_seconds[name] = process_time() - start
        correctors[name] = partial(predict_tree_corrections, booster)
        held_out_ndcg[name] = booster.best_score["valid_0"]["ndcg@10"]
    selected = max(held_out_ndcg, key=held_out_ndcg.__getitem__)
    correctors["LightGBM"], fit_seconds["LightGBM"] = correctors[selected], fit_seconds[selected]
    ndcg = {
        name: compute_ndcg(data.scores + correct(data.features, data.scores), data.gains)
        for name, correct in correctors.items()
    }
    times = {}
    for name in ("network", "LightGBM"):
        times[f"{name}: fit s"] = fit_seconds[name]
        times[f"{name}: list ms"] = time_corrector(correctors[name], data, 1)
        times[f"{name}: batch ms"] = time_corrector(correctors[name], data, BATCH_SIZE)
    return pd.DataFrame(ndcg | {"user": data.users}), times


def compare_filter_orders(
    scored_set: ValidationSet, ranker: Ranker, categories: Keys
) -> pd.DataFrame:
    """Return each query's nDCG@10 within the category of one of its targets.

    Args:
        scored_set: The queries.
        ranker: It retrieves either from the whole catalogue or from the category.
        categories: The category of each item.
    """

    def score_block(queries: Sequence[ValidationQuery], features: FeatureBlock) -> pd.DataFrame:
        histories = [query.history for query in queries]
        eligible = np.array([categories == categories[q.targets.likes[0]] for q in queries])
        gains = np.zeros(eligible.shape)
        for row, query in enumerate(queries):
            eligible[row, query.history.items] = False
            targets = query.targets.likes[eligible[row, query.targets.likes]]
            gains[row, targets] = 1 / DISCOUNTS[: len(targets)].sum()
        ndcg = {
            name: compute_ndcg(
                np.where(eligible, ranker.score(features, histories, mask), -np.inf), gains
            )
            for name, mask in (("filter last", None), ("filter first", eligible))
        }
        return pd.DataFrame(ndcg | {"user": [query.user for query in queries]})

    return pd.concat(scored_set.map_blocks(score_block))


def split_users(dataset: BenchmarkDataset) -> Iterator[tuple[ValidationSet, ValidationSet, Ranker]]:
    """Yield the training and scored queries of each type in `dataset`, and a ranker for them."""
    ratings, keys = dataset.get_training_ratings(), dataset.catalogue.keys
    shape = LogShape.from_ratings(ratings)
    models = FeatureModels.fit(ratings, None, keys, shape, np.zeros(len(keys), bool))
    is_scored = mix_hashes(hash_texts(ratings.user_ids), 1) % 5 < 2

    def select_users(validation_set: ValidationSet, mask: Bools) -> ValidationSet:
        limit = MAX_QUERY_COUNT // max(len(validation_set.query_groups), 1)
        groups = [
            (extractor, selected[:limit])
            for extractor, queries in validation_set.query_groups
            if (selected := [query for query in queries if mask[query.user]])
        ]
        return validation_set._replace(query_groups=groups)

    for validation_set in build_validation_sets(ratings, models, keys, shape):
        train_set, scored_set = (select_users(validation_set, m) for m in (~is_scored, is_scored))
        user_count = len(
            {query.user for _, queries in scored_set.query_groups for query in queries}
        )
        if validation_set.query_type != "stranger" and user_count >= MIN_USER_COUNT:
            yield train_set, scored_set, fit_ranker(train_set, ratings, False)


def summarize_ndcg(table: pd.DataFrame, baseline: str) -> dict[str, str]:
    """Format the means over the users of `table`, with paired differences from `baseline`."""
    users = table.groupby(["set", "user"]).mean(numeric_only=True)
    differences = users.drop(columns=baseline).sub(users[baseline], axis=0)
    return {"users": str(len(users)), baseline: f"{users[baseline].mean():.4f}"} | {
        name: f"{values.mean():+.4f} ± {1.96 * stats.sem(values):.4f}"
        for name, values in differences.items()
    }


def print_ndcg(table: pd.DataFrame, baseline: str) -> None:
    """Print `table` by set and query type, by set, and pooled, against the column `baseline`."""
    groups = [*table.groupby(["set", "type"]), *table.groupby(["set"]), (["all"], table)]
    rows = {", ".join(key): summarize_ndcg(group, baseline) for key, group in groups}
    print(pd.DataFrame(rows).T.to_string(), end="\n\n")


def report_learners(datasets: Iterator[BenchmarkDataset]) -> None:
    """Print the accuracy and the CPU times of the network and of LightGBM on `datasets`."""
    tables, times = [], {}
    for dataset in datasets:
        for train_set, scored_set, ranker in split_users(dataset):
            name = f"{dataset.name}, {train_set.query_type}"
            table, times[name] = compare_learners(train_set, scored_set, ranker)
            tables.append(table.assign(set=dataset.name, type=train_set.query_type))
    print_ndcg(pd.concat(tables), "network")
    time_table = pd.DataFrame(times)
    print(time_table.assign(median=time_table.median(axis=1)).T.round(3).to_string())


def report_filters(datasets: Iterator[BenchmarkDataset]) -> None:
    """Print the accuracy on `datasets` within pseudo-random categories of several sizes."""
    tables = defaultdict(list)
    for dataset in datasets:
        hashes = mix_hashes(dataset.catalogue.keys, 7)
        for (_, scored_set, ranker), count in product(split_users(dataset), CATEGORY_COUNTS):
            table = compare_filter_orders(scored_set, ranker, hashes % count)
            tables[count].append(table.assign(set=dataset.name, type=scored_set.query_type))
    for count in CATEGORY_COUNTS:
        print(f"One of {count} categories")
        print_ndcg(pd.concat(tables[count]), "filter last")


if __name__ == "__main__":
    report = {"learners": report_learners, "filters": report_filters}[sys.argv[1]]
    report(s for s in read_datasets(Path(sys.argv[2]), sys.argv[3:] or SET_NAMES) if s.is_complete)
