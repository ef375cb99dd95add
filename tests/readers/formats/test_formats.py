"""Every format and layout gives what a clean CSV file gives."""

import bz2
import gzip
import io
import json
import lzma
import zipfile
from compression import zstd

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook
from pandas.testing import assert_frame_equal
from samples import FILMS, build_catalogue, build_table, get_merged_values

from dayzero import InputError, Recommender
from dayzero.data.ratings import Ratings
from dayzero.data.scales import RatingScale
from dayzero.readers import unpacking
from dayzero.readers.schemas import interactions
from dayzero.readers.schemas.catalogues import read_catalogue
from dayzero.readers.schemas.interactions import read_ratings
from dayzero.readers.schemas.user_exports import read_export


def build_zip(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def build_workbook(**sheets):
    book = Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(list(row))
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def list_rows(table):
    return [table.columns, *table.astype(object).where(table.notna(), None).to_numpy().tolist()]


def list_records(table):
    header, *rows = list_rows(table)
    return [{k: v for k, v in zip(header, row, strict=True) if v is not None} for row in rows]


FORMATS = {
    "csv": lambda t: t.to_csv(index=False).encode(),
    "tsv": lambda t: t.to_csv(index=False, sep="\t", lineterminator="\r\n").encode("utf-16"),
    "parquet": lambda t: t.to_parquet(),
    "jsonl": lambda t: "\n\n".join(map(json.dumps, list_records(t))).encode("utf-8-sig"),
    "json": lambda t: json.dumps(list_records(t), indent=1).encode(),
    "xlsx": lambda t: build_workbook(Notes=[["Read me"]], Data=[["Export"], [], *list_rows(t)]),
}
COMPRESSORS = {
    "": bytes,
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".XZ": lzma.compress,
    ".zst": zstd.compress,
    ".zip": lambda content: build_zip({"inner/table": content, "__MACOSX/._table": "x"}),
}
file_formats = st.tuples(st.sampled_from(list(FORMATS)), st.sampled_from(list(COMPRESSORS)))
ids = st.one_of(st.from_regex(r"[0-9]{1,20}", fullmatch=True), st.sampled_from(["NA", "é x"]))
titles = st.lists(st.sampled_from(["NA", "1984", "é,", '"a"', "漢;", "<b>", "{x}"]), min_size=1)


@pytest.fixture(scope="module")
def write_file(tmp_path_factory):
    directory = tmp_path_factory.mktemp("formats")

    def write(name, content):
        (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return directory / name

    return write


def write_table(write_file, table, file_format):
    return write_file(
        f"table.{file_format[0]}{file_format[1]}",
        COMPRESSORS[file_format[1]](FORMATS[file_format[0]](table)),
    )


@given(
    st.dictionaries(ids, st.tuples(titles, st.none() | st.integers(1900, 2030)), min_size=1),
    file_formats,
)
def test_a_catalogue_reads_the_same_from_every_format(write_file, items, file_format):
    rows = [(item_id, " ".join(words), year) for item_id, (words, year) in items.items()]
    table = build_table(rows, "item_id title year").astype({"year": "Int64"})
    assert list_rows(read_catalogue(write_table(write_file, table, file_format)).table.iloc[:, :3])[
        1:
    ] == sorted(map(list, rows))


@given(
    st.lists(
        st.tuples(ids, st.sampled_from(["f1", "f2", "f3"]), st.integers(1, 10), st.integers(0, 2)),
        min_size=1,
    ),
    file_formats,
)
def test_ratings_read_the_same_from_every_format_and_the_latest_counts(
    write_file, rows, file_format
):
    rows, latest = [(user, item, stars / 2, time) for user, item, stars, time in rows], {}
    for user, item, rating, _ in sorted(rows, key=lambda row: (row[3], -row[2])):
        latest[user, item] = rating
    table = read_ratings(
        write_table(write_file, build_table(rows), file_format), build_catalogue()
    ).table
    assert table.to_numpy().tolist() == sorted(map(list, rows), key=lambda r: (r[0], r[3], r[1]))
    assert get_merged_values(table, "values") == latest


@given(st.lists(titles.map(" ".join), min_size=1, unique=True), st.sampled_from(["", "Title\n"]))
def test_a_plain_list_keeps_every_line(write_file, lines, header):
    lines = [f"The {line} End" for line in lines]
    table = read_catalogue(write_file("list.txt", header + "\r\n\r\n".join(lines))).table
    assert table["title"].tolist() == table["item_id"].tolist() == sorted(lines)


@given(st.lists(titles.map(" ".join), min_size=1), st.sampled_from(["movies.dat", "u.item"]))
def test_movielens_files_without_a_header(write_file, names, file):
    line = (
        "{:03}::{} (1999)::Drama\n"
        if file == "movies.dat"
        else "{:03}|{} (1999)|||" + "|0" * 19 + "\n"
    )
    table = read_catalogue(
        write_file(file, "".join(line.format(*pair) for pair in enumerate(names)))
    ).table
    assert (table["title"].tolist(), set(table["year"])) == (names, {1999})


@given(st.dictionaries(st.integers(0, 23), st.integers(1, 10), min_size=1), file_formats)
def test_an_export_reads_the_same_from_every_format(write_file, stars, file_format):
    films = build_catalogue()
    rows = [(films.titles[item], films.years[item], "x", n / 2) for item, n in stars.items()]
    table = build_table(rows, "Name Year Letterboxd_URI Rating")
    history = read_export(write_table(write_file, table, file_format), films, 10, None)
    assert dict(zip(history.items, history.ratings, strict=True)) == stars


@pytest.mark.parametrize("layout", FORMATS)
def test_a_row_with_only_other_columns_is_reported(write_file, layout, caplog):
    table = build_table([("1", "Up", "3"), (None, None, "in all: 3")], "item_id title price")
    assert read_catalogue(write_table(write_file, table, (layout, ""))).titles == ["Up"]
    assert "the item_id is empty. Rows like it: 1, left out" in caplog.text


def test_letterboxds_archive_and_a_list_of_likes(write_file):
    header = "Name,Year,Letterboxd URI"
    files = {
        "ratings.csv": f"{header},Rating\nHeat,1995,x,5\n",
        "watched.csv": f"{header}\nUp,2009,x\nHeat,1995,x\n",
        "deleted/ratings.csv": f"{header},Rating\nHer,2013,x,5\n",
    }
    for path, opinions in (
        (write_file("letterboxd.zip", build_zip(files)), [0, 1]),
        (write_file("likes.txt", "Up\nHeat (1995)\nPsycho\n"), [1, 1]),
    ):
        history = read_export(path, build_catalogue(), 5, None)
        assert [build_catalogue().titles[item] for item in history.items] == ["Up", "Heat"]
        assert history.opinions.tolist() == opinions


def test_a_title_in_a_list_is_not_taken_for_a_header(write_file):
    lines = ["Up", "Name", "Matrix, The", "Id"]
    assert read_catalogue(write_file("list.csv", "\n".join(lines))).table[
        "item_id"
    ].tolist() == sorted(lines)


def test_one_workbook_can_hold_both_tables_with_typed_cells(write_file):
    event_time = pd.Timestamp("2024-03-14").to_pydatetime()
    path = write_file(
        "both.xlsx",
        build_workbook(
            Items=[["id", "title"], [9780439023481, 1984], [7, "Up"]],
            Ratings=[["user", "id", "title", "stars", "date"], [1, 7.0, "Up", 4.5, event_time]],
        ),
    )
    catalogue = read_catalogue(path)
    assert list_rows(catalogue.table.iloc[:, :2])[1:] == [["7", "Up"], ["9780439023481", "1984"]]
    assert list_rows(read_ratings(path, catalogue).table)[1:] == [["1", "7", 4.5, 1710374400]]


def test_an_option_maps_the_other_names(ratings):
    films = FILMS.rename(columns={"item_id": "code", "title": "label"})
    log = ratings.set_axis(["id", "what", "mark", "timestamp"], axis=1).assign(rating_count=3)
    names = {"item_id": ["code", "what"], "title": "Label", "user_id": "id", "rating": "mark"}
    assert_frame_equal(
        Recommender(films, log, scorer="ease", columns=names).recommend(all_users=True),
        Recommender(FILMS, ratings, scorer="ease").recommend(all_users=True),
    )
    with pytest.raises(InputError, match="there is no column 'marks' for rating"):
        Recommender(films, log, scorer="ease", columns=names | {"rating": "marks"})
    with pytest.raises(InputError, match="Did you mean 'rating'"):
        Recommender(films, log, columns={"ratng": "mark"})
    unrated = read_ratings(log, build_catalogue(), column_names=names | {"rating": ""}).table
    assert unrated["rating"].isna().all()


def test_play_counts_are_summed_and_zero_is_dropped(caplog):
    rows = [("a", "f1", 2), ("a", "f2", 0), ("a", "f3", 1), ("a", "f1", 2), ("a", "f4", 7)]
    table = read_ratings(build_table(rows, "user item plays"), build_catalogue()).table
    counts = {item: 2**c - 1 for (_, item), c in get_merged_values(table, "confidence").items()}
    assert counts == pytest.approx({"f1": 4, "f3": 1, "f4": 7})
    assert "row 2: count '0' is zero or blank" in caplog.text
    assert Ratings.from_log(table, build_catalogue()).opinions.tolist() == [1, 1, 1]
    assert Ratings.from_log(table, build_catalogue(), 4).opinions.tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("1,200;3", [1200, 3]),
        ("1.200;3", [1200, 3]),
        ("1 200;3", [1200, 3]),
        ("1.200;0.5", [1.2, 0.5]),
    ],
)
def test_a_separator_in_integer_counts_groups_thousands(cells, expected):
    table = pd.DataFrame({"user": "a", "item": ["f1", "f2"], "plays": cells.split(";")})
    assert read_ratings(table, build_catalogue()).table["count"].tolist() == expected


