"""A recommender that works before anyone has rated anything."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dayzero.errors import InputError

if TYPE_CHECKING:
    from dayzero.data.ratings import History
    from dayzero.engine.request import ListOptions
    from dayzero.recommender import Recommender
    from dayzero.report.evaluation import Evaluation, evaluate
    from dayzero.scorers.base import Model, Scorer, Training

__all__ = [
    "Evaluation",
    "History",
    "InputError",
    "ListOptions",
    "Model",
    "Recommender",
    "Scorer",
    "Training",
    "evaluate",
]
__version__ = "0.4.0"

# Each is imported on first use, so that `dayzero --help` does not wait for pandas.
_MODULES = {
    "data.ratings": ["History"],
    "recommender": ["Recommender"],
    "engine.request": ["ListOptions"],
    "report.evaluation": ["Evaluation", "evaluate"],
    "scorers.base": ["Model", "Scorer", "Training"],
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
