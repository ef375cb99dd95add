"""What a restart and `dayzero sync` take from the files, and what they refuse."""

import json
import os
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from replicas import sync_files
from services import wait_until

from dayzero.errors import InputError
from dayzero.service.training.fitting import wrap_saved_model

FIXTURES = Path(__file__).parents[1] / "fixtures"
PRODUCTS = pd.DataFrame(
    {
        "item_id": [f"p{number}" for number in range(20)],
        "title": [f"Flower Pot {number}" for number in range(20)],
        "price": range(20),
        "stock": 10,
    }
)
ORDERS = pd.DataFrame(
    [(f"u{number}", f"p{number}", "paid", "2024-03-01") for number in range(10)],
    columns=["user_id", "item_id", "event", "timestamp"],
)
VARIANTS = """Handle,Title,Option1 Value,Variant SKU,Variant Inventory Qty,Variant Price
scarf,Wool Scarf,Red,SC-R,{},{}
scarf,,Blue,SC-B,{},{}
mitten,Mitten,Default Title,MI,3,9
"""


def write_csv(table, name):
    table.to_csv(name, index=False)
    return name


@pytest.fixture
def shop(open_replica):
    replica = open_replica("s.db", write_csv(PRODUCTS, "p.csv"), write_csv(ORDERS, "o.csv"))
    replica.replica.put_items([{"item_id": "p1", "stock": 0}])
    replica.replica.delete_item("p2")
    return replica


@pytest.mark.parametrize(
    "changes",
    [
        {"price": PRODUCTS["price"] + 1},
        {"colour": "red"},
        {"stock": [2.5, *[10] * 19]},
        {"stock": ["call us", *[10] * 19]},
    ],
    ids=["prices", "new column", "to floats", "to text"],
)
def test_only_the_cells_that_changed_in_the_file_are_taken(shop, changes):
    table = PRODUCTS.assign(**changes)
    for table_version in (table, PRODUCTS, table):
        sync_files("s.db", write_csv(table_version, "p.csv"), force=True)
        shop.poll()
        items = shop.get_items("price", "stock")
        assert "p2" not in items
        assert (items["p1"][0], float(items["p1"][1])) == (table_version["price"][1], 0)
        assert float(items["p3"][1]) == 10


def test_a_new_namesake_does_not_revive_a_deleted_item(shop):
    shop.replica.put_items([{"item_id": "new", "title": "Flower Pot 2"}])
    assert {"new", "p2"} & shop.get_items().keys() == {"new"}


def test_the_cells_of_variants_are_merged_one_by_one(open_replica):
    def find_in_stock(price):
        conditions = ["Variant Inventory Qty>0", f"Variant Price={price}"]
        replica.poll()
        catalogue = replica.snapshot.data.catalogue
        return catalogue.table["item_id"][catalogue.build_filter_mask(where=conditions)].tolist()

    (path := Path("v.csv")).write_text(VARIANTS.format(5, 20, 5, 21))
    replica = open_replica("s.db", path)
    replica.replica.put_items([{"item_id": "SC-B", "Variant Inventory Qty": 0}])
    assert (find_in_stock(20), find_in_stock(21)) == (["scarf"], [])
    path.write_text(VARIANTS.format(4, 20, 5, 22))
    sync_files("s.db", path)
    assert (find_in_stock(20), find_in_stock(22)) == (["scarf"], [])
    path.write_text(VARIANTS.format(0, 20, 7, 22))
    sync_files("s.db", path)
    assert (find_in_stock(20), find_in_stock(22)) == ([], ["scarf"])


