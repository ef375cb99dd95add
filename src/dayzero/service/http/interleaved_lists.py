"""One list from two variants, which still obeys the pins and caps that both have."""

from collections.abc import Awaitable, Callable, Sequence
from itertools import islice

import numpy as np

from dayzero.data.arrays import Bools, Ints
from dayzero.data.catalogue import Catalogue
from dayzero.engine.query import RankingRules
from dayzero.engine.request import DEFAULT_K, RecommendationRequest
from dayzero.engine.response import Records
from dayzero.engine.rule_resolution import resolve_rules
from dayzero.engine.rules import ListRules
from dayzero.postprocess.base import RankedItems
from dayzero.postprocess.caps import apply_caps
from dayzero.postprocess.interleaving import draft_items
from dayzero.postprocess.pins import insert_pins
from dayzero.retrieval.conditions import ConditionMatcher
from dayzero.service.http.lists import resolve_request
from dayzero.service.http.schemas.lists import ListBody
from dayzero.service.replica import ServingState
from dayzero.service.store.impressions import NO_TEAM


async def interleave_lists(
    state: ServingState,
    bodies: Sequence[ListBody],
    compute_records: Callable[[ListBody], Awaitable[Records]],
    seed: int,
) -> tuple[Records, str]:
    """Return the page of the interleaved list, and the team that earns credit for each item.

    Args:
        state: The serving state.
        bodies: The request under each of the two variants. The first decides the page.
        compute_records: Returns the list for a body.
        seed: Decides the draft. With one seed, the pages equal one long list.
    """
    catalogue = state.snapshot.data.catalogue
    if not len(catalogue):
        return [], ""
    requests = [resolve_request(state, body) for body in bodies]
    offset, rules = requests[0].options.offset or 0, _resolve_shared_rules(catalogue, requests)
    length = end = offset + (requests[0].k or DEFAULT_K)
    while True:
        changes = {"k": length, "offset": 0}
        lists = [await compute_records(body.model_copy(update=changes)) for body in bodies]
        is_complete = max(map(len, lists)) < length
        picks = _merge_lists(catalogue, lists, rules, seed, end, None if is_complete else length)
        if is_complete or len(picks) == end:
            break
        length *= 2  # The caps rejected some picks.
    records = [record | {"rank": rank} for rank, (record, _) in enumerate(picks, start=1)]
    return records[offset:], "".join(team for _, team in picks[offset:])


def _resolve_shared_rules(
    catalogue: Catalogue, requests: Sequence[RecommendationRequest]
) -> RankingRules | None:
    first, second = (request.rules for request in requests)
    shared = ListRules.model_construct(
        pin=tuple(pin for pin in first.pin if pin in second.pin),
        max_per={
            name: max(limit, second.max_per[name])
            for name, limit in first.max_per.items()
            if name in second.max_per
        },
    )
    return resolve_rules(shared, catalogue, ConditionMatcher(catalogue, []))


def _merge_lists(
    catalogue: Catalogue,
    lists: Sequence[Records],
    rules: RankingRules | None,
    seed: int,
    k: int,
    length: int | None,
) -> list[tuple[dict[str, object], str]]:
    """Return up to `k` records with their teams. `lists` were cut at `length`, if that is set."""
    records = [{catalogue.by_id[record["item_id"]]: record for record in team} for team in lists]
    is_listed = np.zeros((1, len(catalogue)), bool)
    is_listed[0, [*records[0], *records[1]]] = True
    pinned = rules.pinned_items[is_listed[0, rules.pinned_items]].tolist() if rules else []
    picks = {item: ((records[1] | records[0])[item], NO_TEAM) for item in pinned}
    items = [[item for item in team if item not in picks] for team in records]
    groups, drafted = catalogue.groups, []
    keys = [team if groups is None else groups[team].tolist() for team in items]
    # Later picks could depend on the items after the cut.
    for pick in islice(draft_items(keys, seed), length and length - len(pinned)):
        drafted.append(item := items[pick.team][pick.position])
        picks[item] = records[pick.team][item], str(pick.team) if pick.earns_credit else NO_TEAM
    if rules:
        drafted = _apply_rules(np.array(drafted, np.intp), rules, groups, is_listed, k)
    return [picks[item] for item in drafted[:k]]


def _apply_rules(
    items: Ints, rules: RankingRules, groups: Ints | None, is_listed: Bools, k: int
) -> list[int]:
    def select_first(count: int) -> RankedItems:
        zeros = np.zeros(len(first := items[:count]), np.intp)
        return RankedItems(zeros, np.arange(1, len(first) + 1), first, zeros.astype(float))

    def select_capped(count: int) -> RankedItems:
        return apply_caps(select_first, rules.caps, groups, is_listed, rules.pinned_items, count)

    source = select_capped if rules.caps else select_first
    return list(
        insert_pins(source, rules.pinned_items, rules.pin_ranks, is_listed, k).item.tolist()
    )
