"""Conditions that are relative to the present time or to the items in view."""

from datetime import UTC, datetime, timedelta

import pytest

from dayzero import InputError
from dayzero.readers.schemas.catalogues import read_catalogue
from dayzero.retrieval.conditions import ConditionMatcher

NOW = datetime.now(UTC)
DATES = [NOW - timedelta(days=days, minutes=5) for days in (0, 29, 31, 800)]
CATALOGUE = read_catalogue(
    {
        "item_id": list("abcde"),
        "title": list("ABCDE"),
        "author": ["Ida Oskel", "Ida Oskel; Tom Reed", "TOM REED", "Ann Lee", ""],
        "price": [10, 12, 20, 5.5, None],
        "volume": [1, 2, 3, None, 2],
        "fits": ["", "a|c", "", "A", "b"],
        "added": [*(date.isoformat() for date in DATES), ""],
        "day": [*((NOW - timedelta(days=days)).date().isoformat() for days in (0, 1, 2, -1)), ""],
        "unix": [*(int(date.timestamp()) for date in DATES), None],
        "year": [NOW.year, NOW.year - 2, NOW.year - 9, 1950, None],
        "status": ["now", "item.price", "", "", ""],
    }
)


def match_items(condition, viewed_ids=""):
    matcher = ConditionMatcher(CATALOGUE, [CATALOGUE.by_id[item_id] for item_id in viewed_ids])
    return "".join(CATALOGUE.table["item_id"][matcher.match_products([condition])])


@pytest.mark.parametrize(
    ("condition", "viewed_ids", "expected"),
    [
        ("added>now-30d", "", "ab"),
        ("added >= NOW - 1 hour", "", "a"),
        ("added<now-2y", "", "d"),
        ("unix>now-4w", "", "a"),
        ("day>=now", "", "ad"),
        ("day<=now-1d", "", "bc"),
        ("year>=now-5y", "", "ab"),
        ("status=now", "", "a"),
        ("status='item.price'", "a", "b"),
        ("author!=item.author", "a", "cde"),
        ("author=item.author", "b", "abc"),
        ("author!=item.author", "ac", "de"),
        ("author!=item.author", "e", "abcde"),
        ("author=item.author", "e", ""),
        ("author=item.author", "", "abcde"),
        ("price>item.price", "a", "bc"),
        ("price>item.price", "ab", "c"),
        ("price<item.price", "ab", "d"),
        ("price<=item.price*1.2", "a", "abd"),
        ("price>item.price", "e", ""),
        ("volume=item.volume+1", "a", "be"),
        ("volume=item.volume", "b", "be"),
        ("fits=item.item_id", "a", "bd"),
        ("added>item.added", "c", "ab"),
    ],
)
def test_a_relative_condition_matches_its_items(condition, viewed_ids, expected):
    assert match_items(condition, viewed_ids) == expected


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("added>now-30", "not like now, now-30d"),
        ("added>now-3m", "not like now, now-30d"),
        ("price>now-1d", "price holds no dates"),
        ("price>item.prize", "Did you mean 'price'"),
        ("price>item.author", "holds text"),
        ("author>item.price", "holds text"),
        ("added>item.added+3", "arithmetic on a date"),
    ],
)
def test_a_bad_condition_is_refused_even_with_no_item_in_view(condition, message):
    with pytest.raises(InputError, match=message):
        match_items(condition)
