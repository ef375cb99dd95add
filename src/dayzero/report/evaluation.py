"""The `evaluate` function of the Python API, and its result."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import pandas as pd

from dayzero.data import event_types
from dayzero.data.catalogue import Catalogue
from dayzero.data.feedback_policy import announce_like_threshold
from dayzero.data.ratings import Ratings
from dayzero.encoders.indexing import get_or_build_index
from dayzero.errors import InputError
from dayzero.evaluation.default_experiments import build_default_experiments
from dayzero.evaluation.default_protocol import choose_protocol
from dayzero.evaluation.repeats import NEXT_BASKET_TASK, measure_next_baskets
from dayzero.evaluation.runs import score_next_baskets, score_runs
from dayzero.evaluation.settings import SplitSettings
from dayzero.evaluation.split import Study
from dayzero.evaluation.summary import compare_runs, summarise_runs
from dayzero.readers.columns import ColumnNames
from dayzero.readers.formats.sources import Source, get_source_path
from dayzero.readers.inputs import read_inputs
from dayzero.report.examples import build_example_lists
from dayzero.report.verdict import Verdict
from dayzero.runtime.files import check_output, write_atomically
from dayzero.scorers import registry
from dayzero.scorers.base import Scorer

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    """The same tables as the pipelines' datasets of these names.

    Args:
        metrics: Each metric of each run with its 95% interval, and the points of any curves.
        comparisons: A paired test between every two runs.
        example_lists: A few users' likes and lists.
        scores: Every list that was measured.
        split: How the ratings were split.
    """

    metrics: pd.DataFrame
    comparisons: pd.DataFrame
    example_lists: pd.DataFrame
    scores: pd.DataFrame
    split: SplitSettings

    @classmethod
    def of(cls, scores: pd.DataFrame, study: Study, resamples: int = 2000, people: int = 3) -> Self:
        """Measure stored lists.

        Args:
            scores: The lists of each run.
            study: The data and the cases that they were computed for.
            resamples: The number of bootstrap resamples.
            people: The number of users in `example_lists`.
        """
        is_next_basket = scores["task"] == NEXT_BASKET_TASK
        lists = scores[~is_next_basket]
        metrics, comparisons = summarise_runs(lists, study, resamples), compare_runs(lists, study)
        examples = build_example_lists(lists, metrics, study, people)
        if is_next_basket.any():
            more_metrics, more_comparisons = measure_next_baskets(
                scores[is_next_basket], study, resamples
            )
            metrics = pd.concat([metrics, more_metrics], ignore_index=True)
            comparisons = pd.concat([comparisons, more_comparisons], ignore_index=True)
        return cls(metrics, comparisons, examples, scores, study.protocol)

    @property
    def verdict(self) -> Verdict:
        """Which scorer to use now, and which with no ratings. `str` gives its sentences."""
        return Verdict.of(self.metrics, self.comparisons)

    @property
    def summary(self) -> pd.DataFrame:
        """Each metric's runs, best first."""
        rows = self.metrics[self.metrics["varied"] == ""]
        rows = rows.sort_values(["metric", "estimate"], ascending=[True, False], ignore_index=True)
        return rows[["metric", "run", "estimate", "low", "high"]]

    def write_report(self, path: str | os.PathLike[str], origin: str = "the ratings") -> None:
        """Write a self-contained HTML page to `path`. Its title calls the data `origin`."""
        from dayzero.report import page

        html = page.render_report(
            f"dayzero on {origin}",
            (),
            self.metrics,
            self.comparisons,
            example_lists=self.example_lists,
            study_design={"origin": origin, "protocol": self.split.model_dump()},
        )
        with write_atomically(Path(path)) as temporary_path:
            temporary_path.write_text(html, encoding="utf-8")


def evaluate(
    catalogue: Source | Catalogue,
    ratings: Source,
    *,
    scorer: str | type[Scorer] | Sequence[str | type[Scorer]] = (),
    settings: Mapping[str, Any] | None = None,
    kind: str | None = None,
    model: str | os.PathLike[str] | None = None,
    columns: ColumnNames | None = None,
    events: Mapping[str, float] | None = None,
    report: str | os.PathLike[str] | None = None,
    **split: Any,
) -> Evaluation:
    """Compare scorers on some ratings, beside the baselines.

    Args:
        catalogue: The items, as for `Recommender`.
        ratings: The ratings or events, as for `Recommender`.
        scorer: One or several to measure. By default, those that are usually worth comparing.
        settings: Each goes to every named scorer that has it, or else to `auto`.
        kind: The plural noun for the items in prompts, such as `products`.
        model: The pretrained model's name or directory, for the scorers that use one.
        columns: The input columns' names by role, where they are not detected.
        events: The weight of each event type.
        report: The path of the HTML report. By default none is written.
        split: Any of the split's settings, such as `split`, `cutoff`, `k`, `seed` and `liked_from`.
    """
    scorers = [scorer] if isinstance(scorer, str | type) else scorer
    names = [
        entry if isinstance(entry, str) else registry.get_scorer_name(entry) for entry in scorers
    ]
    options: dict[str, Any] = {"kind": kind, "model": model and os.fspath(model)}
    build_default_experiments(
        names, settings, **options
    )  # Validates them before any table is read.
    split = {name: value for name, value in split.items() if value not in (None, "auto")}
    if split.get("cutoff") or split.get("repeats"):
        split.setdefault("split", "by_time")
    items, log = read_inputs(catalogue, ratings, columns, event_types.validate_weights(events))
    if log is None:
        raise InputError("Nothing can be measured without ratings.")
    if report:
        check_output(Path(report))
    announce_like_threshold(log.table, split.get("liked_from"))
    all_ratings = Ratings.from_log(log.table, items, split.get("liked_from"))
    study = Study.from_log(items, log.table, choose_protocol(all_ratings, **split))
    if cutoff := study.protocol.cutoff:
        logger.info("Learning from the events before %s, and testing on the rest.", cutoff)
    runs = build_default_experiments(
        names, settings, study.protocol.split == "new_users", **options
    )
    if index := next(filter(None, (run.build_scorer().index_settings() for run in runs)), None):
        study = replace(study, index=get_or_build_index(items, index))
    scores = score_runs(runs, study)
    if not any(run.scorer == "auto" for run in runs) and not runs[0].build_scorer().costly:
        scores = pd.concat([scores, *score_next_baskets(runs[0], study)], ignore_index=True)
    evaluation = Evaluation.of(scores, study)
    if report:
        evaluation.write_report(
            report, path.name if (path := get_source_path(ratings)) else "the ratings"
        )
    return evaluation
