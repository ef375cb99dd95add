"""`auto` beside every single scorer, tuned, as the number of training users grows.

    python benchmarks/every_size.py DATA [SET]...

The whole catalogue is ranked for the test users of sets.py, who give five likes at most. Scorers
learn from nested samples of the users who are neither test nor development users. Each single
scorer is tuned on the development users for each size. The best single scorer is then the one that
did best on the test users, which favours it.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sets import KINDS, BenchmarkDataset, read_datasets
from study_metrics import format_mean_with_interval
from tasks import Holdout, Task, format_ratio

from dayzero.data.arrays import hash_texts, mix_hashes

TRAINING_USER_COUNTS, DEVELOPMENT_USER_COUNT = (0, 5, 25, 100, 1000, "all"), 400
SINGLE_SCORERS = (
    "popularity",
    "ease",
    "itemknn",
    "userknn",
    "graphfilter",
    "puresvd",
    "rm2",
    "bpr",
)


def build_tasks(dataset: BenchmarkDataset) -> Iterator[tuple[int | str, Task]]:
    """Yield the training user count and the task, for each sample size that `dataset` allows."""
    query_sets = (
        dataset.build_queries(test=False)[:DEVELOPMENT_USER_COUNT],
        dataset.build_queries(test=True),
    )
    training_pool = dataset.get_training_ratings()
    development = dataset.select_users(test=False)[:DEVELOPMENT_USER_COUNT]
    users = np.flatnonzero(~np.isin(training_pool.user_ids, development))
    users = users[np.bincount(training_pool.users, training_pool.liked)[users] > 0]
    users = users[np.argsort(mix_hashes(hash_texts(training_pool.user_ids)[users], 1))]
    for size in TRAINING_USER_COUNTS:
        if size == "all" or size < len(users):
            sample = users if size == "all" else users[:size]
            training = (
                training_pool.select_entries(np.isin(training_pool.users, sample)) if size else None
            )
            holdouts = (Holdout(training, queries) for queries in query_sets)
            name = f"every_size/{dataset.name}/{size}"
            yield len(sample), Task(name, dataset.catalogue, KINDS[dataset.name], *holdouts)


def main(data_directory: Path, names: list[str]) -> None:
    """Print a row for each training size of the sets `names` in `data_directory`."""
    columns = "Set | Users | auto | Best single | | Ratio | To the size before | Popularity"
    print(f"| {columns} |\n" + "| --- " * 8 + "|")
    for dataset in filter(
        lambda dataset: dataset.is_complete, read_datasets(data_directory, names)
    ):
        previous, content_only = None, {}
        for size, task in build_tasks(dataset):
            single_scorers = {
                name: task.get_result(name)["nDCG"] for name in (SINGLE_SCORERS if size else ())
            }
            if not size:
                names = ("chance", "tfidf", "sentence", "index")
                content_only = {name: task.get_result(name)["nDCG"] for name in names}
                content_only["no history"] = task.get_result(
                    "index", "no history", withhold_history=True
                )["nDCG"]
            single_scorers |= content_only
            auto = task.get_result("auto")["nDCG"]
            best = max(single_scorers, key=lambda n: single_scorers[n].mean())
            cells = [
                dataset.name,
                f"{size:,}",
                format_mean_with_interval(auto),
                best,
                f"{single_scorers[best].mean():.3f}",
            ]
            cells += [
                format_ratio(auto, single_scorers[best]),
                "" if previous is None else format_ratio(auto, previous),
            ]
            cells.append(f"{single_scorers['popularity'].mean():.3f}" if size else "")
            print(f"| {' | '.join(cells)} |", flush=True)
            previous = auto
        print(
            {name: format_mean_with_interval(values) for name, values in content_only.items()},
            file=sys.stderr,
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or [name for name in KINDS if "," not in name])
