"""The current visit: a known customer's list once three items of a new basket are known.

    python benchmarks/visits.py DATA [online-retail | groceries-journey]... [--log VARIANT]

The log is split where a fifth of its rows remain. Of each returning customer's first later basket
of five items or more, three random items are the visit so far, and the rest are the targets. Every
list comes from the Python API. With --development, the split is made again within the earlier rows.
"""

import argparse
import copy
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from study_metrics import format_mean_with_interval

from dayzero import Recommender

DATASET_NAMES = ("online-retail", "groceries-journey")
VISIT_SIZE, MIN_BASKET_SIZE, TRAINING_SHARE, K = 3, 5, 0.8, 10
DISCOUNTS = 1 / np.log2(2 + np.arange(K))
# What the recommender is told of the earlier rows.
LOG_VARIANTS: dict[str, Callable[[pd.DataFrame], pd.DataFrame]] = {
    "whole": lambda log: log,
    "no-times": lambda log: log.drop(columns="timestamp"),
    "no-baskets": lambda log: log.assign(timestamp=log.groupby("user_id").cumcount()),
    "seconds-apart": lambda log: log.assign(
        timestamp=log["timestamp"] + 5 * log.groupby(["user_id", "timestamp"]).cumcount()
    ),
    "day-zero": lambda log: log,
}


class Visit(NamedTuple):
    """A customer, and their later basket in two parts."""

    user_id: str
    items: list[str]
    targets: set[str]
    purchases: set[str]  # the items of the customer's earlier rows


def split_log(log: pd.DataFrame, seed: int = 0) -> tuple[pd.DataFrame, list[Visit]]:
    """Return the earlier rows of `log` in random order, and visits that are drawn with `seed`."""
    log = log.sample(frac=1, random_state=seed).sort_values("timestamp", kind="stable")
    is_earlier = log["timestamp"] < log["timestamp"].quantile(TRAINING_SHARE)
    purchases, visits = log[is_earlier].groupby("user_id")["item_id"].agg(set), {}
    baskets = log[~is_earlier].groupby(["timestamp", "user_id"])["item_id"].unique()
    for (_, user_id), items in baskets.items():
        if len(items) >= MIN_BASKET_SIZE and user_id in purchases and user_id not in visits:
            parts = list(items[:VISIT_SIZE]), set(items[VISIT_SIZE:])
            visits[user_id] = Visit(user_id, *parts, purchases[user_id])
    return log[is_earlier], list(visits.values())


def compute_ndcg(item_ids: Iterable[str], targets: set[str]) -> float:
    """Return the nDCG@10 of the list `item_ids` against `targets`."""
    hits = [item_id in targets for item_id in item_ids][:K]
    return float(DISCOUNTS[: len(hits)] @ hits / DISCOUNTS[: len(targets)].sum())


def measure_requests(
    recommender: Recommender, visits: list[Visit], repeats: bool = False
) -> pd.DataFrame:
    """Return the nDCG@10 of each of `visits` (rows) for each way of asking `recommender`.

    Without `repeats`, an earlier purchase is neither a target nor in any list.
    """
    if not repeats:
        visits = [visit._replace(targets=visit.targets - visit.purchases) for visit in visits]
        visits = [visit for visit in visits if visit.targets]
    user_ids, browsing = [visit.user_id for visit in visits], copy.copy(recommender)
    browsing.add_events(
        [
            {"user_id": visit.user_id, "item_id": item_id, "event": "view"}
            | {"timestamp": 1_700_000_000 + 40 * index}
            for visit in visits
            for index, item_id in enumerate(visit.items)
        ]
    )
    history_lists, view_lists = (
        source.recommend(user=user_ids, k=k, repeats=repeats)
        .groupby("user_id")["item_id"]
        .agg(list)
        for source, k in ((recommender, K + VISIT_SIZE), (browsing, K))
    )
    rows = []
    for user_id, items, targets, purchases in visits:
        excluded = [] if repeats else list(purchases)
        lists = {
            "History alone": [item for item in history_lists[user_id] if item not in items],
            "Cart alone": recommender.recommend(items, exclude=excluded)["item_id"],
            "`similar` of the cart": recommender.similar(items, exclude=excluded)["item_id"],
            "History and cart": recommender.recommend(items, user=user_id, repeats=repeats)[
                "item_id"
            ],
            "History and views": view_lists[user_id],
        }
        rows.append({label: compute_ndcg(ids, targets) for label, ids in lists.items()})
    return pd.DataFrame(rows)


def measure_baseline(log: pd.DataFrame, visits: list[Visit], repeats: bool) -> np.ndarray:
    """Return the nDCG@10 of counting what shared a basket of `log` with the items of `visits`.

    `repeats` is as in `measure_requests`.
    """
    baskets = log.groupby(["user_id", "timestamp"])["item_id"].unique()
    rows = baskets.reset_index(drop=True).explode()
    baskets_by_item, values = rows.groupby(rows).groups, []
    for _, items, targets, purchases in visits:
        excluded = {*items} if repeats else {*items, *purchases}
        if targets - excluded:
            shared = [basket for item in items for basket in baskets_by_item.get(item, ())]
            counts = pd.Series(np.concatenate([[], *baskets.to_numpy()[shared]])).value_counts()
            ranked = (item for item in counts.index[: K + len(excluded)] if item not in excluded)
            values.append(compute_ndcg(ranked, targets - excluded))
    return np.array(values)


def read_tables(data_directory: Path, name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the items and the log of the set `name` in `data_directory`."""
    directory, types = data_directory / "catalogues" / name, {"item_id": str, "user_id": str}
    items, log = (pd.read_csv(directory / f"{n}.csv.gz", dtype=types) for n in ("items", "ratings"))
    # Each item is its own group, since many of the grocer's titles repeat.
    return items.assign(group=items["item_id"]) if name == "groceries-journey" else items, log


def main() -> None:
    """Print a table for each set."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("names", nargs="*", default=DATASET_NAMES)
    parser.add_argument("--log", choices=LOG_VARIANTS, default="whole")
    parser.add_argument("--model", help="the language model, such as none")
    parser.add_argument("--no-index", action="store_true", help="use the events alone")
    parser.add_argument("--step", type=int, default=1, help="measure every n-th customer")
    parser.add_argument("--development", action="store_true")
    arguments = parser.parse_args()
    for name in arguments.names:
        items, log = read_tables(arguments.data_directory, name)
        earlier, visits = split_log(split_log(log)[0] if arguments.development else log)
        visits, settings = visits[:: arguments.step], {"index": not arguments.no_index}
        options = {"kind": "products", "model": arguments.model, "settings": settings}
        if arguments.log == "day-zero":
            recommender = Recommender(items, **options)
            recommender.add_events(earlier)
        else:
            recommender = Recommender(items, LOG_VARIANTS[arguments.log](earlier), **options)
        for repeats in (False, True)[: 1 + earlier.duplicated(["user_id", "item_id"]).any()]:
            table = measure_requests(recommender, visits, repeats)
            table["Counts of shared baskets"] = measure_baseline(earlier, visits, repeats)
            print(f"\n{name}, {arguments.log}, {repeats=}: {len(table):,} customers\n")
            print("| Request | nDCG@10 | Less history and cart |\n| --- | --- | --- |")
            for label, values in table.items():
                differences = values - table["History and cart"]
                cells = (format_mean_with_interval(x.to_numpy()) for x in (values, differences))
                print(f"| {label} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
