"""A request for lists, as the Python API, the commands and HTTP all state it."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal

from dayzero.data.ratings import MAX_HISTORY_LENGTH, History
from dayzero.engine.rules import ListRules, Rotation
from dayzero.engine.search import validate_search_text
from dayzero.errors import InputError
from dayzero.readers.formats.sources import Source
from dayzero.retrieval.filters import ItemId, ItemReference

if TYPE_CHECKING:
    from dayzero.engine.scenarios import Scenario

type ScenarioSource = str | os.PathLike[str] | Mapping[str, Any]
type ListType = Literal["recommend", "similar", "search", "starters"]
type BaseScenario = Literal["for_you", "similar", "cart", "buy_again", "trending", "new"]

# The user_id of a user who is known only by the items in the request.
ANONYMOUS_USER_ID = "you"
DEFAULT_K = 10
_NO_RULES = ListRules.model_construct()


@dataclass(frozen=True, kw_only=True)
class ListOptions:
    """The options that every type of list takes. None leaves one to the scenario.

    Args:
        scenario: The name of a built-in or a stored scenario.
        scenarios: The stored scenarios, as the path of a YAML file or as a mapping of that form.
        offset: The number of items to skip, for paging.
        pin: Items at fixed ranks, such as `[{"item_id": "17", "rank": 1}]`.
        boost: Factors on the likelihood of items, such as `[{"where": "price>9", "factor": 2}]`.
        max_per: The most items for each value of a column, such as `{"brand": 2}`.
        candidates: The items to rank: a list of ids, or a table of item_id and perhaps user_id.
        genre: Keep the items that have any of these genres.
        years: Keep the items from the first to the last year. Either may be None.
        where: Conditions on the catalogue's columns, such as `price<20`. All must hold.
        exclude: Ids, variant SKUs or titles to leave out. An unknown one is ignored.
        repeats: Let items from the history come back, unless they were disliked.
        fame: From -1 for obscure items to 1 for famous ones.
        variety: From 0 to 1, how much to avoid items like those higher in the list.
        show: Columns of the catalogue to add to the result.
        explain: Add `because`, the liked titles that raised each item's score most.
    """

    scenario: str | None = None
    scenarios: ScenarioSource | None = None
    offset: int | None = None
    pin: Iterable[Any] = ()
    boost: Iterable[Any] = ()
    max_per: Mapping[str, int] | None = None
    candidates: Source | Sequence[ItemId] | None = None
    genre: str | Iterable[str] = ()
    years: tuple[int | None, int | None] | None = None
    where: str | Iterable[str] = ()
    exclude: ItemReference | Iterable[ItemReference] = ()
    repeats: bool | None = None
    fame: float | None = None
    variety: float | None = None
    show: str | Iterable[str] = ()
    explain: bool | None = None


@dataclass(frozen=True, kw_only=True)
class RecommendationRequest:
    """Creating one checks all that needs no catalogue, and raises `InputError`.

    Args:
        list_type: The type of list.
        k: The length of each list. By default it is the scenario's, or `DEFAULT_K`.
        user_ids: The users whose stored histories to use.
        histories: Histories to use in place of stored ones. With neither, the user is anonymous.
        likes: The items of the current visit, such as a cart. They follow each history.
        dislikes: The disliked items of the current visit.
        text: The text of a search.
        options: The filters, the post-processing and the columns to show.
        rotate: When to leave out an ignored item. It comes from the scenario.
        ignored_counts: For `rotate`, the number of ignored impressions by user_id and item_id.
        base: The built-in scenario that ranks. `apply_scenario` sets it.
        applied_scenarios: The stored scenarios that `apply_scenario` applied, by name.
    """

    list_type: ListType = "recommend"
    k: int | None = None
    user_ids: Sequence[str] | None = None
    histories: Sequence[History] | None = None
    likes: Sequence[ItemReference] = ()
    dislikes: Sequence[ItemReference] = ()
    text: str = ""
    options: ListOptions = field(default_factory=ListOptions)
    rotate: Rotation | None = None
    ignored_counts: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    base: BaseScenario | None = None
    applied_scenarios: Mapping[str, Scenario] = field(default_factory=dict)

    def __post_init__(self) -> None:
        fame, variety = self.options.fame or 0, self.options.variety or 0
        for name, value, minimum in (("k", self.k, 1), ("offset", self.options.offset, 0)):
            if value is not None and not (isinstance(value, Integral) and value >= minimum):
                raise InputError(f"{name} must be a whole number from {minimum}, not {value!r}.")
        if not (-1 <= fame <= 1 and 0 <= variety <= 1):
            raise InputError(
                f"fame runs from -1 to 1, and variety from 0 to 1. They are {fame} and {variety}."
            )
        if len(self.likes) + len(self.dislikes) > MAX_HISTORY_LENGTH:
            raise InputError(f"A history has at most {MAX_HISTORY_LENGTH:,} titles.")
        if "similar" in (self.list_type, self.base) and not self.likes:
            raise InputError("Similar to what? Give items or titles.")
        if self.list_type == "search":
            validate_search_text(self.text)
        if self.list_type == "starters" and (fame or variety):
            raise InputError("Starters take neither fame nor variety, since they weigh both.")

    @cached_property
    def rules(self) -> ListRules:
        """The pins, boosts and caps of the request, followed by those of its scenarios."""
        options, rules = self.options, _NO_RULES
        if options.pin or options.boost or options.max_per:
            values = {name: getattr(options, name) for name in ListRules.model_fields}
            rules = ListRules.parse({n: value for n, value in values.items() if value}, "The list")
        return reduce(ListRules.merge_rules, self.applied_scenarios.values(), rules)


def to_list[T](values: T | Iterable[T]) -> list[T]:
    """Return the elements of `values`. A string, or what is not iterable, is one element."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        return [values]
    return list(values)


def to_strings(values: object) -> list[str]:
    """Return the elements that `to_list` finds in `values`, as strings."""
    return list(map(str, to_list(values)))
