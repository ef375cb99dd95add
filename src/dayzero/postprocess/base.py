"""What a post-processing step takes and returns."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dayzero.data.arrays import Bools, Floats, Ints

RANK_OFFSET = 5  # flattens the first few ranks, where a rank stands for a likelihood
_GROWTH_FACTOR = 4


class RankedItems(NamedTuple):
    """Ranked items as flat arrays, sorted by the index of the user and then by rank, from 1."""

    user: Ints
    rank: Ints
    item: Ints
    score: Floats


# Returns each user's list of the given length, which is shorter only if no other item is eligible.
# A list is the start of every longer one, so that pages add up.
type ListSource = Callable[[int], RankedItems]


def iterate_longer_lists(
    source: ListSource, length: int, item_count: int
) -> Iterator[tuple[RankedItems, Bools]]:
    """Yield ever longer lists, with a mask of the last row of each list that may go on.

    Args:
        source: The lists.
        length: The first length.
        item_count: The size of the catalogue, at which the iteration ends.
    """
    while length < item_count:
        lists = source(length)
        yield lists, lists.rank == length
        length *= _GROWTH_FACTOR
    lists = source(item_count)
    yield lists, np.zeros(len(lists.rank), bool)


def split_by_user(lists: RankedItems) -> list[slice]:
    """Return the rows of each of `lists` that is not empty."""
    bounds = [*np.flatnonzero(lists.rank == 1).tolist(), len(lists.rank)]
    return [slice(start, stop) for start, stop in pairwise(bounds)]
