"""Mapping a job over its parts, on this machine's cores or on a Dask cluster.

The parts never depend on the number of workers, and their results are returned in order. So the
outcome is the same wherever they run.
"""

import gc
import logging
import os
import pickle
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import ExitStack, contextmanager
from itertools import chain, islice
from typing import Any

import numpy as np

from dayzero.errors import InputError
from dayzero.runtime import memory

PackedJob = list[np.ndarray]  # a serialized job: its pickle, then its out-of-band buffers

# Starting processes costs seconds, so a job runs in-process until it is measured to be long.
_TRIAL_SECONDS, _MIN_REMAINING_SECONDS = 2, 10
_MAX_CORES_PER_WORKER = 8  # Matrix products gain little from more.

_cluster_override: list[str] = []
_worker_state = threading.local()
_unpack_lock = threading.Lock()
_jobs: dict[str, Callable[[Any], Any]] = {}  # in a worker, by token
cluster_jobs: dict[str, PackedJob] = {}  # in a cluster's worker, by token


@contextmanager
def use_cluster(address: str | None) -> Iterator[None]:
    """Use the scheduler at `address` within the block, overriding DAYZERO_CLUSTER."""
    previous, _cluster_override[:] = (
        _cluster_override[:],
        [address] if address else _cluster_override,
    )
    try:
        yield
    finally:
        _cluster_override[:] = previous


def is_in_worker() -> bool:
    """Return whether this thread is running a part in a worker process."""
    return hasattr(_worker_state, "log_records")


def map_in_parallel[P, R](
    job: Callable[[P], R], parts: Iterable[P], workers: int | None = None, threads: bool = False
) -> Iterator[R]:
    """Yield the result of `job` for each part, in order.

    Args:
        job: Computes one part. A worker deserializes it once, so what it loads is reused.
        parts: The inputs of `job`. They must have a length if `workers` is None.
        workers: The number of local workers, or None to choose it automatically.
        threads: Use threads instead of local processes.
    """
    part_count, remaining = len(parts) if isinstance(parts, Sized) else 0, iter(parts)
    first_parts = list(islice(remaining, 2))
    remaining = chain(first_parts, remaining)
    address = _cluster_override[0] if _cluster_override else os.environ.get("DAYZERO_CLUSTER")
    if len(first_parts) < 2 or is_in_worker():
        address, workers = None, 1
    if not (address or workers or (workers := get_configured_worker_count())):
        start_time, start_cpu_time, workers = time.monotonic(), time.process_time(), 1
        for done_count, part in enumerate(remaining, start=1):
            yield job(part)
            elapsed = time.monotonic() - start_time
            if (
                elapsed > _TRIAL_SECONDS
                and elapsed / done_count * (part_count - done_count) > _MIN_REMAINING_SECONDS
            ):
                workers = min(
                    _estimate_worker_count((time.process_time() - start_cpu_time) / elapsed),
                    part_count - done_count,
                )
                if workers > 1:
                    break
    if not address and workers == 1:
        yield from map(job, remaining)
        return

    from joblib import Parallel, delayed

    options: dict[str, Any] = {"return_as": "generator", "batch_size": 1}
    if threads and not address:
        # One more than the cores covers their waits for the interpreter's lock.
        yield from Parallel((workers or 1) + 1, "threading", **options)(
            map(delayed(job), remaining)
        )
        return
    token, packed = uuid.uuid4().hex, _pack_job(job)
    with ExitStack() as stack:
        if address:
            from dayzero.runtime.cluster import connect_backend

            backend = stack.enter_context(connect_backend(address, token, packed))
            parallel, packed = Parallel(-1, backend, **options), []
        else:
            # joblib maps large arrays from one file, so that the processes share their memory.
            parallel = Parallel(
                workers, "loky", mmap_mode="c", initializer=_initialise_worker, **options
            )
        for result, log_records in parallel(
            delayed(_run_part)(token, packed, part) for part in remaining
        ):
            for name, level, message in log_records:
                logging.getLogger(name).log(level, "%s", message)
            yield result


def get_configured_worker_count() -> int | None:
    """Return DAYZERO_WORKERS as a number, or None if it is unset."""
    text = os.environ.get("DAYZERO_WORKERS")
    if text and not (text.isdecimal() and int(text)):
        raise InputError(f"DAYZERO_WORKERS must be a whole number from 1, not {text!r}.")
    return int(text) if text else None


def _estimate_worker_count(cores_in_use: float) -> int:
    """Return how many copies of this process fit the cores and half the available memory."""
    import psutil
    from joblib import cpu_count

    by_memory = memory.get_available_bytes() // 2 // psutil.Process().memory_info().rss
    by_cores = round(cpu_count() / np.clip(cores_in_use, 1, _MAX_CORES_PER_WORKER))
    return max(min(int(by_cores), int(by_memory)), 1)


def _initialise_worker() -> None:
    """Configure a new local worker, before its first part."""
    from joblib.externals.loky import process_executor

    # loky would take a model that is loaded for a later part for a leak, and replace the worker.
    process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize
    gc.set_threshold(200_000)  # Importing torch makes many objects and no garbage.


def _pack_job(job: Callable[[Any], Any]) -> PackedJob:
    import cloudpickle  # It also takes a scorer that is defined in a notebook.

    buffers: list[pickle.PickleBuffer] = []
    head = cloudpickle.dumps(job, 5, buffer_callback=buffers.append)
    return [
        np.frombuffer(data, np.uint8) for data in [memoryview(head), *(b.raw() for b in buffers)]
    ]


class _LogCollector(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if is_in_worker():
            _worker_state.log_records.append((record.name, record.levelno, record.getMessage()))


def _run_part(token: str, packed: PackedJob, part: Any) -> tuple[Any, list[tuple[str, int, str]]]:
    """Run one part in a worker, and return its result with its log records."""
    with _unpack_lock:
        if token not in _jobs:
            logger = logging.getLogger("dayzero")
            logger.handlers, logger.propagate = [_LogCollector()], False
            logger.setLevel(logging.INFO)
            head, *arrays = packed or cluster_jobs[token]
            _jobs.clear()
            _jobs[token] = pickle.loads(head.data, buffers=arrays)
        job = _jobs[token]
    log_records: list[tuple[str, int, str]] = []
    _worker_state.log_records = log_records
    try:
        return job(part), log_records
    finally:
        del _worker_state.log_records
