"""Mining a corpus: batches of comments are counted in parallel, then summed exactly."""

import logging
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from joblib import cpu_count
from pydantic import Field, model_validator

from dayzero.data.catalogue import Catalogue
from dayzero.mining.accumulator import COUNTER_NAMES, BatchCounts, open_accumulator
from dayzero.mining.aliases import TitleAliases
from dayzero.mining.markup import strip_markup
from dayzero.mining.mentions import BOUNDARY, TitleFinder
from dayzero.mining.ngrams import count_ngrams, partition_counts
from dayzero.readers.columns import ColumnNames
from dayzero.readers.schemas import comments as reader
from dayzero.runtime.files import compute_sha256, hash_file_metadata
from dayzero.runtime.options import Options
from dayzero.runtime.progress import track_progress
from dayzero.runtime.workers import get_configured_worker_count, map_in_parallel
from dayzero.storage.source_code import hash_source

logger = logging.getLogger(__name__)

_PLACEHOLDERS = pa.array(["[deleted]", "[removed]", "", None])
# The position at which mining resumes after a batch, and the batch.
_PositionedBatch = tuple[tuple[int, int], reader.CommentBatch]


class MiningSettings(Options):
    """The settings of a mining job. `shortest` and `longest` are n-gram lengths in words."""

    kind: str = "movies"
    subreddits: tuple[str, ...] = ()
    shortest: int = Field(3, ge=2)
    longest: int = Field(6, le=12)
    top: int = Field(1000, ge=1)
    workers: int | None = Field(None, ge=1)

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if self.shortest > self.longest:
            raise ValueError(f"shortest ({self.shortest}) is more than longest ({self.longest}).")
        return self


class MiningResult(NamedTuple):
    """The tables of a mining job, and its counters by name."""

    patterns: pd.DataFrame  # pattern, count
    mentions: pd.DataFrame  # item_id, title, comments
    co_mentions: pd.DataFrame  # comment, item_id: for the comments that name several titles
    counts: dict[str, int]


def mine_corpus(
    files: Sequence[Path],
    catalogue: Catalogue,
    settings: MiningSettings,
    column_names: ColumnNames | None = None,
) -> MiningResult:
    """Count the titles and the patterns in comments, resuming an interrupted job if there is one.

    Args:
        files: The comment files.
        catalogue: The items whose titles are searched for.
        settings: What to count.
        column_names: The files' names for the standard columns.
    """
    sources = [(str(path.resolve()), hash_file_metadata([path])) for path in files]
    counting_settings = settings.model_dump(include={"kind", "subreddits", "shortest", "longest"})
    inputs = (sources, catalogue.content_hash, counting_settings, column_names)
    key = compute_sha256((hash_source(__name__), reader.BATCH_BYTES, *inputs))
    with track_progress("Mining"), open_accumulator(key, len(catalogue)) as accumulator:
        if accumulator.counts[0]:
            logger.info(
                "Going on after the %d comments that were mined before.", accumulator.counts[0]
            )
        batches = _read_batches(
            files, bool(settings.subreddits), column_names, accumulator.position
        )
        first_batches = list(islice(batches, 3))
        workers = (
            (settings.workers or get_configured_worker_count() or cpu_count())
            if len(first_batches) == 3
            else 1
        )
        # Most of the work releases the GIL, so a few threads beat copying batches to processes.
        miner = _BatchMiner(TitleAliases.from_catalogue(catalogue), settings)
        for batch_counts in map_in_parallel(
            miner, chain(first_batches, batches), workers, threads=workers <= 4
        ):
            accumulator.add(batch_counts)
        patterns = accumulator.compute_top_patterns(settings.top).to_pandas()
    logger.info(
        "Read %d comments: %d from other subreddits, %d deleted or empty, and %d that name a title "
        "(%d mentions).",
        *accumulator.counts,
    )
    item_counts = accumulator.item_counts
    mentions = catalogue.table[["item_id", "title"]].assign(comments=item_counts)[item_counts > 0]
    comment, item = np.concatenate(accumulator.co_mentions).T
    return MiningResult(
        patterns,
        mentions.sort_values("comments", ascending=False, kind="stable", ignore_index=True),
        pd.DataFrame({"comment": comment, "item_id": catalogue.table["item_id"].array[item]}),
        dict(zip(COUNTER_NAMES, accumulator.counts.tolist(), strict=True)),
    )


