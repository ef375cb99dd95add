"""The verdict of an evaluation: which scorer to use, in sentences for a non-specialist."""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import pandas as pd

from dayzero.errors import escape_control_characters
from dayzero.evaluation.repeats import (
    MOST_BOUGHT_LABEL,
    NEXT_BASKET_PREFIX,
    WITH_REPEATS_SUFFIX,
    WITHOUT_REPEATS_SUFFIX,
)
from dayzero.report.glossary import BEST_SELLER_SCORERS, RANDOM_SCORER, TEXT_BASELINE_SCORERS
from dayzero.scorers import registry

SIGNIFICANCE_LEVEL = 0.05  # for p-values after Holm's correction
_MAX_NAMED_RUN_COUNT = 3  # of the runs that do not differ significantly from the best


class Comparison(NamedTuple):
    """A run's `estimate`, the `other_estimate` of another, and their paired test's `p_value`."""

    estimate: float
    other_estimate: float
    p_value: float

    @property
    def is_significant(self) -> bool:
        """Whether the difference is significant, in either direction."""
        return self.p_value < SIGNIFICANCE_LEVEL

    @property
    def is_significant_gain(self) -> bool:
        """Whether the first run is significantly better."""
        return self.is_significant and self.estimate > self.other_estimate

    def format_difference(self) -> str:
        """Return a phrase such as `12% better`."""
        if self.estimate == self.other_estimate:
            return "no better"
        if not self.other_estimate:
            return "better"
        ratio = self.estimate / self.other_estimate
        percentage = f"{abs(ratio - 1):,.0%}" if abs(ratio - 1) >= 0.01 else "under 1%"
        return f"{percentage} {'better' if ratio > 1 else 'worse'}"

    def format_estimates(self) -> str:
        """Return a phrase such as `0.512 against 0.264`."""
        return f"{self.estimate:.3f} against {self.other_estimate:.3f}"

    def format_p_value(self) -> str:
        """Return a phrase such as `p = 0.058`."""
        return "p < 0.001" if self.p_value < 0.001 else f"p = {self.p_value:.2g}"

    def format_significance(self) -> str:
        """Return a phrase such as `could be chance (p = 0.058)`."""
        phrase = "is unlikely to be chance" if self.is_significant else "could be chance"
        return f"{phrase} ({self.format_p_value()})"


class Leaderboard:
    """The runs with no sweep, best first by nDCG or, with no whole lists, by MAP@1.

    Args:
        metrics: The table from `summarise_runs`.
        comparisons: The table from `compare_runs`.
    """

    def __init__(self, metrics: pd.DataFrame, comparisons: pd.DataFrame) -> None:
        is_next_basket = metrics["metric"].str.startswith(NEXT_BASKET_PREFIX)
        self.rows = metrics[(metrics["varied"] == "") & ~is_next_basket]
        self.next_basket_rows = metrics[is_next_basket].sort_values("estimate", ascending=False)
        self.metric: str = next(iter(list_primary_metrics(self.rows)), "")
        self.runs = sort_by_primary_metrics(self.rows).drop_duplicates("run").set_index("run")
        self.runs["scorer"] = [_parse_scorer_name(settings) for settings in self.runs["settings"]]
        # A run that only ranked sampled candidates may lack the metric.
        self.ranked_runs = self.runs[self.runs["metric"] == self.metric]
        self._p_values = _index_p_values(comparisons, self.metric)

    @property
    def best_sellers(self) -> str | None:
        """The best run that gives every user the most popular items."""
        return self.find_best(self.ranked_runs["scorer"].isin(BEST_SELLER_SCORERS))

    @property
    def is_personalised(self) -> pd.Series[bool]:
        """Per ranked run, whether it makes personalised lists and may be recommended."""
        scorers = self.ranked_runs["scorer"]
        # A second run of a text baseline is its ablation with no history.
        is_text_baseline = scorers.isin(TEXT_BASELINE_SCORERS) & ~scorers.duplicated()
        is_usable = ~self.ranked_runs["baseline"] | is_text_baseline
        return is_usable & ~scorers.isin([*BEST_SELLER_SCORERS, RANDOM_SCORER])

    def find_best(self, mask: pd.Series[bool]) -> str | None:
        """Return the label of the best ranked run in `mask`."""
        return next(iter(self.ranked_runs.index[mask]), None)

    def compare_pair(self, run: str, other: str) -> Comparison:
        """Compare the runs with the labels `run` and `other`."""
        estimates = self.ranked_runs["estimate"]
        p_value = self._p_values.get(frozenset((run, other)), 1.0)
        return Comparison(estimates[run], estimates[other], p_value)


