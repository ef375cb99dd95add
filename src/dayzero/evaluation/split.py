"""A study and its splits: the training ratings, histories and targets of each fold and group."""

from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from typing import NamedTuple

import numpy as np
import pandas as pd

from dayzero.data.arrays import Bools, Floats, Ints, enumerate_within_groups, find_positions
from dayzero.data.catalogue import Catalogue
from dayzero.data.ratings import History, Ratings
from dayzero.data.splitting import Splitter
from dayzero.encoders.item_index import ItemIndex
from dayzero.errors import InputError
from dayzero.evaluation.cases import make_cases
from dayzero.evaluation.settings import SplitSettings
from dayzero.evaluation.time_split import resolve_cutoffs, split_periods
from dayzero.storage.serialization import compute_fingerprint


class GroundTruth(NamedTuple):
    """The relevant items of a split's users."""

    pairs: Ints  # sorted: user index × item count + item
    gains: Floats  # of each pair
    ideal_gains: Floats  # [users, k], of the best possible list
    relevant_counts: Ints  # per user


@dataclass(frozen=True)
class Study:
    """The data that experiments are measured on.

    Args:
        catalogue: The items.
        log: The event log.
        cases: The held-out ratings, from `make_cases`.
        protocol: The settings that gave `cases`.
        index: The item index, for the scorers that use one.
    """

    catalogue: Catalogue
    log: pd.DataFrame
    cases: pd.DataFrame
    protocol: SplitSettings
    index: ItemIndex | None = None

    @classmethod
    def from_log(cls, catalogue: Catalogue, log: pd.DataFrame, protocol: SplitSettings) -> Study:
        """Split `log`, whose items are in `catalogue`, as `protocol` specifies."""
        protocol = resolve_cutoffs(protocol, log, catalogue)
        return cls(catalogue, log, make_cases(log, catalogue, protocol), protocol)

    @cached_property
    def ratings(self) -> Ratings:
        """The ratings of the whole log."""
        return Ratings.from_log(self.log, self.catalogue, self.protocol.liked_from)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all fields."""
        digest = sha256(compute_fingerprint([self.protocol, self.index]).encode())
        for frame in (self.catalogue.table, self.log, self.cases):
            digest.update(pd.util.hash_pandas_object(frame, index=False).to_numpy().tobytes())
        return digest.hexdigest()

    @cached_property
    def test_splits(self) -> list[Split]:
        """The test split of each fold."""
        return [Split(self, int(fold), "test") for fold in sorted(self.cases["fold"].unique())]


@dataclass(frozen=True)
class Split:
    """The cases of one `fold` of a `study`, in the `group` `test` or `development`."""

    study: Study
    fold: int
    group: str

    @cached_property
    def development(self) -> Split:
        """The development split of the same fold."""
        return Split(self.study, self.fold, "development")

    @cached_property
    def held_out(self) -> pd.DataFrame:
        """This group's cases, with each `item`'s index and the `gain` of recommending it."""
        study, cases = self.study, self._fold_cases[self._fold_cases["group"] == self.group]
        ratings = self._periods[1] if self._periods else study.ratings
        entries = ratings.find_entries(cases, study.catalogue)
        values, is_liked = ratings.values[entries], ratings.liked[entries]
        rating_gains = np.where(np.isnan(values), is_liked, np.maximum(values, 0))
        gains = 1.0 * (is_liked if study.protocol.gain == "liked" else rating_gains)
        cases = cases.assign(item=ratings.items[entries], gain=gains).reset_index(drop=True)
        cases = cases.sort_values(["user_id", "position"], kind="stable")
        is_history = cases["position"].between(0, study.protocol.history_length - 1)
        return cases.assign(gain=cases["gain"].mask(is_history, 0.0))

    @cached_property
    def user_ids(self) -> list[str]:
        """The users who have a relevant held-out item."""
        return list(self.held_out.loc[self.held_out["gain"] > 0, "user_id"].unique())

    @cached_property
    def ground_truth(self) -> GroundTruth:
        """The relevant items of `user_ids`."""
        relevant, k = self.held_out[self.held_out["gain"] > 0], self.study.protocol.k
        users, gains = self.find_users(relevant).astype(np.int64), relevant["gain"].to_numpy()
        by_gain = np.lexsort((-gains, users))
        ranks, ideal_gains = (
            enumerate_within_groups(users[by_gain]),
            np.zeros((len(self.user_ids), k)),
        )
        top = by_gain[ranks < k]
        ideal_gains[users[top], ranks[ranks < k]] = gains[top]
        pairs = users * len(self.study.catalogue) + relevant["item"].to_numpy()
        order = np.argsort(pairs)
        return GroundTruth(pairs[order], gains[order], ideal_gains, np.bincount(users))

    @cached_property
    def candidates(self) -> list[Ints] | None:
        """Each user's one positive and some negatives, if the protocol samples them."""
        is_sampled = self.held_out["role"].isin(["positive", "negative"])
        return self._group_items_by_user(is_sampled) if is_sampled.any() else None

    @cached_property
    def pool(self) -> Bools:
        """Per item, whether a whole list may include it."""
        mask = np.full(len(self.study.catalogue), self.study.protocol.pool == "catalogue")
        mask[self.held_out["item"]] = True
        return mask

    def find_users(self, table: pd.DataFrame) -> Ints:
        """Return the index in `user_ids` of each row of `table`."""
        return find_positions(table["user_id"], self.user_ids)

    def select_training_ratings(
        self, user_count: int | None = None, include_prompts: bool = False
    ) -> Ratings:
        """Return the ratings to train on.

        Args:
            user_count: How many users to sample, or None for all. Samples are nested.
            include_prompts: Whether to add the queried users' histories, as the paper's BPR had.
        """
        if user_count is None and not include_prompts:
            return self._training_ratings
        catalogue, protocol = self.study.catalogue, self.study.protocol
        ratings, mask = self.study.ratings, self._training_mask
        if self._periods:
            ratings, mask = self._training_ratings, np.ones(len(self._training_ratings), bool)
        if user_count is not None:
            splitter = Splitter(ratings, catalogue.keys, protocol.seed + 1)
            users = splitter.shuffle_users(splitter.count_entries(mask) > 0)
            mask = mask & splitter.hold_out_users(users[:user_count])
        if include_prompts:
            is_history = self.held_out["position"].between(0, protocol.history_length - 1)
            mask = mask | ratings.build_pair_mask(self.held_out[is_history], catalogue)
        return ratings.select_entries(mask)

    def build_histories(self, length: int | None = None) -> list[History]:
        """Return the history of each of `user_ids`, or `length` likes of it."""
        protocol = self.study.protocol
        if protocol.split != "new_users":
            complete = [self._training_ratings.get_history(user_id) for user_id in self.user_ids]
            if protocol.split not in ("leave_one_out", "by_time"):
                # The targets are no later than the history, so its timestamps are dropped.
                complete = [replace(history, times=None) for history in complete]
            if length is None:
                return complete
            return [
                history.only(np.flatnonzero(history.opinions > 0)[::-1][:length][::-1])
                for history in complete
            ]
        length = protocol.history_length if length is None else length
        if length >= protocol.min_positives:
            raise InputError(f"A history of {length} needs min_positives above that.")
        # A new user names liked items, and gives no ratings.
        likes = self._group_items_by_user(self.held_out["position"].between(0, length - 1))
        return [
            History.of(items, user_id=user_id)
            for items, user_id in zip(likes, self.user_ids, strict=True)
        ]

    @cached_property
    def _fold_cases(self) -> pd.DataFrame:
        return self.study.cases[self.study.cases["fold"] == self.fold]

    @cached_property
    def _training_mask(self) -> Bools:
        """Excludes the test cases and, in a development split, the development cases too."""
        is_excluded = self._fold_cases["group"].isin(["test", self.group])
        return ~self.study.ratings.build_pair_mask(
            self._fold_cases[is_excluded], self.study.catalogue
        )

    @cached_property
    def _periods(self) -> tuple[Ratings, Ratings] | None:
        study = self.study
        if not study.protocol.cutoff:
            return None
        return split_periods(study.log, study.catalogue, study.protocol, self.group)

    @cached_property
    def _training_ratings(self) -> Ratings:
        return (
            self._periods[0]
            if self._periods
            else self.study.ratings.select_entries(self._training_mask)
        )

    def _group_items_by_user(self, mask: pd.Series[bool]) -> list[Ints]:
        cases = self.held_out[mask]
        items, rows_by_user = cases["item"].to_numpy(), cases.groupby("user_id").indices
        return [items[rows_by_user.get(user_id, slice(0))] for user_id in self.user_ids]
