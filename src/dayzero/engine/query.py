"""A request with its users resolved to histories, and its items to catalogue positions."""

from collections.abc import Sequence
from dataclasses import replace
from enum import IntFlag, auto
from typing import Self

from dayzero.data.arrays import Bools, Floats, Ints
from dayzero.data.ratings import History
from dayzero.postprocess.caps import Cap
from dayzero.storage.serialization import Serializable


class ListSteps(IntFlag):
    """The post-processing steps that need no rule. `engine.default_steps` selects them."""

    NONE = 0
    SERIES = auto()
    NEAR_DUPLICATES = auto()
    INTERESTS = auto()
    VARIANTS = auto()


class RankingRules(Serializable, type_id="ranking_rules"):
    """The owner's rules, which are the same for every user of a query."""

    pinned_items: Ints  # in order of precedence
    pin_ranks: Ints
    log_factors: Floats | None  # [items], of the boosts
    caps: list[Cap]


class RankingQuery(Serializable, type_id="query"):
    """The input of `rank`.

    Args:
        histories: One for each user.
        k: The length of each list.
        allowed: A mask of shape [items] or [users, items].
        candidates: The only items of each user.
        seen: Each user's items that may not come back. By default, those of their history.
        by_group: List one item of a group, and none of a group with a seen item.
        fame: The bias towards popular items, from -1 to 1.
        variety: The weight of diversification, from 0 to 1.
        similar: Rank by similarity to the liked items, and not by predicted preference.
        rules: The pins, boosts and caps.
        offset: The number of items to skip in each list. Ranks still count them.
        steps: The default steps to apply.
        consumed: Each user's items that count as read in a series. By default, their history's.
    """

    histories: Sequence[History]
    k: int
    allowed: Bools | None = None
    candidates: Sequence[Ints] | None = None
    seen: Sequence[Ints] | None = None
    by_group: bool = False
    fame: float = 0
    variety: float = 0
    similar: bool = False
    rules: RankingRules | None = None
    offset: int = 0
    steps: ListSteps = ListSteps.NONE
    consumed: Sequence[Ints] | None = None

    def select_users(self, users: slice) -> Self:
        """Return the query for the slice `users` of the histories."""
        allowed = self.allowed
        return replace(
            self,
            histories=self.histories[users],
            allowed=allowed[users] if allowed is not None and allowed.ndim > 1 else allowed,
            candidates=self.candidates and self.candidates[users],
            seen=self.seen and self.seen[users],
            consumed=self.consumed and self.consumed[users],
        )
