"""Times the baseline and gpubio at rising sizes, and reads the times that were recorded on an H100."""

import functools
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpubio.bench.cases import WORKLOADS, Case, Workload
from gpubio.bench.options import CurveJobOptions, CurveOptions
from gpubio.runtime import VERSION, checks, notes
from gpubio.runtime.compute import host
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.options import keywords

RECORDED = Path(__file__).with_name("h100.tsv")
BASELINE = "baseline"
ONE_THREAD = "one thread"
ALL_THREADS = "all threads"
GPU = "GPU"
COLUMNS = {
    "analysis": str,
    "size": int,
    "contestant": str,
    "seconds": float,
    "fastest": float,
    "slowest": float,
    "repeats": int,
    "is_right": bool,
    "hardware": str,
    "version": str,
}
MOST_BEYOND_DEFAULT = 4  # times the largest default size, which bounds the memory of the simulated input
SECONDS_WORTH_A_WARM_UP = 1.0
CLEAR_LEAD = 1.1  # repeats of one run differ by nearly as much

History = list[tuple[int, float]]
"""The sizes that one contestant has run, each with its seconds."""


def workloads() -> pd.DataFrame:
    """What each analysis is timed on, the unit of its size, its baseline, and the default sizes."""
    rows = [(name, each.work, each.unit, each.baseline, each.sizes) for name, each in WORKLOADS.items()]
    return pd.DataFrame(rows, columns=["analysis", "work", "unit", "baseline", "sizes"])


@keywords
def curves(analysis: str, *, options: CurveOptions, job_options: CurveJobOptions) -> pd.DataFrame:
    """Time one analysis at rising sizes, and check every answer.

    The table has a row for each size and contestant. The contestants are a plain baseline, and gpubio on one thread, on
    all threads and on the GPU. Kernels are compiled beforehand.

    Args:
        analysis: The name of an analysis, as in ``workloads()``.
    """
    name = checks.choice("analysis", analysis, list(WORKLOADS))
    workload = WORKLOADS[name]
    sizes = _checked_sizes(workload, options)
    rows: list[dict[str, Any]] = []
    with Job(job_options.device, job_options.threads, job_options.progress) as job, notes.shown_elsewhere():
        hardware = _hardware(job)
        smallest = workload.case(workload.sizes[0])
        history: dict[str, History] = {}
        for contestant in hardware:
            job.announce(f"warming up: {contestant}")
            run = _runner(job, smallest, contestant)
            run()
            history[contestant] = [(workload.sizes[0], _timed(run)[1])]
        for done, size in enumerate(sizes):
            forecasts = {each: _forecast(history[each], size, workload.exponent) for each in hardware}
            quick_enough = [each for each in hardware if forecasts[each] <= options.max_seconds]
            if not quick_enough:
                continue
            case = workload.case(size)
            all_answers = []
            for turn, contestant in enumerate(quick_enough):
                fraction = (done + turn / len(quick_enough)) / len(sizes)
                job.announce(f"{contestant}, {workload.unit} = {size:,}", fraction)
                run = _runner(job, case, contestant)
                if contestant != BASELINE and forecasts[contestant] < SECONDS_WORTH_A_WARM_UP:
                    run()  # a new size may need another variant of a kernel, and more memory
                answers, seconds = zip(*(_timed(run) for _ in range(options.repeats)), strict=True)
                all_answers += answers
                history[contestant].append((size, statistics.median(seconds)))
                rows.append(
                    {
                        "analysis": name,
                        "size": size,
                        "contestant": contestant,
                        "seconds": statistics.median(seconds),
                        "fastest": min(seconds),
                        "slowest": max(seconds),
                        "repeats": options.repeats,
                        "is_right": all(case.is_right(answer, all_answers[0]) for answer in answers),
                        "hardware": hardware[contestant],
                        "version": VERSION,
                    }
                )
                job.show_early("curves", _table(rows))
    return _table(rows)


def recorded(analysis: str | None = None) -> pd.DataFrame:
    """The curves that ``gpubio bench`` gave on an H100 and its host."""
    table = pd.read_csv(RECORDED, sep="\t", dtype=COLUMNS)
    chosen = list(WORKLOADS) if analysis is None else [checks.choice("analysis", analysis, list(WORKLOADS))]
    return table[table["analysis"].isin(chosen)].reset_index(drop=True)


def overtakes(curves: pd.DataFrame) -> float | None:
    """The size from which the GPU beats all threads in one analysis' curves, or None if it ends under 10% ahead."""
    times = curves.pivot_table("seconds", "size", "contestant").reindex(columns=[ALL_THREADS, GPU]).dropna()
    leads = np.log(times[ALL_THREADS] / times[GPU]).to_numpy()
    sizes = np.log(times.index.to_numpy(float))
    if not len(leads) or leads[-1] < np.log(CLEAR_LEAD):
        return None
    if (leads > 0).all():
        return float(times.index[0])
    last = np.flatnonzero(leads <= 0)[-1]
    return float(np.exp(np.interp(0, leads[last : last + 2], sizes[last : last + 2])))


def _checked_sizes(workload: Workload, options: CurveOptions) -> list[int]:
    sizes = workload.sizes if options.sizes is None else options.sizes
    largest = MOST_BEYOND_DEFAULT * workload.sizes[-1]
    name = f"A size in {workload.unit}"
    return sorted({checks.whole_number(name, size, workload.smallest, largest) for size in sizes})


def _hardware(job: Job) -> dict[str, str]:
    """The contestants that this machine has, each with what it runs on."""
    processor = host.processor_name()
    hardware = dict.fromkeys((BASELINE, ONE_THREAD), f"{processor}, 1 thread")
    if job.threads.count > 1:
        hardware[ALL_THREADS] = f"{processor}, {job.threads.count} threads"
    if job.device.kind == "gpu":
        hardware[GPU] = job.device.name
    return hardware


def _runner(job: Job, case: Case, contestant: str) -> Callable[[], Any]:
    if contestant == BASELINE:
        return case.run_baseline
    device = job.device.spec if contestant == GPU else "cpu"
    threads = 1 if contestant == ONE_THREAD else job.threads.count
    return functools.partial(case.run_gpubio, device=device, threads=threads, progress=lambda _: job.report())


def _timed(run: Callable[[], Any]) -> tuple[Any, float]:
    started = time.perf_counter()
    answer = run()
    return answer, time.perf_counter() - started


def _forecast(history: History, size: int, exponent: int) -> float:
    """Extrapolate from the last run.

    Fixed costs hide the growth at first, so a size that is near is judged by the growth over the last two runs.
    """
    last_size, last_seconds = history[-1]
    growth = max(1.0, size / last_size)
    if growth > 4:
        return last_seconds * growth**exponent
    earlier_size, earlier_seconds = history[max(0, len(history) - 2)]
    seen = np.log(last_seconds / earlier_seconds) / np.log(last_size / earlier_size) if earlier_size < last_size else 0
    return last_seconds * growth ** min(exponent, 0.5 + max(0, seen))


def _table(rows: list[dict[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=list(COLUMNS)).astype(COLUMNS)