def test_ratings_may_name_items_by_title_and_likes_by_word(write_file, caplog):
    text = "id,user,film,liked\n1,a,the matrix,yes\n2,a,Psycho (1960),FALSE\n"
    table = read_ratings(write_file("r.csv", text), build_catalogue()).table
    assert list_rows(table[["item_id", "rating"]])[1:] == [["f2", 1], ["f9", 0]]
    table = read_ratings(write_file("r.csv", text.replace(" (1960)", "")), build_catalogue()).table
    assert table["item_id"].tolist() == ["f2"]
    assert "line 3: item_id 'Psycho' names several items" in caplog.text


@pytest.mark.parametrize(
    ("scale", "likes"),
    [
        (range(1, 4), [3]),
        (range(1, 8), [6, 7]),
        (range(21), [16, 17, 18, 19, 20]),
        (range(-2, 3), [1, 2]),
        ([-1, *range(1, 11)], [8, 9, 10]),
    ],
)
def test_any_scale_has_likes(scale, likes):
    threshold = RatingScale.from_ratings(np.array([*scale] * 20, dtype=float)).liked_from
    assert [value for value in scale if value >= threshold] == likes


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.csv",
            "code,title\n1,Up\n",
            "line 1: there is no item_id column.*--column item_id=NAME",
        ),
        ("a.csv", "x, y\na, Up\nb, Her\n", "there is no title column"),
        ("a.xml", "<films>\n<film>Up</film>\n</films>\n", "its root element is <films>"),
        ("a.json", '// mine\n[\n{"title": "Up"}\n]', "line 1 is not one whole JSON"),
        ("a.txt", "1\tUp\n2\tHer\n", "has no header row.*--column title=N"),
        ("a.jsonl", '{"id": 1, "title": "Up"}\n\n{"id": 2,\n{', "line 3 is not one whole JSON"),
        ("a.jsonl", '{"id": 1, "title": "Up"}\n{"id": 2}\n{"id": 3}', "line 2: the title is empty"),
        ("a.json", '[{"id": 1, "title": "Up"}, 2]', "not a whole JSON list of objects"),
        (
            "a.xlsx",
            build_workbook(A=[["id", "title"], [], [1]]),
            "sheet 'A', row 3: the title is empty",
        ),
        (
            "a.xlsx",
            build_workbook(A=[["title"], ["Up"]], B=[["title"], ["Her"]]),
            "'A' and 'B' both",
        ),
        ("a.xlsx", build_workbook(A=[["title"], ["Up"]])[:-50], "nor a workbook that can be read"),
        ("a.parquet", FILMS.to_parquet()[:-9], "a.parquet cannot be read"),
        ("a.csv.gz", gzip.compress(b"id,title\n1,Up\n")[:-4], "a.csv.gz cannot be read"),
        (
            "a.zip",
            build_zip({"movies.csv": "", "books.csv": ""}),
            "holds both books.csv and movies",
        ),
        ("a.csv", "id,title\n1,Up\n2," + "x" * 1_000_000 + "\n", "line 3 is longer than the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_errors_name_the_location_and_the_cause(write_file, name, content, message):
    with pytest.raises(InputError, match=message):
        read_catalogue(write_file(name, content))


@pytest.mark.parametrize(
    "file_format", [("csv", ".gz"), ("csv", ".zip"), ("xlsx", ""), ("parquet", "")]
)
def test_a_small_file_that_unpacks_past_the_limit_is_refused(write_file, monkeypatch, file_format):
    table = pd.DataFrame({"item_id": range(300), "title": [f"{'x' * 900}{n}" for n in range(300)]})
    path = write_table(write_file, table, file_format)
    monkeypatch.setattr(unpacking, "MAX_BYTES", 100_000)
    assert path.stat().st_size < 100_000
    with pytest.raises(InputError, match="unpacks to more than the limit"):
        read_catalogue(path)


def test_a_history_past_the_limit_is_refused(ratings, monkeypatch):
    with pytest.raises(InputError, match="at most 100,000 titles"):
        Recommender(FILMS, scorer="chance").recommend(["Up"] * 100_001)
    monkeypatch.setattr(interactions, "MAX_HISTORY_LENGTH", 18)
    with pytest.raises(InputError, match="has more than the limit of 18 items"):
        read_ratings(ratings, build_catalogue())


def test_goodbooks_as_a_directory_and_in_its_first_edition(real_data, write_file):
    catalogue = read_catalogue(real_data / "goodbooks")
    assert (len(catalogue), len(read_ratings(real_data / "goodbooks", catalogue).table)) == (
        10_000,
        298_176,
    )
    assert (
        catalogue.table["item_id"][catalogue.resolve_item("harry potter and the sorcerers stone")]
        == "2"
    )
    first_edition = write_file("books.csv", "id,book_id,best_book_id,title\n1,500,500,Emma\n")
    assert read_catalogue(first_edition).table["item_id"].tolist() == ["1"]
