"""A catalogue's columns in the forms that rules compare: sets of values, numbers and times."""

from collections.abc import Iterable
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from dayzero.data import conditions, values
from dayzero.data.arrays import Bools, Floats, Ints
from dayzero.errors import InputError
from dayzero.storage.serialization import Serializable

MIN_UNIX_TIME = 1e8  # A smaller number is an index or an amount, and no date.


class ValueIndex(Serializable, type_id="value_index"):
    """The values in each cell of a column. A blank has none, and `red|green` has two."""

    codes: Ints  # [rows], the index of each row's distinct cell
    matrix: csr_array  # [distinct cells, values]
    names: list[str]  # [values], in lower case

    @classmethod
    def from_cells(cls, cells: pd.Series, has_creators: bool) -> Self:
        """Index `cells`. With `has_creators`, commas and conjunctions separate values too."""
        texts = cells.astype("str").fillna("")
        if not pd.api.types.is_string_dtype(cells):
            texts = texts.str.removesuffix(".0")
        codes, distinct = pd.factorize(texts)
        ids: dict[str, int] = {}
        rows = [
            sorted({ids.setdefault(name, len(ids)) for name in parts if name})
            for parts in conditions.split_cells(distinct.tolist(), has_creators)
        ]
        starts = np.cumsum([0, *map(len, rows)])
        indices = np.array([value for row in rows for value in row], np.int64)
        entries = np.ones(len(indices), bool), indices, starts
        return cls(codes, csr_array(entries, shape=(len(rows), len(ids))), list(ids))

    def get_values(self, row: int) -> Ints:
        """Return the indices in `names` of the values of `row`."""
        return _get_columns(self.matrix, int(self.codes[row]))

    def get_codes(self, value: int) -> Ints:
        """Return the distinct cells that have `value`."""
        return _get_columns(self._transposed, value)

    def match_names(self, names: Iterable[str]) -> Bools:
        """Return which rows have any of the values `names`."""
        is_match = np.zeros(self.matrix.shape[0], bool)
        for name in names:
            if (value := self._values_by_name.get(name)) is not None:
                is_match[self.get_codes(value)] = True
        return is_match[self.codes]

    @cached_property
    def _transposed(self) -> csr_array:
        return self.matrix.T.tocsr()

    @cached_property
    def _values_by_name(self) -> dict[str, int]:
        return {name: value for value, name in enumerate(self.names)}


def _get_columns(matrix: csr_array, row: int) -> Ints:
    return np.asarray(matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]])


class ColumnValues:
    """The forms of the column `cells`, each computed once. See `ValueIndex` for `has_creators`."""

    def __init__(self, cells: pd.Series, has_creators: bool) -> None:
        self.cells, self._has_creators = cells, has_creators

    @cached_property
    def index(self) -> ValueIndex:
        return ValueIndex.from_cells(self.cells, self._has_creators)

    @cached_property
    def numbers(self) -> Floats:
        """The cells as numbers, with NaN for a blank. A date is its Unix time."""
        return conditions.convert_cells(self.cells)

    @cached_property
    def times(self) -> Floats:
        """The cells as Unix times, with NaN for a blank. Any other column raises `InputError`."""
        if pd.api.types.is_datetime64_any_dtype(self.cells):
            return self.numbers
        texts = self.cells.astype("str").fillna("")
        times = _parse_times(texts)
        is_date = times >= MIN_UNIX_TIME
        if 2 * is_date.sum() < (~values.is_blank(texts)).sum():
            raise InputError(f"{self.cells.name} holds no dates to compare with now.")
        return np.where(is_date, times, np.nan)

    @cached_property
    def has_only_dates(self) -> bool:
        """Whether every one of `times` is a midnight."""
        return not (self.times % conditions.SECONDS_PER_DAY > 0).any()


def _parse_times(texts: pd.Series[str]) -> Floats:
    codes, distinct = pd.factorize(texts)
    try:
        return values.parse_time_column(pd.Series(distinct, dtype="str"))[codes]
    except values.AmbiguousValueError as error:
        raise InputError(f"{texts.name} {error.cell_text[:60]!r} {error}.") from None
