"""Comparing measured values with those that a paper published."""

import pandas as pd
from pydantic import Field
from scipy import stats

from dayzero.runtime.options import Options

_COLUMNS = ["what", "measure", "paper", "ours", "low", "high"]


class PaperValues(Options):
    """A paper's published results.

    Args:
        findings: Sentences on results that the paper only plots.
        metrics: The published values, by run label and then by metric.
        patterns: The published count of each mined pattern.
    """

    findings: tuple[str, ...] = ()
    metrics: dict[str, dict[str, float]] = Field(default_factory=dict)
    patterns: dict[str, int] = Field(default_factory=dict)

    def compare_results(self, metrics: pd.DataFrame, patterns: pd.DataFrame) -> pd.DataFrame:
        """Return each published value with the one measured in `metrics` or `patterns`.

        A pattern's count is summed without regard to case, and has a 95% Poisson interval.
        """
        measured = {
            (row.run, row.metric): (row.estimate, row.low, row.high)
            for row in metrics[metrics["varied"] == ""].itertuples()
        }
        rows = [
            (run, metric, value, *measured[run, metric])
            for run, values in self.metrics.items()
            for metric, value in values.items()
            if (run, metric) in measured
        ]
        counts = patterns.groupby(patterns["pattern"].str.lower())["count"].sum()
        for pattern, value in self.patterns.items():
            # A pattern that is not among the most frequent ones has no count to show.
            if count := int(counts.get(pattern.lower(), 0)):
                low, high = stats.chi2.ppf([0.025, 0.975], [2 * count, 2 * count + 2]) / 2
                rows.append((pattern, "count", value, count, low, high))
        return pd.DataFrame(rows, columns=_COLUMNS)
