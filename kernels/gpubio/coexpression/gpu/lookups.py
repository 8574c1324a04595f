"""Launches lookups.cu."""

from pathlib import Path

import numpy as np

from gpubio.coexpression.arrays import Groups
from gpubio.runtime.compute.cuda_kernels import CudaFile, blocks_for
from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.jobs.job import Job

KERNELS = CudaFile(Path(__file__).with_suffix(".cu"))
BLOCK = 128


def mean_overlap_within(job: Job, store: DeviceArray, groups: Groups) -> np.ndarray:
    means = job.xp.empty(len(groups.sizes))
    lists = map(job.upload, groups)
    KERNELS.launch("mean_overlap_within", store.dtype, len(means), BLOCK, store, len(store), *lists, means)
    return job.download(means)


def overlap_with_groups(job: Job, store: DeviceArray, groups: Groups) -> np.ndarray:
    sums = job.xp.empty((len(groups.sizes), len(store)))
    grid = (len(sums), blocks_for(len(store), BLOCK))
    KERNELS.launch("overlap_with_groups", store.dtype, grid, BLOCK, store, len(store), *map(job.upload, groups), sums)
    return job.download(sums)


def count_strong_pairs(job: Job, store: DeviceArray, genes: np.ndarray, upper: bool, least: float) -> int:
    return _scan(job, store, genes, upper, least, 0)[0]


def strong_pairs(
    job: Job, store: DeviceArray, genes: np.ndarray, upper: bool, least: float
) -> tuple[DeviceArray, DeviceArray]:
    rows, columns = _scan(job, store, genes, upper, least, count_strong_pairs(job, store, genes, upper, least))[1]
    return rows, columns


def _scan(
    job: Job, store: DeviceArray, genes: np.ndarray, upper: bool, least: float, room: int
) -> tuple[int, DeviceArray]:
    found = job.xp.zeros(1, np.uint64)
    pairs = job.xp.empty((2, room), np.int32)
    search = (job.upload(genes), len(genes), upper, float(least))
    KERNELS.launch("strong_pairs", store.dtype, len(genes), BLOCK, store, len(store), *search, found, pairs, room)
    return int(job.download(found)[0]), pairs
