"""The catalogue's series: which items are numbered volumes of one work, and in which order."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from dayzero.data.arrays import Bools, Ints, Keys
from dayzero.data.normalisation import fold_text, normalise_name
from dayzero.data.volume_titles import (
    VOLUME_HINT_PATTERN,
    parse_volume_cells,
    parse_volume_range,
    parse_volume_title,
)

# The columns that the user has assigned to the roles `series` and `volume`.
SERIES_COLUMN, VOLUME_COLUMN = "owner_series", "owner_volume"
_SERIES_NAMES = (
    "ownerseries series seriesname seriestitle bookseries serie serientitel reihe reihentitel saga "
    "show showname showtitle"
)
_VOLUME_NAMES = (
    "ownervolume seriesindex seriesnumber seriesno seriesposition seriesorder seriesvolume "
    "numberinseries positioninseries orderinseries volumenumber volumeno booknumber bookno "
    "seasonnumber bandnummer bandnr volume vol band tome tomo volumen season staffel saison "
    "temporada"
)
_NAME_AFFIXES = re.compile(r"^(?:the|a|an|der|die|das|le|la|les|el) | (?:series|trilogy|saga)$")
_CREATOR_SEPARATOR = re.compile(r"[,;|]")
# A series has a volume up to this number, or else two consecutive ones. Sizes have neither.
_MAX_OPENING_NUMBER = 5
_MIN_PLAUSIBLE_SHARE = 0.5  # of a volume column's values. With fewer it holds capacities.
_MAX_MEAN_EDITIONS = 5  # titles for each number. More are episodes, or one release of a toy range.
_MAX_NUMBER = 1000  # A volume's number has three digits at most.
_VOLUME_DTYPES = {
    "name": "str",
    "short_name": "str",
    "creator": "str",
    "opening_title": "str",  # that an unnumbered first volume would have
    "first": "float64",
    "last": "float64",
    "is_certain": "bool",
    "is_numbered_first": "bool",
}


@dataclass(frozen=True, eq=False)
class SeriesTable:
    """The volumes of every series. An entry is one item, and they are sorted by series and number.

    Args:
        entries: [items], each item's entry, or -1 outside any series.
        items: [entries], each entry's item.
        series: [entries], each entry's series.
        offsets: [series + 1], the first entry of each series.
        number_starts: [entries], the first entry with the same series and number.
        number_stops: [entries], the entry after the last one with that number.
        content_stops: [entries], the entry after the last one that this entry contains.
        is_main: [entries], whether the number is a whole one from 1, unlike a side story's.
    """

    entries: Ints
    items: Ints
    series: Ints
    offsets: Ints
    number_starts: Ints
    number_stops: Ints
    content_stops: Ints
    is_main: Bools


class SeriesParser:
    """Reads the series of one state of a catalogue into `table`, which is None if there are none.

    Args:
        items: The catalogue's table. A blank `SERIES_COLUMN` in it turns series off.
        keys: A hash of each item, which orders the editions of a volume.
        previous: The parser of an earlier state, whose unchanged items are not parsed again.
    """

    def __init__(
        self, items: pd.DataFrame, keys: Keys, previous: SeriesParser | None = None
    ) -> None:
        self._cells = cells = _select_cells(items)
        self._volumes: pd.DataFrame
        self.table: SeriesTable | None
        if previous is not None and cells.equals(previous._cells):
            self._volumes, self.table = previous._volumes, previous.table
            return
        if previous is None or len(previous._cells) > len(cells):
            self._volumes = _parse_volumes(cells)
        else:
            is_changed = cells.ne(previous._cells.reindex(cells.index)).any(axis=1)
            unchanged = previous._volumes[~is_changed.to_numpy()[previous._volumes.index]]
            self._volumes = pd.concat([unchanged, _parse_volumes(cells[is_changed])])
        self.table = None
        if len(self._volumes):
            volumes = _drop_implausible(_assign_series(self._volumes, cells), cells)
            self.table = _build_table(volumes, cells, keys) if len(volumes) else None


def find_volume_column(names: Iterable[str]) -> str | None:
    """Return the one of the column `names` that may number the volumes, or None."""
    return _find_column(names, _VOLUME_NAMES)


def read_volume_numbers(columns: Mapping[str, pd.Series]) -> pd.Series[str] | None:
    """Return the text of the one of `columns` that numbers the volumes, or None."""
    if (name := find_volume_column(columns)) is None:
        return None
    numbers = _read_texts(columns[name])
    return numbers if name == VOLUME_COLUMN or _has_volume_numbers(numbers) else None


def _read_texts(column: pd.Series) -> pd.Series[str]:
    return column.astype("str").fillna("").str.strip()


def _find_column(names: Iterable[str], aliases: str) -> str | None:
    by_key = {normalise_name(str(name)): name for name in names}
    return next((by_key[alias] for alias in aliases.split() if alias in by_key), None)


def _select_cells(items: pd.DataFrame) -> pd.DataFrame:
    """Return the cells that series depend on, with no rows if series are turned off."""
    columns = {name: items[name] for name in items.columns}
    name, numbers = _find_column(columns, _SERIES_NAMES), read_volume_numbers(columns)
    cells = items[["title", "creator"]].assign(
        series="" if name is None else _read_texts(items[name]),
        number="" if numbers is None else numbers,
        is_dated=items["year"].notna(),
    )
    return cells[:0] if name == SERIES_COLUMN and cells["series"].eq("").all() else cells


def _has_volume_numbers(cells: pd.Series[str]) -> bool:
    """Return whether `cells` count from 1, as capacities in millilitres or litres do not."""
    counts = cells[cells != ""].value_counts()
    numbers = np.array([(parse_volume_range(cell) or (np.nan,))[0] for cell in counts.index])
    is_plausible = ((numbers <= 1) | np.isin(numbers, numbers + 1)) & (numbers % 1 == 0)
    return bool(counts[is_plausible].sum() >= _MIN_PLAUSIBLE_SHARE * counts.sum())


def _parse_volumes(cells: pd.DataFrame) -> pd.DataFrame:
    """Return `_VOLUME_DTYPES` by item, with names as keys. A series column overrules the title."""
    has_hint = cells["title"].str.lower().str.contains(VOLUME_HINT_PATTERN)
    cells = cells[has_hint | cells["series"].ne("") | cells["number"].ne("")]
    build_key, rows = cache(_build_name_key), {}
    for item, title, creator, name, number, is_dated in zip(
        cells.index.tolist(), *(cells[column].tolist() for column in cells), strict=True
    ):
        volume = parse_volume_cells(name, number, title) if name else parse_volume_title(title)
        if not (volume or name) and number:  # The volumes share their title.
            volume = parse_volume_cells(title, number, "")
        if volume:
            names = volume.series_name, volume.short_name, _CREATOR_SEPARATOR.split(creator)[0]
            # A size or a branch, as in `Paper Clips #1`, has no year.
            is_worded = "#" not in title
            rows[item] = (
                *map(build_key, names),
                volume.series_name.lower() if is_worded and not volume.is_ambiguous else None,
                volume.first,
                volume.last,
                not volume.is_ambiguous,
                volume.first == 1 and (is_worded or is_dated),
            )
    index = pd.Index(list(rows), dtype=np.int64)
    return pd.DataFrame(list(rows.values()), index, list(_VOLUME_DTYPES)).astype(_VOLUME_DTYPES)


def _build_name_key(name: str) -> str:
    words = " ".join(fold_text(name.replace("&", " and "), " ").split())
    return _NAME_AFFIXES.sub("", words).replace(" ", "")


def _assign_series(volumes: pd.DataFrame, cells: pd.DataFrame) -> pd.DataFrame:
    """Return `volumes` and the unnumbered first volumes in `cells`, with a `series` number each."""
    names, short_names, creators = volumes["name"], volumes["short_name"], volumes["creator"]
    names = names.mask(~names.duplicated(keep=False) & short_names.ne(""), short_names)
    name_codes, creator_codes = (
        pd.Series(pd.factorize(column)[0], volumes.index) for column in (names, creators)
    )
    # Two creators with the same number have two series of one name. Otherwise they share one.
    creator_counts = creator_codes.groupby([name_codes, volumes["first"]]).transform("nunique")
    is_shared_name = name_codes.isin(name_codes[creator_counts > 1])
    series = name_codes * len(volumes) + creator_codes * is_shared_name
    volumes = volumes.assign(series=pd.factorize(series)[0])
    is_unopened = volumes.groupby("series")["first"].transform("min").gt(1)
    sequels = volumes[is_unopened & ~is_shared_name].dropna(subset="opening_title")
    series_by_title = sequels.groupby("opening_title")["series"].first()
    titles = cells["title"].str.lower().str.rstrip(".")
    titles = titles[titles.isin(series_by_title.index)].drop(volumes.index, errors="ignore")
    openers = titles.map(series_by_title).astype(int).to_frame("series")
    openers = openers.assign(first=1.0, last=1.0, is_certain=True, is_numbered_first=False)
    return pd.concat([volumes[openers.columns], openers])


def _drop_implausible(volumes: pd.DataFrame, cells: pd.DataFrame) -> pd.DataFrame:
    """Return the `volumes` whose series has several numbers, which count volumes and not sizes."""
    volumes = volumes.sort_values(["series", "first"])
    series, steps = volumes["series"].to_numpy(), volumes.groupby("series")["first"].diff()

    def reduce_any(mask: pd.Series[bool]) -> Bools:
        return np.asarray(np.bincount(series, mask.to_numpy(float))[series] > 0)

    has_consecutive = reduce_any(steps.eq(1))
    has_opening = has_consecutive | reduce_any(volumes["first"].le(_MAX_OPENING_NUMBER))
    # The first model of a product has no number: `Mi Band` is followed by `Mi Band 2`.
    is_counted = has_consecutive & reduce_any(volumes["is_numbered_first"])
    is_plausible = is_counted | (has_opening & reduce_any(volumes["is_certain"]))
    is_new_title = ~volumes[["series", "first"]].assign(title=cells["title"]).duplicated()
    title_counts, number_counts = (
        np.bincount(series, mask.to_numpy(float))[series] for mask in (is_new_title, steps.ne(0))
    )
    is_plausible &= (number_counts > 1) & (title_counts <= _MAX_MEAN_EDITIONS * number_counts)
    return volumes[is_plausible]


def _build_table(volumes: pd.DataFrame, cells: pd.DataFrame, keys: Keys) -> SeriesTable:
    items, series = volumes.index.to_numpy(), pd.factorize(volumes["series"])[0]
    first, last = volumes["first"].to_numpy(float), volumes["last"].to_numpy(float)
    # Of a volume's editions, the one with the shortest title is least likely to be a spin-off.
    title_lengths = cells["title"].iloc[items].str.len().to_numpy()
    order = np.lexsort((keys[items], title_lengths, last, first, series))
    items, series, first, last = items[order], series[order], first[order], last[order]
    entries = np.full(len(cells), -1, np.int32)
    entries[items] = np.arange(len(items))
    sort_keys = series * _MAX_NUMBER + first
    return SeriesTable(
        entries,
        items,
        series,
        offsets=np.searchsorted(series, np.arange(series[-1] + 2)),
        number_starts=np.searchsorted(sort_keys, sort_keys),
        number_stops=np.searchsorted(sort_keys, sort_keys, "right"),
        content_stops=np.searchsorted(sort_keys, series * _MAX_NUMBER + last, "right"),
        is_main=(first >= 1) & (first % 1 == 0),
    )