@pytest.mark.parametrize(
    ("table", "events"),
    [
        (ORDERS.assign(event=["refunded", "voided", *["paid"] * 8]), {}),
        (pd.concat([ORDERS, ORDERS[:2].assign(event=["view", "paid"])]), {}),
        (ORDERS.drop(columns="timestamp"), {}),
        (ORDERS, {"paid": 9}),
    ],
    ids=["statuses", "same date", "no dates", "weights"],
)
def test_the_events_equal_a_fresh_import_plus_those_from_http(shop, open_replica, table, events):
    event = {"user_id": "ann", "item_id": "p0", "event": "paid"}
    shop.add_events(event)
    sync_files("s.db", ratings=write_csv(table, "o.csv"), events=events)
    fresh = open_replica("fresh.db", "p.csv", "o.csv", events=events)
    fresh.add_events(event)
    columns = "user_id", "item_id", "event", "event_weight"
    assert shop.read_events(*columns) == fresh.read_events(*columns)


def test_an_order_that_came_over_http_and_in_the_export_counts_once(shop):
    shop.replica.put_items([{"item_id": "http-only", "title": "Trellis"}])
    shop.add_purchase("ann", "p5", timestamp="2024-03-02 10:00 -0500")
    later = [("ann", "p5", "paid", "2024-03-02T15:00Z"), ("ann", "http-only", "paid", "2024-03-03")]
    table = pd.concat([ORDERS, pd.DataFrame(later, columns=ORDERS.columns)])
    sync_files("s.db", "p.csv", write_csv(table, "o.csv"))
    events = shop.read_events("user_id", "item_id")
    assert [item_id for user_id, item_id in events if user_id == "ann"] == ["http-only", "p5"]


@pytest.mark.parametrize(
    ("products", "orders", "message"),
    [
        (PRODUCTS[:4], None, "lacks 16 of the 20 items"),
        (PRODUCTS[:0], None, "lacks 19 of the 20 items"),
        (PRODUCTS.drop(columns="stock"), None, "no values in the column 'stock'"),
        (PRODUCTS.assign(stock=None), None, "no values in the column 'stock'"),
        (PRODUCTS.assign(price=99), ORDERS[:5], "has 5 events, and the last import had 10"),
        (PRODUCTS.assign(title=PRODUCTS["title"][::-1].array), None, "another catalogue"),
    ],
)
def test_a_damaged_export_is_refused_unless_it_is_forced(shop, dayzero, products, orders, message):
    def read_state():
        shop.poll()
        return (
            shop.snapshot.data.catalogue.table.to_csv(),
            shop.get_items(),
            shop.read_events("user_id"),
        )

    before = read_state()
    arguments = ["sync", "--store", "s.db", "--catalogue", write_csv(products, "p.csv")]
    arguments += [] if orders is None else ["--ratings", write_csv(orders, "o.csv")]
    result = dayzero(*arguments)
    assert result.exit_code == 1
    assert message in result.stderr and "--force" in result.stderr
    assert read_state() == before
    assert dayzero(*arguments, "--force").exit_code == 0
    assert read_state() != before


def test_sync_creates_no_store(dayzero):
    result = dayzero("sync", "--store", "typo.db", "--catalogue", "films.csv")
    assert (result.exit_code, result.stderr) == (1, "Error: The store typo.db does not exist.\n")
    assert not Path("typo.db").exists()


def test_a_running_service_follows_a_sync_and_a_restart_does_not_undo_it(start, dayzero, address):
    arguments = (
        "--catalogue",
        write_csv(PRODUCTS, "p.csv"),
        "--ratings",
        write_csv(ORDERS, "o.csv"),
    )
    arguments += ("--scorer", "popularity", "--store", address)
    service = start(*arguments)
    write_csv(PRODUCTS.assign(price=range(100, 120)).rename(columns={"price": "Price"}), "p2.csv")
    write_csv(pd.concat([ORDERS[1:], ORDERS[1:].assign(item_id="p19")]), "o2.csv")
    result = dayzero("sync", "--store", address, "--catalogue", "p2.csv", "--ratings", "o2.csv")
    assert "Items: 0 new, 20 changed, 0 gone. Events: 9 new, 1 gone." in result.stderr
    wait_until(
        lambda: service.get_item_ids(k=1, where=["price>99"]) == ["p19"]
    )  # after a refit of its own
    assert "p0" in service.get_item_ids(user_id="u0", k=99)
    service.stop()
    service = start(*arguments)
    assert service.get_item_ids(k=1, where=["price>99"]) == ["p19"]
    service.stop()
    os.utime("p.csv")  # The same content, exported again, is the latest file.
    assert start(*arguments).get_item_ids(where=["price>99"]) == []


