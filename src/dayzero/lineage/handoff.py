"""Exporting and importing a bundle: one zip file with a run's record and its datasets."""

import io
import json
import logging
import zipfile
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dayzero import __version__
from dayzero.errors import InputError
from dayzero.lineage import cards, config
from dayzero.lineage.records import (
    CorruptRecordError,
    DatasetUsage,
    HandoffImport,
    Lineage,
    RunRecord,
)
from dayzero.lineage.redactor import redact_settings
from dayzero.lineage.store import LineageStore, quote_name
from dayzero.mining.ngrams import select_shareable_patterns
from dayzero.runtime.files import compute_sha256
from dayzero.runtime.progress import track_progress
from dayzero.runtime.redaction import redact_paths
from dayzero.storage.archive import MANIFEST_NAME, MAX_JSON_BYTES, Archive, ArchiveFormat
from dayzero.storage.serialization import TREE_ARRAY_NAME

logger = logging.getLogger(__name__)

FORMAT = ArchiveFormat("dayzero handoff", "a dayzero handoff", current_version=1)
_RECORD_MEMBER = "run.json"


class BundleSummary(NamedTuple):
    """The run in a bundle, and whether the bundle contains personal data."""

    run: RunRecord
    has_ratings: bool


@track_progress("Packing")
def export_run(store: LineageStore, run: RunRecord, path: Path) -> BundleSummary:
    """Write `run` and its datasets in `store` to the bundle `path`, without paths or quotations."""
    if not run.has_results:
        raise InputError(f"Run {run.run} did not finish with results, so it cannot be handed over.")
    for name, usage in run.datasets.items():
        if usage.lineage.format_version < 2:
            raise InputError(f"{name} has no full lineage, since 0.1 made it. Do a whole run.")
    run = run.model_copy(deep=True, update={"handoff": None, "full_paths": {}})
    builtin_names = config.list_base_keys("catalog")
    if run.datasets.keys() & {"report", "recommender"} or run.datasets.keys() - builtin_names:
        _add_sibling_outputs(store, run)
    _check_completeness(store, run)
    stored_names = (name for name in store.datasets if name in run.catalog or not run.catalog)
    if omitted := [
        name
        for name in stored_names
        if name not in run.datasets and store.datasets[name].list_complete()
    ]:
        logger.warning(
            "These are not results of that run, and are left out: %s.", ", ".join(omitted)
        )
    contents = {}
    for name, usage in run.datasets.items():
        contents[name] = (versions := store.get_versions(name)).read(usage.version)
        if name not in builtin_names:  # The importer's catalog may lack it.
            usage.lineage.file_name = usage.lineage.file_name or versions.file_name
    redactions = {
        "patterns": _redact_rare_patterns,
        "item_index": _redact_index_paths,
        "recommender": _redact_recommender_paths,
    }
    for name, redact in redactions.items():
        if contents.get(name) and not run.datasets[name].lineage.file_name:
            lineage = run.datasets[name].lineage
            if (content := redact(contents[name], lineage)) != contents[name]:
                contents[name], lineage.redacted_from = content, lineage.fingerprint
                lineage.sha256, lineage.size = compute_sha256(content), len(content)
    summary = BundleSummary(run, bool(cards.list_personal_datasets(store, run)))
    with FORMAT.open_for_writing(
        path, run=run.run, holds_ratings=summary.has_ratings
    ) as add_member:
        for name, content in contents.items():
            add_member(_get_member_name(store, run, name), content)
            card = cards.render_card(store, run, name)
            add_member(f"cards/{quote_name(name)}.md", card.encode())
        add_member("README.md", cards.render_overview(store, run).encode())
        add_member(_RECORD_MEMBER, run.to_bytes())
    return summary


def is_bundle(path: Path) -> bool:
    """Return whether the file `path` is a zip with a manifest and a run record."""
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as bundle:
        return {MANIFEST_NAME, _RECORD_MEMBER} <= set(bundle.namelist())
    return False


