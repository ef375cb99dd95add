"""How many times fewer visitors interleaving needs than a split, on a replay of online-retail.

    python benchmarks/interleaving.py DATA

The scorers are fitted on the first four fifths of the purchases. A visitor is a returning customer,
drawn at random, with their first later basket. They are shown ten items, look at rank r with a
probability of 1 / log2(r + 1), and buy what they look at if it is in that basket. A visitor brings
the same chance of a purchase to both designs, and each is read at every look by dayzero's own
analysis. The figure is the number of visitors at which 80% of the runs have named the winner.

That favours the split, which sees no purchase but those from the list. A real one also counts what
customers buy anyway. The last column adds each visitor's real basket to their total, and is the
traffic that the analysis then asks for, since it is too much to simulate.
"""

import sys
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from dayzero import Recommender
from dayzero.data.arrays import Floats
from dayzero.evaluation.online.ab_testing import analyse_experiment
from dayzero.evaluation.online.preferences import analyse_interleaving
from dayzero.evaluation.online.results import UserOutcomes
from dayzero.evaluation.online.sequential import estimate_traffic_factor
from dayzero.postprocess.interleaving import draft_items

K, RUN_COUNT, DRAW_COUNT, POWER = 10, 200, 20, 0.8
LOOK_RATES = 1 / np.log2(np.arange(K) + 2)
VISITOR_COUNTS = np.unique(np.geomspace(20, 300_000, 70).astype(int))
SCORER_SETTINGS = {"auto": {"index": False}, "trending": {}, "ease": {}, "popularity": {}}
PAIRS = (("popularity", "ease"), ("trending", "auto"), ("ease", "trending"))

type Lists = dict[str, list[str]]
type Baskets = dict[str, set[str]]


def build_lists(directory: Path) -> tuple[dict[str, Lists], Baskets]:
    """Return each scorer's lists and the later baskets, by customer, of the set in `directory`."""
    log = pd.read_csv(directory / "ratings.csv.gz", dtype={"user_id": str, "item_id": str})
    is_past = log["timestamp"] <= log["timestamp"].quantile(0.8, interpolation="lower")
    past, later = log[is_past], log[~is_past]
    later = later[later["user_id"].isin(past["user_id"])]
    later = later[later["timestamp"] == later.groupby("user_id")["timestamp"].transform("min")]
    baskets = later.groupby("user_id")["item_id"].agg(set).to_dict()
    lists = {}
    for scorer, settings in SCORER_SETTINGS.items():
        recommender = Recommender(
            directory / "items.csv.gz", past, scorer=scorer, settings=settings
        )
        frame = recommender.recommend(user=list(baskets), k=K).astype(str)
        lists[scorer] = frame.groupby("user_id")["item_id"].agg(list).to_dict()
    return lists, baskets


def draw_visits(control: Lists, treatment: Lists, baskets: Baskets) -> tuple[Floats, Floats]:
    """Return the purchases under a split and under interleaving, each of shape [2, visits].

    Args:
        control: The first variant's lists.
        treatment: The second variant's lists.
        baskets: What each customer would buy. Each makes `DRAW_COUNT` visits.
    """
    rng, split, interleaved = np.random.default_rng(0), [], []
    for user_id, basket in baskets.items():
        lists = control[user_id], treatment[user_id]
        for _ in range(DRAW_COUNT):
            is_seen, credit = rng.random(K) < LOOK_RATES, [0, 0]
            split.append([is_seen @ [int(item in basket) for item in items] for items in lists])
            for rank, pick in enumerate(islice(draft_items(lists, len(split)), K)):
                is_bought = is_seen[rank] and lists[pick.team][pick.position] in basket
                credit[pick.team] += pick.earns_credit and is_bought
            interleaved.append(credit)
    return np.array(split, float).T, np.array(interleaved, float).T


def count_visitors(purchases: Floats, is_split: bool, expected: str, seed: int) -> float:
    """Return the number of visitors at the first look that names a winner, if it is the right one.

    Args:
        purchases: The visits to draw from, of shape [2, visits].
        is_split: Whether each visitor sees only one variant.
        expected: The better variant.
        seed: The seed of the draw.
    """
    rng, visits = np.random.default_rng(seed), np.zeros(0, int)
    analyse: Callable = analyse_experiment if is_split else analyse_interleaving
    for count in VISITOR_COUNTS:
        visits = np.append(visits, rng.integers(purchases.shape[1], size=count - len(visits)))
        outcomes = {}
        for index, name in enumerate(("control", "treatment")):
            bought = purchases[index, visits[index::2] if is_split else visits]
            outcomes[name] = UserOutcomes(0 * bought, bought, 0 * bought)
        if winner := analyse(outcomes).winner:
            return count if winner == expected else np.inf
    return np.inf


def estimate_visitors(purchases: Floats, basket_sizes: Floats) -> float:
    """Return the visitors that a split needs if `basket_sizes` are added to its `purchases`."""
    totals = purchases + basket_sizes
    totals = totals.clip(max=np.quantile(totals, 0.99))  # as the analysis caps them
    standard_error = np.sqrt(totals.var(axis=1).sum() / totals.shape[1])
    effect_size = abs(totals[1].mean() - totals[0].mean()) / standard_error
    return totals.size * estimate_traffic_factor(effect_size, totals.sum())


def main(data_directory: Path) -> None:
    """Print a row for each pair of scorers, on the set in `data_directory`."""
    lists, baskets = build_lists(data_directory / "catalogues/online-retail")
    print(f"{len(baskets):,} customers")
    basket_sizes = np.repeat([len(basket) for basket in baskets.values()], DRAW_COUNT)
    print("| Control | Treatment | Lift | Interleaved | Split | Times fewer | On all purchases |")
    for control, treatment in PAIRS:
        split, interleaved = draw_visits(lists[control], lists[treatment], baskets)
        lift = split[1].mean() / split[0].mean() - 1
        expected = "treatment" if lift > 0 else "control"
        counts = np.array(
            [
                [count_visitors(purchases, is_split, expected, seed) for seed in range(RUN_COUNT)]
                for purchases, is_split in ((split, True), (interleaved, False))
            ]
        )
        needed = np.quantile(counts, POWER, axis=1, method="higher")
        if np.isinf(needed).any():
            cells = (f"{n:,.0f}" if n < np.inf else "No winner" for n in needed[::-1])
            print(f"| `{control}` | `{treatment}` | {lift:+.0%} | {' | '.join(cells)} | | |")
            continue
        resampled = counts[:, np.random.default_rng(0).integers(RUN_COUNT, size=(1000, RUN_COUNT))]
        ratios = np.divide(*np.quantile(resampled, POWER, axis=2, method="higher"))
        low, high = np.quantile(ratios, [0.025, 0.975], method="nearest")
        print(
            f"| `{control}` | `{treatment}` | {lift:+.0%} | {needed[1]:,.0f} | {needed[0]:,.0f} "
            f"| {needed[0] / needed[1]:.1f} ({low:.1f} to {high:.1f}) "
            f"| {estimate_visitors(split, basket_sizes):,.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
