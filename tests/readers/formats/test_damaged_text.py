"""Truncated files, and text that only resembles a list or a table."""

import pytest
from samples import build_catalogue

from dayzero import InputError
from dayzero.readers.schemas.catalogues import read_catalogue
from dayzero.readers.schemas.interactions import read_ratings

BOOKS = (
    '1,Salt Road,"A long walk.\nOne map, book, and lamp.\nRain.\nMore rain."\n2,Fen,"Wet.\nCold."\n'
)
ITEMS = "id,title,price,stock\n" + "".join(f"p{n},Pot {n},{n}.50,{n}\n" for n in range(1, 6))


@pytest.fixture
def write_file(tmp_path):
    def write(content, name="table.csv"):
        (tmp_path / name).write_text(content)
        return tmp_path / name

    return write


@pytest.mark.parametrize("name", ["books.csv", "books.txt", "books"])
def test_a_table_with_long_cells_and_no_header_asks_for_positions(write_file, name):
    with pytest.raises(InputError, match="has no header row"):
        read_catalogue(write_file(BOOKS, name))
    catalogue = read_catalogue(write_file(BOOKS, name), {"item_id": 1, "title": 2})
    assert catalogue.titles == ["Salt Road", "Fen"]


def test_cells_and_headers_may_have_line_breaks(write_file):
    assert read_catalogue(write_file('title\n"Salt\nRoad"\nFen\n')).titles == ["Fen", "Salt Road"]
    assert read_catalogue(write_file('"Item\nID","Product\nname"\n1,Fen\n')).titles == ["Fen"]


@pytest.mark.parametrize(
    "content",
    [
        "%PDF-1.4\n1 0 obj\nendobj\n",
        "{\\rtf1\\ansi\nHeat\\par\n}",
        "items:\n- id: 1\n  title: Heat\n- id: 2\n  title: Alien\n",
        "[shop]\nname=Pots\nsize=3\n",
        "-- dump\nDROP TABLE items;\nINSERT INTO items VALUES (1);\n",
    ],
)
def test_a_document_is_not_a_list_of_titles(write_file, content):
    with pytest.raises(InputError, match="Save the table as CSV"):
        read_catalogue(write_file(content, "items.txt"))


def test_titles_that_resemble_syntax_are_a_list(write_file):
    titles = ["<Untitled>", "Alien: Covenant", "E = mc2", '"Heroes"']
    assert len(read_catalogue(write_file("\n".join(titles), "items.txt"))) == len(titles)


def test_a_row_that_is_cut_off_before_its_last_cell_is_refused(write_file):
    last_row = ITEMS.index("p5")
    for length in range(last_row + 1, ITEMS.rindex(",") + 1):
        with pytest.raises(InputError, match=r"line 6 has . of 4 cells .* cut off"):
            read_catalogue(write_file(ITEMS[:length]))


@pytest.mark.parametrize("time", ["2024-03-14 10:00:00", "1710374400"])
def test_a_time_that_is_cut_off_is_refused(write_file, time):
    log = "user,item,time\n" + "".join(f"{user},f1,{time}\n" for user in "abcd")
    assert len(read_ratings(write_file(log[:-1]), build_catalogue()).table) == 4
    for removed_count in range(2, len(time) + 1):
        with pytest.raises(InputError, match="line 5 ends in the incomplete time"):
            read_ratings(write_file(log[:-removed_count]), build_catalogue())


@pytest.mark.parametrize(
    "content",
    [
        ITEMS[:-1],
        ITEMS[:-3] + "\n",
        ITEMS.replace(",1.50,1", "")[:-3],
        ITEMS + "Total,,17.50",
        ITEMS + "5 rows selected",
    ],
)
def test_a_complete_file_needs_no_last_line_break(write_file, content):
    assert len(read_catalogue(write_file(content))) == 5


def test_json_lines_that_are_cut_off_are_refused(write_file):
    with pytest.raises(InputError, match=r"line 3 .* cut off"):
        read_catalogue(write_file('{"title": "A"}\n{"title": "B"}\n{"tit', "items.jsonl"))
