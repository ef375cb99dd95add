"""The body of every error response."""

from typing import Any

from pydantic import BaseModel, Field


class ErrorResponse(BaseModel):
    detail: str = Field(description="The cause, with the row and the field where there is one.")


def format_validation_error(errors: Any) -> str:
    """Return the row, the field and the cause of the first of pydantic's `errors`."""
    error = errors[0]
    if error["type"] == "json_invalid":
        return f"The body is not JSON: {error['ctx']['error']}."
    source, *path = error["loc"]
    prefix = f"Row {path.pop(0) + 1}" if path and isinstance(path[0], int) else f"The {source}"
    cause = {"extra_forbidden": "This is not a known field"}.get(error["type"], error["msg"])
    cause = cause.removeprefix("Value error, ").removesuffix(".")
    # The other parts are indices, and pydantic's labels for the members of a union.
    names = [*path[:1], *(part for part in path[1:] if str(part).isidentifier())]
    return ": ".join([prefix, *(str(name)[:60] for name in names), cause]) + "."
