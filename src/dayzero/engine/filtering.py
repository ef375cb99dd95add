"""The items that a request admits, apart from its conditions and the stock."""

from collections.abc import Sequence

import numpy as np

from dayzero.data.arrays import Bools, Ints
from dayzero.data.catalogue import Catalogue
from dayzero.data.ratings import History
from dayzero.engine.request import ANONYMOUS_USER_ID, RecommendationRequest, to_list, to_strings
from dayzero.errors import InputError
from dayzero.readers.columns import ColumnNames
from dayzero.readers.formats.sources import Source
from dayzero.readers.schemas.interactions import read_candidates
from dayzero.retrieval.filters import ItemId, build_id_mask, find_excluded_items


def select_allowed_items(
    request: RecommendationRequest,
    catalogue: Catalogue,
    histories: Sequence[History],
    column_names: ColumnNames,
    notes: list[str],
) -> tuple[Bools, list[Ints] | None]:
    """Return a mask of the items that any user may get, and each user's candidates if they differ.

    Args:
        request: A request to which its scenario has been applied.
        catalogue: The items.
        histories: One for each user.
        column_names: The caller's names for the columns of a table of candidates.
        notes: Receives a warning of unknown exclusions.
    """
    options, candidates = request.options, None
    allowed = catalogue.build_filter_mask(to_strings(options.genre), options.years)
    excluded, unknown = find_excluded_items(catalogue, to_list(options.exclude))
    if excluded and catalogue.groups is not None and request.base != "buy_again":
        allowed &= ~np.isin(catalogue.groups, catalogue.groups[excluded])
    allowed[excluded] = False
    if unknown:
        notes.append(
            f"exclude: {unknown[0]!r} is not in the catalogue, and is ignored. "
            f"Unknown entries: {len(unknown)}."
        )
    for scenario in request.applied_scenarios.values():
        if scenario.candidates is not None:
            allowed &= build_id_mask(catalogue, scenario.candidates)
    source = options.candidates
    if isinstance(source, list | tuple) and all(isinstance(entry, ItemId) for entry in source):
        allowed &= build_id_mask(catalogue, map(str, source))
    elif source is not None:
        candidates = _read_candidates(source, catalogue, histories, column_names, allowed)
    if request.base == "buy_again":
        purchases = [history.purchases for history in histories]
        candidates = list(map(np.intersect1d, purchases, candidates or purchases, strict=True))
    return allowed, candidates


def _read_candidates(
    source: Source,
    catalogue: Catalogue,
    histories: Sequence[History],
    column_names: ColumnNames,
    allowed: Bools,
) -> list[Ints] | None:
    """Return each user's candidates, or narrow `allowed` in place if all users share them."""
    table = read_candidates(source, catalogue, column_names)
    items, user_ids = table["item"].to_numpy(), [history.user_id for history in histories]
    if "user_id" not in table:
        allowed &= np.isin(np.arange(len(allowed)), items)
        return None
    rows_by_user = table.groupby("user_id").indices
    if len(rows_by_user) == 1 and user_ids == [ANONYMOUS_USER_ID]:
        return [items]
    if not any(user_id in rows_by_user for user_id in user_ids):
        raise InputError("The candidates are listed by user_id, but for nobody who is asked about.")
    return [items[rows_by_user.get(user_id, slice(0))] for user_id in user_ids]


def find_barred_items(
    request: RecommendationRequest, catalogue: Catalogue, history: History
) -> Ints:
    """Return the items of `catalogue` that `history` bars, and those that `request` rotates out."""
    items = history.barred(bool(request.options.repeats))
    if not (request.rotate and (counts := request.ignored_counts.get(history.user_id))):
        return items
    item_ids = (item_id for item_id, count in counts.items() if count >= request.rotate.after)
    return np.union1d(items, np.flatnonzero(build_id_mask(catalogue, item_ids)))
