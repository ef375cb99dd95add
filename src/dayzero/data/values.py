"""Parsing columns of text as numbers, years, times and ids. Each column is parsed as a whole."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dayzero.data import currencies, timestamps
from dayzero.data.arrays import Bools, Floats
from dayzero.data.timestamps import SHORT_DATE, DateOrder, decode_numbers, parse_datetime

AmbiguousValueError = timestamps.AmbiguousValueError  # The parsers here raise it too.

type Texts = "pd.Series[str]"
type Parser = Callable[[Texts], Floats]  # NaN for a cell that it cannot read

NULL_WORDS = ("", "n/a", "#n/a", "nan", "nat", "none", "null", "\\n", "<na>")
BOOLEAN_WORDS = {"true": 1, "yes": 1, "ja": 1, "oui": 1, "sí": 1, "wahr": 1, "vrai": 1}
BOOLEAN_WORDS |= {"false": 0, "no": 0, "nein": 0, "non": 0, "falsch": 0, "faux": 0}
# As Excel writes them in English, German, French and Spanish, and as Sheets and Calc do
_SPREADSHEET_ERRORS = (
    *("#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!", "#field!"),
    *("#blocked!", "#connect!", "#busy!", "#unknown!", "#getting_data", "#error!", "#nv", "#wert!"),
    *("#bezug!", "#zahl!", "#valeur!", "#nom?", "#nombre!", "#nul!", "#n/d", "#¡valor!", "#¡ref!"),
    *("#¡div/0!", "#¿nombre?", "#¡num!", "#¡nulo!", *(f"err:{code}" for code in range(501, 541))),
)
MISSING_IDS = frozenset((*NULL_WORDS, *_SPREADSHEET_ERRORS, "undefined", "(null)", "(not set)"))
_BINARY_VALUES = {word: str(n) for word, n in (BOOLEAN_WORDS | {"like": 1, "dislike": 0}).items()}
_SPACES = " '’\xa0\u202f"
_NUMBER = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"
_PLAIN_NUMBER = r"-?[0-9]{1,18}(\.[0-9]{1,2}|\.[0-9]{4,20})?"  # as programs write them
_FLOAT_ID = r"^([0-9]+)\.0+$"
_DAY_OR_MONTH = "may have the day or the month first. Write dates as YYYY-MM-DD"


def is_blank(cells: Texts) -> Bools:
    """Return which `cells` are empty, a null word or a spreadsheet error."""
    return cells.str.lower().isin((*NULL_WORDS, *_SPREADSHEET_ERRORS, "na", "-")).to_numpy()


def cast_arrow_column(cells: pa.ChunkedArray, parse: Parser) -> Floats | None:
    """Return what `parse` would for `cells` by a fast Arrow cast, or None if no cast applies."""
    arrow_types, floats = pa.types, None
    if arrow_types.is_integer(cells.type) or arrow_types.is_floating(cells.type):
        floats = None if parse is parse_years else cells.cast(pa.float64(), safe=False)
    elif parse is parse_time_column and (
        arrow_types.is_timestamp(cells.type) or arrow_types.is_date(cells.type)
    ):
        return _convert_dates_to_seconds(cells)
    elif parse is parse_time_column and arrow_types.is_string(cells.type):
        cells = pc.if_else(pc.equal(cells, ""), None, cells) if _has_blank(cells) else cells
        if (floats := _cast_cells(cells, pa.float64())) is None:
            return _parse_iso_column(cells)
    if floats is None or pc.any(pc.is_inf(floats)).as_py():
        return None
    column = np.require(floats.to_numpy(), requirements="W")
    return _convert_to_seconds(column) if parse is parse_time_column else column


def _cast_cells(cells: pa.ChunkedArray, data_type: pa.DataType) -> pa.ChunkedArray | None:
    with suppress(pa.ArrowInvalid):
        cells[:100].cast(data_type)  # A cast that fails still visits every cell.
        return cells.cast(data_type)
    return None


def _parse_iso_column(cells: pa.ChunkedArray) -> Floats | None:
    """Return the seconds if every cell is ISO 8601, which may have a space before its zone."""
    # BigQuery writes `10:00:00 UTC`, and Shopify `10:00:00 -0500`.
    sample = cells[:: max(len(cells) // 1000, 1)]
    for spaced, unspaced in ((" UTC", "Z"), (" -", "-"), (" +", "+")):
        if pc.any(pc.match_substring(sample, spaced)).as_py():
            cells = pc.replace_substring(cells, spaced, unspaced)
    for zone in (None, "UTC"):
        if (dates := _cast_cells(cells, pa.timestamp("us", zone))) is not None:
            return _convert_dates_to_seconds(dates)
    return None


def _has_blank(cells: pa.ChunkedArray) -> bool:
    return bool(pc.any(pc.equal(cells, "")).as_py())


def _convert_dates_to_seconds(dates: pa.ChunkedArray) -> Floats:
    micros = dates.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
    return np.asarray(micros.to_numpy() / 1e6)


def parse_numbers(cells: Texts, thousands: str = ",") -> Floats:
    """Parse `cells` with a decimal point or a decimal comma, whichever the column uses.

    `1,200` and `1.200` are ambiguous. In a column of only such cells and integers, the marks in
    `thousands` are taken as thousands separators.
    """
    if cells.str.fullmatch(_PLAIN_NUMBER).all():
        return np.array(pc.cast(pa.array(cells), pa.float64()))
    cells = _normalise_digits(cells).str.replace("−", "-")
    if cells.str.contains("[^0-9.,]").any():
        thousands += "." * bool(cells.str.contains(currencies.WITHOUT_FRACTION).all())
        cells = cells.str.replace(currencies.PREFIX, r"\1", regex=True)
        cells = cells.str.replace(currencies.UNSPACED_PREFIX, r"\1", regex=True)
        cells = cells.str.replace(currencies.SUFFIX, "", regex=True)
    cells = cells.str.replace(rf"(\d)[{_SPACES}](\d{{3}})", r"\1\2", regex=True)
    cells = cells.str.replace(rf"(\d{{4}})[{_SPACES}](\d{{3}})", r"\1\2", regex=True)
    grouped = {mark: rf"[+-]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+" for mark in ",."}
    is_grouped = {mark: cells.str.fullmatch(pattern) for mark, pattern in grouped.items()}
    is_decimal = {
        mark: cells.str.fullmatch(rf"[+-]?[\d{other}]*\{mark}\d+") & ~is_grouped[mark]
        for mark, other in (",.", ".,")
    }
    for mark, other in (",.", ".,"):
        mark_groups_thousands = is_decimal[other].any() or mark in thousands
        has_grouping = is_grouped[mark] & (mark_groups_thousands and not is_decimal[mark].any())
        has_grouping |= is_grouped[mark] & (cells.str.count(rf"\{mark}") > 1)
        has_grouping |= cells.str.fullmatch(rf"{grouped[mark]}\{other}\d+")
        cells = cells.mask(has_grouping, cells.str.replace(mark, ""))
    cells = cells.str.replace(",", ".")
    valid_cells = cells.where(cells.str.fullmatch(_NUMBER)).astype("float64[pyarrow]")
    parsed = valid_cells.to_numpy(float, na_value=np.nan)
    return np.where(np.isfinite(parsed), parsed, np.nan)


def _normalise_digits(cells: Texts) -> Texts:
    return cells.str.normalize("NFKC") if cells.str.contains("[０-９]").any() else cells


def parse_ratings(cells: Texts) -> Floats:
    """Parse `cells` as numbers, also from `4/5` or `4 stars`, with 1 for yes and 0 for no."""
    stripped = cells.str.lower().str.replace(r" ?(/ ?\d+|out of \d.*|stars?)$", "", regex=True)
    is_ambiguous = stripped.str.fullmatch(r"[1-9]\d{0,2},\d{3}") & ~stripped.str.endswith("00")
    if is_ambiguous.any():
        cause = "may have a decimal comma or a thousands comma. Remove it"
        raise AmbiguousValueError(cause, cells[is_ambiguous].iloc[0])
    return parse_numbers(stripped.replace(_BINARY_VALUES), thousands="")


def parse_counts(cells: Texts) -> Floats:
    """Parse `cells` as numbers, in which `1,200` and `1.200` are both 1200, and yes is 1."""
    return parse_numbers(cells.str.lower().replace(_BINARY_VALUES), thousands=",.")


def parse_years(cells: Texts) -> Floats:
    """Parse the year in `cells`, alone or in a date or range. 0 or 9999 may stand for unknown."""
    parsed = parse_numbers(cells, thousands=",.")
    if (np.abs(parsed) < 3000).all() and (np.round(parsed) == parsed).all():
        return parsed
    extracted = parse_numbers(
        cells.str.extract(r"(?:^|\D)([12]\d{3})(?:\D|$|[01]\d[0-3]\d$)")[0].fillna("")
    )
    return np.where((np.round(parsed) == parsed) & (np.abs(parsed) < 3000), parsed, extracted)


def parse_time_column(cells: Texts) -> Floats:
    """Return dates as seconds since 1970, numbers that are no dates unchanged, and else NaN.

    Args:
        cells: A whole column, in which 13/04/2024 shows that 03/04/2024 has the day first.

    Raises:
        AmbiguousValueError: The column has two interpretations that order its rows differently.
    """
    cells = _normalise_digits(cells)
    seconds = np.full(len(cells), np.nan)
    is_text = cells.str.contains(":|/|[0-9]-[0-9]").to_numpy(bool, copy=True)
    if not is_text.all():
        seconds[~is_text] = _convert_to_seconds(parse_numbers(cells[~is_text]))
    is_short = np.isnan(seconds) & (cells.str.count(SHORT_DATE) > 0).to_numpy(bool)
    is_other = np.isnan(seconds) & ~is_short
    seconds[is_other] = _parse_dates(cells[is_other], "MDY")
    if is_short.any():
        seconds[is_short] = _parse_short_dates(cells[is_short], seconds[is_other])
    return seconds


def _parse_dates(cells: Texts, order: DateOrder) -> Floats:
    return np.array([parse_datetime(cell, order) for cell in cells.fillna("").tolist()], float)


def _parse_short_dates(cells: Texts, other_seconds: Floats) -> Floats:
    """Parse dates such as 03/04/2024. `other_seconds` are the column's remaining dates."""
    fields = cells.str.extract(SHORT_DATE)
    is_day_first, is_month_first = (bool((fields[n].astype(int) > 12).any()) for n in (0, 2))
    if not (is_day_first or is_month_first):
        is_day_first = bool(fields[1].eq(".").all())  # No locale has dots and the month first.
    seconds = _parse_dates(cells, "DMY" if is_day_first else "MDY")
    if is_day_first == is_month_first:
        swapped = _parse_dates(cells, "MDY" if is_day_first else "DMY")
        seconds, swapped = (
            np.where(np.isnan(a), b, a) for a, b in ((seconds, swapped), (swapped, seconds))
        )
        order, swapped_order = (
            np.append(candidate, other_seconds).argsort(kind="stable")
            for candidate in (seconds, swapped)
        )
        if not np.array_equal(order, swapped_order):
            raise AmbiguousValueError(_DAY_OR_MONTH, cells[np.abs(seconds - swapped) > 0].iloc[0])
    # If the last field varies far more than the first, 24-03-14 may well start with the year.
    if (
        fields[3].nunique() > 2 * fields[0].nunique()
        and fields[0].astype(int).min() > 12
        and not np.isnan(_parse_dates(cells, "YMD")).any()
    ):
        raise AmbiguousValueError(
            "may have the year first. Write dates as YYYY-MM-DD", cells.iloc[0]
        )
    return seconds


