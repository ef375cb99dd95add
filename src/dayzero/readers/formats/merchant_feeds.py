"""Google Merchant product feeds, in RSS or Atom. Any other XML, and HTML, is rejected."""

import codecs
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from xml.parsers import expat

import webencodings

from dayzero.errors import InputError
from dayzero.readers.batches import Record, RecordChunk, SourceTable, build_record_table
from dayzero.readers.unpacking import SourceFile

MAX_DEPTH = 100

# A title such as `<Untitled>` has no closing tag and no attributes.
_MARKUP = re.compile(
    r"\s*<(?:\?xml|\?php|!--|!doctype|html\b|[a-z][\w:.-]*(?:\s+[\w:-]+=|>.*</))", re.I | re.S
)
_GOOGLE_NAMESPACE = re.compile(r"https?://base\.google\.com/c?ns/1\.0/?")
_ITEM_PATHS = (["rss", "channel", "item"], ["feed", "entry"], ["RDF", "item"])
_PROSE_FIELDS = ("title", "description", "summary", "content")  # Their child elements are HTML.


def is_markup(head: bytes) -> bool:
    """Return whether a file that starts with `head` is XML or HTML."""
    return bool(_MARKUP.match(webencodings.decode(head, "utf-8")[0]))


def read_feed(file: SourceFile) -> SourceTable:
    """Return a row for each product of the feed in `file`, with `g:price` as the column `price`."""
    return build_record_table(
        file.source, _FeedParser(file.source).parse(file.read_chunks()), "line"
    )


@dataclass
class _Element:
    name: str
    is_google: bool
    text: list[str] = field(default_factory=list)


class _FeedParser:
    """A streaming parser. It rejects a DOCTYPE, so no entity can be declared."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._stack: list[_Element] = []
        self._item_depth = self._item_line = 0
        self._fields: dict[tuple[bool, str], list[str]] = defaultdict(list)
        self._records: list[tuple[int, Record]] = []
        self._has_namespace = False
        self._parser = parser = expat.ParserCreate(namespace_separator=" ")
        parser.buffer_text = True
        parser.StartDoctypeDeclHandler = self._reject_doctype
        parser.StartNamespaceDeclHandler = self._declare_namespace
        parser.StartElementHandler = self._start_element
        parser.EndElementHandler = self._end_element
        parser.CharacterDataHandler = self._add_text

    def parse(self, chunks: Iterator[bytes]) -> Iterator[RecordChunk]:
        """Yield the products that end in each of the file's `chunks`."""
        # PHP templates often print a blank line before the declaration, which XML forbids.
        first_chunk = next(chunks).removeprefix(codecs.BOM_UTF8).lstrip()
        for chunk in chain([first_chunk], chunks, [b""]):
            try:
                self._parser.Parse(chunk, not chunk)
            except expat.ExpatError as error:
                cause = expat.ErrorString(error.code) if chunk else "the file is cut off"
                raise InputError(
                    f"{self._source}, line {error.lineno} is not well-formed XML: {cause}."
                ) from None
            except InputError:
                raise
            except ValueError, LookupError:  # expat has only Unicode and single-byte encodings.
                raise InputError(
                    f"{self._source} declares an unsupported encoding. Save it as UTF-8."
                ) from None
            yield self._records, []
            self._records = []

    def _raise_unsupported(self, cause: str) -> None:
        raise InputError(
            f"{self._source} is not a Google Merchant feed: {cause}. No other XML or HTML is "
            "read, so save the table as CSV."
        )

    def _reject_doctype(self, name: str, *_: object) -> None:
        self._raise_unsupported(f"it declares the DOCTYPE {name[:40]!r}")

    def _declare_namespace(self, _: str, uri: str | None) -> None:
        self._has_namespace |= bool(_GOOGLE_NAMESPACE.fullmatch(uri or ""))

    def _start_element(self, tag: str, attributes: dict[str, str]) -> None:
        namespace, _, name = tag.rpartition(" ")
        if not self._stack and name not in (path[0] for path in _ITEM_PATHS):
            self._raise_unsupported(f"its root element is <{name[:40]}>")
        if len(self._stack) >= MAX_DEPTH:
            self._raise_unsupported(f"its elements are nested more than {MAX_DEPTH} deep")
        self._stack.append(element := _Element(name, "base.google.com" in namespace))
        if name == "link" and attributes.get("rel", "alternate") == "alternate":  # Atom's link
            element.text.append(attributes.get("href", ""))
        if not self._item_depth and [parent.name for parent in self._stack] in _ITEM_PATHS:
            self._item_depth, self._item_line = len(self._stack), self._parser.CurrentLineNumber

    def _add_text(self, text: str) -> None:
        if self._item_depth:
            self._stack[-1].text.append(text)

    def _end_element(self, _: str) -> None:
        path = self._stack[self._item_depth :]
        element = self._stack.pop()
        if not self._item_depth:
            return
        if not path:
            self._end_item()
        elif len(path) > 1 and path[0].name in _PROSE_FIELDS:
            self._stack[-1].text += [" ", *element.text, " "]
        elif text := "".join(element.text).strip():
            # The price inside <g:shipping> is `shipping.price`.
            self._fields[path[0].is_google, ".".join(part.name for part in path)].append(text)

    def _end_item(self) -> None:
        if not self._has_namespace:
            self._raise_unsupported(
                "it does not declare the namespace http://base.google.com/ns/1.0"
            )
        # Google's element replaces the feed format's own, whose <author> is the shop.
        record: Record = {
            name: "|".join(texts)
            for (is_google, name), texts in self._fields.items()
            if is_google or not (name == "author" or (True, name) in self._fields)
        }
        self._records.append((self._item_line, record))
        self._fields.clear()
        self._item_depth = 0
