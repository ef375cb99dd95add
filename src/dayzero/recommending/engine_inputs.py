"""What the engine takes from a recommender's data: its items, and its users' histories."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from dayzero.data import values
from dayzero.data.ratings import History, Ratings
from dayzero.engine.engine import Engine, HistoryReader, ItemScoreReader
from dayzero.engine.request import ANONYMOUS_USER_ID
from dayzero.errors import InputError
from dayzero.readers.formats.sources import Source
from dayzero.readers.schemas.interactions import read_histories
from dayzero.readers.schemas.user_exports import read_export
from dayzero.recommending.inputs import InputData
from dayzero.scorers.fitting import FittedScorer


def create_engine(
    data: InputData,
    get_fitted: Callable[[], FittedScorer],
    history_reader: HistoryReader | None = None,
    item_score_reader: ItemScoreReader | None = None,
) -> Engine:
    """Return the engine of a recommender.

    Args:
        data: The catalogue and the log.
        get_fitted: Returns the model for that catalogue.
        history_reader: The source of stored histories, in place of the log of `data`.
        item_score_reader: The source of trends and newness, in place of `data`.
    """
    return Engine(
        data.catalogue,
        data.available,
        get_fitted,
        lambda: data.ratings,
        history_reader or partial(_read_user_histories, data),
        data.input_config.columns,
        item_score_reader or (lambda base: data.newness if base == "new" else data.trend_scores),
    )


def _read_user_histories(data: InputData, user_ids: Sequence[str]) -> list[History]:
    return data.get_histories(_resolve_user_ids(data, user_ids))


def read_all_histories(data: InputData) -> list[History]:
    """Return the history of every user in `data`."""
    if (ratings := data.merge_recent_logs().ratings) is None:
        raise InputError("Users are looked up in the ratings, and none were given.")
    return ratings.list_histories()


def read_export_history(data: InputData, export: Source) -> History:
    """Return the anonymous history in `export`, on the rating scale of `data`."""
    max_rating, config = data.ratings.max_rating if data.ratings else 1, data.input_config
    history = read_export(export, data.catalogue, max_rating, config.liked_from, config.columns)
    return replace(history, user_id=ANONYMOUS_USER_ID)


def read_history_table(data: InputData, source: Source) -> tuple[list[History], Any]:
    """Return the histories in `source`, read as `data` was, and the numeric type of their ids."""
    ratings, config = data.ratings, data.input_config
    max_rating = ratings.max_rating if ratings else 0
    log = read_histories(source, data.catalogue, config.columns, config.events, max_rating)
    liked_from = config.feedback_policy.announce_threshold(log.table, "histories")
    return Ratings.from_log(
        log.table, data.catalogue, liked_from
    ).list_histories(), log.user_id_dtype


def get_user_id_type(data: InputData, user_ids: Sequence[str] = ()) -> Any:
    """Return the numeric type of the user ids in `data`, if it has one that `user_ids` fit too."""
    id_type = data.input_config.id_types.get("user_id")
    return id_type if values.fits_integer_type(_resolve_user_ids(data, user_ids), id_type) else None


def _resolve_user_ids(data: InputData, user_ids: Sequence[str]) -> list[str]:
    """Return the distinct ids as a file would store them, such as `7` for `7.0`."""
    logged_users = data.ratings.row_by_user_id if data.ratings else {}
    resolved = (text if text in logged_users else values.normalise_id(text) for text in user_ids)
    return list(dict.fromkeys(resolved))
