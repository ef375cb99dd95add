"""Changes to the products and variants of a fitted recommender."""

import random

import pandas as pd
import pytest
from product_exports import EXPORTS, list_titles

from dayzero import InputError, Recommender
from dayzero.readers.schemas.catalogues import build_empty_catalogue, read_catalogue
from dayzero.readers.schemas.item_changes import read_item_changes


@pytest.fixture
def write_export(tmp_path):
    def write(layout):
        (tmp_path / "products.csv").write_text(EXPORTS[layout][0], encoding="utf-8")
        return tmp_path / "products.csv"

    return write


def apply_changes(catalogue, rows):
    return catalogue.upsert_items(read_item_changes(rows, catalogue).rows)[0]


def list_variant_cells(catalogue, names):
    variants = catalogue.variants
    table = pd.DataFrame({name: variants.get_column(name) for name in ["item_id", *names]})
    return table.sort_values("item_id", kind="stable").astype("str").fillna("").to_numpy().tolist()


@pytest.mark.parametrize("layout", EXPORTS)
def test_a_sku_changes_its_variant_and_a_product_id_changes_all(write_export, layout):
    _, stock, price, size = EXPORTS[layout]
    shop = Recommender(write_export(layout), scorer="chance")
    apron = shop.recommend(where=f"{size}=Large")["item_id"][0]
    shop.add_items([{"item_id": "AP-L", stock: 0}, {"item_id": "0071", stock: 0}])
    assert list_titles(shop, f"{stock}>0") == []
    shop.add_items([{"item_id": "AP-S", stock: 3, price: 17.25, "shelf": "top"}])
    assert list_titles(shop, f"{stock}>0", f"{price}=17.25", "shelf=top") == ["Linen Apron"]
    assert list_titles(shop, f"{stock}>0", f"{size}=Large") == []
    assert list_titles(shop, "shelf=top", f"{size}=Large") == []
    shop.add_items([{"item_id": apron, stock: 0}])
    assert list_titles(shop, f"{stock}>0") == []
    assert list_titles(shop) == ["Clay Jug", "Linen Apron", "Oven Mitt"]
    with pytest.raises(InputError, match="comes twice"):
        shop.add_items([{"item_id": "AP-L", stock: 1}, {"item_id": "AP-L", stock: 2}])
    with pytest.raises(InputError, match="comes twice"):
        shop.add_items([{"item_id": apron, stock: 1}, {"item_id": apron, stock: 2}])


@pytest.mark.parametrize("layout", EXPORTS)
def test_adding_an_export_equals_reading_it(write_export, layout):
    expected = read_catalogue(path := write_export(layout))
    names = [name for name in expected.table if name not in ("variants", "other_titles")]
    for before, source in [
        (build_empty_catalogue(), path),
        (expected, path),
        (build_empty_catalogue(), expected.table),
        (expected, expected.table),
    ]:
        changed = apply_changes(before, source)
        assert set(changed.table) == set(expected.table)
        assert list_variant_cells(changed, names) == list_variant_cells(expected, names)
        assert changed.on_sale.sum() == 3


@pytest.mark.parametrize(
    ("layout", "row"),
    [
        ("shopify", {"Handle": "apron", "Variant SKU": "AP-X"}),
        ("shopify_current", {"URL handle": "apron", "SKU": "AP-X"}),
        ("woocommerce", {"ID": 24, "SKU": "AP-X", "Name": "Linen Apron - Wide", "Parent": "AP"}),
        ("generic", {"item_id": "apron", "sku": "AP-X"}),
    ],
)
def test_a_row_adds_a_variant(write_export, layout, row):
    _, stock, price, size = EXPORTS[layout]
    shop = Recommender(write_export(layout), scorer="chance")
    shop.add_items([row | {size: "Wide", stock: 8, price: 5}])
    assert list_titles(shop, f"{size}=Wide", f"{stock}=8") == ["Linen Apron"]
    assert list_titles(shop, f"{size}=Small", f"{stock}=0") == ["Linen Apron"]
    shop.remove_items("AP-X")
    assert list_titles(shop) == ["Clay Jug", "Oven Mitt"]


def test_option_values_select_a_variant_without_a_sku(write_export):
    shop = Recommender(write_export("shopify"), scorer="chance")
    shop.add_items([{"Handle": "mitt", "Option1 Value": "Blue", "Variant Inventory Qty": 9}])
    assert list_titles(shop, "Variant Inventory Qty=9", "Option1 Value=Blue") == ["Oven Mitt"]
    assert list_titles(shop, "Variant Inventory Qty=9", "Option1 Value=Red") == []


