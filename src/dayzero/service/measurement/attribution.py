"""The rules that credit one user's clicks and purchases to lists. This module reads no store."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from dayzero.data.conditions import SECONDS_PER_DAY
from dayzero.data.event_logs import PLAIN_WEIGHT
from dayzero.data.event_types import KIND_BY_NAME
from dayzero.data.normalisation import normalise_name

ATTRIBUTION_DAYS = 7
ATTRIBUTION_SECONDS = ATTRIBUTION_DAYS * SECONDS_PER_DAY

type ActionKind = Literal["click", "purchase", "refund"]


class Action(NamedTuple):
    """An event that is measured."""

    kind: ActionKind
    item_id: str
    occurred_at: float  # -inf if it is unknown
    request_id: str | None = None
    value: float | None = None  # not negative
    quantity: float | None = None  # positive


class ShownItem(NamedTuple):
    """An item of a list."""

    item_id: str
    request_id: str
    shown_at: float
    scenario: str
    experiment_id: int | None = None
    team: int | None = None  # in an interleaved list, the index of the variant that earns credit


class Conversion(NamedTuple):
    """A click or a purchase, with the list that it is attributed to."""

    occurred_at: float
    source: ShownItem | None
    clicks: int
    purchases: int
    revenue: float  # less the refunds


def classify_event(
    name: str | None,
    weight: float | None,
    rating: float | None,
    count: float | None,
    value: float | None,
) -> ActionKind | None:
    """Return what an event counts as, or None if it is not measured.

    Args:
        name: Its type. With no type, rating or weight it is a purchase, as in an order file.
        weight: Its weight, which classifies a type that only `--event` defines.
        rating: Its rating.
        count: Its quantity. Below zero, a purchase is a refund.
        value: Its amount of money. Below zero, a purchase is a refund.
    """
    kind, is_reversal = KIND_BY_NAME.get(normalise_name(name or ""), (None, False))
    if kind is None:
        weight = PLAIN_WEIGHT if weight is None else weight
        if rating is not None or abs(weight) < PLAIN_WEIGHT:
            return None
        kind, is_reversal = "purchase", weight < 0
    if kind == "purchase":
        return "refund" if is_reversal or (count or 0) < 0 or (value or 0) < 0 else "purchase"
    return "click" if kind in ("view", "play") else None


def attribute_actions(
    actions: Iterable[Action],
    shown_items: Iterable[ShownItem],
    until: float = math.inf,
) -> list[Conversion]:
    """Return one user's clicks and purchases. The order of the arguments' elements has no effect.

    An action belongs to the list that it names, if that list held its item. Otherwise it belongs
    to the latest list that held the item in the `ATTRIBUTION_DAYS` before it.

    Args:
        actions: The user's actions.
        shown_items: The items of the user's lists, and of the lists that `actions` name.
        until: The Unix time after which actions are ignored.
    """
    named = {(shown.request_id, shown.item_id): shown for shown in shown_items}
    by_item: dict[str, list[ShownItem]] = {}
    for shown in sorted(named.values(), key=lambda shown: (shown.shown_at, shown.request_id)):
        by_item.setdefault(shown.item_id, []).append(shown)
    ordered = sorted(
        (action for action in actions if action.occurred_at <= until),
        key=lambda x: (x.occurred_at, x.kind, x.request_id or "", x.value or 0, x.quantity or 0),
    )
    revenues, conversions = _subtract_refunds(ordered), []
    for index, action in enumerate(ordered):
        if action.kind == "refund":
            continue
        occurred_at = action.occurred_at
        if source := named.get((action.request_id or "", action.item_id)):
            occurred_at = max(occurred_at, source.shown_at)  # whatever the sender's clock says
        elif candidates := by_item.get(action.item_id):
            count = bisect_right(candidates, occurred_at, key=lambda shown: shown.shown_at)
            if count and occurred_at - candidates[count - 1].shown_at <= ATTRIBUTION_SECONDS:
                source = candidates[count - 1]
        is_click = int(action.kind == "click")
        revenue = revenues.get(index, 0.0)
        conversions.append(Conversion(occurred_at, source, is_click, 1 - is_click, revenue))
    return conversions


def _subtract_refunds(actions: Sequence[Action]) -> Mapping[int, float]:
    """Return the value that remains of each purchase, by its index in the sorted `actions`.

    A refund goes to the earlier purchases of its item: first those with its request_id, and then
    the latest. Without a value it takes back its quantity, and without either one whole purchase.
    """
    fractions: dict[int, float] = {}  # of each purchase, that is not refunded
    by_item: dict[str, list[int]] = {}
    for index, action in enumerate(actions):
        if action.kind == "purchase":
            fractions[index] = 1.0
            by_item.setdefault(action.item_id, []).append(index)
        elif action.kind == "refund":
            indices = [x for x in by_item.get(action.item_id, [])[::-1] if fractions[x] > 1e-9]
            if request_id := action.request_id:
                indices.sort(key=lambda x: actions[x].request_id != request_id)
            has_value = action.value is not None
            amount = action.value if action.value is not None else action.quantity or 1.0
            for purchase_index in indices:
                purchase = actions[purchase_index]
                size = purchase.value if has_value else (action.quantity and purchase.quantity) or 1
                if not size:  # The purchase has no value, so the refund has nothing to take.
                    break
                fraction = min(fractions[purchase_index], amount / size)
                fractions[purchase_index] -= fraction
                amount -= fraction * size
    return {index: (actions[index].value or 0) * fraction for index, fraction in fractions.items()}
