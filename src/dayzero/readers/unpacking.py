"""Resolving a path to a size-limited byte stream, through directories, zips and compression."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from compression import zstd
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePath, PurePosixPath
from tempfile import TemporaryDirectory
from typing import IO, Any

import pyarrow as pa

from dayzero.errors import InputError, NotFoundError
from dayzero.runtime.files import register_input

MAX_BYTES = 2_000_000_000
CHUNK_BYTES = 1_000_000
# Tables compress about 5:1. Past this ratio and size, the whole size is checked first.
_SUSPECT_RATIO, _SUSPECT_BYTES = 20, 16_000_000
# Pushshift's dumps are compressed with a window of 2**31 bytes.
_LONG_WINDOW_OPTIONS: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}
_DECOMPRESSORS: dict[str, Callable[..., Any]] = {
    ".zst": zstd.open,
    ".gz": gzip.open,
    ".xz": lzma.open,
    ".bz2": bz2.open,
}
# As Spark, Dask, DuckDB, polars and Arrow name the parts of one table
_PART_NAME = re.compile(r"(?:part[-.]|data_)?\d.*\.parquet|[\da-f]{32}-\d+\.parquet")
_CORRUPTION_ERRORS = (
    EOFError,
    NotImplementedError,  # of a zip's compression method
    lzma.LZMAError,
    zipfile.BadZipFile,
    zlib.error,
    zstd.ZstdError,
    pa.ArrowException,
)


class _LargeBlockReader(io.RawIOBase):
    """Reads 1 MiB at a time: zstd requests 8 kB, and contends for the GIL after each read."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.stream = stream

    def read(self, size: int = -1) -> bytes:
        return self.stream.read(1 << 20)


@contextmanager
def translate_read_errors(source: object) -> Iterator[None]:
    """Convert I/O and decompression errors into an `InputError` that names `source`."""
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{source}: there is no such file.") from None
    except MemoryError:
        raise InputError(f"{source} cannot be read: there is not enough memory.") from None
    except (OSError, *_CORRUPTION_ERRORS) as error:
        cause = getattr(error, "strerror", None) or f"it is cut short or damaged ({error})"
        raise InputError(f"{source} cannot be read: {cause}.") from None


def check_size(size: int, source: object) -> None:
    """Raise an `InputError` that names `source` if `size` exceeds `MAX_BYTES`."""
    if size > MAX_BYTES:
        raise InputError(f"{source} unpacks to more than the limit of {MAX_BYTES:,} bytes.")


@dataclass
class SourceFile:
    """A file, a member of a zip, or a directory of Parquet parts.

    Attributes:
        path: The path on disk.
        member: The entry, if `path` is a zip.
        is_dump: Whether the file is only streamed, so that `MAX_BYTES` does not apply.
        chunk_bytes: The size of each read.
        fraction_read: The progress of the current read, from 0 to 1.
        parts: The Parquet files, if `path` is a directory that is one table.
    """

    path: Path
    member: zipfile.ZipInfo | None = None
    is_dump: bool = False
    chunk_bytes: int = field(default_factory=lambda: CHUNK_BYTES)
    fraction_read: float = 0
    parts: Sequence[Path] = ()

    @property
    def source(self) -> str:
        """The file's name in messages."""
        return f"{self.path}/{self.member.filename}" if self.member else str(self.path)

    @property
    def name(self) -> str:
        """The lower-case file name, without a compression suffix."""
        return _normalise_name(PurePath(self.source))

    @property
    def _compression(self) -> str:
        return suffix if (suffix := PurePath(self.source).suffix.lower()) in _DECOMPRESSORS else ""

    def read_head(self, size: int = 16) -> bytes:
        """Return the first `size` decompressed bytes."""
        with self._open() as (_, stream):
            return stream.read(size)

    def read_chunks(self) -> Iterator[bytes]:
        """Yield the decompressed content, and update `fraction_read`."""
        with self._open() as (raw_stream, stream):
            file_size, bytes_read, is_size_checked = self.path.stat().st_size, 0, self.is_dump
            if not is_size_checked:
                check_size(self.member.file_size if self.member else file_size, self.source)
            while chunk := stream.read(self.chunk_bytes):
                bytes_read += len(chunk)
                if not is_size_checked and bytes_read > max(
                    _SUSPECT_RATIO * file_size, _SUSPECT_BYTES
                ):
                    is_size_checked = True
                    self._check_unpacked_size()
                if not self.is_dump:
                    check_size(bytes_read, self.source)
                self.fraction_read = raw_stream.tell() / file_size
                yield chunk

    @contextmanager
    def materialize(self) -> Iterator[Path]:
        """Yield a path for random access, which is a temporary copy if the file is compressed."""
        if self.member or self._compression:
            with _write_temporary_file(self.read_chunks(), "table") as path:
                yield path
        else:
            yield self.path

    def _check_unpacked_size(self) -> None:
        with self._open() as (_, stream):
            size = 0
            while chunk := stream.read(self.chunk_bytes):
                check_size(size := size + len(chunk), self.source)

    @contextmanager
    def _open(self) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        """Yield the stream of the file on disk, and that of its decompressed content."""
        register_input(self.path)
        with (
            translate_read_errors(self.source),
            self.path.open("rb") as raw_stream,
            ExitStack() as stack,
        ):
            stream: IO[bytes] = raw_stream
            if self.member:
                if self.member.flag_bits & 1:
                    raise InputError(f"{self.path} needs a password. Unpack it first.")
                stream = stack.enter_context(zipfile.ZipFile(raw_stream).open(self.member))
            if self.is_dump and self._compression == ".zst":
                stream = zstd.open(_LargeBlockReader(stream), options=_LONG_WINDOW_OPTIONS)  # type: ignore[assignment]
            elif self._compression:
                stream = _DECOMPRESSORS[self._compression](stream)
            yield raw_stream, stream


