"""How much memory and time a network will take."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gpubio.coexpression.backend import kernels
from gpubio.runtime.compute.devices import Device
from gpubio.runtime.jobs import trials
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.limits import Estimate

# The values, their scores, an imputed copy, the sorted order, and the sort's own buffers.
BYTES_PER_VALUE = 56
RESERVE_BYTES = {"cpu": 100e6, "gpu": 500e6}

FEWEST_TRIAL_GENES = 128
TRIAL_SECONDS = 0.2
# The power of the number of genes by which a stage's time grows, where that is not the square. The overlap's matrix
# product grows by the cube, and is timed apart.
GROWTH = {"standardise": 1, "shared neighbours": 2.5, "tree cut": 1.5, "trim and merge": 1, "hubs and traits": 1.5}
IMPUTING_STAGES = ("trim and merge", "hubs and traits")


@dataclass(frozen=True)
class Work:
    genes: int
    samples: int
    mode: str
    dtype: np.dtype
    gappy_share: float
    """Of the genes, those with a missing value."""
    rescores: bool
    """Whether a missing value has each of its gene's pairs scored anew, as in Spearman and bicor."""

    @classmethod
    def of(cls, values: np.ndarray, mode: str, correlation: str, dtype: np.dtype) -> "Work":
        gaps = np.isnan(values[:: max(1, len(values) // 200)]).any(axis=1)
        gappy_share = float(gaps.mean()) if mode == "weighted" else 0.0
        return cls(len(values), values.shape[1], mode, dtype, gappy_share, correlation != "pearson")


def rough_estimate(job: Job, work: Work) -> Estimate:
    """The memory, and a time that is good only for telling whether a trial is called for."""
    genes = work.genes
    samples = work.samples
    device = job.device
    rescored = work.rescores * (1 - (1 - work.gappy_share) ** 2)
    # Every step is put as the matrix-product operations that take as long.
    per_pair = samples + 4000 + (genes if work.mode == "weighted" else genes / 8) + rescored * samples * 500
    seconds = 0.1 + genes**2 * per_pair / device.matrix_rate(work.dtype, job.threads.count)
    memory = 2 * genes**2 * work.dtype.itemsize + BYTES_PER_VALUE * genes * samples + RESERVE_BYTES[device.kind]
    size = f"{genes:,} genes x {samples:,} samples"
    return Estimate(size, device.name, int(memory), device.free_memory(), seconds)


def timed_estimate(job: Job, work: Work, analyse: Callable[[Job, int], object]) -> Estimate:
    """From trials of ``analyse(job, count)``, which runs the whole analysis on that many of the genes."""

    def stages(count: int) -> dict[str, float]:
        with Job(job.device, job.threads.count, lambda _: job.report()) as trial:
            analyse(trial, count)
        return trial.seconds

    def quicker_of_two(first: dict[str, float], count: int) -> dict[str, float]:
        """Any trial may be the one that compiles or loads a kernel."""
        return {name: min(seconds, first[name]) for name, seconds in stages(count).items()}

    rough = rough_estimate(job, work)
    job.announce("timing a trial")
    count = fewest = min(FEWEST_TRIAL_GENES, work.genes)
    taken = overheads = quicker_of_two(stages(count), count)
    # Go on until the work outweighs what any analysis costs, however few its genes.
    enough = max(TRIAL_SECONDS, min(4 * sum(overheads.values()), 5 * TRIAL_SECONDS))
    most = work.genes if rough.fits else max(fewest, most_genes(job.device, rough.free_memory, work) // 2)
    while count < most and (count == fewest or sum(taken.values()) < enough):
        count = min(most, 2 * count)
        taken = stages(count)
        if count == most or sum(taken.values()) >= enough:
            taken = quicker_of_two(taken, count)

    seconds = sum(taken.values())
    if fewest < count < work.genes:
        # Imputing compares all pairs of a module's genes, which a GPU does too quickly to matter.
        imputing_counts = work.gappy_share > 0 and job.device.kind == "cpu"
        for name, own in taken.items():
            power = 2 if imputing_counts and name in IMPUTING_STAGES else GROWTH.get(name, 2)
            rate = max(0, own - overheads.get(name, 0)) / (count**power - fewest**power)
            seconds += rate * (work.genes**power - count**power)
    if work.mode == "weighted" and count < work.genes:
        seconds += _product_seconds(job, work, min(most, 2 * count)) * (1 - count / work.genes)
    return replace(rough, seconds=seconds)


def _product_seconds(job: Job, work: Work, rows: int) -> float:
    """Of the adjacency with itself, from a product of fewer rows and columns."""
    store = job.xp.empty((rows, rows), work.dtype)

    def multiply(columns: int) -> None:
        kernels(job).triangle_product(job, job.xp.ones((rows, columns), work.dtype), store, True)

    return trials.extrapolated(job, multiply, work.genes, first=256) * (work.genes / rows) ** 2


def most_genes(device: Device, free_memory: int, work: Work) -> int:
    """The largest network that fits, rounded down to two digits."""
    a = 2 * work.dtype.itemsize
    b = BYTES_PER_VALUE * work.samples
    room = max(0, free_memory - RESERVE_BYTES[device.kind])
    genes = int((math.sqrt(b * b + 4 * a * room) - b) / (2 * a))
    return genes - genes % 10 ** max(0, len(str(genes)) - 2)


def check_memory(job: Job, work: Work) -> None:
    if not (cost := rough_estimate(job, work)).fits:
        most = most_genes(job.device, cost.free_memory, work)
        raise cost.too_big(f"Up to {most:,} genes fit: pass keep={most} (--keep {most}) to use the most variable.")


def check_time(job: Job, work: Work, analyse: Callable[[Job, int], object]) -> None:
    if not trials.could_be_long(rough_estimate(job, work).seconds):
        return
    if (cost := timed_estimate(job, work, analyse)).is_long:
        raise cost.too_long("Half as many genes (keep=0.5) take a quarter to an eighth of the time.")
