from kedro.pipeline import Pipeline

from dayzero.pipelines.builders import build_node, build_pipeline, name_parameters
from dayzero.pipelines.deployment.nodes import fit_recommender, recommend_to_everyone

_SCORER, _SETTINGS, _K = name_parameters("deployment", "scorer", "settings", "k")
_TRAINING_INPUTS = ["params:lm_scoring.index", "item_index", "catalogue", "ratings", "study_design"]


def create_pipeline() -> Pipeline:
    """Return the `deployment` pipeline."""
    return build_pipeline(
        "deployment",
        build_node(fit_recommender, [_SCORER, _SETTINGS, *_TRAINING_INPUTS], "recommender"),
        build_node(
            recommend_to_everyone, [_SCORER, _K, "recommender", "ratings"], "recommendations"
        ),
    )
