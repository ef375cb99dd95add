"""Computing the registered features for blocks of histories, each only for its group's items."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, get_args

import numpy as np

from dayzero.data.arrays import Floats, Ints
from dayzero.data.ratings import History
from dayzero.scorers.hybrid.feature_models import FeatureModels
from dayzero.scorers.hybrid.features import (
    FEATURES,
    FeatureInputs,
    Group,
    check_feature_names,
    compress_scores,
)
from dayzero.scorers.hybrid.query_types import QueryType

_BLOCK_CELL_COUNT, _MIN_BLOCK_SIZE = 300_000, 8  # One feature of a block fits the CPU's cache.


class FeatureTable(NamedTuple):
    """Features that share a shape."""

    names: Sequence[str]
    values: Floats  # [features, users or 1, columns or 1]
    columns: Ints | None = None  # [items]. Items outside the group share a last column of zeros.


class FeatureBlock(NamedTuple):
    """The features of a block of users, for every item."""

    tables: list[FeatureTable]
    user_count: int
    new_items: Ints

    @property
    def names(self) -> list[str]:
        return [name for table in self.tables for name in table.names]

    def compute_weighted_sum(self, weights: Mapping[str, float]) -> Floats:
        """Return [users, items]. A feature that `weights` omits has a weight of 0."""
        check_feature_names(weights)
        total: Floats = np.zeros((self.user_count, 1), np.float32)
        for names, values, columns in self.tables:
            vector = np.array([weights.get(name, 0) for name in names], np.float32)
            term = (vector @ values.reshape(len(names), -1)).reshape(values.shape[1:])
            total = total + (term if columns is None else term.take(columns, axis=1))
        return total

    def gather_values(self, items: Ints, names: Sequence[str]) -> Floats:
        """Return [users, candidates, features] for `items` [users, candidates] and `names`."""
        check_feature_names(names)
        gathered = []
        for _, values, columns in self.tables:
            cells = items % values.shape[2] if columns is None else columns[items]
            cells = cells + np.arange(values.shape[1])[:, None] * values.shape[2]
            gathered.append(values.reshape(len(values), -1).take(cells, axis=1))
        gathered.append(np.zeros((1, *items.shape), np.float32))  # for inapplicable features
        rows = {name: row for row, name in enumerate(self.names)}
        selected = np.concatenate(gathered)[[rows.get(name, -1) for name in names]]
        return np.ascontiguousarray(selected.transpose(1, 2, 0))


@dataclass(frozen=True)
class FeatureExtractor:
    """Evaluates the registry on fitted `models`."""

    models: FeatureModels

    def split_into_blocks(self, user_count: int) -> list[slice]:
        """Return the slices of `user_count` users whose features are best computed together."""
        size = max(_BLOCK_CELL_COUNT // self.models.item_count, _MIN_BLOCK_SIZE)
        return [slice(start, start + size) for start in range(0, user_count, size)]

    def extract_features(self, histories: Sequence[History], query_type: QueryType) -> FeatureBlock:
        """Return the features of `histories`, which are all of `query_type`."""
        models, tables = self.models, [self._prior_table]
        if query_type == "stranger" and not any(len(history.items) for history in histories):
            return FeatureBlock(tables, len(histories), models.new_items)
        inputs, names = FeatureInputs(models, histories, query_type), self._names[query_type]

        rated_names = names["collaborative"] + names["lift"]
        rated = _build_padded_table(inputs, rated_names, len(models.rated_items))
        history_cells = inputs.batch.users, models.rated_columns[inputs.batch.items]
        compress_scores(rated[: len(names["collaborative"])], *history_cells)
        tables.append(FeatureTable(rated_names, rated, models.rated_columns))

        for group_names in filter(None, (names["user"], names["personal"])):
            tables.append(FeatureTable(group_names, _build_table(inputs, group_names)))
        if new_names := names["new_item"]:
            values = _build_padded_table(inputs, new_names, len(models.new_items))
            tables.append(FeatureTable(new_names, values, models.new_columns))
        return FeatureBlock(tables, len(histories), models.new_items)

    @cached_property
    def _names(self) -> dict[QueryType, dict[Group, list[str]]]:
        """The features that apply to each query type, by group."""
        names: dict[QueryType, dict[Group, list[str]]] = {}
        for query_type in get_args(QueryType):
            names[query_type] = {group: [] for group in get_args(Group)}
            for name, feature in FEATURES.items():
                if feature.condition(self.models, query_type):
                    names[query_type][feature.group].append(name)
        return names

    @cached_property
    def _prior_table(self) -> FeatureTable:
        check_feature_names(self.models.priors)
        names = self._names["stranger"]["prior"]
        values = _build_table(FeatureInputs(self.models, [], "stranger"), names)
        return FeatureTable(names, values[:, None])


def _build_table(inputs: FeatureInputs, names: list[str]) -> Floats:
    for name in names:
        inputs.values[name] = FEATURES[name].compute(inputs)
    return np.array([inputs.values[name] for name in names], np.float32)


def _build_padded_table(inputs: FeatureInputs, names: list[str], item_count: int) -> Floats:
    """Return [features, users, `item_count` + 1]. `inputs.values` gets views of it."""
    table = np.zeros((len(names), len(inputs.histories), item_count + 1), np.float32)
    for name, values in zip(names, table, strict=True):
        values[:, :-1] = FEATURES[name].compute(inputs)
        inputs.values[name] = values
    return table
