"""The latest run's data and recommender, which commands use when no file is named."""

import atexit
import logging
import shutil
from collections.abc import Iterator
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, NamedTuple

import pandas as pd

from dayzero.lineage.config import ConfigReader, format_run_command
from dayzero.lineage.raw_inputs import RawInput
from dayzero.lineage.records import Lineage
from dayzero.lineage.redacted_paths import is_redacted_path, restore_paths
from dayzero.lineage.store import LineageStore

logger = logging.getLogger(__name__)


class DeployedRecommender(NamedTuple):
    """A version of the `recommender` dataset. `path` is an ordinary saved recommender."""

    path: Path
    version: str
    environment: str


def load_latest_ingestion() -> (
    tuple[LineageStore, pd.DataFrame, pd.DataFrame, dict[str, Any]] | None
):
    """Return the latest run's store, catalogue, ratings and parameters, if there is a run."""
    for store, version, lineage in _iter_latest_versions("ratings"):
        catalogue_version = store.find_input_versions(lineage).get("catalogue")
        if "catalogue" not in lineage.inputs and (latest := store.find_latest("catalogue")):
            catalogue_version = latest[0]  # A team's node made the ratings without it.
        if catalogue_version:
            catalogue_lineage = store.get_versions("catalogue").read_lineage(catalogue_version)
            _warn_of_changed_files(store, catalogue_lineage, lineage)
            catalogue = store.read_parquet("catalogue", catalogue_version)
            ratings = store.read_parquet("ratings", version)
            return store, catalogue, ratings, _read_recorded_parameters(store)
    return None


def find_deployed_recommender(environment: str | None = None) -> DeployedRecommender | None:
    """Return what `deployment` last saved in `environment`, by default the one that ran last.

    From a remote root, it is copied to a temporary file that is removed when this process exits.
    """
    for store, version, lineage in _iter_latest_versions("recommender", environment):
        if not lineage.size:
            continue
        versions = store.get_versions("recommender")
        content, path = versions.read(version), Path(versions.get_address(version))
        if not versions.directory.is_local:
            atexit.register(shutil.rmtree, directory := mkdtemp(), ignore_errors=True)
            (path := Path(directory, versions.file_name)).write_bytes(content)
        ratings_lineage = store.read_latest_lineage("ratings")
        if ratings_lineage.fingerprint == lineage.inputs.get(
            "ratings", ratings_lineage.fingerprint
        ):
            _warn_of_changed_files(store, store.read_latest_lineage("catalogue"), ratings_lineage)
        else:
            logger.warning("The ratings have changed since that recommender was fitted.")
        return DeployedRecommender(path, version, store.environment)
    return None


def _iter_latest_versions(
    dataset: str, environment: str | None = None
) -> Iterator[tuple[LineageStore, str, Lineage]]:
    """Yield the latest version of `dataset` in each environment, most recently run first."""
    stores = [
        store
        for store in LineageStore.open_all(environment)
        if dataset in store.native_datasets and store.datasets[dataset].list_complete()
    ]
    # A run that reuses every output saves no version, and release 0.1 saved no run record.
    stores.sort(
        key=lambda store: max(store.list_run_ids() + store.datasets[dataset].list_complete()),
        reverse=True,
    )
    return ((store, *latest) for store in stores if (latest := store.find_latest(dataset)))


def _read_recorded_parameters(store: LineageStore) -> dict[str, Any]:
    """Return the stored datasets' parameters, which may differ from today's parameters.yml."""
    parameters: dict[str, Any] = {}
    for dataset in ("study_design", "item_index"):
        parameters |= store.read_latest_lineage(dataset).parameters
    # Parsing the configuration takes a tenth of a second, so it is read only for missing sections.
    if "ingestion" not in parameters or "index" not in parameters.get("lm_scoring", {}):
        parameters = store.config["parameters"] | parameters
    index = restore_paths(parameters["lm_scoring"].get("index", {}), store)
    if is_redacted_path(index.get("model")):
        logger.warning("The run's model, %s, is a directory that is not here.", index["model"])
        index["model"] = store.config["parameters"]["lm_scoring"].get("index", {}).get("model")
    return parameters | {"lm_scoring": parameters["lm_scoring"] | {"index": index}}


def _warn_of_changed_files(store: LineageStore, *lineages: Lineage) -> None:
    """Log a warning if a raw file of `lineages` no longer has its recorded hash."""
    changed_origins = []
    for lineage in lineages:
        if lineage.imported:
            continue
        entries = store.catalog_entries
        if overrides := restore_paths(lineage.overrides, store):
            entries = ConfigReader(store.project, store.environment, overrides)["catalog"]
        for name in lineage.raw:
            if "holds" not in entries.get(name, {}):  # a dataset of the team's
                continue
            raw_input = RawInput.from_catalog_entry(entries[name], store.project)
            if raw_input.compute_fingerprint() not in (None, lineage.inputs[name]):
                changed_origins.append(raw_input.origin)
    if changed_origins:
        logger.warning(
            "%s changed after the latest run. To update it, run: %s",
            " and ".join(dict.fromkeys(changed_origins)),
            format_run_command(store.project, store.environment),
        )
