import numpy as np
import pandas as pd
import pytest

from dayzero.data import values


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("120.00 SEK|PLN 89.50|12.50CZK|INR1,299.00|-5 NOK", [120, 89.5, 12.5, 1299, -5]),
        ("1 299,00 kr|R$ 1.299,90|45,50\xa0zł|120,-|120:- SEK", [1299, 1299.9, 45.5, 120, 120]),
        ("$12.99 CAD|AUD $7|-$5.00|1,200円|Rs. 450", [12.99, 7, -5, 1200, 450]),
        ("1.250 KWD|12.500 KWD", [1.25, 12.5]),
        ("12.000 CLP|990 CLP", [12_000, 990]),
        ("500 PCS|SKU 12|PEN001|SEK|12 sek", [np.nan] * 5),
    ],
)
def test_a_price_is_a_number_whatever_its_currency(cells, expected):
    prices = values.parse_numbers(pd.Series(cells.split("|"), dtype="str"))
    assert prices == pytest.approx(expected, nan_ok=True)
