"""Shops' product exports: variants, and products that are not on sale."""

import json
import random

import pandas as pd
import pytest
from product_exports import EXPORTS, MAGENTO, SHOPIFY, WOOCOMMERCE, list_titles

from dayzero import InputError, Recommender
from dayzero.data import schemas
from dayzero.data.catalogue import Catalogue
from dayzero.readers.schemas.catalogues import read_catalogue

ON_SALE = ["Clay Jug", "Linen Apron", "Oven Mitt"]


@pytest.fixture
def write_file(tmp_path):
    def write(text, name="products.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


@pytest.fixture(params=["file", "saved", "parquet", "table"])
def reload_recommender(request, tmp_path):
    """Pass a catalogue through each form in which it is stored."""

    def reload(path):
        if request.param == "saved":
            Recommender(path, scorer="chance").save(tmp_path / "shop.zip")
            return Recommender.load(tmp_path / "shop.zip")
        if request.param != "file":
            schemas.catalogue.validate(read_catalogue(path).table).to_parquet(
                path := tmp_path / "t"
            )
        source = Catalogue(pd.read_parquet(path)) if request.param == "table" else path
        return Recommender(source, scorer="chance")

    return reload


@pytest.mark.parametrize("layout", EXPORTS)
def test_one_variant_on_sale_must_meet_every_condition(write_file, reload_recommender, layout):
    text, stock, price, size = EXPORTS[layout]
    recommender = reload_recommender(write_file(text))
    assert list_titles(recommender) == ON_SALE
    assert list_titles(recommender, f"{stock}>0") == ["Clay Jug", "Linen Apron"]
    assert list_titles(recommender, f"{stock}>0", f"{price}<20") == ["Clay Jug"]
    assert list_titles(recommender, f"{size}=Tall") == []
    shown = recommender.recommend(where=f"{size}=Large", show=[stock, price])
    assert shown[["title", stock, price]].to_numpy().tolist() == [["Linen Apron", 4, 22.5]]


@pytest.mark.parametrize("layout", EXPORTS)
def test_events_count_by_any_sku_and_for_withheld_products(write_file, caplog, layout):
    events = [("a", "AP-S"), ("b", "AP-L"), ("c", "TR-1"), ("c", "0071"), ("d", "TR-1")]
    path = write_file(EXPORTS[layout][0])
    recommender = Recommender(path, events, scorer="popularity")
    assert recommender.recommend()["title"].tolist() == ["Linen Apron", "Clay Jug", "Oven Mitt"]
    assert "2 of 5 items are not on sale" in caplog.text
    assert "Linen Apron" not in set(recommender.recommend(exclude="AP-L")["title"])
    assert Recommender(path, events, scorer="ease").recommend(user="d")["title"][0] == "Clay Jug"


def test_conditions_agree_with_a_loop_over_the_rows():
    rng = random.Random(0)
    rows = [
        {"item_id": f"p{product}", "title": f"Product {product}", "sku": f"s{product}-{variant}"}
        | {"stock": rng.randrange(3), "price": rng.randrange(8) / 2, "size": rng.choice("SML")}
        | {"active": rng.random() < 0.7}
        for product in range(40)
        for variant in range(rng.randint(1, 4))
    ]
    rng.shuffle(rows)
    catalogue = read_catalogue(rows)
    ids = catalogue.table["item_id"]
    assert set(ids[catalogue.on_sale]) == {row["item_id"] for row in rows if row["active"]}
    for _ in range(30):
        stock, price, size = rng.randrange(3), rng.randrange(5), rng.choice("SML")
        mask = catalogue.build_filter_mask(
            where=[f"stock>={stock}", f"price<{price}", f"size!={size}"]
        )
        assert set(ids[mask]) == {
            row["item_id"]
            for row in rows
            if row["stock"] >= stock and row["price"] < price and row["size"] != size
            if row["active"]
        }


def test_shopify_genres_come_from_category_and_type_or_else_tags(write_file):
    genres = read_catalogue(write_file(SHOPIFY)).genres
    assert genres[:3] == [["Aprons"], ["Home", "Kitchen", "Jugs"], ["gift", "cotton"]]


def test_a_blank_cell_of_a_variant_is_not_that_of_another(write_file):
    recommender = Recommender(write_file(SHOPIFY), scorer="chance")
    assert list_titles(recommender, "Variant Compare At Price>0") == ["Linen Apron"]
    assert list_titles(recommender, "Variant Compare At Price>0", "Option1 Value=Large") == []


def test_variant_keys_are_skus_or_else_option_values(write_file):
    shared_sku = SHOPIFY.replace("AP-L", "AP-S")
    cells = read_catalogue(write_file(shared_sku)).table["variants"]
    keys = [list(json.loads(cell)) for cell in cells[:3]]
    assert keys == [["AP-S", "AP-S / Large"], ["0071"], ["Red", "Blue"]]
    assert read_catalogue(write_file(SHOPIFY)).resolve_id("Red") is None


def test_edits_to_a_shopify_export_lose_and_add_no_variant(write_file):
    lines = [f"{line},checked" for line in SHOPIFY.replace("apron,L", "APRON,L").splitlines()]
    catalogue = read_catalogue(write_file("\n".join(lines)))
    assert list(json.loads(catalogue.table["variants"][0])) == ["AP-S", "AP-L"]


def test_woocommerce_escapes_are_undone_and_variations_resolve(write_file):
    catalogue = read_catalogue(write_file(WOOCOMMERCE))
    assert catalogue.table["item_id"].tolist() == ["20", "30", "40", "50", "60"]
    assert catalogue.genres[1] == ["Pots, Pans", "Kitchen"]
    assert catalogue.table["description"][:2].tolist() == ["Washed.", "Glazed. Tall."]
    names = ["AP", "23", "22.0", "Linen Apron - Small"]
    assert [catalogue.resolve_item(name) for name in names] == [0] * 4


def test_variations_without_their_parent_form_a_group(write_file):
    lines = [line for line in WOOCOMMERCE.splitlines() if line.startswith(("ID", "21", "23", "30"))]
    assert read_catalogue(write_file("\n".join(lines))).groups.tolist() == [0, 0, 1]


def test_a_magento_variant_may_have_two_parents(write_file):
    second = 'SET,,configurable,,Apron Set,1,Catalog,,0,"sku=AP-L,size=Large"\n'
    recommender = Recommender(write_file(MAGENTO + second), scorer="chance")
    assert list_titles(recommender, "qty>3") == ["Apron Set", "Linen Apron"]
    assert list_titles(recommender, "genres=Aprons") == ["Linen Apron"]


def test_a_parent_is_in_the_group_that_its_id_names():
    table = {"id": [1, 2, 3, 4, 5], "title": list("ABCDE"), "parent_id": [0, 1, 1, 0, 0]}
    assert read_catalogue(table).groups.tolist() == [0, 0, 0, 1, 2]


def test_a_google_merchant_feed(write_file):
    rows = [
        "id|title|availability|price|item_group_id|product_type|google_product_category|brand",
        "a1|Apron S|out_of_stock|18.00 EUR|a|Home > Pots, Pans|594|Mora",
        "a2|Apron L|in_stock|22.50 EUR|a|Home > Pots, Pans|594|Mora",
        "a3|Apron XL|in stock|24.00 EUR|a|Home > Pots, Pans|594|Mora",
        "j|Clay Jug|in stock|12.00 EUR|||Home > Jugs|Tove",
        "m|Oven Mitt|preorder|9.00 EUR|||594|Mora",
    ]
    path = write_file("\n".join(rows).replace("|", "\t"), "feed.tsv")
    assert read_catalogue(path).genres[2:] == [["Home", "Pots, Pans"], ["Home", "Jugs"], []]
    recommender = Recommender(path, scorer="chance")
    apron, *other_titles = list_titles(recommender)  # A list has one item of the group `a`.
    assert apron in ("Apron L", "Apron XL")
    assert other_titles == ["Clay Jug", "Oven Mitt"]
    assert list_titles(recommender, "availability=in stock", "price<23") == ["Apron L", "Clay Jug"]


GORSE_ITEMS = [
    {"ItemId": "jug", "IsHidden": False, "Categories": ["pots"], "Comment": "Clay Jug"},
    {"ItemId": "mitt", "IsHidden": False, "Categories": None, "Comment": ""},
    {"ItemId": "tray", "IsHidden": True, "Categories": ["trays"], "Comment": "Oak Tray"},
]
GORSE_FIELDS = {"Timestamp": "0001-01-01T00:00:00Z", "Labels": {"tags": ["a"], "embedding": [0.5]}}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "\n".join(json.dumps(item | GORSE_FIELDS) for item in GORSE_ITEMS),
            ["Clay Jug", "mitt"],
        ),
        (
            "item_id,is_hidden,categories,time_stamp,labels,description\n"
            "jug,false,pots,2020-01-01 01:01:01.000000001 +0000 UTC,a|b,Clay Jug\n"
            "mitt,false,,0001-01-01 00:00:00 +0000 UTC,null,\n"
            "tray,true,,2020-01-01 01:01:01 +0000 UTC,,Oak Tray\n",
            ["Clay Jug", "mitt"],
        ),
        (
            "Product ID;Active (0/1);Name *;Categories (x,y,z...)\n1;1;Jug;pots,new\n2;0;Tray;\n",
            ["Jug"],
        ),
        (
            "Product ID;Name;Reference;Category;Price (tax excl.);Status\n"
            "1;Jug;J;pots;12;1\n2;Tray;T;trays;30;0\n",
            ["Jug"],
        ),
    ],
    ids=["gorse_jsonl", "gorse_csv", "prestashop_import", "prestashop_export"],
)
def test_other_platforms_withhold_products(write_file, text, expected):
    recommender = Recommender(write_file(text, "items.txt"), scorer="chance")
    assert list_titles(recommender) == expected
    assert recommender.recommend(genre="pots")["title"].tolist() == expected[:1]


