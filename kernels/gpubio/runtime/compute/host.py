"""The cores and memory that this process may really use. A container (Binder, Slurm) allows less than it shows."""

import functools
import math
import os
import platform
from collections.abc import Iterator
from pathlib import Path

CGROUP_ROOT = Path("/sys/fs/cgroup")
_OWN_GROUPS = Path("/proc/self/cgroup")


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min([cores, *_core_quotas(CGROUP_ROOT)]))


@functools.cache
def _core_quotas(root: Path) -> list[int]:
    """The cores that each control group allows. This is cached, since reading them takes as long as a small job."""
    quotas = [
        _words(group / "cpu.max") or _words(group / "cpu.cfs_quota_us") + _words(group / "cpu.cfs_period_us")
        for group in _control_groups(root, "cpu")
    ]
    return [math.ceil(int(quota[0]) / int(quota[1])) for quota in quotas if len(quota) == 2 and quota[0].isdigit()]


def available_memory() -> int:
    import psutil

    available = psutil.virtual_memory().available
    for group in _control_groups(CGROUP_ROOT, "memory"):
        limit = _words(group / "memory.max") or _words(group / "memory.limit_in_bytes")
        if limit and limit[0].isdigit() and int(limit[0]) < 2**60:
            words = _words(group / "memory.stat")
            usage = dict(zip(words[::2], words[1::2], strict=False))
            # The file cache is given up on demand, so only anonymous memory counts as taken.
            available = min(available, int(limit[0]) - int(usage.get("anon") or usage.get("total_rss") or 0))
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        address_space = process.rlimit(psutil.RLIMIT_AS)[0]
        if address_space != psutil.RLIM_INFINITY:
            available = min(available, address_space - process.memory_info().vms)
    return max(0, available)


@functools.cache
def processor_name() -> str:
    try:
        with Path("/proc/cpuinfo").open() as lines:
            return next(line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    except (OSError, StopIteration):
        return platform.processor() or platform.machine()


def _control_groups(root: Path, controller: str) -> Iterator[Path]:
    """The folders of this process's control group and its ancestors, in either cgroup version."""
    for entry in _words(_OWN_GROUPS):
        controllers, _, path = entry.partition(":")[2].partition(":")
        if controllers == "" or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (root / controllers / folder for folder in (own, *own.parents))


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []
