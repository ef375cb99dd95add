"""Parallel jobs that cache each finished part, and so resume after an interruption."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from dayzero.runtime.workers import map_in_parallel
from dayzero.storage import cache
from dayzero.storage.cache import Arrays
from dayzero.storage.source_code import get_library_versions

MIN_CHECKPOINT_SECONDS = 1.0


def map_with_checkpoints[P](
    job: Callable[[P], Arrays],
    parts: Sequence[P],
    keys: Sequence[object],
    workers: int | None = None,
    in_process: bool = False,
) -> Iterator[Arrays]:
    """Yield the result of `job` for each part, in order, from the cache if it is there.

    Args:
        job: Computes one part.
        parts: The inputs of `job`.
        keys: A cache key for each part.
        workers: The number of local processes, or None to choose it automatically.
        in_process: Run `job` in this process, because it is parallel itself.
    """
    paths = [cache.get_entry_path("checkpoints", (get_library_versions(), key)) for key in keys]
    cached = [cache.read_entry(path) for path in paths]
    missing = [part for part, arrays in zip(parts, cached, strict=True) if arrays is None]
    timed_job = partial(_run_timed, job)
    computed = (
        map(timed_job, missing) if in_process else map_in_parallel(timed_job, missing, workers)
    )
    for path, arrays in zip(paths, cached, strict=True):
        if arrays is None:
            arrays, seconds = next(computed)
            if seconds >= MIN_CHECKPOINT_SECONDS:
                cache.write_entry(path, arrays)
        yield arrays
    next(computed, None)  # Exhausting the generator releases the workers.


def _run_timed[P](job: Callable[[P], Arrays], part: P) -> tuple[Arrays, float]:
    start_time = time.monotonic()
    return job(part), time.monotonic() - start_time
