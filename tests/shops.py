"""Synthetic logs that each hold one learnable pattern, and an index that needs no model."""

import numpy as np
import pandas as pd
from samples import build_catalogue, build_ratings
from scipy.sparse import csr_array

from dayzero.encoders.item_index import ItemIndex
from dayzero.scorers.base import Training
from dayzero.scorers.registry import build_scorer

ITEM_COUNT = 200
CATALOGUE = build_catalogue([f"Item {n}" for n in range(ITEM_COUNT)])
CATEGORIES = np.arange(ITEM_COUNT) % 10


def build_log(rows):
    table = pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp"][: len(rows[0])])
    return table.assign(
        user_id=table["user_id"].map("u{}".format), item_id=table["item_id"].map("{:04}".format)
    )


def build_walk_log(user_count=150, length=12):
    """Each user ascends the catalogue from a random item, in steps of one or two."""
    rng = np.random.default_rng(0)
    paths = (
        rng.integers(ITEM_COUNT, size=(user_count, 1))
        + rng.integers(1, 3, (user_count, length)).cumsum(1)
    ) % ITEM_COUNT
    return build_log([(u, item, t) for u, path in enumerate(paths) for t, item in enumerate(path)])


def build_category_log(user_count=200, items=range(ITEM_COUNT)):
    """Each user likes 70% of one category. There are no timestamps."""
    rng = np.random.default_rng(0)
    return build_log(
        [
            (u, i)
            for u in range(user_count)
            for i in items
            if CATEGORIES[i] == u % 10 and rng.random() < 0.7
        ]
    )


def build_basket_log(user_count=150):
    """Baskets of the items 4n, 4n + 1 and 4n + 2. At the end, 12 users also buy item 3."""
    rng, rows = np.random.default_rng(0), []
    for user in range(user_count):
        for first in 4 * rng.permutation(ITEM_COUNT // 4)[:5]:
            timestamp = rng.integers(10**6)
            rows += [(user, first + n, timestamp) for n in range(3)]
        if user < 12:
            rows.append((user, 3, 10**6 + user))
    return build_log(rows)


def build_index(categories=CATEGORIES):
    """Return an index that encodes only each item's category."""
    rows = np.eye(10, dtype=np.float32)[categories]
    priors = {"typicality": np.zeros(len(rows), np.float32)}
    weights = {"language_model": (3.1, 6), "focus": (10, 3), "dislikes": (-5, -5)}
    return ItemIndex(
        *(rows, {"language_model": 10}, csr_array(rows), {"tags": 10}, priors, None, None),
        head_weights=weights | {"tags": (1.5, 0.25), "era": (1.4, -0.45)},
        similarity_weights={"language_model": 13.1, "tags": 1.5},
    )


def fit_model(log, name="auto", index=None, catalogue=CATALOGUE, **settings):
    return build_scorer(name, settings).fit(
        Training(catalogue, build_ratings(log, catalogue), index)
    )


def list_top_items(scores, history, k):
    return [item for item in np.argsort(-scores).tolist() if item not in history.items][:k]
