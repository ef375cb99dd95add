from pathlib import Path
from typing import Any

import pandas as pd

from dayzero.data import schemas
from dayzero.data.catalogue import Catalogue
from dayzero.data.feedback_policy import announce_like_threshold
from dayzero.errors import NotFoundError
from dayzero.evaluation.default_protocol import prepare_cases
from dayzero.evaluation.settings import SplitSettings
from dayzero.pipelines.provenance.sources import RawData
from dayzero.readers.formats.databases import is_postgres_url, is_sqlite_file
from dayzero.readers.schemas.catalogues import read_catalogue
from dayzero.readers.schemas.interactions import read_folds, read_ratings


def clean_catalogue(raw: RawData) -> pd.DataFrame:
    """Read `raw` into one row for each item, with all its attributes."""
    return read_catalogue(raw.content, raw.columns).table


def clean_ratings(raw: RawData, catalogue: pd.DataFrame) -> pd.DataFrame:
    """Read every event in `raw` whose item is in `catalogue`. The table may be empty."""
    try:
        if raw.content is not None:
            return read_ratings(raw.content, Catalogue(catalogue), raw.columns, raw.events).table
    except NotFoundError:
        if not raw.is_optional:
            raise
    return schemas.build_empty_table(schemas.ratings)


def draw_cases(
    raw: RawData, catalogue: pd.DataFrame, ratings: pd.DataFrame, protocol: SplitSettings
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Split `ratings` by `protocol`, once for all the scorers, and describe the study's design.

    `raw` may have its own folds or, as a service's store, experiments. `catalogue` has the items.
    """
    has_folds = protocol.split == "folds" and isinstance(raw.content, Path)
    folds = read_folds(raw.content) if has_folds else None
    if len(ratings):
        announce_like_threshold(ratings, protocol.liked_from)
    cases, resolved_protocol = prepare_cases(ratings, Catalogue(catalogue), protocol, folds)
    source = {"origin": raw.origin, "ratings": len(ratings)}
    if is_postgres_url(raw.content) or is_sqlite_file(raw.content):
        from dayzero.service.measurement.source_results import read_source_results

        experiments = read_source_results(raw.content)
        source |= {"live_experiments": experiments} if experiments else {}
    reader_options = {"columns": dict(raw.columns or {}), "events": raw.events or {}}
    return cases, {**source, **reader_options, "protocol": resolved_protocol.model_dump()}
