"""A Dask cluster as a back end for joblib.

joblib has one of its own, `DaskDistributedBackend`, which cannot survive the loss of a worker:
- When Dask gives up on a task, as with one that kills each worker that tries it, `_collect` never
  calls joblib back, so `Parallel` waits for ever.
- It scatters a task's large arguments to one worker, and they are lost with it. Its `scatter`
  option reaches only the workers that are there at the start, and not one that joins or restarts.
"""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from joblib import ParallelBackendBase

from dayzero.errors import InputError
from dayzero.runtime import workers
from dayzero.runtime.files import compute_sha256

try:
    from distributed import Client, Future, KilledWorker, WorkerPlugin
except ImportError:
    raise InputError("A cluster needs Dask. Install dayzero with its `cluster` extra.") from None

logger = logging.getLogger(__name__)

_CONNECT_TIMEOUT_SECONDS = 20


class _JobPlugin(WorkerPlugin):
    """Sends a job to every worker, including each that joins or restarts later."""

    def __init__(self, token: str, packed: workers.PackedJob) -> None:
        self.name, self.packed = token, packed

    def setup(self, worker: object) -> None:
        workers.cluster_jobs[self.name] = [array.copy() for array in self.packed]  # to be writable
        self.packed = []

    def teardown(self, worker: object) -> None:
        workers.cluster_jobs.pop(self.name, None)


@cache
def _hash_package() -> str:
    """Return a hash of the package's code and data files, for comparison between machines."""
    paths = Path(__file__).parents[1].rglob("*")
    sources = (path for path in paths if path.suffix in (".py", ".jinja", ".json"))
    return compute_sha256(sorted(compute_sha256(path.read_bytes()) for path in sources))


def _run_if_same_code(package_hash: str, task: Callable[[], Any]) -> Any:
    if package_hash != _hash_package():
        raise InputError("A worker runs other dayzero code than this. Install the same on all.")
    return task()


class _Backend(ParallelBackendBase):  # type: ignore[misc]
    supports_retrieve_callback = True

    def __init__(self, client: Client) -> None:
        super().__init__(nesting_level=0)
        self.client = client

    def effective_n_jobs(self, n_jobs: int) -> int:
        return max(sum(self.client.nthreads().values()), 2)  # At 1, joblib would run it here.

    def submit(self, func: Callable[[], Any], callback: Callable[..., None]) -> Future[Any]:
        future: Future[Any] = self.client.submit(
            _run_if_same_code, _hash_package(), func, pure=False
        )
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, future: Future[Any]) -> Any:
        try:
            return future.result()
        except KilledWorker:
            raise InputError(
                "Each worker that tried one part of the job died. They may need more memory."
            ) from None
        except CancelledError:
            raise InputError("The cluster's scheduler was lost. Run again to go on.") from None


@contextmanager
def connect_backend(address: str, token: str, packed: workers.PackedJob) -> Iterator[_Backend]:
    """Yield a joblib back end whose workers all have a job.

    Args:
        address: The Dask scheduler's address.
        token: The job's id.
        packed: The serialized job.
    """
    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except OSError, ValueError:
        raise InputError(f"No Dask scheduler answers at {address}.") from None
    with client:
        if not client.nthreads():
            logger.info("Waiting for the cluster at %s to have a worker.", address)
            client.wait_for_workers(1)
        client.register_plugin(_JobPlugin(token, packed))
        try:
            yield _Backend(client)
        finally:
            if client.status == "running":
                with suppress(OSError):
                    client.unregister_worker_plugin(token)
