"""Logs whose items are inside objects and lists, as Segment, GA4 and shops' APIs write them."""

import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from samples import build_catalogue

from dayzero import InputError
from dayzero.readers.schemas.catalogues import read_catalogue
from dayzero.readers.schemas.interactions import read_candidates, read_ratings

SEGMENT = [
    {"userId": user, "anonymousId": "visitor", "event": event, "properties": properties}
    for user, event, properties in [
        ("ann", "Product Viewed", {"product_id": "f1", "name": "Hat", "rating": 4.5}),
        (None, "Product Added", {"product_id": "f2", "quantity": 2}),
        ("bob", "Order Completed", {"products": [{"product_id": "f1"}, {"product_id": "f3"}]}),
        *[("bob", "Signed In", {"method": "email"})] * 6,
    ]
]
GA4 = [
    {
        "event_name": name,
        "event_params": [{"key": "page_title", "value": {"string_value": "Shop"}}],
        "user_id": None,
        "user_pseudo_id": "17.4",
        "items": items,
    }
    for name, items in [
        ("purchase", [{"item_id": "f1", "quantity": 3}, {"item_id": "f2", "quantity": 1}]),
        *[("page_view", [])] * 4,
    ]
]
ORDERS = [
    {"id": 9, "customer": {"id": 7}, "line_items": [{"id": 1, "sku": "f2", "quantity": 4}]},
    {"id": 10, "customer": {"id": 8}, "line_items": [{"id": 2, "sku": "f3", "quantity": 1}]},
]


@pytest.fixture(params=["jsonl", "json", "parquet", "csv", "memory"])
def save_records(request, tmp_path):
    def save(records):
        path = tmp_path / f"log.{request.param}"
        if request.param == "memory":
            return records
        if request.param == "parquet":
            pyarrow.parquet.write_table(pa.Table.from_pylist(records), path)
        elif request.param == "csv":
            frame = pd.DataFrame(records)
            frame = frame.map(lambda v: json.dumps(v) if isinstance(v, dict | list) else v)
            frame.to_csv(path, index=False)
        else:
            lines = "\n".join(map(json.dumps, records))
            path.write_text(lines if request.param == "jsonl" else json.dumps(records))
        return path

    return save


def read_rows(source, names=None, columns=("user_id", "item_id", "count")):
    return read_ratings(source, build_catalogue(), names).table[list(columns)].to_numpy().tolist()


def test_segment_events_are_found_by_default(save_records):
    log = read_ratings(save_records(SEGMENT), build_catalogue()).table
    assert log[["user_id", "item_id", "event_weight", "count"]].to_numpy().tolist() == [
        ["ann", "f1", 1, 1],
        ["bob", "f1", 5, 1],
        ["bob", "f3", 5, 1],
        ["visitor", "f2", 3, 2],
    ]
    assert log["rating"].isna().all()


@pytest.mark.parametrize("names", [None, {"item_id": "items.item_id"}])
def test_each_entry_of_ga4s_items_is_an_event(save_records, names):
    assert read_rows(save_records(GA4), names) == [["17.4", "f1", 3], ["17.4", "f2", 1]]


def test_an_orders_own_id_is_not_its_item(save_records):
    assert read_rows(save_records(ORDERS)) == [["7", "f2", 4], ["8", "f3", 1]]


def test_any_nested_field_can_be_named(save_records):
    source = save_records([{"who": {"key": "ann"}, "what": {"all": [{"k": "f1"}, {"k": "f2"}]}}])
    names = {"user_id": "who.key", "item_id": "what.all.k"}
    assert read_rows(source, names, ["user_id", "item_id"]) == [["ann", "f1"], ["ann", "f2"]]
    with pytest.raises(InputError, match=r"no column 'what\.all\.j' for item_id"):
        read_rows(source, names | {"item_id": "what.all.j"})


def test_a_top_level_item_precedes_a_nested_one(save_records):
    source = save_records([{"user": "ann", "sku": "f1", "related": [{"item_id": "f2"}]}])
    assert read_rows(source, None, ["item_id"]) == [["f1"]]


def test_a_list_of_ids_is_a_row_for_each(save_records):
    candidates = read_candidates(
        save_records([{"user": "a", "items": ["f1", "f2"]}]), build_catalogue()
    )
    assert candidates["item"].tolist() == build_catalogue().get_positions(["f1", "f2"]).tolist()


def test_dotted_names_of_a_flat_table_are_found():
    frame = pd.json_normalize(SEGMENT[:2])[["anonymousId", "event", "properties.product_id"]]
    assert read_rows(frame, None, ["item_id"]) == [["f1"], ["f2"]]


def test_a_catalogue_keeps_one_row_for_each_record(save_records):
    tags = [{"label": "wool"}, {"label": "warm"}]
    source = save_records([{"id": "a", "text": {"en": "Cap"}, "facets": tags}])
    table = read_catalogue(source, {"title": "text.en", "genres": "facets.label"}).table
    assert table[["item_id", "title", "genres"]].to_numpy().tolist() == [["a", "Cap", "wool|warm"]]
