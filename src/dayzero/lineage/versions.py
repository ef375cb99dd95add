"""The versions of one dataset: NAME/VERSION/NAME, with lineage.json beside it."""

from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

from dayzero.errors import InputError
from dayzero.lineage.directory import DataDirectory
from dayzero.lineage.records import VERSION_PATTERN, CorruptRecordError, Lineage
from dayzero.runtime.files import compute_sha256

_LINEAGE_FILE = "lineage.json"


class DatasetVersions:
    """The versions under `address`, a path or a URL. `credentials` are fsspec's storage options."""

    def __init__(self, address: str, credentials: Mapping[str, Any] | None = None) -> None:
        self.directory = DataDirectory(address, credentials)
        self.file_name = PurePosixPath(address).name
        self._lineages: dict[str, Lineage] = {}  # Versions are immutable.

    def get_file_name(self, lineage: Lineage) -> str:
        """Return the name of the file that holds the content of the version with `lineage`."""
        return self.file_name

    def list_complete(self) -> list[str]:
        """Return the versions whose save completed, newest first."""
        return [version for version, is_complete in self.scan_versions().items() if is_complete]

    def scan_versions(self) -> dict[str, bool]:
        """Return whether each version's save completed, newest first."""
        names_by_version: dict[str, set[str]] = {}
        for path in sorted(self.directory.list_files(), reverse=True):
            version, _, name = path.partition("/")
            if VERSION_PATTERN.fullmatch(version):
                names_by_version.setdefault(version, set()).add(name)
        return {
            version: _LINEAGE_FILE in names and self._has_content(names)
            for version, names in names_by_version.items()
        }

    def get_address(self, version: str) -> str:
        """Return the path or URL of the content of `version`."""
        return f"{self.directory.address}/{self._get_content_name(version)}"

    def read_lineage(self, version: str) -> Lineage:
        """Return the lineage of `version`, or raise `CorruptRecordError`."""
        if version not in self._lineages:
            name = f"{version}/{_LINEAGE_FILE}"
            address = f"{self.directory.address}/{name}"
            try:
                self._lineages[version] = Lineage.from_bytes(self.directory.read(name), address)
            except CorruptRecordError as error:
                raise CorruptRecordError(f"{error} Rerun its pipeline.") from None
        return self._lineages[version]

    def read(self, version: str) -> bytes:
        """Return the content of `version`, verified against the checksum in its lineage."""
        self.directory.inherit_permissions(self._get_content_name(version))
        content = self.directory.read(self._get_content_name(version))
        if compute_sha256(content) != self.read_lineage(version).sha256:
            raise InputError(
                f"{self.get_address(version)} has changed since it was saved. Rerun its pipeline."
            )
        return content

    def write(self, version: str, content: bytes, lineage: Lineage) -> None:
        """Store `content` as `version`. Its `lineage` is written last, and commits the version."""
        lineage = lineage.model_copy(
            update={"sha256": compute_sha256(content), "size": len(content)}
        )
        self.directory.write(f"{version}/{self.get_file_name(lineage)}", content)
        self.directory.write(f"{version}/{_LINEAGE_FILE}", lineage.to_bytes())
        self._lineages.pop(version, None)  # A generator node saves one version several times.

    def apply_permissions(self, version: str) -> None:
        """Limit the permissions of `version` to those of the files that this process read."""
        self.directory.apply_permissions(self._get_content_name(version))

    def remove(self, version: str) -> None:
        """Remove `version`, its lineage first, so that an interruption leaves it incomplete."""
        self.directory.remove(f"{version}/{_LINEAGE_FILE}")
        self.directory.remove(version)
        self._lineages.pop(version, None)

    def _get_content_name(self, version: str) -> str:
        return f"{version}/{self.file_name}"

    def _has_content(self, names: set[str]) -> bool:
        return self.file_name in names


class SnapshotVersions(DatasetVersions):
    """The copies of a team's dataset: NAME/VERSION/FILE, where each lineage names its FILE."""

    def get_file_name(self, lineage: Lineage) -> str:
        name = lineage.file_name or self.file_name
        return f"_{name}" if name == _LINEAGE_FILE else name

    def _get_content_name(self, version: str) -> str:
        return f"{version}/{self.get_file_name(self.read_lineage(version))}"

    def _has_content(self, names: set[str]) -> bool:
        return any(name != _LINEAGE_FILE and not name.startswith(".") for name in names)
