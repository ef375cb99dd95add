"""Finding an attribute that looks like sales figures, to suggest it as the role `popularity`."""

import re

import numpy as np
import pandas as pd

from dayzero.data import values
from dayzero.data.arrays import Floats
from dayzero.data.normalisation import fold_text, strip_type_suffix

# What a column counts, the most direct sign of demand first. Names are without accents.
_MEASURES = (
    r"sales|sold|orders|ordered|purchases|purchased|bought|bookings|loans|borrows|borrowed"
    r"|checkouts|circulations?|rentals|(?:sale|order|purchase|booking|loan|borrow|checkout)count"
    r"|verkaufe|verkauft\w{0,2}|verkaufs(?:zahl|zahlen|menge)|absatz(?:menge)?|bestellungen"
    r"|ausleihen|ausleihzahl(?:en)?|ventes|vendue?s?|commandes|prets|emprunts|ventas|vendid[oa]s?"
    r"|pedidos|prestamos|vendas|vendite|vendut[ie]|verkocht",
    r"downloads|installs|plays|streams|listens|listeners|owners|members|subscribers|enroll?ments"
    r"|citations|(?:download|install|play|stream|listen|citation)count|telechargements|descargas",
    r"revenue|umsatz",
    r"reviews|ratings|votes|(?:review|rating|vote)count|ratingnumber|bewertungen|rezensionen|avis"
    r"|resenas|valoraciones",
    r"(?:page)?views|clicks|visits|likes|favou?rites|(?:view|click|like)count|aufrufe|vues|visitas",
    r"popularity|popularitat|popularite|popularidad",
)
_QUANTITIES = r"total(?:es)?|count|cnt|num|number|no|n|nb|of|qty|quantity|units?|copies|items|times"
# These may follow the measure. Any other word after it names something else, as in `sales rank`.
_QUALIFIERS = (
    rf"{_QUANTITIES}|volume|figures|last|past|previous|this|in|all|time|to|todate|per|ytd|mtd|ttm"
    r"|lifetime|(?:year|month|week|day|quarter)(?:s|ly)?|annual|gesamt|vorjahr|millions|global"
    r"|\d+|[dmqwy]|l|ly|fy"
)
_MEASURE_PATTERNS = tuple(
    re.compile(rf"(?:^| )(?:{_QUANTITIES})*(?:{measure})(?: ?(?:{_QUALIFIERS}))*$")
    for measure in _MEASURES
)
_OTHER_MEANING = re.compile(
    r"\b(?:price|preis|prix|precio|cost|tax|stock|inventory|bestand|available|left|remaining|id"
    r"|code|sku|rank\w*|rang|position|avg|average|mean|max|maximum|min|minimum|limit|allowed|date"
    r"|since|until|back|on|open|pending|returned|refunded|cancell?ed|lost|negative|bad|percent|pct"
    r"|target|not|is|has|cast|crew)\b|^(?:(?:last|first|year|days?) )+(?:sold|ordered|purchased)$"
    r"|\b(?:sales|orders|loans) (?:no|number)$"
)
_WORD_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[^\W\d])(?=\d)")
_COUNT_SUFFIX = re.compile(r"(?<=[^s]) (?=count\b)|(?<=rating) (?=number\b)")
_MIN_DISTINCT_VALUES, _MAX_STARS = 3, 10
_MIN_POPULARITY_SKEW = 1.25  # the mean over the median, which is about 1 for ranks


def find_sales_column(table: pd.DataFrame) -> str | None:
    """Return the name of the column of `table` that best measures demand, or None."""
    candidates = []
    for name in map(str, table.columns):
        words = _split_name(name)
        matches = (bool(pattern.search(words)) for pattern in _MEASURE_PATTERNS)
        tier = next((tier for tier, is_match in enumerate(matches) if is_match), None)
        if tier is not None and not _OTHER_MEANING.search(words):
            numbers = _read_numbers(table[name])
            if _is_demand(numbers, words):
                candidates.append((tier, -numbers.sum(), name))  # A total exceeds its parts.
    return min(candidates)[2] if candidates else None


def _split_name(name: str) -> str:
    words = fold_text(_WORD_BOUNDARY.sub(" ", strip_type_suffix(name)), " ").split()
    return _COUNT_SUFFIX.sub("", " ".join(words).replace("to date", "todate"))


def _read_numbers(column: pd.Series) -> Floats:
    """Return the filled cells as the role `popularity` would read them, with NaN for other text."""
    column = column.dropna()
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(float)
    texts = column.astype("str")
    try:
        return values.parse_counts(texts[~values.is_blank(texts)])
    except values.AmbiguousValueError:
        return np.zeros(0)


def _is_demand(numbers: Floats, words: str) -> bool:
    distinct_count = len(np.unique(numbers))
    if distinct_count < _MIN_DISTINCT_VALUES or np.isnan(numbers).any() or np.median(numbers) < 0:
        return False
    if words in ("ratings", "reviews", "bewertungen", "avis", "valoraciones"):
        return bool(numbers.max() > _MAX_STARS and not (numbers % 1).any())
    if "popular" in words and not (numbers % 1).any() and distinct_count > 0.9 * len(numbers):
        return bool(numbers.mean() > _MIN_POPULARITY_SKEW * np.median(numbers))
    return True
