"""Jobs and their timing. The peers import this too, so it needs only the standard library."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

Task = dict[str, Any]  # JSON input, the same for dayzero and each peer
Result = tuple[float, Any]  # seconds, and the output as JSON data


class Peer(NamedTuple):
    """Another library's implementation of a job, and the virtual environment that runs it."""

    name: str
    run: Callable[[Task], Result]
    target_speedup: float  # how many times faster dayzero aims to be
    environment: str = ".venv-peers"


class Job(NamedTuple):
    """One benchmark: dayzero and its peers on the same task."""

    title: str
    prepare_task: Callable[[Path, Path], Task]  # from the data and scratch directories
    run_dayzero: Callable[[Task], Result]  # Its output is added to the task as `dayzero_output`.
    peers: list[Peer]
    check_agreement: Callable[[Any, Any], tuple[bool, str]]  # of dayzero's output and a peer's


def time_call(function: Callable[[], Any], repeats: int = 1) -> Result:
    """Return the shortest time of `repeats` calls of `function`, and the last output."""
    best = float("inf")
    for _ in range(repeats):
        started = time.perf_counter()
        output = function()
        best = min(best, time.perf_counter() - started)
    return best, output


def select_batch_size(function: Callable[[int], Any], sizes: tuple[int, ...]) -> int:
    """Return the one of `sizes` for which `function` is fastest, after a warm-up call."""
    function(sizes[0])
    return min(sizes, key=lambda size: time_call(lambda: function(size))[0])


def build_tolerance_check(tolerance: float) -> Callable[[Any, Any], tuple[bool, str]]:
    """Return a check that two lists of numbers differ by at most `tolerance`."""

    def check_agreement(actual: list[float], expected: list[float]) -> tuple[bool, str]:
        max_difference = max(abs(a - b) for a, b in zip(actual, expected, strict=True))
        return max_difference <= tolerance, f"within {max_difference:.0e}"

    return check_agreement
