from kedro.pipeline import Pipeline

from dayzero.pipelines.builders import build_node, build_pipeline, name_parameters
from dayzero.pipelines.reporting.nodes import draw_accuracy, measure, tabulate, write_report
from dayzero.pipelines.study import STUDY_DATASETS

_TITLE, _PAPER = name_parameters("reporting", "title", "paper")
_MEASURE_SETTINGS = name_parameters("reporting", "resamples", "examples")
_REPORT_INPUTS = (
    "metrics",
    "comparisons",
    "beside_the_paper",
    "example_lists",
    "study_design",
    "patterns",
    "prompts",
    "mining_counts",
    "completions",
    "run",
)


def create_pipeline() -> Pipeline:
    """Return the `reporting` pipeline."""
    return build_pipeline(
        "reporting",
        build_node(
            measure,
            [
                *_MEASURE_SETTINGS,
                "lm_scores",
                "collaborative_scores",
                "item_index",
                *STUDY_DATASETS,
            ],
            ["metrics", "comparisons", "example_lists"],
        ),
        build_node(
            tabulate, [_PAPER, "metrics", "patterns"], ["metrics_table", "beside_the_paper"]
        ),
        build_node(draw_accuracy, "metrics", "accuracy_chart"),
        build_node(
            write_report,
            {"title": _TITLE, "paper": _PAPER, **{name: name for name in _REPORT_INPUTS}},
            "report",
        ),
    )
