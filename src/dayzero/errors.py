"""Errors that a user can correct, and the formatting of their messages."""

import re
from collections.abc import Iterable

_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class InputError(ValueError):
    """Bad input. The message names the cause, and commands show it without a traceback."""


class NotFoundError(InputError):
    """A requested resource does not exist. Callers to whom it is optional catch this."""


def build_unknown_name_error(description: str, name: str, valid_names: Iterable[str]) -> InputError:
    """Return the error for an invalid name, with the closest valid names as a hint.

    Args:
        description: What the name refers to, such as "setting".
        name: The invalid name.
        valid_names: The accepted names.
    """
    from rapidfuzz import fuzz, process

    choices = list(valid_names)
    matches = process.extract(
        name, choices, scorer=fuzz.ratio, processor=str.lower, limit=3, score_cutoff=65
    )
    hint = ""
    if matches:
        hint = f" Did you mean {' or '.join(repr(match[0]) for match in matches)}?"
    elif 0 < len(choices) <= 30:
        hint = f" Choose from: {', '.join(choices)}."
    return InputError(f"Unknown {description} {name!r}.{hint}")


def escape_control_characters(text: str) -> str:
    """Return `text` with terminal escapes and other control characters backslash-escaped."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
