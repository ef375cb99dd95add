"""Which liked items raised an item's score, measured by scoring again without each of them."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from dayzero.data.arrays import Bools, Ints
from dayzero.data.catalogue import Catalogue
from dayzero.data.ratings import History
from dayzero.errors import InputError
from dayzero.postprocess.base import RankedItems
from dayzero.runtime.progress import iterate_with_progress
from dayzero.scorers.base import Model

_MAX_REASON_COUNT = 3
_BLOCK_SIZE = 64
# These bound the work, whatever the history's length: the likes that are ablated, how many of those
# are the latest, and the other entries that stay in the history.
_MAX_ABLATION_COUNT, _LATEST_LIKE_COUNT, _MAX_CONTEXT_LENGTH = 128, 16, 1000


def explain_lists(
    model: Model, catalogue: Catalogue, lists: RankedItems, histories: Sequence[History]
) -> list[str]:
    """Return the titles in `catalogue` of the likes in `histories` behind each item of `lists`.

    `model` is the one that ranked them.
    """
    user_items = np.split(lists.item, np.searchsorted(lists.user, np.arange(1, len(histories))))
    users = zip(iterate_with_progress("Explaining", "users", histories), user_items, strict=True)
    return [
        "; ".join(catalogue.titles[like] for like in likes)
        for history, items in users
        for likes in (
            find_influential_likes(model, len(catalogue), history, items) if len(items) else ()
        )
    ]


def find_influential_likes(
    model: Model, item_count: int, history: History, items: Ints
) -> list[Ints]:
    """Return, for each of `items`, the likes whose removal lowers its score most.

    Args:
        model: The model that scored `items`.
        item_count: The size of the catalogue.
        history: The user's history.
        items: The items to explain.
    """
    is_ablated = _select_likes(model, history, items)
    is_context = is_ablated.copy()
    is_context[:: -(1 + len(is_context) // _MAX_CONTEXT_LENGTH)] = True
    history, ablated = history.only(is_context), np.flatnonzero(is_ablated[is_context])
    indices, removals = np.arange(len(history.items)), [-1, *ablated]
    eligible = np.zeros((_BLOCK_SIZE, item_count), dtype=bool)
    eligible[:, items] = True
    parts = []
    for start in range(0, len(removals), _BLOCK_SIZE):
        block = [history.only(indices != index) for index in removals[start : start + _BLOCK_SIZE]]
        if model.scores_depend_on_eligible:  # `eligible` is no filter here.
            parts.append(model.score(block)[:, items])
        else:
            parts.append(model.shortlist(block, eligible[: len(block)], len(items))[:, items])
    scores = np.concatenate(parts)
    drops = (scores[0] - scores[1:]).T  # [items, ablated]
    orders = np.argsort(-drops, axis=1, kind="stable")[:, :_MAX_REASON_COUNT]
    likes = history.items[ablated]
    return [likes[order[drop[order] > 1e-9]] for order, drop in zip(orders, drops, strict=True)]


def _select_likes(model: Model, history: History, items: Ints) -> Bools:
    """Return a mask of every like, or in a long history of the latest and the most similar."""
    liked = np.flatnonzero(history.opinions > 0)[::-1]
    priorities = np.arange(len(liked))  # lowest first
    if len(liked) > _MAX_ABLATION_COUNT:
        with suppress(InputError):  # Without a similarity, the latest are selected.
            for block in np.array_split(items, 1 + len(items) // _BLOCK_SIZE):
                nearest = np.argsort(-model.similarity(block)[:, history.items[liked]], axis=1)
                ranks = np.tile(np.arange(_MAX_ABLATION_COUNT), len(block))
                np.minimum.at(priorities, nearest[:, :_MAX_ABLATION_COUNT].ravel(), ranks)
        priorities[:_LATEST_LIKE_COUNT] = -1
    is_selected = np.zeros(len(history.items), bool)
    is_selected[liked[np.argsort(priorities, kind="stable")[:_MAX_ABLATION_COUNT]]] = True
    return is_selected
