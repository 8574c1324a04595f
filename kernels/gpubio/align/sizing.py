"""What an index and a run will cost."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpubio.align.data.genome import MARGIN
from gpubio.align.data.planes import PLANES, UNKNOWN
from gpubio.align.data.seed_tables import Seeding
from gpubio.align.method.indexing import build_table
from gpubio.align.reading.packing import mark_margins
from gpubio.align.reading.reads import ReadSource
from gpubio.align.writing import samtools
from gpubio.align.writing.options import OutputOptions
from gpubio.runtime import checks
from gpubio.runtime.compute import host
from gpubio.runtime.compute.devices import Device
from gpubio.runtime.errors import byte_size, roughly
from gpubio.runtime.jobs import trials
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.limits import Estimate

MOST_PLACES_FOR_SHORT_SEEDS = 2**28
# A second, rounded down from the benchmarks; for the CPU, on one thread. They only tell whether a trial is needed.
READ_RATES = {"cpu": 8e4, "gpu": 2e6}
PLACE_RATES = {"cpu": 1e7, "gpu": 5e8}
READS_IN_A_BATCH = {"cpu": 2**13, "gpu": 2**16}  # of up to 160 bases
MOST_GPU_THREADS = 16
WORKING_BYTES = {"cpu": 2**28, "gpu": 2**30}
QUICK_INDEX_SECONDS = 2  # such an index is built for the sake of an estimate
MOST_SPEED_UP = 20  # over READ_RATES, for the shortest reads on the smallest genome
# What keeps a thread busy at the start of a trial; on a GPU, the places are for the whole card.
TRIAL_READS = {"cpu": 2**8, "gpu": 2**15}
TRIAL_PLACES = {"cpu": 2**21, "gpu": 2**26}
# Seconds of each step of samtools: to start, and for a base on one thread and shared among all.
SORTING = (0.13, 10e-9, 35e-9)
MARKING = (0.2, 20e-9, 50e-9)
INDEXING = (0.1, 3e-9, 8e-9)


class Trial(NamedTuple):
    run: Callable[[int], None]
    """Aligns and encodes so many reads."""
    device: Device
    threads: int


def seedings(places: int, bisulfite: bool, sparse: bool, sensitive: bool | None) -> list[Seeding]:
    is_fine = places <= MOST_PLACES_FOR_SHORT_SEEDS and not sparse if sensitive is None else sensitive
    return [Seeding.main(bisulfite, sparse), Seeding.fine(bisulfite, places)][: 1 + is_fine]


def index_size(
    bases: float, *, bisulfite: bool = False, sparse: bool = False, sensitive: bool | None = None
) -> pd.Series:
    """The expected bytes of each part of an index, with the keywords of ``build_index``."""
    places = int(checks.number("bases", bases, 1))
    main, *fine = seedings(places, bisulfite, sparse, sensitive)
    sizes = {"bases": places * PLANES // 8, "H": 4 * 2 ** main.bits(places), "J": 8 * main.expected_entries(places)}
    return pd.Series(sizes | {"short seeds": sum(seeding.expected_bytes(places) for seeding in fine)}, name="bytes")


def admit_index(job: Job, places: int, chosen: list[Seeding], allow_long: bool) -> None:
    """The tables end up in the host's memory. A GPU needs only the bases and one chunk."""
    size = f"The seeds of {places:,} bases"
    seconds = _rough_indexing_seconds(job, places)
    tables = sum(seeding.expected_bytes(places) for seeding in chosen)
    planes = places * PLANES // 8
    on_host = Estimate(size, "this machine", tables + WORKING_BYTES["cpu"], host.available_memory(), seconds)
    if not on_host.fits and chosen[-1].is_fine:
        raise on_host.too_big(
            "Sparse ones (sparse=True, --sparse) take less. So does an index with sensitive=False (--no-sensitive), "
            "which misses some short reads."
        )
    if not on_host.fits:
        sparse = byte_size(Seeding.main(chosen[0].bisulfite, True).expected_bytes(places))
        raise on_host.too_big(f"Sparse ones (sparse=True, --sparse) take {sparse}.")
    if job.device.kind == "gpu":
        on_card = Estimate(size, job.device.name, planes + WORKING_BYTES["gpu"], job.device.free_memory(), seconds)
        if not on_card.fits:
            raise on_card.too_big("The CPU builds the same index: give device='cpu'.")
    if not allow_long and trials.could_be_long(seconds):
        timed = dataclasses.replace(on_host, seconds=timed_indexing_seconds(job, places, chosen))
        if timed.is_long:
            raise timed.too_long("Use more threads or a GPU.")


def _rough_indexing_seconds(job: Job, places: float) -> float:
    return places / _rate(PLACE_RATES, job.device, job.threads.count)


