"""Accuracy on day zero, and as ratings arrive, on users who were not used for any tuning.

    python benchmarks/handover.py DATA [ml-1m | ml-latest-small | goodbooks]

Each user names five titles. On MovieLens 1M that is the notebook's protocol with 60% of the
users tested. The other two use the written protocol, the same shipped weights, and their 1,500 most
rated items, which keeps the index to minutes. Intervals are 95%.
"""

import sys
from pathlib import Path
from typing import Any

import pandas as pd
from study_metrics import (
    NOTEBOOK_PROTOCOL,
    build_study,
    compute_user_metrics,
    format_mean_with_interval,
)

from dayzero.data.arrays import Floats
from dayzero.evaluation.experiment import Experiment
from dayzero.evaluation.runs import score_runs
from dayzero.readers.schemas.catalogues import read_catalogue
from dayzero.readers.schemas.interactions import read_ratings

PAPER_SETTINGS = {"prompt": "{history},{item}", "separator": ",", "start_token": False}
MAX_ITEM_COUNT = 1500


def read_most_rated(items: Path, ratings: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the tables of the files `items` and `ratings`, limited to the most rated items."""
    catalogue = read_catalogue(items)
    table = read_ratings(ratings, catalogue).table
    item_ids = table["item_id"].value_counts().sort_index().nlargest(MAX_ITEM_COUNT).index
    return catalogue.table[catalogue.table["item_id"].isin(item_ids)], table[
        table["item_id"].isin(item_ids)
    ]


def main(data_directory: Path, name: str = "ml-1m") -> None:
    """Print the table for the set `name` in `data_directory`."""
    kind = "books" if name == "goodbooks" else "movies"
    if name == "ml-1m":
        study = build_study(data_directory / "ml-1m.zip", test_share=0.6, **NOTEBOOK_PROTOCOL)
    elif name == "goodbooks":
        files = (data_directory / "goodbooks" / file for file in ("books.csv.gz", "ratings.csv.gz"))
        study = build_study(*read_most_rated(*files), test_share=0.25)
    else:
        study = build_study(*read_most_rated(*[data_directory / f"{name}.zip"] * 2), test_share=0.7)
    split, kind_options = study.test_splits[0], {"settings": {"kind": kind}}

    def measure_scorer(scorer: str, **options: Any) -> dict[str, Floats]:
        return compute_user_metrics(
            score_runs([Experiment(label=scorer, scorer=scorer, **options)], study), split
        )

    rows = {
        "chance": measure_scorer("chance"),
        "index": measure_scorer("index", **kind_options),
        "index, no history": measure_scorer("index", history_length=0, **kind_options),
        "index, another's history": measure_scorer("index", borrowed_history=True, **kind_options),
    }
    if name != "ml-1m":
        rows["the paper's recipe"] = measure_scorer(
            "likelihood", settings=PAPER_SETTINGS, whole_lists=False
        )
    comparisons = {"own less another's history": (rows["index"], rows["index, another's history"])}
    user_count = len(split.select_training_ratings().user_ids)
    for size in [*(n for n in (1, 5, 25, 100, 1000) if n < user_count), user_count]:
        baselines = {
            baseline: measure_scorer(baseline, training_users=size)
            for baseline in ("popularity", "ease")
        }
        auto = measure_scorer("auto", training_users=size, **kind_options)
        rows |= {
            f"{baseline}, {size} users": v for baseline, v in (baselines | {"auto": auto}).items()
        }
        best = {m: max((p[m] for p in (rows["index"], *baselines.values())), key=sum) for m in auto}
        comparisons[f"auto less its best part, {size} users"] = (auto, best)
    rows |= {label: {m: a[m] - b[m] for m in a} for label, (a, b) in comparisons.items()}
    print(f"{name}: {len(split.user_ids)} test users")
    print(
        pd.DataFrame(
            {
                k: {m: format_mean_with_interval(v) for m, v in row.items()}
                for k, row in rows.items()
            }
        ).T
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
