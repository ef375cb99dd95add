"""Exact totals in bounded memory, with checkpoints on disk so that mining can resume."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from filelock import FileLock

from dayzero.data.arrays import Ints
from dayzero.errors import InputError
from dayzero.mining.ngrams import PARTITION_COUNT, SCHEMA, select_top_patterns
from dayzero.runtime.files import write_atomically
from dayzero.storage import cache

COUNTER_NAMES = ("comments", "other_subreddits", "placeholders", "naming_a_title", "mentions")
CHECKPOINT_INTERVAL_SECONDS = 5.0
_MAX_UNSAVED_BYTES = 64_000_000


class BatchCounts(NamedTuple):
    """The counts of one batch of comments."""

    position: tuple[int, int]  # the index of its file, and of the next batch in that file
    ngrams: list[pa.RecordBatch]  # one for each partition
    mentioned_items: Ints  # an item once for each comment that mentions it
    co_mentions: Ints  # [pairs, 2]: a comment's index in its batch, and an item
    counts: Ints  # in the order of COUNTER_NAMES


class CountAccumulator:
    """The totals over `item_count` items, loaded from the checkpoints in `directory`.

    A checkpoint is two files: the n-grams, and then the totals, which record the first file's size
    and so mark it as complete.
    """

    def __init__(self, directory: Path, item_count: int) -> None:
        self.directory, self.checkpoint_count = directory, 0
        self.position, self.co_mentions = (0, 0), [np.zeros((0, 2), dtype=np.int64)]
        self.item_counts = np.zeros(item_count, np.int64)
        self.counts = np.zeros(len(COUNTER_NAMES), np.int64)
        # Mining resumes at the first checkpoint that is missing or incomplete.
        while (saved := cache.read_entry(self._get_checkpoint_path(".npz"))) and self._has_ngrams(
            saved
        ):
            self.position = tuple(saved["position"].tolist())
            self.item_counts, self.counts = saved["item_counts"], saved["counts"]
            self.co_mentions.append(saved["co_mentions"])
            self.checkpoint_count += 1
        self._unsaved: list[list[pa.RecordBatch]] = []
        self._unsaved_bytes, self._saved_at = 0, time.monotonic()

    def _get_checkpoint_path(self, suffix: str) -> Path:
        return self.directory / f"{self.checkpoint_count}{suffix}"

    def _has_ngrams(self, totals: cache.Arrays) -> bool:
        path = self._get_checkpoint_path(".arrow")
        return path.is_file() and path.stat().st_size == totals["size"]

    def add(self, batch: BatchCounts) -> None:
        """Add the counts of `batch`, and save a checkpoint if one is due."""
        self.co_mentions.append(batch.co_mentions + np.array([self.counts[0], 0]))
        self.item_counts += np.bincount(batch.mentioned_items, minlength=len(self.item_counts))
        self.counts += batch.counts
        self.position = batch.position
        self._unsaved.append(batch.ngrams)
        self._unsaved_bytes += sum(partition.get_total_buffer_size() for partition in batch.ngrams)
        if (
            self._unsaved_bytes > _MAX_UNSAVED_BYTES
            or time.monotonic() - self._saved_at >= CHECKPOINT_INTERVAL_SECONDS
        ):
            self._save_checkpoint()

    def _save_checkpoint(self) -> None:
        path = self._get_checkpoint_path(".arrow")
        with (
            write_atomically(path, private=True) as temporary_path,
            pa.ipc.new_file(str(temporary_path), SCHEMA) as writer,
        ):
            for partition in zip(*self._unsaved, strict=True):
                writer.write_batch(pa.concat_batches(partition))
        totals = {
            "position": np.array(self.position),
            "item_counts": self.item_counts,
            "counts": self.counts,
        }
        co_mentions = np.concatenate(self.co_mentions[-len(self._unsaved) :])
        cache.write_entry(
            self._get_checkpoint_path(".npz"),
            totals | {"co_mentions": co_mentions, "size": np.array(path.stat().st_size)},
        )
        self.checkpoint_count += 1
        self._unsaved, self._unsaved_bytes, self._saved_at = [], 0, time.monotonic()

    def compute_top_patterns(self, limit: int) -> pa.Table:
        """Return the `limit` most frequent patterns, with their counts."""
        return select_top_patterns(map(self._read_partition, range(PARTITION_COUNT)), limit)

    def _read_partition(self, partition: int) -> pa.Table:
        batches = [ngrams[partition] for ngrams in self._unsaved]
        for checkpoint in range(self.checkpoint_count):
            with pa.OSFile(str(self.directory / f"{checkpoint}.arrow")) as file:
                batches.append(pa.ipc.open_file(file).get_batch(partition))
        return pa.Table.from_batches(batches, SCHEMA)


@contextmanager
def open_accumulator(key: str, item_count: int) -> Iterator[CountAccumulator]:
    """Yield the accumulator of the job `key`, for a catalogue of `item_count` items.

    It resumes from an interrupted job's checkpoints, and deletes them when the job is complete.
    """
    directory = cache.get_directory() / "mining" / f"{key}{cache.IN_USE_SUFFIX}"
    lock = FileLock(directory.with_suffix(".lock"))
    try:
        lock.acquire(blocking=False)
    except OSError:  # The same job is running elsewhere, or the cache is read-only.
        directory = Path(mkdtemp())
    should_delete = not lock.is_locked
    try:
        yield CountAccumulator(directory, item_count)
        should_delete = True
    except InputError as error:
        should_delete |= not isinstance(
            error.__context__, OSError
        )  # A job can resume after a full disk.
        raise
    finally:
        if should_delete:
            shutil.rmtree(directory, ignore_errors=True)
        lock.release()