def test_put_alone_fills_a_service(start, tiny):
    service = start(
        "--catalogue", write_csv(PRODUCTS[:0], "p.csv"), "--model", tiny(), "--no-refit"
    )
    assert service.get_item_ids() == []
    first, *others = PRODUCTS.to_dict("records")
    assert service.request_ok("PUT", "/items", [first]) == {
        "stored": 1,
        "new_columns": ["price", "stock"],
    }
    assert service.get_item_ids() == ["p0"]
    assert service.request_ok("PUT", "/items", others) == {"stored": 19}
    assert service.request_ok("PUT", "/items", [{"item_id": "p1", "stok": 0}])["new_columns"] == [
        "stok"
    ]
    assert set(service.get_item_ids(items=["p0"], where=["price<3"])) == {"p1", "p2"}


@pytest.fixture
def store_v1(files):
    """A store of release 0.3 after PUTs of T3's stock and of H1, a DELETE of T4 and an erasure."""
    with zipfile.ZipFile(FIXTURES / "store-v1.zip") as archive:
        archive.extractall(files)


def test_a_store_of_format_1_gives_the_lists_that_it_gave(store_v1, start):
    service = start("--store", "shop.sqlite", "--no-refit")
    for exchange in json.loads(Path("lists.json").read_text()):
        response = service.request_ok("POST", "/recommend", exchange["request"])
        assert response["items"] == exchange["response"]["items"]


def test_a_store_of_format_1_keeps_its_http_changes_through_the_next_imports(
    store_v1, open_replica
):
    products, orders = pd.read_csv("products.csv"), pd.read_csv("orders.csv")
    write_csv(products.assign(price=50), "products.csv")
    write_csv(orders.assign(event=["refunded", *orders["event"][1:]]), "orders.csv")
    replica = open_replica("shop.sqlite", "products.csv", "orders.csv")
    items = replica.get_items("price", "stock")
    assert (items["T1"], items["T3"], items["H1"]) == ((50, 10), (50, 0), (8, None))
    assert "T4" not in items
    expected = [("ann", "T1", "refunded"), ("ann", "T2", "paid"), ("ann", "T5", "purchase")]
    events = replica.read_events("user_id", "item_id", "event")
    assert (events[:3], len(events)) == (expected, 8)
    assert replica.add_purchase("dee", "H1", event_id="order-1").repeated == 1
    sync_files("shop.sqlite", ratings=write_csv(orders[1:], "orders.csv"))
    assert replica.read_events("user_id", "item_id", "event") == events[1:]


def test_http_reads_times_and_ids_as_files_do(open_replica):
    times = [
        "20240314",
        "2024-03-14 10:00:00 -0500",
        "2024-03-14T10:00:00.123456Z",
        "2024-03-01 10:00 AM",
        1710374400,
        1710374400123456,
    ]
    items = write_csv(pd.DataFrame({"item_id": [7, 8], "title": ["Rake", "Hoe"]}), "p.csv")
    replica = open_replica("s.db", items)
    replica.add_events(*({"user_id": 5.0, "item_id": 7.0, "timestamp": time} for time in times))
    expected = [
        1710374400,
        1710428400,
        1710410400.123456,
        1709287200,
        1710374400,
        1710374400.123456,
    ]
    stored = replica.read_events("user_id", "item_id", "timestamp")
    assert stored == [("5", "7", pytest.approx(time, abs=1e-3)) for time in sorted(expected)]
    assert replica.add_purchase("#VALUE!", "7").ignored == 1
    with pytest.raises(InputError, match=r"Row 1: timestamp '03/04/2024' may have the day or"):
        replica.add_purchase("ann", "7", timestamp="03/04/2024")


