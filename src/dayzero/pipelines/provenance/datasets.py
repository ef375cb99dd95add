"""Versioned datasets. A version becomes visible atomically, once content and lineage are stored.

Those of kedro-datasets write directly to a version's path, so an interrupted save becomes the
latest version, and a truncated CSV loads with no error. They also treat any directory as a version,
and store no checksum or lineage. `_describe`, `_exists` and `_version` are what Kedro's guide to
custom datasets has a subclass use.
"""

import io
import json
import re
from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any, NewType, NoReturn

import numpy as np
import pandas as pd
from kedro.io import AbstractDataset, AbstractVersionedDataset, DatasetError, Version
from kedro.io.core import VersionNotFoundError

from dayzero.lineage.records import CorruptRecordError, Lineage
from dayzero.lineage.versions import DatasetVersions
from dayzero.runtime.files import compute_sha256
from dayzero.runtime.output import format_csv
from dayzero.storage.serialization import TREE_ARRAY_NAME

# Kedro-Viz chooses how to show a preview by the name of its type.
TablePreview = NewType("TablePreview", dict[str, Any])
JSONPreview = NewType("JSONPreview", str)
HTMLPreview = NewType("HTMLPreview", str)
PlotlyPreview = NewType("PlotlyPreview", dict[str, Any])


