"""Launches correlation.cu."""

from pathlib import Path

import numpy as np

from gpubio.coexpression.arrays import PEARSON, Profiles
from gpubio.runtime.cuda_kernels import CudaFile, blocks_for
from gpubio.runtime.devices import DeviceArray
from gpubio.runtime.job import Job

KERNELS = CudaFile(Path(__file__).with_suffix(".cu"))
BLOCK, WARPS_PER_BLOCK = 128, 4
MOST_BLOCKS = 1024
MOST_SCRATCH_BYTES = 128 * 2**20
VALUES_PER_LAUNCH = 10**10


def standardise(job: Job, profiles: Profiles) -> None:
    blocks, scratch = _scratch(job, profiles, len(profiles.values))
    KERNELS.launch("standardise", profiles.values.dtype, blocks, BLOCK, *profiles, *profiles.values.shape, scratch)


def correct_for_gaps(job: Job, r: DeviceArray, x: Profiles, y: Profiles, lower_only: bool) -> None:
    (rows, columns), samples = r.shape, x.values.shape[1]
    blocks, scratch = _scratch(job, x, rows * blocks_for(columns, 32))
    step = max(1, VALUES_PER_LAUNCH // (columns * samples))
    for first in range(0, rows, step):
        last = min(rows, first + step)
        sizes = (samples, columns, first, last, lower_only)
        KERNELS.launch("correct_for_gaps", r.dtype, blocks, BLOCK, r, *x[:5], *y, *sizes, scratch)
        job.device.synchronise()
        job.report((last / rows) ** 2 if lower_only else None)


def _scratch(job: Job, profiles: Profiles, tasks: int) -> tuple[int, DeviceArray]:
    """How many blocks to launch, and room for two sorted genes for each of their warps."""
    samples = profiles.values.shape[1]
    blocks = max(1, min(MOST_BLOCKS, blocks_for(tasks, WARPS_PER_BLOCK), MOST_SCRATCH_BYTES // (64 * samples)))
    return blocks, job.xp.empty(0 if profiles.method == PEARSON else blocks * WARPS_PER_BLOCK * 2 * samples, np.float64)
