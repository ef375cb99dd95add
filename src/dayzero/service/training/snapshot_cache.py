"""The one cached snapshot of a store, and the working directories of its refits.

The file's name holds the store's address and its erasure count, so a copy of the store never shares
it, and an erasure finds it without opening it.
"""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from dayzero import __version__
from dayzero.errors import InputError
from dayzero.runtime.files import compute_sha256
from dayzero.service.store.store import Store
from dayzero.service.training.snapshot import Snapshot
from dayzero.storage import cache


class SnapshotCache:
    """The cache's files for one store.

    Args:
        store: The store whose snapshot is cached.
        model_key: Identifies the scorer with its settings, or the saved model.
    """

    def __init__(self, store: Store, model_key: str = "") -> None:
        self._directory = cache.get_directory() / "service"
        self._store_key = compute_sha256(store.database.canonical_address)[:32]
        self._model_key = compute_sha256((model_key, __version__))[:16]
        # The snapshot that this process last read or published, and that file's identity.
        self._known: tuple[object, Path, tuple[int, int]] | None = None

    def _get_path(self, last_erasure: int) -> Path:
        return self._directory / f"{self._model_key}_{last_erasure}-{self._store_key}.zip"

    def read(self, store: Store, scorer_name: str) -> Snapshot | None:
        """Return the cached snapshot of `scorer_name`, if it is of a past state of `store`."""
        offsets = store.read_offsets()
        path = self._get_path(offsets.last_erasure)
        try:
            identity = _get_identity(path)
            snapshot = Snapshot.read(path, scorer_name)
        except InputError, OSError:  # It is absent or damaged.
            return None
        commits = snapshot.log_offsets, snapshot.item_offsets
        if snapshot.training.is_invalidated(offsets) or not all(
            map(store.contains_commit, commits)
        ):
            return None
        self._known = snapshot.training, path, identity
        return snapshot

    def publish(self, snapshot: Snapshot, source_path: Path | None = None) -> None:
        """Make `snapshot` the store's only cached one. `source_path` is a file that holds it."""
        path = self._get_path(snapshot.training.last_erasure)
        with suppress(InputError, OSError):  # A cache that cannot be written costs only a fit.
            self.clear()
            if snapshot.training.last_erasure < 0:
                return
            if source_path:
                source_path.replace(path)
            else:
                snapshot.write(path)
            self._known = snapshot.training, path, _get_identity(path)
            cache.evict_entries()

    def clear(self, last_erasure: int | None = None) -> None:
        """Delete the store's snapshots, or only those from before the erasure `last_erasure`."""
        for path in self._directory.glob(f"*-{self._store_key}.zip"):
            erasure_count = int(path.stem.partition("_")[2].partition("-")[0])
            if last_erasure is None or erasure_count < last_erasure:
                path.unlink(missing_ok=True)
        for lock_path in self._directory.glob(f"refit-{self._store_key}-*.lock"):
            # The lock of a service that was killed has ended with it.
            if (directory := lock_path.with_suffix("")).exists():
                with suppress(OSError), FileLock(lock_path, timeout=0):
                    _remove_refit_directory(directory)

    @contextmanager
    def open_refit_directory(self) -> Iterator[Path]:
        """Create a private directory that no other service deletes while this one lives."""
        directory = self._directory / f"refit-{self._store_key}-{uuid.uuid4().hex}"
        with FileLock(directory.with_suffix(".lock"), thread_local=False):
            try:
                directory.mkdir(0o700)
                yield directory
            finally:
                _remove_refit_directory(directory)

    def export(self, snapshot: Snapshot, output_path: Path) -> None:
        """Put the model of `snapshot` at `output_path`, by a hard link if the cache holds it."""
        if self._known and self._known[0] is snapshot.training:
            with suppress(OSError):
                os.link(self._known[1], output_path)
                if _get_identity(output_path) == self._known[2]:
                    return
        snapshot.write(output_path)


def _remove_refit_directory(directory: Path) -> None:
    shutil.rmtree(directory, ignore_errors=True)
    with suppress(OSError):
        directory.with_suffix(".lock").unlink()


def _get_identity(path: Path) -> tuple[int, int]:
    return (status := path.stat()).st_ino, status.st_mtime_ns
