"""Everything that one environment has stored: its datasets' versions and its run records."""

import io
import logging
import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote, unquote

import pandas as pd

from dayzero.errors import InputError, build_unknown_name_error
from dayzero.lineage.config import (
    DEFAULT_ENVIRONMENT,
    ConfigReader,
    EnvironmentConfig,
    find_project_directory,
    get_conf_directory,
    list_environments,
)
from dayzero.lineage.directory import DataDirectory
from dayzero.lineage.records import (
    VERSION_PATTERN,
    CorruptRecordError,
    DatasetUsage,
    Lineage,
    RunRecord,
)
from dayzero.lineage.versions import DatasetVersions, SnapshotVersions

logger = logging.getLogger(__name__)

RUN_DATASET = "run"  # the catalog entry of the run records
_VERSIONED_TYPE_PREFIXES = (
    "dayzero.pipelines.provenance.datasets.",
    "dayzero.pipelines.deployment.dataset.",
)


def format_version_id(timestamp: datetime) -> str:
    """Return the id of a run that starts at `timestamp`, in UTC. Ids sort chronologically."""
    return f"{timestamp:%Y-%m-%dT%H.%M.%S}.{timestamp.microsecond // 1000:03}Z"


def quote_name(dataset: str) -> str:
    """Return the name `dataset` as one visible path component, which `unquote` restores."""
    return re.sub(r"^\.", "%2E", quote(dataset, safe=""))


