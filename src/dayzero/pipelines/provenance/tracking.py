"""One interface to the fingerprints and the versions of every kind of dataset."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import pandas as pd
from kedro.io import CatalogProtocol

from dayzero import __version__
from dayzero.errors import InputError
from dayzero.lineage.file_locations import (
    MAX_COPIED_BYTES,
    FileLocation,
    find_untracked_reason,
    unwrap_cached_entry,
)
from dayzero.lineage.raw_inputs import DEFAULT_TERMS
from dayzero.lineage.records import CorruptRecordError, Lineage, RawSource
from dayzero.lineage.store import LineageStore
from dayzero.lineage.versions import DatasetVersions
from dayzero.pipelines.provenance.datasets import AtomicDataset
from dayzero.pipelines.provenance.sources import RawDataset
from dayzero.runtime.files import compute_sha256

_IN_MEMORY = "it is held in memory"
_TOO_LARGE = f"it is larger than {MAX_COPIED_BYTES:,} bytes"


class DatasetTracker:
    """A dataset that has no fingerprint, for `untracked_reason`. Subclasses have one."""

    def __init__(self, untracked_reason: str | None = None) -> None:
        self._untracked_reason = untracked_reason

    @property
    def untracked_reason(self) -> str | None:
        """Why a change of the data would go unnoticed, or None if it would be noticed."""
        return self._untracked_reason

    def compute_fingerprint(self, format_version: int = 2) -> str | None:
        """Return the hash that a lineage of `format_version` records, if the data has one."""
        return None

    def describe_source(self) -> RawSource | None:
        """Return the files of a raw input."""
        return None


class RawTracker(DatasetTracker):
    """The raw `dataset` of one of dayzero's readers."""

    def __init__(self, dataset: RawDataset) -> None:
        super().__init__("a database has no file to hash" if dataset.url else None)
        self.dataset = dataset

    def compute_fingerprint(self, format_version: int = 2) -> str | None:
        return self.dataset.compute_fingerprint(format_version)

    def describe_source(self) -> RawSource | None:
        return self.dataset.describe_source()


class RawFileTracker(DatasetTracker):
    """A team's files at `location` that no node makes, under `terms`. They are never copied."""

    def __init__(self, location: FileLocation, terms: str | None) -> None:
        super().__init__()
        self._location, self._terms = location, terms or DEFAULT_TERMS

    @property
    def untracked_reason(self) -> str | None:
        return _find_listing_fault(self._location, has_size_limit=not self._location.is_local)

    def compute_fingerprint(self, format_version: int = 2) -> str | None:
        source = self._source
        return compute_sha256(source.model_dump(include={"files"})) if source else None

    def describe_source(self) -> RawSource | None:
        return self._source

    @cached_property
    def _source(self) -> RawSource | None:
        with suppress(InputError):  # An earlier node may have added files as a side effect.
            self._location.refresh()
        if self.untracked_reason or not (files := self._location.describe_files()):
            return None
        return RawSource(origin=self._location.name, terms=self._terms, files=files)


class OutputTracker(DatasetTracker):
    """A dataset whose `versions` hold only a lineage, as its data is in memory or in a service."""

    def __init__(self, versions: DatasetVersions, untracked_reason: str | None = None) -> None:
        super().__init__(untracked_reason)
        self.versions = versions
        self._pinned_version: str | None = None

    @property
    def is_in_memory(self) -> bool:
        """Whether the data lasts only for one run. Its fingerprint is that of its computation."""
        return type(self) is OutputTracker and not self.untracked_reason

    def exists(self) -> bool:
        """Return whether a node could load the data, as far as that is known."""
        return True

    def find_version(self) -> str | None:
        """Return the version that describes what a node would load, if there is one."""
        return self._pinned_version or next(iter(self.versions.list_complete()), None)

    def pin_version(self, version: str) -> None:
        """Use `version` for the rest of the run."""
        self._pinned_version = version

    def compute_fingerprint(self, format_version: int = 2) -> str | None:
        version = None if self.untracked_reason else self.find_version()
        return version and self.versions.read_lineage(version).fingerprint

    def can_reuse(self, lineage: Lineage) -> bool:
        """Return whether nodes would load the version with `lineage`, once it is pinned."""
        return True

    def adopt(self, run_id: str) -> None:
        """Store data that was saved outside a run as the version `run_id`."""

    def prepare_save(self, run_id: str, lineage_factory: Callable[[], Lineage]) -> None:
        """Make the next save the version `run_id`, with the lineage from `lineage_factory`."""
        self._run_id, self._lineage_factory = run_id, lineage_factory

    def record_save(self, data: Any) -> None:
        """Store a version for `data`, which Kedro has saved."""
        lineage = self._build_lineage(data)
        lineage.placeholder, lineage.file_name = self.untracked_reason or _IN_MEMORY, "stand-in.txt"
        key = lineage.model_dump(include={"node", "code", "inputs", "parameters", "revisions"})
        nonce = self._run_id if lineage.unskippable_reason else None
        self._write(self._run_id, compute_sha256((key, nonce)).encode(), lineage)

    def _build_lineage(self, data: Any) -> Lineage:
        lineage = self._lineage_factory()
        if isinstance(data, pd.DataFrame):
            lineage.rows = len(data)
            lineage.columns = {str(name): str(dtype) for name, dtype in data.dtypes.items()}
        return lineage

    def _write(self, version: str, content: bytes, lineage: Lineage) -> None:
        self.versions.write(version, content, lineage)
        self.pin_version(version)


