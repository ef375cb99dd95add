"""Removing local directories and credentials from settings that are recorded or shared."""

import re
from typing import Any

_PATH_SETTINGS = ("model", "encoder", "reader", "item_weights", "catalogue", "ratings", "comments")
_OUTSIDE_THE_PROJECT = re.compile(r"[/\\~]|\.\.|[A-Za-z]:[/\\]|[\w+]+://")


def redact_paths(value: Any, name: str = "model") -> Any:
    """Return `value`, the setting `name` or a group, with `/home/ann/small` as `…/small`."""
    if isinstance(value, dict):
        return {key: redact_paths(part, key) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [redact_paths(part, name) for part in value]
    if name in _PATH_SETTINGS and isinstance(value, str) and _OUTSIDE_THE_PROJECT.match(value):
        location = re.sub(r"^[\w+]+://(.*@)?([^?]*).*", r"\2", value)  # A URL may hold a password.
        return "…/" + re.split(r"[/\\]", location.rstrip("/\\"))[-1]
    return value
