"""From the rules of a request to catalogue positions."""

import numpy as np

from dayzero.data.catalogue import Catalogue
from dayzero.engine.query import RankingRules
from dayzero.engine.request import RecommendationRequest
from dayzero.engine.rules import ListRules
from dayzero.errors import InputError
from dayzero.postprocess.caps import Cap
from dayzero.retrieval.conditions import ConditionMatcher

_MIN_FACTOR = 1e-300  # stands for 0, and has a finite logarithm


def check_pins(request: RecommendationRequest, catalogue: Catalogue, notes: list[str]) -> None:
    """Check that `catalogue` has each pinned item of `request`.

    An unknown one is an error, but that of a scenario, which may outlive it, only adds to `notes`.
    """
    for pin in request.rules.pin:
        if catalogue.resolve_id(pin.item_id) is None:
            message = f"pin: The item {pin.item_id!r} is not in the catalogue."
            if not any(pin in scenario.pin for scenario in request.applied_scenarios.values()):
                raise InputError(message)
            notes.append(message)


def resolve_rules(
    rules: ListRules, catalogue: Catalogue, matcher: ConditionMatcher
) -> RankingRules | None:
    """Return `rules` for `catalogue`, or None if they have no effect. An unknown pin is left out.

    A boost applies only if `matcher` can apply all of its conditions.
    """
    if not (rules.pin or rules.boost or rules.max_per):
        return None
    ranks_by_item: dict[int, int] = {}
    for pin in rules.pin:
        if (item := catalogue.resolve_id(pin.item_id)) is not None:
            ranks_by_item.setdefault(item, pin.rank)
    log_factors = np.zeros(len(catalogue) if rules.boost else 0)
    for boost in rules.boost:
        is_match = matcher.match_products(boost.where)
        if all(map(matcher.is_applicable, boost.where)):
            log_factors += is_match * np.log(max(boost.factor, _MIN_FACTOR))
    caps = [
        Cap(catalogue.get_column_values(name).index, limit) for name, limit in rules.max_per.items()
    ]
    is_boosted = bool(log_factors.any())
    if not (ranks_by_item or is_boosted or caps):
        return None
    pinned_items, pin_ranks = np.array([[*ranks_by_item], [*ranks_by_item.values()]], np.intp)
    return RankingRules(pinned_items, pin_ranks, log_factors if is_boosted else None, caps)
