from kedro.pipeline import Pipeline

from dayzero.pipelines.builders import build_node, build_pipeline
from dayzero.pipelines.ingestion.nodes import clean_catalogue, clean_ratings, draw_cases


def create_pipeline() -> Pipeline:
    """Return the `ingestion` pipeline."""
    return build_pipeline(
        "ingestion",
        build_node(clean_catalogue, "raw_catalogue", "catalogue"),
        build_node(clean_ratings, ["raw_ratings", "catalogue"], "ratings"),
        build_node(
            draw_cases,
            ["raw_ratings", "catalogue", "ratings", "params:ingestion"],
            ["cases", "study_design"],
        ),
    )