def is_quick_to_index(job: Job, places: float) -> bool:
    return _rough_indexing_seconds(job, places) < QUICK_INDEX_SECONDS


def timed_indexing_seconds(job: Job, places: int, chosen: list[Seeding]) -> float:
    """From a trial on random bases, which take as long as real ones and need no file to be read."""
    drawn = np.random.default_rng(0).integers(2**64, size=(2**16, PLANES), dtype=np.uint64)
    drawn[:, UNKNOWN] = 0

    def run(count: int) -> None:
        planes = np.resize(drawn, ((count + 2 * MARGIN) // 64, PLANES))
        planes[:, 0] += np.arange(len(planes), dtype=np.uint64) * drawn[0, 0]  # so that its copies are no repeats
        mark_margins(planes)
        planes.flags.writeable = False
        for seeding in chosen:
            build_table(job, job.upload(planes), seeding)

    threads = job.threads.count if job.device.kind == "cpu" else 1
    with job.stage("timing the index"):
        return trials.extrapolated(job, run, places, TRIAL_PLACES[job.device.kind] * threads)


def estimate(device: Device, threads: int, reads: int, index_bytes: int) -> Estimate:
    """``index_bytes`` are those that are yet to go to the device. The CPU maps them from their files."""
    size = f"An index and {f'about {roughly(reads)}' if reads else 'a stream of'} reads"
    memory = WORKING_BYTES[device.kind] + (index_bytes if device.kind == "gpu" else 0)
    return Estimate(size, device.name, memory, device.free_memory(), reads / _rate(READ_RATES, device, threads))


def timed_estimate(job: Job, source: ReadSource, trial: Trial | None, options: OutputOptions) -> Estimate:
    """Of a run whose index is ready, from a trial on its first reads."""
    reads = source.estimated_reads
    aligning = 0.0
    on_cores = sum(source.seconds_to_unpack)
    if trial and reads:
        with job.stage("timing the first reads"):
            aligning = trials.extrapolated(job, trial.run, reads, TRIAL_READS[trial.device.kind] * trial.threads)
        aligning *= _rate(READ_RATES, trial.device, job.threads.count) / _rate(READ_RATES, *job.capacity)
        on_cores += aligning * trial.threads * (not (job.spread and job.spread.has_cluster))
    # Each file has one thread to unpack it, beside those that align.
    seconds = max(aligning, *source.seconds_to_unpack, on_cores / host.usable_cores())
    seconds += _seconds_of_samtools(reads * source.read_length, options, job.threads.count)
    return dataclasses.replace(estimate(*job.capacity, reads, 0), seconds=seconds)


def admit(device: Device, threads: int, reads: int, index_bytes: int, allow_long: bool) -> None:
    """Before there is an index to try the reads on, only a job that is long at any pace can be refused as long."""
    cost = estimate(device, threads, reads, index_bytes)
    if not cost.fits:
        raise cost.too_big("Build a sparse index (sparse=True, --sparse), or give device='cpu'.")
    if not allow_long and dataclasses.replace(cost, seconds=cost.seconds / MOST_SPEED_UP).is_long:
        refuse_if_long(cost)


def refuse_if_long(cost: Estimate) -> None:
    if cost.is_long:
        raise cost.too_long("Use more threads or a GPU, or fewer reads.")


def batch_size(device: Device, read_length: int) -> int:
    """Even, and of about the same bytes whatever the length."""
    return 2 * max(1, READS_IN_A_BATCH[device.kind] * 80 // max(160, read_length))


def piece_size(workers: Sequence[tuple[str, int]], read_length: int) -> int:
    """The reads that a cluster's workers get at a time: a batch for each thread of the slowest."""
    threads = min(MOST_GPU_THREADS if kind == "gpu" else threads for kind, threads in workers)
    return batch_size(Device("", ""), read_length) * min(max(2, threads), MOST_GPU_THREADS)


def batches_at_once(job: Job) -> int:
    return min(job.threads.count, MOST_GPU_THREADS) if job.device.kind == "gpu" else job.threads.count


def _seconds_of_samtools(bases: int, options: OutputOptions, threads: int) -> float:
    """Its steps start too slowly to be tried, and their pace hardly depends on the reads."""
    steps = [SORTING, INDEXING] * options.sort + [MARKING] * options.mark_duplicates
    threads = min(threads, host.usable_cores(), samtools.MOST_THREADS)
    return sum(start + bases * (serial + shared / threads) for start, serial, shared in steps)


def _rate(rates: dict[str, float], device: Device, threads: int) -> float:
    return rates[device.kind] * (threads if device.kind == "cpu" else 1)