def _convert_to_seconds(column: Floats) -> Floats:
    """Decode a column of numbers as dates if all are dates, and else only preserve their order."""
    low, high = np.fmin.reduce(column, initial=np.inf), np.fmax.reduce(column, initial=0)
    if low >= 1e8 and high < 1e11:  # Unix time in seconds, from 1973 to 5138
        return column
    seconds = decode_numbers(column)
    if not (np.isnan(seconds) & (np.abs(column) > 0)).any():
        return np.where(column == 0, 0, seconds) if low <= 0 else seconds
    return column if high < 1e11 else column / _infer_unit(np.nanmedian(column))


def _infer_unit(unix_times: Floats | np.floating) -> Floats:
    """Return 1 for Unix times in seconds, 1000 for milliseconds, and so on."""
    return np.asarray(1000.0 ** np.floor(np.log10(np.fmax(unix_times, 1e8) / 1e8) / 3))


def parse_timestamps(cells: Texts) -> Floats:
    """Return each cell as `parse_time_column` does, but independently of the other cells.

    Args:
        cells: Dates or numbers, in any mix of formats.

    Returns:
        Seconds since 1970, or NaN for a cell that is neither a date nor a number.

    Raises:
        AmbiguousValueError: A cell has two interpretations, as 03/04/2024 does.
    """
    seconds, column = np.full(len(cells), np.nan), np.full(len(cells), np.nan)
    for index, cell in enumerate(cells.tolist()):
        text = unicodedata.normalize("NFKC", cell).strip() if isinstance(cell, str) else ""
        if re.fullmatch(_NUMBER, text):
            column[index] = float(text)
        else:
            seconds[index] = _parse_single_date(text, cell)
    if (is_number := np.isfinite(column)).any():
        column = column[is_number]
        decoded = decode_numbers(column)
        seconds[is_number] = np.where(np.isnan(decoded), column / _infer_unit(column), decoded)
    return seconds


