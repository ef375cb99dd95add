"""What the default list steps change, with 95% intervals, on the test half of each set's users.

    python benchmarks/lists.py DATA [interests] [carts] [series] [sales] [--development]

`Before` is the scorer's own order, which a request gets if it names every item as a candidate. The
language model is off, as are groups on day zero. A shop has its `MAX_ITEM_COUNT` most used items.
"""

import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from study_metrics import format_mean_with_interval
from visits import split_log

from dayzero import Recommender
from dayzero.data.arrays import Floats, hash_texts, mix_hashes
from dayzero.data.sales_columns import find_sales_column
from dayzero.data.title_stems import build_title_stem

SHOPS = ("online-retail", "hm-fashion", "amazon-toys", "amazon-office")
MAX_ITEM_COUNT, MAX_USER_COUNT, MAX_CART_COUNT, LIKE_COUNT, K = 3000, 2500, 500, 3, 10
DISCOUNTS = 1 / np.log2(2 + np.arange(K))
OPTIONS: dict[str, Any] = {"model": "none", "columns": {"group": "", "popularity": ""}}
GOODREADS_VOLUME = re.compile(r"\(([^()#]+?),? #(\d+(?:\.\d+)?)[^()]*\)$")

type Rows = Iterator[dict[str, object]]


def read_table(path: Path) -> pd.DataFrame:
    """Return the table at `path`, with ids as text."""
    table = pd.read_csv(path, dtype=dict.fromkeys(("item_id", "book_id", "user_id"), str))
    return table.rename(columns={"book_id": "item_id"})


