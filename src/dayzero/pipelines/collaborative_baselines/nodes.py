from typing import Any

import pandas as pd

from dayzero.evaluation.experiment import Experiment
from dayzero.evaluation.runs import score_runs
from dayzero.pipelines.study import build_study


def score_with_ratings(runs: dict[str, Experiment], *study: Any) -> pd.DataFrame:
    """Fit each of `runs` on the training ratings of `study`, and rank its test cases."""
    return score_runs(list(runs.values()), build_study(*study))
