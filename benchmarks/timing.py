"""Timing that every benchmark shares."""

import argparse
import statistics
import time
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from gpubio.runtime.compute import host
from gpubio.runtime.compute.devices import Device, choose_device


def measure(
    label: str | None, work: Callable[[], Any], repeats: int, between: Callable[[], object] = lambda: None
) -> tuple[Any, float]:
    """Print the median and range of ``repeats`` runs after one to warm up. Returns the last result, and the median."""
    seconds = []
    result = None
    for _ in range(repeats + 1):
        result = None
        between()
        started = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - started)
    if label:
        report(label, seconds[1:])
    return result, statistics.median(seconds[1:])


def race(contestants: Mapping[str, Callable[[], object]], repeats: int) -> None:
    """Run each in turn, so that a busy spell slows them alike. The first is ours, and is warmed up."""
    next(iter(contestants.values()))()
    seconds: dict[str, list[float]] = {label: [] for label in contestants}
    for _ in range(repeats):
        for label, work in contestants.items():
            started = time.perf_counter()
            work()
            seconds[label].append(time.perf_counter() - started)
    ours = statistics.median(next(iter(seconds.values())))
    for label, times in seconds.items():
        report(f"{label}: x {statistics.median(times) / ours:.1f}", times)


def report(label: str, seconds: list[float]) -> None:
    spread = f"{min(seconds):.4f} to {max(seconds):.4f}, {len(seconds)} runs"
    print(f"{label:<64}{statistics.median(seconds):9.4f} s  ({spread})", flush=True)


def print_stages(seconds: dict[str, float]) -> None:
    print(
        "    " + ", ".join(f"{stage} {1000 * time:.{1 if time < 0.01 else 0}f} ms" for stage, time in seconds.items()),
        flush=True,
    )


def peak_gpu_memory(work: Callable[[], Any]) -> int:
    """The most bytes that CuPy's pool holds during ``work``. The CUDA context comes on top."""
    import cupy

    pool = cupy.get_default_memory_pool()
    sizes = [0]

    class Watcher(cupy.cuda.MemoryHook):
        def malloc_postprocess(self, **_: object) -> None:
            sizes.append(pool.total_bytes())

    pool.free_all_blocks()
    with Watcher():
        work()
    return max(sizes)


def run_cases(description: str | None, *cases: Callable[[Device, int], None]) -> None:
    """A benchmark's command line. Each case takes the device and the number of repeats."""
    by_name = {case.__name__: case for case in cases}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("cases", nargs="+", choices=by_name)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--repeats", type=int, default=9)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    device = choose_device(arguments.device)
    print(f"{device.name}, {host.usable_cores()} CPU threads")
    for name in arguments.cases:
        by_name[name](device, arguments.repeats)