@track_progress("Importing")
def import_run(path: Path, environment: str | None) -> tuple[LineageStore, BundleSummary]:
    """Verify the whole bundle `path`, and then store it in `environment`, by default the run's.

    Only this project's catalog determines where files are written.
    """
    with FORMAT.open_for_reading(path) as bundle:
        if _RECORD_MEMBER not in (checksums := bundle.manifest["files"] or {}):
            raise bundle.build_corruption_error(f"{_RECORD_MEMBER} is missing")
        run = RunRecord.from_bytes(bundle.read(_RECORD_MEMBER), f"{path}/{_RECORD_MEMBER}")
        conf_directory = config.get_conf_directory(config.find_project_directory())
        if not environment and run.environment in config.list_environments(conf_directory):
            environment = run.environment
        store = LineageStore.open(environment)
        for name, usage in run.datasets.items():
            if not name or (name not in store.native_datasets and not usage.lineage.file_name):
                raise InputError(f"{path} holds a dataset {name!r}, which this project lacks.")
            if (versions := store.native_datasets.get(name)) and (
                usage.lineage.file_name not in (None, versions.file_name)
            ):
                raise InputError(
                    f"{path} holds {name} as {usage.lineage.file_name}, and this project's catalog "
                    f"has it as {versions.file_name}. Import it into a copy of the run's project."
                )
            if checksums.get(_get_member_name(store, run, name)) != usage.lineage.sha256:
                raise bundle.build_corruption_error(
                    f"{name} does not have the checksum in its lineage"
                )
            versions = store.open_versions(name)
            if (
                usage.version in versions.list_complete()
                and versions.read_lineage(usage.version).fingerprint != usage.lineage.fingerprint
            ):
                raise InputError(
                    f"{versions.get_address(usage.version)} exists with other content. Nothing was "
                    "imported. Choose another environment with --env."
                )
        _store_bundle(store, run, bundle)
    return store, BundleSummary(run, bool(cards.list_personal_datasets(store, run)))


def _add_sibling_outputs(store: LineageStore, run: RunRecord) -> None:
    """Add what was computed from `run`'s datasets, if a separate, earlier run computed it."""
    candidates = {
        name: earlier
        for name, versions in store.datasets.items()
        if name not in run.datasets
        and (name in run.catalog or not run.catalog)
        and (earlier := [version for version in versions.list_complete() if version <= run.run])
    }
    candidate_count = 0
    while len(candidates) != candidate_count:  # Each addition may be the input of another.
        candidate_count = len(candidates)
        for name, earlier in list(candidates.items()):
            if usage := _find_derived_version(store, run, name, earlier):
                run.datasets[name] = usage
                del candidates[name]


def _find_derived_version(
    store: LineageStore, run: RunRecord, name: str, candidates: list[str]
) -> DatasetUsage | None:
    """Return the newest of the versions `candidates` that a node made from the data of `run`."""
    versions = store.datasets[name]
    latest = versions.read_lineage(candidates[0])  # If it is corrupt, the export is refused.
    for version in candidates:
        try:
            lineage = versions.read_lineage(version)
        except CorruptRecordError:
            continue
        if lineage.node and lineage.run and not _list_unmatched_inputs(run, lineage):
            if not latest.node and latest.sha256 != lineage.sha256:
                raise InputError(
                    f"{name} was saved outside a run, so it has no lineage to hand over. "
                    "Rerun its pipeline first."
                )
            return DatasetUsage(version=version, action="loaded", lineage=lineage.model_copy())
    return None


def _list_unmatched_inputs(run: RunRecord, lineage: Lineage) -> list[str]:
    """Return the stored inputs of `lineage` that `run` lacks, or has with other content."""
    return [
        name
        for name in lineage.loaded
        if name not in run.datasets
        or lineage.inputs.get(name) not in (None, run.datasets[name].lineage.fingerprint)
    ]


def _check_completeness(store: LineageStore, run: RunRecord) -> None:
    for name, usage in run.datasets.items():
        if name not in store.datasets or usage.version not in store.datasets[name].list_complete():
            raise InputError(f"Version {usage.version} of {name} is gone. Do a new run.")
        if unmatched := _list_unmatched_inputs(run, usage.lineage):
            raise InputError(
                f"{name} was made from a version of {unmatched[0]} that run {run.run} lacks, so "
                "the bundle would be incomplete. Do a whole run."
            )


