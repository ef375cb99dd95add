"""The files behind a team's catalog entry, and their content as one string of bytes."""

import hashlib
import io
import re
import zipfile
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from dayzero.errors import InputError
from dayzero.lineage.directory import DataDirectory
from dayzero.lineage.records import VERSION_PATTERN, RawFile
from dayzero.runtime.files import register_input
from dayzero.storage.hashes import hash_file

MAX_COPIED_BYTES = 1_000_000_000
# These may have a `filepath`, which is then not their data, or not all of their state.
_SERVICE_TYPES = re.compile("SQL|GBQ|Query|API|Incremental|Streaming|JDBC")
_SERVICE_KEYS = {"sql", "table_name", "url", "query"}
# Loading one of these formats executes nothing that is in the file.
_DATA_ONLY_TYPES = re.compile(
    r"(kedro_datasets\.)?(pandas|polars|dask|spark|json|yaml|text|plotly|matplotlib|pillow)[.\w]*"
    r"\.(CSV|Parquet|JSON|Excel|Feather|YAML|Text|HTML|Plotly|Matplotlib|Image)Dataset"
    r"|dayzero\.pipelines\.provenance\.datasets\.\w+"
)


def unwrap_cached_entry(entry: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the entry that a `CachedDataset`'s `entry` wraps. Any other is returned as it is."""
    if str(entry["type"]).endswith("CachedDataset"):
        return {"versioned": entry.get("versioned"), **entry["dataset"]}
    return entry


def is_data_only(entry: Mapping[str, Any]) -> bool:
    """Return whether the catalog `entry` has a format that cannot hold code, as a pickle can."""
    if inner := entry.get("dataset"):
        return is_data_only(inner if isinstance(inner, dict) else {"type": inner})
    return bool(_DATA_ONLY_TYPES.fullmatch(str(entry["type"])))


def find_untracked_reason(entry: Mapping[str, Any]) -> str | None:
    """Return why the data of the catalog `entry` cannot be hashed as files, or None if it can."""
    address, type_name = entry.get("filepath") or entry.get("path"), str(entry["type"])
    if (
        not isinstance(address, str)
        or address.startswith(("http://", "https://"))
        or _SERVICE_TYPES.search(type_name.rpartition(".")[2])
        or _SERVICE_KEYS & entry.keys()
    ):
        return f"a {type_name} has no file to hash"
    if any(mode in ("a", "ab", "a+", "append") for mode in _iter_modes(entry)):
        return "each save appends to it"
    return None


def _iter_modes(entry: Mapping[str, Any]) -> Iterator[Any]:
    for key, value in entry.items():
        if isinstance(value, dict):
            yield from _iter_modes(value)
        elif key == "mode":
            yield value


class FileLocation:
    """The file or directory of a catalog entry, on any filesystem that fsspec supports.

    Args:
        entry: The entry, with an absolute path and with its credentials resolved.
        load_version: The version to read, if Kedro versions the dataset. By default, the latest.
    """

    def __init__(self, entry: Mapping[str, Any], load_version: str | None = None) -> None:
        address = str(entry.get("filepath") or entry["path"]).rstrip("/")
        fs_args = {k: v for k, v in (entry.get("fs_args") or {}).items() if "open_args" not in k}
        parent, _, self.name = address.rpartition("/")
        self._parent = DataDirectory(parent or "/", (entry.get("credentials") or {}) | fs_args)
        self.is_versioned = bool(entry.get("versioned"))
        self.is_local, self._load_version = self._parent.is_local, load_version

    @cached_property
    def _sizes(self) -> dict[str, int]:
        """The size of each file, by its path in the parent directory."""
        return self._parent.list_sizes(self.name)

    def refresh(self, load_version: str | None = None) -> None:
        """List the files again, and read `load_version` from now on if there is such a version."""
        vars(self).pop("_sizes", None)
        if load_version in self.list_versions():
            self._load_version = load_version

    def list_versions(self) -> list[str]:
        """Return the versions that Kedro has saved, newest first."""
        parts = (path.split("/") for path in self._sizes if self.is_versioned)
        versions = {part[1] for part in parts if part[2:3] == [self.name]}
        return sorted(filter(VERSION_PATTERN.fullmatch, versions), reverse=True)

    def list_files(self) -> dict[str, int]:
        """Return the size of each file that a load reads, by its path in the parent directory."""
        if not self.is_versioned:
            return self._sizes
        prefix = f"{self._get_root()}/"
        return {path: size for path, size in self._sizes.items() if f"{path}/".startswith(prefix)}

    @property
    def is_directory(self) -> bool:
        """Whether the data is anything but one file."""
        return list(self.list_files()) != [self._get_root()]

    def describe_files(self) -> list[RawFile]:
        """Return each file with its hash, which for a large local file is cached."""
        files = []
        for path, size in self.list_files().items():
            if self.is_local:
                register_input(local_path := Path(self._parent.address, path), protect=False)
                sha256 = hash_file(local_path)
            else:
                sha256 = hashlib.sha256(self._parent.read(path)).hexdigest()
            files.append(RawFile(name=self._get_member_name(path), size=size, sha256=sha256))
        return files

    def read(self) -> bytes:
        """Return the file's content or, for a directory, a zip that depends only on its content."""
        for path in self.list_files():
            self._parent.inherit_permissions(path)
        if not self.is_directory:
            return self._parent.read(self._get_root())
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            for path in self.list_files():
                member = zipfile.ZipInfo(self._get_member_name(path))
                member.create_system = 3  # The default depends on the platform.
                archive.writestr(member, self._parent.read(path))
        return buffer.getvalue()

    def write(self, content: bytes, is_directory: bool, version: str) -> None:
        """Write what `read` returned.

        Args:
            content: The file, or the zip.
            is_directory: Whether `content` is the zip of a directory.
            version: The new version's id, if Kedro versions the dataset.
        """
        root = self._get_root(version)
        files = _extract_files(content, root) if is_directory else {root: content}
        for path, file_content in files.items():
            self._parent.write(path, file_content)
        self.refresh()

    def remove_version(self, version: str) -> None:
        """Remove the directory of Kedro's `version`."""
        self._parent.remove(f"{self.name}/{version}")

    def _get_root(self, version: str | None = None) -> str:
        if not self.is_versioned:
            return self.name
        version = version or self._load_version or next(iter(self.list_versions()), "")
        return f"{self.name}/{version}/{self.name}"

    def _get_member_name(self, path: str) -> str:
        root = self._get_root()
        return self.name if path == root else path.removeprefix(f"{root}/")


def _extract_files(content: bytes, root: str) -> dict[str, bytes]:
    """The zip may come from a bundle, so its names and its size are checked."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            paths = [PurePosixPath(name) for name in archive.namelist()]
            if sum(member.file_size for member in archive.filelist) > MAX_COPIED_BYTES or any(
                path.is_absolute() or ".." in path.parts or "\\" in str(path) for path in paths
            ):
                raise zipfile.BadZipFile
            return {f"{root}/{name}": archive.read(name) for name in archive.namelist()}
    except zipfile.BadZipFile:
        raise InputError(f"The stored copy of the directory {root} is damaged.") from None
