from dataclasses import replace
from typing import Any

import pandas as pd

from dayzero.data.catalogue import Catalogue
from dayzero.encoders.indexing import get_or_build_index
from dayzero.encoders.item_index import ItemIndex
from dayzero.encoders.settings import IndexSettings
from dayzero.engine.preview import log_preview_list
from dayzero.evaluation.experiment import Experiment
from dayzero.evaluation.runs import score_runs
from dayzero.pipelines.parameters import merge_run_settings
from dayzero.pipelines.study import build_study
from dayzero.scorers.likelihood.completion import generate_completions
from dayzero.storage.cache import Arrays
from dayzero.storage.serialization import serialize


def build_index(settings: IndexSettings, is_needed: bool, catalogue: pd.DataFrame) -> Arrays:
    """Encode each item of `catalogue` by `settings`, if the index `is_needed`, with no ratings."""
    if not is_needed:
        return {}
    log_preview_list(items := Catalogue(catalogue), settings)
    return serialize(get_or_build_index(items, settings))


def score_with_language_models(
    experiments: dict[str, Experiment],
    shared: dict[str, Any],
    index_settings: IndexSettings,
    prompts: pd.DataFrame,
    index: Arrays,
    *study: Any,
) -> pd.DataFrame:
    """Rank the test cases of `study` for each of `experiments`, with the item `index`.

    Each takes the settings `shared` or `index_settings`. The development cases select among the
    mined `prompts`.
    """
    runs = [
        run.expand_mined_prompts(prompts["template"].tolist())
        for run in merge_run_settings(experiments, shared, index_settings)
    ]
    if (items := ItemIndex.from_arrays(index)) and items.sentences is None:
        runs = [run for run in runs if not (run.scorer == "sentence" and run.baseline)]
    return score_runs(runs, replace(build_study(*study), index=items))


def complete_prompts(settings: dict[str, Any], user_count: int, *datasets: Any) -> pd.DataFrame:
    """Generate text by `settings` for `user_count` test users of `datasets`, and find titles."""
    study = build_study(*datasets)
    histories = (
        study.test_splits[0].build_histories(study.protocol.history_length)
        if study.test_splits
        else []
    )
    return generate_completions(study.catalogue, histories[:user_count], settings)
