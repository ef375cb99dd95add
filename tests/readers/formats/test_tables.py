import csv
import gzip
import io
from unittest.mock import patch

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from samples import build_catalogue, get_merged_values

from dayzero import InputError
from dayzero.data.ratings import Ratings
from dayzero.readers.schemas import interactions
from dayzero.readers.schemas.catalogues import read_catalogue
from dayzero.readers.schemas.interactions import read_ratings

CLEAN = """\
user_id,item_id,rating,timestamp
007,f1,4.5,2024-03-14
7,f2,2,2024-01-02
7,f1,5,2024-02-01
"""


@pytest.fixture(scope="module")
def write_file(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tables")

    def write(content, name="table.csv"):
        (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return directory / name

    return write


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace(",", ";").replace("4.5", "4,5"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r"),
        "My ratings, 2024\n\n" + CLEAN.replace("\n7", "\n\n,,,\n7"),
        CLEAN.replace("user_id,item_id,rating", '"User ID","movieId","RATING"').replace(
            "f1", '"f1"'
        ),
        CLEAN.replace("2024-03-14", "14/03/2024").replace("2024-01-02", "02/01/2024"),
        CLEAN.replace("2024-03-14", "3/14/2024").replace("2024-01-02", "2 Jan 2024"),
        CLEAN + CLEAN.splitlines()[0],
    ],
)
def test_a_file_as_users_save_it_reads_like_a_clean_one(write_file, content):
    expected = read_ratings(write_file(CLEAN, "clean.csv"), build_catalogue()).table
    assert expected["user_id"].tolist() == ["007", "7", "7"]
    assert_frame_equal(read_ratings(write_file(content), build_catalogue()).table, expected)


def test_compressed_files_parquet_and_frames_read_alike(write_file):
    expected = read_ratings(write_file(CLEAN), build_catalogue()).table
    for source in (
        write_file(gzip.compress(CLEAN.encode()), "table.csv.gz"),
        write_file(expected.to_parquet(), "table.parquet"),
        expected.set_index("user_id"),
    ):
        assert_frame_equal(read_ratings(source, build_catalogue()).table, expected)


def test_ids_and_titles_stay_text(write_file):
    table = read_catalogue(write_file("item_id,title\n007,NA\n7,None\n9780439023481,1984\n")).table
    assert table[["item_id", "title"]].values.tolist() == [
        ["007", "NA"],
        ["7", "None"],
        ["9780439023481", "1984"],
    ]
    frame = pd.DataFrame({"item_id": [9780439023481.0, 7.0, None], "title": ["A", "B", None]})
    assert read_catalogue(frame).table["item_id"].tolist() == ["7", "9780439023481"]


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8"])
def test_accents_survive_either_encoding(write_file, encoding):
    path = write_file("1::Misérables, Les (1995)::Drama\n".encode(encoding), "movies.dat")
    assert read_catalogue(path).table["title"].tolist() == ["Les Misérables"]


words = st.text("abcé漢,;\t\"'|<>{}=07 ", min_size=1, max_size=12).map(
    lambda t: " ".join(t.split())
)


@given(
    st.dictionaries(words.filter(bool), words.filter(bool), min_size=1), st.sampled_from(",;\t|")
)
def test_whatever_the_csv_module_writes_is_read_back(write_file, titles, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("item_id", "title"), *titles.items()])
    table = read_catalogue(write_file(text.getvalue())).table
    assert dict(zip(table["item_id"], table["title"], strict=True)) == titles


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "table.csv is empty"),
        ("user_id,item_id\n", "has no rows"),
        ("person,item_id\n1,f1\n", "line 1: there is no user_id column. The header has 'person'"),
        ("user_id,item_id,ratng\n1,f1,1\n", "'ratng' may be a rating. Give --column rating=ratng"),
        ("user_id,item_id,rating,Rating\n1,f1,1,2\n", "two columns are named"),
        (
            "user_id,item_id,rating\n\n1,f1,4\n\n1,f2,good\n1,f3,bad\n",
            "line 5: rating 'good' is not a number",
        ),
        ("user_id,item_id,rating\n1,f1,inf\n", "line 2: rating 'inf' is not a number"),
        ("user_id,item_id,rating\n1,f1,4,5\n", "line 2 has 4 cells where 3"),
        ('user_id,item_id\n1,f1\n1,"f2\n1,f3\n', "line 3: a quoted cell"),
        ("user_id,item_id\n1,f1\n,f2\n,f3\n", "line 3: the user_id is empty. 2 of the 3 rows"),
        ("user_id,item_id\n1,x\n", "line 2: item_id 'x' is not in the catalogue, and nor"),
        ("user_id,item_id,date\n1,f1,01/02/2024\n1,f2,02/01/2024\n", "day or the month first"),
        (b"PK\x03\x04\x00\x00", "not a text table"),
    ],
)
def test_bad_ratings_get_the_line_and_the_cause(write_file, content, message):
    with pytest.raises(InputError, match=message):
        read_ratings(write_file(content), build_catalogue())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("item_id,title\n1,Up\n1,Her\n", "line 3: item_id '1' already belongs"),
        ("item_id,title\n1,\n", "line 2: the title is empty"),
        ("item_id,title,year\n1,Up,soon\n", "line 2: year 'soon' is not a year"),
        (f"item_id,title\n1,{'x' * 1001}\n", "longer than the limit"),
    ],
)
def test_bad_catalogues_get_the_line_and_the_cause(write_file, content, message):
    with pytest.raises(InputError, match=message):
        read_catalogue(write_file(content))


