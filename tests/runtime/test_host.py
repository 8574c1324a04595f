import os
from types import SimpleNamespace

import psutil
import pytest

from gpubio.runtime.compute import host

CORES, MEMORY = 16, 10**8


@pytest.fixture
def container(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(CORES)), raising=False)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=MEMORY))
    monkeypatch.setattr(host, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(host, "_OWN_GROUPS", tmp_path / "own")

    def limits(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")
        return host.usable_cores(), host.available_memory()

    return limits


def test_no_control_groups(container):
    assert container({}) == (CORES, MEMORY)


def test_version_2_rounds_cores_up_and_counts_the_file_cache_as_free(container):
    files = {"own": "0::/", "cpu.max": "150000 100000", "memory.max": "5000", "memory.stat": "anon 1000\nfile 3000"}
    assert container(files) == (2, 4000)


def test_the_tightest_ancestor_holds(container):
    files = {"own": "0::/job/step", "job/cpu.max": "300000 100000", "job/memory.max": "2000"}
    assert container(files | {"job/step/cpu.max": "max 100000", "job/step/memory.max": "9000"}) == (3, 2000)


def test_version_1(container):
    files = {
        "own": "4:memory:/job\n3:cpu,cpuacct:/job",
        "cpu,cpuacct/job/cpu.cfs_quota_us": "50000",
        "cpu,cpuacct/job/cpu.cfs_period_us": "100000",
        "memory/job/memory.limit_in_bytes": "5000",
        "memory/job/memory.stat": "total_cache 3000\ntotal_rss 500",
    }
    assert container(files) == (1, 4500)


def test_version_1_without_limits(container):
    files = {"own": "4:memory:/\n3:cpu:/", "cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}
    assert container(files | {"memory/memory.limit_in_bytes": "9223372036854771712"}) == (CORES, MEMORY)


def test_memory_is_never_negative(container):
    assert container({"own": "0::/", "memory.max": "10", "memory.stat": "anon 20"}) == (CORES, 0)
