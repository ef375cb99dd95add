import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import build_catalogue

from dayzero import InputError
from dayzero.data.titles import clean_title, parse_catalogue_titles
from dayzero.readers.schemas.catalogues import read_catalogue


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        ("Matrix, The (1999)", ("The Matrix", 1999, ())),
        ("  Misérables,  Les (1995) ", ("Les Misérables", 1995, ())),
        ("Avventura, L' (1960)", ("L'Avventura", 1960, ())),
        ("Contempt (Mépris, Le) (1963)", ("Contempt", 1963, ("Le Mépris",))),
        ("Seven (a.k.a. Se7en) (1995)", ("Seven", 1995, ("Se7en",))),
        ("Godfather, The: Part II (1974)", ("The Godfather: Part II", 1974, ())),
        ("(500) Days of Summer (2009)", ("(500) Days of Summer", 2009, ())),
        ("Die, Mommie, Die (2003)", ("Die, Mommie, Die", 2003, ())),
        ("Creep (Acoustic)", ("Creep (Acoustic)", None, ())),
        ("I, Robot", ("I, Robot", None, ())),
        ("1984", ("1984", None, ())),
        ("(1984)", ("(1984)", None, ())),
    ],
)
def test_a_title_is_parsed(raw, expected):
    assert clean_title(raw) == expected


@given(
    st.from_regex(r"[B-Sb-z][a-z0-9]{3,8}( [a-z0-9]{1,8}){0,3}", fullmatch=True),
    st.integers(1880, 2030),
)
def test_the_article_and_the_year_come_off_any_title(name, year):
    assert clean_title(f"{name}, The ({year})") == (f"The {name}", year, ())
    assert clean_title(f"The {name}").text == f"The {name}"


@pytest.mark.parametrize(
    ("query", "label"),
    [
        ("les miserables", "Les Misérables (1995)"),
        ("MISÉRABLES, LES", "Les Misérables (1995)"),
        ("Matrix, The (1999)", "The Matrix (1999)"),
        ("Psycho (1998)", "Psycho (1998)"),
        ("psycho 1960", "Psycho (1960)"),
        ("id:f10", "Psycho (1998)"),
        ("1984", "1984 (1984)"),
        ("singin in the rain", "Singin' in the Rain (1952)"),
        ("Le Fabuleux destin d'Amelie Poulain", "Amelie (2001)"),
    ],
)
def test_lookup(query, label):
    catalogue = build_catalogue()
    assert catalogue.format_label(catalogue.resolve_item(query)) == label


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("Psycho", r"Psycho \(1998\) is id:f10; Psycho \(1960\) is id:f9"),
        ("Heat (1972)", r"No title.*Nearest: Heat \(1995\)"),
        ("Matrics", "No title.*Nearest: The Matrix"),
        ("", "No title"),
    ],
)
def test_lookup_never_guesses(query, message):
    with pytest.raises(InputError, match=message):
        build_catalogue().resolve_item(query)


def test_punctuation_counts_where_it_is_all_that_differs():
    catalogue = build_catalogue(["C", "C++", "!!!", "???"])
    assert [catalogue.resolve_item(title) for title in ("c++", "C", "???")] == [1, 0, 3]


@pytest.mark.parametrize(
    "names",
    [
        ["Staples (2000)", "Staples (5000)", "Calendar (A3) (2025)", "Battery, A", "Tool, Die"],
        ["Varnholt, Edda (1871-1944)", "Oskel, Brann (1938-)"],
        ["Hobbit, The", "The Road", "Emma"],
        ["R&D", "Salt&notes; more", "<b>Bold</b>"],
    ],
)
def test_names_stay_as_written_unless_the_catalogue_has_movielens_format(names):
    assert [title[:2] for title in parse_catalogue_titles(names)] == [
        (name, None) for name in names
    ]


def test_a_movielens_catalogue_keeps_the_brackets_that_tell_items_apart():
    titles = parse_catalogue_titles(
        ["Calendar (A3) (2025)", "Calendar (A4) (2025)", "Heat (Hitze) (1995)"]
    )
    assert [title.text for title in titles] == ["Calendar (A3)", "Calendar (A4)", "Heat"]
    raw = parse_catalogue_titles(["Hobbit, The", "Road, The", "Trial, The", "Man Called Ove, A"])
    assert [title.text for title in raw[2:]] == ["The Trial", "A Man Called Ove"]


BOOKS = [
    ("300", "The Salt Lantern: A Life at Sea", "Edda Varnholt"),
    ("301", "Night Ferry", "Edda Varnholt"),
    ("302", "Night Ferry", "Oskel, Brann"),
    ("303", "300", "Brann Oskel"),
    ("b-4", "Tides: Spring", ""),
    ("b-5", "Tides: Neap", ""),
    ("b-6", "Der Müllerhügel (2nd edition)", ""),
]


@pytest.fixture(scope="module")
def books():
    return read_catalogue([dict(zip(("id", "title", "author"), b, strict=True)) for b in BOOKS])


@pytest.mark.parametrize(
    ("query", "item_id"),
    [
        ("301", "301"),
        ("300", "303"),
        (300, "300"),
        ("b-4", "b-4"),
        ("salt lantern", "300"),
        ("The Salt Lantern", "300"),
        ("Salt Lantern: A Life at Sea", "300"),
        ("Mullerhugel", "b-6"),
        ("Night Ferry by Brann Oskel", "302"),
        ("Night Ferry (Varnholt)", "301"),
        ("Edda Varnholt - Night Ferry", "301"),
        ("Salt Lantern, Varnholt", "300"),
    ],
)
def test_an_id_or_a_partial_title_resolves(books, query, item_id):
    assert books.table["item_id"][books.resolve_item(query)] == item_id


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("Night Ferry", "Night Ferry by Edda Varnholt is id:301; Night Ferry by Oskel, Brann"),
        ("Tides", "names 2 items"),
        ("Salt Lantern by Oskel", "No title"),
        ("Tides: Ebb", "No title"),
    ],
)
def test_a_partial_title_must_name_one_item(books, query, message):
    with pytest.raises(InputError, match=message):
        books.resolve_item(query)
