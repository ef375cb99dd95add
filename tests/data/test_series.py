"""Reading series from titles and columns."""

from itertools import pairwise

import pandas as pd
import pytest
from samples import build_catalogue

from dayzero.data import series
from dayzero.data.volume_titles import parse_volume_title
from dayzero.readers.schemas.catalogues import read_catalogue
from dayzero.readers.schemas.item_changes import read_item_changes


def list_series(catalogue):
    """Return the ids in each series, in reading order."""
    if not (table := catalogue.series.table):
        return []
    ids = catalogue.table["item_id"].to_numpy()[table.items].tolist()
    return sorted(ids[start:stop] for start, stop in pairwise(table.offsets))


def read_items(titles, columns=None, **cells):
    ids = list("abcdefgh"[: len(titles)])
    return read_catalogue(pd.DataFrame({"item_id": ids, "title": titles, **cells}), columns)


@pytest.mark.parametrize(
    ("title", "expected"),
    [
        ("Ebb (Tides, #3)", ("Tides", 3, 3)),
        ("Ebb (Tides #3; The Wider Sea, #16)", ("Tides", 3, 3)),
        ("Ebb (Tides,# 1.5)", ("Tides", 1.5, 1.5)),
        ("Boxed Set #2 (Tides, #4–6)", ("Tides", 4, 6)),
        ("Ebb (Tides, #3: Part 2 of 2)", ("Tides", 3.001, 3.001)),
        ("Ebb (The Wolf Pack, #2) [Paperback]", ("The Wolf Pack", 2, 2)),
        ("Tides, Vol. 03: Ebb", ("Tides", 3, 3)),
        ("TIDES VOL.3 EBB", ("TIDES", 3, 3)),
        ("Tides, Volumes 1-3", ("Tides", 1, 3)),
        ("Tides Vol. 3 - 100 Storms", ("Tides", 3, 3)),
        ("Tides, Books 1 to 3", ("Tides", 1, 3)),
        ("Tides: Book Three", ("Tides", 3, 3)),
        ("Tides Book III - Ebb", ("Tides", 3, 3)),
        ("Ebb (Tides Book 3)", ("Tides", 3, 3)),
        ("Tides (Book 3 of 5)", ("Tides", 3, 3)),
        ("Ebb: Book Three of the Tides", ("the Tides", 3, 3)),
        ("Marées - Tome 3 : Le Jusant", ("Marées", 3, 3)),
        ("Gezeiten Band 3", ("Gezeiten", 3, 3)),
        ("Gezeiten, Bd. 3", ("Gezeiten", 3, 3)),
        ("Gezeiten Bd.3", ("Gezeiten", 3, 3)),
        ("Gezeiten - Die komplette 2. Staffel", ("Gezeiten", 2, 2)),
        ("Mareas, Temporada 2", ("Mareas", 2, 2)),
        ("Приливы. Том 3", ("Приливы", 3, 3)),
        ("Tides Season 2", ("Tides", 2, 2)),
        ("Tides: The Complete Second Season [DVD]", ("Tides", 2, 2)),
        ("Tides 2nd Season", ("Tides", 2, 2)),
        ("Tides - Series 2", ("Tides", 2, 2)),
        ("Tides: Part II", ("Tides", 2, 2)),
        ("潮 第3巻", ("潮", 3, 3)),
        ("조수 3권", ("조수", 3, 3)),
    ],
)
def test_a_title_states_its_volume(title, expected):
    assert parse_volume_title(title)[:3] == expected
    assert pd.Series([title.lower()], dtype="str").str.contains(series.VOLUME_HINT_PATTERN).all()


@pytest.mark.parametrize(
    "titles",
    [
        ["Fit Band", "Fit Band 2", "Fit Band 3"],
        ["Nova Book 2 (13 inch)", "Nova Book 3 (13 inch)"],
        ["Resistance Band 1 Pack", "Resistance Band 2 Pack"],
        ["Log Book 2021", "Log Book 2022"],
        ["Cream Developer, Volume 10", "Cream Developer, Volume 20"],
        ["Jug, Vol. 1 L", "Jug, Vol. 2 L", "Jug, Vol. 2,5 l"],
        ["Pilsner vol. 4.5%", "Pilsner vol. 5.5%"],
        ["Ridge 4 Season 1 Person Tent", "Ridge 4 Season 2 Person Tent"],
        ["Paper Clips #1", "Paper Clips #2"],
        ["Wig (Color #1)", "Wig (Color #2)"],
        ["Stoppers (Pack of 3, #1)", "Stoppers (Pack of 3, #2)"],
        ["Minifigures Series 1 - Chef", "Minifigures Series 2 - Diver"],
        ["Pump Seal Part #101", "Pump Seal Part #102"],
        ["Phone 1", "Phone 2", "Phone 3"],
        ["Space Saga: Episode I - Dawn", "Space Saga: Episode IV - Dusk"],
    ],
)
def test_sizes_models_years_and_packs_are_no_volumes(titles):
    assert list_series(build_catalogue(titles)) == []


