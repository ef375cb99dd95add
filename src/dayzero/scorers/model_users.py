"""Which users a cached model learned from, so that deleting one deletes only those models.

Unrelated data sets share user ids such as `7`, so a user is recognised with one of their items.
"""

from collections.abc import Collection, Iterable
from contextlib import suppress

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dayzero.data.catalogue import Catalogue
from dayzero.data.ratings import Ratings
from dayzero.storage import cache

_ARRAY_NAME = "user_item_hashes"


def describe_users(ratings: Ratings, catalogue: Catalogue) -> cache.Arrays:
    """Return the array that marks a cache entry as learned from `ratings` of `catalogue`."""
    users, first_entries = np.unique(ratings.users, return_index=True)
    user_ids = (ratings.user_ids[user] for user in users.tolist())
    item_ids = catalogue.table["item_id"].iloc[ratings.items[first_entries]].tolist()
    return {_ARRAY_NAME: _hash_pairs(zip(user_ids, item_ids, strict=True))}


def delete_models(user_id: str, item_ids: Collection[str]) -> None:
    """Delete the cached models that learned from `user_id`, whose events name `item_ids`."""
    if not item_ids:
        return
    hashes = _hash_pairs((user_id, item_id) for item_id in item_ids)
    for path in cache.list_entries("models"):
        arrays = cache.read_entry(path, _ARRAY_NAME)
        if arrays and np.isin(arrays[_ARRAY_NAME], hashes).any():
            with suppress(OSError):  # The cache may be read-only.
                path.unlink()


def _hash_pairs(pairs: Iterable[tuple[str, str]]) -> NDArray[np.uint64]:
    texts = np.array([f"{user_id}\n{item_id}" for user_id, item_id in pairs], object)
    return pd.util.hash_array(texts, categorize=False)