class AtomicDataset[T](AbstractVersionedDataset[T, T]):
    """The base of the versioned datasets. A subclass converts its data to and from bytes.

    Args:
        filepath: The path or URL of the directory of versions.
        version: The versions to load and to save, from Kedro.
        credentials: fsspec's storage options.
        metadata: The entry's description, its Kedro-Viz layer, and whether it is `personal`.
    """

    versioned = True

    def __init__(
        self,
        filepath: str,
        version: Version | None = None,
        credentials: dict[str, Any] | None = None,
        metadata: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(PurePosixPath(filepath), version or Version(None, None))
        self.versions, self.metadata = DatasetVersions(filepath, credentials), metadata
        # The recorder sets these two before a save.
        self.lineage_factory: Callable[[], Lineage] = Lineage
        self.run_id: str | None = None
        self.pinned_version: str | None = None

    @abstractmethod
    def deserialize(self, content: bytes) -> T:
        """Return the data in a stored file's `content`."""

    @abstractmethod
    def serialize(self, data: T) -> bytes:
        """Return the content of the file for `data`."""

    def describe_shape(self, data: T) -> tuple[int | None, dict[str, str]]:
        """Return the row count of `data`, and the type of each column."""
        return None, {}

    def load(self) -> T:
        """Return the data of the load version, after verifying its checksum."""
        return self.deserialize(self.versions.read(self.version))

    def save(self, data: T) -> None:
        """Store `data` as a new version, which later loads then read."""
        lineage, version = self.lineage_factory(), str(self.resolve_save_version())
        if version in self.versions.list_complete():
            raise DatasetError(f"{self.versions.get_address(version)} exists already.")
        lineage.rows, lineage.columns = self.describe_shape(data)
        content = self.serialize(data)
        if not self.run_id and (latest := next(iter(self.versions.list_complete()), None)):
            with suppress(
                CorruptRecordError
            ):  # Data that is saved back unchanged keeps its origin.
                previous = self.versions.read_lineage(latest)
                lineage = previous if previous.sha256 == compute_sha256(content) else lineage
        self.versions.write(version, content, lineage)
        self.pinned_version = version

    def resolve_save_version(self) -> str | None:
        """Return the reserved run id, which differs from Kedro's if two runs start together."""
        return self.run_id or super().resolve_save_version()

    def resolve_load_version(self) -> str | None:
        """Return the version pinned by the first call, so that concurrent runs are isolated."""
        if self._version and self._version.load:
            return str(self._version.load)
        self.pinned_version = self.pinned_version or next(iter(self.versions.list_complete()), None)
        if not self.pinned_version:
            raise VersionNotFoundError(f"{self.versions.file_name} has not been made yet.")
        return self.pinned_version

    def list_versions(self, full_path: bool = True) -> list[str]:
        """Return the complete versions, newest first: addresses with `full_path`, or else ids."""
        versions = self.versions.list_complete()
        return list(map(self.versions.get_address, versions)) if full_path else versions

    @property
    def version(self) -> str:
        """The id of the load version."""
        return str(self.resolve_load_version())

    @property
    def path(self) -> str:
        """The path or URL of the load version's file."""
        return self.versions.get_address(self.version)

    def lineage(self) -> dict[str, Any]:
        """Return the load version's lineage.json."""
        return self.versions.read_lineage(self.version).model_dump()

    def compute_fingerprint(self) -> str:
        """Return the hash that downstream datasets record for the load version."""
        return self.versions.read_lineage(self.version).fingerprint

    def _exists(self) -> bool:
        return self.version in self.versions.list_complete()

    def _describe(self) -> dict[str, Any]:
        return {"filepath": self.versions.directory.address}


class TableDataset(AtomicDataset[pd.DataFrame]):
    """A DataFrame as Parquet or, if the name ends in .csv, as a table for spreadsheets."""

    def deserialize(self, content: bytes) -> pd.DataFrame:
        if self.versions.file_name.endswith(".csv"):
            return pd.read_csv(io.BytesIO(content), keep_default_na=False, na_values=[""])
        return pd.read_parquet(io.BytesIO(content))

    def serialize(self, data: pd.DataFrame) -> bytes:
        if self.versions.file_name.endswith(".csv"):
            return format_csv(data).encode()
        return data.to_parquet(index=False)

    def describe_shape(self, data: pd.DataFrame) -> tuple[int, dict[str, str]]:
        return len(data), {str(name): str(dtype) for name, dtype in data.dtypes.items()}

    def preview(self, nrows: int = 10) -> TablePreview:
        """Return the first `nrows` rows without user ids or, for personal data, the columns."""
        if (self.metadata or {}).get("personal"):
            from dayzero.data.schemas import COLUMN_DESCRIPTIONS

            columns = self.versions.read_lineage(self.version).columns
            rows = [
                (name, dtype, COLUMN_DESCRIPTIONS.get(name, "")) for name, dtype in columns.items()
            ]
            table = pd.DataFrame(rows, columns=["column (rows are private)", "type", "meaning"])
        else:
            table = self.load().head(nrows).drop(columns="user_id", errors="ignore")
        return TablePreview(json.loads(table.to_json(orient="split")))


class _JSONObjectDataset(AtomicDataset[dict[str, Any]]):
    def deserialize(self, content: bytes) -> dict[str, Any]:
        return dict(json.loads(content))

    def serialize(self, data: dict[str, Any]) -> bytes:
        return json.dumps(data, indent=2).encode()

    def describe_shape(self, data: dict[str, Any]) -> tuple[None, dict[str, str]]:
        return None, {name: type(value).__name__ for name, value in data.items()}


class JSONDataset(_JSONObjectDataset):
    """A dict as JSON."""

    def preview(self) -> JSONPreview:
        """Return the whole object, for Kedro-Viz."""
        return JSONPreview(json.dumps(self.load()))


class ChartDataset(_JSONObjectDataset):
    """A Plotly figure as JSON."""

    def preview(self) -> PlotlyPreview:
        """Return the figure, for Kedro-Viz."""
        return PlotlyPreview(self.load())


class ArraysDataset(AtomicDataset[dict[str, Any]]):
    """Named NumPy arrays as an .npz file, with no pickle."""

    def deserialize(self, content: bytes) -> dict[str, Any]:
        with np.load(io.BytesIO(content)) as arrays:
            return dict(arrays)

    def serialize(self, data: dict[str, Any]) -> bytes:
        np.savez(buffer := io.BytesIO(), allow_pickle=False, **data)
        return buffer.getvalue()

    def describe_shape(self, data: dict[str, Any]) -> tuple[int, dict[str, str]]:
        arrays = (array for name, array in data.items() if name != TREE_ARRAY_NAME)
        row_count = next((len(array) for array in arrays if array.ndim), 0)
        return row_count, {name: f"{a.dtype} {list(a.shape)}" for name, a in data.items()}

    def preview(self) -> JSONPreview:
        """Return each array's dtype and shape, for Kedro-Viz."""
        shapes = self.describe_shape(arrays := self.load())[1]

        def rename_array(node: dict[str, Any]) -> None:
            if node.get("array") in shapes and "path" in node:
                shapes[node["path"].lstrip(".")] = shapes.pop(node["array"])

        if shapes.pop(TREE_ARRAY_NAME, None):  # Serialized arrays are numbered, and named there.
            json.loads(arrays[TREE_ARRAY_NAME].tobytes(), object_hook=rename_array)
        return JSONPreview(json.dumps(shapes))


class TextDataset(AtomicDataset[str]):
    """A string as UTF-8."""

    def deserialize(self, content: bytes) -> str:
        return content.decode()

    def serialize(self, data: str) -> bytes:
        return data.encode()

    def preview(self) -> HTMLPreview:
        """Return the report's title, and the verdict that precedes its first section."""
        return self.summarise_page(self.load())

    @staticmethod
    def summarise_page(html: str) -> HTMLPreview:
        """Return as Markdown the text of `html` that precedes its contents or first section."""
        header = re.split("<nav|<h2", html.rpartition("<body>")[2], maxsplit=1)[0]
        blocks = (re.sub("<[^>]*>", "", block) for block in re.split("</(?:h1|p)>", header))
        # Kedro-Viz would parse these characters as Markdown, even if they are escaped.
        replacements = str.maketrans("[]_*`", "()＿＊'")
        title, *paragraphs = (" ".join(block.split()).translate(replacements) for block in blocks)
        return HTMLPreview("\n\n".join([f"**{title}**", *filter(None, paragraphs)]))


class RunDataset(AbstractDataset[NoReturn, dict[str, str]]):
    """The directory of the run records. As a node's input, it identifies the current run.

    Args:
        filepath: The directory's path or URL.
        credentials: fsspec's storage options, which `LineageStore` reads from the catalog entry.
        metadata: The entry's description and Kedro-Viz layer.
    """

    def __init__(self, filepath: str, credentials: Any = None, metadata: Any = None) -> None:
        self.filepath, self.metadata = filepath, metadata
        self.current_run: dict[str, str] = {}  # The recorder sets this.

    def load(self) -> dict[str, str]:
        """Return the `name` and the `environment` of the current run."""
        return self.current_run

    def save(self, data: NoReturn) -> None:
        """Refuse to write `data`."""
        raise DatasetError("Only the recorder writes the run records.")

    def _describe(self) -> dict[str, Any]:
        return {"filepath": self.filepath}