@contextmanager
def _write_temporary_file(chunks: Iterator[bytes], name: str) -> Iterator[Path]:
    with TemporaryDirectory() as directory:
        with (path := Path(directory, name)).open("wb") as copy:
            copy.writelines(chunks)
        yield path


def is_archive(path: Path) -> bool:
    """Return whether `path` is a zip or a directory."""
    return path.suffix.lower() == ".zip" or path.is_dir()


def list_files(path: Path) -> dict[PurePosixPath, SourceFile]:
    """Return the files in `path` by relative name, without hidden ones.

    A directory is searched two levels deep. A path that is not an archive gives only itself.
    """
    with translate_read_errors(path):
        if path.is_dir():
            paths = (file for pattern in ("*", "*/*") for file in path.glob(pattern))
            files = {
                PurePosixPath(f.relative_to(path)): SourceFile(f) for f in paths if f.is_file()
            }
        elif path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as archive:
                members = [member for member in archive.filelist if not member.is_dir()]
            files = {PurePosixPath(member.filename): SourceFile(path, member) for member in members}
        else:
            return {PurePosixPath(path.name): SourceFile(path)}
    return {name: file for name, file in files.items() if not name.name.startswith(".")}


def list_parquet_parts(directory: Path) -> list[Path]:
    """Return the data files of `directory` if together they are one table, as Spark writes it."""
    parts: list[Path] = []
    with translate_read_errors(directory):
        for parent, subdirectories, names in directory.walk(follow_symlinks=True):
            # Markers, checksums and logs start with `_` or `.`. Partitions are named `key=value`.
            subdirectories[:] = [name for name in subdirectories if not name.startswith((".", "_"))]
            names = [name for name in names if not name.startswith((".", "_"))]
            is_marked = parent != directory or (directory / "_SUCCESS").exists()
            if not all("=" in name for name in subdirectories) or not all(
                name.endswith(".parquet") and (is_marked or _PART_NAME.fullmatch(name))
                for name in names
            ):
                return []
            parts += [parent / name for name in names]
    return sorted(parts)


def find_table_file(path: Path, names: Sequence[str]) -> SourceFile:
    """Return the file at `path` or, in a directory or a zip, the one whose stem is in `names`."""
    files = list_files(path)
    if len(files) == 1 and not path.is_dir():
        return next(iter(files.values()))
    if path.is_dir():
        is_named = any(file.stem.lower() in names and len(file.parts) == 1 for file in files)
        if not is_named and (parts := list_parquet_parts(path)):
            return SourceFile(path, parts=parts)
        for child in path.iterdir():
            if child.is_dir() and child.stem.lower() in names and list_parquet_parts(child):
                files[PurePosixPath(child.name)] = SourceFile(child)
    matches = sorted(
        f for f in files if {_normalise_name(f), _normalise_name(f).rpartition(".")[0]} & set(names)
    )
    matches = [file for file in matches if len(file.parts) == min(len(f.parts) for f in matches)]
    if not matches:
        raise NotFoundError(
            f"{path} holds no file named {' or '.join(names)}. Name the file to use."
        )
    if len(matches) > 1:
        raise InputError(f"{path} holds both {matches[0]} and {matches[1]}. Name the one to use.")
    file = files[matches[0]]
    return find_table_file(file.path, names) if is_archive(file.path) and not file.member else file


@contextmanager
def spool_pipe(path: Path) -> Iterator[Path]:
    """Yield `path`, or a temporary copy if it is a pipe: a table is opened more than once."""
    if path.is_fifo():
        with (
            path.open("rb") as pipe,
            _write_temporary_file(iter(pipe.read1, b""), path.name) as copy,
        ):
            yield copy
    else:
        yield path


def _normalise_name(path: PurePath) -> str:
    return (path.stem if path.suffix.lower() in _DECOMPRESSORS else path.name).lower()
