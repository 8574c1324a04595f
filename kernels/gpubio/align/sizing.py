"""The memory and time that an index and a run need, and the sizes of batches."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpubio.align.data.genome import MARGIN, mark_margins
from gpubio.align.data.index import WORKING_BYTES
from gpubio.align.data.planes import PLANES, UNKNOWN
from gpubio.align.data.seed_tables import Seeding
from gpubio.align.method.indexing import build_table
from gpubio.align.options.writing import USUAL_SORT_MEMORY, OutputOptions
from gpubio.runtime.compute import host
from gpubio.runtime.compute.devices import Device
from gpubio.runtime.errors import byte_size, roughly
from gpubio.runtime.jobs import trials
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.limits import Estimate

# Reads and places a second, rounded down from the benchmarks. The CPU's rates are for one thread.
READ_RATES = {"cpu": 8e4, "gpu": 3e6}
PLACE_RATES = {"cpu": 1e7, "gpu": 5e8}
READS_IN_A_BATCH = {"cpu": 2**13, "gpu": 2**16}  # of up to 160 bases
MOST_GPU_THREADS = 16
LONG_RUN = 4_000_000  # reads
AMPLE_MEMORY = 24 * 2**30
QUICK_INDEX_SECONDS = 2  # such an index is built for the sake of an estimate
MOST_SPEED_UP = 20  # over READ_RATES, for the shortest reads on the smallest genome
# The work with which a trial starts, for each thread. On a GPU, the places are for the whole card.
TRIAL_READS = {"cpu": 2**8, "gpu": 2**15}
TRIAL_PLACES = {"cpu": 2**21, "gpu": 2**26}
# For each base: one thread's work, the shared work of sorting, and that of compressing at each level.
SERIAL_SORTING_SECONDS = 0.7e-9
SORTING_SECONDS = 3e-9
COMPRESSING_SECONDS = (2e-9, 4e-9, 5e-9, 8e-9, 35e-9, 45e-9, 70e-9, 100e-9, 270e-9, 620e-9)
SORTING_SECONDS_ON_CARD = 0.5e-9
LEVEL_ON_CARD = 1
CARD_RESERVE = 3 * 2**30
"""What a card must have free, besides records that wait, for the batches, parts and gzip pieces that are under way."""
LEAST_SORT_ON_CARD = 2**28


class ReadsSize(NamedTuple):
    """The size of the input, as judged from the start of each file."""

    total: int
    """The estimated number of reads, or 0 if it is unknown."""
    length: int
    """The length of the longest among the first reads. A few that are aligned in windows do not raise it further."""
    seconds_to_unpack: list[float]
    """How long each file takes to decompress."""


class Trial(NamedTuple):
    """Real work that can be timed, and where it runs."""

    run: Callable[[int], None]
    """Aligns and encodes this many reads, and throws the result away."""
    device: Device
    threads: int


def admit_index(job: Job, places: int, chosen: list[Seeding]) -> None:
    """Refuse an index that is too big or too slow to build.

    The tables end up in the host's memory. A GPU needs room only for the bases and one chunk of a table.
    """
    size = f"The seeds of {places:,} bases"
    seconds = _rough_indexing_seconds(job, places)
    tables = sum(seeding.expected_bytes(places) for seeding in chosen)
    planes = places * PLANES // 8
    on_host = Estimate(size, "this machine", tables + WORKING_BYTES["cpu"], host.available_memory(), seconds)
    if not on_host.fits and chosen[-1].is_short:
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
    if not job.allow_long and trials.could_be_long(seconds):
        timed = dataclasses.replace(on_host, seconds=timed_indexing_seconds(job, places, chosen))
        if timed.is_long:
            raise timed.too_long("Use more threads or a GPU.")


def _rough_indexing_seconds(job: Job, places: float) -> float:
    return places / _rate(PLACE_RATES, job.device, job.threads.count)


def is_quick_to_index(job: Job, places: float) -> bool:
    return _rough_indexing_seconds(job, places) < QUICK_INDEX_SECONDS


def timed_indexing_seconds(job: Job, places: int, chosen: list[Seeding]) -> float:
    """Time a trial on random bases, which take as long as real ones and need no file to be read."""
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
    """Estimate a run by formula. ``index_bytes`` have yet to go to the device; the CPU maps them from their files."""
    size = f"An index and {f'about {roughly(reads)}' if reads else 'a stream of'} reads"
    memory = WORKING_BYTES[device.kind] + (index_bytes if device.kind == "gpu" else 0)
    return Estimate(size, device.name, memory, device.free_memory(), reads / _rate(READ_RATES, device, threads))


def estimate_with_indexing(job: Job, places: int, chosen: list[Seeding], reads: int) -> Estimate:
    """Estimate a run that has to build its index first, so that its reads cannot be timed yet."""
    index_bytes = places * PLANES // 8 + sum(seeding.expected_bytes(places) for seeding in chosen)
    aligning = estimate(*job.capacity, reads, 0)
    seconds = aligning.seconds + timed_indexing_seconds(job, places, chosen)
    return dataclasses.replace(aligning, memory=aligning.memory + index_bytes, seconds=seconds)


def timed_estimate(job: Job, reads: ReadsSize, trial: Trial | None, options: OutputOptions) -> Estimate:
    """Estimate a run whose index is ready, from a trial on its first reads."""
    aligning = 0.0
    core_seconds = sum(reads.seconds_to_unpack)
    if trial and reads.total:
        with job.stage("timing the first reads"):
            first = TRIAL_READS[trial.device.kind] * trial.threads
            aligning = trials.extrapolated(job, trial.run, reads.total, first)
        aligning *= _rate(READ_RATES, trial.device, job.threads.count) / _rate(READ_RATES, *job.capacity)
        if not job.executor.has_cluster:
            core_seconds += aligning * trial.threads
    # Each file has one thread to unpack it, beside those that align.
    seconds = max(aligning, *reads.seconds_to_unpack, core_seconds / host.usable_cores())
    seconds += _seconds_of_sorting(reads.total * reads.length, options, job)
    return dataclasses.replace(estimate(*job.capacity, reads.total, 0), seconds=seconds)


def admit(job: Job, reads: int, index_bytes: int) -> None:
    """Refuse a run that does not fit, or that would be long at any pace. The reads have not been timed yet."""
    cost = estimate(*job.capacity, reads, index_bytes)
    if not cost.fits:
        raise cost.too_big("Build a sparse index (sparse=True, --sparse), or give device='cpu'.")
    if not job.allow_long and dataclasses.replace(cost, seconds=cost.seconds / MOST_SPEED_UP).is_long:
        refuse_if_long(cost)


def refuse_if_long(cost: Estimate) -> None:
    if cost.is_long:
        raise cost.too_long("Use more threads or a GPU, or fewer reads.")


def batch_size(device: Device, read_length: int) -> int:
    """Return an even number of reads, which take about the same memory whatever their length."""
    return 2 * max(1, READS_IN_A_BATCH[device.kind] * 80 // max(160, read_length))


def piece_size(job: Job, reads: ReadsSize) -> int:
    """Return the reads in a piece of work: one batch, or on a cluster one for each thread of its smallest worker.

    Threads wait for each other at every call to a GPU, so a long run has batches of twice the size if there is room.
    """
    if job.executor.has_cluster:
        threads = min(MOST_GPU_THREADS if kind == "gpu" else threads for kind, threads in job.executor.workers)
        return batch_size(Device("", ""), reads.length) * min(max(2, threads), MOST_GPU_THREADS)
    is_doubled = job.device.kind == "gpu" and reads.total >= LONG_RUN
    is_doubled = is_doubled and min(job.device.free_memory(), host.available_memory()) > AMPLE_MEMORY
    return batch_size(job.device, reads.length) * (1 + is_doubled)


def local_batch_size(job: Job, piece_size: int, read_length: int) -> int:
    """A checkpoint's pieces may have been sized for another machine, and are then cut up."""
    usual = batch_size(job.device, read_length)
    return piece_size if job.device.kind == "gpu" and piece_size == 2 * usual else usual


