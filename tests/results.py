"""Metrics and comparisons tables with values that a test chooses."""

import json
from itertools import combinations

import pandas as pd


def build_run(
    label, scorer, ndcg, *, uses_ratings=True, baseline=False, varied="", value="", **settings
):
    """Return one run's rows of the metrics table. MAP@1 orders the runs in reverse."""
    columns = {"run": label, "baseline": baseline, "uses_ratings": uses_ratings, "cases": 200}
    columns |= {"varied": varied, "value": str(value)}
    columns |= {"settings": json.dumps({"scorer": scorer, **settings})}
    estimates = {"MAP@1": 1 - ndcg, "nDCG@10": ndcg}
    estimates |= {f"{name}@10": 0.5 for name in ("MAP", "Recall", "Precision", "MRR", "Novelty")}
    return [
        columns | {"metric": metric, "estimate": x, "low": 0.9 * x, "high": 1.1 * x}
        for metric, x in estimates.items()
    ]


def build_tables(*runs, tied=()):
    """Return the metrics and comparisons of `runs`. All pairs but the `tied` ones differ."""
    metrics = pd.DataFrame([row for rows in runs for row in rows])
    tested = metrics[(metrics["varied"] == "") & metrics["metric"].isin(["MAP@1", "nDCG@10"])]
    pairs = [
        (metric, a.run, b.run, a.estimate - b.estimate, 0.4 if {a.run, b.run} in tied else 1e-5)
        for metric, rows in tested.groupby("metric")
        for a, b in combinations(rows.itertuples(), 2)
    ]
    return metrics, pd.DataFrame(pairs, columns=["metric", "run", "other", "difference", "p_holm"])
