"""One date or time, as text or as a number, in seconds since 1970. Files and HTTP share it.

dateutil fills missing fields from today's date, swaps day and month, ignores unknown zones and
inverts the sign of `GMT-0500`. So it parses only dates with a month name, and `datetime` the rest.
"""

import math
import re
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import Literal
from zoneinfo import ZoneInfo

import numpy as np
from dateutil import parser as dateutil_parser

from dayzero.data.arrays import Floats
from dayzero.errors import InputError

type DateOrder = Literal["DMY", "MDY", "YMD"]  # of a date such as 03/04/24

SHORT_DATE = r"(?:^|[ ,])(\d{1,2})([./-]) ?(\d{1,2})[./-] ?(\d{4}|\d{2})(?:\D|$)"

_MAX_LENGTH = 120
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SPREADSHEET_EPOCH = 25_569  # the day number of 1970-01-01
_SPREADSHEET_DAYS = (32_874, 54_789)  # from 1990 to 2050
_UNIX_SECONDS = (1e8, 4.2e9)  # from 1973 to 2103
# UTC offsets in hours. The North American names have the meaning that RFC 2822 gives them.
_ZONE_NAMES = {
    -10: "HST",
    -9: "AKST",
    -8: "PST AKDT",
    -7: "MST PDT",
    -6: "CST MDT",
    -5: "EST CDT",
    -4: "EDT",
    -3.5: "NST",
    -3: "ADT BRT",
    -2.5: "NDT",
    0: "Z UT UTC GMT WET",
    1: "CET MEZ BST WEST WAT",
    2: "CEST MESZ EET SAST CAT",
    3: "EEST MSK EAT",
    5: "PKT",
    7: "WIB",
    8: "AWST HKT SGT",
    9: "JST KST",
    9.5: "ACST",
    10: "AEST",
    10.5: "ACDT",
    11: "AEDT",
    12: "NZST",
    13: "NZDT",
}
_ZONE_HOURS = {name: hours for hours, names in _ZONE_NAMES.items() for name in names.split()}
_AMBIGUOUS_ZONES = ("IST", "AST", "GST", "SST", "AMT", "ECT")
_ISO = re.compile(r"(\d{4}-\d\d-\d\d|\d{8})([T ]\d\d(:?\d\d(:?\d\d([.,]\d+)?)?)?(Z|[+-][\d:]+)?)?")
_CLOCK = re.compile(
    r"""(?:(?<=\d)[T:_]|(?<![\w:.+/-]))
    (?P<hour>\d\d?)
    (?: (?P<mark>[:.])(?P<minute>\d\d) (?:(?P=mark)(?P<second>\d\d)(?:[.,:](?P<fraction>\d+))?)?
      | (?=\ ?[ap]\.?m\b) )
    (?![\d.:])
    (?:\ ?(?P<half>[ap])\.?\ ?m\b\.?)?
    (?:\ ?(?P<zone>
        (?:[a-z]{2,5}\ ?)?[+-]\d\d?(?::?\d\d)?(?:\ [a-z]{2,5}\b)?(?!\d)
      | [a-z]+(?:/[\w+-]+)+
      | [a-z]{1,5}(?=$|\ \d{4}$)
    ))?""",
    re.VERBOSE | re.IGNORECASE,
)
_OFFSET = re.compile(r"([+-])(\d\d?):?([0-5]\d)?(?: |$)")
# JavaScript's `GMT-0500 (Eastern Standard Time)`, and Java's `+01:00[Europe/Paris]`
_ZONE_COMMENT = re.compile(r"(?<=\d|Z) ?(?:\((.*)\)|\[(.*)\])$")
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ", re.IGNORECASE)
_YEAR_FIRST = re.compile(r"(\d{4}) ?[-/.年년] ?(\d\d?)(?: ?[-/.月월] ?(\d\d?)[.日일]?)?")


class AmbiguousValueError(InputError):
    """A cell or a column has two interpretations.

    Args:
        cause: The message.
        cell_text: The first ambiguous cell.
    """

    def __init__(self, cause: str, cell_text: str = "") -> None:
        super().__init__(cause)
        self.cell_text = cell_text


def parse_datetime(text: str, order: DateOrder) -> float:
    """Return seconds since 1970, or NaN if `text` is not a date. The default zone is UTC.

    Args:
        text: A date, with an optional time of day and zone.
        order: The order of the fields in a numeric date that has no four-digit year first.

    Raises:
        AmbiguousValueError: The zone's abbreviation stands for several zones.
    """
    try:
        parsed = datetime.fromisoformat(text) if _ISO.fullmatch(text) else _parse_parts(text, order)
    except AmbiguousValueError as error:
        raise AmbiguousValueError(str(error), text) from None
    except ValueError, OverflowError, KeyError, OSError:  # ZoneInfo raises the last two.
        return math.nan
    return ((parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)) - _EPOCH).total_seconds()


