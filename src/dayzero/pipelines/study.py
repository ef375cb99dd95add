"""The datasets from ingestion that every evaluation uses, as one object."""

from typing import Any

import pandas as pd

from dayzero.data.catalogue import Catalogue
from dayzero.evaluation.settings import SplitSettings
from dayzero.evaluation.split import Study

STUDY_DATASETS = ["catalogue", "ratings", "cases", "study_design"]


def build_study(
    catalogue: pd.DataFrame, ratings: pd.DataFrame, cases: pd.DataFrame, design: dict[str, Any]
) -> Study:
    """Return the study of the datasets `catalogue`, `ratings`, `cases` and `design`."""
    return Study(Catalogue(catalogue), ratings, cases, SplitSettings(**design["protocol"]))
