"""How much more memory this process may take.

psutil reports the host's memory, also inside a container. Dask reads a container's limit, but
neither its use nor that of a nested group, such as a Slurm job's.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

_CGROUP_MEMBERSHIP, _CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# For Linux's control groups of version 2 and 1: the limit, the usage, and the part of the usage
# that is page cache, which the kernel reclaims first.
_CGROUP_FILE_NAMES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def get_available_bytes() -> int:
    """Return the minimum of the available bytes on the host and in the process's cgroups."""
    import psutil

    return max(min([int(psutil.virtual_memory().available), *_read_cgroup_headroom()]), 0)


def _read_cgroup_headroom() -> Iterator[int]:
    for line in _CGROUP_MEMBERSHIP.read_text().splitlines() if _CGROUP_MEMBERSHIP.exists() else ():
        _, controller, name = line.split(":", 2)
        if controller not in _CGROUP_FILE_NAMES:
            continue
        limit, usage, cached = _CGROUP_FILE_NAMES[controller]
        group = PurePosixPath(name.lstrip("/"))
        for directory in (_CGROUP_ROOT / controller / part for part in (group, *group.parents)):
            # A container sees only some directories, and a group with no limit has "max".
            with suppress(OSError, ValueError):
                details = dict(map(str.split, (directory / "memory.stat").read_text().splitlines()))
                used = int((directory / usage).read_text()) - int(details.get(cached, 0))
                yield int((directory / limit).read_text()) - used
