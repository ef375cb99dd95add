"""Building a study, and formatting its metrics with confidence intervals."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from dayzero.data.arrays import Floats
from dayzero.evaluation import metrics
from dayzero.evaluation.settings import SplitSettings
from dayzero.evaluation.split import Split, Study
from dayzero.readers.formats.sources import Source
from dayzero.readers.schemas.catalogues import read_catalogue
from dayzero.readers.schemas.interactions import read_ratings

NOTEBOOK_PROTOCOL = {"positive_from": 5, "min_negatives": 5}


def build_study(items: Source, ratings: Source | None = None, **settings: Any) -> Study:
    """Read and split a data set.

    Args:
        items: The catalogue.
        ratings: The ratings, if `items` does not hold them too.
        settings: Fields of `SplitSettings`.
    """
    catalogue, protocol = read_catalogue(items), SplitSettings(**settings)
    table = read_ratings(items if ratings is None else ratings, catalogue).table
    return Study.from_log(catalogue, table, protocol)


def compute_user_metrics(lists: pd.DataFrame, split: Split) -> dict[str, Floats]:
    """Return each user's MAP@1 and nDCG@10 for `lists`, where `split` defines them."""
    values = metrics.compute_user_metrics(lists, split)
    return {name: values[name] for name in ("MAP@1", "nDCG@10") if name in values}


def format_mean_with_interval(values: Floats) -> str:
    """Return the mean of `values` and the half-width of its 95% interval."""
    return f"{np.mean(values):.3f} ± {1.96 * stats.sem(values):.3f}"


def format_metrics(lists: pd.DataFrame, split: Split) -> dict[str, str]:
    """Return the formatted mean of each metric of `lists` on `split`."""
    return {
        name: format_mean_with_interval(values)
        for name, values in compute_user_metrics(lists, split).items()
    }
