"""Whether to turn `repeats` on: each returning customer's next basket, repeats included.

This has a split by time of its own, whatever split the other runs have.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd

from dayzero.data.arrays import Floats
from dayzero.data.ratings import History, Ratings
from dayzero.errors import InputError
from dayzero.evaluation.settings import SplitSettings
from dayzero.evaluation.split import Study
from dayzero.evaluation.summary import compare_runs, summarise_runs
from dayzero.evaluation.time_split import resolve_cutoffs, split_periods
from dayzero.scorers.base import Model
from dayzero.scorers.repeats.purchases import Purchases

NEXT_BASKET_TASK, NEXT_BASKET_PREFIX = "next_basket", "Next basket "
MOST_BOUGHT_LABEL = "own most bought"
WITH_REPEATS_SUFFIX, WITHOUT_REPEATS_SUFFIX = ", with repeats", ", without repeats"
_MIN_REPEAT_COUNT = 10  # Fewer are not worth another fit.


class MostBought(Model, type_id="most_bought"):
    """The baseline: a user's own most bought items. Best-sellers break ties and fill the list."""

    sales: Floats  # [items]

    @classmethod
    def from_ratings(cls, ratings: Ratings) -> Self:
        """Count the purchases of each item in `ratings`."""
        purchases = Purchases.from_ratings(ratings)
        return cls(np.bincount(purchases.items, purchases.counts, ratings.n_items).astype(float))

    def score(self, histories: Sequence[History]) -> Floats:
        scores = np.tile(self.sales / (self.sales.max() + 1), (len(histories), 1))
        purchases = Purchases.from_histories(histories)
        rows = purchases.source_users[purchases.pair_users]
        scores[rows, purchases.pair_items] += purchases.pair_counts
        return scores


def build_next_basket_study(study: Study) -> Study | None:
    """Return `study` with the next baskets as its cases, or None if its log has no repeats."""
    if not len(study.log) or study.ratings.occurrences is None:
        return None
    if Purchases.from_ratings(study.ratings).is_repeat.sum() < _MIN_REPEAT_COUNT:
        return None
    shared = study.protocol.model_dump(include={"seed", "liked_from", "k", "cutoff"})
    protocol = SplitSettings(split="by_time", repeats=True, development_share=0, **shared)
    try:
        protocol = resolve_cutoffs(protocol, study.log, study.catalogue)
    except InputError:  # The times allow no split.
        return None
    training, held_out = split_periods(study.log, study.catalogue, protocol, "test")
    later = Purchases.from_ratings(held_out)
    first_times = pd.Series(later.times).groupby(later.users).transform("min").to_numpy()
    cases = pd.DataFrame(
        {
            "user_id": pd.array(held_out.user_ids, dtype="str").take(
                later.source_users[later.users]
            ),
            "item_id": study.catalogue.table["item_id"].array.take(later.items),
        }
    )
    buyers = [training.user_ids[user] for user in np.unique(training.users[training.is_purchased])]
    cases = cases[(later.times == first_times) & cases["user_id"].isin(buyers)].drop_duplicates()
    cases = cases.assign(fold=1, group="test", role="held_out", position=-1)
    next_basket_study = replace(study, cases=cases, protocol=protocol)
    return next_basket_study if len(cases) and next_basket_study.test_splits[0].user_ids else None


def measure_next_baskets(
    scores: pd.DataFrame, study: Study, resample_count: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the nDCG with its interval, and the paired tests.

    Args:
        scores: The lists of the task `NEXT_BASKET_TASK`.
        study: The study of the other runs.
        resample_count: The number of bootstrap resamples.
    """
    next_basket_study = build_next_basket_study(study)
    assert next_basket_study
    # Two nodes of a pipeline may both have ranked with the baseline.
    lists = scores.drop_duplicates(["run", "user_id", "rank"]).assign(task="lists")

    def select_ndcg(table: pd.DataFrame) -> pd.DataFrame:
        table = table[table["metric"].str.startswith("nDCG")]
        return table.assign(metric=NEXT_BASKET_PREFIX + table["metric"])

    return (
        select_ndcg(summarise_runs(lists, next_basket_study, resample_count)),
        select_ndcg(compare_runs(lists, next_basket_study)),
    )
