"""Which items each user may be recommended."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from dayzero.data.arrays import Bools, Ints
from dayzero.data.catalogue import Catalogue
from dayzero.errors import InputError


@dataclass(frozen=True)
class ItemId:
    """Marks `text` as an id or a variant's SKU, which then wins over an equal title."""

    text: str

    def __str__(self) -> str:
        return self.text


type ItemReference = str | int | ItemId


def resolve_item_ids(catalogue: Catalogue, item_ids: Iterable[str]) -> list[int]:
    """Return the position in `catalogue` of each of `item_ids`. An unknown one is an error."""
    items = []
    for item_id in item_ids:
        if (item := catalogue.resolve_id(item_id)) is None:
            raise InputError(f"The item {item_id!r} is not in the catalogue.")
        items.append(item)
    return items


def build_id_mask(catalogue: Catalogue, item_ids: Iterable[str]) -> Bools:
    """Return a mask of the items of `catalogue` that `item_ids` name. Unknown ones are ignored."""
    mask = np.zeros(len(catalogue), bool)
    mask[[item for item in map(catalogue.resolve_id, item_ids) if item is not None]] = True
    return mask


def find_excluded_items(
    catalogue: Catalogue, references: Iterable[ItemReference]
) -> tuple[list[int], list[str]]:
    """Return every item of `catalogue` that `references` name, and the references that name none.

    Neither an unknown nor an ambiguous reference is an error, since the list satisfies both.
    """
    items, unknown = list[int](), list[str]()
    for reference in references:
        item = None if isinstance(reference, str) else catalogue.resolve_id(str(reference))
        if matches := catalogue.find_by_title_or_id(str(reference)) if item is None else [item]:
            items += matches
        else:
            unknown.append(str(reference))
    return items, unknown


def build_eligibility_mask(
    item_count: int,
    seen: Sequence[Ints],
    allowed: Bools | None = None,
    candidates: Sequence[Ints] | None = None,
    groups: Ints | None = None,
) -> Bools:
    """Return a [users, items] mask of the items that pass every filter.

    Args:
        item_count: The size of the catalogue.
        seen: Each user's items that may not come back.
        allowed: A mask of shape [items] or [users, items].
        candidates: The only items of each user.
        groups: Each item's group. A group with a seen item is left out whole.
    """
    eligible = np.full((len(seen), item_count), candidates is None)
    if candidates is not None:
        eligible[flatten_rows(candidates)] = True
    rows, seen_items = flatten_rows(seen)
    eligible[rows, seen_items] = False
    if allowed is not None and not allowed.all():
        eligible &= allowed
    if groups is not None:
        is_group_seen = np.zeros_like(eligible)  # [users, groups]
        is_group_seen[rows, groups[seen_items]] = True
        eligible &= ~is_group_seen[:, groups]
    return eligible


def flatten_rows(rows: Sequence[Ints]) -> tuple[Ints, Ints]:
    """Return the row index and the value of each element of the ragged `rows`."""
    return np.repeat(np.arange(len(rows)), list(map(len, rows))), np.concatenate(rows)
