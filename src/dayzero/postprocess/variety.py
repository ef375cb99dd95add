"""Diversification by maximal marginal relevance."""

import numpy as np

from dayzero.data.arrays import enumerate_within_groups
from dayzero.postprocess.base import ListSource, RankedItems, split_by_user
from dayzero.scorers.base import Model

# Set by hand, so that a `variety` of 1 still gives a useful list.
_POOL_FACTOR, _RELEVANCE_DISCOUNT, _SIMILARITY_PENALTY = 10, 0.9, 2
_STEP = 10  # ranks that share a pool. So no choice depends on k, and pages add up.


def diversify(source: ListSource, model: Model, variety: float, k: int) -> RankedItems:
    """Return lists in which each item trades its score against its similarity to those above it.

    Args:
        source: The lists to select from, which are `_POOL_FACTOR` times as long.
        model: The model whose `similarity` is used.
        variety: The weight of the similarity, from 0 to 1.
        k: The length of the result.
    """
    pool, selected = source(_get_pool_size(k - 1)), list[int]()
    for span in split_by_user(pool):
        items, scores = pool.item[span], pool.score[span]
        first_scores = scores[: _get_pool_size(0)]
        normalised_scores = (scores - first_scores.min()) / (np.ptp(first_scores) or 1)
        relevance = (1 - _RELEVANCE_DISCOUNT * variety) * normalised_scores
        max_similarity = np.zeros(len(items))
        for index in range(min(k, len(items))):
            gains = relevance - _SIMILARITY_PENALTY * variety * max_similarity
            best = int(np.argmax(gains[: _get_pool_size(index)]))
            selected.append(span.start + best)
            max_similarity = np.maximum(max_similarity, model.similarity(items[[best]])[0, items])
            relevance[best] = -np.inf
    users = pool.user[selected]
    return RankedItems(
        users, enumerate_within_groups(users) + 1, pool.item[selected], pool.score[selected]
    )


def _get_pool_size(index: int) -> int:
    return _POOL_FACTOR * _STEP * (index // _STEP + 1)
