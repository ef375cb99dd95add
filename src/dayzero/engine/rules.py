"""The owner's rules, as a request or a scenario states them."""

import time
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, StringConstraints

from dayzero.data.conditions import SECONDS_PER_DAY, parse_condition
from dayzero.runtime.options import Options

MAX_CONDITIONS, MAX_TEXT_LENGTH, MAX_RANK = 20, 1000, 100_000
MAX_PINS, MAX_BOOSTS, MAX_CAPS = 1000, 100, 20
MAX_FACTOR, MAX_ROTATION_DAYS = 1e12, 365


def _check_condition(condition: str) -> str:
    parse_condition(condition)
    return condition


def _wrap_single_value(value: Any) -> Any:
    return [value] if isinstance(value, str | int | dict | Options) else value


def _reject_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"It must be a number, not {value}.")
    return value


def _check_pins(pins: Sequence[Pin]) -> Sequence[Pin]:
    for name in ("item_id", "rank"):
        values: set[object] = set()
        for value in (getattr(pin, name) for pin in pins):
            if value in values:
                raise ValueError(f"Two pins have the {name} {value!r}.")
            values.add(value)
    return pins


ONE_OR_MANY, NOT_BOOLEAN = BeforeValidator(_wrap_single_value), BeforeValidator(_reject_boolean)
Name = Annotated[str, StringConstraints(min_length=1, max_length=MAX_TEXT_LENGTH)]
Conditions = Annotated[
    tuple[Annotated[Name, AfterValidator(_check_condition)], ...],
    Field(max_length=MAX_CONDITIONS),
    ONE_OR_MANY,
]
Count = Annotated[int, Field(ge=1, le=MAX_RANK), NOT_BOOLEAN]


class Rule(Options):
    """A frozen group of fields that rejects unknown names."""

    model_config = ConfigDict(extra="forbid")
    field_description: ClassVar[str] = "field"


class Pin(Rule):
    """Puts the item `item_id` at `rank`, if it passes the filters."""

    item_id: Name
    rank: Count  # over all pages


class Boost(Rule):
    """Treats the items that meet `where` as `factor` times as likely."""

    where: Annotated[Conditions, Field(min_length=1)]
    factor: Annotated[float, Field(ge=0, le=MAX_FACTOR), NOT_BOOLEAN]


class Rotation(Rule):
    """Leaves out an item that a user has ignored in `after` lists within `days` days."""

    after: Count = 3
    days: Annotated[float, Field(gt=0, le=MAX_ROTATION_DAYS), NOT_BOOLEAN] = 7

    def compute_start_time(self) -> float:
        """Return the Unix time from which an impression counts."""
        return time.time() - self.days * SECONDS_PER_DAY


class ListRules(Rule):
    """The validated `pin`, `boost` and `max_per` of a list."""

    pin: Annotated[
        tuple[Pin, ...], Field(max_length=MAX_PINS), AfterValidator(_check_pins), ONE_OR_MANY
    ] = ()
    boost: Annotated[tuple[Boost, ...], Field(max_length=MAX_BOOSTS), ONE_OR_MANY] = ()
    max_per: dict[Name, Count] = Field(default_factory=dict, max_length=MAX_CAPS)

    def merge_rules(self, other: ListRules) -> ListRules:
        """Return these rules followed by those of `other`. Of two caps, the lower one holds."""
        limits = {name: min(n, other.max_per.get(name, n)) for name, n in self.max_per.items()}
        return ListRules.model_construct(
            pin=self.pin + other.pin, boost=self.boost + other.boost, max_per=other.max_per | limits
        )
