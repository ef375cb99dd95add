"""Opening a recommender of format version 1, which held a scorer's arrays by their names."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dayzero.data.catalogue import Catalogue
from dayzero.data.events import detect_measure
from dayzero.data.ratings import Ratings
from dayzero.encoders.item_index import ItemIndex
from dayzero.recommending.inputs import InputConfig, InputData
from dayzero.scorers import registry
from dayzero.scorers.base import Model
from dayzero.scorers.fitting import FittedScorer, fit_scorer
from dayzero.storage.cache import Arrays

_THRESHOLD_BY_MAX_RATING = ((1, 0.5), (5, 4), (10, 8), (100, 80))


def convert_data(
    choices: dict[str, Any], catalogue: Catalogue, log: pd.DataFrame | None
) -> InputData:
    """Return the inputs from the manifest's `choices`, the `catalogue` and the event `log`."""
    config = {"liked_from": choices["liked_from"], "columns": choices.get("columns", {})}
    if log is not None:
        config["fitted_from"] = _convert_threshold(choices, log)
        config["measure"] = detect_measure(log)
    return InputData(catalogue, log, InputConfig.parse(config, "The saved recommender"))


def convert_model(choices: dict[str, Any], data: InputData, arrays: Arrays) -> FittedScorer:
    """Restore iteratively trained models, and refit the rest with no language model.

    Args:
        choices: The manifest's scorer name and settings.
        data: The result of `convert_data`.
        arrays: The archive's arrays by name.
    """
    catalogue = data.catalogue
    if not (name := registry.find_builtin_name(choices["scorer"])):
        raise ValueError("it names an unknown scorer")
    scorer = registry.build_scorer(name, choices["settings"])
    if data.ratings and (model := _restore_factor_model(name, scorer, data.ratings, arrays)):
        return FittedScorer(scorer, model, None, len(catalogue))
    index = None
    if scorer.index_settings():
        index_arrays = {key.removeprefix("index."): array for key, array in arrays.items()}
        if not (index := ItemIndex.from_arrays(index_arrays)):
            raise KeyError("the item index")
    if name == "auto" and data.log is None and any(key.startswith("evidence.") for key in arrays):
        raise KeyError("ratings.parquet")
    if name == "rm2":  # Its file of weights may be gone.
        fitted = fit_scorer(
            scorer.model_copy(update={"item_weights": None}), catalogue, data.ratings
        )
        weighted: Any = fitted.model
        model = replace(weighted, log_weights=arrays["log_weights"])
        return replace(fitted, scorer=scorer, model=model)
    return fit_scorer(scorer, catalogue, data.ratings, index, use_cache=True)


def _convert_threshold(choices: dict[str, Any], log: pd.DataFrame) -> float:
    """Return the like threshold, and binarise the counts of `log`, as version 1 did."""
    highest = log["rating"].max() if log["rating"].notna().any() else 0
    default = next(
        (like_threshold for top, like_threshold in _THRESHOLD_BY_MAX_RATING if highest <= top), 1
    )
    threshold: float = choices.get("fitted_from") or choices["liked_from"] or default
    if "count" not in log:
        return threshold
    if (liked := log.pop("count") >= threshold).all():
        return 0
    log["count"] = np.where(liked, 1, 0.5)
    return 1


def _restore_factor_model(name: str, scorer: Any, ratings: Ratings, arrays: Arrays) -> Model | None:
    if name not in ("bpr", "svd", "svdpp"):
        return None
    from dayzero.scorers.collaborative.bpr import BPRModel
    from dayzero.scorers.collaborative.svd import SVDModel

    model_class = BPRModel if name == "bpr" else SVDModel
    return model_class(ratings, scorer, arrays["people"], arrays["items"], arrays["biases"])
