"""Running NumPy and SciPy work on a few threads, since both release the GIL."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any

from dayzero.runtime.workers import get_configured_worker_count, is_in_worker

_MAX_THREADS = 4  # Each holds a block in memory, and more would wait for the lock.
_limit_lock, _limit_holder_count = Lock(), 0
_limiters: dict[bool, Any] = {}  # by whether they cover SciPy's BLAS


def map_in_threads[P, R](job: Callable[[P], R], parts: Sequence[P]) -> Iterator[R]:
    """Yield the result of `job` for each of `parts`, in order. The calls run concurrently."""
    if len(parts) < 2:
        yield from map(job, parts)
        return
    thread_count = min(_get_core_count(), _MAX_THREADS)
    # BLAS threads would busy-wait, and their number would change the rounding.
    with limit_blas_threads(), ThreadPoolExecutor(thread_count) as pool:
        yield from (
            pool.map(job, parts, buffersize=2 * thread_count)
            if thread_count > 1
            else map(job, parts)
        )


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit NumPy's BLAS to one thread, and SciPy's if `scipy.linalg` has been imported.

    The limit is process-wide, so it is lifted when the last of any overlapping callers leaves.
    """
    global _limit_holder_count
    with _limit_lock:
        if (with_scipy := "scipy.linalg" in sys.modules) not in _limiters:
            _limiters[with_scipy] = _get_threadpool_controller(with_scipy).limit(
                limits=1, user_api="blas"
            )
        _limit_holder_count += 1
    try:
        yield
    finally:
        with _limit_lock:
            _limit_holder_count -= 1
            while _limiters and not _limit_holder_count:
                _limiters.popitem()[1].restore_original_limits()


@cache
def _get_threadpool_controller(with_scipy: bool) -> Any:
    """Finding the libraries takes 20 ms. `with_scipy` only keys the cache."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def _get_core_count() -> int:
    if is_in_worker():  # joblib and Dask tell each worker its share.
        share = os.environ.get("OMP_NUM_THREADS", "")
        return int(share) if share.isdecimal() else 1
    return get_configured_worker_count() or os.process_cpu_count() or 1
