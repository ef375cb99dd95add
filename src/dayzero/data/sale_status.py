"""Which products and variants are on sale, as a pure function of the catalogue's cells."""

from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from dayzero.data import values
from dayzero.data.arrays import Bools
from dayzero.data.normalisation import normalise_name
from dayzero.data.platforms import Platform, detect_platform

OVERRIDE_COLUMN = "for_sale"  # Where it is filled, no other column is read.

_TRUE = frozenset({"1", *(word for word, truth in values.BOOLEAN_WORDS.items() if truth)})
_FALSE = frozenset({"0", *(word for word, truth in values.BOOLEAN_WORDS.items() if not truth)})
_UNPUBLISHED = _FALSE | {"-1", "2"}  # WooCommerce: 0 is private, -1 a draft, 2 pending review.

# The values that withhold a product, by normalised column name.
type Rules = dict[str, frozenset[str]]
_COMMON_RULES: Rules = {"ishidden": _TRUE, "active01": _FALSE}
_SHOPIFY_STATUS = frozenset({"draft", "archived", "unlisted"})
_PLATFORM_RULES: dict[Platform | None, Rules] = {
    Platform.SHOPIFY: {
        "status": _SHOPIFY_STATUS,
        "published": _FALSE,
        "publishedononlinestore": _FALSE,
    },
    Platform.WOOCOMMERCE: {
        "published": _UNPUBLISHED,
        "visibilityincatalog": frozenset({"hidden"}),
        "visibilityincatalogue": frozenset({"hidden"}),
    },
    Platform.MAGENTO: {
        "productonline": _FALSE | {"2"},
        "visibility": frozenset({"not visible individually"}),
    },
    Platform.PRESTASHOP: {"active": _FALSE, "status": _FALSE, "visibility": frozenset({"none"})},
}
# These names count in any table whose column holds nothing but flags.
_FLAG_COLUMNS = ("active", "isactive", "published", "ispublished")


def find_status_rules(table: pd.DataFrame) -> Rules:
    """Return the values that withhold a product, for each column of `table` that has any."""
    names = {normalise_name(str(name)): str(name) for name in table.columns}
    rules = _COMMON_RULES | _PLATFORM_RULES.get(detect_platform(names), {})
    if "handle" in names and table[names["handle"]].equals(table["item_id"]):
        rules.setdefault("status", _SHOPIFY_STATUS)
    for key in names.keys() & _FLAG_COLUMNS:
        flags = set(_normalise_cells(table[names[key]].drop_duplicates())) - {""}
        has_only_unknown_years = key == "published" and flags == {"0"} and key not in rules
        if flags <= _TRUE | _UNPUBLISHED and not has_only_unknown_years:
            rules.setdefault(key, _FALSE | {"-1"})
        elif key == "published" and any(flag[:4].isdecimal() and flag[3:] for flag in flags):
            rules.pop(key, None)  # It holds years or dates, whatever the platform.
    rules = {name: rules[key] for key, name in names.items() if key in rules}
    return rules | ({OVERRIDE_COLUMN: _FALSE} if OVERRIDE_COLUMN in table else {})


def build_sale_mask(rules: Rules, get_column: Callable[[str], pd.Series], row_count: int) -> Bools:
    """Return which rows no rule withholds.

    Args:
        rules: The result of `find_status_rules`.
        get_column: Returns a column of the products, or of their variants, by name.
        row_count: The length of those columns.
    """
    mask = np.ones(row_count, dtype=bool)
    for name, withheld in rules.items():
        mask &= ~_match_cells(get_column(name), withheld)
    if OVERRIDE_COLUMN in rules:
        mask |= _match_cells(get_column(OVERRIDE_COLUMN), _TRUE)
    return mask


def _match_cells(cells: pd.Series, expected: Iterable[str]) -> Bools:
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    return np.asarray(_normalise_cells(pd.Series(distinct)).isin(expected).to_numpy()[codes])


def _normalise_cells(cells: pd.Series) -> pd.Series[str]:
    return cells.astype("str").fillna("").str.lower().str.removesuffix(".0")
