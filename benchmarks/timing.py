"""Timing that every benchmark shares."""

import statistics
import time
from collections.abc import Callable
from typing import Any


def measure(label: str, work: Callable[[], Any], repeats: int, between: Callable[[], object] = lambda: None) -> Any:
    """Print the median and range of ``repeats`` runs after one to warm up. Returns the last result."""
    seconds, result = [], None
    for _ in range(repeats + 1):
        result = None
        between()
        started = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - started)
    report(label, seconds[1:])
    return result


def report(label: str, seconds: list[float]) -> None:
    spread = f"{min(seconds):.3f} to {max(seconds):.3f}, {len(seconds)} runs"
    print(f"{label:<64}{statistics.median(seconds):9.3f} s  ({spread})", flush=True)


def print_stages(seconds: dict[str, float]) -> None:
    print("    " + ", ".join(f"{stage} {1000 * time:.0f} ms" for stage, time in seconds.items()), flush=True)


def peak_gpu_memory(work: Callable[[], Any]) -> int:
    """The most bytes that CuPy's pool holds during ``work``. The CUDA context comes on top."""
    import cupy

    pool, sizes = cupy.get_default_memory_pool(), [0]

    class Watcher(cupy.cuda.MemoryHook):
        def malloc_postprocess(self, **_: object) -> None:
            sizes.append(pool.total_bytes())

    pool.free_all_blocks()
    with Watcher():
        work()
    return max(sizes)
