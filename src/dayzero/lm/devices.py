"""Device selection: a GPU until it fails, and otherwise the CPU."""

import logging
import os
from collections.abc import Callable

import torch

from dayzero.errors import InputError

logger = logging.getLogger(__name__)

_failed_device_types: set[str] = set()  # which this process no longer uses


def find_gpu() -> torch.device | None:
    """Return a CUDA, ROCm or MPS device, unless it has failed or DAYZERO_DEVICE is `cpu`."""
    setting = os.environ.get("DAYZERO_DEVICE") or "auto"
    if setting not in ("auto", "cpu"):
        raise InputError(f"DAYZERO_DEVICE must be auto or cpu, not {setting!r}.")
    for device_type, is_available in (
        ("cuda", torch.cuda.is_available),
        ("mps", torch.mps.is_available),
    ):
        if setting == "auto" and device_type not in _failed_device_types and is_available():
            return torch.device(device_type)
    return None


def run_with_cpu_fallback[R](
    function: Callable[[], R], reload: Callable[[], object] = lambda: None
) -> R:
    """Return the result of `function`. If the GPU fails, call `reload` and retry on the CPU.

    torch raises a subclass of RuntimeError for a GPU that is out of memory, for one that its build
    has no kernels for, and for an operator that MPS lacks.
    """
    if not (device := find_gpu()):
        return function()
    try:
        return function()
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
    _failed_device_types.add(device.type)
    logger.warning("The GPU cannot be used (%s), so the model runs on the CPU.", cause)
    reload()
    return function()


def get_free_memory(device: torch.device) -> int:
    """Return the free bytes on the GPU `device`."""
    if device.type == "mps":
        return max(torch.mps.recommended_max_memory() - torch.mps.driver_allocated_memory(), 0)
    return torch.cuda.mem_get_info(device)[0]
