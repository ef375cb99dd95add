"""The disk cache: named arrays under a key, with least-recently-used eviction.

diskcache and joblib.Memory evict likewise, but both load pickles from their directories, and both
fail if the directory is corrupt or read-only. Here an unreadable entry is computed again, and an
unwritable one is skipped.
"""

import logging
import os
import re
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from platformdirs import user_cache_path

from dayzero.errors import InputError
from dayzero.runtime.files import compute_sha256, write_atomically

logger = logging.getLogger(__name__)

type Arrays = dict[str, NDArray[Any]]

DEFAULT_GIGABYTES = 10
_KINDS = ("checkpoints", "encodings", "hashes", "index", "mining", "models", "service")
_ENTRY = re.compile(r"(\w+-)?[0-9a-f]{32,}\.(npz|parquet|zip)")
IN_USE_SUFFIX = ".open"  # marks a running job's directory, which is evicted only when idle
_IDLE_SECONDS = 7 * 24 * 3600
_READ_ERRORS = (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error, NotImplementedError)


def get_directory() -> Path:
    """Return the cache directory: DAYZERO_CACHE, or else the platform's default."""
    return Path(os.environ.get("DAYZERO_CACHE") or user_cache_path("dayzero"))


def get_entry_path(kind: str, key: object) -> Path:
    """Return the path in the subdirectory `kind` for `key`, plain data that is hashed by repr.

    `key` must hold every input that the entry depends on.
    """
    return get_directory() / kind / f"{compute_sha256(key)[:40]}.npz"


def list_entries(kind: str) -> list[Path]:
    """Return the sorted paths of the entries in the subdirectory `kind`."""
    return sorted((get_directory() / kind).glob("*.npz"))


def read_entry(path: Path, array_name: str | None = None) -> Arrays | None:
    """Return the entry at `path` and mark it as used, or return None if it is unreadable.

    With `array_name`, only that array is read, and the entry is not marked.
    """
    try:
        with path.open("rb") as file, np.load(file) as stored:
            arrays = dict(stored) if array_name is None else {array_name: stored[array_name]}
    except (*_READ_ERRORS, KeyError):
        return None
    if array_name is None:
        with suppress(OSError):
            os.utime(path)
    return arrays


def write_entry(path: Path, arrays: Arrays) -> bool:
    """Store `arrays` at `path`, and return whether that succeeded.

    Only the owner can read the file, since it may derive from users' ratings.
    """
    try:
        # Given a path, NumPy would append a suffix.
        with (
            write_atomically(path, private=True) as temporary_path,
            temporary_path.open("wb") as file,
        ):
            np.savez(file, allow_pickle=False, **arrays)
    except InputError as error:
        _warn_once(get_directory(), str(error).rpartition(": ")[2])
        return False
    evict_entries()
    return True


def get_or_compute(kind: str, key: object, compute: Callable[[], Arrays]) -> Arrays:
    """Return the entry for `kind` and `key`. On a miss, call `compute` and store its result."""
    if (arrays := read_entry(path := get_entry_path(kind, key))) is None:
        write_entry(path, arrays := compute())
    return arrays


@cache
def _warn_once(directory: Path, cause: str) -> None:
    logger.warning("Results cannot be cached in %s: %s", directory, cause)


def _get_size_limit() -> float:
    text = os.environ.get("DAYZERO_CACHE_GB") or str(DEFAULT_GIGABYTES)
    if not text.replace(".", "", 1).isdecimal():
        raise InputError(f"DAYZERO_CACHE_GB must be a number of gigabytes, not {text!r}.")
    return float(text) * 1e9


def evict_entries() -> None:
    """Delete the least recently used entries until the cache is within its size limit."""
    files = sorted(_list_cache_files())
    excess = sum(size for _, size, _ in files) - _get_size_limit()
    for last_used, size, path in files:
        if excess <= 0:
            return
        if path.parent.suffix != IN_USE_SUFFIX or last_used < time.time() - _IDLE_SECONDS:
            path.unlink(missing_ok=True)
            excess -= size


def _list_cache_files() -> Iterator[tuple[float, int, Path]]:
    """Yield (last use, size, path) of dayzero's files only: the directory may hold others."""
    for path in chain.from_iterable((get_directory() / kind).rglob("*.*") for kind in _KINDS):
        if path.parent.suffix == IN_USE_SUFFIX or _ENTRY.fullmatch(path.name):
            with suppress(OSError):  # Another process may be evicting too.
                yield (status := path.stat()).st_mtime, status.st_size, path
