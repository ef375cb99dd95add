"""The base class of validated settings, whose errors name the setting and its value."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from dayzero.errors import InputError, build_unknown_name_error


class Options(BaseModel):
    """A frozen group of settings that rejects unknown names."""

    model_config = ConfigDict(
        frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )
    field_description: ClassVar[str] = "setting"  # what an error calls a field

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_names(cls, values: Any) -> Any:
        for name in values if isinstance(values, Mapping) else ():
            if name not in cls.model_fields:
                raise build_unknown_name_error(cls.field_description, str(name), cls.model_fields)
        return values

    @classmethod
    def parse(cls, values: Mapping[str, Any], owner: str) -> Self:
        """Return the validated `values`. An error's message starts with `owner`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first_error = error.errors()[0]
            name = ".".join(str(part) for part in first_error["loc"])
            if first_error["type"] == "value_error":
                cause = str(first_error["ctx"]["error"])
            else:
                cause = f"{first_error['msg']}, not {first_error['input']!r}."
            raise InputError(f"{owner}: {name + ': ' if name else ''}{cause}") from None
