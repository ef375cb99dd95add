from kedro.pipeline import Pipeline

from dayzero.pipelines.builders import build_node, build_pipeline
from dayzero.pipelines.collaborative_baselines.nodes import score_with_ratings
from dayzero.pipelines.study import STUDY_DATASETS


def create_pipeline() -> Pipeline:
    """Return the `collaborative_baselines` pipeline."""
    inputs = ["params:collaborative_baselines.runs", *STUDY_DATASETS]
    return build_pipeline(
        "collaborative_baselines", build_node(score_with_ratings, inputs, "collaborative_scores")
    )
