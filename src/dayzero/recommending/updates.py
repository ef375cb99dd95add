"""Changes to a fitted recommender that need no refit."""

import logging
import time
from collections.abc import Iterable, Sequence

import numpy as np

from dayzero.data import values
from dayzero.data.catalogue import Catalogue
from dayzero.data.event_logs import concatenate_logs, has_browsing
from dayzero.data.titles import build_lookup_key
from dayzero.errors import InputError
from dayzero.readers.formats.sources import Source
from dayzero.readers.schemas.catalogues import read_catalogue
from dayzero.readers.schemas.interactions import read_histories
from dayzero.recommending.inputs import InputConfig, InputData
from dayzero.retrieval.filters import resolve_item_ids
from dayzero.scorers.fitting import FittedScorer, fit_scorer, reads_attributes
from dayzero.scorers.registry import get_scorer_name

logger = logging.getLogger(__name__)


_MAX_RECENT_LOGS = 32  # More are concatenated into one.


def upsert_items(
    data: InputData, fitted: FittedScorer, rows: Catalogue
) -> tuple[InputData, FittedScorer]:
    """Return `data` and `fitted` with `rows` upserted by id. Only changed text is encoded."""
    previous, ids = data.catalogue, rows.table["item_id"].tolist()
    catalogue, positions = previous.upsert_items(rows)
    config = _widen_id_type(data.input_config, "item_id", ids)
    data = data.replace_fields(catalogue=catalogue, input_config=config)
    changed = catalogue.find_changed_items(previous, positions)
    if len(changed) and fitted.index and not fitted.index.can_encode_text:
        return data, fit_scorer(fitted.scorer, catalogue, data.ratings, use_cache=True)
    if len(changed) or catalogue.popularity is not None or reads_attributes(fitted.scorer):
        fitted = fitted.with_items(catalogue, changed)
    return data, fitted


def remove_items(data: InputData, item_ids: Sequence[str]) -> InputData:
    """Return `data` with the products that `item_ids` resolve to marked as removed."""
    removed = data.catalogue.cells["item_id"].take(resolve_item_ids(data.catalogue, item_ids))
    return data.replace_fields(removed_ids=data.removed_ids | set(removed))


def append_events(data: InputData, source: Source) -> InputData:
    """Return `data` with the events of `source` as a recent log.

    An event with no timestamp gets the current time, unless no event so far has one and none is
    browsing. A visit is found by its times.
    """
    ratings, config = data.ratings, data.input_config
    max_rating = ratings.max_rating if ratings else 0
    log, user_type = read_histories(
        source, data.catalogue, config.columns, config.events, max_rating
    )
    is_timed = not ratings or not np.isnan(ratings.times).all()
    is_timed = is_timed or any(recent["timestamp"].notna().any() for recent in data.recent_logs)
    if is_timed or has_browsing(log):
        log["timestamp"] = log["timestamp"].fillna(time.time())
    if user_type and not (ratings or data.recent_logs):
        types = config.id_types | {"user_id": str(user_type)}
        config = config.model_copy(update={"id_types": types})
    recent = (*data.recent_logs, log)
    recent = (concatenate_logs(recent),) if len(recent) > _MAX_RECENT_LOGS else recent
    return data.replace_fields(
        input_config=_widen_id_type(config, "user_id", log["user_id"].unique()), recent_logs=recent
    )


def _widen_id_type(config: InputConfig, column: str, ids: Iterable[str]) -> InputConfig:
    """Return `config` without a numeric type for `column` if any of `ids` does not fit it."""
    if column not in config.id_types or values.fits_integer_type(ids, config.id_types[column]):
        return config
    types = {name: dtype for name, dtype in config.id_types.items() if name != column}
    return config.model_copy(update={"id_types": types})


def add_unknown_titles(
    data: InputData, fitted: FittedScorer, titles: Sequence[str | int]
) -> tuple[InputData, FittedScorer]:
    """Return `data` and `fitted` with the unknown `titles` added as items.

    They belong to the request's history, so they are never recommended.
    """
    if not (
        unknown_titles := [
            str(t) for t in dict.fromkeys(titles) if not data.catalogue.find_by_title_or_id(t)
        ]
    ):
        return data, fitted
    if not (fitted.index or fitted.scorer.pretrained()):
        name = get_scorer_name(type(fitted.scorer))
        raise InputError(
            f"The {name} scorer has no language model to read {unknown_titles[0]!r} as text."
        )
    logger.info("Not in the catalogue, and so read as text: %s.", "; ".join(unknown_titles))
    rows = read_catalogue({f"text:{title}": title for title in unknown_titles}).table
    rows = rows[~rows[["title", "year"]].map(str).map(build_lookup_key).duplicated()]
    extended, fitted = upsert_items(data, fitted, Catalogue(rows))
    return extended.replace_fields(input_config=data.input_config), fitted
