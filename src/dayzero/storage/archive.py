"""The one format of saved recommenders and bundles: a zip with a manifest of checksums.

manifest.json holds `format`, `format_version`, the version of `dayzero`, the SHA-256 of all the
other `files`, and whatever else the kind of archive adds.
"""

import json
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dayzero import __version__
from dayzero.errors import InputError
from dayzero.runtime.files import compute_sha256, register_input, write_atomically

MANIFEST_NAME = "manifest.json"
_MAX_MEMBER_BYTES, MAX_JSON_BYTES = 2_000_000_000, 50_000_000
_UNCOMPRESSED_SUFFIXES = (".parquet", ".npy", ".npz", ".zip")


@dataclass(frozen=True)
class Archive:
    """An open, verified archive. `read` returns the member with one of the `names`."""

    path: Path
    manifest: dict[str, Any]
    names: list[str]
    read: Callable[[str], bytes]

    def build_corruption_error(self, cause: str) -> InputError:
        """Return the error for a corrupt archive, with `cause` in its message."""
        return InputError(f"{self.path} is damaged: {cause}.")


@dataclass(frozen=True)
class ArchiveFormat:
    """One kind of archive, with the version that this release writes."""

    name: str  # in the manifest
    description: str  # in error messages
    current_version: int

    @contextmanager
    def open_for_writing(
        self, path: Path, private: bool = False, **metadata: Any
    ) -> Iterator[Callable[[str, bytes], None]]:
        """Yield a function that adds a member, given its name and content.

        Args:
            path: The archive, which is written atomically.
            private: Make the file readable only by its owner.
            metadata: Further entries of the manifest.
        """
        files: dict[str, str] = {}
        with (
            write_atomically(path, private) as temporary_path,
            zipfile.ZipFile(temporary_path, "w") as archive,
        ):

            def add_member(name: str, content: bytes) -> None:
                is_stored = name.endswith(_UNCOMPRESSED_SUFFIXES)
                compression = zipfile.ZIP_STORED if is_stored else zipfile.ZIP_DEFLATED
                # A ZipInfo has a fixed date, so the same content makes the same file.
                archive.writestr(zipfile.ZipInfo(name), content, compression)
                files[name] = compute_sha256(content)

            yield add_member
            header = {
                "format": self.name,
                "format_version": self.current_version,
                "dayzero": __version__,
            }
            add_member(
                MANIFEST_NAME, json.dumps(header | metadata | {"files": files}, indent=2).encode()
            )

    @contextmanager
    def open_for_reading(self, path: Path) -> Iterator[Archive]:
        """Yield the archive at `path`, after verifying every member's checksum."""
        register_input(path, protect=False)
        try:
            with zipfile.ZipFile(path) as archive:
                names = [
                    n for n in archive.namelist() if n != MANIFEST_NAME and not n.endswith("/")
                ]
                contents = Archive(path, self._read_manifest(archive, path), names, archive.read)
                _verify_checksums(contents)
                yield contents
        except FileNotFoundError:
            raise InputError(f"{path}: there is no such file.") from None
        except (OSError, EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error) as error:
            cause = getattr(error, "strerror", None) or f"it is cut short or damaged ({error})"
            raise InputError(f"{path} cannot be read: {cause}.") from None

    def _read_manifest(self, archive: zipfile.ZipFile, path: Path) -> dict[str, Any]:
        if MANIFEST_NAME not in archive.namelist():
            raise InputError(f"{path} is not {self.description}: it has no {MANIFEST_NAME}.")
        for member in archive.filelist:
            max_bytes = MAX_JSON_BYTES if member.filename.endswith(".json") else _MAX_MEMBER_BYTES
            if member.flag_bits & 1 or member.file_size > max_bytes:
                raise InputError(f"{path} is damaged: {member.filename} is encrypted or too large.")
        try:
            manifest: dict[str, Any] = {"format": self.name} | json.loads(
                archive.read(MANIFEST_NAME)
            )
            if "version" in manifest:  # Format 1 of saved recommenders has no checksums.
                manifest |= {"format_version": manifest.pop("version"), "files": None}
            if manifest["format"] != self.name:
                raise InputError(f"{path} is not {self.description}.")
            if (version := manifest["format_version"]) > self.current_version:
                raise InputError(
                    f"{path} has format version {version}, from a newer dayzero. "
                    f"This one reads up to {self.current_version}: upgrade it."
                )
            if manifest["files"] is not None:
                manifest["files"] = dict(manifest["files"])
        except InputError:
            raise
        except ValueError, KeyError, TypeError, RecursionError:
            raise InputError(f"{path}/{MANIFEST_NAME} is damaged.") from None
        return manifest


def _verify_checksums(archive: Archive) -> None:
    if (files := archive.manifest["files"]) is None:
        return
    if missing := files.keys() - set(archive.names):
        raise archive.build_corruption_error(f"{min(missing)} is missing")
    for name in archive.names:
        if name not in files or ".." in name.split("/") or name.startswith("/"):
            raise archive.build_corruption_error(f"{name!r} does not belong in it")
        if compute_sha256(archive.read(name)) != files[name]:
            raise archive.build_corruption_error(f"the checksum of {name} is wrong")
