"""Which attribute is suggested as the catalogue's popularity."""

import pandas as pd
import pytest

from dayzero.data.sales_columns import find_sales_column

COUNTS = [3, 120, 0, 41, 7, 2500]
DEMAND_NAMES = (
    "sales;Units Sold;total_sales;qtySold;unitssold;Sales (last 30 days);sales_2026;Global_Sales;"
    "order_count;orders_count;Number of orders;loans;Total checkouts;times_borrowed;downloads;"
    "download_count;play_count;review_count;num_reviews;ratings_count;rating_number;numVotes;"
    "reviews;views;Verkäufe;Anzahl Ausleihen;Nombre de ventes;Unidades vendidas;popularity;"
    "sales_to_date;sales_30d;sales_count;view_count"
)
OTHER_NAMES = (
    "price;Sale price;sales_price;price_sold;sales_tax;stock;units_in_stock;quantity;sales_rank;"
    "Rank by sales;bestseller_rank;sales_id;order_id;order_number;sort_order;sales_no;"
    "Download limit;max_downloads;back_orders;avg_reviews;review_score;rating;Sold individually?;"
    "sold_by;last_sold;days_since_sold;year;pages;wholesales;popularity_rank;displays"
)


@pytest.mark.parametrize("name", DEMAND_NAMES.split(";"))
def test_a_measure_of_demand_is_found(name):
    assert find_sales_column(pd.DataFrame({"price": COUNTS, name: COUNTS})) == name


@pytest.mark.parametrize("name", OTHER_NAMES.split(";"))
def test_another_number_is_not(name):
    assert find_sales_column(pd.DataFrame({name: COUNTS})) is None


@pytest.mark.parametrize(
    ("name", "cells", "is_found"),
    [
        ("sold", [True, False, True], False),
        ("sales", ["north", "south", "east"], False),
        ("sales", pd.to_datetime(["2026-01-01", "2026-02-01", "2026-03-01"]), False),
        ("sales", ["1,200", "", "15", "7"], True),
        ("sales", [4, None, 9, -1], True),
        ("ratings", [4.5, 3.0, 5.0], False),
        ("reviews", [4, 3, 5], False),
        ("popularity", [3, 1, 2, 5, 4], False),
        ("popularity", [0.3, 0.9, 0.5], True),
    ],
)
def test_the_values_must_suit_the_name(name, cells, is_found):
    assert (find_sales_column(pd.DataFrame({name: cells})) == name) == is_found


def test_sales_precede_views_and_a_total_precedes_its_parts():
    table = pd.DataFrame({"views": [900, 800, 700], "eu_sales": [1, 2, 3], "sales": [2, 5, 4]})
    assert find_sales_column(table) == "sales"