def test_a_variant_id_stands_for_its_product_in_every_request(start):
    Path("v.csv").write_text(VARIANTS.format(5, 20, 5, 21))
    service = start("--catalogue", "v.csv", "--scorer", "tfidf")
    service.request_ok(
        "POST", "/events", [{"user_id": "ann", "item_id": "SC-B", "event": "purchase"}]
    )
    for body in ({"user_id": "ann"}, {"items": ["SC-B"]}, {"exclude": ["SC-R"]}):
        assert service.get_item_ids(**body) == ["mitten"]


def test_a_run_of_one_star_ratings_does_not_set_the_scale(open_replica):
    replica = open_replica("s.db", write_csv(PRODUCTS, "p.csv"))
    replica.add_events(*({"user_id": user, "item_id": "p0", "rating": 1} for user in range(60)))
    replica.refit()
    assert replica.add_events({"user_id": "ann", "item_id": "p1", "rating": 5}).stored == 1


def test_a_sku_follows_a_renamed_handle(open_replica):
    Path("p.csv").write_text(export := VARIANTS.format(4, 20, 5, 20))
    shop = open_replica("s.db", "p.csv")
    for stock, handle in enumerate(("wool-scarf", "scarf")):
        Path("p.csv").write_text(export.replace("scarf,", f"{handle},"))
        sync_files("s.db", "p.csv")
        shop.replica.put_items([{"item_id": "SC-R", "Variant Inventory Qty": stock}])
        shop.add_purchase(handle, "SC-B")
        assert shop.get_items("Variant Inventory Qty") == {handle: (stock,), "mitten": (3,)}
        assert shop.get_history(handle) == {handle}


def test_put_and_delete_follow_a_sku_to_another_product(open_replica):
    def sync_and_get_stock(export):
        Path("p.csv").write_text(export)
        sync_files("s.db", "p.csv", force=True)
        shop.poll()
        data = shop.snapshot.data
        variants = data.catalogue.variants
        rows = zip(variants.items, variants.get_column("Variant Inventory Qty"), strict=True)
        return sorted((data.catalogue.cells["item_id"][x], n) for x, n in rows if data.available[x])

    Path("p.csv").write_text(export := VARIANTS.format(4, 20, 5, 20))
    shop = open_replica("s.db", "p.csv")
    shop.replica.put_items([{"item_id": "SC-B", "Variant Inventory Qty": 0}])
    shop.replica.delete_item("MI")
    export = export.replace("scarf,", "shawl,").replace("mitten,", "glove,")
    assert sync_and_get_stock(export) == [("shawl", 0), ("shawl", 4)]
    export = export.replace("shawl,,Blue", "wrap,Wrap,Green,WR,7,20\nwrap,,Blue")
    assert sync_and_get_stock(export) == [("shawl", 4), ("wrap", 0), ("wrap", 7)]


def test_an_order_that_comes_over_http_after_the_export_counts_once(shop):
    order = ORDERS.iloc[0].to_dict() | {"event": "purchase", "event_id": "1"}
    events = shop.read_events("user_id", "item_id")
    for _ in range(2):
        assert shop.add_events(order) == (0, 1, 0)
        assert shop.read_events("user_id", "item_id") == events
        sync_files("s.db", ratings="o.csv")


def test_an_item_that_becomes_a_variant_is_merged_into_its_product(open_replica, address):
    export = "sku,attribute_set_code,product_type,name,qty,configurable_variations\n"
    export += "HAT,Default,simple,Hat,1,\nCAP-S,Default,simple,Cap,3,\n"
    Path("p.csv").write_text(export)
    shop = open_replica(address, "p.csv")
    shop.add_purchase("ann", "CAP-S")
    Path("p.csv").write_text(f'{export}CAP,Default,configurable,Cap,0,"sku=CAP-S,size=S"\n')
    sync_files(address, "p.csv")
    shop.poll()
    shop.poll()
    shop.replica.put_items([{"sku": "CAP-S", "qty": 0}])
    assert set(shop.get_items("qty")) == {"HAT", "CAP"}
    assert shop.snapshot.data.catalogue.variants.get_column("qty").tolist() == [0, 1]
    assert shop.get_history("ann") == {"CAP"}


