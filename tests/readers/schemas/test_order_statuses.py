"""Order exports of Shopify, WooCommerce and Magento."""

import pytest
from samples import build_catalogue

from dayzero import InputError
from dayzero.readers.schemas.interactions import read_ratings

SHOPIFY = {"paid": 5, "pending": 5, "authorized": 5, "partially_paid": 5, "partially_refunded": 5}
SHOPIFY |= {"refunded": -5, "voided": 0, "expired": 0}
WOOCOMMERCE = {"pending": 5, "processing": 5, "on-hold": 5, "completed": 5, "cancelled": -5}
WOOCOMMERCE |= {"refunded": -5, "failed": 0, "checkout-draft": 0}
MAGENTO = {"pending": 5, "pending_payment": 5, "processing": 5, "holded": 5, "complete": 5}
MAGENTO |= {"payment_review": 5, "closed": -5, "canceled": -5, "fraud": 0, "paypal_reversed": -5}


def read_orders(column, statuses, **options):
    rows = [{"customer": status, "sku": "f1", column: status} for status in statuses]
    return read_ratings(rows, build_catalogue(), **options).table


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        ("Financial Status", SHOPIFY),
        ("Order Status", WOOCOMMERCE),
        ("post_status", {f"wc-{status}": weight for status, weight in WOOCOMMERCE.items()}),
        ("Status", MAGENTO),
        ("Status", {"Complete": 5, "On Hold": 5, "Suspected Fraud": 0, "Closed": -5}),
    ],
)
def test_every_status_has_its_weight(column, expected):
    weights = read_orders(column, expected).set_index("user_id")["event_weight"].to_dict()
    assert weights == {status: weight for status, weight in expected.items() if weight}


def test_an_unknown_status_is_refused_until_it_has_a_weight():
    statuses = ["completed", "refunded", "closed"]
    with pytest.raises(InputError, match="--column event=status"):
        read_orders("status", statuses)
    log = read_orders("status", statuses, events={"closed": 5})
    assert log["event_weight"].tolist() == [5, 5, -5]


def test_every_line_of_a_cancelled_order_is_a_cancellation(tmp_path):
    (path := tmp_path / "orders.csv").write_text(
        "Name,Email,Financial Status,Created at,Lineitem sku,Cancelled at\n"
        "#1,ann,paid,2024-03-01 10:00:00 -0500,f1,2024-03-02 09:00:00 -0500\n"
        "#1,ann,,2024-03-01 10:00:00 -0500,f2,\n"
        "#2,ann,paid,2024-03-03 10:00:00 -0500,f3,\n"
        "#3,bob,voided,2024-03-03 10:00:00 -0500,f1,2024-03-04 09:00:00 -0500\n"
    )
    log = read_ratings(path, build_catalogue()).table
    assert log[["item_id", "event_weight"]].to_numpy().tolist() == [
        ["f1", -5],
        ["f2", -5],
        ["f3", 5],
    ]


def test_a_cancelled_row_of_a_log_without_events_is_left_out():
    rows = {"user": ["a", "a"], "item": ["f1", "f2"], "cancelled_at": ["2024-03-02", None]}
    assert read_ratings(rows, build_catalogue()).table["item_id"].tolist() == ["f2"]
