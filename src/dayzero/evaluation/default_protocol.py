"""The default protocol: split settings that suit the amount of ratings."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from dayzero.data import schemas
from dayzero.data.catalogue import Catalogue
from dayzero.data.ratings import Ratings
from dayzero.errors import NotFoundError
from dayzero.evaluation.cases import make_cases
from dayzero.evaluation.settings import SplitSettings
from dayzero.evaluation.time_split import resolve_cutoffs

_MIN_USER_COUNT = 20
_MAX_TEST_USER_COUNT = 2000
_NEGATIVE_COUNT = 4


def prepare_cases(
    log: pd.DataFrame, catalogue: Catalogue, protocol: SplitSettings, folds: pd.DataFrame | None
) -> tuple[pd.DataFrame, SplitSettings]:
    """Return the cases, which are empty with too few ratings, and the resolved protocol.

    Args:
        log: The event log.
        catalogue: Its items.
        protocol: The split settings. The split `auto` is replaced by the default protocol.
        folds: The test ratings of the `folds` split.
    """
    if len(log) and protocol.split != "auto":
        protocol = resolve_cutoffs(protocol, log, catalogue)
        return make_cases(log, catalogue, protocol, folds), protocol
    if len(log):
        overrides = protocol.model_dump(include={"seed", "liked_from", "gain", "pool", "k"})
        ratings = Ratings.from_log(log, catalogue, protocol.liked_from)
        protocol = choose_protocol(ratings, needs_development=True, **overrides)
        with suppress(NotFoundError):
            return make_cases(log, catalogue, protocol), protocol
    return schemas.build_empty_table(schemas.cases), protocol


def choose_protocol(
    ratings: Ratings, needs_development: bool = False, **overrides: Any
) -> SplitSettings:
    """Choose `new_users` if enough users have several likes, and otherwise `leave_one_out`.

    Args:
        ratings: All ratings.
        needs_development: Whether to hold out development cases too.
        overrides: Split settings that replace the chosen ones.
    """
    like_counts = np.bincount(ratings.users, ratings.liked)
    dislike_counts = np.bincount(ratings.users, ratings.opinions < 0)
    history_length = 5 if (like_counts > 10).sum() >= _MIN_USER_COUNT else 2
    is_eligible = like_counts > history_length
    # Requiring dislikes must not leave only an unrepresentative minority.
    has_negatives = is_eligible & (dislike_counts >= _NEGATIVE_COUNT)
    samples_negatives = has_negatives.sum() >= max(is_eligible.sum() / 3, _MIN_USER_COUNT)
    negative_count = _NEGATIVE_COUNT if samples_negatives else 0
    user_count = int((has_negatives if samples_negatives else is_eligible).sum())
    default_split = "new_users" if user_count >= _MIN_USER_COUNT else "leave_one_out"
    settings: dict[str, Any] = {"split": default_split}
    if overrides.get("split", default_split) == "new_users":
        settings |= {
            "test_share": min(0.3, _MAX_TEST_USER_COUNT / max(user_count, 1)),
            "history_length": history_length,
            "min_positives": history_length + 1,
            "min_negatives": negative_count,
            "negatives": negative_count,
        }
    settings["development_share"] = needs_development * settings.get("test_share", 0.2) / 2
    return SplitSettings.parse(settings | overrides, "The evaluation")
