"""Running blocking calls to the store off the event loop, with a bounded wait for a thread."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from dayzero.service.store.errors import StoreUnavailableError

MAX_QUEUE_SECONDS = 30


class StoreQueue:
    """When a call fails on the store, those that were queued behind it fail at once.

    So a locked store costs each request one timeout at most, however many are waiting.

    Args:
        thread_count: The number of calls that run at a time.
    """

    def __init__(self, thread_count: int = 1) -> None:
        self._executor = ThreadPoolExecutor(thread_count, "store-queue")
        self._last_failure = -1.0, ""  # its time and its message

    async def run[*Arguments, Result](
        self, function: Callable[[*Arguments], Result], *arguments: *Arguments
    ) -> Result:
        """Return `function(*arguments)`, or raise `StoreUnavailableError`."""
        queued_at = time.monotonic()

        def call() -> Result:
            failed_at, message = self._last_failure
            if failed_at > queued_at:
                raise StoreUnavailableError(message)
            if time.monotonic() > queued_at + MAX_QUEUE_SECONDS:
                raise StoreUnavailableError("Too many requests are waiting for the store.")
            try:
                return function(*arguments)
            except StoreUnavailableError as error:
                self._last_failure = time.monotonic(), str(error)
                raise

        return await asyncio.get_running_loop().run_in_executor(self._executor, call)
