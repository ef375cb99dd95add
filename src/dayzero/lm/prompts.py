"""Prompt templates such as `Movies like {history}, {item},`."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from dayzero.errors import InputError

_HISTORY_WITH_SEPARATOR = re.compile(r"\{history\}[,;]? *")


class Prompt(NamedTuple):
    """One user's prompt. The text that is scored for a title is `lead + title + tail`."""

    context: str
    lead: str
    tail: str


def check_template(template: str) -> str:
    """Return `template`, or raise InputError if its placeholders are invalid."""
    for name in re.findall(r"\{(\w*)\}", template):
        if name not in ("history", "item"):
            raise InputError(f"{{{name}}} is not a placeholder: use {{history}} and {{item}}.")
    if template.count("{item}") != 1:
        raise InputError("A template needs {item} once, as in 'Movies like {history}, {item},'.")
    return template


def fill_template(template: str, history: Sequence[str], separator: str = ", ") -> Prompt:
    """Return the prompt for one user.

    Args:
        template: Text with the placeholders {history} and {item}.
        history: The liked titles. Placeholders inside them are not expanded.
        separator: The text between two titles.
    """
    if not history:
        template = _HISTORY_WITH_SEPARATOR.sub("", template)
    before, after = (
        part.replace("{history}", separator.join(history)) for part in template.split("{item}")
    )
    # The space belongs to the title's first token.
    context = before.removesuffix(" ")
    return Prompt(context, before[len(context) :], after)


def build_default_template(kind: str) -> str:
    """Return the template for items of `kind`, a plural such as "movies"."""
    return f"{kind[:1].upper()}{kind[1:]} like {{history}}, {{item}},"