class LineageStore:
    """The datasets in the catalog of `config`, whose relative paths start at `project`.

    dayzero's dataset classes keep their own versions. Any other dataset that a node makes is copied
    to snapshots/NAME, beside the run records, where it is found without the project's catalog.
    A caller that has read the catalog already passes it as `catalog_entries`.
    """

    def __init__(
        self,
        project: Path,
        config: EnvironmentConfig,
        catalog_entries: dict[str, Any] | None = None,
    ) -> None:
        self.project, self.environment, self.config = project, config.environment, config
        self._reported_run_ids: set[str] = set()
        self.catalog_entries: dict[str, Any] = catalog_entries or config["catalog"]
        self.credentials = credentials = config["credentials"]

        def resolve_location(entry: dict[str, Any]) -> tuple[str, Any]:
            path = entry["filepath"]
            address = path if "://" in path else (project / path).as_posix()
            options = entry.get("credentials", "")
            return address, credentials.get(options) if isinstance(options, str) else options

        if not str(self.catalog_entries[RUN_DATASET].get("type")).endswith(".RunDataset"):
            raise InputError(f"The catalog's {RUN_DATASET!r} is dayzero's. Rename your entry.")
        self.run_directory = DataDirectory(*resolve_location(self.catalog_entries[RUN_DATASET]))
        self.native_datasets = {
            name: DatasetVersions(*resolve_location(entry))
            for name, entry in self.catalog_entries.items()
            if name != RUN_DATASET
            and "{" not in name  # a dataset factory
            and isinstance(entry, dict)
            and str(entry.get("type")).startswith(_VERSIONED_TYPE_PREFIXES)
        }
        self._snapshot_directory = DataDirectory(
            f"{self.run_directory.address.rstrip('/').rpartition('/')[0]}/snapshots",
            self.run_directory.credentials,
        )

    @cached_property
    def datasets(self) -> dict[str, DatasetVersions]:
        """The versions of each dataset, by name."""
        names = {unquote(path.partition("/")[0]) for path in self._snapshot_directory.list_files()}
        snapshots = sorted(names - self.native_datasets.keys())
        return self.native_datasets | {name: self._build_snapshots(name) for name in snapshots}

    def open_versions(self, dataset: str) -> DatasetVersions:
        """Return the versions of `dataset`, which may be a team's that has none yet."""
        return self.datasets.setdefault(dataset, self._build_snapshots(dataset))

    def _build_snapshots(self, dataset: str) -> SnapshotVersions:
        parent = self._snapshot_directory
        return SnapshotVersions(f"{parent.address}/{quote_name(dataset)}", parent.credentials)

    @classmethod
    def open(cls, environment: str | None = None) -> Self:
        """Open `environment`, or the default one, in the project of the working directory."""
        project = find_project_directory()
        return cls(project, ConfigReader(project, environment))

    @classmethod
    def open_all(cls, environment: str | None = None) -> Iterator[Self]:
        """Open only `environment`, or else every environment that may have stored data."""
        if selected := environment or os.environ.get("KEDRO_ENV"):
            yield cls.open(selected)
            return
        project = find_project_directory()
        conf_directory = get_conf_directory(project)
        for name in list_environments(conf_directory):
            globals_path = conf_directory / name / "globals.yml"
            sets_root = globals_path.is_file() and b"root" in globals_path.read_bytes()
            if sets_root or (project / "data" / name).is_dir() or name == DEFAULT_ENVIRONMENT:
                yield cls.open(name)

    def get_versions(self, dataset: str) -> DatasetVersions:
        """Return the versions of `dataset`, or raise `InputError` if the catalog lacks it."""
        if dataset not in self.datasets:
            raise build_unknown_name_error("dataset", dataset, self.datasets)
        return self.datasets[dataset]

    def find_latest(self, dataset: str) -> tuple[str, Lineage] | None:
        """Return the latest version of `dataset` with its lineage, if it has one."""
        versions = self.get_versions(dataset)
        latest = next(iter(versions.list_complete()), None)
        return (latest, versions.read_lineage(latest)) if latest else None

    def read_latest_lineage(self, dataset: str) -> Lineage:
        """Return the latest lineage of `dataset`, or an empty one if it is missing or corrupt."""
        with suppress(InputError):
            if latest := self.find_latest(dataset):
                return latest[1]
        return Lineage()

    def read_parquet(self, dataset: str, version: str) -> pd.DataFrame:
        """Return `version` of the Parquet table `dataset`."""
        return pd.read_parquet(io.BytesIO(self.get_versions(dataset).read(version)))

    def find_input_versions(self, lineage: Lineage) -> dict[str, str]:
        """Return the version of each stored input of `lineage`: the one loaded, or an equal one."""
        input_versions = {}
        for name in sorted(lineage.inputs.keys() & self.datasets.keys()):
            versions, loaded = self.datasets[name], lineage.loaded.get(name)
            expected = lineage.inputs[name]
            for version in sorted(versions.list_complete(), key=lambda other: other != loaded):
                with suppress(CorruptRecordError):
                    fingerprint = versions.read_lineage(version).fingerprint
                    if fingerprint == expected or (expected is None and version == loaded):
                        input_versions[name] = version
                        break
        return input_versions

    def trace_ancestry(self, roots: Iterable[tuple[str, str]]) -> dict[tuple[str, str], Lineage]:
        """Return the lineages of the (dataset, version) `roots` and of their ancestors.

        The order is breadth first.
        """
        lineages: dict[tuple[str, str], Lineage] = {}
        for name, version in (queue := list(roots)):
            with suppress(CorruptRecordError):  # That version's inputs are unknown.
                if (name, version) not in lineages:
                    lineages[name, version] = self.datasets[name].read_lineage(version)
                    queue += self.find_input_versions(lineages[name, version]).items()
        return lineages

    def add_ancestors(self, run: RunRecord) -> None:
        """Add the ancestors of the datasets of `run` to that record, as loaded."""
        roots = [(name, usage.version) for name, usage in run.datasets.items()]
        for (name, version), lineage in self.trace_ancestry(roots).items():
            usage = DatasetUsage(version=version, action="loaded", lineage=lineage)
            run.datasets.setdefault(name, usage)

    def list_run_ids(self) -> list[str]:
        """Return the ids of all runs, newest first."""
        stems = (name.removesuffix(".json") for name in self.run_directory.list_files())
        return sorted(filter(VERSION_PATTERN.fullmatch, stems), reverse=True)

    def iter_runs(self) -> Iterator[RunRecord]:
        """Yield the run records, newest first. An unreadable one is skipped with a warning."""
        for run_id in self.list_run_ids():
            try:
                run = self.read_run(run_id)
            except InputError as error:
                if run_id not in self._reported_run_ids:
                    logger.warning("%s That run is skipped.", error)
                self._reported_run_ids.add(run_id)
                continue
            if run:
                yield run

    def find_latest_run(self) -> RunRecord | None:
        """Return the newest run that finished with results, if there is one."""
        return next((run for run in self.iter_runs() if run.has_results), None)

    def read_run(self, run_id: str) -> RunRecord | None:
        """Return the record of `run_id`, or None if the id is only reserved."""
        content = self.run_directory.read(f"{run_id}.json")
        address = f"{self.run_directory.address}/{run_id}.json"
        return RunRecord.from_bytes(content, address) if content else None

    def reserve_run_id(self, run_id: str | None = None) -> str:
        """Reserve and return `run_id` or, if it is in use, the first free id from now on."""
        while not (run_id and self.run_directory.create_exclusively(f"{run_id}.json")):
            time.sleep(0.001)
            run_id = format_version_id(datetime.now(UTC))
        return run_id

    def save_run(self, run: RunRecord) -> None:
        """Write the record `run`, replacing its earlier state."""
        self.run_directory.write(f"{run.run}.json", run.to_bytes())


def find_run(prefix: str | None, environment: str | None = None) -> tuple[LineageStore, RunRecord]:
    """Return a run and its store.

    Args:
        prefix: A unique prefix of the run's id. None or `latest` is the newest finished run.
        environment: The only environment to search. By default, all are searched.
    """
    stores = list(LineageStore.open_all(environment))
    if prefix is None or prefix == "latest":
        if finished := [(store, run) for store in stores if (run := store.find_latest_run())]:
            return max(finished, key=lambda pair: pair[1].run)
        raise InputError("No run has finished here. Start one with `dayzero run`.")
    store_by_run = {run_id: store for store in reversed(stores) for run_id in store.list_run_ids()}
    matches = [run_id for run_id in store_by_run if run_id.startswith(prefix)]
    if len(matches) > 1:
        raise InputError(f"{prefix!r} is the start of {len(matches)} runs' names. Give more of it.")
    if not matches or not (run := store_by_run[matches[0]].read_run(matches[0])):
        raise InputError(f"There is no run {prefix!r}. `dayzero runs` lists them.")
    return store_by_run[run.run], run
