"""Parsing catalogue titles, such as `Matrix, The (1999)`, and building their lookup keys."""

import html
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from html.entities import html5
from typing import NamedTuple

from dayzero.data.normalisation import fold_text

MAX_TITLE_LENGTH = 1000
TITLE_TOO_LONG_MESSAGE = f"is longer than the limit of {MAX_TITLE_LENGTH:,} characters"
SERIES_PATTERN = re.compile(r"\s?\([^()]*#[^()]*\)$")  # as Goodreads writes it: `Dune (Dune, #1)`
_ARTICLES = "The|A|An|Le|La|Les|L'|Un|Une|El|Los|Las|Una|Il|Lo|Gli|Der|Die|Das|Ein|Eine|Den|Det|Het"
_ARTICLE_LAST = re.compile(rf"(?P<rest>.+?), (?P<article>{_ARTICLES}|THE|the)(?P<subtitle>: .+)?")
# `(1999)`, a series' `(2006–2007)`, or MovieLens 100K's `(1995) (V)` for a video.
_YEAR = re.compile(r"(?P<rest>.*?\S) ?\((?P<year>1[5-9]\d\d|20\d\d)(?:[-–]\d{0,4})?\)(?: \(T?V\))?")
_OTHER_TITLE = re.compile(r"(?P<rest>.*\S) \((?:a\.k\.a\.? )?(?P<other>[^()]+)\)")
_DATED = re.compile(r"\S ?\((1[6-9]\d|20[0-3])\d\)$")
_ESCAPE = re.compile(r"&(?:amp;)*(#\d{1,7}|#[xX][\da-fA-F]{1,6}|[A-Za-z]\w{1,30});")
_FIRST_ARTICLE = re.compile(rf"^(?:{_ARTICLES})(?: |(?<='))", re.IGNORECASE)
_SUBTITLE = re.compile(r" ?[:;] | [-–—/] | ?\(")


class ParsedTitle(NamedTuple):
    """A title in natural word order, with its year and its alternative titles."""

    text: str
    year: int | None
    other_titles: tuple[str, ...]


def parse_catalogue_titles(names: Sequence[str]) -> list[ParsedTitle]:
    """Return a catalogue's `names` unchanged, unless as a whole they are in MovieLens's format.

    That format has a year in brackets after 80% of the titles or, if the years have a separate
    column, `The` at the end of nearly all the titles that have it.
    """
    names = [_normalise_text(name) for name in names]
    titles = [_parse_title(name) for name in names]
    if sum(bool(_DATED.search(name)) for name in names) >= 0.8 * len(names):
        # Brackets that are all that tells two items apart, as a size does, are part of the name.
        variant_counts = Counter(title[:2] for title in set(titles) if title.other_titles)
        return [
            title
            if variant_counts[title[:2]] < 2
            else ParsedTitle(name.rpartition(" (")[0], title.year, ())
            for name, title in zip(names, titles, strict=True)
        ]
    trailing_article_count = sum(name.endswith(", The") for name in names)
    has_trailing_articles = trailing_article_count >= max(
        3, 4 * sum(name.startswith("The ") for name in names)
    )
    # The parsed form remains an alternative title, so that lookups find it.
    return [
        ParsedTitle(text, None, (*_strip_series(name), *[title.text] * (title.text != text)))
        for name, title in zip(names, titles, strict=True)
        for text in [_move_article_to_front(name) if has_trailing_articles else name]
    ]


def unescape_html(text: str) -> str:
    """Return `text` with complete HTML escapes decoded, even if doubled. `R&D` is unchanged."""
    if "&" not in text:
        return text
    return _ESCAPE.sub(_decode_escape, text)


def _decode_escape(escape: re.Match[str]) -> str:
    name = escape[1]
    return html.unescape(f"&{name};") if name[0] == "#" else html5.get(f"{name};", escape[0])


def _normalise_text(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", unescape_html(name)).split())


def _strip_series(text: str) -> tuple[str, ...]:
    series = text.endswith(")") and SERIES_PATTERN.search(text, 1)
    return (text[: series.start()],) if series else ()


def clean_title(name: str) -> ParsedTitle:
    """Parse `name`: `Contempt (Mépris, Le) (1963)` is `Contempt`, 1963 and `Le Mépris`.

    Brackets hold other titles only if a year follows them, as in MovieLens. Otherwise they are part
    of the name, as in `Creep (Acoustic)`.
    """
    return _parse_title(_normalise_text(name))


def _parse_title(text: str) -> ParsedTitle:
    year, other_titles = None, []
    if text.endswith(")") and (year_match := _YEAR.fullmatch(text)):
        text, year = year_match["rest"], int(year_match["year"])
        while (title_match := _OTHER_TITLE.fullmatch(text)) and not title_match["rest"].endswith(
            " or"
        ):
            text = title_match["rest"]
            other_titles.append(_move_article_to_front(title_match["other"].strip()))
    return ParsedTitle(
        _move_article_to_front(text), year, (*_strip_series(text), *reversed(other_titles))
    )


def _move_article_to_front(text: str) -> str:
    match = ", " in text and _ARTICLE_LAST.fullmatch(text)
    # `Die, Mommie, Die` already starts with its article.
    if not match or re.match(rf"{match['article']}\b", text):
        return text
    space = "" if match["article"].endswith("'") else " "
    return f"{match['article']}{space}{match['rest']}{match['subtitle'] or ''}"


def build_lookup_key(title: str) -> str:
    """Return `title` without case, accents, punctuation and spaces."""
    return fold_text(title.replace("&", "and")) or title


def build_query_keys(query: str) -> list[str]:
    """Return the lookup keys of `query`: as written, then with a trailing article moved first."""
    rest, comma, article = query.rpartition(",")
    keys = [build_lookup_key(query)]
    if comma and re.fullmatch(_ARTICLES, article.strip(), re.IGNORECASE):
        keys.append(build_lookup_key(article + rest))
    return keys


def build_short_forms(title: str) -> set[str]:
    """Return the forms of `title` without its article, its subtitle or both."""
    full_title = clean_title(title).text
    forms = {title, full_title, _move_article_to_front(_SUBTITLE.split(full_title, 1)[0])}
    return {short for form in forms for short in (form, strip_article(form)) if short}


def strip_article(title: str) -> str:
    """Return `title` without a leading article."""
    return _FIRST_ARTICLE.sub("", title)
