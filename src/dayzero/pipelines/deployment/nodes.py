import logging
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from dayzero.data import schemas
from dayzero.data.catalogue import Catalogue
from dayzero.encoders.item_index import ItemIndex
from dayzero.encoders.settings import IndexSettings
from dayzero.engine.request import to_strings
from dayzero.pipelines.parameters import DeploymentParameters
from dayzero.recommender import Recommender
from dayzero.recommending import saved
from dayzero.recommending.advice import list_advice
from dayzero.recommending.inputs import InputData
from dayzero.scorers.fitting import fit_scorer
from dayzero.storage.cache import Arrays

logger = logging.getLogger(__name__)


def fit_recommender(
    scorer: str | None,
    settings: dict[str, Any],
    index_settings: IndexSettings,
    index: Arrays,
    catalogue: pd.DataFrame,
    ratings: pd.DataFrame,
    design: dict[str, Any],
) -> bytes:
    """Fit `scorer` with `settings` on `catalogue` and all `ratings`, and return its saved file.

    It uses the stored `index` with its `index_settings`, and the reader options in `design`.
    """
    deployment = DeploymentParameters(scorer=scorer, settings=settings)
    if not (run := deployment.build_experiment(index_settings)):
        return b""
    if run.uses_index and not index:
        logger.warning(
            "No recommender is saved: %s needs the item index, and no run of lm_scoring made one. "
            "Add such a run, or choose another deployment.scorer.",
            run.scorer,
        )
        return b""
    log, liked_from = ratings if len(ratings) else None, design["protocol"]["liked_from"]
    data = InputData.from_sources(Catalogue(catalogue), log, liked_from, None, design.get("events"))
    # The stored tables have dayzero's column names, and later ones will have the team's.
    columns = {name: to_strings(names) for name, names in design.get("columns", {}).items()}
    data = replace(data, input_config=data.input_config.model_copy(update={"columns": columns}))
    for message in list_advice(data, run.build_scorer()):
        logger.warning("%s", message)
    fitted = fit_scorer(
        run.build_scorer(), data.catalogue, data.ratings, ItemIndex.from_arrays(index), True
    )
    with TemporaryDirectory() as directory:
        saved.write_recommender(path := Path(directory, "recommender.zip"), data, fitted)
        return path.read_bytes()


def recommend_to_everyone(
    scorer: str | None, k: int, recommender: Recommender | None, ratings: pd.DataFrame
) -> pd.DataFrame:
    """Return the top `k` unseen items of `recommender`, a `scorer`, for each user in `ratings`."""
    if not (scorer and recommender and k and len(ratings)):
        return schemas.build_empty_table(schemas.recommendations)
    return recommender.recommend(k=k, all_users=True)
