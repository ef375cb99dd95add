"""Advice on data that would improve a recommender's lists, and that it does not use."""

import shlex

from dayzero.data.sales_columns import find_sales_column
from dayzero.recommending.inputs import InputData
from dayzero.scorers.base import Scorer
from dayzero.scorers.registry import get_scorer_name

_POPULARITY_SCORERS = ("auto", "index", "popularity")  # those that read the role `popularity`


def list_advice(data: InputData, scorer: Scorer) -> list[str]:
    """Return a message for each unused column of `data` from which `scorer` would gain."""
    has_events = data.log is not None and len(data.log) > 0
    has_choice = data.catalogue.popularity is not None or "popularity" in data.input_config.columns
    if has_events or has_choice or get_scorer_name(type(scorer)) not in _POPULARITY_SCORERS:
        return []
    if not (name := find_sales_column(data.catalogue.table)):
        return []
    option = shlex.quote(f"popularity={name}")
    return [
        f"There are no events, and the catalogue's column {name!r} looks like sales figures or "
        f"another measure of demand, which makes better lists than text alone. To use it, give "
        f"--column {option}, or in Python columns={{'popularity': {name!r}}}."
    ]
