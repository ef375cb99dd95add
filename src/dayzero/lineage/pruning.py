"""Removing old runs, and the dataset versions that no retained run depends on."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from dayzero.lineage.records import CorruptRecordError, RunRecord
from dayzero.lineage.store import RUN_DATASET, LineageStore, format_version_id

# An unfinished run may still be running, on this machine or another.
_UNFINISHED_RUN_RETENTION = timedelta(days=7)


def prune_store(
    store: LineageStore, keep_count: int, keep_run_ids: Sequence[str], dry_run: bool
) -> Iterator[tuple[str, str]]:
    """Remove old runs and versions, and yield each as (dataset or `run`, version).

    Args:
        store: The environment to prune. Each dataset's latest version is retained.
        keep_count: The number of newest finished runs to retain.
        keep_run_ids: Other runs to retain.
        dry_run: Whether to only yield, and remove nothing.
    """
    # Listed first, so that a version that a concurrent run saves later is never removed.
    scans = {name: versions.scan_versions() for name, versions in store.datasets.items()}
    records: dict[str, RunRecord | None] = dict.fromkeys(store.list_run_ids())
    for run_id in records:
        with suppress(CorruptRecordError):  # It counts as an unfinished run.
            records[run_id] = store.read_run(run_id)
    retained_ids = {*keep_run_ids, *_select_retained_runs(records, keep_count)}

    roots = set()
    retained_runs = [run for run_id in retained_ids if (run := records.get(run_id))]
    for name, scan in scans.items():
        complete = [version for version, is_complete in scan.items() if is_complete]
        used = {run.datasets[name].version for run in retained_runs if name in run.datasets}
        roots |= {
            (name, version) for version in {*complete[:1], *retained_ids, *used} & {*complete}
        }
    required = roots | store.trace_ancestry(roots).keys()
    for run_id in sorted(records.keys() - retained_ids):
        if not dry_run:
            store.run_directory.remove(f"{run_id}.json")
        yield RUN_DATASET, run_id
    for name, scan in scans.items():
        for version in scan:
            if (name, version) not in required and version not in retained_ids:
                if not dry_run:
                    store.datasets[name].remove(version)
                yield name, version


def _select_retained_runs(records: dict[str, RunRecord | None], keep_count: int) -> list[str]:
    """Return the `keep_count` newest finished runs, the newest import, and active runs."""
    cutoff = format_version_id(datetime.now(UTC) - _UNFINISHED_RUN_RETENTION)
    finished = [run_id for run_id, run in records.items() if run and run.has_results]
    imports = [run_id for run_id, run in records.items() if run and run.handoff]
    unfinished = [
        run_id
        for run_id, run in records.items()
        if run_id > cutoff and (run is None or run.status == "unfinished")
    ]
    return [*finished[:keep_count], *imports[:1], *unfinished]
