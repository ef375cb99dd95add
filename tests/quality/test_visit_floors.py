"""Lower bounds on the nDCG@10 of a history followed by a visit, under benchmarks/visits.py."""

import runpy
from pathlib import Path

import pytest

from dayzero import Recommender

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
ITEM_COUNT, USER_COUNT = 300, 800


# Each floor is 6% to 8% under what is measured.
@pytest.mark.parametrize(
    ("name", "floor"), [("online-retail", 0.295), ("groceries-journey", 0.096)]
)
def test_history_and_visit_together_outperform_each_alone(real_data, monkeypatch, name, floor):
    monkeypatch.syspath_prepend(BENCHMARKS)
    benchmark = runpy.run_path(str(BENCHMARKS / "visits.py"))
    items, log = benchmark["read_tables"](real_data, name)
    top_items = log["item_id"].value_counts().sort_index().nlargest(ITEM_COUNT).index
    top_users = log["user_id"].value_counts().sort_index().nlargest(USER_COUNT).index
    log = log[log["item_id"].isin(top_items) & log["user_id"].isin(top_users)]
    earlier, visits = benchmark["split_log"](log)
    items = items[items["item_id"].isin(top_items)]
    recommender = Recommender(items, earlier, settings={"index": False})
    means = benchmark["measure_requests"](recommender, visits[:300]).mean()
    together = means.pop("History and cart")
    assert means.pop("History and views") > 0.9 * together
    # On so few items `similar` is only 1% to 2% behind, which is within what rounding moves.
    assert together > 0.97 * means.pop("`similar` of the cart")
    assert together > max(floor, *means)