def test_the_later_rating_counts_and_dropped_rows_are_logged(write_file, caplog):
    timed = "user_id,item_id,rating,timestamp\n1,f1,2,20\n1,f1,5,10\n1,gone,3,5\n"
    assert get_merged_values(
        read_ratings(write_file(timed), build_catalogue()).table, "values"
    ) == {("1", "f1"): 2}
    assert "line 4: item_id 'gone' is not in the catalogue" in caplog.text
    untimed = "user_id,item_id,rating\n1,f1,2\n1,f1,5\n"
    assert get_merged_values(
        read_ratings(write_file(untimed), build_catalogue()).table, "values"
    ) == {("1", "f1"): 5}


@pytest.mark.parametrize(
    ("values", "opinions"),
    [
        ("1 3 4 5", [-1, 0, 1, 1]),
        ("2 6 8 10", [-1, 0, 1, 1]),
        ("0 1 1 0", [-1, 1, 1, -1]),
        ("1 7 250 9000", [1, 1, 1, 1]),
        ("NA 5 NA 1", [0, 1, 0, -1]),
        ("NA NA NA NA", [1, 1, 1, 1]),
    ],
)
def test_what_counts_as_a_like_follows_the_scale(write_file, values, opinions):
    rows = "".join(f"1,f{n},{value}\n" for n, value in enumerate(values.split()))
    table = read_ratings(write_file(f"user_id,item_id,rating\n{rows}"), build_catalogue()).table
    assert Ratings.from_log(table, build_catalogue()).opinions.tolist() == opinions


@pytest.mark.parametrize(
    ("archive", "items", "rows", "genres"),
    [
        ("ml-100k.zip", 1682, 100_000, "Animation|Children's|Comedy"),
        ("ml-1m.zip", 3883, 1_000_209, "Animation|Children's|Comedy"),
        ("ml-latest-small.zip", 9742, 100_836, "Adventure|Animation|Children|Comedy|Fantasy"),
    ],
)
def test_movielens_archives_hold_what_their_readmes_say(real_data, archive, items, rows, genres):
    catalogue = read_catalogue(real_data / archive)
    assert (len(catalogue), len(read_ratings(real_data / archive, catalogue).table)) == (
        items,
        rows,
    )
    assert catalogue.table["genres"][catalogue.resolve_item("Toy Story (1995)")] == genres
    assert "Les Misérables" in catalogue.titles


@given(
    rows=st.lists(
        st.tuples(st.sampled_from("abcd"), st.integers(1, 3), st.sampled_from([None, 5, 6.5, 9])),
        min_size=1,
        max_size=30,
    ),
    block=st.integers(1, 12),
)
def test_events_are_sorted_by_user_time_and_item_in_blocks_of_any_size(rows, block):
    events = [(user, f"f{item}", time, index + 1) for index, (user, item, time) in enumerate(rows)]
    table = pd.DataFrame(events, columns=["user_id", "item_id", "timestamp", "count"])
    items = read_catalogue(pd.DataFrame({"item_id": ["f1", "f2", "f3"], "title": list("XYZ")}))
    with patch.object(interactions, "_SORT_BLOCK_ROWS", block):
        actual = read_ratings(table.astype({"timestamp": float}), items).table
    expected = sorted(events, key=lambda event: (event[0], event[2] or 0, event[1]))
    assert actual["count"].tolist() == [event[3] for event in expected]
