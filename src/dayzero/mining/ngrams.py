"""Masking titles, and counting the n-grams that contain a mask."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dayzero.data.arrays import Ints

MASK = "<m>"
MIN_SHAREABLE_COUNT = 5  # A less frequent pattern may quote a single author.
_MASK_BYTE = b"\x01"  # replaces a title while counting, since `strip_markup` removes this byte
PARTITION_COUNT = 128
SCHEMA = pa.schema([("pattern", pa.string()), ("count", pa.int64())])


def count_ngrams(
    text: bytes, start: Ints, stop: Ints, min_length: int, max_length: int
) -> pa.Table:
    """Count the n-grams that contain a title, within lines.

    Words are split at spaces. Punctuation stays inside an n-gram and is dropped at its two ends, so
    `Movies like Heat, Up, Alien.` holds `Movies like <m>` and `<m>, <m>, <m>`.

    Args:
        text: UTF-8 text without markup.
        start: The byte offset of each title, in ascending order.
        stop: The byte offset after each title.
        min_length: The minimum n, in words.
        max_length: The maximum n, in words.
    """
    pieces, previous_stop = [], 0
    for span_start, span_stop in zip(
        [*start.tolist(), len(text)], [*stop.tolist(), 0], strict=True
    ):
        between = text[previous_stop:span_start]
        # Only the lines that hold a title matter.
        if (newline := between.find(b"\n")) >= 0:
            between = between[:newline] + between[between.rfind(b"\n") :]
        pieces.append(between)
        previous_stop = span_stop
    masked = _MASK_BYTE.join(pieces).replace(b"*", b"").replace(b'"', b"").decode(errors="ignore")
    lines = pc.split_pattern(pa.array([masked]), "\n").flatten()
    lines = pc.ascii_split_whitespace(lines.filter(pc.match_substring(lines, _MASK_BYTE.decode())))
    words, line = lines.flatten(), np.asarray(pc.list_parent_indices(lines))
    is_nonempty = np.asarray(pc.binary_length(words)) > 0
    words, line = words.filter(is_nonempty), line[is_nonempty]
    mask_counts = np.append(
        0, np.cumsum(np.asarray(pc.match_substring(words, _MASK_BYTE.decode())))
    )
    punctuation = "!#$%&'()+,-./:;<=>?@[\\]{|}"
    left_trimmed = pc.ascii_ltrim(words, punctuation)
    right_trimmed = pc.ascii_rtrim(words, punctuation)
    is_word = np.asarray(pc.binary_length(left_trimmed)) > 0
    ngrams = []
    for n in range(min_length, min(max_length, len(words)) + 1):
        window_count = len(words) - n + 1
        is_valid = (
            (line[:window_count] == line[n - 1 :]) & is_word[:window_count] & is_word[n - 1 :]
        )
        indices = np.flatnonzero(is_valid & (mask_counts[n:] > mask_counts[:window_count]))
        columns = [left_trimmed, *[words] * (n - 2), right_trimmed]
        ngrams.append(
            pc.binary_join_element_wise(*(c.take(indices + i) for i, c in enumerate(columns)), " ")
        )
    counts = pc.value_counts(pa.chunked_array(ngrams, pa.string()))
    return pa.table(counts.flatten(), schema=SCHEMA)


def partition_counts(counts: pa.Table) -> list[pa.RecordBatch]:
    """Split `counts` by a hash of the pattern, so equal patterns share a partition."""
    patterns = counts["pattern"].combine_chunks()
    partition = np.zeros(0, np.uint8)
    if len(patterns):
        _, offsets, data = patterns.buffers()
        bounds = np.frombuffer(offsets, np.int32, len(patterns) + 1)
        partition = np.add.reduceat(
            np.frombuffer(data, np.uint8, bounds[-1]), bounds[:-1], dtype=np.uint8
        )
        partition %= PARTITION_COUNT
    rows = pa.record_batch([patterns, counts["count"].combine_chunks()], SCHEMA)
    order = np.argsort(partition, kind="stable")
    # A slice would take the whole of its buffers along when a worker sends it back.
    return [
        rows.take(indices)
        for indices in np.split(
            order, np.cumsum(np.bincount(partition, minlength=PARTITION_COUNT))[:-1]
        )
    ]


def select_top_patterns(partitions: Iterable[pa.Table], limit: int) -> pa.Table:
    """Return the `limit` most frequent patterns, summing one of the `partitions` at a time."""
    totals = (
        partition.group_by("pattern").aggregate([("count", "sum")]) for partition in partitions
    )
    tops = [_select_top_rows(total.rename_columns(SCHEMA.names), limit) for total in totals]
    best = _select_top_rows(pa.concat_tables(tops), limit)
    return best.set_column(0, "pattern", pc.replace_substring(best[0], _MASK_BYTE.decode(), MASK))


def select_shareable_patterns(patterns: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `patterns` that are too frequent to quote a single author."""
    return patterns[patterns["count"] >= MIN_SHAREABLE_COUNT]


def _select_top_rows(counts: pa.Table, limit: int) -> pa.Table:
    order = [("count", "descending"), ("pattern", "ascending")]
    return counts.take(pc.select_k_unstable(counts, limit, order)) if len(counts) else counts
