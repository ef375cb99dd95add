"""Decoding a file into UTF-8 blocks of whole lines."""

import codecs
import re
from collections.abc import Generator, Iterator
from io import IncrementalNewlineDecoder
from typing import NamedTuple

import numpy as np
from webencodings import IncrementalDecoder

from dayzero.errors import InputError
from dayzero.readers.unpacking import SourceFile

MAX_LINE_BYTES, MAX_DUMP_LINE_BYTES = 1_000_000, 16_000_000
_NON_LATIN_RUN = re.compile(rb"[\x80-\xff]{5}")  # No Western word has five accents in a row.


class TextBlock(NamedTuple):
    """Consecutive whole lines. `first_line` counts from 1."""

    data: bytes
    first_line: int
    is_unterminated: bool = False  # the file's last line, if no line break follows it


def _decode_as_cp1252(error: UnicodeError) -> tuple[str, int]:
    """Decode only the invalid UTF-8 bytes as Windows-1252, so the valid text stays intact."""
    assert isinstance(error, UnicodeDecodeError)
    if error.encoding != "utf-8" or _NON_LATIN_RUN.match(error.object, error.start):
        raise error
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("cp1252_fallback", _decode_as_cp1252)


def _transcode_chunks(file: SourceFile) -> Iterator[bytes]:
    """Yield `file` as UTF-8, with `\\n` line endings."""
    newlines = IncrementalNewlineDecoder(
        IncrementalDecoder("utf-8", "cp1252_fallback"), translate=True
    )
    for chunk in file.read_chunks():
        yield newlines.decode(chunk).encode()
    yield newlines.decode(b"", final=True).encode()


def read_blocks(
    file: SourceFile, max_line_bytes: int | None = None, transcode: bool = True
) -> Generator[TextBlock]:
    """Yield the text of a file in blocks that end at line breaks.

    Args:
        file: The file to read.
        max_line_bytes: The longest valid line. The default depends on `file.is_dump`.
        transcode: False passes the bytes through, for a file that is known to be UTF-8.
    """
    max_line_bytes = max_line_bytes or (MAX_DUMP_LINE_BYTES if file.is_dump else MAX_LINE_BYTES)
    line_number, remainder = 1, b""
    try:
        for text in _transcode_chunks(file) if transcode else file.read_chunks():
            end = text.rfind(b"\n") + 1
            if len(remainder) + (text.find(b"\n") if end else len(text)) > max_line_bytes:
                raise InputError(
                    f"{file.source}, line {line_number} is longer than the limit of "
                    f"{max_line_bytes:,} bytes."
                )
            if b"\0" in text and not file.is_dump:
                raise InputError(
                    f"{file.source} is not a text table: it holds a zero byte. Save it as CSV."
                )
            if end:
                yield TextBlock(b"".join([remainder, memoryview(text)[:end]]), line_number)
                line_number += int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))
            remainder = text[end:] if end else remainder + text
    except UnicodeDecodeError as error:
        line_number += error.object.count(b"\n", 0, error.start)
        raise InputError(
            f"{file.source}, line {line_number} is not UTF-8, UTF-16 or Windows-1252. "
            "Save it as UTF-8."
        ) from None
    if remainder:
        yield TextBlock(remainder + b"\n", line_number, is_unterminated=True)
