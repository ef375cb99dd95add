import zipfile

import numpy as np
import pandas as pd
import pytest
from samples import FILMS, build_catalogue

from dayzero import InputError, Recommender
from dayzero.data.title_matching import TitleMatcher
from dayzero.readers.schemas.catalogues import read_catalogue
from dayzero.readers.schemas.user_exports import read_export

EXPORTS = {
    "letterboxd": """\
Date,Name,Year,Letterboxd URI,Rating
2024-01-01,Psycho,1960,x,1
2024-01-02,The Matrix,1999,x,2
2024-01-03,The Matrix,1999,x,4.5
2024-01-04,The Matrix,1999,x,
2024-01-05,Up,2009,x,
2024-01-06,Heat,1972,x,5
""",
    "imdb": """\
Const,Your Rating,Title,Original Title,Title Type,IMDb Rating,Year
tt1,2,Psycho,Psycho,Movie,8.5,1960
tt2,9,Matrice,The Matrix,Movie,8.7,1999
tt3,6,Up,Up,Movie,8.3,2008
tt4,9,Heat,Heat,TV Episode,7.0,1995
""",
    "goodreads": """\
Id,Title,Author,My Rating,Average Rating,Year Published,Original Publication Year,Exclusive Shelf
1,"Psycho\xa0(Psycho, #1)",A.\xa0Writer,1,4.1,2010,1960,read
2,The Matrix,A. Writer,5,4.1,2010,1999,read
3,Up,A. Writer,0,4.1,2010,2009,read
4,Alien,A. Writer,0,4.1,2010,1979,to-read
5,Heat,A. Writer,5,4.1,1995,1972,read
""",
}


@pytest.mark.parametrize("service", EXPORTS)
def test_each_services_export_is_parsed(service, tmp_path, caplog):
    caplog.set_level("INFO", "dayzero")
    (path := tmp_path / "export.csv").write_text(EXPORTS[service])
    history = read_export(path, build_catalogue(), 5, None)
    assert list(map(build_catalogue().format_label, history.items)) == [
        "Psycho (1960)",
        "The Matrix (1999)",
        "Up (2009)",
    ]
    assert history.opinions.tolist() == [-1, 1, 0]
    assert "3 of 4 titles matched" in caplog.text
    assert "Not matched: Heat" in caplog.text
    table = Recommender(FILMS, scorer="chance").recommend(export=path, k=99)
    assert set(FILMS["item_id"]) - set(table["item_id"]) == {"f9", "f2", "f12"}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("watchlist.csv", "Date,Name,Year,Letterboxd URI\n2024-01-01,Up,2009,x\n"),
        ("a1b2.csv", "Position,Const,Title,Title Type,Year,Your Rating\n1,tt1,Up,Movie,2009,\n"),
        ("books.csv", "Title,Author,My Rating,Exclusive Shelf\nUp,A. Writer,0,to-read\n"),
    ],
)
def test_a_watchlist_is_not_a_history(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match="is a watchlist"):
        read_export(tmp_path / name, build_catalogue(), 5, None)


@pytest.mark.parametrize(
    "title_type", ["Serie TV", "TV Mini Series", "Série télévisée", "Fernsehfolge"]
)
def test_a_series_in_any_language_is_no_film(title_type):
    rows = {"Title": ["Heat", "Up"], "Title Type": [title_type, "Film"], "Your Rating": [9, 9]}
    assert read_export(rows, build_catalogue(), 5, None).items.tolist() == [
        build_catalogue().resolve_item("Up")
    ]


@pytest.mark.parametrize(
    ("files", "opinions"),
    [
        ({"watched.csv": "Up Heat", "watchlist.csv": "Her"}, [1, 1]),
        ({"watched.csv": "Up Heat", "ratings.csv": "", "likes/films.csv": "Heat"}, [0, 1]),
    ],
)
def test_letterboxds_archive_needs_no_ratings(tmp_path, files, opinions):
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        for name, titles in files.items():
            rows = "".join(f"{title},x\n" for title in titles.split())
            archive.writestr(name, f"Name,Letterboxd URI\n{rows}")
    history = read_export(tmp_path / "export.zip", build_catalogue(), 5, None)
    assert [build_catalogue().titles[item] for item in history.items] == ["Up", "Heat"]
    assert history.opinions.tolist() == opinions


def test_any_table_of_titles_is_read_once_its_rating_is_named():
    rows = {"Title": ["Up", "Heat", "Her"], "Mark": [9, 2, 7]}
    with pytest.raises(InputError, match="--column rating=Mark"):
        read_export(rows, build_catalogue(), 5, None)
    history = read_export(rows, build_catalogue(), 5, None, {"rating": "Mark"})
    assert history.opinions.tolist() == [1, -1, 0]


def test_another_table_is_not_an_export():
    with pytest.raises(InputError, match="not a Letterboxd, IMDb or Goodreads export"):
        read_export(FILMS, build_catalogue(), 5, None)


@pytest.mark.parametrize(
    ("title", "year", "expected"),
    [
        ("Star Wars", 1977, [0]),
        ("Star Wars", 1978, []),
        ("Rocky 2", 1979, [1]),
        ("Rocky", 1979, []),
        ("Kill Bill 2", 2004, [3]),
        ("Kill Bill", 2004, [3]),
        ("Hamlet", 1991, []),
        ("Hamlet", None, []),
    ],
)
def test_matching_allows_for_spelling_but_never_guesses(title, year, expected):
    titles = ["Star Wars: Episode IV (1977)", "Rocky II (1979)", "Kill Bill: Vol. 1 (2003)"]
    titles += ["Kill Bill: Vol. 2 (2004)", "Hamlet (1990)", "Hamlet (1992)"]
    assert TitleMatcher(build_catalogue(titles)).match_entry([title], year) == expected


def test_an_exact_title_is_preferred_to_its_parts():
    catalogue = build_catalogue(["Dune (Dune, #1, Part 1)", "Dune (Dune, #1)"])
    assert TitleMatcher(catalogue).match_entry(["Dune (Dune, #1)"], None) == [1]


def test_title_matches_of_a_real_imdb_export_agree_with_its_ids(real_data):
    archive, path = real_data / "ml-latest-small.zip", real_data / "exports/imdb_ratings.csv"
    catalogue = read_catalogue(archive)
    with zipfile.ZipFile(archive) as files, files.open("ml-latest-small/links.csv") as file:
        links = pd.read_csv(file, dtype=str)
    expected_ids = links["movieId"][("tt" + links["imdbId"]).isin(pd.read_csv(path)["Const"])]
    is_correct = np.isin(
        read_export(path, catalogue, 5, None).items, catalogue.get_positions(expected_ids)
    )
    assert is_correct.all()
    assert is_correct.sum() >= 0.98 * len(expected_ids)
