"""Progress on standard error: a bar in a terminal, and a few lines in a log.

tqdm draws the bars, but only when it is told of a step, and one step can take minutes. rich
redraws by itself, but writes nothing to a log until the end. So a timer thread refreshes tqdm.
"""

import io
import math
import sys
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from tqdm import tqdm

from dayzero.errors import escape_control_characters
from dayzero.runtime.workers import is_in_worker

_DISPLAY_DELAY_SECONDS = 1.0  # before a bar shows
# A log gets a line after 2, 6, 18, 54 seconds and so on, which makes 7 lines in an hour.
_FIRST_LINE_SECONDS, _BACKOFF_FACTOR = 2.0, 3
_LOG_LINE_FORMAT = (
    "{desc}: {percentage:.0f}% ({n_fmt} of {total_fmt}{unit}) in {elapsed}, {remaining} to go"
)


@dataclass(eq=False)
class _Stage:
    bar: tqdm[Any]
    is_terminal: bool
    thread_id: int
    next_line_seconds: float = _FIRST_LINE_SECONDS

    @property
    def elapsed(self) -> float:
        return float(self.bar.format_dict["elapsed"])


_active_stages: list[_Stage] = []  # outermost first
_timer_lock = threading.Lock()
# tqdm's default lock is a multiprocessing lock, which starts a resource tracker process.
tqdm.set_lock(_display_lock := threading.RLock())


def suspend_progress_bars() -> AbstractContextManager[None]:
    """Return a context that clears the bars while the caller writes to standard error."""
    return tqdm.external_write_mode(sys.stderr)


def iterate_with_progress[T](label: str, unit: str, steps: Collection[T]) -> Iterator[T]:
    """Yield `steps` while a bar named `label` counts them in `unit`."""
    with track_progress(label, unit, len(steps)) as bar:
        for step in steps:
            yield step
            bar.update()


@contextmanager
def track_progress(label: str, unit: str = "", total: int | None = None) -> Iterator[tqdm[Any]]:
    """Yield a bar for the caller to `update`.

    Args:
        label: The name of the stage.
        unit: What is counted, in the plural.
        total: The final count. Without it, only the elapsed time is shown.
    """
    is_terminal = sys.stderr is not None and sys.stderr.isatty()
    bar = tqdm(
        desc=escape_control_characters(label),
        total=total,
        unit=f" {unit}",
        unit_scale=(total or 0) > 100_000,
        bar_format="{desc}: {elapsed}" if not total else None if is_terminal else _LOG_LINE_FORMAT,
        delay=_DISPLAY_DELAY_SECONDS if is_terminal else math.inf,
        file=sys.stderr if is_terminal else io.StringIO(),  # In a log it is never drawn.
        mininterval=0.2,
        miniters=0,
        smoothing=0,
        leave=False,
        position=0,  # The innermost takes the line.
        disable=is_in_worker() or sys.stderr is None,
    )
    stage = _Stage(bar, is_terminal, threading.get_ident())
    if not bar.disable:
        with _display_lock:
            _active_stages.append(stage)
        if _timer_lock.acquire(blocking=False):
            threading.Thread(target=_run_timer, daemon=True).start()
    try:
        yield bar
    finally:
        with _display_lock:
            # An error leaves a generator's stage open, which must not outlast the one around it.
            for inner in (
                _active_stages[_active_stages.index(stage) :] if stage in _active_stages else ()
            ):
                if inner.thread_id == stage.thread_id:
                    _active_stages.remove(inner)
                    inner.bar.close()


def _run_timer() -> None:
    while True:
        time.sleep(0.1)
        _refresh_display()


def _refresh_display() -> None:
    with _display_lock:
        visible = [stage for stage in _active_stages if stage.elapsed >= _DISPLAY_DELAY_SECONDS]
        if not visible:
            return
        outermost = visible[0]
        if visible[-1].is_terminal:
            visible[-1].bar.update(0)
        elif outermost.elapsed >= outermost.next_line_seconds:
            outermost.next_line_seconds = outermost.elapsed * _BACKOFF_FACTOR
            # The outermost counter that has started best represents the whole job.
            reported = next(
                (stage for stage in visible if stage.bar.total and stage.bar.n), visible[-1]
            )
            with suppress(OSError, ValueError):  # The stream may be closed.
                print(reported.bar, file=sys.stderr, flush=True)
