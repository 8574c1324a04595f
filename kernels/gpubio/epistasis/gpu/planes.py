"""Turning packed genotypes into bit planes, and shuffling them. layout.cuh describes the planes."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpubio.epistasis.data.layout import WORD, StudyArrays, has_bit_matrices
from gpubio.runtime.compute.cuda_kernels import CudaFile, blocks_for
from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.jobs.job import Job

PORTABLE_STEP = 1
TENSOR_STEPS = (4, 8)
TILE = 16
BLOCK = 128


class Layout(NamedTuple):
    step: int


LAYOUTS = [Layout(step) for step in (PORTABLE_STEP, *TENSOR_STEPS)]
KERNELS = CudaFile(Path(__file__).with_suffix(".cu"), LAYOUTS)


def words_per_step(job: Job, sizes: np.ndarray) -> int:
    if not has_bit_matrices(job.device):
        return PORTABLE_STEP
    return TENSOR_STEPS[int(sizes.max() > TENSOR_STEPS[0] * WORD)]


def padded_count(snps: int) -> int:
    """Round a number of SNPs up to whole tiles, and to whole warps for kernels that give each SNP a thread."""
    return blocks_for(snps, 2 * TILE) * 2 * TILE


def bit_planes(job: Job, study: StudyArrays, packed: DeviceArray, sample_orders: np.ndarray) -> DeviceArray:
    replicates = max(len(packed), len(sample_orders))
    columns = packed.shape[2]
    planes = job.xp.zeros((replicates, padded_count(columns) * study.words * 2), np.uint32)
    table = (packed, packed[0].size if len(packed) > 1 else 0, columns)
    orders = (job.upload(sample_orders), sample_orders.shape[1] if len(sample_orders) > 1 else 0, study.words)
    grid = (blocks_for(columns, BLOCK), min(study.words, 2**15), replicates)
    KERNELS.launch("make_planes", Layout(study.step), grid, BLOCK, *table, *orders, planes, planes.shape[1])
    return planes


def shuffle_within(job: Job, packed: DeviceArray, groups: list[np.ndarray], keys: np.ndarray) -> DeviceArray:
    shuffled = job.xp.empty((len(keys), *packed.shape), np.uint8)
    shuffled[:] = packed
    members = np.concatenate(groups, dtype=np.int32)
    ends = np.cumsum([len(group) for group in groups], dtype=np.int32)
    arguments = (shuffled, *packed.shape, len(keys), job.upload(members), job.upload(ends), len(ends), job.upload(keys))
    KERNELS.launch("shuffle", LAYOUTS[0], blocks_for(keys.size, BLOCK), BLOCK, *arguments)
    return shuffled