def pieces_ahead(job: Job, piece_size: int, read_length: int) -> int:
    """Return how many pieces to keep under way: enough that no thread waits while the oldest is being written."""
    at_once = batches_at_once(job)
    batches_in_a_piece = -(-piece_size // local_batch_size(job, piece_size, read_length))
    return max(1, (at_once + at_once // 4) // batches_in_a_piece)


def batches_at_once(job: Job) -> int:
    return min(job.threads.count, MOST_GPU_THREADS) if job.device.kind == "gpu" else job.threads.count


def inflating_threads(threads: int, aligns_elsewhere: bool) -> int:
    """Return the threads that inflate the reads. Sharing that work doubles it, so it pays only if it is the limit."""
    return threads // (2 if aligns_elsewhere else 8)


def gpu_for_inflating(job: Job) -> Device | None:
    """Return the job's GPU if it has room for that beside the index."""
    is_free = not job.executor.has_cluster and job.device.kind == "gpu" and job.device.free_memory() > CARD_RESERVE
    return job.device if is_free else None


def sort_memory_on_host(options: OutputOptions) -> int:
    return int(options.sort_memory or min(USUAL_SORT_MEMORY, host.available_memory() // 4))


def sort_memory_on_card(job: Job, options: OutputOptions) -> int:
    """Return the memory in which a GPU is to sort a BAM file, or 0 if the host is to do that.

    The pieces of a cluster or a checkpoint are on the host anyway.
    """
    is_on_host = job.executor.has_cluster or job.executor.has_checkpoint or job.device.kind != "gpu"
    if is_on_host or options.compression != LEVEL_ON_CARD:
        return 0
    room = (job.device.free_memory() - CARD_RESERVE) * 2 // 3
    return min(room, int(options.sort_memory or room)) if room >= LEAST_SORT_ON_CARD else 0


def _seconds_of_sorting(bases: int, options: OutputOptions, job: Job) -> float:
    """A trial does not reach this step, whose pace hardly depends on the reads."""
    if not options.sort:
        return 0.0
    if sort_memory_on_card(job, options):
        return bases * SORTING_SECONDS_ON_CARD
    per_base = SORTING_SECONDS + COMPRESSING_SECONDS[options.compression]
    return bases * (SERIAL_SORTING_SECONDS + per_base / min(job.threads.count, host.usable_cores()))


def _rate(rates: dict[str, float], device: Device, threads: int) -> float:
    return rates[device.kind] * (threads if device.kind == "cpu" else 1)
