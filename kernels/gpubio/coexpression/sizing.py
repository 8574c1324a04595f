"""Estimating the memory and time that a network takes, and refusing one that is too big or too long."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gpubio.coexpression.backend import kernels
from gpubio.coexpression.data import Dataset
from gpubio.coexpression.method.correlation import correlate_dataset
from gpubio.coexpression.method.module_tables import find_modules
from gpubio.coexpression.method.overlap import cluster_genes
from gpubio.coexpression.method.statistics import evenly_spaced
from gpubio.coexpression.options import CutOptions, NetworkOptions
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
class JobSize:
    """What the cost of a network depends on."""

    genes: int
    samples: int
    mode: str
    dtype: np.dtype
    incomplete_share: float
    """The share of genes that have a missing value."""
    rescores: bool
    """Whether every pair with such a gene is scored again from the start, as for Spearman and bicor."""

    @classmethod
    def of(cls, dataset: Dataset) -> "JobSize":
        options = dataset.options
        genes, samples = dataset.values.shape
        is_incomplete = np.isnan(dataset.values[:: max(1, genes // 200)]).any(axis=1)
        share = float(is_incomplete.mean()) if options.mode == "weighted" else 0.0
        return cls(genes, samples, options.mode, np.dtype(options.precision), share, options.correlation != "pearson")

    def __str__(self) -> str:
        return f"{self.genes:,} genes x {self.samples:,} samples"


def check_memory(job: Job, dataset: Dataset) -> None:
    """Refuse a network that does not fit on the device, and say how many genes would."""
    size = JobSize.of(dataset)
    if not (cost := rough_estimate(job, size)).fits:
        most = most_genes(job.device, cost.free_memory, size)
        raise cost.too_big(f"Up to {most:,} genes fit: pass keep={most} (--keep {most}) to use the most variable.")


def check_time(job: Job, dataset: Dataset, network: NetworkOptions, cut: CutOptions) -> None:
    """Refuse a network that would take too long. Only one that might is timed."""
    if not trials.could_be_long(rough_estimate(job, JobSize.of(dataset)).seconds):
        return
    if (cost := estimate(job, dataset, network, cut)).is_long:
        raise cost.too_long("Half as many genes (keep=0.5) take a quarter to an eighth of the time.")


def estimate(job: Job, dataset: Dataset, network: NetworkOptions, cut: CutOptions) -> Estimate:
    """Estimate the cost from timed trials on some of the genes."""
    return timed_estimate(job, JobSize.of(dataset), functools.partial(_analyse_subset, dataset, network, cut))


def _analyse_subset(dataset: Dataset, network: NetworkOptions, cut: CutOptions, job: Job, count: int) -> None:
    """Run the whole analysis on ``count`` evenly spaced genes."""
    chosen = evenly_spaced(len(dataset.values), count)
    genes = dataset.genes.iloc[dataset.rows[chosen]].reset_index(drop=True)
    subset = replace(dataset, genes=genes, values=dataset.values[chosen])
    matrices = correlate_dataset(job, subset)
    adjacency, tree = cluster_genes(job, subset, matrices.store, network)
    find_modules(job, subset, matrices, adjacency, tree, cut)


def rough_estimate(job: Job, size: JobSize) -> Estimate:
    """Estimate the cost by a formula. Its time is good only for telling whether a trial is called for."""
    genes = size.genes
    samples = size.samples
    device = job.device
    rescored = size.rescores * (1 - (1 - size.incomplete_share) ** 2)
    # Every step is put as the matrix-product operations that take as long.
    per_pair = samples + 4000 + (genes if size.mode == "weighted" else genes / 8) + rescored * samples * 500
    seconds = 0.1 + genes**2 * per_pair / device.matrix_rate(size.dtype, job.threads.count)
    memory = 2 * genes**2 * size.dtype.itemsize + BYTES_PER_VALUE * genes * samples + RESERVE_BYTES[device.kind]
    return Estimate(str(size), device.name, int(memory), device.free_memory(), seconds)


def timed_estimate(job: Job, size: JobSize, analyse: Callable[[Job, int], object]) -> Estimate:
    """Extrapolate from trials of ``analyse(job, count)``, which runs the whole analysis on that many of the genes."""

    def stages(count: int) -> dict[str, float]:
        with Job(job.device, job.threads.count, lambda _: job.report()) as trial:
            analyse(trial, count)
        return trial.seconds

    def quicker_of_two(first: dict[str, float], count: int) -> dict[str, float]:
        """Repeat a trial and keep each stage's shorter time, since either trial may have compiled a kernel."""
        return {name: min(seconds, first[name]) for name, seconds in stages(count).items()}

    rough = rough_estimate(job, size)
    job.announce("timing a trial")
    fewest = min(FEWEST_TRIAL_GENES, size.genes)
    overheads = quicker_of_two(stages(fewest), fewest)
    # Go on until the work outweighs what any analysis costs, however few its genes.
    enough = max(TRIAL_SECONDS, min(4 * sum(overheads.values()), 5 * TRIAL_SECONDS))
    most = size.genes if rough.fits else max(fewest, most_genes(job.device, rough.free_memory, size) // 2)
    count = fewest
    taken = overheads
    while count < most and (count == fewest or sum(taken.values()) < enough):
        count = min(most, 2 * count)
        taken = stages(count)
        if count == most or sum(taken.values()) >= enough:
            taken = quicker_of_two(taken, count)

    seconds = sum(taken.values())
    if fewest < count < size.genes:
        # Imputing compares all pairs of a module's genes, which a GPU does too quickly to matter.
        imputing_counts = size.incomplete_share > 0 and job.device.kind == "cpu"
        for name, own in taken.items():
            power = 2 if imputing_counts and name in IMPUTING_STAGES else GROWTH.get(name, 2)
            rate = max(0, own - overheads.get(name, 0)) / (count**power - fewest**power)
            seconds += rate * (size.genes**power - count**power)
    if size.mode == "weighted" and count < size.genes:
        seconds += _product_seconds(job, size, min(most, 2 * count)) * (1 - count / size.genes)
    return replace(rough, seconds=seconds)


def _product_seconds(job: Job, size: JobSize, rows: int) -> float:
    """Estimate the time to multiply the adjacency matrix by itself, from a product of fewer rows and columns."""
    store = job.xp.empty((rows, rows), size.dtype)

    def multiply(columns: int) -> None:
        kernels(job).triangle_product(job, job.xp.ones((rows, columns), size.dtype), store, True)

    return trials.extrapolated(job, multiply, size.genes, first=256) * (size.genes / rows) ** 2


def most_genes(device: Device, free_memory: int, size: JobSize) -> int:
    """Return the number of genes in the largest network that fits, rounded down to two digits."""
    a = 2 * size.dtype.itemsize
    b = BYTES_PER_VALUE * size.samples
    room = max(0, free_memory - RESERVE_BYTES[device.kind])
    genes = int((math.sqrt(b * b + 4 * a * room) - b) / (2 * a))
    return genes - genes % 10 ** max(0, len(str(genes)) - 2)
