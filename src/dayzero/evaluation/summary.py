"""Metrics with bootstrap intervals, and paired tests between runs."""

from collections import defaultdict
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import stats
from scipy.sparse import csr_array

from dayzero.data import schemas
from dayzero.data.arrays import Floats
from dayzero.evaluation import metrics
from dayzero.evaluation.split import Split, Study
from dayzero.runtime.progress import iterate_with_progress

_VARIANT_COLUMNS = ["run", "baseline", "uses_ratings", "varied", "value"]
_DIVERSITY_RESAMPLE_COUNT = 100
# Up to this sample size, SciPy handles ties by enumerating all 2ⁿ sign assignments, which is slow.
_MAX_EXACT_SAMPLE_SIZE = 13


class _Bootstrap:
    """Resamples users. A user who is in several folds is drawn for all of them at once."""

    def __init__(self, study: Study, resample_count: int) -> None:
        user_ids = np.unique([user_id for split in study.test_splits for user_id in split.user_ids])
        rng, user_count = np.random.default_rng(study.protocol.seed), len(user_ids)
        # [1 + resamples, users]: how often each user is drawn. The first row is the sample itself.
        weights = np.ones((1 + resample_count, user_count), dtype=np.uint8)
        for row in weights[1:]:
            row[:] = np.bincount(rng.integers(user_count, size=user_count), minlength=user_count)
        self.weights_by_fold = {
            split.fold: weights[:, np.searchsorted(user_ids, split.user_ids)]
            for split in study.test_splits
        }

    def compute_means(self, fold: int, values: Floats) -> Floats:
        """Return [1 + resamples, metrics] from `values` as [users, metrics]."""
        weights = self.weights_by_fold[fold]
        sums = np.concatenate([block @ values for block in np.array_split(weights, 20)])
        means: Floats = sums / np.maximum(weights.sum(axis=1, keepdims=True), 1)
        return means

    def count_items(self, lists: pd.DataFrame, split: Split) -> Floats:
        """Return how often each item is recommended, as [1 + resamples, items in the pool]."""
        users = split.find_users(lists)
        items = split.study.catalogue.get_positions(lists["item_id"])
        shape = (len(split.user_ids), len(split.pool))
        recommended = csr_array((np.ones(len(items)), (users, items)), shape=shape)[:, split.pool]
        weights = self.weights_by_fold[split.fold][: 1 + _DIVERSITY_RESAMPLE_COUNT]
        return np.asarray(weights @ recommended)


def summarise_runs(scores: pd.DataFrame, study: Study, resample_count: int = 2000) -> pd.DataFrame:
    """Return each metric of each run with its 95% interval: a mean over users, then over folds.

    Args:
        scores: The lists from `score_runs`.
        study: The study that they were computed for.
        resample_count: The number of bootstrap resamples.
    """
    if scores.empty:
        return schemas.build_empty_table(schemas.metrics)
    bootstrap, k, rows = _Bootstrap(study, resample_count), study.protocol.k, []
    variants = list(scores.groupby(_VARIANT_COLUMNS, sort=False))
    for variant, lists in iterate_with_progress("Measuring", "runs", variants):
        settings = " ".join(lists["settings"].unique())  # Folds may have chosen differently.
        means, diversities = defaultdict(list), defaultdict(list)
        for split in study.test_splits:
            fold_lists = lists[lists["fold"] == split.fold]
            values = metrics.compute_user_metrics(fold_lists, split)
            whole_lists = fold_lists[fold_lists["task"] == "lists"]
            if len(whole_lists) and not whole_lists["varied"].iloc[0]:
                values[f"Concentration@{k}"] = metrics.compute_concentration(whole_lists, split)
            resampled = bootstrap.compute_means(split.fold, np.column_stack(list(values.values())))
            for name, column in zip(values, resampled.T, strict=True):
                means[name].append(column)
            if len(whole_lists):
                counts = bootstrap.count_items(whole_lists, split)
                diversities[f"Coverage@{k}"].append(metrics.compute_coverage(counts))
                diversities[f"Gini@{k}"].append(metrics.compute_gini(counts))
        for name, fold_values in (means | diversities).items():
            estimate, *replicates = np.mean(fold_values, axis=0)
            low, high = np.quantile(replicates, [0.025, 0.975])
            if name in diversities:
                # Resampling repeats users, which biases diversity down. Only its spread is used.
                margin = 1.96 * np.std(replicates)
                low, high = max(estimate - margin, 0), min(estimate + margin, 1)
            rows.append((*variant, settings, name, estimate, low, high))
    columns = [*_VARIANT_COLUMNS, "settings", "metric", "estimate", "low", "high"]
    case_count = sum(len(split.user_ids) for split in study.test_splits)
    return pd.DataFrame(rows, columns=columns).assign(cases=case_count)


def compare_runs(scores: pd.DataFrame, study: Study) -> pd.DataFrame:
    """Return Wilcoxon's test on `study` between every two runs in `scores`.

    Holm's correction is applied within each metric.
    """
    values_by_metric: dict[str, dict[str, Floats]] = defaultdict(dict)
    for run, lists in scores[scores["varied"] == ""].groupby("run", sort=False):
        folds = [
            metrics.compute_user_metrics(lists[lists["fold"] == split.fold], split)
            for split in study.test_splits
        ]
        for metric in ("MAP@1", f"nDCG@{study.protocol.k}"):
            if metric in folds[0]:
                values = np.concatenate([fold[metric] for fold in folds])
                values_by_metric[metric][str(run)] = values
    rows = []
    for metric, values_by_run in values_by_metric.items():
        for first, second in combinations(values_by_run, 2):
            differences = (values_by_run[first] - values_by_run[second]).round(12)
            p_value = compute_wilcoxon_p_value(differences)
            rows.append((metric, first, second, float(differences.mean()), p_value))
    table = pd.DataFrame(rows, columns=["metric", "run", "other", "difference", "p"])
    table = table.astype({"difference": float, "p": float})
    p_values = table.groupby("metric")["p"]
    return table.assign(p_holm=p_values.transform(lambda p: apply_holm_correction(p.to_numpy())))


def compute_wilcoxon_p_value(differences: Floats) -> float:
    """Return the two-sided p-value of the signed-rank test on the nonzero `differences`."""
    differences = differences[differences != 0]
    if len(differences) > _MAX_EXACT_SAMPLE_SIZE:
        return float(stats.wilcoxon(differences).pvalue)
    # Doubled, so that the mean ranks of ties are integers.
    ranks = (2 * stats.rankdata(np.abs(differences))).astype(int)
    counts = np.zeros(ranks.sum() + 1)  # of sign assignments, by the sum of the positive ranks
    counts[0] = 1
    for rank in ranks:
        counts[rank:] = counts[rank:] + counts[:-rank]
    statistic = min(ranks[differences > 0].sum(), ranks[differences < 0].sum())
    return min(float(2 * counts[: statistic + 1].sum() / counts.sum()), 1.0)


def apply_holm_correction(p_values: Floats) -> Floats:
    """Return `p_values` adjusted by Holm's step-down method."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(p_values), 0, -1))
    return np.minimum(adjusted, 1)