class AtomicTracker(OutputTracker):
    """One of dayzero's `dataset` classes, which stores its own versions."""

    def __init__(self, dataset: AtomicDataset[Any]) -> None:
        super().__init__(dataset.versions)
        self._dataset = dataset

    def exists(self) -> bool:
        return bool(self._dataset.exists())

    def find_version(self) -> str | None:
        return self._dataset.version if self.exists() else None

    def pin_version(self, version: str) -> None:
        self._dataset.pinned_version = version

    def prepare_save(self, run_id: str, lineage_factory: Callable[[], Lineage]) -> None:
        self._dataset.run_id, self._dataset.lineage_factory = run_id, lineage_factory

    def record_save(self, data: Any) -> None:
        """The dataset has stored the version."""


class FileTracker(OutputTracker):
    """A team's files at `location` that a node makes. Each of `versions` is a copy of them."""

    def __init__(self, versions: DatasetVersions, location: FileLocation) -> None:
        super().__init__(versions)
        self._location = location

    @property
    def untracked_reason(self) -> str | None:
        return self._untracked_reason or _find_listing_fault(self._location, has_size_limit=True)

    def exists(self) -> bool:
        return bool(self.untracked_reason or self._location.list_files())

    def find_version(self) -> str | None:
        if self._pinned_version or not self._sha256:
            return super().find_version()
        for version in self.versions.list_complete():
            with suppress(CorruptRecordError):
                if self.can_reuse(self.versions.read_lineage(version)):
                    return version
        return None

    def compute_fingerprint(self, format_version: int = 2) -> str | None:
        return self._sha256

    def can_reuse(self, lineage: Lineage) -> bool:
        return lineage.sha256 == self._sha256

    def adopt(self, run_id: str) -> None:
        if self._sha256 and not self.find_version():
            self._copy_files(run_id, Lineage(dayzero=__version__, run=run_id))

    def record_save(self, data: Any) -> None:
        vars(self).pop("_sha256", None)
        with suppress(InputError):  # `untracked_reason` reports it.
            self._location.refresh(self._run_id)
        if not self.exists():
            self._untracked_reason = "its save left no file at its path"
        if self.untracked_reason:
            super().record_save(data)
        else:
            self._copy_files(self._run_id, self._build_lineage(data))

    @cached_property
    def _sha256(self) -> str | None:
        if self.untracked_reason or not self.exists():
            return None
        if self._location.is_directory:
            return compute_sha256(self._location.read())
        return self._location.describe_files()[0].sha256

    def _copy_files(self, version: str, lineage: Lineage) -> None:
        lineage.is_directory = self._location.is_directory
        name = re.sub(r"^\.|[\\:]", "_", self._location.name)[-190:]
        lineage.file_name = f"{name}.zip" if lineage.is_directory else name
        self._write(version, content := self._location.read(), lineage)
        self._sha256 = compute_sha256(content)


def resolve_entry(catalog: CatalogProtocol[Any, Any], name: str) -> Mapping[str, Any]:
    """Return the entry of `name` in `catalog`, or its factory's, without creating the dataset."""
    resolver = catalog.config_resolver  # type: ignore[attr-defined]
    is_declared = (
        name in resolver.config
        or resolver.match_dataset_pattern(name)
        or resolver.match_user_catch_all_pattern(name)
    )
    if name in catalog and not is_declared:  # A hook has added it.
        return {"type": type(catalog[name]).__name__}
    return unwrap_cached_entry(resolver.resolve_pattern(name))


def build_tracker(
    name: str,
    entry: Mapping[str, Any],
    catalog: CatalogProtocol[Any, Any],
    store: LineageStore,
    is_output: bool,
    load_version: str | None,
) -> DatasetTracker:
    """Return the tracker for a dataset's kind.

    Args:
        name: The dataset, without a transcoding suffix.
        entry: The result of `resolve_entry`.
        catalog: The run's catalog.
        store: Holds the versions.
        is_output: Whether a registered node makes the dataset.
        load_version: The version that `--load-versions` names, if any.
    """
    type_name = str(entry["type"])
    if name in store.native_datasets:
        return AtomicTracker(catalog[name])
    is_raw = type_name == f"{RawDataset.__module__}.{RawDataset.__name__}"
    if is_raw and not is_output:
        return RawTracker(catalog[name])
    if is_raw or type_name.endswith("MemoryDataset"):
        return OutputTracker(store.open_versions(name)) if is_output else DatasetTracker(_IN_MEMORY)
    if reason := find_untracked_reason(entry):
        return (
            OutputTracker(store.open_versions(name), reason)
            if is_output
            else DatasetTracker(reason)
        )
    location = FileLocation(entry, load_version)
    if is_output:
        return FileTracker(store.open_versions(name), location)
    return RawFileTracker(location, (entry.get("metadata") or {}).get("terms"))


def _find_listing_fault(location: FileLocation, has_size_limit: bool) -> str | None:
    try:
        size = sum(location.list_files().values())
    except InputError:  # The dataset may reach them without fsspec, as Spark does.
        return "fsspec cannot list its files"
    return _TOO_LARGE if has_size_limit and size > MAX_COPIED_BYTES else None