def _parse_single_date(text: str, cell_text: str) -> float:
    month_first = parse_datetime(text, "MDY")
    if not (fields := re.search(SHORT_DATE, text)):
        return month_first
    day_first = parse_datetime(text, "DMY")
    if fields[2] != "." and abs(day_first - month_first) > 0:
        raise AmbiguousValueError(_DAY_OR_MONTH, cell_text)
    return month_first if np.isnan(day_first) else day_first


def normalise_id(text: str) -> str:
    """Return the id `text` without outer spaces, and `7.0` as `7`, as in a column of ids."""
    return re.sub(_FLOAT_ID, r"\1", text.strip()) if "." in text else text.strip()


def is_missing_id(text: str) -> bool:
    """Return whether `text` names no user: it is blank, a null word or a spreadsheet error."""
    return text.strip().lower() in MISSING_IDS


def normalise_ids(cells: Texts) -> Texts:
    """Return `cells` with `7.0` as `7`. Spreadsheets and pandas write that beside blanks."""
    if cells.str.fullmatch(r"\d+\.\d*[1-9]\d*").any():
        return cells
    return cells.str.replace(_FLOAT_ID, r"\1", regex=True)


def fits_integer_type(ids: Iterable[str], integer_type: str | None) -> bool:
    """Return whether all `ids` survive a round trip through the dtype `integer_type`."""
    try:
        return bool(integer_type) and all(str(np.array(int(x), integer_type)) == x for x in ids)
    except ValueError, OverflowError:
        return False
