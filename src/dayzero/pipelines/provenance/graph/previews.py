"""The previews of an exported graph. Rows are shown only where the catalog allows it."""

import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from kedro.io import AbstractDataset, DataCatalog
from kedro_viz.api.rest.responses.utils import get_encoded_response
from kedro_viz.models.flowchart.node_metadata import DataNodeMetadata
from kedro_viz.models.flowchart.nodes import DataNode

from dayzero.data.schemas import COLUMN_DESCRIPTIONS
from dayzero.errors import InputError
from dayzero.lineage.config import format_run_command
from dayzero.lineage.file_locations import FileLocation, is_data_only
from dayzero.lineage.records import DatasetUsage, NodeRecord, RawSource, collect_raw_sources
from dayzero.lineage.store import LineageStore
from dayzero.mining.ngrams import MIN_SHAREABLE_COUNT
from dayzero.pipelines.provenance.datasets import TextDataset
from dayzero.pipelines.provenance.graph.contents import strip_transcoding
from dayzero.pipelines.provenance.graph.page import REPORT_DATASET, REPORT_LINK
from dayzero.pipelines.provenance.tracking import resolve_entry
from dayzero.report.examples import is_anonymous

logger = logging.getLogger(__name__)


class Preview(NamedTuple):
    """A preview's `content`, and the `type_name` by which Kedro-Viz chooses how to draw it."""

    content: Any
    type_name: str = "JSONPreview"


@dataclass
class PreviewReader:
    """Previews the datasets of one run.

    Args:
        store: Holds their versions.
        catalog: Today's, which says what is shareable and supplies the classes. A record may come
            from a bundle, so no class that it names is imported.
        datasets: The run's versions.
        nodes: The run's nodes.
    """

    store: LineageStore
    catalog: DataCatalog
    datasets: dict[str, DatasetUsage]
    nodes: list[NodeRecord]

    @cached_property
    def report(self) -> bytes | None:
        """The report's page, unless the run has none or it may contain user ids."""
        if REPORT_DATASET not in self.datasets:
            if any(REPORT_DATASET in node.outputs for node in self.nodes):
                command = format_run_command(self.store.project, self.store.environment)
                logger.warning("The report is left out, as this run has none. Run: %s", command)
            return None
        functions = (node.function for node in self.nodes if REPORT_DATASET in node.outputs)
        if any(function and not function.startswith("dayzero.") for function in functions):
            if self._is_shareable(REPORT_DATASET):
                return self._read_version(REPORT_DATASET)
            logger.warning("The project's own report is left out, as it lacks `personal: false`.")
        elif (examples := self.datasets.get("example_lists")) and is_anonymous(
            self.store.read_parquet("example_lists", examples.version)
        ):
            return self._read_version(REPORT_DATASET)
        else:
            logger.warning(
                "The report is left out, as it may contain user ids. Run `reporting` again."
            )
        return None

    def build_preview(self, name: str, metadata: dict[str, Any]) -> Preview:
        """Return the first rows of the dataset `name` or, if they are not shown, its description.

        `metadata` is from the run's catalog.
        """
        fields = {"about": metadata["description"]} if "description" in metadata else {}
        lineage = self.datasets[name].lineage if name in self.datasets else None
        if source := self._raw_sources.get(name):
            fields["origin"] = source.origin
        if name == REPORT_DATASET and self.report:
            verdict = TextDataset.summarise_page(self.report.decode())
            return Preview(f"{REPORT_LINK}\n\n{verdict}", "HTMLPreview")
        if lineage and lineage.placeholder:
            fields["rows"] = f"Not stored, as {lineage.placeholder}."
        elif not (lineage or source):
            fields["rows"] = "Not stored by this run."
        elif metadata.get("personal") or not self._is_shareable(name):
            fields["rows"] = "Private. Only a dataset with `personal: false` shows its rows."
            # Other columns' names may be data too, as in a table with one column for each user.
            columns = lineage.columns if lineage else {}
            if known := {c: COLUMN_DESCRIPTIONS[c] for c in columns if c in COLUMN_DESCRIPTIONS}:
                fields["columns"] = known
        else:
            for entry in self._list_entries(name):
                try:
                    if preview := self._read_preview(name, entry):
                        return preview
                except Exception as error:  # A team's dataset class may raise anything.
                    logger.warning("%s has no preview: %s", name, error)
        return Preview(json.dumps(fields))

    @cached_property
    def _raw_sources(self) -> dict[str, RawSource]:
        return collect_raw_sources(usage.lineage for usage in self.datasets.values())

    def _list_entries(self, name: str) -> list[Mapping[str, Any]]:
        """Return today's catalog entries for `name`. A transcoded dataset has several."""
        names = {n for node in self.nodes for n in (*node.inputs, *node.outputs)}
        return [
            resolve_entry(self.catalog, n) for n in sorted(names) if strip_transcoding(n) == name
        ]

    def _is_shareable(self, name: str) -> bool:
        flags = {
            (entry.get("metadata") or {}).get("personal") for entry in self._list_entries(name)
        }
        return flags - {None} == {False}

    def _read_version(self, name: str) -> bytes:
        return self.store.get_versions(name).read(self.datasets[name].version)

    def _read_preview(self, name: str, entry: Mapping[str, Any]) -> Preview | None:
        config = {key: value for key, value in entry.items() if key != "validator"}
        with TemporaryDirectory() as directory:
            if name in self.store.native_datasets:
                dataset = AbstractDataset.from_config(name, config, self.datasets[name].version)
            elif name in self.datasets:
                dataset = self._open_copy(name, config, Path(directory))
            elif FileLocation(entry).describe_files() == self._raw_sources[name].files:
                dataset = AbstractDataset.from_config(name, config)  # Raw files have no copy.
            else:
                raise InputError("it has changed since the run.")
            node = DataNode(id=name, name=name, kedro_obj=dataset)
            response = json.loads(get_encoded_response(DataNodeMetadata(data_node=node)))
        if (content := response["preview"]) is None:
            return None
        if isinstance(content, dict) and content.get("columns") == ["pattern", "count"]:
            content["data"] = [row for row in content["data"] if row[1] >= MIN_SHAREABLE_COUNT]
        return Preview(content, response["preview_type"])

    def _open_copy(
        self, name: str, entry: dict[str, Any], directory: Path
    ) -> AbstractDataset[Any, Any]:
        """Return the team's dataset of `entry`, on a copy in `directory` of the run's version."""
        usage, key = self.datasets[name], "filepath" if "filepath" in entry else "path"
        if usage.lineage.imported and not is_data_only(entry):
            raise InputError("it came from a bundle, and loading its format could run code.")
        config = {
            k: v for k, v in entry.items() if k not in ("credentials", "fs_args", "versioned")
        }
        config[key] = (directory / PurePosixPath(entry[key]).name).as_posix()
        FileLocation(config).write(
            self._read_version(name), usage.lineage.is_directory, usage.version
        )
        return AbstractDataset.from_config(name, config)
