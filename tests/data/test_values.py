import numpy as np
import pandas as pd
import pytest
from samples import build_catalogue

from dayzero.data import values
from dayzero.readers.schemas.interactions import read_ratings


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("1,299.50|1,200|7", [1299.5, 1200, 7]),
        ("1.299,50|1.200|7", [1299.5, 1200, 7]),
        ("４．５|2", [4.5, 2]),
        ("２|1200", [2, 1200]),
        ("1,250|0,5", [1.25, 0.5]),
        ("1 234 567|1'200|−3", [1234567, 1200, -3]),
        ("$12.99|12.50 €|free|inf", [12.99, 12.5, np.nan, np.nan]),
    ],
)
def test_separators_are_inferred_from_the_column(cells, expected):
    parsed = values.parse_numbers(pd.Series(cells.split("|"), dtype="str"))
    assert parsed == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(
    "cell",
    [
        *("1710374400", "1710374400000", 1710374400 * 10**9, "20240314", 20240314000000),
        *("2024-03-14", "2024-03-14T01:00:00+01:00", "2024-03-14 00:00:00 UTC", "14.03.2024"),
        *(45365, "２０２４-03-14", "14 Mar 2024"),
        *("2024-03-13 19:00:00 -0500", "3/14/2024 0:00", pd.Timestamp("2024-03-14", tz="UTC")),
    ],
)
def test_every_format_of_a_time_is_seconds_since_1970(cell):
    log = read_ratings([{"user": "a", "item": "f1", "time": cell}], build_catalogue()).table
    assert log["timestamp"].tolist() == [1710374400]
