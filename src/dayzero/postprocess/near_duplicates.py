"""For a user with no likes, pages on which no two titles are nearly the same.

Each page takes the best remaining items of a fixed window that resemble none before them on that
page, and ends early if there is none. The items after the window keep their order.
"""

from weakref import WeakKeyDictionary

import numpy as np

from dayzero.data.arrays import Bools, Ints
from dayzero.data.catalogue import Catalogue
from dayzero.postprocess.base import ListSource, RankedItems
from dayzero.postprocess.reordering import PAGE_LENGTH, reorder_lists

_WINDOW_LENGTH = 150
# Set by hand. `Star T-light Holder` and `Vintage Glass T-light Holder` have a cosine of about 0.5.
_MAX_COSINE = 0.4
# Users with no likes share their window, unless their filters differ.
_pages_by_window = WeakKeyDictionary[Catalogue, dict[bytes, Ints]]()
_CACHE_SIZE = 256


def separate_near_duplicates(
    source: ListSource, catalogue: Catalogue, is_selected: Bools, k: int
) -> RankedItems:
    """Return lists in which near-duplicates are on different pages.

    Args:
        source: The lists to reorder.
        catalogue: The items, whose titles are compared.
        is_selected: [users], those whose lists are reordered.
        k: The length of the result.
    """
    lists = source(max(k, _WINDOW_LENGTH))
    offsets = np.searchsorted(lists.user, np.arange(len(is_selected) + 1))
    sort_keys = lists.rank.copy()
    for user in np.flatnonzero(is_selected & (np.diff(offsets) > 0)):
        window = slice(offsets[user], min(offsets[user] + _WINDOW_LENGTH, offsets[user + 1]))
        sort_keys[window] = _get_pages(catalogue, lists.item[window])
    return reorder_lists(lists, sort_keys, k)


def _get_pages(catalogue: Catalogue, items: Ints) -> Ints:
    cache, key = _pages_by_window.setdefault(catalogue, {}), items.astype(np.int64).tobytes()
    if (pages := cache.get(key)) is None:
        if len(cache) >= _CACHE_SIZE:
            cache.clear()
        stems = catalogue.title_stems.get_keys(items)
        is_similar = catalogue.title_trigrams.compute_pairwise_cosines(items) > _MAX_COSINE
        pages = cache[key] = _assign_pages(is_similar | (stems[:, None] == stems))
    return pages


def _assign_pages(is_duplicate: Bools) -> Ints:
    """Return each item's page from 0, given `is_duplicate` as [items, items]."""
    pages, page = np.full(len(is_duplicate), -1), 0
    while (is_candidate := pages < 0).any():
        for _ in range(PAGE_LENGTH):
            if not is_candidate[best := is_candidate.argmax()]:
                break
            is_candidate &= ~is_duplicate[best]
            pages[best] = page
        page += 1
    return pages
