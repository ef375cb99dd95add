"""The next item, under the protocol of the SASRec papers.

    python benchmarks/next_item.py DATA [ml-1m-ordered|amazon-beauty|amazon-toys|amazon-sports]...

Each user's last event is the test, and the one before it the validation. Scorers learn from the
rest, and rank the whole catalogue less the history. As in those papers, every row is an event and
its rating is not read. sasrec.py measures RecTools' SASRec on the same split.
"""

import sys
from pathlib import Path

import numpy as np
from sets import HoldoutQuery
from tasks import Holdout, Task, print_results, read_dataset

from dayzero.data.ratings import Ratings

DATASET_NAMES = ("amazon-beauty", "amazon-toys", "amazon-sports", "ml-1m-ordered")


def build_task(data_directory: Path, name: str) -> Task:
    """Return the leave-last-out task for the set `name` in `data_directory`."""
    catalogue, log, kind = read_dataset(data_directory, name)
    log = log.assign(rating=np.nan).sort_values(["user_id", "timestamp"])
    later_count = log.groupby("user_id").cumcount(ascending=False).to_numpy()
    training = Ratings.from_log(log, catalogue, row_mask=later_count >= 2)
    histories = Ratings.from_log(log, catalogue).list_histories()
    holdouts = (
        Holdout(training, [HoldoutQuery(h.only(slice(index)), h.only([index])) for h in histories])
        for index in (-2, -1)
    )
    return Task(f"next_item/{name}", catalogue, kind, *holdouts)


if __name__ == "__main__":
    for name in sys.argv[2:] or DATASET_NAMES:
        task = build_task(Path(sys.argv[1]), name)
        print_results(name, task.get_results("trending", "transitions", "sessionknn", "auto"))
