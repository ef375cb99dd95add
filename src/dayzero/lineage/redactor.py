"""Removing credentials and local paths from what a team's code and parameters put in a record."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from dayzero.runtime.redaction import redact_paths

REDACTED = "<redacted>"
_SECRET_NAME = re.compile(
    r"(?i)(^|[_.-])(pass(word|wd|phrase)?|pwd|secret|token|credentials?|auth(orization)?"
    r"|(api|access|account|private|secret)[_-]?key)$"
)
_URL_SECRETS = re.compile(r"(?<=://)[^\s/'\"@:]*:[^\s'\"]*(?=@)|(?<=\?)[\w-]+=[^\s'\"]+")
_URL_PASSWORD = re.compile(r"://[^\s/:]*:(\S+)@")
_MIN_SECRET_LENGTH = 4  # A shorter one would match all over any text.


class Redactor:
    """Knows the secrets in `credentials`, the content of credentials.yml."""

    def __init__(self, credentials: Mapping[str, Any]) -> None:
        secrets = {text for text in _iter_secrets(credentials) if len(text) >= _MIN_SECRET_LENGTH}
        self._secrets = sorted(secrets, key=len, reverse=True)

    def redact_text(self, text: str) -> str:
        """Return `text` without the known secrets, and without a URL's password and query."""
        for secret in self._secrets:
            text = text.replace(secret, REDACTED)
        return re.sub(r"://[^\s'\"]+", lambda url: _URL_SECRETS.sub(REDACTED, url[0]), text)

    def redact_value(self, value: Any, name: str = "") -> Any:
        """Return the JSON `value` of the parameter `name` with no secret and no absolute path."""
        if _SECRET_NAME.search(name) and not isinstance(value, bool | None):
            return REDACTED
        if isinstance(value, dict):
            return {key: self.redact_value(part, str(key)) for key, part in value.items()}
        if isinstance(value, list):
            return [self.redact_value(part) for part in value]
        if not isinstance(value, str):
            return value
        is_path = re.match(r"(~?/|\.\./|[A-Za-z]:[/\\])[\w.]", value)
        return self.redact_text(redact_paths(value) if is_path else value)


def redact_settings(value: Any, name: str = "") -> Any:
    """Return `value`, dayzero's setting `name` or a group, without paths and scorers' secrets."""
    return redact_named_secrets(redact_paths(value, name))


def redact_named_secrets(value: Any, name: str = "") -> Any:
    """Return `value`, the setting `name` or a group, without the text under a name like `token`."""
    if isinstance(value, dict):
        return {key: redact_named_secrets(part, str(key)) for key, part in value.items()}
    return REDACTED if isinstance(value, str) and _SECRET_NAME.search(name) else value


def _iter_secrets(value: Any, is_secret: bool = False) -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, part in value.items():
            is_secret_key = key == "key" or bool(_SECRET_NAME.search(str(key)))
            yield from _iter_secrets(part, is_secret_key)
    elif isinstance(value, list):  # as in `[user, password]`
        yield from _iter_secrets(value[-1] if value else None, True)
    elif isinstance(value, str):
        yield from [value] if is_secret else _URL_PASSWORD.findall(value)
