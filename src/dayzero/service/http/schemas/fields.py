"""The field types that every request body shares."""

import re
from typing import Annotated, Any

from fastapi import Query
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    GetJsonSchemaHandler,
    StringConstraints,
    ValidatorFunctionWrapHandler,
    WithJsonSchema,
)
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema, core_schema

from dayzero.service.replica import MAX_ID_LENGTH

MAX_BODY_BYTES = 10_000_000
MAX_TEXT_LENGTH = 1000

NO_NUL = r"^[^\x00]*$"


def _describe_text(**constraints: Any) -> WithJsonSchema:
    """A JSON number is taken as the text that spells it."""
    return WithJsonSchema({"anyOf": [{"type": "string", **constraints}, {"type": "number"}]})


PathId = Annotated[
    str,
    StringConstraints(
        strip_whitespace=True, min_length=1, max_length=MAX_ID_LENGTH, pattern=NO_NUL
    ),
]
Id = Annotated[PathId, _describe_text(minLength=1, maxLength=MAX_ID_LENGTH)]
Text = Annotated[
    str, StringConstraints(max_length=MAX_TEXT_LENGTH), _describe_text(maxLength=MAX_TEXT_LENGTH)
]


class _AcceptText:
    """Annotates a number or a flag that may also be sent as text, as forms and PHP do.

    Args:
        pattern: The spellings that are accepted.
        alternatives: The JSON schemas of other values that pydantic converts.
    """

    def __init__(self, pattern: str, *alternatives: JsonSchemaValue) -> None:
        self.pattern, self.alternatives = pattern, alternatives

    def __get_pydantic_core_schema__(
        self, source: Any, handler: GetCoreSchemaHandler
    ) -> CoreSchema:
        def check_spelling(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
            converted = validate(value)
            is_misspelt = isinstance(value, str) and not re.fullmatch(self.pattern, value)
            if is_misspelt or (isinstance(value, bool) and source is not bool):
                raise ValueError(f"{str(value)[:60]!r} does not match {self.pattern}")
            return converted

        return core_schema.no_info_wrap_validator_function(check_spelling, handler(source))

    def __get_pydantic_json_schema__(
        self, schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> JsonSchemaValue:
        text = {"type": "string", "pattern": f"^(?:{self.pattern})$"}
        return {"anyOf": [handler(schema), text, *self.alternatives]}


NUMBER_TEXT = _AcceptText(r"[-+]?[0-9]+(\.[0-9]+)?")
Number = Annotated[float, Field(ge=-1e9, le=1e9), NUMBER_TEXT]
Flag = Annotated[bool, _AcceptText("[Tt]rue|[Ff]alse|0|1", {"enum": [0, 1]})]
Offset = Annotated[int, Query(ge=0, le=10**9, description="The number of rows to skip.")]


class RequestBody(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)
