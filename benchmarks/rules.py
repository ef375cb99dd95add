"""The accuracy of the scenario `trending`, and the cost of each rule, on online-retail.

    python benchmarks/rules.py DATA

Each day's customers get the ten items that lead on the purchases before that day. The first half of
the days chose the half-life, and the second half is reported, with a 95% interval over the days.
"""

import sys
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

from dayzero import ListOptions, Recommender
from dayzero.data.catalogue import Catalogue
from dayzero.data.ratings import Ratings
from dayzero.engine import trends
from dayzero.engine.request import RecommendationRequest
from dayzero.recommending.engine_inputs import create_engine
from dayzero.scorers.collaborative.trending import Trending

K, DAY, DAY_STEP, REQUEST_COUNT = 10, 86_400, 3, 300
DISCOUNTS = 1 / np.log2(np.arange(K) + 2)
RULES = {
    "none": {},
    "`where`, relative to the item": {"where": "price>item.price"},
    "`offset=40`": {"offset": 40},
    "`pin`": {"pin": {"item_id": "22423", "rank": 2}},
    "`boost`": {"boost": {"where": "price>15", "factor": 2}},
    "`max_per`": {"max_per": {"maker": 2}},
    "`trending`": {"scenario": "trending"},
}


def score_day(log: pd.DataFrame, catalogue: Catalogue, day: int) -> dict[str, float]:
    """Return each method's mean nDCG@10 over the customers of `day` in `log` of `catalogue`."""
    days, items = log["timestamp"].to_numpy() // DAY, catalogue.get_positions(log["item_id"])
    ratings = Ratings.from_log(log[days < day], catalogue)
    scores = {
        "Orders of all time": np.bincount(items[days < day]),
        "Orders of the last 7 days": np.bincount(items[(days < day) & (days >= day - 7)], None, K),
        "`--scorer trending`": Trending().compute_decayed_counts(ratings),
    }
    for half_life in (0.5, 1, 2, 4, 8):
        with patch.object(trends, "HALF_LIFE", half_life * DAY):
            live = trends.LiveTrends(trends.LoggedTrends.from_ratings(ratings))
            scores[f"Scenario, half-life {half_life} days"] = live.compute_scores(len(catalogue))
    baskets = pd.Series(items[days == day]).groupby(log["user_id"].to_numpy()[days == day]).unique()
    results = {}
    for name, values in scores.items():
        top = np.argsort(-values)[:K]
        gains = [DISCOUNTS @ np.isin(top, x) / DISCOUNTS[: len(x)].sum() for x in baskets]
        results[name] = float(np.mean(gains))
    return results


def print_accuracy(log: pd.DataFrame, catalogue: Catalogue) -> None:
    """Print each method's nDCG@10 on the earlier and the later days of `log` of `catalogue`."""
    days = np.unique(log["timestamp"] // DAY)[20::DAY_STEP]
    table = pd.DataFrame([score_day(log, catalogue, day) for day in days])
    earlier, later = table[: len(days) // 2], table[len(days) // 2 :]
    for name in table:
        margin = 1.96 * later[name].sem()
        print(f"| {name} | {earlier[name].mean():.3f} | {later[name].mean():.3f} ± {margin:.3f} |")


def print_costs(recommender: Recommender) -> None:
    """Print the CPU time that the engine of `recommender` takes for a list under each rule."""
    engine = create_engine(recommender._data, lambda: recommender._fitted)
    user_ids = recommender._data.ratings.user_ids[:REQUEST_COUNT]
    for name, options in RULES.items():
        durations = []
        for user_id in user_ids:
            start = time.process_time()
            request = RecommendationRequest(
                user_ids=[user_id], likes=[22720], options=ListOptions(**options)
            )
            engine.recommend(request).to_records()
            durations.append(time.process_time() - start)
        print(f"| {name} | {1000 * np.median(durations):.2f} ms |")


def main(data_directory: Path) -> None:
    """Print both tables for the set in `data_directory`."""
    directory = data_directory / "catalogues/online-retail"
    items, rng = pd.read_csv(directory / "items.csv.gz", dtype=str), np.random.default_rng(0)
    # The set has no attributes, so these are drawn at random.
    items["price"], items["maker"] = (rng.integers(1, 21, len(items)) for _ in range(2))
    recommender = Recommender(items, directory / "ratings.csv.gz", settings={"index": False})
    print_accuracy(recommender._data.log, recommender._data.catalogue)
    print_costs(recommender)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
