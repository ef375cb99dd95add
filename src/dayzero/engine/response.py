"""The lists of a request, and their two output forms."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from dayzero.data.arrays import Bools, Ints
from dayzero.data.catalogue import Catalogue
from dayzero.postprocess.base import RankedItems

type Records = list[dict[str, Any]]

_RESERVED_LABELS = ("user_id", "rank", "score", "because")
_DEFAULT_COLUMNS = ("item_id", "title", "year")


@dataclass(frozen=True)
class OutputColumns:
    """The columns of the catalogue that a response shows.

    Args:
        catalogue: The items.
        names: Each column's name in the catalogue, by its label in the response.
        variant_rows: Each item's first variant that meets the conditions, if any is shown.
    """

    catalogue: Catalogue
    names: dict[str, str]
    variant_rows: Ints | None

    @classmethod
    def from_options(
        cls,
        catalogue: Catalogue,
        shown_names: Sequence[str],
        matching_variants: Bools | None = None,
    ) -> Self:
        """Return the default columns of `catalogue` and `shown_names`.

        A product shows the cells of the first of its `matching_variants`, if there are conditions.
        """
        shown, variant_rows = list(map(catalogue.resolve_column_name, shown_names)), None
        if matching_variants is not None and not catalogue.variants.column_names.isdisjoint(shown):
            variant_rows = catalogue.variants.find_first_rows(matching_variants)
        names = {
            f"item_{name}" if name in _RESERVED_LABELS else name: name
            for name in (*_DEFAULT_COLUMNS, *shown)
        }
        return cls(catalogue, names, variant_rows)

    def take_array(self, name: str, items: Ints) -> Any:
        """Return the cells of `items` in the column `name`, as a pandas array."""
        if self.variant_rows is not None and self._is_variant_column(name):
            return self.catalogue.variants.get_column(name).array.take(self.variant_rows[items])
        return self.catalogue.cells[name].take(items)

    def take_values(self, name: str, items: Ints) -> list[Any]:
        """Return the cells of `items` in the column `name`, as Python values."""
        if self._is_variant_column(name):
            return list(pa.array(self.take_array(name, items), from_pandas=True).to_pylist())
        cells = self.catalogue.get_python_values(name)
        return [cells[item] for item in items.tolist()]

    def _is_variant_column(self, name: str) -> bool:
        return self.variant_rows is not None and name in self.catalogue.variants.column_names


@dataclass(frozen=True)
class RecommendationResponse:
    """The result of a `RecommendationRequest`.

    Args:
        user_ids: The id of each user, which `lists` indexes.
        lists: The ranked items.
        columns: The columns to show.
        explanations: The text of `because` for each ranked item, if it was requested.
        notes: Warnings, such as of an unknown user, for a front end that shows them.
    """

    user_ids: list[str]
    lists: RankedItems
    columns: OutputColumns
    explanations: list[str] | None
    notes: list[str]

    def to_frame(self, user_id_type: Any = None, item_id_type: Any = None) -> pd.DataFrame:
        """Return a row for each ranked item. Ids are text, or `user_id_type` and `item_id_type`."""
        lists, columns = self.lists, self.columns
        user_ids = pd.array(self.user_ids, dtype="str").take(lists.user)
        table: dict[str, Any] = {"user_id": user_ids, "rank": lists.rank}
        table |= {name: columns.catalogue.cells[name].take(lists.item) for name in _DEFAULT_COLUMNS}
        table["score"] = lists.score
        for label, name in columns.names.items():
            if label not in table:
                table[label] = columns.take_array(name, lists.item)
        if item_id_type:
            table["item_id"] = np.array(table["item_id"].tolist(), item_id_type)
        if self.explanations is not None:
            table["because"] = pd.array(self.explanations, dtype="str")
        frame = pd.DataFrame(table, copy=False)
        return frame.astype({"user_id": user_id_type}) if user_id_type else frame

    def to_records(self) -> Records:
        """Return one user's list as plain values, in a tenth of the time of `to_frame`."""
        table: dict[str, list[Any]] = {"rank": self.lists.rank.tolist()}
        for label, name in self.columns.names.items():
            table[label] = self.columns.take_values(name, self.lists.item)
        table["score"] = self.lists.score.tolist()
        if self.explanations is not None:
            table["because"] = self.explanations
        return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]
