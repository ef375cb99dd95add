"""A first page that no one like takes over, and that no cart item fills with its other colours.

The first `PAGE_LENGTH` items are the best of a fixed window that exceed neither limit. All other
items follow in their order, so no list depends on `k`.
"""

from collections.abc import Sequence

import numpy as np

from dayzero.data.arrays import Bools, Ints
from dayzero.data.catalogue import Catalogue
from dayzero.postprocess.base import ListSource, RankedItems
from dayzero.postprocess.reordering import PAGE_LENGTH, reorder_lists, truncate_lists

# These were chosen on day zero, on development users of the shops in benchmarks/lists.py.
_WINDOW_LENGTH, _MAX_ITEMS_PER_LIKE, _MAX_VARIANTS_PER_ITEM = 50, 7, 2
# These bound the work. The latest items count.
_MAX_LIKE_COUNT, _MAX_CART_SIZE = 8, 30


def cover_interests(
    source: ListSource, catalogue: Catalogue, likes: Sequence[Ints], carts: Sequence[Ints], k: int
) -> RankedItems:
    """Return lists whose first page keeps to both limits, as far as the window allows.

    Args:
        source: The lists to reorder.
        catalogue: The items, whose titles are compared.
        likes: Each user's likes. An item counts for the one with the most similar title.
        carts: Each user's items whose colour and size variants are limited.
        k: The length of the result.
    """
    lists = source(max(k, _WINDOW_LENGTH))
    rows = np.flatnonzero(lists.rank <= _WINDOW_LENGTH)
    cells = lists.user[rows], lists.rank[rows] - 1
    items = np.zeros((len(likes), _WINDOW_LENGTH), np.int64)
    is_allowed = np.zeros(items.shape, bool)
    items[cells], is_allowed[cells] = lists.item[rows], True
    users, cart_items = _stack_latest(carts, 1, _MAX_CART_SIZE)
    if len(users):
        item_keys, cart_keys = map(catalogue.title_stems.get_keys, (items[users], cart_items))
        matches = item_keys[:, None] == cart_keys[:, :, None]
        is_allowed[users] &= ~_find_excess(matches, _MAX_VARIANTS_PER_ITEM)
    users, liked_items = _stack_latest(likes, 2, _MAX_LIKE_COUNT)
    if len(users):
        is_allowed[users] = _limit_likes(catalogue, liked_items, items[users], is_allowed[users])
    if is_allowed[:, :PAGE_LENGTH].all():
        return truncate_lists(lists, k)
    sort_keys = np.ones(len(lists.item), np.int8)
    sort_keys[rows] = ~(is_allowed & (is_allowed.cumsum(axis=1) <= PAGE_LENGTH))[cells]
    return reorder_lists(lists, sort_keys, k)


def count_items_of_top_like(catalogue: Catalogue, likes: Sequence[Ints], items: Ints) -> Ints:
    """Return, for each user, the most items of their list that count for one like.

    Args:
        catalogue: The items, whose titles are compared.
        likes: Each user's likes. With fewer than two, the whole list counts.
        items: [users, k], the lists, padded with -1.
    """
    is_listed = items >= 0
    counts = is_listed.sum(axis=1)
    users, liked_items = _stack_latest(likes, 2, _MAX_LIKE_COUNT)
    if len(users):
        matches = _match_nearest(catalogue, liked_items, items[users]) & is_listed[users, None]
        counts[users] = matches.sum(axis=2).max(axis=1)
    return np.asarray(counts)


def _stack_latest(item_lists: Sequence[Ints], min_count: int, max_count: int) -> tuple[Ints, Ints]:
    """Return the users with `min_count` items, and their latest ones, padded with the last."""
    users = [user for user, items in enumerate(item_lists) if len(items) >= min_count]
    if not users:
        return np.arange(0), np.arange(0)
    if len(users) == 1:
        return np.array(users), item_lists[users[0]][None, -max_count:]
    latest = [item_lists[user][-max_count:] for user in users]
    counts = np.array(list(map(len, latest)))[:, None]
    columns = np.minimum(np.arange(counts.max()), counts - 1)
    return np.array(users), np.concatenate(latest)[counts.cumsum(axis=0) - counts + columns]


def _find_excess(matches: Bools, limit: int) -> Bools:
    """Return [users, items]: the `matches` [users, sources, items] past a source's `limit`."""
    return np.asarray((matches & (matches.cumsum(axis=2) > limit)).any(axis=1))


def _match_nearest(catalogue: Catalogue, likes: Ints, items: Ints) -> Bools:
    """Return [users, likes, items], which marks each item's like with the most similar title."""
    nearest = catalogue.title_trigrams.compute_cosines(likes, items).argmax(axis=1)
    return np.asarray(nearest[:, None] == np.arange(likes.shape[1])[:, None])


def _limit_likes(catalogue: Catalogue, likes: Ints, items: Ints, is_allowed: Bools) -> Bools:
    """Return `is_allowed` without the `items` that exceed the limit of their nearest of `likes`."""
    # Most first pages keep to the limit, and the rest of their windows is then never read.
    columns = np.argsort(~is_allowed, axis=1, kind="stable")[:, :PAGE_LENGTH]
    page = np.arange(len(items))[:, None], columns
    matches = _match_nearest(catalogue, likes, items[page]) & is_allowed[page][:, None]
    users = np.flatnonzero(matches.sum(axis=2).max(axis=1) > _MAX_ITEMS_PER_LIKE)
    if len(users):
        matches = _match_nearest(catalogue, likes[users], items[users]) & is_allowed[users, None]
        is_allowed[users] &= ~_find_excess(matches, _MAX_ITEMS_PER_LIKE)
    return is_allowed
