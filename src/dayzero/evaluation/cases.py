"""The cases table: which ratings each split holds out, and their roles in the queries."""

import numpy as np
import pandas as pd

from dayzero.data.arrays import Bools, Ints
from dayzero.data.catalogue import Catalogue
from dayzero.data.entry_flags import EXCLUDING
from dayzero.data.ratings import Ratings
from dayzero.data.splitting import Splitter
from dayzero.errors import InputError, NotFoundError
from dayzero.evaluation.settings import SplitSettings
from dayzero.evaluation.time_split import resolve_cutoffs, split_periods

_GROUPS = ("test", "development")
_ROLES = ("held_out", "history", "positive", "negative")


def make_cases(
    log: pd.DataFrame,
    catalogue: Catalogue,
    protocol: SplitSettings,
    folds: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """Return a row per held-out user and item: fold, group, user_id, item_id, role and position.

    The group is `test`, or `development` for choosing settings. Under `new_users`, the role marks
    the sampled `positive` and `negative` candidates, and `history` the likes that may go into a
    prompt, by position. Every other role is `held_out`.

    Args:
        log: The event log.
        catalogue: Its items.
        protocol: The split and its settings.
        folds: The fold, user_id and item_id of each test rating, for the `folds` split.
    """
    if protocol.split == "by_time":
        return _make_cases_by_time(log, catalogue, resolve_cutoffs(protocol, log, catalogue))
    ratings = Ratings.from_log(log, catalogue, protocol.liked_from)
    splitter = Splitter(ratings, catalogue.keys, protocol.seed)
    roles, positions = np.zeros(len(ratings), np.int8), np.full(len(ratings), -1, np.int32)
    if protocol.split == "new_users":
        masks_by_fold = {1: _hold_out_new_users(splitter, protocol, roles, positions)}
    else:
        masks_by_fold = {
            fold: (is_test, _hold_out_entries(splitter, protocol, ~is_test, "development"))
            for fold, is_test in _select_test_entries(splitter, catalogue, protocol, folds).items()
        }
    tables = [
        _build_id_table(ratings, mask, catalogue).assign(
            fold=fold,
            group=group,
            role=pd.array(_ROLES, dtype="str").take(roles[mask]),
            position=positions[mask].astype(int),
        )
        for fold, masks in masks_by_fold.items()
        for group, mask in zip(_GROUPS, masks, strict=True)
    ]
    return _concatenate_cases(tables, f"The {protocol.split} split leaves no ratings to test on.")


def _make_cases_by_time(
    log: pd.DataFrame, catalogue: Catalogue, protocol: SplitSettings
) -> pd.DataFrame:
    tables = []
    for group in _GROUPS:
        training, held_out = split_periods(log, catalogue, protocol, group)
        pairs = _build_id_table(held_out, np.ones(len(held_out), dtype=bool), catalogue)
        if not protocol.repeats:
            # An item of the history is a target only if it was merely browsed, and is now bought.
            entries = training.find_entries(pairs, catalogue)
            was_browsed = np.append(_is_only_browsed(training), False)[entries]
            pairs = pairs[(entries < 0) | (was_browsed & held_out.is_purchased)]
        tables.append(pairs.assign(fold=1, group=group, role="held_out", position=-1))
    empty_message = (
        f"From {protocol.cutoff} on, every event repeats an earlier one. Set repeats to test those."
    )
    return _concatenate_cases(tables, empty_message)


def _is_only_browsed(ratings: Ratings) -> Bools:
    flags = ratings.flags
    return np.zeros(len(ratings), bool) if flags is None else flags & EXCLUDING == 0


def _build_id_table(ratings: Ratings, mask: Bools, catalogue: Catalogue) -> pd.DataFrame:
    user_ids, item_ids = pd.array(ratings.user_ids, dtype="str"), catalogue.table["item_id"].array
    return pd.DataFrame(
        {
            "user_id": user_ids.take(ratings.users[mask]),
            "item_id": item_ids.take(ratings.items[mask]),
        }
    )


def _concatenate_cases(tables: list[pd.DataFrame], empty_message: str) -> pd.DataFrame:
    cases = pd.concat(tables, ignore_index=True).astype({"group": "str", "role": "str"})
    if not (cases["group"] == "test").any():
        raise NotFoundError(empty_message)
    return cases[["fold", "group", "user_id", "item_id", "role", "position"]]


def _hold_out_new_users(
    splitter: Splitter, protocol: SplitSettings, roles: Ints, positions: Ints
) -> tuple[Bools, Bools]:
    """Return the entries of the test and the development users. Fills `roles` and `positions`."""
    ratings = splitter.ratings
    is_positive, is_negative = ratings.liked, ratings.opinions < 0
    if protocol.positive_from is not None:
        is_positive = ratings.liked & (ratings.values >= protocol.positive_from)
    if protocol.negative_up_to is not None:
        is_negative = ~ratings.liked & (ratings.values <= protocol.negative_up_to)
    users = splitter.shuffle_users(
        (splitter.count_entries(is_positive) >= protocol.min_positives)
        & (splitter.count_entries(is_negative) >= protocol.min_negatives)
    )
    if not len(users):
        raise InputError(
            f"Nobody has {protocol.min_positives} likes and {protocol.min_negatives} dislikes. "
            "Lower min_positives, min_negatives and negatives, or set the split to auto."
        )
    # Taken from opposite ends, so that a larger test group includes no development user.
    test_count = max(1, round(protocol.test_share * len(users)))
    development_count = min(round(protocol.development_share * len(users)), len(users) - test_count)
    is_test = splitter.hold_out_users(users[:test_count])
    is_development = splitter.hold_out_users(users[len(users) - development_count :])

    ranks = splitter.rank_entries(is_positive & (is_test | is_development))
    is_history = (ranks > 0) & (ranks < protocol.min_positives)
    roles[is_history], positions[is_history] = _ROLES.index("history"), ranks[is_history] - 1
    if protocol.negatives:
        roles[ranks == 0] = _ROLES.index("positive")
        ranks = splitter.rank_entries(is_negative & (is_test | is_development))
        roles[(ranks >= 0) & (ranks < protocol.negatives)] = _ROLES.index("negative")
    return is_test, is_development


def _select_test_entries(
    splitter: Splitter, catalogue: Catalogue, protocol: SplitSettings, folds: pd.DataFrame | None
) -> dict[int, Bools]:
    """Return the mask of test entries by fold number."""
    ratings = splitter.ratings
    if protocol.split != "folds":
        return {1: _hold_out_entries(splitter, protocol, np.ones(len(ratings), bool), "test")}
    if folds is None or folds.empty:
        raise InputError("The folds split needs MovieLens 100K, which comes with its folds.")
    return {
        int(fold): ratings.build_pair_mask(folds[folds["fold"] == fold], catalogue)
        for fold in folds["fold"].unique()
    }


def _hold_out_entries(
    splitter: Splitter, protocol: SplitSettings, eligible: Bools, group: str
) -> Bools:
    """Select the entries of `group` among `eligible`, under a split that keeps every user."""
    ratings = splitter.ratings
    share = protocol.test_share if group == "test" else protocol.development_share
    if protocol.split == "leave_one_out":
        is_like = eligible & ratings.liked
        quotas = (splitter.count_entries(is_like) > 1) * int(share > 0)
        return splitter.hold_out_latest(is_like, quotas, ratings.times)
    if protocol.split == "new_items":
        items = np.unique(ratings.items[eligible])
        new_items = splitter.sample_items(items, round(share * len(items)), salt=1)
        return eligible & splitter.hold_out_items(new_items)
    counts = splitter.count_entries(eligible)
    quotas = np.minimum(np.round(share * counts).astype(int), counts - 1)
    return splitter.hold_out_random(eligible, quotas)