@pytest.mark.parametrize(
    "columns",
    [
        {"published": [1999, 0, -1]},
        {"published": [0, 0, 0]},
        {"published": [1999, 0, 2], "type": ["book"] * 3, "name": list("ABC")},
        {"published": ["2020-01-01", "", "2021-03-04"]},
        {"status": ["draft", "archived", "Released"]},
        {"status": [0, 1, 2], "visibility": ["hidden", "none", "x"]},
        {"active": ["1990-2000", "no", "1"]},
        {"handle": ["oak", "oak", "ash"], "status": ["draft"] * 3, "on_sale": [False] * 3},
    ],
)
def test_columns_that_only_share_a_name_withhold_nothing(columns):
    assert read_catalogue({"sku": list("abc"), "title": list("ABC")} | columns).on_sale.all()


def test_for_sale_names_the_status_column_or_turns_it_off(write_file):
    table = {"id": [1, 2, 3], "title": list("ABC"), "listed": ["yes", "no", ""]}
    assert read_catalogue(table, {"for_sale": "listed"}).on_sale.tolist() == [True, False, True]
    assert read_catalogue(write_file(SHOPIFY), {"for_sale": ""}).on_sale.all()


def test_a_catalogue_may_have_its_own_variants_column():
    table = {"item_id": ["a", "a", "b"], "title": ["A", "A", "B"], "variants": [2, 2, 1]}
    catalogue = read_catalogue(table | {"size": ["S", "M", ""]})
    assert catalogue.build_filter_mask(where=["variants>1", "size=M"]).tolist() == [True, False]
    released_table = read_catalogue(["A", "B"]).table.assign(variants=[2, 1])
    assert Catalogue(released_table).build_filter_mask(where=["variants>1"]).tolist() == [
        True,
        False,
    ]