@pytest.mark.parametrize(
    ("layout", "product", "column", "on", "off"),
    [
        ("shopify", "tray", "Status", "active", "draft"),
        ("shopify_current", "TR-1", "Status", "Active", "archived"),
        ("woocommerce", "50", "Published", 1, -1),
        ("magento", "TR-1", "product_online", 1, 2),
        ("generic", "tray", "active", True, False),
    ],
)
def test_a_changed_status_takes_effect(write_export, layout, product, column, on, off):
    shop = Recommender(write_export(layout), scorer="chance")
    shop.add_items([{"item_id": product, column: on}])
    assert "Oak Tray" in list_titles(shop)
    shop.add_items([{"item_id": product, column: off}])
    assert "Oak Tray" not in list_titles(shop)


def test_a_parent_and_its_variations_have_their_own_status(write_export):
    shop = Recommender(write_export("woocommerce"), scorer="chance")
    shop.add_items([{"SKU": "AP", "Published": 0}, {"SKU": "MT-R", "Published": 0}])
    assert list_titles(shop) == ["Clay Jug"]
    shop.add_items([{"ID": 20, "Published": 1}])
    assert list_titles(shop) == ["Clay Jug", "Linen Apron"]
    assert list_titles(shop, "Attribute 1 value(s)=Tall") == []


def test_a_variant_name_does_not_rename_its_product_and_a_type_changes_its_genres(write_export):
    shop = Recommender(write_export("shopify"), scorer="chance")
    shop.add_items([{"sku": "AP-L", "title": "Linen Apron - Large"}])
    shop.add_items([{"Handle": "jug", "Type": "Vases"}])
    assert list_titles(shop, "genres=Vases", "genres=Kitchen") == ["Clay Jug"]
    assert list_titles(shop, "genres=Aprons") == ["Linen Apron"]


def test_random_changes_agree_with_a_dict_of_variants():
    rng = random.Random(0)
    model = {(f"p{p}", f"s{p}-{v}"): {"stock": v, "price": 1.5} for p in range(4) for v in range(3)}
    rows = [{"item_id": p, "title": p, "sku": sku, **cells} for (p, sku), cells in model.items()]
    catalogue = read_catalogue(rows)
    for _ in range(25):
        target = rng.choice(rng.choice(list(model)))
        name, value = rng.choice(["stock", "price", "rank"]), rng.choice(["", 0, 2, 2.5])
        if name not in catalogue.table and value == "":
            continue
        catalogue = apply_changes(catalogue, [{"item_id": target, name: value}])
        for key, cells in model.items():
            cells |= {name: value} if target in key else {}
        for column in {"stock", "price", name}:
            mask = catalogue.match_variants([f"{column}>=2"])
            expected = [(cells.get(column) or 0) >= 2 for cells in model.values()]
            assert mask.tolist() == expected


def test_a_new_item_does_not_revive_a_removed_namesake():
    shop = Recommender({"a": "Felt Cap", "b": "Rope Belt"}, scorer="chance")
    shop.remove_items("a")
    shop.add_items([{"item_id": "c", "title": "Felt Cap"}])
    assert shop.recommend(candidates=["a", "b"])["item_id"].tolist() == ["b"]
    shop.add_items([{"item_id": "a", "title": "Felt Cap"}])
    assert sorted(shop.recommend(candidates=["a", "b"])["item_id"]) == ["a", "b"]


def test_changes_name_their_products_and_new_columns(write_export):
    catalogue = read_catalogue(write_export("shopify"))
    rows = [{"id": "AP-L", "stok": 1, "variant price": 2}, {"id": "AP-S", "stok": 2}]
    changes = read_item_changes(rows, catalogue)
    assert (changes.item_ids, changes.new_columns) == (["apron"], ["stok"])


def test_another_name_for_a_role_keeps_changing_that_role():
    catalogue = read_catalogue({"a": "Felt Cap", "b": "Rope Belt"})
    for title in ("Wool Cap", "Tweed Cap"):
        catalogue = apply_changes(catalogue, [{"id": "a", "name": title}])
        assert catalogue.titles == [title, "Rope Belt"]


def test_a_new_item_may_have_the_sku_of_another_as_its_id():
    catalogue = read_catalogue({"id": [1], "title": ["Felt Cap"], "sku": [2]})
    changed = apply_changes(catalogue, [{"id": 2, "title": "Rope Belt", "sku": "B-1"}])
    assert changed.titles == ["Felt Cap", "Rope Belt"]
    assert [changed.resolve_id(text) for text in ("2", "B-1")] == [1, 1]
