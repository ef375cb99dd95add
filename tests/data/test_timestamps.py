from datetime import UTC, datetime, timedelta, timezone
from email.utils import format_datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from samples import build_catalogue

from dayzero.data import values
from dayzero.readers.schemas.interactions import read_ratings

EXPECTED = datetime(2024, 3, 1, 15, tzinfo=UTC).timestamp()
FORMATTED_TIMES = [
    *("2024-03-01 3:00 PM", "2024-03-01 03:00:00 p.m.", "2024/3/1 3pm", "2024.03.01 15:00"),
    *("2024-03-01 15:00:00 GMT", "2024-03-01 10:00:00 GMT-0500", "2024-03-01 10:00:00 -0500"),
    *("2024-03-01 10:00 UTC-5", "2024-03-01 20:30 UTC+05:30", "2024-03-01 10:00 AM EST"),
    *("2024-03-01 16:00:00 CET", "2024-03-01 10:00:00 -0500 EST", "2024-03-01 16:00:00+01"),
    *("2024-03-01 10:00:00 America/New_York", "2024-03-01T16:00+01:00[Europe/Paris]"),
    *("2024-03-01T15:00:00.000000000Z", "2024-03-01t15:00:00z", "20240301T150000Z"),
    *("Fri Mar 01 2024 10:00:00 GMT-0500 (Eastern Standard Time)", "Fri, 01 Mar 2024 07:00:00 PST"),
    *("Fri Mar 01 16:00:00 CET 2024", "Fri Mar  1 15:00:00 +0000 2024", "Fri Mar 1 15:00:00 2024"),
    *("01/Mar/2024:10:00:00 -0500", "March 1st, 2024 at 3:00\u202fPM", "01-MAR-24 03.00.00 PM"),
    *("01.03.2024 15:00", "1.3.2024 15.00", "1. 3. 2024, 15:00:00", "2024年3月1日 15:00"),
    *("15:00 1 March 2024", "20240301 15:00:00", "20240301150000", "202403011500", "45352.625"),
    *("1709305200", "1709305200000", "1709305200000000", "1709305200000000000"),
]
UNREADABLE = [
    *("", "now", "May", "10:30", "March 14", "2024-13-01", "2024-02-30", "2024-14-03 10:00 AM"),
    *("0000-00-00 00:00:00", "2024-03-01 25:00", "2024-03-01 13:00 AM", "2024-03-01 10:00 XYZ"),
    *("2024-03-01 10:00 Mars/Olympus", "2024-03-01 10:00 +2500", "1e999", "week 3 2024", "9" * 400),
]


def make_cells(*cells):
    return pd.Series(cells, dtype="str")


@pytest.mark.parametrize("parse", [values.parse_time_column, values.parse_timestamps])
def test_each_format_is_the_same_instant_alone_and_among_the_others(parse):
    expected = dict.fromkeys(FORMATTED_TIMES, EXPECTED)
    assert {cell: parse(make_cells(cell))[0] for cell in FORMATTED_TIMES} == expected
    assert dict(zip(FORMATTED_TIMES, parse(make_cells(*FORMATTED_TIMES)), strict=True)) == expected


def test_a_files_fast_path_agrees_with_the_parser():
    for cell in FORMATTED_TIMES:
        seconds = values.cast_arrow_column(
            pa.chunked_array([[cell, cell]]), values.parse_time_column
        )
        assert seconds is None or seconds.tolist() == [EXPECTED] * 2, cell
    shopify = pa.chunked_array([["2024-03-01 10:00:00 -0500", "2024-03-01 16:00:00 +0100"]])
    assert values.cast_arrow_column(shopify, values.parse_time_column).tolist() == [EXPECTED] * 2


@pytest.mark.parametrize("parse", [values.parse_time_column, values.parse_timestamps])
def test_text_that_is_no_complete_date_is_nan(parse):
    assert [cell for cell in UNREADABLE if not np.isnan(parse(make_cells(cell))[0])] == []


@pytest.mark.parametrize(
    "layout",
    [
        *("%Y-%m-%d %I:%M:%S.%f %p %z", "%d/%m/%Y %H:%M:%S.%f%z", "%m/%d/%Y %I:%M:%S.%f %p GMT%z"),
        *("%a %b %d %Y %H:%M:%S.%f GMT%z", "%d %B %Y, %H:%M:%S,%f %z", "%Y/%m/%d %H:%M:%S.%f %z"),
        *("%d.%m.%y %H:%M:%S.%f %z", "%Y-%m-%d %H:%M:%S.%f %z", "RFC 2822"),
    ],
)
def test_random_instants_survive_formatting(layout):
    rng = np.random.default_rng(0)
    instants = [
        datetime.fromtimestamp(micros / 1e6, timezone(timedelta(minutes=15 * int(quarters))))
        for micros, quarters in rng.integers((10**14, -48), (2 * 10**15, 56), (200, 2))
    ]
    if layout == "RFC 2822":
        instants = [instant.replace(microsecond=0) for instant in instants]
    cells = [format_datetime(m) if layout == "RFC 2822" else m.strftime(layout) for m in instants]
    assert values.parse_time_column(make_cells(*cells)).tolist() == [
        instant.timestamp() for instant in instants
    ]


@pytest.mark.parametrize("cell", ["9999-12-31", "12/31/9999", "31 Dec 9999", "1500/12/31"])
def test_years_outside_the_nanosecond_range_are_read(cell):
    expected = datetime(1500 if "1500" in cell else 9999, 12, 31, tzinfo=UTC).timestamp()
    assert (
        values.parse_time_column(make_cells(cell, "2024-03-01T10:00:00.123456789"))[0] == expected
    )
    assert values.parse_timestamps(make_cells(cell))[0] == expected


@pytest.mark.parametrize("cell", ["03/04/2024", "3-4-24 10:00", "2024-03-01 10:00 IST"])
def test_an_ambiguous_cell_of_a_batch_is_refused_whatever_the_other_cells_are(cell):
    with pytest.raises(values.AmbiguousValueError) as caught:
        values.parse_timestamps(make_cells("13/04/2024", cell))
    assert caught.value.cell_text == cell


def test_a_column_that_may_start_with_a_two_digit_year_is_refused():
    with pytest.raises(values.AmbiguousValueError, match="year first"):
        values.parse_time_column(make_cells(*(f"24-03-{day:02}" for day in range(1, 9))))


def test_numbers_that_are_not_all_dates_keep_their_order():
    column = [1, 40_000, 20_240_314, 30_000_000]
    assert values.parse_time_column(make_cells(*map(str, column))).tolist() == column


def test_scalar_id_rules_agree_with_the_file_reader():
    cells = ["7.0", " 8 ", "007", "ann", "NULL", "#VALUE!", "#WERT!", "undefined", "#12"]
    log = read_ratings([{"user": cell, "item": "f1"} for cell in cells], build_catalogue()).table
    valid_ids = {values.normalise_id(cell) for cell in cells if not values.is_missing_id(cell)}
    assert set(log["user_id"]) == valid_ids == {"7", "8", "007", "ann", "#12"}