def read_shop(data_directory: Path, name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the items and the log of the set `name` in `data_directory`."""
    directory = data_directory / "catalogues" / name
    items, log = (read_table(directory / f"{table}.csv.gz") for table in ("items", "ratings"))
    if name != "online-retail":  # Its other benchmarks use all of its 3,659 items.
        top_ids = log["item_id"].value_counts().sort_index().nlargest(MAX_ITEM_COUNT).index
        items, log = (table[table["item_id"].isin(top_ids)] for table in (items, log))
    return items, log


def sample_item_lists(log: pd.DataFrame, test: bool, max_count: int) -> pd.Series:
    """Return the shuffled items in `log` of up to `max_count` users, the test ones if `test`."""
    log = log.drop_duplicates(["user_id", "item_id"]).sample(frac=1, random_state=0)
    lists = log.groupby("user_id")["item_id"].agg(list)
    is_test = mix_hashes(hash_texts(lists.index), 0) < 2**63
    return lists[(is_test == test) & (lists.map(len) >= LIKE_COUNT + 2)][:max_count]


def recommend_from_likes(recommender: Recommender, lists: pd.Series, **options: Any) -> pd.Series:
    """Return the list of `recommender` under `options` for the first items of each of `lists`."""
    histories = lists.str[:LIKE_COUNT].explode().reset_index()
    result = recommender.recommend(histories=histories, **options)
    return result.groupby("user_id")["item_id"].agg(list)[lists.index]


def compute_ndcg(results: pd.Series, lists: pd.Series) -> Floats:
    """Return the nDCG of each of `results` against the later items of each of `lists`."""
    return np.array(
        [
            DISCOUNTS[np.isin(result, targets)].sum() / DISCOUNTS[: len(targets)].sum()
            for result, targets in zip(results, lists.str[LIKE_COUNT:], strict=True)
        ]
    )


def compare_ndcg(before: Floats, after: Floats) -> dict[str, object]:
    """Return the cells for the nDCG `before` and `after`, and for its relative change."""
    return {
        "nDCG before": format_mean_with_interval(before),
        "nDCG after": format_mean_with_interval(after),
        "Change, %": format_mean_with_interval(100 * (after - before) / before.mean()),
    }


def measure_interests(data_directory: Path, test: bool) -> Rows:
    """Yield, for each shop, how many day-zero lists one of three likes takes over."""
    for name in SHOPS:
        items, log = read_shop(data_directory, name)
        recommender, ids = Recommender(items, **OPTIONS), pd.Index(items["item_id"])
        vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5))
        vectors = vectorizer.fit_transform(items["title"])
        cosines = (vectors @ vectors.T).toarray()
        lists, row, ndcg = sample_item_lists(log, test, MAX_USER_COUNT), {}, []
        likes = ids.get_indexer(lists.str[:LIKE_COUNT].explode()).reshape(-1, LIKE_COUNT, 1)
        for label, candidates in (("before", ids.tolist()), ("after", None)):
            results = recommend_from_likes(recommender, lists, candidates=candidates)
            listed = ids.get_indexer(results.explode()).reshape(-1, 1, K)
            nearest = cosines[likes, listed].argmax(axis=1)
            counts = (nearest[:, None] == np.arange(LIKE_COUNT)[:, None]).sum(axis=2).max(axis=1)
            row[f"Taken over {label}"] = format_mean_with_interval(1.0 * (counts >= K - 1))
            ndcg.append(compute_ndcg(results, lists))
            first = ids.get_indexer(recommender.recommend(candidates=candidates)["item_id"])
            is_repeat = np.tril(cosines[np.ix_(first, first)] > 0.3, -1).any(axis=1)
            row[f"Near-duplicates {label}"] = int(is_repeat.sum())
        yield {"Set": name, "Users": len(lists), **dict(sorted(row.items())), **compare_ndcg(*ndcg)}


def measure_carts(data_directory: Path, test: bool) -> Rows:
    """Yield how often an item of a three-item cart comes in four other colours.

    `online-retail` has the protocol of visits.py. `hm-fashion` has no baskets, so its carts are
    three of a user's purchases, on day zero.
    """
    for name in SHOPS[:2]:
        items, log = read_shop(data_directory, name)
        options: list[dict[str, Any]]
        if name == "online-retail":
            earlier, visits = split_log(log if test else split_log(log)[0])
            recommender = Recommender(items, earlier, kind="products", model="none")
            visits = [visit for visit in visits if visit.targets - visit.purchases]
            baskets = pd.Series([[*x.items, *(x.targets - x.purchases)] for x in visits])
            options = [{"user": visit.user_id} for visit in visits]
        else:
            recommender = Recommender(items, **OPTIONS)
            baskets = sample_item_lists(log, test, MAX_CART_COUNT)
            options = [{"scenario": "cart"}] * len(baskets)
        stems = dict(zip(items["item_id"], map(build_title_stem, items["title"]), strict=True))
        row, ndcg = {}, []
        for label, candidates in (("before", items[["item_id"]]), ("after", None)):
            results, counts = [], []
            for cart, cart_options in zip(baskets.str[:LIKE_COUNT], options, strict=True):
                references = [f"id:{item_id}" for item_id in cart]
                result = recommender.recommend(references, candidates=candidates, **cart_options)
                results.append(result["item_id"].tolist())
                listed_stems = list(map(stems.get, results[-1]))
                counts.append(max(listed_stems.count(stems[item_id]) for item_id in cart))
            row[f"Four colours {label}"] = format_mean_with_interval(1.0 * (np.array(counts) >= 4))
            ndcg.append(compute_ndcg(pd.Series(results), baskets))
        yield {"Set": name, "Carts": len(baskets), **row, **compare_ndcg(*ndcg)}


def read_books(data_directory: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the books of goodbooks in `data_directory`, and their likes."""
    books, log = (
        read_table(data_directory / f"goodbooks/{n}.csv.gz") for n in ("books", "ratings")
    )
    return books, log[log["rating"] >= 4]


def measure_series(data_directory: Path, test: bool) -> Rows:
    """Yield what follows volumes 1 and 2 on goodbooks, and the nDCG on randomly hidden likes."""
    books, log = read_books(data_directory)
    books[["name", "number"]] = books["title"].str.extract(GOODREADS_VOLUME)
    recommender = Recommender(books.drop(columns=["name", "number"]), **OPTIONS)
    singles = books[books["title"].str.contains(r"#\d+\)$")].drop_duplicates(["name", "number"])
    ids = singles.pivot(index="name", columns="number", values="item_id")
    ids = ids[["1", "2", "3", "4"]].dropna()
    histories = ids[["1", "2"]].stack().rename("item_id").rename_axis(["user_id", "number"])
    lists, ndcg = sample_item_lists(log, test, MAX_USER_COUNT), []
    row: dict[str, object] = {"Series": len(ids)}
    for label, candidates in (("before", books["item_id"].tolist()), ("after", None)):
        result = recommender.recommend(histories=histories.reset_index(), candidates=candidates)
        result = result.merge(books[["item_id", "name", "number"]])
        result = result[result["name"] == result["user_id"]].sort_values("rank")
        leaders = result.drop_duplicates("user_id")
        row[f"3 leads {label}"] = int(leaders["number"].eq("3").sum())
        is_later = result["number"].astype(float) > 3
        row[f"Has a later one {label}"] = result[is_later]["user_id"].nunique()
        results = recommend_from_likes(recommender, lists, candidates=candidates)
        ndcg.append(compute_ndcg(results, lists))
    yield row | compare_ndcg(*ndcg)


def measure_sales(data_directory: Path, test: bool) -> Rows:
    """Yield the column that is suggested for goodbooks, and what following the advice gains."""
    books, log = read_books(data_directory)
    name, lists = find_sales_column(books), sample_item_lists(log, test, MAX_USER_COUNT)
    ndcg = []
    for column in ("", name):
        recommender = Recommender(books, model="none", columns={"popularity": str(column)})
        ndcg.append(compute_ndcg(recommend_from_likes(recommender, lists), lists))
    yield {"Suggested": name, **compare_ndcg(*ndcg)}


MEASUREMENTS: dict[str, Callable[[Path, bool], Rows]] = {
    "interests": measure_interests,
    "carts": measure_carts,
    "series": measure_series,
    "sales": measure_sales,
}

if __name__ == "__main__":
    for measurement in [name for name in MEASUREMENTS if name in sys.argv] or MEASUREMENTS:
        rows = MEASUREMENTS[measurement](Path(sys.argv[1]), "--development" not in sys.argv)
        print(pd.DataFrame(rows).to_string(index=False), end="\n\n")
