"""Parsing the series and the volume number in a title, such as `Dune Messiah (Dune, #2)`."""

import re
from typing import NamedTuple

_CARDINALS = (
    "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen twenty",
    "eins zwei drei vier fünf sechs sieben acht neun zehn",
    "un deux trois quatre cinq six sept huit neuf dix",
    "uno dos tres cuatro cinco seis siete ocho nueve diez",
)
_ORDINALS = (
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth",
    "erste zweite dritte vierte fünfte sechste siebte achte neunte zehnte",
    "erster zweiter dritter vierter fünfter sechster siebter achter neunter zehnter",
    "primera segunda tercera cuarta quinta sexta séptima octava novena décima",
)
_ROMAN_UNITS = ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")
_NUMBERS_BY_WORD = {
    word: number
    for words in (*_CARDINALS, *_ORDINALS, "一 二 三 四 五 六 七 八 九 十")
    for number, word in enumerate(words.split(), start=1)
} | {"x" * (number // 10) + _ROMAN_UNITS[number % 10]: number for number in range(1, 40)}

# Three digits at most, so that no year is a volume.
_DIGITS = r"\d{1,3}(?:\.\d{1,2})?(?!\d)"
_NUMBER = rf"{_DIGITS}|(?:{'|'.join(' '.join(_CARDINALS).split())}|[ivx]{{1,7}})\b"
_ORDINAL = rf"\d{{1,2}}(?:st|nd|rd|th|\.)|{'|'.join(' '.join(_ORDINALS).split())}"
# A spaced separator may also begin a subtitle, as in `Vol. 3 - 100 Recipes`.
_RANGE_SEPARATOR = r"[-–&+]|\s?(?:[-–&+]|and|to|bis|und|à)\s?(?=#?[\w.]++(?!\s\w))"
_RANGE = rf"(?P<first>{_NUMBER})(?:(?:{_RANGE_SEPARATOR})#?(?P<last>{_NUMBER}))?"
# These words name nothing but volumes, so any text may follow the number.
_VOLUME_WORDS = r"vols?|volumes|tomes?|tomos?|bd\.|staffel|saison|temporada|stagione|seizoen"
# These also occur in `Mi Band 3 Strap` and `4 Season 2 Person Tent`.
_AMBIGUOUS_WORDS = (
    "volumen?|books?|bk|band|bände|buch|livres?|libros?|livro|deel|том|книга|сезон|seasons?|"
    "part|pt|teil|partie|parte|series"
)
_WORDS = f"{_VOLUME_WORDS}|{_AMBIGUOUS_WORDS}"
# The model names `Galaxy Book 2` and `Mi Band 3` have the form of `Naruto Band 3`.
_MODEL_WORDS = ("book", "band", "part")
# A novel's own title may precede the name of its series.
_BOOK_WORDS = ("book", "band", "bd.", "buch", "tome", "livre", "libro", "deel")

# Every title that can be parsed matches this, in the syntax that Python and RE2 share.
VOLUME_HINT_PATTERN = rf"#|[巻卷권季期册]|(?:^|[^a-z])(?:{_WORDS})(?:[^a-z]|$)"

_BRACKETED = re.compile(
    rf"[(\[](?P<name>[^#()\[\]]*(?:\([^()]*\))?[^#()\[\]]*)#\s?{_RANGE}"
    r"(?P<rest>\s?(?:[,;:+][^()\[\]]*)?)[)\]]",
    re.IGNORECASE,
)
_WORD_FIRST = re.compile(
    rf"\b(?P<word>{_WORDS})(?:\.?\s|\.|(?=\d))(?:#|n[or°]\.?\s?)?{_RANGE}", re.IGNORECASE
)
_NUMBER_FIRST = re.compile(
    rf"(?<![\w.])(?P<first>{_ORDINAL})\s(?P<word>season|series|volume|band|staffel|temporada)\b",
    re.IGNORECASE,
)
_EAST_ASIAN = re.compile(
    r"(?:[第제]\s?(?P<first>\d{1,3}|[一二三四五六七八九十])\s?[巻卷권季期册])"
    r"|(?<!\d)(?<![全전共])(?P<plain>\d{1,3})\s?[巻卷권](?!\w)"
)
_ISSUE = re.compile(rf"\s#(?P<first>{_DIGITS})(?=$|:| [-–(])")
_BOUNDARY = re.compile(r"$|\s?[:;)\]]|[,.](?!\d)|\s[-–—(\[/|~]")
_SERIES_AFTER = re.compile(
    r"\s(?:of|in|der|de)\s(?:\d+\s?[)\]]|(?P<name>[^\W\d][^():\[\]]*))", re.IGNORECASE
)
_UNIT = re.compile(
    r"\s?(?:[%\"'/°]|[.,]\d|-?(?:[mcdk]?[lgm]|oz|fl|x|lit(?:er|re)s?|gal|cu|lbs?|ft|inch(?:es)?"
    r"|pack|pk|pcs?|pieces?|ct|count|pairs?|pages|person|man)\b)",
    re.IGNORECASE,
)
_SPLIT_PART = re.compile(r"\bpart (\d)\b", re.IGNORECASE)
_NAME_ENDING = re.compile(r" (?:(?:the |die )?(?:complete|komplette)|the|die)$", re.IGNORECASE)
_SEPARATORS = " ,.:;([–—-"
_ATTRIBUTE_NAME = re.compile(
    r"\b(?:size|colou?r|shade|model|item|part|style|no|number|sku|ref|type|gauge)$"
    r"|^(?:pack|set|box)(?: of \d+)?$|^\d+[ -]?(?:pack|count|ct|pcs|pieces|oz|ml)$",
    re.IGNORECASE,
)
_SEGMENT_SEPARATOR = re.compile(r": | [-–—] |\. ")
_COLUMN_VALUE = re.compile(rf"(?:(?:{_WORDS}|no|nr)\.?\s?)?#?{_RANGE}(?: of \d+)?", re.IGNORECASE)
_SERIES_CELL = re.compile(rf"(?P<name>.*?\S)(?:\s?#\s?|\s\[|\s?[,;]\s){_RANGE}\]?", re.IGNORECASE)


class Volume(NamedTuple):
    """An item's position in a series.

    Args:
        series_name: The series, as the title writes it.
        first: The volume's number. One that is not whole marks a side story.
        last: The last volume that the item contains, which exceeds `first` in an omnibus.
        is_ambiguous: Whether the number could also be that of a model or a size.
        short_name: The last segment of `series_name`, for the form `Title: Series, Book 3`.
    """

    series_name: str
    first: float
    last: float
    is_ambiguous: bool = False
    short_name: str = ""


def parse_volume_title(title: str) -> Volume | None:
    """Return the volume that `title` states, or None."""
    if "#" in title and (volume := _parse_bracketed(title)):
        return volume
    for pattern in (_WORD_FIRST, _NUMBER_FIRST):
        for worded in pattern.finditer(title):
            if volume := _parse_worded(title, worded):
                return volume
    if match := _EAST_ASIAN.search(title):
        return _create_volume(title[: match.start()], match["first"] or match["plain"], None)
    if match := _ISSUE.search(title):
        return _create_volume(title[: match.start()], match["first"], None, is_ambiguous=True)
    return None


def parse_volume_range(cell: str) -> tuple[float, float] | None:
    """Return the first and the last number in the `cell` of a volume column, or None."""
    match = _COLUMN_VALUE.fullmatch(cell)
    return _parse_range(match["first"], match["last"]) if match else None


def parse_volume_cells(series_cell: str, volume_cell: str, title: str) -> Volume | None:
    """Return the volume that an item's columns state, or None.

    Args:
        series_cell: The series' name, perhaps followed by the number, as in `Dune #2`.
        volume_cell: The number or the range, such as `2`, `Vol. II` or `1-3`. It may be blank.
        title: The source of the number if neither cell has one.
    """
    if numbers := parse_volume_range(volume_cell):
        return Volume(series_cell, *numbers)
    if volume := parse_volume_title(series_cell):
        return volume._replace(is_ambiguous=False, short_name="")
    if match := _SERIES_CELL.fullmatch(series_cell):
        return _create_volume(match["name"], match["first"], match["last"])
    volume = parse_volume_title(title) or parse_volume_title(f"{series_cell}: {title}")
    return volume and Volume(series_cell, volume.first, volume.last, volume.is_ambiguous)


def _parse_bracketed(title: str) -> Volume | None:
    if not (match := _BRACKETED.search(title)):
        return None
    name = match["name"].removeprefix("Includes: ").rpartition(";")[2]
    volume = _create_volume(name, match["first"], match["last"])
    if volume and (part := _SPLIT_PART.search(match["rest"])):
        number = volume.first + (int(part[1]) - 1) / 1000  # A later part counts as a side story.
        return volume._replace(first=number, last=number)
    return volume


def _parse_worded(title: str, match: re.Match[str]) -> Volume | None:
    before, after, word = title[: match.start()], title[match.end() :], match["word"].lower()
    first, last = match["first"], match.groupdict().get("last")
    if (series := _SERIES_AFTER.match(after)) and series["name"]:
        return _create_volume(series["name"], first, last)
    if _UNIT.match(after):
        return None
    is_terminated = bool(series or _BOUNDARY.match(after))
    is_ambiguous = not (is_terminated or re.fullmatch(_VOLUME_WORDS, word))
    bracket = max(before.rfind("("), before.rfind("["))
    is_bracketed = bracket > max(before.rfind(")"), before.rfind("]"))
    if is_bracketed and before[bracket + 1 :].strip():
        return _create_volume(before[bracket + 1 :], first, last, is_ambiguous)
    is_punctuated = is_bracketed or before.rstrip().endswith((",", ":", ";", ".", "-", "–", "—"))
    # Toys are released in series too, and a title then goes on to name the figure.
    if word == "series" and not (is_punctuated and not after) and match.re is _WORD_FIRST:
        return None
    is_ambiguous |= word in _MODEL_WORDS and first.isdecimal() and not is_punctuated
    is_ambiguous |= word == "series"
    volume = _create_volume(before, first, last, is_ambiguous)
    if volume and word in _BOOK_WORDS:
        _, *segments = _SEGMENT_SEPARATOR.split(volume.series_name)
        return volume._replace(short_name="".join(segments[-1:]))
    return volume


def _create_volume(
    name: str, first: str, last: str | None, is_ambiguous: bool = False
) -> Volume | None:
    name = _NAME_ENDING.sub("", name.rstrip(_SEPARATORS)).rstrip(_SEPARATORS).lstrip()
    if not name or _ATTRIBUTE_NAME.search(name) or not (numbers := _parse_range(first, last)):
        return None
    return Volume(name, *numbers, is_ambiguous)


def _parse_range(first: str, last: str | None) -> tuple[float, float] | None:
    if (start := _parse_number(first)) is None:
        return None
    return start, max(start, _parse_number(last or first) or start)


def _parse_number(text: str) -> float | None:
    if text[0].isdecimal():
        return float(text.lower().rstrip(".stndrh"))
    return _NUMBERS_BY_WORD.get(text.lower())