@pytest.mark.parametrize(
    ("titles", "cells", "expected"),
    [
        (["Tides Band 10", "Tides Band 2", "Tides Band 1"], {}, ["cba"]),
        (["Tides Season 2 DVD", "Tides Season 1 DVD"], {}, ["ba"]),
        (["Tides 2nd Season", "Tides", "Tides of War"], {}, ["ba"]),
        (["Ebb (The Tides Trilogy, #2)", "Flood (Tides #1)"], {}, ["ba"]),
        (["Ebb: Tides, Book 2", "Flood: Tides, Book 1"], {}, ["ba"]),
        (["Tides #2", "Tides #1"], {"year": [2001, 2000]}, ["ba"]),
        (["B (Tides, #2)", "A (Tides, #1)"], {"author": ["Ida", "Bo"]}, ["ba"]),
        (
            ["A (Tides, #1)", "B (Tides, #1)", "C (Tides, #2)", "D (Tides, #2)"],
            {"author": ["Ida", "Bo", "Bo, Al", "Ida"]},
            ["ad", "bc"],
        ),
        (["B", "A", "C"], {"Series": ["Tides", "Tides", ""], "Volume": [2, 1, None]}, ["ba"]),
        (["B", "A", "C"], {"series": "Tides", "series_index": [2, 1, 1.5]}, ["bca"]),
        (["B", "A"], {"Reihe": "Tides", "Band": ["Bd. II", "I"]}, ["ba"]),
        (["B", "A"], {"series": ["Tides #2", "Tides [1]"]}, ["ba"]),
        (["Ebb, Vol. 2", "Flood, Vol. 1"], {"series": "Tides"}, ["ba"]),
        (["Tides", "Tides"], {"volume": [2, 1]}, ["ba"]),
        (["Pan", "Pot", "Jug"], {"series": "Chef", "volume": [1.5, 3, 5]}, []),
        (["Oil", "Gel"], {"series": "Rose", "volume": ["1 l", "2 l"]}, []),
    ],
)
def test_a_catalogue_s_series_are_in_reading_order(titles, cells, expected):
    catalogue = read_items(titles, **cells)
    assert list_series(catalogue) == list(map(list, expected))
    assert catalogue.groups is None


@pytest.mark.parametrize("sizes", [[50, 100], ["50 ml", "100 ml"]])
def test_sizes_with_one_title_stay_one_group(sizes):
    assert read_items(["Scent", "Scent"], volume=sizes).groups.tolist() == [0, 0]


def test_many_titles_with_one_number_are_no_editions():
    titles = [f"Figure {name} (Heroes, #{number})" for number in (1, 2) for name in "uvwxyz"]
    assert list_series(build_catalogue(titles)) == []


def test_columns_can_be_named_or_turned_off():
    titles, cells = ["Ebb (Tides, #1)", "Flood (Tides, #2)"], {"cycle": "Sea", "step": [2, 1]}
    for columns, expected in [
        ({"series": "cycle", "volume": "step"}, [["b", "a", "c"]]),
        ({"series": ""}, []),
    ]:
        catalogue = read_items(titles, columns, **cells)
        row = {"item_id": "c", "title": "Neap (Tides, #3)", "cycle": "Sea", "step": 3}
        updated, _ = catalogue.upsert_items(read_item_changes([row], catalogue, columns).rows)
        assert list_series(updated) == expected


def test_an_update_parses_only_the_changed_titles(monkeypatch):
    catalogue, parsed = read_items(["A (Tides, #1)", "B (Tides, #3)", "C (Tides, #4)"]), []
    table = catalogue.series.table
    monkeypatch.setattr(
        series, "parse_volume_title", lambda text: parsed.append(text) or parse_volume_title(text)
    )

    def apply_changes(*rows):
        return catalogue.upsert_items(read_item_changes(list(rows), catalogue).rows)[0]

    assert apply_changes({"item_id": "a", "stock": 3}).series.table is table
    rows = {"item_id": "c", "title": "C"}, {"item_id": "d", "title": "D (Tides, #2)"}
    assert list_series(apply_changes(*rows)) == [["a", "d", "b"]]
    assert parsed == ["D (Tides, #2)"]
