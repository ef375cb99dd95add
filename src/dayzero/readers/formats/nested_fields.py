"""Fields inside objects and lists, as columns with dotted names such as `properties.product_id`."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa

from dayzero.data.event_types import RATING_EVENTS
from dayzero.data.normalisation import normalise_name
from dayzero.readers.batches import (
    Record,
    RecordChunk,
    SourceTable,
    build_record_table,
    format_cell,
)
from dayzero.readers.column_names import DEFAULT_ALIASES
from dayzero.readers.columns import TableSchema

type _Location = tuple[tuple[str, int], ...]  # the path and the index of each enclosing list
type _Rank = tuple[bool, int, int]  # The lowest is the best match.

_CONTAINERS = (dict, list)
_ID_KEY = re.compile("id$", re.IGNORECASE)
# These name an item only in a table that has no better name, and never inside another object.
_GENERIC_NAMES = frozenset(("id", "title", "titel", "titre", "titulo", "reference", "referencia"))
# In a nested object, the other aliases of these roles usually describe the item, not the event.
_NESTED_ALIASES = {
    "rating": "rating stars",
    "count": "quantity qty",
    "event": "event eventtype eventname",
    "timestamp": "timestamp eventtime eventtimestamp",
}


class RecordFlattener:
    """Turns a nested record into flat ones: one for each entry of the list that holds its items.

    A nested field becomes a column if `schema` overrides a role with it or, in a log, if its name
    is an alias of a role.
    """

    def __init__(self, schema: TableSchema) -> None:
        self._schema = schema
        self.is_log = "item_id" in schema.required
        roles = {"item_id", "user_id", *_NESTED_ALIASES} if self.is_log else set()
        roles = (roles | schema.overrides.keys()) & {*schema.required, *schema.optional}
        self._names = {
            role: self._list_aliases(role) for role in roles if not schema.is_disabled(role)
        }
        self._ranks: dict[str, dict[str, _Rank]] = {}
        self._labels: dict[str, str] = {}  # One role's fields share the first one's column.

    def _list_aliases(self, role: str) -> list[str]:
        aliases = self._schema.aliases.get(role, DEFAULT_ALIASES[role]).split()
        return aliases if self.is_log else []

    def rank_path(self, path: str) -> dict[str, _Rank]:
        """Return each role that the field at the dotted `path` may have, with its rank."""
        if (ranks := self._ranks.get(path)) is not None:
            return ranks
        *parents, leaf = map(normalise_name, path.split("."))
        # `customer.id` is a customer_id, and `items.id` and the list `item_ids[]` are item_ids.
        names = {leaf, "".join(parents[-1:]).removesuffix("s") + leaf}
        names |= {leaf.removesuffix("s")} if path.endswith("[]") else set()
        ranks = {}
        for role, aliases in self._names.items():
            overrides = [normalise_name(name) for name in self._schema.overrides.get(role, ())]
            if normalise_name(path) in overrides:
                ranks[role] = (False, -1, overrides.index(normalise_name(path)))
            elif not overrides or role == "item_id":  # The item_id override may be another table's.
                allowed = (
                    _NESTED_ALIASES[role].split()
                    if parents and role in _NESTED_ALIASES
                    else aliases
                )
                if matches := (names - _GENERIC_NAMES).intersection(aliases, allowed):
                    ranks[role] = (bool(parents), min(map(aliases.index, matches)), len(parents))
        self._ranks[path] = ranks
        return ranks

    def flatten(self, record: Mapping[str, Any]) -> list[Record]:
        """Return the rows of `record`, whose nested values are dicts and lists."""
        fields: dict[_Location, list[tuple[str, Any]]] = defaultdict(list)
        row: Record = {}
        for key, value in record.items():
            if isinstance(value, str):
                row[key] = value
            elif not (self.is_log and isinstance(value, _CONTAINERS)):
                row[key] = format_cell(value)
            if self._names:
                self._collect_fields(key, value, (), fields)
        ranked_items = [
            (rank, location)
            for location, leaves in fields.items()
            for path, _ in leaves
            if self.is_log and (rank := self.rank_path(path).get("item_id"))
        ]
        lists = [path for path, _ in min(ranked_items)[1]] if ranked_items else []
        entries = [entry for entry in fields if [path for path, _ in entry] == lists] or [()]
        # An overridden field in any other list becomes one cell, joined by `|`.
        other_lists = defaultdict(list)
        for location, leaves in fields.items():
            if [path for path, _ in location] != lists[: len(location)]:
                for path, value in leaves:
                    if min(self.rank_path(path).values())[1] < 0:
                        other_lists[path].append(value)
        rows = []
        for entry in entries:
            leaves = [leaf for n in range(len(entry), -1, -1) for leaf in fields.get(entry[:n], ())]
            rows.append(row | self._select_cells([*leaves, *other_lists.items()], record))
        return rows

    def _collect_fields(
        self, path: str, value: Any, location: _Location, fields: dict[_Location, list[Any]]
    ) -> None:
        if isinstance(value, dict):
            for key, child in value.items():
                self._collect_fields(f"{path}.{key}", child, location, fields)
            if "name" in value and "." not in path and not any(map(_ID_KEY.search, value)):
                self._collect_fields(path, value["name"], location, fields)  # {"name": "ann"}
        elif isinstance(value, list):
            for index, child in enumerate(value):
                child_path = path if isinstance(child, _CONTAINERS) else f"{path}[]"
                self._collect_fields(child_path, child, (*location, (path, index)), fields)
        elif value is not None and value != "" and self.rank_path(path):
            fields[location].append((path, value))

    def _select_cells(self, leaves: list[tuple[str, Any]], record: Mapping[str, Any]) -> Record:
        best: dict[str, tuple[_Rank, str, Any]] = {}
        for path, value in leaves:
            for role, rank in self.rank_path(path).items():
                if role not in best or rank < best[role][0]:
                    best[role] = (rank, path, value)
        # Beside a view or a purchase, a nested rating is the product's average.
        is_rated = "event" not in best or normalise_name(str(best["event"][2])) in RATING_EVENTS
        cells = {}
        for role, (rank, path, value) in best.items():
            is_override, name = rank[1] < 0, path.removesuffix("[]")
            is_nested = isinstance(record.get(name, {}), _CONTAINERS)
            if is_nested and (role != "rating" or is_rated or is_override):
                label = name if is_override or "." in name else role
                cells[self._labels.setdefault(role, label)] = format_cell(value)
        return cells


def add_nested_names(schema: TableSchema, header: Sequence[str]) -> TableSchema:
    """Return `schema` with the dotted names in `header` added to the aliases of their roles."""
    flattener = RecordFlattener(schema)
    if not flattener.is_log:
        return schema
    role_indices, aliases = schema.match_roles(header), dict(schema.aliases)
    matches = [
        (role, rank, name) for name in header for role, rank in flattener.rank_path(name).items()
    ]
    for role, _, name in sorted(matches, key=lambda match: match[1]):
        is_missing = (
            role not in role_indices or normalise_name(header[role_indices[role]]) in _GENERIC_NAMES
        )
        if is_missing and "." in name:
            aliases[role] = f"{normalise_name(name)} {aliases.get(role, DEFAULT_ALIASES[role])}"
            role_indices[role] = header.index(name)
    return replace(schema, aliases=aliases)


def flatten_table(table: SourceTable, schema: TableSchema) -> SourceTable:
    """Return `table` with the roles of `schema` that it lacks, from struct, list or JSON cells."""
    flattener, header = RecordFlattener(schema), table.header
    role_indices = schema.match_roles(header)
    overrides = {
        name for names in schema.overrides.values() for name in names if name not in header
    }
    is_complete = not any(name.split(".")[0] in header for name in overrides)
    if flattener.is_log:
        is_complete &= (
            schema.has_required_roles(header)
            and normalise_name(header[role_indices["item_id"]]) not in _GENERIC_NAMES
        )
    if is_complete or table.is_flattened or table.is_list or not table.has_header:
        return table
    sample = next((batch().cells for batch in table.read_batches(range(len(header)))), {})
    if not any(map(_is_nested, sample.values())):
        return table
    # Converting GA4's other structs to Python would take ten times as long as the items do.
    indices = [
        index
        for index, cells in sample.items()
        if not (flattener.is_log and pa.types.is_nested(cells.type))
        or any(map(flattener.rank_path, _list_paths(header[index], cells.type)))
    ]

    names = [header[index] for index in indices]

    def read_records() -> Iterator[RecordChunk]:
        for batch in table.read_batches(indices):
            rows = batch()
            cells = [rows.cells[index].to_pylist(maps_as_pydicts="lossy") for index in indices]
            records = (
                dict(zip(names, map(_decode_json, row), strict=True))
                for row in zip(*cells, strict=True)
            )
            numbered = zip(rows.line_numbers, map(flattener.flatten, records), strict=True)
            yield (
                [(line, flat) for line, flats in numbered for flat in flats],
                list(rows.row_errors),
            )

    return build_record_table(table.source, read_records(), table.unit)


def _is_nested(cells: pa.Array) -> bool:
    if pa.types.is_nested(cells.type):
        return True
    return any(isinstance(_decode_json(cell), _CONTAINERS) for cell in cells[:1000].to_pylist())


def _list_paths(path: str, data_type: pa.DataType) -> Iterator[str]:
    if pa.types.is_struct(data_type):
        for field in data_type:
            yield from _list_paths(f"{path}.{field.name}", field.type)
    elif pa.types.is_map(data_type):
        yield "item_id"  # A map's keys are not in the schema, so any of them may be the item.
    elif pa.types.is_nested(data_type):
        yield f"{path}[]"
        yield from _list_paths(path, data_type.value_type)
    else:
        yield path


def _decode_json(cell: Any) -> Any:
    if isinstance(cell, str) and re.match(r'\{\s*"|\[\s*[{"\d\]]', cell):
        with suppress(ValueError, RecursionError):
            return json.loads(cell, parse_int=str, parse_float=str)
    return cell
