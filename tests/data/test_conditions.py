"""Conditions on columns of names and of dates."""

import pytest

from dayzero.readers.schemas.catalogues import read_catalogue


@pytest.mark.parametrize(
    ("cell", "name", "expected"),
    [
        ("Ida Oskel, Tom Rane", "Tom Rane", True),
        ("Ida Oskel; Tom Rane", "ida oskel", True),
        ("Ida Oskel & Tom Rane", "Tom Rane", True),
        ("Al Berg, Ida Oskel, and Tom Rane", "Tom Rane", True),
        ("Ida Oskel/Tom Rane", "Tom Rane", True),
        ("Homer, Tom Rane (Translator)", "Tom Rane", True),
        ("Homer, Tom Rane", "Homer", True),
        ('["Ida Oskel", "Tom Rane"]', "Ida Oskel", True),
        ("Oskel, Ida; Rane, Tom", "Rane, Tom", True),
        ("Oskel, Ida", "Oskel, Ida", True),
        ("Oskel, Ida", "Rane, Ida", False),
        ("Mora Tools, Inc.", "Tove Works, Inc.", False),
        ("Black & White", "Black", False),
        ("Ida Oskelson", "Ida Oskel", False),
    ],
)
def test_each_co_author_counts(cell, name, expected):
    catalogue = read_catalogue({"title": ["A", "B"], "author": [cell, "Someone Else"]})
    for column in ("creator", "author"):
        assert catalogue.build_filter_mask(where=[f"{column}={name}"]).tolist() == [expected, False]
        assert catalogue.build_filter_mask(where=[f"{column}!={name}"]).tolist() == [
            not expected,
            True,
        ]


@pytest.mark.parametrize("last_date", ["9999-12-31", "9999-12-31 23:59:59.999999", "2999-01-01"])
def test_dates_compare_in_any_year(last_date):
    dates = [last_date, "2024-06-30", "0001-01-01", "", "0000-00-00"]
    catalogue = read_catalogue({"title": list("ABCDE"), "until": dates})

    def list_titles(condition):
        return "".join(catalogue.table["title"][catalogue.build_filter_mask(where=[condition])])

    assert list_titles("until>=2027-01-01") == "A"
    assert list_titles("until<2027-01-01") == "BC"
    assert list_titles(f"until={last_date[:10]}") == "A"
    assert list_titles("until<=9999-12-31") == "ABC"
    assert catalogue.get_python_values("until")[0].isoformat()[:10] == last_date[:10]
