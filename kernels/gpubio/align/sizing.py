"""What an index and a run will cost."""

from collections.abc import Sequence

import pandas as pd

from gpubio.align.planes import PLANES
from gpubio.align.tables import Seeding
from gpubio.runtime import checks, host
from gpubio.runtime.devices import Device
from gpubio.runtime.job import Job
from gpubio.runtime.limits import Estimate, byte_size, roughly

MOST_PLACES_FOR_SHORT_SEEDS = 2**28
# A second, rounded down from the benchmarks; for the CPU, on one thread.
READ_RATES, PLACE_RATES = {"cpu": 8e4, "gpu": 2e6}, {"cpu": 1e7, "gpu": 5e8}
READS_IN_A_BATCH = {"cpu": 2**13, "gpu": 2**16}  # of up to 160 bases
MOST_GPU_THREADS = 16
WORKING_BYTES = {"cpu": 2**28, "gpu": 2**30}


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
    size, seconds = f"The seeds of {places:,} bases", places / _rate(PLACE_RATES, job.device, job.threads.count)
    tables, planes = sum(seeding.expected_bytes(places) for seeding in chosen), places * PLANES // 8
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
    if on_host.is_long and not allow_long:
        raise on_host.too_long("Use more threads or a GPU.")


def estimate(device: Device, threads: int, reads: int, index_bytes: int) -> Estimate:
    """``index_bytes`` are those that are yet to go to the device. The CPU maps them from their files."""
    size = f"An index and {f'about {roughly(reads)}' if reads else 'a stream of'} reads"
    memory = WORKING_BYTES[device.kind] + (index_bytes if device.kind == "gpu" else 0)
    return Estimate(size, device.name, memory, device.free_memory(), reads / _rate(READ_RATES, device, threads))


def admit(device: Device, threads: int, reads: int, index_bytes: int, allow_long: bool) -> None:
    cost = estimate(device, threads, reads, index_bytes)
    if not cost.fits:
        raise cost.too_big("Build a sparse index (sparse=True, --sparse), or give device='cpu'.")
    if cost.is_long and not allow_long:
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


def _rate(rates: dict[str, float], device: Device, threads: int) -> float:
    return rates[device.kind] * (threads if device.kind == "cpu" else 1)
