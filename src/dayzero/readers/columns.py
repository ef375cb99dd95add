"""Table schemas: finding a table's header, and each role's column by name or position."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from dayzero.data.normalisation import normalise_name, strip_type_suffix
from dayzero.errors import InputError, NotFoundError, build_unknown_name_error
from dayzero.readers.batches import SourceTable
from dayzero.readers.column_names import CONFIGURABLE_ROLES, DEFAULT_ALIASES

# The user's column names, or 1-based positions, by role. An empty name disables the role.
# A key such as `ratings.item_id` is for one table alone.
ColumnNames = Mapping[str, str | int | Iterable[str | int]]

_TABLE_NAMES = ("catalogue", "ratings", "histories", "candidates", "export", "comments")
_NUMBER_OR_DATE = re.compile(r"\s*[+-]?\d[\d.,:/ T-]*Z?\s*")
_MAX_LISTED_NAMES = 12


@dataclass(frozen=True)
class TableSchema:
    """The roles, such as `user_id`, that the columns of one kind of table can have.

    Attributes:
        table_name: The kind of table, as in the override key `ratings.item_id`.
        required: The roles that must have a column.
        optional: The roles that may have one.
        aliases: Space-separated column names by role, which replace `DEFAULT_ALIASES`.
        file_names: The names of such a table in an archive, a workbook or a database.
        list_role: The role of a plain list of values.
        tuple_roles: The roles of the elements of a row that is a tuple.
        is_strict: Whether an override that matches no column is an error.
        overrides: The user's column names or positions by role.
    """

    table_name: str
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    aliases: Mapping[str, str] = field(default_factory=dict)
    file_names: tuple[str, ...] = ()
    list_role: str | None = None
    tuple_roles: tuple[str, ...] = ()
    is_strict: bool = True
    overrides: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    def apply_overrides(self, column_names: ColumnNames | None) -> Self:
        """Return a copy with those of the user's `column_names` that apply to this table."""
        shared, specific = dict[str, tuple[str, ...]](), dict[str, tuple[str, ...]]()
        for key, override in (column_names or {}).items():
            table_name, _, role = key.rpartition(".")
            if role not in CONFIGURABLE_ROLES:
                raise build_unknown_name_error("column", role, CONFIGURABLE_ROLES)
            if table_name and table_name not in _TABLE_NAMES:
                raise build_unknown_name_error("table", table_name, _TABLE_NAMES)
            if table_name in ("", self.table_name) and role in self.required + self.optional:
                values = [override] if isinstance(override, str | int) else override
                (specific if table_name else shared)[role] = tuple(map(str, values))
        return replace(self, overrides=shared | specific)

    def is_disabled(self, role: str) -> bool:
        """Return whether the user turned the optional `role` off with an empty name."""
        return "" in self.overrides.get(role, ()) and role not in self.required

    @property
    def is_positional(self) -> bool:
        """Whether the overrides give a position for every required role."""
        return all(any(map(str.isdecimal, self.overrides.get(role, ()))) for role in self.required)

    def match_roles(self, header: Sequence[str]) -> dict[str, int]:
        """Return the index of each role that `header` names."""
        indices = {
            normalise_name(name): index
            for index, name in reversed(list(enumerate(header)))
            if normalise_name(name)
        }
        if {"id", "bookid", "bestbookid"} <= indices.keys():
            del indices["bookid"]  # In goodbooks' first edition, the ratings' book_id is this `id`.
        role_indices = {
            role: indices[name]
            for role, override in self.overrides.items()
            for name in map(normalise_name, reversed(override))
            if name in indices
        }
        for role, aliases in self._role_aliases.items():
            # Only the title may share its column, and only with item_id.
            assigned_indices = {
                index
                for other, index in role_indices.items()
                if (role, other) != ("title", "item_id")
            }
            free_indices = (
                indices[name]
                for name in aliases
                if name in indices and indices[name] not in assigned_indices
            )
            if role not in role_indices and (index := next(free_indices, None)) is not None:
                role_indices[role] = index
        return role_indices

    @cached_property
    def _role_aliases(self) -> dict[str, list[str]]:
        roles = (role for role in self.required + self.optional if not self.is_disabled(role))
        return {role: self.aliases.get(role, DEFAULT_ALIASES[role]).split() for role in roles}

    def has_required_roles(self, header: Sequence[str]) -> bool:
        """Return whether `header` names every required role."""
        return self.score_header(header)[0]

    def score_header(self, header: Sequence[str]) -> tuple[bool, int]:
        """Return a sort key for `header`: whether it has all required roles, and its role count."""
        role_indices = self.match_roles(header)
        return set(self.required) <= role_indices.keys(), len(role_indices)

    def find_first_row(self, rows: Mapping[int, Sequence[str]]) -> tuple[int, bool]:
        """Return the number of the table's first row, and whether that row is a header.

        `rows` holds the first rows of a file by their numbers.
        """
        scores = {}
        for number, row in rows.items():
            named_roles = {
                role
                for role, index in self.match_roles(row).items()
                if not _NUMBER_OR_DATE.fullmatch(row[index])
            }
            is_range_header = len(row) > 1 and list(row) == list(map(str, range(len(row))))
            is_complete = self.has_required_roles(row) and (
                is_range_header or set(self.required) <= named_roles
            )
            value_count = sum(bool(_NUMBER_OR_DATE.fullmatch(cell)) for cell in row)
            # A number may head a column, but only among names that show the row to be a header.
            if (
                is_range_header
                or value_count <= max(len(named_roles) - 1, 0)
                or (is_complete and (len(named_roles) > 1 or number == min(rows)))
            ):
                scores[number] = (
                    is_complete,
                    bool(named_roles & {*self.required, "item_id"}),
                    len(named_roles),
                )
                if is_complete and len(named_roles) > 1:
                    break
        best = max(scores, key=scores.__getitem__, default=None)
        if best is not None and any(scores[best][:2]):
            return best, True
        # With no recognised name, the table starts at the first row of at least the modal width.
        widths = {
            number: max((index for index, cell in enumerate(row) if cell), default=0)
            for number, row in rows.items()
        }
        modal_width = max(Counter(widths.values()).items(), key=lambda pair: pair[::-1])[0]
        first_number = next(number for number, width in widths.items() if width >= modal_width)
        later_rows = [row for number, row in rows.items() if number > first_number]
        precedes_values = any(
            _NUMBER_OR_DATE.fullmatch(cell) for row in later_rows[:1] for cell in row
        )
        return first_number, first_number in scores and (precedes_values or not self.is_positional)

    def locate_roles(self, table: SourceTable) -> dict[str, int]:
        """Return each role's index in `table`. One error lists all the roles that are missing."""
        header = table.header
        role_indices = self.match_roles(header) if table.has_header else {}
        self._assign_positions(role_indices, table)
        errors = [
            f"there is no column {override[0]!r} for {role}"
            for role, override in self.overrides.items()
            if self._is_override_missing(role, role_indices, header)
        ]
        if missing := [role for role in self.required if role not in role_indices]:
            unnamed = [
                role
                for role in missing
                if not self._is_override_missing(role, role_indices, header)
            ]
            errors += [f"there is no {' or '.join(unnamed)} column"] * bool(unnamed)
        if errors:
            options = " ".join(
                f"--column {role}={'NAME' if table.has_header else 'N'}" for role in missing
            )
            if table.has_header:
                pronoun = "them" if len(missing) > 1 else "it"
                hint = f" Name {pronoun} with {options}." if missing else ""
                message = f"{', and '.join(errors)}. The header has {format_names(header)}.{hint}"
            else:
                message = (
                    f"the file has no header row: it starts with {format_names(header)}. Give each "
                    f"column's position, counting from 1, as in {options or '--column rating=N'}."
                )
            raise (NotFoundError if missing else InputError)(f"{table.header_location}: {message}")
        name_counts = Counter(map(normalise_name, header) if table.has_header else ())
        for index in role_indices.values():
            if normalise_name(header[index]) and name_counts[normalise_name(header[index])] > 1:
                raise InputError(
                    f"{table.header_location}: two columns are named {header[index]!r}."
                )
        return role_indices

    def _assign_positions(self, role_indices: dict[str, int], table: SourceTable) -> None:
        header_names = set(map(normalise_name, table.header)) if table.has_header else set()
        is_complete = set(self.required) <= role_indices.keys()
        # Every table has an item_id, so its positions may be another table's. It is assigned last.
        for role in sorted(self.overrides, key="item_id".__eq__):
            override = self.overrides[role]
            if header_names & set(map(normalise_name, override)) or (
                role == "item_id" and is_complete
            ):
                continue
            indices = {int(name) - 1 for name in override if name.isdecimal()}
            indices = {index for index in indices if 0 <= index < len(table.header)}
            if len(indices) > 1:
                indices -= set(role_indices.values())
            if len(indices) > 1:
                raise InputError(
                    f"{table.header_location}: {role} has several positions. Say which is this "
                    f"table's, as in --column {self.table_name}.{role}={min(indices) + 1}."
                )
            role_indices |= dict.fromkeys([role] * len(indices), min(indices, default=0))

    def _is_override_missing(
        self, role: str, role_indices: Mapping[str, int], header: Sequence[str]
    ) -> bool:
        """Return whether the override of `role` names a column that `header` lacks."""
        override = self.overrides.get(role, ())
        if not (self.is_strict and override and all(override)):
            return False
        if role == "item_id":  # Its name may be another table's.
            return role in self.required and role not in role_indices
        index = role_indices.get(role)
        names = set(map(normalise_name, override))
        return index is None or names.isdisjoint((normalise_name(header[index]), str(index + 1)))