def _read_batches(
    files: Sequence[Path],
    by_subreddit: bool,
    column_names: ColumnNames | None,
    start: tuple[int, int],
) -> Iterator[_PositionedBatch]:
    sizes = [path.stat().st_size for path in files]
    with track_progress("Mining", "bytes", sum(sizes)) as bar:
        for file_index in range(start[0], len(files)):
            batches = reader.read_comments(files[file_index], by_subreddit, column_names)
            for batch_count, (batch, share) in enumerate(batches, start=1):
                bar.update(
                    max(0, int(sum(sizes[:file_index]) + min(share, 1) * sizes[file_index]) - bar.n)
                )
                if (file_index, batch_count) > start:
                    yield (file_index, batch_count), batch


class _BatchMiner:
    """A worker's function from one batch of comments to its counts."""

    def __init__(self, aliases: TitleAliases, settings: MiningSettings) -> None:
        self.aliases, self.settings = aliases, settings

    @cached_property
    def finder(self) -> TitleFinder:
        return TitleFinder(self.aliases, self.settings.kind)

    def __call__(self, positioned_batch: _PositionedBatch) -> BatchCounts:
        position, batch = positioned_batch
        table = batch.to_table()
        is_selected = np.ones(len(table), dtype=bool)
        if self.settings.subreddits:
            selected_subreddits = [
                name.lower().strip("/").removeprefix("r/") for name in self.settings.subreddits
            ]
            subreddits = pc.ascii_lower(pc.ascii_trim_whitespace(table["subreddit"]))
            is_selected = np.asarray(pc.is_in(subreddits, pa.array(selected_subreddits)))
        is_placeholder = np.asarray(
            pc.is_in(pc.ascii_trim_whitespace(table["body"]), _PLACEHOLDERS)
        )
        rows = np.flatnonzero(is_mined := is_selected & ~is_placeholder)
        text = join_comments(table["body"].filter(is_mined))
        mentions = self.finder.find_mentions(text)

        comments = rows[mentions.comment]
        titles_by_comment: dict[int, dict[int, list[int]]] = {}
        for comment, alias, year in zip(
            *(a.tolist() for a in (comments, mentions.alias, mentions.year)), strict=True
        ):
            items, years = self.aliases.items[alias], self.aliases.years[alias]
            items = [items[years.index(year)]] if year in years else items
            titles_by_comment.setdefault(comment, {})[items[0]] = items
        pairs = [
            (comment, item, len(titles) > 1)
            for comment, titles in titles_by_comment.items()
            for item in dict.fromkeys(chain.from_iterable(titles.values()))
        ]
        pair_array = np.array(pairs, dtype=np.int64).reshape(-1, 3)
        ngrams = count_ngrams(
            text, mentions.start, mentions.stop, self.settings.shortest, self.settings.longest
        )
        totals = (
            len(table),
            (~is_selected).sum(),
            (is_selected & is_placeholder).sum(),
            len(titles_by_comment),
            len(comments),
        )
        co_mentions = pair_array[pair_array[:, 2] == 1, :2]
        return BatchCounts(
            position, partition_counts(ngrams), pair_array[:, 1], co_mentions, np.array(totals)
        )


def join_comments(bodies: pa.ChunkedArray) -> bytes:
    """Return `bodies` without markup, joined by `BOUNDARY` as `TitleFinder` expects."""
    # Markup takes several passes, over a chunk that stays in the processor's cache.
    texts = (strip_markup(_join_chunk(chunk)) for chunk in bodies.chunks if len(chunk))
    return BOUNDARY.join([b"", *texts, b""])


def _join_chunk(bodies: pa.Array) -> bytes:
    texts = pa.ListArray.from_arrays([0, len(bodies)], bodies.cast(pa.binary()))
    joined: bytes = pc.binary_join(texts, BOUNDARY)[0].as_py()
    if len(joined) - np.count_nonzero(np.frombuffer(joined, np.uint8)) < len(bodies):
        return joined
    # A NUL byte inside a comment would be read as a boundary.
    return BOUNDARY.join(body.replace(b"\0", b"") for body in texts.values.to_pylist())
