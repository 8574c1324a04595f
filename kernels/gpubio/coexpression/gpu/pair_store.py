"""Launches pair_store.cu, and has cuBLAS compute symmetric products a triangle at a time."""

from pathlib import Path

import numpy as np

from gpubio.coexpression.data import Groups
from gpubio.runtime.compute.cuda_kernels import CudaFile, blocks_for
from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.jobs.job import Job

KERNELS = CudaFile(Path(__file__).with_suffix(".cu"))
BLOCK = 128
TILE = 32
TILE_BLOCK = (32, 8)
# The product is summed in slices, which lets Cancel act and keeps float32's rounding from piling up.
COLUMNS_PER_CALL = 4096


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


def triangle_product(job: Job, rows: DeviceArray, store: DeviceArray, upper: bool) -> None:
    from cupy_backends.cuda.libs import cublas

    # cuBLAS counts by columns: our rows are its columns, and our upper triangle is its lower one.
    syrk = cublas.ssyrk if rows.dtype == np.float32 else cublas.dsyrk
    triangle = cublas.CUBLAS_FILL_MODE_LOWER if upper else cublas.CUBLAS_FILL_MODE_UPPER
    handle = job.xp.cuda.device.get_cublas_handle()
    genes, columns = rows.shape
    one = np.ones(1, rows.dtype)
    zero = np.zeros(1, rows.dtype)
    for first in range(0, columns, COLUMNS_PER_CALL):
        width = min(COLUMNS_PER_CALL, columns - first)
        keep = one if first else zero
        source = (rows.data.ptr + first * rows.itemsize, columns)
        target = (store.data.ptr, genes)
        syrk(handle, triangle, cublas.CUBLAS_OP_T, genes, width, one.ctypes.data, *source, keep.ctypes.data, *target)
        job.device.synchronise()
        job.report((first + width) / columns)


def mirror_correlations(job: Job, store: DeviceArray) -> None:
    tiles = blocks_for(len(store), TILE)
    KERNELS.launch("mirror_correlations", store.dtype, (tiles, tiles), TILE_BLOCK, store, len(store))
