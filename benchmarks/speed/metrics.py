"""nDCG, MAP, recall, precision and MRR at 10, for 100,000 users with 10 held-out likes each.

Each library starts from the lists and the truth in its own structures, and ranx is compiled first.
"""

from pathlib import Path

from timing import Job, Peer, Result, Task, build_tolerance_check, time_call

USER_COUNT, ITEM_COUNT = 100_000, 20_000
METRIC_NAMES = ("nDCG", "MAP", "Recall", "Precision", "MRR")


def _prepare_task(data_directory: Path, scratch_directory: Path) -> Task:
    import numpy as np
    import pandas as pd

    rng = np.random.default_rng(0)
    start = rng.integers(ITEM_COUNT - 50, size=(USER_COUNT, 1))
    for name in ("truth", "lists"):
        items = start + rng.random((USER_COUNT, 50)).argsort(axis=1)[:, :10]
        table = pd.DataFrame(
            {"user_id": np.arange(USER_COUNT).repeat(10), "item_id": items.ravel()}
        )
        table = table.astype(str).assign(rank=np.tile(np.arange(1, 11), USER_COUNT))
        table.to_parquet(scratch_directory / f"{name}.parquet")
    return {name: str(scratch_directory / f"{name}.parquet") for name in ("truth", "lists")}


def _run_dayzero(task: Task) -> Result:
    import pandas as pd

    from dayzero.evaluation import metrics
    from dayzero.evaluation.settings import SplitSettings
    from dayzero.evaluation.split import Study
    from dayzero.readers.schemas.catalogues import read_catalogue
    from dayzero.readers.schemas.interactions import read_ratings

    items = read_catalogue(pd.DataFrame({"item_id": range(ITEM_COUNT), "title": "A title"}))
    table, lists = read_ratings(task["truth"], items).table, pd.read_parquet(task["lists"])
    cases = table[["user_id", "item_id"]].assign(fold=1, group="test", role="held_out", position=-1)
    split = Study(items, table, cases, SplitSettings(split="random")).test_splits[0]
    seconds, values = time_call(lambda: metrics.compute_list_metrics(lists, split), 3)
    return seconds, [values[f"{name}@10"].mean() for name in METRIC_NAMES]


def _run_ranx(task: Task) -> Result:
    import pandas as pd
    from ranx import Qrels, Run, evaluate

    truth, lists = (pd.read_parquet(task[name]) for name in ("truth", "lists"))
    ids = dict.fromkeys(("user_id", "item_id"), object)
    qrels = Qrels.from_df(truth.astype(ids).assign(score=1), "user_id", "item_id")
    run = Run.from_df(lists.astype(ids).assign(score=1 / lists["rank"]), "user_id", "item_id")
    names = [f"{name.lower()}@10" for name in METRIC_NAMES]
    seconds, values = time_call(lambda: evaluate(qrels, run, names, save_results_in_run=False), 3)
    return seconds, [values[name] for name in names]


JOBS = {
    "metrics": Job(
        "Metrics for 100,000 users",
        _prepare_task,
        _run_dayzero,
        [Peer("ranx", _run_ranx, 2)],
        build_tolerance_check(1e-9),
    )
}
