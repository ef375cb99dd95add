"""Example lists of a few users, which the report shows beside the metrics."""

import numpy as np
import pandas as pd

from dayzero.data.ratings import History
from dayzero.engine.query import RankingQuery
from dayzero.engine.ranking import rank_block
from dayzero.errors import escape_control_characters
from dayzero.evaluation.split import Study
from dayzero.scorers.content.index import IndexModel

_HISTORY_LABEL = "They like"
_LIST_LENGTH = 5
_PRINTED_RUN_COUNT = 3
_COLUMNS = ["user_id", "run", "rank", "title", "hit"]


def build_example_lists(
    scores: pd.DataFrame, metrics: pd.DataFrame, study: Study, user_count: int
) -> pd.DataFrame:
    """Return a few test users' likes, and the top of each run's list, best run first.

    The table is meant to be shared, so its `user_id` only numbers the examples.

    Args:
        scores: The lists from `score_runs`.
        metrics: The table from `summarise_runs`.
        study: The study that both were computed for.
        user_count: The number of example users.
    """
    if scores.empty:
        return _build_synthetic_examples(study, user_count)
    split, catalogue = study.test_splits[0], study.catalogue
    ndcg = metrics[(metrics["varied"] == "") & metrics["metric"].str.startswith("nDCG")]
    runs = ndcg.sort_values(["baseline", "estimate"], ascending=[True, False])["run"]
    lists = scores.query("varied == '' and task == 'lists' and fold == @split.fold")
    relevant = split.held_out[split.held_out["gain"] > 0]
    rows = []
    histories = split.build_histories(study.protocol.history_length)[:user_count]
    for number, history in enumerate(histories, start=1):
        user_lists = lists[lists["user_id"] == history.user_id]
        targets = set(relevant.loc[relevant["user_id"] == history.user_id, "item"])
        items_by_run = {_HISTORY_LABEL: history.likes} | {
            run: catalogue.get_positions(user_lists.loc[user_lists["run"] == run, "item_id"])
            for run in runs
        }
        rows += [
            (f"example {number}", run, position, catalogue.format_label(item), item in targets)
            for run, items in items_by_run.items()
            for position, item in enumerate(items[:_LIST_LENGTH], start=1)
        ]
    return pd.DataFrame(rows, columns=_COLUMNS)


def _build_synthetic_examples(study: Study, user_count: int) -> pd.DataFrame:
    """With no test users, return the index's lists for users who each like one well-known item."""
    rows, catalogue = [], study.catalogue
    if study.index:
        model = IndexModel.from_index(catalogue, study.index)
        for number, liked in enumerate(np.argsort(-model.popularity())[:user_count], start=1):
            top_items = rank_block(
                model, catalogue, RankingQuery([History.of([liked])], _LIST_LENGTH)
            ).item
            items_by_run = {_HISTORY_LABEL: [liked], "Index": list(top_items)}
            rows += [
                (f"example {number}", run, position, catalogue.format_label(item), False)
                for run, items in items_by_run.items()
                for position, item in enumerate(items, start=1)
            ]
    return pd.DataFrame(rows, columns=_COLUMNS)


def is_anonymous(examples: pd.DataFrame) -> bool:
    """Return whether `examples` holds no real user ids. Those that version 0.2 stored do."""
    return bool(examples["user_id"].astype(str).str.fullmatch(r"example \d+").all())


def format_first_example(examples: pd.DataFrame) -> str:
    """Return the likes and the best runs' lists of the first user in `examples`, for a terminal."""
    if examples.empty:
        return ""
    rows = examples[examples["user_id"] == examples["user_id"].iloc[0]]
    lists = rows.groupby("run", sort=False)["title"].agg("; ".join)
    lines = [f"{run}:\n    {titles}" for run, titles in lists.head(1 + _PRINTED_RUN_COUNT).items()]
    return escape_control_characters("\n".join(["\nFor one person", *lines, ""]))
