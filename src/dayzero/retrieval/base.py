"""The interface of a retriever."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from dayzero.data.arrays import Bools, Floats, Ints
from dayzero.data.ratings import History


class Candidates(NamedTuple):
    """Scored items as flat arrays, sorted by `rows`, the index of each one's history."""

    rows: Ints
    items: Ints
    scores: Floats


class Retriever(Protocol):
    """Selects candidates. An approximate retriever may miss some of the best, and no other may."""

    def retrieve(self, histories: Sequence[History], eligible: Bools, k: int) -> Candidates:
        """Return at least each user's `k` best eligible items, and all that tie with the last.

        Args:
            histories: One for each user.
            eligible: [users, items], the items that pass the filters.
            k: The number of items needed, at most the size of the catalogue.
        """
