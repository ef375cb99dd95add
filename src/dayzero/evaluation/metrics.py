"""Per-user ranking metrics, and diversity metrics over all users' lists."""

import numpy as np
import pandas as pd

from dayzero.data.arrays import Floats, Ints
from dayzero.evaluation.split import Split
from dayzero.postprocess.coverage import count_items_of_top_like


def compute_ndcg(gains: Floats, ideal_gains: Floats) -> Floats:
    """Return each user's nDCG from `gains` and `ideal_gains`, both [users, k]."""
    discounts = 1 / np.log2(np.arange(gains.shape[1]) + 2)
    return np.asarray((gains @ discounts) / (ideal_gains @ discounts))


def compute_accuracy(
    gains: Floats, ideal_gains: Floats, relevant_counts: Ints
) -> dict[str, Floats]:
    """Return each user's accuracy metrics by name, as trec_eval defines them.

    Args:
        gains: The gain at each rank, as [users, k].
        ideal_gains: The same for the best possible lists.
        relevant_counts: Each user's number of relevant items.
    """
    ranks = np.arange(1, gains.shape[1] + 1)
    hits = gains > 0
    return {
        "nDCG": compute_ndcg(gains, ideal_gains),
        "MAP": (hits * hits.cumsum(axis=1) / ranks).sum(axis=1) / relevant_counts,
        "Recall": hits.sum(axis=1) / relevant_counts,
        "Precision": hits.mean(axis=1),
        "MRR": (hits / ranks).max(axis=1),
    }


def compute_coverage(counts: Floats) -> Floats:
    """Return the share of items that are recommended at all, from `counts` as [..., items]."""
    return np.asarray((counts > 0).mean(axis=-1))


def compute_gini(counts: Floats) -> Floats:
    """Return one minus the Gini index of `counts` as [..., items], so 1 if all are equal."""
    item_count = counts.shape[-1]
    weights = 2.0 * np.arange(1, item_count + 1) - item_count - 1
    inequality = np.sort(counts, axis=-1) @ weights
    return np.asarray(1 - inequality / np.maximum((item_count - 1) * counts.sum(axis=-1), 1))


def compute_concentration(lists: pd.DataFrame, split: Split) -> Floats:
    """Return, per user of `split`, the largest share of `lists` that is nearest to one like."""
    catalogue = split.study.catalogue
    items = np.full((len(split.user_ids), split.study.protocol.k), -1)
    cells = split.find_users(lists), lists["rank"].to_numpy() - 1
    items[cells] = catalogue.get_positions(lists["item_id"])
    likes = [history.likes for history in split.build_histories()]
    counts = count_items_of_top_like(catalogue, likes, items)
    return np.asarray(counts / np.maximum((items >= 0).sum(axis=1), 1))


def compute_user_metrics(lists: pd.DataFrame, split: Split) -> dict[str, Floats]:
    """Return the metrics of each task in `lists` by name, with a value per user of `split`."""
    values: dict[str, Floats] = {}
    for task, rows in lists.groupby("task"):
        values |= (_compute_candidate_metrics if task == "candidates" else compute_list_metrics)(
            rows, split
        )
    return values


def _compute_candidate_metrics(lists: pd.DataFrame, split: Split) -> dict[str, Floats]:
    """Return whether each user's positive is at rank 1. A user with no list scores 0."""
    positives = split.held_out[split.held_out["role"] == "positive"]
    hits = lists[lists["rank"] == 1].merge(positives, on=["user_id", "item_id"])
    return {"MAP@1": pd.Index(split.user_ids).isin(hits["user_id"]).astype(float)}


def compute_list_metrics(lists: pd.DataFrame, split: Split) -> dict[str, Floats]:
    """Return the accuracy and novelty of `lists` per user of `split`. A missing list scores 0."""
    user_count, k, study = len(split.user_ids), split.study.protocol.k, split.study
    targets, users = split.ground_truth, split.find_users(lists)
    items = study.catalogue.get_positions(lists["item_id"])
    pairs = users.astype(np.int64) * len(study.catalogue) + items
    matches = np.minimum(np.searchsorted(targets.pairs, pairs), len(targets.pairs) - 1)
    is_hit = targets.pairs[matches] == pairs
    gains = np.zeros((user_count, k))
    gains[users, lists["rank"].to_numpy() - 1] = targets.gains[matches] * is_hit
    values = compute_accuracy(gains, targets.ideal_gains, targets.relevant_counts)

    rater_counts = np.maximum(study.ratings.user_counts[items], 1)
    bits = np.bincount(users, np.log2(len(study.ratings.user_ids) / rater_counts), user_count)
    values["Novelty"] = bits / np.maximum(np.bincount(users, minlength=user_count), 1)
    if study.protocol.split == "folds":
        # Valcarce's form: Σ ln(test users / raters).
        nats = np.log(user_count / rater_counts)
        values["MSI"] = np.bincount(users, nats, user_count).astype(float)
    return {f"{name}@{k}": value for name, value in values.items()}
