"""Launches eigengenes.cu."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from gpubio.coexpression.data import Groups
from gpubio.runtime.compute.cuda_kernels import CudaFile, blocks_for
from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.jobs.job import Job

KERNELS = CudaFile(Path(__file__).with_suffix(".cu"))
BLOCK = 256
WARP = 32


def gram_multiplier(job: Job, unit: DeviceArray, groups: Groups) -> Callable[[np.ndarray], np.ndarray]:
    count = len(groups.sizes)
    samples = unit.shape[1]
    members, starts = map(job.upload, groups)
    group_of = job.upload(np.repeat(np.arange(count), groups.sizes))
    along = job.xp.empty(len(members))
    products = job.xp.empty((count, samples + 1))

    def multiply(vectors: np.ndarray) -> np.ndarray:
        blocks = blocks_for(len(members) * WARP, BLOCK)
        rows = (unit, samples, members)
        KERNELS.launch("project", unit.dtype, blocks, BLOCK, *rows, len(members), group_of, job.upload(vectors), along)
        grid = (count, blocks_for(samples + 1, WARP))
        KERNELS.launch("combine", unit.dtype, grid, (WARP, WARP), *rows, starts, along, products)
        return job.download(products)

    return multiply
