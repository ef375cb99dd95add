"""Cached hashes of file contents."""

import hashlib
from functools import lru_cache
from pathlib import Path

import numpy as np

from dayzero.runtime.progress import track_progress
from dayzero.storage import cache

_MIN_CACHED_BYTES = 50_000_000


def hash_file(path: Path) -> str:
    """Return the SHA-256 of `path`. A large file is reread only if its size or times change."""
    status = path.stat()
    return _hash_file_version(
        path.resolve(), status.st_size, (status.st_mtime_ns, status.st_ctime_ns)
    )


def hash_file_if_exists(name: str) -> str | None:
    """Return the SHA-256 of the file at the path `name`, or None if there is no such file."""
    path = Path(name).expanduser()
    return hash_file(path) if path.is_file() else None


@lru_cache(maxsize=1024)
def _hash_file_version(path: Path, size: int, times: tuple[int, int]) -> str:
    def compute() -> cache.Arrays:
        with path.open("rb") as file, track_progress(f"Hashing {path.name}"):
            return {"sha256": np.array(hashlib.file_digest(file, "sha256").hexdigest())}

    key = (str(path), size, times)
    arrays = (
        cache.get_or_compute("hashes", key, compute) if size >= _MIN_CACHED_BYTES else compute()
    )
    return str(arrays["sha256"])