def test_a_full_column_is_chosen_over_one_with_blanks():
    table = {"id": [1, 2, 3], "title": list("ABC"), "isbn": ["978-1", "", "978-3"]}
    catalogue = read_catalogue(table | {"genres": [""] * 3, "tags": ["x", "y", ""]})
    assert catalogue.table["item_id"].tolist() == ["1", "2", "3"]
    assert (catalogue.resolve_id("978-3"), catalogue.genres) == (2, [["x"], ["y"], []])
    assert read_catalogue(table, {"item_id": "isbn"}).table["item_id"].tolist() == [
        "978-1",
        "978-3",
    ]


def test_a_handle_that_repeats_on_untitled_rows_is_the_id():
    table = {"handle": ["a", "a", "b"], "title": ["A", "", "B"], "sku": ["a1", "a2", "b1"]}
    catalogue = read_catalogue(table)
    assert (catalogue.table["item_id"].tolist(), catalogue.resolve_id("a2")) == (["a", "b"], 0)


def test_both_id_resolvers_agree():
    table = {"item_id": ["7", "8.0", "9.5"], "title": list("ABC"), "sku": ["9.5", "12", "x"]}
    catalogue = read_catalogue(table)
    expected = {"7": 0, "7.0": 0, " 7 ": 0, "8.0": 1, "8": -1, "12.0": 1, "9.5": 2, "x": 2, "": -1}
    positions = catalogue.resolve_ids(pd.Series(list(expected), dtype="str"))
    assert positions.tolist() == list(expected.values())
    assert list(map(catalogue.resolve_id, expected)) == [
        None if position < 0 else position for position in expected.values()
    ]


def test_a_header_without_rows_is_refused_unless_allowed(write_file):
    path = write_file("sku,name,stock\n")
    with pytest.raises(InputError, match="has no rows"):
        read_catalogue(path)
    assert len(read_catalogue(path, allow_empty=True)) == 0
    with pytest.raises(InputError, match="no title column"):
        read_catalogue(write_file("sku,stock\n"), allow_empty=True)
