"""The stored JSON records: the lineage of one dataset version, and the record of one run."""

import json
import re
from collections.abc import Iterable
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from dayzero.errors import InputError

# A run's id is its start time, and a dataset version is the id of the run that saved it.
VERSION_PATTERN = re.compile(r"\d{4}-\d\d-\d\dT\d\d\.\d\d\.\d\d\.\d{3}Z")
VersionId = Annotated[str, StringConstraints(pattern=f"^{VERSION_PATTERN.pattern}$")]
FileName = Annotated[str, StringConstraints(pattern=r"^[^./\\:\x00][^/\\:\x00]{0,200}$")]
type DatasetAction = Literal["made", "reused", "loaded", "imported"]
type NodeStatus = Literal["unselected", "pending", "ran", "skipped", "failed"]


class CorruptRecordError(InputError):
    """A stored record is truncated, or does not match its schema."""


class _JSONModel(BaseModel):
    """A field's aliases are its key in the stored JSON."""

    model_config = ConfigDict(defer_build=True, validate_by_name=True, serialize_by_alias=True)


class VersionedRecord(_JSONModel):
    """A JSON file that states its format version."""

    MAX_FORMAT_VERSION: ClassVar[int] = 1

    format_version: int = 1

    @classmethod
    def from_bytes(cls, content: bytes, address: str) -> Self:
        """Parse the JSON in `content`. Error messages name the file by `address`."""
        try:
            fields = json.loads(content)
            if (version := fields["format_version"]) <= cls.MAX_FORMAT_VERSION:
                return cls.model_validate(fields)
        except ValueError, KeyError, TypeError, RecursionError:
            raise CorruptRecordError(f"{address} is damaged.") from None
        raise InputError(
            f"{address} has format version {version}, from a newer dayzero. "
            f"This one reads up to {cls.MAX_FORMAT_VERSION}: upgrade it."
        )

    def to_bytes(self) -> bytes:
        """Return the record as indented JSON."""
        return self.model_dump_json(indent=2).encode()


class RawFile(_JSONModel):
    """One raw file, with its size in bytes."""

    name: str
    size: int
    sha256: str


class RawSource(_JSONModel):
    """The files of one raw dataset, with their display name and terms of use."""

    origin: str
    terms: str
    files: list[RawFile]


class Lineage(VersionedRecord):
    """What one dataset version was computed from.

    Format version 1 has only the first group of fields, and identifies a raw file by its size and
    modification time.
    """

    MAX_FORMAT_VERSION = 2

    format_version: int = MAX_FORMAT_VERSION
    sha256: str = ""
    dayzero: str = ""
    node: str = ""
    inputs: dict[str, str | None] = Field(default_factory=dict)  # the hash of each
    parameters: dict[str, Any] = Field(default_factory=dict)  # by section
    overrides: dict[str, Any] = Field(default_factory=dict)  # from --params

    run: str = ""
    loaded: dict[str, str] = Field(default_factory=dict)  # the version of each stored input
    raw: dict[str, RawSource] = Field(default_factory=dict)
    revisions: dict[str, str] = Field(default_factory=dict)  # of models, and of other files
    code: str = ""  # a hash of the node's source and of its libraries' versions
    seconds: float | None = None
    size: int | None = None
    rows: int | None = None
    columns: dict[str, str] = Field(default_factory=dict)  # with their types
    imported: bool = False
    redacted_from: str | None = None  # the content's hash before a handoff redacted it

    unskippable_reason: str | None = None  # why the node runs every time
    # These three are set only for a team's dataset.
    file_name: FileName | None = None
    is_directory: bool = False  # whether the content is a zip of a directory
    placeholder: str | None = None  # why the content is a stand-in, and not the data

    @property
    def fingerprint(self) -> str:
        """The hash that downstream datasets record for this input."""
        return self.redacted_from or self.sha256


def collect_raw_sources(lineages: Iterable[Lineage]) -> dict[str, RawSource]:
    """Return the raw sources of all `lineages`, sorted by dataset name."""
    sources = {name: source for lineage in lineages for name, source in lineage.raw.items()}
    return dict(sorted(sources.items()))


class DatasetUsage(_JSONModel):
    """The version of a dataset that a run used, and how the run obtained it."""

    version: VersionId
    action: DatasetAction = Field(validation_alias="how", serialization_alias="how")
    lineage: Lineage


class HandoffImport(_JSONModel):
    """The parameters of an imported run, and the project's parameters at the time of the import."""

    run: str
    imported_parameters: dict[str, Any] = Field(
        validation_alias="theirs", serialization_alias="theirs"
    )
    local_parameters: dict[str, Any] = Field(validation_alias="ours", serialization_alias="ours")


class NodeRecord(_JSONModel):
    """A node as it was when a run started, and what the run did with it."""

    name: str  # with its namespace
    namespace: str | None = None
    pipelines: list[str] = Field(default_factory=list)  # the registered ones that contain it
    inputs: list[str] = Field(default_factory=list)  # with `params:` and transcoding suffixes
    outputs: list[str] = Field(default_factory=list)
    tags: list[str] = Field(default_factory=list)
    function: str = ""  # module:name
    source: str = ""
    status: NodeStatus = "unselected"
    seconds: float | None = None  # None unless it ran or failed
    unskippable_reason: str | None = None  # why it runs every time


class DatasetRecord(_JSONModel):
    """A dataset's catalog entry, without its location, its arguments and its credentials."""

    type: str  # as the entry names it
    file_name: str | None = None
    metadata: dict[str, Any] = Field(default_factory=dict)
    untracked_reason: str | None = None  # why its content has no fingerprint


class RunRecord(VersionedRecord):
    """One run of the pipelines, or one import of a bundle."""

    run: VersionId
    environment: str
    status: Literal["unfinished", "finished", "failed"] = "unfinished"
    pipelines: list[str] = Field(default_factory=list)
    overrides: dict[str, Any] = Field(default_factory=dict)
    # The full path of each redacted path in `overrides`. A handoff omits it.
    full_paths: dict[str, str] = Field(
        default_factory=dict, validation_alias="places", serialization_alias="places"
    )
    dayzero: str = ""
    commit: str | None = None
    libraries: dict[str, str] = Field(default_factory=dict)
    seconds: float = 0
    datasets: dict[str, DatasetUsage] = Field(default_factory=dict)
    handoff: HandoffImport | None = None
    # Records of release 0.3 and earlier lack these three.
    nodes: list[NodeRecord] = Field(default_factory=list)  # all registered, in topological order
    catalog: dict[str, DatasetRecord] = Field(default_factory=dict)  # the datasets of `nodes`
    parameters: dict[str, Any] = Field(default_factory=dict)  # nested, and redacted

    @property
    def has_results(self) -> bool:
        """Whether it finished with a dataset. Release 0.2 could finish a run that had none."""
        return self.status == "finished" and bool(self.datasets)

    def collect_parameters(self) -> dict[str, Any]:
        """Return each parameter section, from the newest dataset that recorded all of it."""
        return {
            section: values
            for usage in sorted(self.datasets.values(), key=lambda usage: usage.version)
            for section, values in usage.lineage.parameters.items()
            if "." not in section
        }
