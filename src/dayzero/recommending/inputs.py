"""A recommender's inputs: the catalogue, the event log, and the configuration for reading them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from pydantic import Field

from dayzero.data import event_types
from dayzero.data.arrays import Bools, Floats
from dayzero.data.catalogue import Catalogue
from dayzero.data.event_logs import NUMERIC_COLUMNS, concatenate_logs, merge_history, widen_log
from dayzero.data.events import Measure, detect_measure
from dayzero.data.feedback_policy import FeedbackPolicy, announce_like_threshold
from dayzero.data.ratings import History, Ratings
from dayzero.engine.newness import compute_newness
from dayzero.engine.request import to_strings
from dayzero.engine.trends import LiveTrends, LoggedTrends
from dayzero.readers.columns import ColumnNames
from dayzero.readers.formats.sources import Source
from dayzero.readers.inputs import read_inputs
from dayzero.runtime.options import Options
from dayzero.storage.stable_ids import StableIds

TitlesOrIds = str | int | Iterable[str | int]


class InputConfig(Options, StableIds, type_id="reading"):
    """The options that the tables were read with, which also apply to later tables.

    The service's store keeps these fields under their Python names.
    """

    liked_from: float | None = None  # as the caller configured it
    measure: Measure | None = None  # of the log, if there is one
    fitted_from: float | None = None  # the like threshold, on that measure's scale
    earlier_thresholds: dict[Measure, float] = Field(default_factory=dict)  # of lower measures
    columns: dict[str, list[str]] = Field(default_factory=dict)
    events: dict[str, float] = Field(default_factory=dict)
    id_types: dict[str, str] = Field(default_factory=dict)  # where the caller's ids are numbers

    @property
    def feedback_policy(self) -> FeedbackPolicy:
        return FeedbackPolicy(
            self.liked_from, self.measure, self.fitted_from, self.earlier_thresholds
        )

    def fit_threshold(self, log: pd.DataFrame) -> Self:
        """Return a copy with the measure and like threshold of `log`, which has grown."""
        policy, measure = self.feedback_policy, detect_measure(log)
        threshold = policy.resolve_threshold(log, is_partial=True)
        earlier = {name: x for name, x in policy.thresholds.items() if x and name != measure}
        update = {"measure": measure, "fitted_from": threshold, "earlier_thresholds": earlier}
        return self.model_copy(update=update)


@dataclass(frozen=True, eq=False)
class InputData:
    """The catalogue and the event log, with the changes that were made since fitting."""

    catalogue: Catalogue
    log: pd.DataFrame | None
    input_config: InputConfig
    removed_ids: frozenset[str] = (
        frozenset()
    )  # items that are still learned from, and never returned
    recent_logs: tuple[pd.DataFrame, ...] = ()  # logs that were added since
    added_times: Mapping[str, float] = field(default_factory=dict)  # by id, from `add_items`

    @classmethod
    def from_sources(
        cls,
        catalogue: Source | Catalogue,
        ratings: Source | None,
        liked_from: float | None,
        columns: ColumnNames | None,
        events: Mapping[str, float] | None,
        with_outcomes: bool = False,
    ) -> Self:
        """Read and validate a recommender's inputs.

        Args:
            catalogue: The items.
            ratings: The event log, if there is one.
            liked_from: The like threshold, or None to infer it.
            columns: The source's column names for each role.
            events: Weights of event types that override the defaults.
            with_outcomes: Keep the log's `request_id` and `value`, for the service's store.
        """
        names = {role: to_strings(aliases) for role, aliases in (columns or {}).items()}
        weights = dict(event_types.validate_weights(events))
        items, log = read_inputs(catalogue, ratings, names, weights, with_outcomes)
        types = {"item_id": items.id_type, "user_id": log and log.user_id_dtype}
        config: dict[str, object] = {"liked_from": liked_from, "columns": names, "events": weights}
        config["id_types"] = {column: str(dtype) for column, dtype in types.items() if dtype}
        if log:
            config["fitted_from"] = announce_like_threshold(log.table, liked_from)
            config["measure"] = detect_measure(log.table)
        return cls(items, log and log.table, InputConfig.parse(config, "The recommender"))

    @cached_property
    def ratings(self) -> Ratings | None:
        """The ratings of `log`, without `recent_logs`."""
        return None if self.log is None else self.build_ratings(self.log)

    def build_ratings(self, log: pd.DataFrame) -> Ratings:
        """Return the ratings of `log` under this catalogue and feedback policy."""
        policy = self.input_config.feedback_policy
        threshold = policy.resolve_threshold(log, is_partial=True)
        return Ratings.from_log(log, self.catalogue, threshold, thresholds=policy.thresholds)

    def get_histories(self, user_ids: Sequence[str]) -> list[History]:
        """Return the history of each of `user_ids`, including the recent events."""
        ratings, merged = self.ratings, self._merge_recent_events(user_ids)
        return [
            merged.get(user_id)
            or (ratings.get_history(user_id) if ratings else History.of(user_id=user_id))
            for user_id in user_ids
        ]

    def _merge_recent_events(self, user_ids: Sequence[str]) -> dict[str, History]:
        """Return the histories of those of `user_ids` who have recent events."""
        masks = ((log, log["user_id"].isin(user_ids).to_numpy()) for log in self.recent_logs)
        if not (parts := [widen_log(log, mask) for log, mask in masks if mask.any()]):
            return {}
        if self.log is not None:
            active_ids = pd.concat([part["user_id"] for part in parts]).unique()
            parts.insert(0, widen_log(self.log, self.log["user_id"].isin(active_ids).to_numpy()))
        events = pd.concat(parts).sort_values("timestamp", kind="stable", na_position="first")
        items = self.catalogue.get_positions(events["item_id"])
        numbers = events[list(NUMERIC_COLUMNS)].to_numpy(float).T
        types = events["event"].to_numpy(object)
        item_count, policy = len(self.catalogue), self.input_config.feedback_policy
        return {
            str(user_id): merge_history(
                str(user_id), items[rows], types[rows], numbers[:, rows], item_count, policy
            )
            for user_id, rows in events.groupby("user_id").indices.items()
        }

    @cached_property
    def available(self) -> Bools:
        """Which items may be listed: those that are on sale and not removed."""
        is_removed = self.catalogue.table["item_id"].isin(self.removed_ids).to_numpy()
        return np.asarray(self.catalogue.on_sale & ~is_removed)

    @cached_property
    def logged_trends(self) -> LoggedTrends:
        """The trends of `log`, without `recent_logs`."""
        return LoggedTrends.from_ratings(self.ratings)

    @cached_property
    def trend_scores(self) -> Floats:
        """Each item's score in the scenario `trending`."""
        trends = LiveTrends(self.logged_trends)
        for log in self.recent_logs:
            trends.add_events(widen_log(log), self.catalogue, self.input_config.feedback_policy)
        return trends.compute_scores(len(self.catalogue))

    @cached_property
    def newness(self) -> Floats:
        """Each item's score in the scenario `new`."""
        return compute_newness(self.catalogue, self.ratings, self.added_times)

    def replace_fields(
        self,
        catalogue: Catalogue | None = None,
        input_config: InputConfig | None = None,
        removed_ids: frozenset[str] | None = None,
        recent_logs: tuple[pd.DataFrame, ...] | None = None,
        added_times: Mapping[str, float] | None = None,
    ) -> Self:
        """Return a copy that reuses the cached `ratings`. An argument of None changes nothing.

        Args:
            catalogue: Has the same items at the same positions, and perhaps more.
            input_config: Has the same feedback policy.
            removed_ids: The items that are never returned.
            recent_logs: The logs that were added since fitting.
            added_times: When each item was added, unless it was in the first catalogue.
        """
        updated = replace(
            self,
            catalogue=self.catalogue if catalogue is None else catalogue,
            input_config=self.input_config if input_config is None else input_config,
            removed_ids=self.removed_ids if removed_ids is None else removed_ids,
            recent_logs=self.recent_logs if recent_logs is None else recent_logs,
            added_times=self.added_times if added_times is None else added_times,
        )
        if ratings := vars(self).get("ratings"):
            is_same_size = len(updated.catalogue) == ratings.n_items
            vars(updated)["ratings"] = (
                ratings if is_same_size else replace(ratings, n_items=len(updated.catalogue))
            )
        if "logged_trends" in vars(self):
            vars(updated)["logged_trends"] = self.logged_trends
        return updated

    def merge_recent_logs(self) -> Self:
        """Return a copy with `recent_logs` merged into `log`."""
        if not self.recent_logs:
            return self
        log = concatenate_logs([*([] if self.log is None else [self.log]), *self.recent_logs])
        return replace(
            self, log=log, input_config=self.input_config.fit_threshold(log), recent_logs=()
        )