def _parse_parts(text: str, order: DateOrder) -> datetime:
    if len(text) > _MAX_LENGTH:
        raise ValueError(text)
    text, zone_comment = " ".join(text.replace("−", "-").replace(" Uhr", "").split()), None
    if comment := _ZONE_COMMENT.search(text):
        text, zone_comment = text[: comment.start()], comment[1] or comment[2]
    # With dots, 14.03.24 could be the time as well as the date, so such a time never comes first.
    clocks = (c for c in _CLOCK.finditer(text) if c["mark"] != "." or c.start() > 5)
    if not (clock := next(clocks, None)):
        return datetime.combine(_parse_date(text.removesuffix(" UTC"), order), time())
    day = _parse_date(f"{text[: clock.start()]} {text[clock.end() :]}", order)
    hour = int(clock["hour"])
    if clock["half"]:
        is_pm = clock["half"] in "pP"
        if hour > 12 and not is_pm:
            raise ValueError(text)
        hour = hour if hour > 12 else hour % 12 + 12 * is_pm
    microsecond = int((clock["fraction"] or "").ljust(6, "0")[:6])
    time_of_day = time(hour, int(clock["minute"] or 0), int(clock["second"] or 0), microsecond)
    return datetime.combine(day, time_of_day, _parse_zone(clock["zone"] or zone_comment or "UTC"))


@lru_cache(maxsize=1 << 16)
def _parse_date(text: str, order: DateOrder) -> date:
    text = _WEEKDAY.sub("", text.strip(" ,-")).removesuffix(" at")
    if fields := _YEAR_FIRST.fullmatch(text):
        return date(int(fields[1]), int(fields[2]), int(fields[3] or 1))
    if re.fullmatch(r"\d{8}", text):
        return date.fromisoformat(text)
    # Amazon's reviews write `03 14, 2024`.
    if fields := re.fullmatch(r"(\d\d?)[./ -] ?(\d\d?)[./,-] ?(\d{4}|\d\d)\.?", text):
        named = dict(zip(order, fields.groups(), strict=True))
        year = int(named["Y"])
        if len(named["Y"]) <= 2:
            year += 1900 if year >= 69 else 2000  # as POSIX strptime reads %y
        return date(year, int(named["M"]), int(named["D"]))
    words = re.findall(r"[^\W\d]{3,}", text)
    if len(words) != 1 or not dateutil_parser.parserinfo().month(words[0]):
        raise ValueError(text)
    parsed = dateutil_parser.parse(text, default=datetime.min)
    if parsed.year == datetime.min.year or parsed.time() != time():
        raise ValueError(text)
    return parsed.date()


@lru_cache(maxsize=1024)
def _parse_zone(name: str) -> tzinfo:
    if "/" in name:
        return ZoneInfo(name)
    if offset := _OFFSET.search(name):
        duration = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(-duration if offset[1] == "-" else duration)
    if name.upper() in _AMBIGUOUS_ZONES:
        raise AmbiguousValueError(
            f"has {name}, which names several time zones. Write an offset, as in +0530"
        )
    return timezone(timedelta(hours=_ZONE_HOURS[name.upper()]))


def decode_numbers(numbers: Floats) -> Floats:
    """Return each number as seconds since 1970, or NaN if it is no date in a usual encoding.

    Args:
        numbers: Digits as in 20240314 or 20240314093000, a spreadsheet's day numbers, or Unix
            times in seconds, milliseconds, microseconds or nanoseconds.
    """
    seconds = np.full(len(numbers), np.nan)
    low, high = np.fmin.reduce(numbers, initial=np.inf), np.fmax.reduce(numbers, initial=0)

    def select_range(start: float, stop: float) -> np.ndarray | None:
        return (numbers > start) & (numbers < stop) if high > start and low < stop else None

    if (rows := select_range(*_SPREADSHEET_DAYS)) is not None:
        seconds[rows] = np.round((numbers[rows] - _SPREADSHEET_EPOCH) * 86_400)
    for unit in (1, 1e3, 1e6, 1e9):
        if (rows := select_range(_UNIX_SECONDS[0] * unit, _UNIX_SECONDS[1] * unit)) is not None:
            np.divide(numbers, unit, out=seconds, where=rows)
    for year_unit in (1e4, 1e8, 1e10):  # to the day, the minute and the second
        if (rows := select_range(1900 * year_unit, 2100 * year_unit)) is not None:
            decoded = _decode_digits(numbers[rows] * (1e10 / year_unit))
            seconds[rows] = np.where(np.isnan(decoded), seconds[rows], decoded)
    return seconds


def _decode_digits(numbers: Floats) -> Floats:
    """Decode YYYYMMDDhhmmss, with NaN for a date or a time that does not exist."""
    digits = numbers.astype(np.int64)
    month, day, hour, minute, second = (digits // 100**power % 100 for power in range(4, -1, -1))
    months = ((digits // 10**10 - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    is_valid = (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    is_valid &= (hour < 24) & (minute < 60) & (second < 60)
    seconds = days.astype(np.int64) * 86_400 + hour * 3600 + minute * 60 + second
    return np.asarray(np.where(is_valid, seconds, np.nan))
