"""The catalogue: every item that can be recommended, with its attributes."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dayzero.data import conditions, sale_status, values
from dayzero.data.arrays import (
    Bools,
    Floats,
    Ints,
    Keys,
    compute_upsert_rows,
    find_positions,
    hash_texts,
)
from dayzero.data.column_values import ColumnValues
from dayzero.data.creators import CREATOR_COLUMN
from dayzero.data.normalisation import normalise_name
from dayzero.data.platforms import PARENT_ROW_PLATFORMS, detect_platform
from dayzero.data.series import SeriesParser
from dayzero.data.title_lookup import TitleLookup
from dayzero.data.title_stems import TitleStems
from dayzero.data.title_trigrams import TitleTrigrams
from dayzero.data.titles import MAX_TITLE_LENGTH, TITLE_TOO_LONG_MESSAGE
from dayzero.data.variants import (
    RENAMED_VARIANTS_COLUMN,
    VARIANTS_COLUMN,
    VariantTable,
    is_variants_column,
)
from dayzero.errors import InputError, build_unknown_name_error
from dayzero.runtime.files import compute_sha256

# The columns that a built-in scorer may read, so a change of price or stock needs no refit.
BASE_COLUMNS = ("item_id", "title", "year", "genres", "creator", "description", "other_titles")
_CONDITION_CACHE_SIZE = 128


class Catalogue:
    """The items. An item is identified by its position, which adding items does not change.

    Args:
        table: Has the columns item_id, title, year, genres (joined by `|`), creator, description
            and other_titles (one a line). It may have group, owner_popularity, other_ids (one a
            line), for_sale, variants (see `dayzero.data.variants`) and any attributes.
        id_type: The dtype of the caller's ids, if they are numbers.
    """

    def __init__(self, table: pd.DataFrame, id_type: Any = None) -> None:
        if VARIANTS_COLUMN in table and not is_variants_column(table[VARIANTS_COLUMN]):
            table = table.rename(columns={VARIANTS_COLUMN: RENAMED_VARIANTS_COLUMN})
        self.table, self.id_type = table.reset_index(drop=True), id_type
        self.titles: list[str] = self.table["title"].tolist()
        self._python_values: dict[str, list[Any]] = {}
        self._condition_masks: dict[str, Bools] = {}
        self._column_values: dict[tuple[str, bool], ColumnValues] = {}

    def __len__(self) -> int:
        return len(self.table)

    def select_items(self, items: Ints) -> Catalogue:
        """Return a catalogue of the rows at the positions `items`."""
        return Catalogue(self.table.iloc[items], self.id_type)

    def upsert_items(self, rows: Catalogue) -> tuple[Catalogue, Ints]:
        """Return the catalogue with `rows` replacing or appended by id, and their positions."""
        positions = self.get_positions(rows.table["item_id"]).astype(np.int64)
        is_new = positions < 0
        positions[is_new] = len(self) + np.arange(is_new.sum())
        combined = pd.concat(_unify_dtypes(self.table, rows.table), ignore_index=True)
        combined = combined.fillna(dict.fromkeys(combined.select_dtypes("str"), ""))
        updated = Catalogue(combined.iloc[compute_upsert_rows(len(self), positions)], self.id_type)
        updated.keys = np.append(self.keys, rows.keys[is_new])
        if "variants" in vars(self):
            updated.variants = VariantTable(updated.table, previous=self.variants)
        if "series" in vars(self):
            updated.series = SeriesParser(updated.table, updated.keys, previous=self.series)
        return updated, positions

    def find_changed_items(self, other: Catalogue, items: Ints) -> Ints:
        """Return those of `items` that `other` lacks, or has with different descriptive columns."""
        shared_items = items[items < len(other)]
        texts = [
            c.table[list(BASE_COLUMNS)].iloc[shared_items].astype("str").fillna("")
            for c in (self, other)
        ]
        return np.append(
            shared_items[texts[0].ne(texts[1]).any(axis=1)], items[items >= len(other)]
        )

    @cached_property
    def cells(self) -> dict[str, Any]:
        """Each column as an array, which is much faster to index than the table."""
        return {str(name): column.array for name, column in self.table.items()}

    @cached_property
    def keys(self) -> Keys:
        """A hash of each item's id, for seeded sampling and tie-breaking."""
        return hash_texts(self.table["item_id"].tolist())

    @cached_property
    def content_hash(self) -> str:
        """A hash of the columns that the index and the built-in scorers read: no attribute."""
        columns = self.table.filter([*BASE_COLUMNS, "owner_popularity"])
        return compute_sha256(columns.to_json(double_precision=15).encode())

    @cached_property
    def table_hash(self) -> str:
        """A hash of every column, for a scorer that may read attributes."""
        return compute_sha256(self.table.to_parquet(index=False, compression=None))

    @cached_property
    def years(self) -> list[int | None]:
        return [year or None for year in self.table["year"].fillna(0).tolist()]

    @cached_property
    def genres(self) -> list[list[str]]:
        return [cell.split("|") if cell else [] for cell in self.table["genres"].tolist()]

    @cached_property
    def other_titles(self) -> list[list[str]]:
        return [cell.splitlines() for cell in self.table["other_titles"].tolist()]

    @cached_property
    def popularity(self) -> Floats | None:
        """The column owner_popularity with NaN for blanks, or None if it has no values."""
        column = self.table.get("owner_popularity")
        return None if column is None or column.isna().all() else column.to_numpy(float)

    @cached_property
    def groups(self) -> Ints | None:
        """Each item's group number, shared by variants and copies. None if all are distinct."""
        if "group" not in self.table:
            return None
        names = self.table["group"]
        if any(normalise_name(str(name)).startswith("parent") for name in self.table):
            names = self._join_parents(names)
        codes, _ = pd.factorize(names.mask(names == ""))
        groups = pd.factorize(np.where(codes < 0, -1 - np.arange(len(self)), codes))[0]
        return groups if groups.max() + 1 < len(self) else None

    def _join_parents(self, names: pd.Series[str]) -> pd.Series[str]:
        """Add each parent to the group that `names` calls by its id. The id 0 means no parent."""
        parents = self.resolve_ids(names)
        is_child = (parents >= 0) & (names != "").to_numpy()
        group_names = np.where((names == "0") & ~is_child, "", names.to_numpy(object))
        is_root = group_names[parents[is_child]] == ""
        group_names[parents[is_child][is_root]] = group_names[is_child][is_root]
        return pd.Series(group_names, dtype="str")

    @cached_property
    def id_column_names(self) -> list[str]:
        """The normalised names of the columns that equal item_id."""
        ids = self.table["item_id"]
        columns = self.table.items() if len(self) else [("item_id", ids)]
        return [normalise_name(str(name)) for name, cells in columns if cells.equals(ids)]

    @cached_property
    def variants(self) -> VariantTable:
        return VariantTable(self.table)

    @cached_property
    def series(self) -> SeriesParser:
        return SeriesParser(self.table, self.keys)

    @cached_property
    def title_stems(self) -> TitleStems:
        return TitleStems(self.titles, self.table["creator"].tolist())

    @cached_property
    def title_trigrams(self) -> TitleTrigrams:
        return TitleTrigrams(self.titles, self.keys)

    @cached_property
    def status_rules(self) -> sale_status.Rules:
        """The columns that say whether a product is on sale, with the values that withhold it."""
        return sale_status.find_status_rules(self.table)

    @cached_property
    def on_sale(self) -> Bools:
        """False for a draft, archived or hidden product, and for one with no variant on sale."""
        rules = self.status_rules
        if not rules:
            return np.ones(len(self), dtype=bool)
        mask = self.variants.reduce_to_products(self._variants_on_sale)
        if detect_platform(map(str, self.table.columns)) in PARENT_ROW_PLATFORMS:
            return mask & sale_status.build_sale_mask(rules, self.table.__getitem__, len(self))
        return mask

    @cached_property
    def _variants_on_sale(self) -> Bools:
        variants = self.variants
        return sale_status.build_sale_mask(
            self.status_rules, variants.get_column, len(variants.items)
        )

    def get_column(self, name: str) -> pd.Series:
        """Return the column that `name` resolves to."""
        return self.table[self.resolve_column_name(name)]

    def resolve_column_name(self, name: str) -> str:
        """Return the table's column for `name`, a standard or original name in any letter case."""
        if name in self.cells and name != VARIANTS_COLUMN:
            return name
        names = {normalise_name(column) or column: column for column in self.table.columns}
        key = normalise_name(name) or name
        if key == VARIANTS_COLUMN and normalise_name(RENAMED_VARIANTS_COLUMN) in names:
            key = normalise_name(RENAMED_VARIANTS_COLUMN)
        if column := names.get(key) or names.get({"genre": "genres"}.get(key, f"owner{key}")):
            return column
        raise build_unknown_name_error("catalogue column", name, self.table.columns)

    def get_python_values(self, name: str) -> list[Any]:
        """Return the column `name` as Python values, with None for a missing one."""
        if name not in self._python_values:
            self._python_values[name] = pa.array(self.table[name], from_pandas=True).to_pylist()
        return self._python_values[name]

    def get_column_values(self, name: str, of_variants: bool = False) -> ColumnValues:
        """Return the column `name`, with a row for each product or, if `of_variants`, variant."""
        name = self.resolve_column_name(name)
        key = name, of_variants and VARIANTS_COLUMN in self.cells
        if key not in self._column_values:
            cells = self.variants.get_column(name) if of_variants else self.table[name]
            self._column_values[key] = ColumnValues(cells, self._has_creators(name))
        return self._column_values[key]

    def _has_creators(self, name: str) -> bool:
        is_creator = self.table[name].equals(self.table["creator"])
        return is_creator or bool(CREATOR_COLUMN.search(normalise_name(name)))

    def get_positions(self, item_ids: pd.Series[str]) -> Ints:
        """Return the position of each of `item_ids`, or -1 for one that is not in the catalogue."""
        if len(item_ids) < len(self) / 4 and "by_id" in vars(self):
            return np.array([self.by_id.get(text, -1) for text in item_ids.tolist()], np.int32)
        return find_positions(item_ids, self.table["item_id"])

    def resolve_id(self, text: str) -> int | None:
        """Return the position of the item that `text` identifies, or None.

        `text` is an item's id, or else one of its other ids, such as a variant's SKU. Outer spaces
        are ignored, and `7.0` stands for `7` unless it is an id itself.
        """
        for candidate in (text, text.strip(), values.normalise_id(text)):
            if (item := self.by_id.get(candidate)) is not None:
                return item
            if (item := self._by_other_id.get(candidate)) is not None:
                return item
        return None

    def resolve_ids(self, ids: pd.Series[str]) -> Ints:
        """Return `resolve_id` of each of `ids`, with -1 for None."""
        items = np.array(self.get_positions(ids))
        unresolved = np.flatnonzero(items < 0)
        resolved = map(self.resolve_id, ids.iloc[unresolved].tolist())
        items[unresolved] = [-1 if item is None else item for item in resolved]
        return items

    @cached_property
    def _by_other_id(self) -> dict[str, int]:
        cells = self.table["other_ids"].fillna("").tolist() if "other_ids" in self.table else []
        return self.variants.index_ids() | {
            other_id: item
            for item in reversed(range(len(cells)))
            for other_id in cells[item].splitlines()
        }

    def format_label(self, item: int) -> str:
        """Return the title of `item`, followed by its year if it has one."""
        year = self.years[item]
        return self.titles[item] + (f" ({year})" if year else "")

    def is_one_group(self, items: Sequence[int]) -> bool:
        """Return whether `items` are one item, or all belong to one group."""
        return len(items) == 1 or (self.groups is not None and len(set(self.groups[items])) == 1)

    def resolve_item(self, query: str | int) -> int:
        """Return the first result of `resolve_copies` for `query`."""
        return self.resolve_copies(query)[0]

    def resolve_copies(self, query: str | int) -> list[int]:
        """Return the item that the title or id `query` names, and its copies with that title.

        An unknown or ambiguous `query` raises an InputError.
        """
        items, query = self.find_by_title_or_id(query), str(query)
        if not items:
            suggestions = "; ".join(map(self.format_label, self._lookup.find_nearest(query)))
            hint = f" Nearest: {suggestions}." if suggestions else ""
            raise InputError(f"No title {query!r} in the catalogue.{hint}")
        if not self.is_one_group(items):
            choices = "; ".join(map(self._format_choice, items[:10]))
            raise InputError(
                f"{query!r} names {len(items)} items. Add the year or the creator, or give the id: "
                f"{choices}."
            )
        return items

    def find_by_title_or_id(self, query: str | int) -> list[int]:
        """Return the items that `query` names by full title, id or partial title, in that order.

        If `query` is a number, an id takes precedence.
        """
        text = str(query).strip()
        by_id = [] if (item := self.resolve_id(text)) is None else [item]
        if by_id and not isinstance(query, str):
            return by_id
        by_title = self.find_exact_matches(text)
        if by_id and (not by_title or by_id[0] in by_title):
            return by_id if text.casefold() != self.titles[by_id[0]].casefold() else by_title
        return by_title or self._lookup.find_partial(text)

    def find_exact_matches(self, query: str) -> list[int]:
        """Return the items that `query`, a full title or `id:ITEM_ID`, matches equally well."""
        if len(query := " ".join(query.split())) > MAX_TITLE_LENGTH:
            raise InputError(f"The title {query[:60]!r} {TITLE_TOO_LONG_MESSAGE}.")
        if query.startswith("id:") and (item := self.resolve_id(query[3:])) is not None:
            return [item]
        return self._lookup.find_exact(query)

    def build_filter_mask(
        self,
        genres: Iterable[str] = (),
        years: tuple[int | None, int | None] | None = None,
        where: Iterable[str] = (),
    ) -> Bools:
        """Return a mask of the items that pass all of the filters.

        Args:
            genres: An item must have one of these, if there are any.
            years: An inclusive range, with None for an open end.
            where: Conditions that a single variant on sale must all meet.
        """
        mask = np.ones(len(self), dtype=bool)
        if folded_genres := [genre.casefold() for genre in genres]:
            mask &= np.any([self._match_genre(genre) for genre in folded_genres], axis=0)
        if years:
            year = self.table["year"].to_numpy(float, na_value=np.nan)
            if np.isnan(year).all():
                raise InputError("The catalogue gives no years to filter by.")
            mask &= (year >= (years[0] or -np.inf)) & (year <= (years[1] or np.inf))
        if where := list(where):
            mask &= self.variants.reduce_to_products(self.match_variants(where))
        return mask

    def match_variants(self, where: Iterable[str]) -> Bools:
        """Return which rows of `variants` are on sale and meet every condition in `where`."""
        mask = self._variants_on_sale.copy()
        for condition in where:
            mask &= self._match_condition(condition)
        return mask

    def _match_condition(self, condition: str) -> Bools:
        """Return a mask of the variants that meet `condition`. It is cached, as requests repeat."""
        if (mask := self._condition_masks.get(condition)) is None:
            name, operator, value = conditions.parse_condition(condition)
            name = self.resolve_column_name(name)
            mask = conditions.evaluate_condition(
                self.variants.get_column(name), operator, value, self._has_creators(name)
            )
            if len(self._condition_masks) >= _CONDITION_CACHE_SIZE:
                self._condition_masks.clear()
            self._condition_masks[condition] = mask
        return mask

    def _match_genre(self, genre: str) -> Bools:
        if not (by_genre := self._by_genre):
            raise InputError("The catalogue gives no genres to filter by.")
        # `Kitchen, Dining` may have been split in two.
        parts = [genre] if genre in by_genre else [part.strip() for part in genre.split(",")]
        if not by_genre.keys() >= set(parts):
            raise build_unknown_name_error("genre", genre, sorted(by_genre))
        match_counts = np.bincount(
            np.concatenate([by_genre[part] for part in parts]), minlength=len(self)
        )
        return np.asarray(match_counts == len(parts))

    @cached_property
    def _by_genre(self) -> dict[str, list[int]]:
        items: dict[str, list[int]] = {}
        for item, genres in enumerate(self.genres):
            for genre in {genre.casefold() for genre in genres}:
                items.setdefault(genre, []).append(item)
        return items

    def _format_choice(self, item: int) -> str:
        item_id, creator = (self.table[name][item] for name in ("item_id", "creator"))
        return f"{self.format_label(item)}{f' by {creator}' * bool(creator)} is id:{item_id}"

    @cached_property
    def by_id(self) -> dict[str, int]:
        return {item_id: item for item, item_id in enumerate(self.table["item_id"].tolist())}

    @cached_property
    def _lookup(self) -> TitleLookup:
        creators = self.table["creator"].tolist()
        return TitleLookup(self.titles, self.other_titles, self.years, creators)


def _unify_dtypes(old: pd.DataFrame, new: pd.DataFrame) -> list[pd.DataFrame]:
    """Return `old` and `new` with equal dtypes: the non-blank column's, else float64 or str."""
    tables = [old.copy(deep=False), new.copy(deep=False)]
    for name in (name for name in old if name in new and old[name].dtype != new[name].dtype):
        filled = [t for t in tables if (t[name].astype("str").fillna("") != "").any()] or tables[:1]
        numeric = all(pd.api.types.is_numeric_dtype(table[name]) for table in filled)
        dtype: Any = filled[0][name].dtype if len(filled) == 1 else "float64" if numeric else "str"
        for table in tables:
            has_cells = any(table is other for other in filled)
            table[name] = table[name].astype(dtype) if has_cells else pd.Series(dtype=dtype)
    return tables
