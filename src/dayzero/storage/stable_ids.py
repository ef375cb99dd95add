"""The ids under which classes and their fields are stored, whatever their Python names are."""

from collections.abc import Mapping
from typing import Any, ClassVar


class StableIds:
    """A mixin for classes whose instances are stored.

    A class declares its id, and a field's id is the name with which it was first released. After
    renaming the field `lenders`, for example, the declaration reads:

        class Features(Serializable, type_id="parts", field_ids={"neighbour_weights": "lenders"}):

    tests/storage/test_stable_ids.py pins every id.
    """

    __type_id__: ClassVar[str]
    __field_ids__: ClassVar[Mapping[str, str]]

    def __init_subclass__(
        cls, type_id: str | None = None, field_ids: Mapping[str, str] | None = None, **options: Any
    ) -> None:
        super().__init_subclass__(**options)
        if type_id:
            cls.__type_id__ = type_id
        cls.__field_ids__ = field_ids or {}


def get_type_id(cls: type) -> str:
    """Return the id that `cls` declares, or else its name. Other packages' ids have a prefix."""
    type_id: str = vars(cls).get("__type_id__", cls.__name__)
    return type_id if cls.__module__.startswith("dayzero.") else f"outside.{type_id}"


def replace_names_with_ids[T](cls: type, values: Mapping[str, T]) -> dict[str, T]:
    """Return `values`, which are keyed by the field names of `cls`, keyed by field id."""
    field_ids = _get_field_ids(cls)
    return {field_ids.get(name, name): value for name, value in values.items()}


def replace_ids_with_names[T](cls: type, values: Mapping[str, T]) -> dict[str, T]:
    """Return `values`, which are keyed by the field ids of `cls`, keyed by field name."""
    names = {field_id: name for name, field_id in _get_field_ids(cls).items()}
    return {names.get(field_id, field_id): value for field_id, value in values.items()}


def _get_field_ids(cls: type) -> dict[str, str]:
    """Return the declared ids by field name, including the inherited ones."""
    declarations = (vars(base).get("__field_ids__", {}) for base in reversed(cls.__mro__))
    return {name: field_id for mapping in declarations for name, field_id in mapping.items()}