@dataclass(frozen=True)
class Verdict:
    """Which runs to use, by their labels. `str` gives the sentences, one per line.

    Args:
        metric: The metric that the runs were ordered by.
        best: The run to use now.
        without_ratings: The best run that needs no ratings.
        best_sellers: The best run that gives every user the most popular items.
        sentences: The same in plain words, with the differences and their significance.
        repeats: Whether to turn `repeats` on, or None if the log has no repeats to measure.
    """

    metric: str | None = None
    best: str | None = None
    without_ratings: str | None = None
    best_sellers: str | None = None
    sentences: tuple[str, ...] = ()
    repeats: bool | None = None

    @classmethod
    def of(cls, metrics: pd.DataFrame, comparisons: pd.DataFrame) -> Self:
        """Build the verdict from an evaluation's `metrics` and `comparisons` tables."""
        if metrics.empty:
            return cls(sentences=("No scorer could be measured, for want of ratings to test on.",))
        board = Leaderboard(metrics, comparisons)
        best_sellers = board.best_sellers
        best = board.find_best(board.is_personalised | (board.ranked_runs.index == best_sellers))
        if not best:
            return cls(sentences=("Only baselines or curves were measured, so none is chosen.",))
        cold_start = board.find_best(board.is_personalised & ~board.ranked_runs["uses_ratings"])
        repeats, repeats_sentence = _judge_repeats(board.next_basket_rows, comparisons)
        sentences = (
            _describe_best(board, best),
            _describe_alternatives(board, best),
            _describe_cold_start(board, cold_start, best),
            repeats_sentence,
        )
        return cls(
            board.metric, best, cold_start, best_sellers, tuple(filter(None, sentences)), repeats
        )

    def __str__(self) -> str:
        return escape_control_characters("\n".join(self.sentences))


def _describe_best(board: Leaderboard, best: str) -> str:
    best_sellers = board.best_sellers
    if not best_sellers:
        estimate = f"{board.metric}, {board.ranked_runs['estimate'][best]:.3f}"
        return f"Use {best} now. It has the highest {estimate}. Best-sellers were not measured."
    if best != best_sellers:
        return f"Use {best} now. Its lists are {_describe_difference(board, best, best_sellers)}"
    opening = f"Use best-sellers ({best_sellers}) now."
    if not (nearest := board.find_best(board.is_personalised)):
        return f"{opening} No personal scorer was measured."
    difference = _describe_difference(board, nearest, best_sellers, name_baseline=False)
    return f"{opening} No personal scorer beats them. The nearest, {nearest}, is {difference}"


def _describe_difference(
    board: Leaderboard, run: str, best_sellers: str, name_baseline: bool = True
) -> str:
    comparison, uses_ratings = board.compare_pair(run, best_sellers), board.runs["uses_ratings"]
    difference = comparison.format_difference()
    if name_baseline:
        difference += f" than best-sellers ({best_sellers})"
        if uses_ratings[best_sellers] > uses_ratings[run]:
            difference += ", which need ratings"
    case_count = board.ranked_runs["cases"].iloc[0]
    return (
        f"{difference}: {board.metric} is {comparison.format_estimates()}. "
        f"On {case_count:,} test case{'s' * int(case_count != 1)}, "
        f"that {comparison.format_significance()}."
    )


def _describe_alternatives(board: Leaderboard, best: str) -> str:
    others = [run for run in board.ranked_runs.index[board.is_personalised] if run != best]
    if best == board.best_sellers or not others:
        return ""
    tied = [run for run in others if not board.compare_pair(best, run).is_significant]
    if not tied:
        return f"It is clearly ahead of every other personal scorer, of which {others[0]} is next."
    if len(tied) > _MAX_NAMED_RUN_COUNT + 1:
        tied[_MAX_NAMED_RUN_COUNT:] = [f"{len(tied) - _MAX_NAMED_RUN_COUNT} others"]
    separator = "; " if any("," in run for run in tied) else ", "
    names = f"{separator.join(tied[:-1])} and {tied[-1]}" if len(tied) > 1 else tied[0]
    return f"Its lead over {names} could be chance."