def test_a_flag_that_changes_its_spelling_leaves_the_store_readable(open_replica):
    def write_flags(true, false):
        return write_csv(PRODUCTS.assign(gift=[true, false] * 10), "p.csv")

    shop = open_replica("s.db", write_flags("yes", "no"))
    shop.replica.put_items([{"item_id": "p0", "gift": False}])
    for words in ((1, 0), ("yes", "no")):
        sync_files("s.db", write_flags(*words))
        shop.replica.synchronize()
    for replica in (shop, open_replica("s.db")):
        flags = replica.get_items("gift")
        assert [flags[f"p{number}"] for number in range(3)] == [(False,), (False,), (True,)]


@pytest.mark.parametrize("change", ["a weight", "a new item"])
def test_a_restart_that_reads_untouched_files_differently_undoes_no_sync(open_replica, change):
    files = write_csv(PRODUCTS[:9], "p.csv"), write_csv(ORDERS, "o.csv")
    options = {"modified_at": {"catalogue": 1, "ratings": 1}}
    shop = open_replica("s.db", *files, **options)
    if change == "a weight":
        options["events"] = {"paid": 2}
    else:  # The first ratings file names it.
        shop.replica.put_items([{"item_id": "p9", "title": "Flower Pot 9"}])
    orders = pd.concat([ORDERS[:9], ORDERS[:1].assign(user_id="ann")])
    sync_files(
        "s.db", write_csv(PRODUCTS[:9].assign(stock=0), "p2.csv"), write_csv(orders, "o2.csv")
    )
    restarted = open_replica("s.db", *files, **options)
    assert restarted.get_items("stock")["p0"] == (0,)
    assert ("ann", 2 if change == "a weight" else 5) in restarted.read_events(
        "user_id", "event_weight"
    )
    touched = open_replica("s.db", *files, modified_at={"catalogue": 2, "ratings": 1})
    assert touched.get_items("stock")["p0"] == (10,)
    assert touched.get_history("ann") == {"p0"}


def test_sync_keeps_the_last_options_and_reads_ratings_of_items_from_put(shop, dayzero):
    orders = ORDERS.rename(columns={"user_id": "who"})
    arguments = "sync", "--store", "s.db", "--ratings", write_csv(orders, "o.csv")
    options = "--column", "user_id=who", "--event", "peek=2", "--liked-from", "3"
    assert dayzero(*arguments, *options).exit_code == 0
    shop.replica.put_items([{"item_id": "new", "title": "Trowel"}])
    orders.loc[10] = "u0", "new", "peek", "2024-03-02"
    write_csv(orders, "o.csv")
    assert dayzero(*arguments).exit_code == 0
    shop.poll()
    assert ("new", 2) in shop.read_events("item_id", "event_weight")
    assert shop.snapshot.data.ratings.get_history("u0").opinions.tolist() == [1, 0]


def test_weights_for_http_events_do_not_rule_out_a_file_with_no_event_column(open_replica, dayzero):
    shop = open_replica("s.db", write_csv(PRODUCTS, "p.csv"), events={"peek": 2})
    path = write_csv(ORDERS.drop(columns="event"), "o.csv")
    assert "give --column event=" in dayzero("sync", "--store", "s.db", "--ratings", path).stderr
    assert (
        dayzero("sync", "--store", "s.db", "--ratings", path, "--column", "event=").exit_code == 0
    )
    shop.poll()
    assert shop.add_purchase("u0", "p1", event="peek").stored == 1
    assert shop.get_history("u0") == {"p0", "p1"}


def test_a_saved_model_is_due_a_refit_if_a_sync_has_replaced_its_events(shop):
    def is_refit_due():
        snapshot = wrap_saved_model(shop.store, data, fitted, "saved")
        return snapshot.training.is_invalidated(shop.store.read_offsets())

    data, fitted = shop.snapshot.data, shop.snapshot.fitted
    assert not is_refit_due()
    sync_files("s.db", ratings=write_csv(ORDERS.assign(item_id="p19"), "o2.csv"))
    assert is_refit_due()
