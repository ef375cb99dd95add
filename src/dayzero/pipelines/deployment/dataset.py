"""The saved recommender as a dataset."""

import io
import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZipFile

from dayzero.pipelines.provenance.datasets import AtomicDataset, JSONPreview
from dayzero.recommender import Recommender
from dayzero.storage.archive import MANIFEST_NAME


class RecommenderDataset(AtomicDataset[Any]):
    """Saves a saved recommender's bytes, and loads a `Recommender`. An empty file loads as None."""

    def deserialize(self, content: bytes) -> Recommender | None:
        if not content:
            return None
        with TemporaryDirectory() as directory:
            (path := Path(directory, self.versions.file_name)).write_bytes(content)
            return Recommender.load(path)

    def serialize(self, data: bytes) -> bytes:
        return data

    def preview(self) -> JSONPreview:
        """Return the names of the scorer and of the release, for Kedro-Viz."""
        if not (content := self.versions.read(self.version)):
            return JSONPreview(json.dumps({"scorer": None}))
        with ZipFile(io.BytesIO(content)) as archive:
            manifest = json.loads(archive.read(MANIFEST_NAME))
        return JSONPreview(json.dumps({key: manifest[key] for key in ("scorer", "dayzero")}))
