"""Timing the contestants at rising sizes."""

import functools
import statistics
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpubio.bench.contests import WORKLOADS, Contest
from gpubio.runtime import VERSION, checks, notes
from gpubio.runtime.compute import host
from gpubio.runtime.errors import InputError, quoted
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.progress import Progress

RECORDED = Path(__file__).with_name("h100.tsv")
BASELINE = "baseline"
ONE_THREAD = "one thread"
ALL_THREADS = "all threads"
GPU = "GPU"
COLUMNS = {"analysis": str, "size": int, "contestant": str, "seconds": float, "fastest": float, "slowest": float}
COLUMNS |= {"repeats": int, "is_right": bool, "hardware": str, "version": str}
MOST_BEYOND_DEFAULT = 4  # times the largest default size
SECONDS_WORTH_A_WARM_UP = 1.0
CLEAR_LEAD = 1.1  # repeats of one run differ by nearly as much


def workloads() -> pd.DataFrame:
    """What each analysis is timed on, the unit of its size, its baseline, and the default sizes."""
    rows = [(name, *workload[:4]) for name, workload in WORKLOADS.items()]
    return pd.DataFrame(rows, columns=["analysis", "work", "unit", "baseline", "sizes"])


def curves(
    analysis: str,
    *,
    sizes: Iterable[int] | None = None,
    repeats: int = 3,
    max_seconds: float = 5.0,
    device: str = "auto",
    threads: int | None = None,
    progress: Progress = True,
) -> pd.DataFrame:
    """A row for each size and contestant: the median of ``repeats`` runs, their range, and whether all were right.

    Kernels are compiled beforehand. A contestant drops out once a run would take over about ``max_seconds``.
    """
    name = checks.choice("analysis", analysis, list(WORKLOADS))
    workload = WORKLOADS[name]
    repeats = checks.whole_number("repeats", repeats, 1, 1000)
    max_seconds = checks.number("max_seconds", max_seconds, 0, above_low=True)
    if not isinstance(sizes := workload.sizes if sizes is None else sizes, Iterable) or isinstance(sizes, str):
        raise InputError(f"sizes is {quoted(sizes)}; give a list, such as {list(workload.sizes[:3])}.")
    limits = workload.smallest, MOST_BEYOND_DEFAULT * workload.sizes[-1]
    sizes = sorted({checks.whole_number(f"A size in {workload.unit}", size, *limits) for size in sizes})
    rows: list[tuple[Any, ...]] = []
    with Job(device, threads, progress) as job, notes.shown_elsewhere():
        hardware = _hardware(job)
        warming = workload.contest(workload.sizes[0])
        history: dict[str, list[tuple[int, float]]] = {}
        for contestant in hardware:
            job.announce(f"warming up: {contestant}")
            run = _runner(job, warming, contestant)
            run()
            history[contestant] = [(workload.sizes[0], _timed(run)[1])]
        for done, size in enumerate(sizes):
            forecasts = {who: _forecast(history[who], size, workload.power) for who in hardware}
            runners = [who for who in hardware if forecasts[who] <= max_seconds]
            contest = workload.contest(size) if runners else warming
            answers = []
            for turn, contestant in enumerate(runners):
                job.announce(f"{contestant}, {workload.unit} = {size:,}", (done + turn / len(runners)) / len(sizes))
                run = _runner(job, contest, contestant)
                if contestant != BASELINE and forecasts[contestant] < SECONDS_WORTH_A_WARM_UP:
                    run()  # a new size may need another variant of a kernel, and more memory
                own, seconds = zip(*(_timed(run) for _ in range(repeats)), strict=True)
                answers += own
                history[contestant].append((size, statistics.median(seconds)))
                times = statistics.median(seconds), min(seconds), max(seconds), repeats
                is_right = all(contest.is_right(answer, answers[0]) for answer in own)
                rows.append((name, size, contestant, *times, is_right, hardware[contestant], VERSION))
                job.show_early("curves", _table(rows))
    return _table(rows)


def recorded(analysis: str | None = None) -> pd.DataFrame:
    """The curves that ``gpubio bench`` gave on an H100 and its host."""
    table = pd.read_csv(RECORDED, sep="\t", dtype=COLUMNS) if RECORDED.exists() else _table([])
    chosen = list(WORKLOADS) if analysis is None else [checks.choice("analysis", analysis, list(WORKLOADS))]
    return table[table["analysis"].isin(chosen)].reset_index(drop=True)


def overtakes(curves: pd.DataFrame) -> float | None:
    """The size from which the GPU beats all threads, in one analysis' curves; None if it ends under 10% ahead."""
    times = curves.pivot_table("seconds", "size", "contestant").reindex(columns=[ALL_THREADS, GPU]).dropna()
    leads = np.log(times[ALL_THREADS] / times[GPU]).to_numpy()
    sizes = np.log(times.index.to_numpy(float))
    if not len(leads) or leads[-1] < np.log(CLEAR_LEAD):
        return None
    if (leads > 0).all():
        return float(times.index[0])
    last = np.flatnonzero(leads <= 0)[-1]
    return float(np.exp(np.interp(0, leads[last : last + 2], sizes[last : last + 2])))


def _hardware(job: Job) -> dict[str, str]:
    one = f"{host.processor_name()}, 1 thread"
    count = job.threads.count
    every = {ALL_THREADS: f"{host.processor_name()}, {count} threads"} if count > 1 else {}
    return {BASELINE: one, ONE_THREAD: one} | every | ({GPU: job.device.name} if job.device.kind == "gpu" else {})


def _runner(job: Job, contest: Contest, contestant: str) -> Callable[[], Any]:
    if contestant == BASELINE:
        return contest.baseline
    device = job.device.spec if contestant == GPU else "cpu"
    threads = 1 if contestant == ONE_THREAD else job.threads.count
    return functools.partial(contest.ours, device=device, threads=threads, progress=lambda _: job.report())


def _timed(run: Callable[[], Any]) -> tuple[Any, float]:
    started = time.perf_counter()
    return run(), time.perf_counter() - started


def _forecast(history: list[tuple[int, float]], size: int, power: int) -> float:
    """From the last run. Fixed costs hide the growth at first, so a near size is judged by the last two runs."""
    (before, earlier), (known, seconds) = [history[0], *history][-2:]
    growth = max(1.0, size / known)
    if growth <= 4:
        seen = np.log(seconds / earlier) / np.log(known / before) if before < known else 0
        return seconds * growth ** min(power, 0.5 + max(0, seen))
    return seconds * growth**power


def _table(rows: list[tuple[Any, ...]]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=list(COLUMNS)).astype(COLUMNS)