def _describe_cold_start(board: Leaderboard, run: str | None, best: str) -> str:
    if not run:
        return "No scorer that works without ratings was measured."
    scorers = board.ranked_runs["scorer"]
    random_run = board.find_best(scorers == RANDOM_SCORER)
    if random_run and not (comparison := board.compare_pair(run, random_run)).is_significant_gain:
        return (
            f"With no ratings, {run} does best, but it is not clearly better than a random list: "
            f"{board.metric} is {comparison.format_estimates()}."
        )
    opening = f"With no ratings, use {run}{' too' * (run == best)}."
    index = board.find_best(board.is_personalised & (scorers == "index"))
    if index and run not in (best, index) and not board.compare_pair(run, index).is_significant:
        opening += f" Its lead over {index} could be chance."
    if run == best or not (best_sellers := board.best_sellers):
        return opening
    return f"{opening} Its lists are {_describe_difference(board, run, best_sellers)}"


def _judge_repeats(rows: pd.DataFrame, comparisons: pd.DataFrame) -> tuple[bool | None, str]:
    """Return whether to turn `repeats` on, and why, from the sorted `rows` of the next baskets."""
    if rows.empty:
        return None, ""
    estimates = dict(zip(rows["run"], rows["estimate"], strict=True))
    run = next(label for label in estimates if label.endswith(WITH_REPEATS_SUFFIX))
    name, metric = run.removesuffix(WITH_REPEATS_SUFFIX), rows["metric"].iloc[0]
    p_values = _index_p_values(comparisons, metric)
    without, most_bought = (
        Comparison(estimates[run], estimates[other], p_values[frozenset((run, other))])
        for other in (name + WITHOUT_REPEATS_SUFFIX, MOST_BOUGHT_LABEL)
    )
    is_on, customer_count = without.is_significant_gain, rows["cases"].iloc[0]
    return is_on, (
        f"{'Turn repeats on' if is_on else 'Leave repeats off'}. For the next basket of "
        f"{customer_count:,} returning customer{'s' * int(customer_count != 1)}, {name} is "
        f"{without.format_difference()} with repeats than without: "
        f"{metric.removeprefix(NEXT_BASKET_PREFIX)} is {without.format_estimates()}, which "
        f"{without.format_significance()}. With repeats it is {most_bought.format_difference()} "
        f"than each customer's own most bought items, at {most_bought.other_estimate:.3f}, which "
        f"{most_bought.format_significance()}."
    )


def _index_p_values(comparisons: pd.DataFrame, metric: str) -> dict[frozenset[object], float]:
    tests = comparisons[comparisons["metric"] == metric]
    pairs = map(frozenset, zip(tests["run"], tests["other"], strict=True))
    return dict(zip(pairs, tests["p_holm"], strict=True))


def list_primary_metrics(metrics: pd.DataFrame) -> list[str]:
    """Return the names in `metrics` that are charted and tested. The first decides the verdict."""
    names = metrics["metric"].unique()
    return [name for name in names if name.startswith("nDCG")] + ["MAP@1"] * ("MAP@1" in names)


def sort_by_primary_metrics(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the `rows` of the primary metrics, sorted by metric and then best first."""
    priorities = {name: index for index, name in enumerate(list_primary_metrics(rows))}
    rows = rows.assign(priority=rows["metric"].map(priorities)).dropna(subset="priority")
    rows = rows.sort_values(["priority", "estimate"], ascending=[True, False])
    return rows.drop(columns="priority")


def parse_settings(text: str) -> list[dict[str, Any]]:
    """Parse a run's settings from `text`, which has several objects if folds chose differently."""
    parsed, decoder = [], json.JSONDecoder()
    while text:
        settings, end = decoder.raw_decode(text)
        parsed.append(settings)
        text = text[end:].lstrip()
    return parsed


def _parse_scorer_name(settings: str) -> str:
    name: str = parse_settings(settings)[0]["scorer"]
    return registry.find_builtin_name(name) or name
