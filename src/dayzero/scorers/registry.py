"""Scorers by name. A new one is a class in this package and a line in `SCORERS`.

An external scorer is named as `MODULE:CLASS`, or by its entry point in `dayzero.scorers`. Nothing
is imported until `load_scorer_class` is called for it.
"""

import logging
import re
import sys
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dayzero.errors import InputError, build_unknown_name_error

if TYPE_CHECKING:
    from dayzero.scorers.base import Scorer

logger = logging.getLogger(__name__)

ENTRY_POINT_GROUP = "dayzero.scorers"
SCORERS = {
    "auto": "hybrid.auto:Auto",
    "index": "content.index:Index",
    "tfidf": "content.baselines:Tfidf",
    "sentence": "content.baselines:Sentence",
    "likelihood": "likelihood.causal:Likelihood",
    "nextsentence": "likelihood.next_sentence:NextSentence",
    "rm2": "collaborative.rm2:RM2",
    "ease": "collaborative.ease:Ease",
    "puresvd": "collaborative.puresvd:PureSVD",
    "itemknn": "collaborative.item_neighbours:ItemKNN",
    "userknn": "collaborative.basket_neighbours:UserKNN",
    "graphfilter": "collaborative.graph_filter:GraphFilter",
    "sessionknn": "collaborative.basket_neighbours:SessionKNN",
    "transitions": "collaborative.transitions:Transitions",
    "together": "collaborative.item_neighbours:Together",
    "trending": "collaborative.trending:Trending",
    "bpr": "collaborative.bpr:BPR",
    "svd": "collaborative.svd:SVD",
    "svdpp": "collaborative.svd:SVDpp",
    "nncosngbr": "collaborative.nncosngbr:NNCosNgbr",
    "uiritem": "collaborative.uiritem:UIRItem",
    "popularity": "collaborative.popularity:Popularity",
    "chance": "chance:Chance",
}
_ADDRESS_PATTERN = re.compile(r"\w+(\.\w+)*:\w+")


def find_builtin_name(name: str) -> str | None:
    """Return the key in `SCORERS` for `name`, which may be written as in a paper (`SVD++`)."""
    normalised = re.sub(r"[^\w:]|_", "", name.lower().replace("+", "p"))
    return normalised if normalised in SCORERS else None


def get_scorer_name(scorer_class: type[Scorer]) -> str:
    """Return the built-in name of `scorer_class`, or else its `MODULE:CLASS` address."""
    address = f"{scorer_class.__module__}:{scorer_class.__name__}"
    return next((name for name in SCORERS if resolve_scorer_address(name) == address), address)


def resolve_scorer_address(name: str) -> str:
    """Return the `MODULE:CLASS` address of `name`. The module may be in the working directory."""
    if builtin_name := find_builtin_name(name):
        return f"dayzero.scorers.{SCORERS[builtin_name]}"
    if _ADDRESS_PATTERN.fullmatch(name):
        if str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
        return name
    from importlib.metadata import entry_points

    plugins = {point.name: point.value for point in entry_points(group=ENTRY_POINT_GROUP)}
    if name not in plugins:
        raise build_unknown_name_error("scorer", name, [*SCORERS, *plugins])
    return plugins[name]


def is_imported(name: str) -> bool:
    """Return whether loading the scorer `name` would import nothing from outside the package."""
    module, _, class_name = resolve_scorer_address(name).partition(":")
    return bool(find_builtin_name(name)) or class_name in getattr(
        sys.modules.get(module), "__dict__", ()
    )


def load_scorer_class(name: str) -> type[Scorer]:
    """Import and return the scorer class for `name`, or raise `InputError`."""
    from dayzero.scorers.base import Scorer

    module, _, class_name = resolve_scorer_address(name).partition(":")
    try:
        scorer_class = getattr(import_module(module), class_name, None)
    except (ImportError, SyntaxError) as error:
        raise InputError(f"The scorer {name} cannot be imported: {error}.") from None
    if (
        not (isinstance(scorer_class, type) and issubclass(scorer_class, Scorer))
        or scorer_class.__abstractmethods__
    ):
        raise InputError(
            f"{module} has no {class_name} that is a dayzero.Scorer with a fit method."
        )
    return scorer_class


def build_scorer(
    name: str | type[Scorer], settings: Mapping[str, Any] | None = None, **options: Any
) -> Scorer:
    """Return a scorer with validated settings.

    Args:
        name: A scorer's name, address or class.
        settings: Values of its fields. An unknown field is an error.
        options: Defaults for those fields. One that the scorer lacks is ignored with a warning.
    """
    if name == "auto" and options.get("prompt"):
        name = "likelihood"  # `auto` has no prompt.
    scorer_class = load_scorer_class(name) if isinstance(name, str) else name
    set_options = {key: value for key, value in options.items() if value is not None}
    for unused in sorted(set_options.keys() - scorer_class.model_fields.keys() - {"kind"}):
        logger.warning("The %s scorer uses no %s.", get_scorer_name(scorer_class), unused)
    applicable_options = {
        key: value for key, value in set_options.items() if key in scorer_class.model_fields
    }
    return scorer_class.parse(
        {**applicable_options, **(settings or {})}, f"The {get_scorer_name(scorer_class)} scorer"
    )
