from types import SimpleNamespace

import joblib
import psutil
import pytest

from dayzero.runtime import memory, workers

GB = 10**9


@pytest.fixture
def write_cgroup_files(tmp_path, monkeypatch):
    """A host with 64 cores and 500 GB free, and a process of 2 GB in the groups given."""
    monkeypatch.setattr(memory, "_CGROUP_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 64)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=500 * GB))
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: SimpleNamespace(rss=2 * GB))

    def write_files(files):
        for name, value in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{value}\n")

    return write_files


def build_cgroup_v2_files(directory, limit):
    values = {"max": limit, "current": 7 * GB, "stat": f"anon 1\ninactive_file {3 * GB}"}
    return {f"{directory}memory.{name}": value for name, value in values.items()}


@pytest.mark.parametrize(
    "files",
    [
        {"membership": "0::/", **build_cgroup_v2_files("", 16 * GB)},
        {
            "membership": "0::/job/step",
            **build_cgroup_v2_files("job/", 16 * GB),
            **build_cgroup_v2_files("job/step/", "max"),
        },
        {
            "membership": "4:memory:/docker/unseen\n1:cpu:/",
            "memory/memory.limit_in_bytes": 16 * GB,
            "memory/memory.usage_in_bytes": 7 * GB,
            "memory/memory.stat": f"total_inactive_file {3 * GB}",
        },
    ],
)
def test_workers_take_half_of_what_the_container_has_left(write_cgroup_files, files):
    write_cgroup_files(files)
    assert (memory.get_available_bytes(), workers._estimate_worker_count(1)) == (12 * GB, 3)


@pytest.mark.parametrize("files", [{}, {"membership": "0::/", **build_cgroup_v2_files("", "max")}])
def test_with_no_limit_the_machines_memory_counts(write_cgroup_files, files):
    write_cgroup_files(files)
    assert (memory.get_available_bytes(), workers._estimate_worker_count(1)) == (500 * GB, 64)
