"""Resolving a raw dataset's catalog entry to its files, and fingerprinting them."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Self

from dayzero.errors import InputError
from dayzero.lineage.records import RawFile, RawSource
from dayzero.readers import demo
from dayzero.readers.formats.databases import redact_credentials
from dayzero.readers.schemas.catalogues import CATALOGUE_FILES
from dayzero.readers.schemas.comments import list_comment_files
from dayzero.readers.schemas.interactions import RATINGS_FILES
from dayzero.readers.unpacking import find_table_file
from dayzero.runtime.files import compute_sha256, hash_file_metadata, register_input
from dayzero.runtime.redaction import redact_paths
from dayzero.storage.hashes import hash_file

_TERMS_BY_PATTERN = {
    r"^ml-|MovieLens": "GroupLens's terms for MovieLens: research use only. Read the archive's "
    "README before you pass the data on, which most editions do not allow.",
    "^goodbooks": "goodbooks-10k is under CC BY-SA 4.0.",
}
DEFAULT_TERMS = "None were stated. Ask whoever made the run."


class RawInput:
    """A read-only input of the pipelines. The arguments are the keys of its catalog entry.

    Args:
        holds: The kind of data.
        filepath: A path or a database URL. False is no data. None is the demo data or, for the
            ratings, the catalogue's file.
        catalogue: The catalogue's entry, for its `filepath`.
        columns: The source's names for dayzero's columns.
        events: The weight of each event type.
        terms: The terms of use, for the cards of a handoff.
        credentials: Its `url` is `filepath` with the user, password and options.
        metadata: The entry's description and Kedro-Viz layer.
    """

    def __init__(
        self,
        holds: Literal["catalogue", "ratings", "comments"],
        filepath: str | Literal[False] | None = None,
        catalogue: dict[str, str | None] | None = None,
        columns: dict[str, Any] | None = None,
        events: dict[str, float] | None = None,
        terms: str | None = None,
        credentials: dict[str, str] | None = None,
        metadata: dict[str, Any] | None = None,
    ) -> None:
        self.holds, self.columns, self.terms, self.metadata = holds, columns, terms, metadata
        self.events = events
        catalogue_path = (catalogue or {}).get("filepath")
        if filepath is None and holds == "ratings":
            filepath = catalogue_path
        elif filepath is None and holds == "comments" and catalogue_path and not demo.has_reviews():
            filepath = False
        self.is_demo = filepath is None
        self.is_optional = bool(catalogue_path) and filepath == catalogue_path
        # A database has no files to hash, so it is read on every run.
        self.url = str(filepath) if "://" in str(filepath) else None
        secret_url = (credentials or {}).get("url", "")
        if self.url == redact_credentials(secret_url):  # No other server is sent its password.
            self.url = secret_url
        self.path = Path(str(filepath)) if filepath and not self.url else None
        self._source: RawSource | None = None

    @classmethod
    def from_catalog_entry(cls, entry: dict[str, Any], project: Path) -> Self:
        """Build it from `entry` with paths relative to `project`, as a Kedro session would."""

        def resolve_path(fields: dict[str, Any]) -> dict[str, Any]:
            path = fields.get("filepath")
            is_file = path and "://" not in path
            return fields | {"filepath": str(project / str(path))} if is_file else fields

        arguments: dict[str, Any] = dict(resolve_path(entry))
        arguments["catalogue"] = resolve_path(entry.get("catalogue") or {})
        return cls(
            **{key: value for key, value in arguments.items() if key not in ("type", "credentials")}
        )

    @property
    def origin(self) -> str:
        """The display name, which has no directory and no password."""
        if self.is_demo:
            return demo.REVIEWS_ORIGIN if self.holds == "comments" else demo.RATINGS_ORIGIN
        if self.url:
            return str(redact_paths(self.url)).removeprefix("…/")
        return self.path.name if self.path else f"no {self.holds}"

    def is_overridden(self, overrides: Mapping[str, Any]) -> bool:
        """Return whether the `--params` in `overrides` select this input's file."""
        return self.holds in overrides or "catalogue" in overrides

    def describe_source(self) -> RawSource | None:
        """Return the files with their hashes as of the first call, or None if they are missing."""
        if self._source is None and ((paths := self._list_files()) or not self.path):
            for path in paths:
                register_input(path)  # also if the node that reads it is skipped
            matching_terms = (
                terms
                for pattern, terms in _TERMS_BY_PATTERN.items()
                if re.search(pattern, self.origin)
            )
            self._source = RawSource(
                origin=self.origin,
                terms=self.terms or next(matching_terms, DEFAULT_TERMS),
                files=[
                    RawFile(name=path.name, size=path.stat().st_size, sha256=hash_file(path))
                    for path in paths
                ],
            )
        return self._source

    def compute_fingerprint(self, format_version: int = 2) -> str | None:
        """Return the hash that a lineage of `format_version` records for this input.

        It is None if the files are missing, which does not make downstream datasets stale.
        """
        if format_version == 1 and (path := self.path):
            entries = path.iterdir() if path.is_dir() else path.parent.glob(path.name)
            paths = [path] if path.is_file() else [entry for entry in entries if entry.is_file()]
            return hash_file_metadata(paths) if paths else None
        if self.is_demo:
            return "demo"
        if (source := self.describe_source()) is None or self.url:
            return None
        reader_options = (self.columns or {}, *([self.events] if self.events else []))
        return compute_sha256((source.model_dump(exclude={"terms"}), *reader_options))

    def _list_files(self) -> list[Path]:
        if (path := self.path) is None:
            return []
        with suppress(InputError):
            if self.holds == "comments":
                return list_comment_files([path])
            if path.is_dir():
                names = RATINGS_FILES if self.holds == "ratings" else CATALOGUE_FILES
                table = find_table_file(path, names)
                return [*table.parts] or [table.path, *sorted(table.path.parent.glob("u?.test"))]
        if path.is_dir() and self.is_optional:
            catalogue = find_table_file(path, CATALOGUE_FILES)
            return [*catalogue.parts] or [catalogue.path]
        if not path.is_file():
            return []
        # Until a checkpoint, SQLite keeps the latest writes in its write-ahead log.
        wal_path = path.resolve().with_name(f"{path.resolve().name}-wal")
        return [path, wal_path] if wal_path.is_file() and wal_path.stat().st_size else [path]
