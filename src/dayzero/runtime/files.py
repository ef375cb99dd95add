"""Atomic file writes that never overwrite an input or have wider permissions than one."""

import hashlib
import os
import stat
import sys
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from dayzero.errors import InputError

# A temporary file that is this old and not locked is from a process that was killed.
_STALE_SECONDS = 24 * 3600 if sys.platform == "win32" else 1
_input_paths: set[Path] = set()
_permission_mask = [0o666]


def register_input(path: Path, protect: bool = True) -> None:
    """Limit the permissions of this process's later outputs to those of the input `path`.

    If `protect` is true, `path` also may not be overwritten.
    """
    with suppress(OSError):
        if stat.S_ISREG(mode := path.stat().st_mode):
            # The group and others lose both read and write access if they cannot read the input.
            _permission_mask[0] &= (
                0o600 | (0o060 * bool(mode & 0o040)) | (0o006 * bool(mode & 0o004))
            )
            if protect:
                _input_paths.add(path.resolve())


def restrict_permissions(path: Path) -> None:
    """Remove the permissions of `path` that an input lacks, if this process may change them."""
    with suppress(OSError):
        if (mode := stat.S_IMODE(path.stat().st_mode)) & 0o666 & ~_permission_mask[0]:
            path.chmod(mode & _permission_mask[0])


def check_output(path: Path) -> None:
    """Raise an InputError if `path` is a protected input."""
    with suppress(OSError):
        if path.exists() and any(
            source.exists() and path.samefile(source) for source in _input_paths
        ):
            raise InputError(f"{path} is one of the inputs, so it is not overwritten.")


@contextmanager
def write_atomically(path: Path, private: bool = False) -> Iterator[Path]:
    """Yield a temporary path, which is renamed to `path` if the block completes.

    If `private` is true, only the owner can read the file.
    """
    check_output(path)
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        remove_stale_temporary_files(path.parent)
        temporary_path.touch(0o600 if private else _permission_mask[0])
        with ExitStack() as stack:
            with suppress(OSError):  # Some network file systems have no locks.
                stack.enter_context(_lock_file(temporary_path))
            yield temporary_path
            with temporary_path.open("rb+") as file:
                os.fsync(file.fileno())
            restrict_permissions(temporary_path)
            temporary_path.replace(path)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror or error}.") from None
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def remove_stale_temporary_files(directory: Path) -> None:
    """Delete the temporary files in `directory` that killed processes left unlocked."""
    for temporary_path in directory.glob(f".{'[0-9a-f]' * 32}.partial"):
        with suppress(OSError):
            if temporary_path.stat().st_mtime < time.time() - _STALE_SECONDS:
                with _lock_file(temporary_path):
                    temporary_path.unlink()


@contextmanager
def _lock_file(path: Path) -> Iterator[None]:
    """Lock `path`, or raise an OSError. Windows gets no lock: it cannot rename an open file."""
    if sys.platform == "win32":
        yield
    else:
        import fcntl

        with path.open("rb+") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield


def compute_sha256(value: object) -> str:
    """Return the hex SHA-256 of `value`: of bytes directly, and of plain data by its repr."""
    return hashlib.sha256(value if isinstance(value, bytes) else repr(value).encode()).hexdigest()


def hash_file_metadata(files: Iterable[Path]) -> str:
    """Return a hash of the names, sizes and modification times of `files`."""
    return compute_sha256(sorted((f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in files))[
        :40
    ]
