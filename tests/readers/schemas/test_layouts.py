"""Files as shops, libraries and other recommenders write them."""

import resource
import sqlite3
import subprocess
import sys
from compression import zstd
from contextlib import closing
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from openpyxl import Workbook
from samples import FILMS, build_catalogue, get_merged_values

from dayzero import InputError, Recommender
from dayzero.readers import unpacking
from dayzero.readers.column_names import CONFIGURABLE_ROLES, DEFAULT_ALIASES
from dayzero.readers.schemas.catalogues import read_catalogue
from dayzero.readers.schemas.interactions import read_ratings


@pytest.fixture
def write_file(tmp_path):
    def write(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture
def read_opinions(write_file):
    def read(content, **names):
        log = read_ratings(write_file(content), build_catalogue(), names).table
        return {item: opinion for (_, item), opinion in get_merged_values(log, "opinions").items()}

    return read


@pytest.mark.parametrize(
    ("header", "good", "bad"),
    [
        ("reviewerID,asin,overall,unixReviewTime", 5, 1),
        ("user_id:token,item_id:token,rating:float,timestamp:float", 5, 1),
        ("USER_ID,ITEM_ID,EVENT_TYPE,TIMESTAMP", "click", "dislike"),
        ("UserId,ItemId,FeedbackType,Timestamp", "star", "dislike"),
        ("CustomerID,StockCode,Quantity,InvoiceDate", 6, -6),
        ("visitorid,itemid,event,timestamp", "transaction", "refund"),
        ("Kundennummer,Artikelnummer,Bewertung,Datum", 5, 1),
        ("ID client,Référence produit,Quantité,Date", 2, -1),
        ("Usuario,Producto,Valoración,Fecha", 9, 2),
    ],
)
def test_default_aliases_need_no_option(read_opinions, header, good, bad, caplog):
    caplog.set_level("INFO", "dayzero")
    content = f"{header},Country\n1,f1,{good},2024-01-01,UK\n1,f2,{bad},2024-01-02,UK\n"
    assert read_opinions(content) == {"f1": 1, "f2": -1}
    assert "; left Country." in caplog.text


@pytest.mark.parametrize(
    ("name", "cells", "option"),
    [
        ("verdict", "5 1 4", "rating"),
        ("weight", "5 1 4", "rating"),
        ("again", "yes no yes", "rating"),
        ("q3", "80 20 100", "rating"),
        ("status", "purchase return purchase", "event"),
        ("what", "view view purchase", "event"),
    ],
)
def test_an_unassigned_feedback_column_is_rejected(read_opinions, name, cells, option):
    rows = "".join(f"1,f{n},{cell}\n" for n, cell in enumerate(cells.split()))
    content = f"user,item,{name}\n{rows}"
    with pytest.raises(InputError, match=f"'{name}'.* --column {option}={name} "):
        read_opinions(content)
    assert read_opinions(content, **{option: name})["f1"] == (1 if name == "what" else -1)
    assert set(read_opinions(content, **{option: ""}).values()) == {1}


def test_refunds_at_the_end_of_a_long_file_are_seen(read_opinions):
    with pytest.raises(InputError, match="'state' holds"):
        read_opinions("user,item,state\n" + "1,f1,paid\n" * 150_000 + "1,f2,refunded\n")


def test_other_small_numbers_are_not_feedback(read_opinions):
    rows = "1,7,f1,2.5,3,0,1\n2,7,f2,4,3,0,2\n3,7,f3,2.5,5,0,1\n"
    assert read_opinions(f"n,user,item,UnitPrice,order_id,zero,weight\n{rows}") == {
        "f1": 1,
        "f2": 1,
        "f3": 1,
    }


def test_all_missing_columns_are_named_at_once(write_file):
    items, log = write_file("a,b\nx y,z\n", "items.csv"), write_file("who,what\nx,y\n", "log.csv")
    with pytest.raises(InputError, match=r"no title column.*no user_id or item_id column"):
        Recommender(items, log)


@pytest.mark.parametrize("separator", [",", "\t", " ", "::"])
def test_a_file_with_no_header_is_read_by_position(read_opinions, separator):
    content = "9001,f1,like,1\n9001,f2,dislike,2\n9002,f3,like,3\n".replace(",", separator)
    for names in ({}, {"user_id": "9001", "item_id": "f1"}):
        with pytest.raises(InputError, match="has no header row"):
            read_opinions(content, **names)
    with pytest.raises(InputError, match="--column event=3"):
        read_opinions(content, user_id=1, item_id=2)
    assert read_opinions(content, user_id=1, item_id=2, event=3) == {"f1": 1, "f2": -1, "f3": 1}


def test_two_files_with_no_header_share_the_options(write_file):
    items, log = write_file("a,Cap\nb,Belt\n", "items.csv"), write_file("ann,b\nbob,b\n", "log.csv")
    for item_id_names in ({"item_id": [1, 2]}, {"catalogue.item_id": 1, "ratings.item_id": 2}):
        names = item_id_names | {"title": 2, "user_id": 1}
        table = Recommender(items, log, scorer="popularity", columns=names).recommend()
        assert table[["item_id", "score"]].values.tolist() == [["b", 2], ["a", 0]]


@pytest.mark.parametrize(
    ("content", "titles"),
    [
        ('"id";"title";"by"\n"1";"A \\"Salt\\"";"x"\n"2";"B\\";C";"y"\n', ['A "Salt"', 'B";C']),
        (
            'id\ttitle\n1\t"Tiny Bo" Marrowby\n2\t"Open\n3\tUp\n',
            ['"Tiny Bo" Marrowby', '"Open', "Up"],
        ),
        ('id\ttitle\na\t"Tin\nb\tUp\nc\tVinyl 12"\n', ['"Tin', "Up", 'Vinyl 12"']),
        ('id,title\n1,"Tin\n2,Up\n3,Vinyl 12"\n', ['"Tin', "Up", 'Vinyl 12"']),
        ('id,title\n1,"Two\nlines, and\nmore"\n2,"Bo" Up\n', ["Two lines, and more", '"Bo" Up']),
        (
            "id,title\n1,Été\n2,青い\n3,É".encode() + b" Caf\xe9 \x93x\x94\n",
            ["Été", "青い", "É Café “x”"],
        ),
        (
            "id,Título\n1,Moth &amp; Co&#039;s\n2,A &amp;quot;B&amp;quot;\n",
            ["Moth & Co's", 'A "B"'],
        ),
        ("id,title," + ",".join(f"c{n}" for n in range(1500)) + "\n1,Up" + ",1" * 1500, ["Up"]),
        ('{\n "products": [{"id": 1, "title": "Up"}]\n}', ["Up"]),
    ],
    ids=range(9),
)
@pytest.mark.parametrize("chunk", [7, 1_000_000])
def test_text_is_read_unchanged(write_file, monkeypatch, content, titles, chunk):
    monkeypatch.setattr(unpacking, "CHUNK_BYTES", chunk)
    assert read_catalogue(write_file(content)).titles == titles


@pytest.mark.parametrize("encoding", ["cp1251", "cp949", "gbk"])
def test_another_alphabet_is_refused_by_its_line(write_file, encoding):
    with pytest.raises(InputError, match="line 3 is not UTF-8"):
        read_catalogue(write_file("id,title\n1,Up\n2,Привет мир\n".encode(encoding)))


@pytest.mark.parametrize(
    ("name", "cell", "genres"),
    [
        ("genres", '[{"id": 7, "name": "Western"}, {"id": 8, "name": "Comedy"}]', "Western|Comedy"),
        ("categories", "[['Home', 'Kitchen, Dining']]", "Home|Kitchen, Dining"),
        ("genres", "[]", ""),
        ("genres", "Action, Sci-Fi", "Action|Sci-Fi"),
        ("category", "Kitchen, Dining", "Kitchen, Dining"),
        ("Product Category", "Home > Bed &amp; Bath", "Home|Bed & Bath"),
        ("class:token_seq", "Action Drama", "Action|Drama"),
    ],
)
def test_genres_in_any_spelling(name, cell, genres):
    assert read_catalogue([{"title": "Up", name: cell}]).table["genres"].tolist() == [genres]


def test_unusable_rows_and_cells_are_counted(write_file, caplog):
    items = "id,title,year\n1.0,Cap,o.J.\n2.0,Belt,0\n3.0,Mug,1999\n,Total,\n"
    catalogue = read_catalogue(write_file(items))
    assert (catalogue.table["item_id"].tolist(), catalogue.years) == (
        ["1", "2", "3"],
        [None, None, 1999],
    )
    rows = [
        "7.0,1,5,1",
        ",2,5,1",
        "NULL,2,5,1",
        "7,2.0,good,1",
        "8,3,4,never",
        "8,1,4,1,1",
        "9,1,1,1",
    ]
    log = read_ratings(write_file("\n".join(["user,item,rating,time", *rows])), catalogue).table
    assert log.fillna(-1).values.tolist() == [
        ["7", "1", 5, 1],
        ["7", "2", -1, 1],
        ["8", "3", 4, -1],
        ["9", "1", 1, 1],
    ]
    for warning in (
        "line 2: year 'o.J.' is not a year. Rows like it: 1, left blank",
        "line 5: the item_id is empty. Rows like it: 1, left out",
        "line 3: the user_id is empty. Rows like it: 2, left out",
        "line 5: rating 'good' is not a number. Rows like it: 1, left blank",
        "line 6: timestamp 'never' is not a date",
        "line 7 has 5 cells",
    ):
        assert warning in caplog.text


def test_mostly_unknown_items_are_refused_unless_the_catalogue_is_a_subset():
    log = [("a", "f1"), ("a", "f2"), *(("a", f"x{n}") for n in range(5))]
    with pytest.raises(InputError, match=r"is not in the catalogue\. 5 of the 7 rows"):
        read_ratings(log, build_catalogue())
    assert read_ratings(log, read_catalogue(FILMS[:3])).table["item_id"].tolist() == ["f1", "f2"]


def test_shopifys_two_exports(write_file):
    products = """\
Handle,Title,Body (HTML),Vendor,Option1 Value,Variant SKU,Variant Price
felt-cap,Felt Cap,<p>Warm &amp; soft.</p>,Acme,Small,FC-S,12.00
felt-cap,,,,Large,FC-L,14.00
rope-belt,Rope Belt,,Acme,Brown,,30.00
tin-mug,Tin Mug,,Acme,Default Title,TM,5.00
"""
    orders = """\
Name,Email,Financial Status,Created at,Lineitem quantity,Lineitem name,Lineitem sku,Id
#1,a@example.org,paid,2024-03-01 10:00:00 -0500,1,Felt Cap - Large,FC-L,11
#1,a@example.org,,2024-03-01 10:00:00 -0500,1,Rope Belt - Brown,,
#2,b@example.org,refunded,2024-03-02 10:00:00 -0500,1,Felt Cap - Small,FC-S,12
#2,b@example.org,,2024-03-02 10:00:00 -0500,9,Tin Mug,TM,
"""
    recommender = Recommender(
        write_file(products, "p.csv"), write_file(orders, "o.csv"), scorer="popularity"
    )
    table = recommender.recommend(show=["description", "variant price"]).set_index("item_id")
    assert table["score"].to_dict() == {"felt-cap": 5, "rope-belt": 5, "tin-mug": 0}
    assert table.loc["felt-cap"].tolist()[-2:] == ["Warm & soft.", 12]


def test_order_lines_are_a_catalogue_that_names_no_customer(write_file, caplog):
    rows = "K1,CAP GREY,2,501,7\nK2,BELT,1,501,3\nK1,CAP,1,502,7\nK1,CAP,1,503,7\nK2,,1,,3\n"
    catalogue = read_catalogue(
        write_file(f"StockCode,Description,Quantity,CustomerID,Price\n{rows}")
    )
    assert (catalogue.titles, catalogue.resolve_item("cap grey")) == (["CAP", "BELT"], 0)
    assert list(catalogue.table)[7:] == ["StockCode", "Description_2", "Price"]
    assert "line 2: item_id 'K1' has two names" in caplog.text


def test_the_name_for_one_tables_items_is_not_demanded_of_the_other():
    names = {"user_id": "Buyer", "item_id": "Thing"}
    items, log = {"title": ["Cap", "Belt"], "price": [5, 7]}, {"Buyer": [1], "Thing": ["Belt"]}
    assert (
        Recommender(items, log, scorer="popularity", columns=names).recommend()["title"][0]
        == "Belt"
    )


def test_a_database_holds_both_tables(tmp_path, ratings):
    with closing(sqlite3.connect(path := tmp_path / "shop.db")) as database:
        FILMS.to_sql("films", database, index=False)
        ratings.to_sql("ratings", database, index=False)
    pd.testing.assert_frame_equal(
        *(Recommender(*t, scorer="ease").recommend("Up") for t in ((path, path), (FILMS, ratings)))
    )


def write_repeated_text(path):
    titles = pa.DictionaryArray.from_arrays([0] * 100_000, ["x" * 100_000])
    pyarrow.parquet.write_table(pa.table({"title": titles}), path, store_schema=False)


def write_compressed_rows(path):
    path.write_bytes(zstd.compress(b"id,title\n") + zstd.compress(b"1,Up\n" * 2_000_000) * 210)


def write_distant_cell(path):
    book = Workbook()
    book.active["A1"], book.active["A2"], book.active["Z1048576"] = "title", "Up", "x"
    book.save(path)


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("a.csv", lambda path: FILMS.to_csv(path, index=False), ""),
        ("a.parquet", write_repeated_text, "more than the limit"),
        ("a.csv.zst", write_compressed_rows, "more than the limit"),
        ("a.xlsx", write_distant_cell, "to row 1,048,576"),
        (
            "a.json",
            lambda path: path.write_text(f'[{{"title": {"[" * 500_000}{"]" * 500_000}}}]'),
            "nested",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_size_limits_apply_within_a_memory_limit(tmp_path, name, write, message):
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_AS, (2_000_000_000, 2_000_000_000))

    write(tmp_path / name)
    arguments = ["recommend", "--scorer", "chance", "--catalogue", tmp_path / name]
    result = subprocess.run(
        [sys.executable, "-m", "dayzero", *arguments],
        capture_output=True,
        text=True,
        preexec_fn=limit_memory,
    )
    assert result.returncode == bool(message), result.stderr
    assert message in result.stderr.splitlines()[-1]


def test_the_manual_lists_every_default_alias():
    page = (Path(__file__).parents[3] / "docs/files.md").read_text()
    for column in set(CONFIGURABLE_ROLES) - {"popularity", "subreddit"}:
        assert f"| `{column}` | {', '.join(DEFAULT_ALIASES[column].split())} |" in page
