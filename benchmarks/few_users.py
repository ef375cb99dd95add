"""`auto` with a few users' events, against day zero, over many draws of those users.

    python benchmarks/few_users.py DATA [SET]...

The test is that of catalogues.py, on each set's 400 most used items. A cell is the lowest, the mean
and the highest ratio of `auto`'s nDCG@10 to that of the index alone.
"""

import sys
from pathlib import Path

import numpy as np
from sets import KINDS, BenchmarkDataset, read_datasets

from dayzero.data.ratings import Ratings
from dayzero.scorers.base import Training
from dayzero.scorers.hybrid.auto import Auto

DRAW_COUNTS = {5: 12, 25: 6}  # by user count


def format_row(dataset: BenchmarkDataset) -> str:
    """Return the table row of `dataset`."""
    queries, pool = dataset.build_queries(test=True), dataset.get_training_ratings()
    users = np.flatnonzero(np.bincount(pool.users, pool.liked) > 0)

    def compute_mean_ndcg(ratings: Ratings | None) -> float:
        model = Auto().fit(Training(dataset.catalogue, ratings, dataset.index))
        return float(dataset.compute_ndcg(model, queries).mean())

    day_zero, rng = compute_mean_ndcg(None), np.random.default_rng(0)
    cells = [dataset.name, f"{day_zero:.3f}"]
    for user_count, draw_count in DRAW_COUNTS.items():
        draws = (rng.choice(users, user_count, replace=False) for _ in range(draw_count))
        ratios = [
            compute_mean_ndcg(pool.select_entries(np.isin(pool.users, draw))) / day_zero
            for draw in draws
        ]
        cells.append(f"{min(ratios):.2f}, {np.mean(ratios):.2f}, {max(ratios):.2f}")
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    print("| Set | Day zero | 5 users | 25 users |\n" + "| --- " * 4 + "|")
    for dataset in read_datasets(Path(sys.argv[1]), sys.argv[2:] or list(KINDS)):
        if not dataset.is_complete:
            print(format_row(dataset), flush=True)
