"""Team-draft interleaving of two lists (Radlinski, Kurup and Joachims, 2008)."""

import random
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple


class DraftPick(NamedTuple):
    """An item of an interleaved list.

    Args:
        team: The list that it comes from, 0 or 1.
        position: Its index in that list.
        earns_credit: False if both teams would have picked it next, so that it tells them apart
            no better than a coin, or if the other team had nothing left to pick.
    """

    team: int
    position: int
    earns_credit: bool


def draft_items(lists: Sequence[Sequence[Hashable]], seed: int | str) -> Iterator[DraftPick]:
    """Yield the interleaving of two `lists`, in which no key occurs twice.

    In each round a coin decides who picks first, and each team takes its best remaining item. The
    coins depend only on `seed`, and the first k picks only on the first k keys of each list. To
    keep one item of each group, pass the groups as keys.
    """
    generator, used, positions = random.Random(seed), set[Hashable](), [0, 0]
    order: list[int] = []
    while True:
        for team, keys in enumerate(lists):
            while positions[team] < len(keys) and keys[positions[team]] in used:
                positions[team] += 1
        remaining = [team for team in (0, 1) if positions[team] < len(lists[team])]
        if not remaining:
            return
        if not order:
            is_shared = len({lists[team][positions[team]] for team in remaining}) == 1
            # An item that both want next is listed outside the rounds, and costs neither a turn.
            order = [remaining[0]] if is_shared else generator.sample(remaining, 2)
            earns_credit = not is_shared
        team = order.pop()
        used.add(lists[team][positions[team]])
        yield DraftPick(team, positions[team], earns_credit)
