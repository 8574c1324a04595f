"""Launches adjacency.cu."""

from pathlib import Path

import numpy as np

from gpubio.coexpression.data import CANDIDATE_POWERS, AdjacencyRule, Groups
from gpubio.coexpression.gpu.pair_store import TILE, TILE_BLOCK
from gpubio.runtime.compute.cuda_kernels import CudaFile, blocks_for
from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.jobs.job import Job

KERNELS = CudaFile(Path(__file__).with_suffix(".cu"))
BLOCK = 256


def power_connectivities(job: Job, store: DeviceArray, kind: int) -> np.ndarray:
    k = job.xp.empty((len(store), len(CANDIDATE_POWERS)))
    KERNELS.launch("power_connectivities", store.dtype, len(store), BLOCK, store, len(store), kind, k)
    return job.download(k)


def adjacency(job: Job, store: DeviceArray, rule: AdjacencyRule, signed: bool, out: DeviceArray) -> np.ndarray:
    k = job.xp.empty(len(store))
    KERNELS.launch("adjacency", store.dtype, len(store), BLOCK, store, len(store), *rule, signed, out, k)
    return job.download(k)


def finish_overlap(job: Job, store: DeviceArray, work: DeviceArray, k: np.ndarray, by_mean: bool) -> None:
    tiles = blocks_for(len(store), TILE)
    k = job.upload(k.astype(store.dtype))
    KERNELS.launch("finish_overlap", store.dtype, (tiles, tiles), TILE_BLOCK, store, work, len(store), k, by_mean)


def connectivity_within(job: Job, store: DeviceArray, groups: Groups, rule: AdjacencyRule) -> np.ndarray:
    k = job.xp.empty(len(groups.members))
    group_of = np.repeat(np.arange(len(groups.sizes)), groups.sizes)
    lists = map(job.upload, (*groups, group_of))
    KERNELS.launch("connectivity_within", store.dtype, len(k), BLOCK, store, len(store), *lists, *rule, k)
    return job.download(k)
