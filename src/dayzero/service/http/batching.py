"""Scoring the requests that arrive together as one batch, on one thread beside the event loop.

Nothing waits for a batch to fill: it is whatever came in while the last one was being scored.
"""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor


class RequestBatcher[Job, Result]:
    """Collects jobs on the event loop.

    Args:
        process_batch: Returns the result, or the exception, of each job of a batch.
    """

    def __init__(
        self, process_batch: Callable[[Sequence[Job]], Sequence[Result | Exception]]
    ) -> None:
        self._process_batch = process_batch
        self._executor = ThreadPoolExecutor(1, "scoring")
        self._queue: list[tuple[Job, asyncio.Future[Result]]] = []
        self._task: asyncio.Task[None] | None = None

    async def submit(self, job: Job) -> Result:
        """Return the result of `job`, or raise its exception."""
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._queue.append((job, future))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._drain_queue())
        return await future

    async def _drain_queue(self) -> None:
        loop = asyncio.get_running_loop()
        while self._queue:
            batch, self._queue = self._queue, []
            jobs = [job for job, _ in batch]
            try:
                results = await loop.run_in_executor(self._executor, self._process_batch, jobs)
            except Exception as error:
                results = [error] * len(batch)
            for (_, future), result in zip(batch, results, strict=True):
                if future.done():  # Its client has disconnected.
                    continue
                if isinstance(result, Exception):
                    future.set_exception(result)
                else:
                    future.set_result(result)
