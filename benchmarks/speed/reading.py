"""Ten million generated ratings, from a CSV file like MovieLens's to a table that is ready to use.

Each library reads the file, keeps the rows whose item is in the catalogue, and sorts them by user,
time and item. pandas does less: it takes the ids for numbers, and checks no cell.
"""

import sys
from functools import partial
from pathlib import Path
from typing import Any

from timing import Job, Peer, Result, Task, build_tolerance_check, time_call

USER_COUNT, ITEM_COUNT, RATING_COUNT = 60_000, 30_000, 10_000_000


def _prepare_task(data_directory: Path, scratch_directory: Path) -> Task:
    sys.path.append(str(Path(__file__).parents[1]))
    from scale import generate_dataset

    generate_dataset(scratch_directory, USER_COUNT, ITEM_COUNT, RATING_COUNT)
    return {
        "catalogue": str(scratch_directory / "movies.csv"),
        "ratings": str(scratch_directory / "ratings.csv"),
    }


def _summarise_log(users: Any, ratings: Any, times: Any) -> list[float]:
    """Return the row count, the user count, the rating sum and the rows out of time order."""
    is_out_of_order = (times.diff() < 0) & (users == users.shift())
    return [len(users), users.nunique(), float(ratings.sum()), int(is_out_of_order.sum())]


def _run_dayzero(task: Task) -> Result:
    from dayzero.readers.schemas.catalogues import read_catalogue
    from dayzero.readers.schemas.interactions import read_ratings

    catalogue = read_catalogue(task["catalogue"])
    seconds, log = time_call(lambda: read_ratings(task["ratings"], catalogue).table, repeats=2)
    return seconds, _summarise_log(log["user_id"], log["rating"], log["timestamp"])


def _run_pandas(engine: str, task: Task) -> Result:
    import pandas as pd

    items = pd.read_csv(task["catalogue"])["movieId"]

    def read_log() -> Any:
        log = pd.read_csv(task["ratings"], engine=engine)
        return log[log["movieId"].isin(items)].sort_values(["userId", "timestamp", "movieId"])

    seconds, log = time_call(read_log, repeats=2)
    return seconds, _summarise_log(log["userId"], log["rating"], log["timestamp"])


JOBS = {
    "reading": Job(
        f"Reading {RATING_COUNT:,} ratings",
        _prepare_task,
        _run_dayzero,
        [
            Peer("pandas with Arrow's parser", partial(_run_pandas, "pyarrow"), 2, ".venv"),
            Peer("pandas", partial(_run_pandas, "c"), 2, ".venv"),
        ],
        build_tolerance_check(0),
    )
}
