"""Deciding when to refit, and running each refit in a subprocess."""

import asyncio
import json
import logging
import os
import sys
import time
from collections.abc import Callable
from typing import Literal, NamedTuple

from fastapi.concurrency import contextmanager_in_threadpool

from dayzero.service.replica import Replica
from dayzero.service.store.errors import STORE_UNAVAILABLE_STATUS, StoreUnavailableError
from dayzero.service.store.refit_history import RefitRecord
from dayzero.service.training.snapshot import Snapshot

logger = logging.getLogger(__name__)

# A refit is due once the events or the items have grown by a tenth, or an hour after any change.
MIN_GROWTH, MIN_EVENT_COUNT, MAX_AGE_SECONDS = 0.1, 20, 3600
_POLL_SECONDS = 0.5
_RETRY_SECONDS = 300  # after a refit that failed
_OUTAGE_RETRY_SECONDS = 5  # if the store was the cause. No refit is due while it stays down.
# Requests keep the other cores.
_SINGLE_CORE = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "DAYZERO_WORKERS"), "1")
_LOG_MESSAGES = {
    "swapped": "A new model is in use.",
    "failed": "A refit failed, so the model stays.",
}


class RefitOutcome(NamedTuple):
    outcome: Literal["swapped", "failed"]
    detail: str


class RefitScheduler:
    """Refits the model of `replica`, one refit at a time."""

    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self.on_refit: Callable[[RefitRecord], None] = lambda record: None
        self.last_refit: RefitRecord | None = None
        self._refit_lock = asyncio.Lock()
        self._finished_at = self._not_before = time.monotonic()

    @property
    def is_refitting(self) -> bool:
        return self._refit_lock.locked()

    async def run(self) -> None:
        """Start each refit when it is due, until this task is cancelled."""
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if self._is_due() and not self.is_refitting:
                await self.refit()

    def _is_due(self) -> bool:
        state, now = self._replica.state, time.monotonic()
        snapshot, offsets = state.snapshot, state.histories.offsets
        training, catalogue_size = snapshot.training, len(snapshot.data.catalogue)
        if now < self._not_before or not catalogue_size or not self._replica.is_connected:
            return False
        learns_events = snapshot.fitted.scorer.use_of_ratings != "none"
        event_count = (offsets.last_event - training.last_event) * learns_events
        item_count = catalogue_size - training.item_count
        return (
            training.is_invalidated(offsets)
            or event_count >= max(MIN_GROWTH * training.event_count, MIN_EVENT_COUNT)
            or item_count > MIN_GROWTH * training.item_count
            or (event_count + item_count > 0 and now > self._finished_at + MAX_AGE_SECONDS)
        )

    async def refit(self) -> RefitOutcome:
        """Refit now. Whatever goes wrong, the old model goes on serving."""
        async with self._refit_lock:
            started_at, retry_seconds = time.monotonic(), _RETRY_SECONDS
            try:
                result = await self._run_refit()
            except Exception as error:
                if isinstance(error, StoreUnavailableError):
                    retry_seconds = _OUTAGE_RETRY_SECONDS
                result = RefitOutcome("failed", (str(error) or repr(error)).splitlines()[0])
            self._finished_at = time.monotonic()
            # Refits take half of one core at most.
            self._not_before = 2 * self._finished_at - started_at
            if result.outcome == "failed":
                self._not_before += retry_seconds
            logger.info("%s %s", _LOG_MESSAGES[result.outcome], result.detail)
            seconds, label = self._finished_at - started_at, self._replica.state.snapshot.label
            self.last_refit = RefitRecord(time.time(), seconds, *result, label)
            self.on_refit(self.last_refit)
            return result

    async def _run_refit(self) -> RefitOutcome:
        replica, state = self._replica, self._replica.state
        scorer_name = state.snapshot.scorer_name
        async with contextmanager_in_threadpool(
            replica.snapshot_cache.open_refit_directory()
        ) as directory:
            input_path, output_path = directory / "current.zip", directory / "new.zip"
            await asyncio.to_thread(replica.snapshot_cache.export, state.snapshot, input_path)
            task = {"store": state.store.database.address, "scorer": scorer_name}
            task |= {"input_path": str(input_path), "output_path": str(output_path)}
            del state  # The swap must be able to free the old model.
            status, output, errors = await _run_worker(json.dumps(task))
            if status < 0:
                cause = f"The refit subprocess was terminated by signal {-status}."
                return RefitOutcome("failed", cause)
            cause = (errors.strip().splitlines() or [""])[-1]
            if status == STORE_UNAVAILABLE_STATUS:
                raise StoreUnavailableError(cause)
            if status:
                return RefitOutcome("failed", cause)
            snapshot = await asyncio.to_thread(Snapshot.read, output_path, scorer_name)
            await asyncio.to_thread(replica.swap_model, snapshot, output_path)
            return RefitOutcome("swapped", json.loads(output.splitlines()[-1]))


async def _run_worker(task: str) -> tuple[int, str, str]:
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "dayzero.service.training.worker"),
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        env=os.environ | _SINGLE_CORE,
    )
    assert process.stdin and process.stdout and process.stderr
    try:
        process.stdin.write(f"{task}\n".encode())
        output, errors = await asyncio.gather(process.stdout.read(), process.stderr.read())
        return await process.wait(), output.decode(), errors.decode(errors="replace")
    finally:
        process.stdin.close()
        if process.returncode is None:
            process.kill()
            await process.wait()
