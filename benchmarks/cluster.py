"""How jobs scale over one-core workers of this machine, and what a piece costs the scheduler.

python -m benchmarks.cluster mdr profiles weak overhead --device cpu --repeats 1

profiles needs the Pfam job of benchmarks/hmmsearch.py.
"""

import functools
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gpubio
from benchmarks.timing import measure, report, run_cases
from gpubio import cell, epistasis
from gpubio.bench.inputs import binding, simulate_study
from gpubio.runtime.compute import host
from gpubio.runtime.compute.devices import Device
from gpubio.runtime.jobs.options import JobOptions
from gpubio.runtime.jobs.pieces import Plain, Shared
from gpubio.runtime.plans import open_job


def seconds_on(workers: int, warm_up: Callable[..., Any], work: Callable[..., Any], repeats: int) -> float:
    times = []
    with gpubio.local_cluster(workers, threads=1) as client:
        options = {"client": client, "device": "cpu", "progress": False}
        warm_up(**options)
        for _ in range(repeats):
            started = time.perf_counter()
            work(**options)
            times.append(time.perf_counter() - started)
    report(f"    {workers} workers", times)
    return sorted(times)[len(times) // 2]


def two_against_one(label: str, warm_up: Callable[..., Any], work: Callable[..., Any], repeats: int) -> None:
    print(label)
    one, two = (seconds_on(workers, warm_up, work, repeats) for workers in (1, 2))
    print(f"    x {one / two:.2f}")


def mdr(device: Device, repeats: int) -> None:
    small, large = (
        functools.partial(epistasis.search, genotypes, status=status)
        for genotypes, status in (simulate_study(100, 1600), simulate_study(2750, 1600))
    )
    two_against_one("Triples of 2,750 SNPs x 1,600 people, 10 folds", small, large, repeats)


def profiles(device: Device, repeats: int) -> None:
    from benchmarks.hmmsearch import pfam_job
    from gpubio import hmmsearch

    hmms, targets = pfam_job()
    with tempfile.TemporaryDirectory() as folder:
        (many := Path(folder, "many.faa")).write_bytes(7 * targets.read_bytes())
        small, large = (functools.partial(hmmsearch.search, *inputs) for inputs in (hmmsearch.example(), (hmms, many)))
        two_against_one("The Pfam job with its proteins 7 times over", small, large, repeats)


def weak(device: Device, repeats: int) -> None:
    print("Four replicates of 100,000 particles for each worker")
    for workers in (count for count in (1, 2, 4, 8, 16) if count <= host.usable_cores()):
        small, large = (functools.partial(cell.simulate, binding(n), replicates=4 * workers) for n in (1e3, 1e5))
        seconds_on(workers, small, large, repeats)


def nothing(_prepared: object, _units: range) -> Iterator[Plain]:
    yield {}


def overhead(device: Device, repeats: int) -> None:
    """The scheduler is in the client's process here, so their costs add up."""
    count = 1000
    with gpubio.local_cluster(min(8, host.usable_cores()), threads=1) as client:

        def run() -> float:
            with open_job(JobOptions("cpu", None, False, client=client, checkpoint=None)) as job:
                job.executor.share(Shared(repr, ()))
                started = time.process_time()
                for _ in job.executor.over_stream("pieces", nothing, (range(1) for _ in range(count)), len):
                    pass
                return time.process_time() - started

        busy, seconds = measure(f"{count:,} empty pieces", run, repeats)
    print(f"    {1000 * seconds / count:.1f} ms each, of which client and scheduler work {1000 * busy / count:.1f} ms")


if __name__ == "__main__":
    run_cases(__doc__, mdr, profiles, weak, overhead)
