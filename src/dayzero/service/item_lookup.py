"""Finding the owner's items by their text, and returning their cells."""

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from dayzero.data.arrays import Ints
from dayzero.data.catalogue import Catalogue
from dayzero.data.normalisation import fold_text
from dayzero.recommending.inputs import InputData
from dayzero.service.store.cells import extract_cells


def find_items(catalogue: Catalogue, text: str) -> Ints:
    """Return the positions in `catalogue` whose id or title has every word of `text`, by id.

    The item that `text` identifies comes first, also if `text` is a variant's SKU.
    """
    texts = _build_search_texts(catalogue) if text.strip() else _sort_ids(catalogue)
    for word in fold_text(text, " ").split() or text.split():
        texts = texts[texts.str.contains(word, regex=False)]
    items: Ints = texts.index.to_numpy()
    exact = catalogue.resolve_id(text)
    return items if exact is None else np.append(exact, items[items != exact])


@lru_cache(maxsize=1)
def _sort_ids(catalogue: Catalogue) -> pd.Series[str]:
    return catalogue.table["item_id"].reset_index(drop=True).sort_values()


@lru_cache(maxsize=1)
def _build_search_texts(catalogue: Catalogue) -> pd.Series[str]:
    ids = _sort_ids(catalogue)
    texts = ids + " " + catalogue.table["title"].to_numpy()[ids.index]
    return texts.map(lambda text: fold_text(text, " ")).astype("str")


def describe_items(data: InputData, items: Ints) -> list[dict[str, Any]]:
    """Return the filled cells of `items` in `data`, and whether each can be recommended."""
    rows = extract_cells(data.catalogue.select_items(items)).values() if len(items) else ()
    return [
        cells | {"recommendable": is_available}
        for cells, is_available in zip(rows, data.available[items].tolist(), strict=True)
    ]