def format_names(names: Sequence[str], quoted: bool = True) -> str:
    """Join the first few `names` for a message, each in quotes if `quoted`."""
    labels = [repr(name[:40]) if quoted else name[:40] for name in names[:_MAX_LISTED_NAMES]]
    return ", ".join(labels) + f" and {len(names) - _MAX_LISTED_NAMES:,} more" * (
        len(names) > _MAX_LISTED_NAMES
    )


def get_column_name(table: SourceTable, index: int) -> str:
    """Return the name of the column at `index` in `table`, or `column N` if it has none."""
    return (table.has_header and strip_type_suffix(table.header[index])) or f"column {index + 1}"


def describe_column_usage(
    table: SourceTable, role_indices: Mapping[str, int], attribute_indices: Iterable[int] = ()
) -> str:
    """Return one log line that states how each column is used.

    Args:
        table: The table that was read.
        role_indices: The column of each role.
        attribute_indices: The columns that are stored as attributes.
    """
    assignments = [
        role
        if normalise_name(name := get_column_name(table, index)) == normalise_name(role)
        else f"{name} as {role}"
        for role, index in sorted(role_indices.items(), key=lambda pair: pair[1])
    ]
    attribute_indices = set(attribute_indices) - set(role_indices.values())
    unused_indices = set(range(len(table.header))) - attribute_indices - set(role_indices.values())
    parts = [f"took {', '.join(assignments)}"]
    for verb, indices in (("kept as attributes", attribute_indices), ("left", unused_indices)):
        names = [
            get_column_name(table, index)
            for index in sorted(indices)
            if table.header[index].strip()
        ]
        parts += [f"{verb} {format_names(names, quoted=False)}"] * bool(names)
    return f"{table.source}{'' if table.has_header else ' (no header)'}: {'; '.join(parts)}."
