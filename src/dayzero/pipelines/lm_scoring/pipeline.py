from kedro.pipeline import Pipeline

from dayzero.pipelines.builders import build_node, build_pipeline, name_parameters
from dayzero.pipelines.lm_scoring.nodes import (
    build_index,
    complete_prompts,
    score_with_language_models,
)
from dayzero.pipelines.study import STUDY_DATASETS


def create_pipeline() -> Pipeline:
    """Return the `lm_scoring` pipeline."""
    scoring_settings = name_parameters("lm_scoring", "runs", "shared", "index")
    return build_pipeline(
        "lm_scoring",
        build_node(
            build_index,
            [*name_parameters("lm_scoring", "index", "needs_index"), "catalogue"],
            "item_index",
        ),
        build_node(
            score_with_language_models,
            [*scoring_settings, "prompts", "item_index", *STUDY_DATASETS],
            "lm_scores",
        ),
        build_node(
            complete_prompts,
            [*name_parameters("lm_scoring", "shared", "completions"), *STUDY_DATASETS],
            "completions",
        ),
    )
