"""Which items are newest, from whatever the catalogue and the log tell."""

import re
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from dayzero.data.arrays import Floats
from dayzero.data.catalogue import Catalogue
from dayzero.data.normalisation import normalise_name
from dayzero.data.ratings import Ratings
from dayzero.errors import InputError

# Normalised column names, best first: when the item came into the shop, and when it was made.
_DATE_COLUMNS = (
    re.compile("added|arriv|listed|acquired|accession|firstavailable|availablefrom|newfrom"),
    re.compile("created|creation|erstellt|angelegt|^postdate"),
    re.compile("publish|publication|release|launch|^date$"),
)


def compute_newness(
    catalogue: Catalogue, ratings: Ratings | None, added_times: Mapping[str, float]
) -> Floats:
    """Return a score for each item that is higher for a newer one, and equal where none is known.

    Items are ordered by their date, then by their year, and then by their first event.

    Args:
        catalogue: The items, perhaps with a column of dates such as `added` or `created_at`.
        ratings: The events. An item that has none yet counts as newer than those that have.
        added_times: When an item was added, by its id, which stands in for a missing date.
    """
    dates = _find_dates(catalogue)
    for item_id, added_time in added_times.items():
        if (item := catalogue.by_id.get(item_id)) is not None and np.isnan(dates[item]):
            dates[item] = added_time
    first_times = np.full(len(catalogue), np.inf)
    if ratings:
        np.minimum.at(first_times, ratings.items, np.nan_to_num(ratings.times, nan=-np.inf))
    years = catalogue.table["year"].to_numpy(float, na_value=np.nan)
    keys = np.nan_to_num([first_times, years, dates], nan=np.finfo(float).min)
    order = np.lexsort(keys)
    scores = np.zeros(len(catalogue))
    scores[order[1:]] = np.cumsum((keys[:, order[1:]] != keys[:, order[:-1]]).any(axis=0))
    return scores


def _find_dates(catalogue: Catalogue) -> Floats:
    for pattern in _DATE_COLUMNS:
        for name in catalogue.cells:
            if pattern.search(normalise_name(name)):
                with suppress(InputError):  # Such as `created_by`, or the flag `published`.
                    if not np.isnan(times := catalogue.get_column_values(name).times).all():
                        return times.copy()
    return np.full(len(catalogue), np.nan)
