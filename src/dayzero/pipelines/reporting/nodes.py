import json
from dataclasses import replace
from typing import Any

import pandas as pd

from dayzero.encoders.item_index import ItemIndex
from dayzero.mining.ngrams import select_shareable_patterns
from dayzero.pipelines.study import build_study
from dayzero.report import charts, page
from dayzero.report.evaluation import Evaluation
from dayzero.report.papers import PaperValues
from dayzero.storage.cache import Arrays


def measure(
    resample_count: int,
    example_count: int,
    lm_scores: pd.DataFrame,
    collaborative_scores: pd.DataFrame,
    index: Arrays,
    *data: Any,
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Return the metrics with their intervals, paired tests, and a few users' lists.

    They cover `lm_scores` and `collaborative_scores` on the study `data` with its item `index`.
    Each interval has `resample_count` bootstrap samples, and `example_count` users are shown.
    """
    scores = pd.concat([lm_scores, collaborative_scores], ignore_index=True)
    study = replace(build_study(*data), index=ItemIndex.from_arrays(index))
    results = Evaluation.of(scores, study, resample_count, example_count)
    return results.metrics, results.comparisons, results.example_lists


def tabulate(
    paper: PaperValues, metrics: pd.DataFrame, patterns: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return `metrics` for spreadsheets, and with `patterns` beside those of the `paper`."""
    return metrics, paper.compare_results(metrics, select_shareable_patterns(patterns))


def draw_accuracy(metrics: pd.DataFrame) -> dict[str, Any]:
    """Plot each scorer's accuracy in `metrics`, with its interval."""
    return dict(json.loads(charts.move_labels_to_margin(charts.plot_accuracy(metrics)).to_json()))


def write_report(title: str, paper: PaperValues, patterns: pd.DataFrame, **datasets: Any) -> str:
    """Render `patterns` and the other `datasets` as one page, with `title` and the `paper`."""
    return page.render_report(
        title,
        paper.findings,
        patterns=select_shareable_patterns(patterns),
        **datasets,
    )