def _redact_rare_patterns(content: bytes, lineage: Lineage) -> bytes:
    """A rare pattern may quote a single comment."""
    patterns = select_shareable_patterns(pd.read_parquet(io.BytesIO(content)))
    if len(patterns) == lineage.rows:
        return content
    lineage.rows = len(patterns)
    return patterns.to_parquet(index=False)


def _redact_tree_paths(tree: NDArray[Any]) -> NDArray[Any] | None:
    """Return a serialized object's JSON `tree` with its paths redacted, or None if it has none."""
    original = json.loads(tree.tobytes())
    redacted = redact_paths(original)
    return None if redacted == original else np.frombuffer(json.dumps(redacted).encode(), np.uint8)


def _redact_index_paths(content: bytes, lineage: Lineage) -> bytes:
    """An index names the models that encoded its items, possibly by path."""
    with np.load(io.BytesIO(content)) as arrays:
        if (
            TREE_ARRAY_NAME not in arrays
            or (tree := _redact_tree_paths(arrays[TREE_ARRAY_NAME])) is None
        ):
            return content
        np.savez(buffer := io.BytesIO(), allow_pickle=False, **{**arrays, TREE_ARRAY_NAME: tree})
    return buffer.getvalue()


def _redact_recommender_paths(content: bytes, lineage: Lineage) -> bytes:
    """A saved recommender's settings may name a model or a file by its path."""
    from dayzero.recommending import saved

    with TemporaryDirectory() as directory:
        (path := Path(directory, "recommender.zip")).write_bytes(content)
        with saved.FORMAT.open_for_reading(path) as archive:
            members = {name: archive.read(name) for name in archive.names}
        if (
            tree := _redact_tree_paths(np.load(io.BytesIO(members[f"{TREE_ARRAY_NAME}.npy"])))
        ) is None:
            return content
        np.save(buffer := io.BytesIO(), tree)
        with saved.FORMAT.open_for_writing(path, **archive.manifest) as add_member:
            for name, member in (members | {f"{TREE_ARRAY_NAME}.npy": buffer.getvalue()}).items():
                add_member(name, member)
        return path.read_bytes()


def _get_member_name(store: LineageStore, run: RunRecord, dataset: str) -> str:
    lineage = run.datasets[dataset].lineage
    if file_name := lineage.file_name:
        # An archive's reader refuses a member of that suffix and size.
        is_large_json = file_name.endswith(".json") and (lineage.size or 0) > MAX_JSON_BYTES
        return f"datasets/{quote_name(dataset)}/{file_name}{'.txt' * is_large_json}"
    return f"datasets/{store.get_versions(dataset).file_name}"


def _store_bundle(store: LineageStore, run: RunRecord, bundle: Archive) -> None:
    local_parameters = redact_settings(store.config["parameters"])
    builtin_names = config.list_base_keys("parameters")  # A team's own may hold secrets.
    handoff = HandoffImport(
        run=run.run,
        imported_parameters=run.collect_parameters(),
        local_parameters={k: v for k, v in local_parameters.items() if k in builtin_names},
    )
    record = RunRecord(
        run=store.reserve_run_id(),
        environment=store.environment,
        dayzero=__version__,
        handoff=handoff,
    )
    store.save_run(record)
    for name, usage in run.datasets.items():
        versions, version = store.datasets[name], usage.version
        lineage = usage.lineage.model_copy(update={"imported": True})
        content = bundle.read(_get_member_name(store, run, name))
        if version not in versions.list_complete():
            versions.write(version, content, lineage)
        if versions.list_complete()[0] != version or not versions.read_lineage(version).imported:
            version = record.run  # The imported content must become the latest version.
            versions.write(version, content, lineage)
        record.datasets[name] = DatasetUsage(version=version, action="imported", lineage=lineage)
    if run.run not in store.list_run_ids():
        update: dict[str, object] = {
            "environment": store.environment,
            "full_paths": {},
            "handoff": None,
        }
        store.save_run(run.model_copy(update=update))
    record.status = "finished"
    store.save_run(record)
