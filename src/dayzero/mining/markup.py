"""Removing HTML escapes and Markdown from comments."""

import html
import re
from collections.abc import Callable
from functools import lru_cache
from operator import itemgetter

_ENTITY = re.compile(rb"&(?:amp;)*#?\w{1,8};")
_ASCII_PUNCTUATION = {
    k.encode(): v.encode() for k, v in zip("’‘“”–—…", [*"''\"\"-", " - ", "..."], strict=True)
}


@lru_cache(maxsize=4096)
def _unescape_entity(entity: bytes) -> bytes:
    # Pushshift escapes what its users had escaped already: `&amp;nbsp;`.
    once = re.sub("^&(amp;)+(?=.)", "&", entity.decode())
    return html.unescape(once).replace("\u200b", "").encode()


# Each rule is a pattern's first byte, the pattern, and its replacement.
_MARKUP_RULES: list[tuple[bytes, re.Pattern[bytes], Callable[[re.Match[bytes]], bytes]]] = [
    (b"&", _ENTITY, lambda entity: _unescape_entity(entity[0])),
    (
        b"<",
        re.compile(rb"<br ?/?>|</?[a-z]{1,6}>"),
        lambda tag: b"\n" * (tag[0].strip(b"< />") == b"br"),
    ),
    (
        b"[",
        re.compile(rb"\[([^\[\]\n]{0,300})\] ?\((?:[^()\n]|\([^()\n]{0,99}\)){0,500}\)"),
        itemgetter(1),
    ),
    (b":", re.compile(rb"://[^\s\0]*"), lambda _: b""),
    (b"\\", re.compile(rb"\\([!-/:-@\[-`{-~])"), itemgetter(1)),
    (b"*", re.compile(rb"\*\*+"), lambda _: b"*"),
    (b"\xc2", re.compile("\N{NO-BREAK SPACE}".encode()), lambda _: b" "),
    (b"\xe2", re.compile("’|‘|“|”|–|—|…".encode()), lambda mark: _ASCII_PUNCTUATION[mark[0]]),
]


def strip_markup(text: bytes) -> bytes:
    """Return `text` without markup. Emphasis marks titles, so it stays as one `*` on each side."""
    for first_byte, pattern, replacement in _MARKUP_RULES:
        # `find` passes over plain text ten times as fast as a pattern's own search does.
        pieces: list[bytes | memoryview] = []
        view, copied_until, offset = memoryview(text), 0, text.find(first_byte)
        while offset >= 0:
            if match := pattern.match(text, offset):
                pieces += (view[copied_until:offset], replacement(match))
                copied_until = match.end()
            offset = text.find(first_byte, copied_until if match else offset + 1)
        text = b"".join([*pieces, view[copied_until:]]) if pieces else text
    # This is three times as fast as the `delete` of `translate`.
    return text.translate(bytes.maketrans(b"_\r\t~^`", b"*\n \1\1\1")).replace(b"\1", b"")
