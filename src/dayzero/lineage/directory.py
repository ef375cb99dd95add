"""A local directory, or a prefix under any URL that fsspec supports, such as s3://bucket/name."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from dayzero.errors import InputError
from dayzero.runtime.files import (
    register_input,
    remove_stale_temporary_files,
    restrict_permissions,
    write_atomically,
)


class DataDirectory:
    """The files under `address`, a path or a URL. `credentials` are fsspec's storage options."""

    def __init__(self, address: str, credentials: Mapping[str, Any] | None = None) -> None:
        self.address, self.credentials = address.removeprefix("file://"), dict(credentials or {})
        self.is_local = "://" not in self.address

    def list_files(self) -> list[str]:
        """Return the relative path of every file, recursively."""
        with self._open_filesystem() as (filesystem, root):
            return [path.removeprefix(f"{root}/") for path in filesystem.find(root)]

    def list_sizes(self, name: str) -> dict[str, int]:
        """Return the size of each file at or below `name`, which may be a glob, sorted by path."""
        with self._open_filesystem() as (filesystem, root):
            path = f"{root.rstrip('/')}/{name}"
            matches = filesystem.glob(path) if "*" in path else [path]
            files = {file for match in matches for file in filesystem.find(match)}
            return {file.removeprefix(f"{root}/"): filesystem.size(file) for file in sorted(files)}

    def read(self, name: str) -> bytes:
        """Return the content of the file `name`."""
        with self._open_filesystem() as (filesystem, root):
            return bytes(filesystem.cat_file(f"{root}/{name}"))

    def write(self, name: str, content: bytes) -> None:
        """Write `content` to the file `name` atomically, as an object store does by itself."""
        if self.is_local:
            with write_atomically(Path(self.address, name)) as temporary_path:
                temporary_path.write_bytes(content)
            return
        with self._open_filesystem() as (filesystem, root):
            filesystem.pipe_file(f"{root}/{name}", content)

    def inherit_permissions(self, name: str) -> None:
        """Limit the permissions of every file that this process writes to those of `name`."""
        if self.is_local:
            register_input(Path(self.address, name), protect=False)

    def apply_permissions(self, name: str) -> None:
        """Limit the permissions of the file `name` to those of the files that this process read."""
        if self.is_local:
            restrict_permissions(Path(self.address, name))

    def remove_temporary_files(self) -> None:
        """Remove what killed runs were writing, here and in the direct subdirectories."""
        if self.is_local:
            root = Path(self.address)
            for temporary_path in (*root.glob(".*"), *root.glob("*/.*")):
                remove_stale_temporary_files(temporary_path.parent)

    def create_exclusively(self, name: str) -> bool:
        """Create the empty file `name` atomically, and return False if it exists already."""
        with self._open_filesystem() as (filesystem, root):
            try:
                if self.is_local:
                    Path(root).mkdir(parents=True, exist_ok=True)
                    Path(root, name).touch(exist_ok=False)
                else:
                    filesystem.pipe_file(f"{root}/{name}", b"", mode="create")
            except OSError:  # s3fs has no single exception type for an existing key.
                if filesystem.exists(f"{root}/{name}"):
                    return False
                raise
        return True

    def remove(self, name: str) -> None:
        """Remove the file or subdirectory `name`, if it exists."""
        with self._open_filesystem() as (filesystem, root), suppress(FileNotFoundError):
            filesystem.rm(f"{root}/{name}", recursive=True)

    @cached_property
    def _filesystem_and_root(self) -> tuple[Any, str]:
        import fsspec

        if self.is_local:
            return fsspec.filesystem("file"), Path(self.address).absolute().as_posix()
        # Other machines write there too, so listings must not be cached.
        filesystem, root = fsspec.url_to_fs(
            self.address, use_listings_cache=False, **self.credentials
        )
        return filesystem, root

    @contextmanager
    def _open_filesystem(self) -> Iterator[tuple[Any, str]]:
        """Yield the filesystem and the root path, and convert any failure to `InputError`."""
        try:
            yield self._filesystem_and_root
        except ImportError:
            raise InputError(
                f"{self.address} needs a driver. For S3, install dayzero with its `s3` extra."
            ) from None
        except Exception as error:  # Each driver raises its client library's exception types.
            hint = "" if self.is_local else " Check the root, and data_root in credentials.yml."
            raise InputError(f"{self.address} cannot be used: {error}.{hint}") from None
