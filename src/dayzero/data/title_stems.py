"""Titles without their colours and sizes, which the variants of one product share."""

import re
from collections.abc import Sequence

import numpy as np

from dayzero.data.arrays import Ints, Keys, hash_texts
from dayzero.data.normalisation import fold_text

# Without accents. These are removed wherever they stand in a title.
_OPTION_WORDS = frozenset(
    " ".join(
        (
            "black white grey gray red blue green yellow orange pink purple brown beige navy ivory",
            "turquoise khaki teal burgundy maroon lilac violet magenta cyan fuchsia taupe charcoal",
            "silver gold aqua indigo crimson multicolour multicolor dark pale",
            "schwarz weiss grau rot blau grun gelb rosa lila braun turkis silber",
            "noir noire blanc blanche gris grise rouge bleu bleue vert verte jaune marron",
            "negro negra blanco blanca rojo roja azul verde amarillo amarilla morado",
            "nero nera bianco bianca grigio rosso rossa blu giallo zwart rood blauw groen geel",
            "small medium large xs xl xxl xxxl",
        )
    ).split()
)
# These mean something else in `Light Bulb` or `Hand Cream`, so they count only in a suffix.
_SUFFIX_WORDS = _OPTION_WORDS | frozenset(
    " ".join(
        (
            "light cream mint olive coral rose sand stone sage natural nude peach lavender denim",
            "heather melange camel mustard rust bronze copper wine clear colour color size s m l",
        )
    ).split()
)
_SUFFIX = re.compile(r"(?P<stem>.*\S)(?:, | [-–—/|] | ?[(\[])(?P<suffix>[^,(\[]+)")
_MAX_SUFFIX_WORDS = 4


class TitleStems:
    """A hash of the stem of each of `titles` and of its entry in `creators`, computed on demand."""

    def __init__(self, titles: Sequence[str], creators: Sequence[str]) -> None:
        self._titles, self._creators = titles, creators
        self._keys = np.zeros(len(titles), np.uint64)  # 0 until computed

    def get_keys(self, items: Ints) -> Keys:
        """Return the hash of each of `items`, which may have any shape."""
        if len(missing := items[self._keys[items] == 0]):
            missing = np.unique(missing)
            self._keys[missing] = hash_texts(
                f"{build_title_stem(self._titles[item])}\n{self._creators[item]}"
                for item in missing.tolist()
            )
        return self._keys[items]


def build_title_stem(title: str) -> str:
    """Return the words of `title` without colours and sizes: `Cap, Light Blue` gives `cap`."""
    while match := _SUFFIX.fullmatch(title):
        words = fold_text(match["suffix"], " ").split()
        if len(words) > _MAX_SUFFIX_WORDS or _SUFFIX_WORDS.isdisjoint(words):
            break
        title = match["stem"]
    words = fold_text(title, " ").split()
    return " ".join(word for word in words if word not in _OPTION_WORDS) or title
