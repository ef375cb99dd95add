"""Two linear heads over named features, and how they make one score.

There are two questions, and no one sum answers both. The retrieval head asks: of the whole
catalogue, what will this user see and like? Popularity counts for much there. The preference head
asks: of some items that they do see, which will they like best? There it counts for nothing.
Retrieval chooses and orders a user's first items, and preference orders the rest, such as given
candidates. With r and p the two sums, and r* the r of the user's last retrieved item:

    score = max(r − r*, 0) + (p + RETRIEVAL_WEIGHT · r) / TAIL_SCALE
"""

from collections.abc import Sequence

import numpy as np

from dayzero.data.arrays import Bools, Floats
from dayzero.data.ratings import History

# These were chosen on development users of MovieLens 1M.
_RETRIEVED_COUNT = 25  # items that the retrieval head orders
_RETRIEVAL_WEIGHT = 0.1  # of retrieval in the order of the rest
_TAIL_SCALE = 6  # keeps the second term too small to reorder the retrieved items much


def blend_heads(
    retrieval: Floats,
    preference: Floats,
    histories: Sequence[History],
    eligible: Bools | None = None,
) -> Floats:
    """Return the combined scores, as [users, items].

    Args:
        retrieval: [users, items], the retrieval head.
        preference: [users, items], the preference head.
        histories: Each user's history, whose items do not count towards r*.
        eligible: [users, items], the only items that count towards r*. The default is all.
    """
    unseen = retrieval.copy()
    if eligible is not None:
        unseen = np.where(eligible, unseen, unseen.min(axis=1, keepdims=True))
    for row, history in zip(unseen, histories, strict=True):
        row[history.items] = row.min()
    count = min(_RETRIEVED_COUNT, retrieval.shape[1])
    threshold = np.partition(unseen, -count, axis=1)[:, [-count]]
    tail = (preference + _RETRIEVAL_WEIGHT * retrieval) / _TAIL_SCALE
    return np.asarray(np.maximum(retrieval - threshold, 0) + tail, float)
