"""Items at fixed ranks."""

import numpy as np

from dayzero.data.arrays import Bools, Ints
from dayzero.postprocess.base import ListSource, RankedItems


def insert_pins(
    source: ListSource, items: Ints, ranks: Ints, eligible: Bools, k: int
) -> RankedItems:
    """Return the lists of `source` with each eligible one of `items` inserted at its rank.

    A pin whose rank is taken gets the next one that no pin has, and one beyond the end of a list
    follows its last item. A pinned item gets the score of the next item that is not pinned.

    Args:
        source: Lists without `items`.
        items: The pinned items, in order of precedence.
        ranks: The rank of each, from 1.
        eligible: [users, items], the items that pass the filters.
        k: The length of the result.
    """
    lists, parts = source(k), list[RankedItems]()
    starts = np.searchsorted(lists.user, np.arange(len(eligible) + 1))
    for user, is_active in enumerate(eligible[:, items]):
        span = slice(starts[user], starts[user + 1])
        user_items, scores = lists.item[span], lists.score[span]
        free_ranks = _resolve_conflicts(ranks[is_active].tolist())
        order = np.argsort(free_ranks)
        indices = np.minimum(free_ranks[order] - 1 - np.arange(len(order)), len(scores))
        pin_scores = scores.take(indices, mode="clip") if len(scores) else 0.0
        user_items = np.insert(user_items, indices, items[is_active][order])[:k]
        count = len(user_items)
        scores = np.insert(scores, indices, pin_scores)[:k]
        parts.append(RankedItems(np.full(count, user), np.arange(1, count + 1), user_items, scores))
    return RankedItems(*map(np.concatenate, zip(*parts, strict=True)))


def _resolve_conflicts(ranks: list[int]) -> Ints:
    reserved, assigned = set(ranks), dict[int, None]()
    for rank in ranks:
        if rank in assigned:
            while rank in reserved or rank in assigned:
                rank += 1
        assigned[rank] = None
    return np.array(list(assigned), np.intp)
