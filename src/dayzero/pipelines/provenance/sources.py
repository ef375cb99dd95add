"""The raw files as read-only Kedro datasets."""

import json
from typing import Any, NamedTuple

from kedro.io import AbstractDataset

from dayzero.lineage.raw_inputs import RawInput
from dayzero.pipelines.provenance.datasets import JSONPreview
from dayzero.readers import demo
from dayzero.readers.columns import ColumnNames
from dayzero.readers.downloads import download_if_missing
from dayzero.readers.schemas.comments import list_comment_files


class RawData(NamedTuple):
    """A raw dataset as a node receives it: not yet parsed, with the options of its reader."""

    content: Any  # the reader's argument, or None if there is no data
    origin: str  # its name in the report
    columns: ColumnNames | None = None
    is_optional: bool = False  # whether the file was only named as the catalogue
    events: dict[str, float] | None = None


class RawDataset(RawInput, AbstractDataset[Any, Any]):
    """A `RawInput` in Kedro's catalog. A node's output takes its place, in memory only."""

    _table: Any = None

    def load(self) -> Any:
        """Return the source for a reader. A known archive is downloaded if it is absent."""
        if self._table is not None:
            return self._table
        path = self.path
        if self.holds == "comments":
            files = (
                [demo.find_demo_reviews()]
                if self.is_demo
                else list_comment_files([path] if path else [])
            )
            return RawData(files, self.origin)
        if self.is_demo:
            return RawData(demo.load_demo_tables()[self.holds == "ratings"], self.origin)
        if path:
            download_if_missing(path)
        return RawData(self.url or path, self.origin, self.columns, self.is_optional, self.events)

    def save(self, data: Any) -> None:
        """Hold the table `data` for later loads. No raw file is ever written."""
        self._table = data

    def preview(self) -> JSONPreview:
        """Return the description and the origin, for Kedro-Viz."""
        fields = {"about": (self.metadata or {}).get("description"), "origin": self.origin}
        return JSONPreview(json.dumps(fields))

    def _release(self) -> None:
        self._table = None

    def _exists(self) -> bool:
        return self.describe_source() is not None

    def _describe(self) -> dict[str, Any]:
        return {"holds": self.holds, "filepath": self.path}
