"""Launching the exact scorer."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpubio.epistasis.arrays import Contenders, Study
from gpubio.epistasis.gpu.planes import LAYOUTS
from gpubio.runtime.cuda_kernels import CudaFile, blocks_for
from gpubio.runtime.devices import DeviceArray
from gpubio.runtime.job import Job

SHARED_BYTES = 48 * 1024
OVERFLOW_BYTES = 2**28
BLOCK = 128


class Shape(NamedTuple):
    step: int
    order: int
    addends: int


KERNELS = CudaFile(
    Path(__file__).with_suffix(".cu"),
    [Shape(LAYOUTS[order % 3].step, order, addends) for order in range(1, 5) for addends in (2, 3)],
)


def contend(
    job: Job, study: Study, planes: DeviceArray, order: int, pairs: DeviceArray, bars: np.ndarray
) -> Contenders:
    shape, raised, width = _shape(study, order), job.upload(bars), study.folds + 1
    scores = _evaluate(job, study, planes, shape, pairs, (raised, False, 0))
    found, kept = job.xp.zeros(1, np.uint64), job.xp.empty((len(pairs), width + 2), np.int64)
    arguments = (pairs, len(pairs), width, scores, raised, found, kept)
    KERNELS.launch("keep_contenders", shape, blocks_for(len(pairs), BLOCK), BLOCK, *arguments)
    rows = kept[: int(found.get()[0])].get()
    return Contenders(rows[:, 0], rows[:, 1], rows[:, 2:].view(np.float64))


def tally(job: Job, study: Study, planes: DeviceArray, order: int, pairs: DeviceArray) -> np.ndarray:
    shape = _shape(study, order)
    tallies = job.xp.empty((len(pairs), study.folds + 1, 2, 3, shape.addends))
    _evaluate(job, study, planes, shape, pairs, (0, True, tallies))
    return tallies.get()


def _shape(study: Study, order: int) -> Shape:
    return Shape(study.step, order, study.seats.addends.shape[1])


def _evaluate(
    job: Job, study: Study, planes: DeviceArray, shape: Shape, pairs: DeviceArray, outputs: tuple
) -> DeviceArray:
    """``outputs``: the kernel's last three arguments, with 0 for an array that it will not touch."""
    rows, folds = max(4, math.prod(study.most_levels[: shape.order]) + 1), study.folds
    bytes_each = 8 * rows * shape.addends * folds
    in_shared = min(SHARED_BYTES // bytes_each, max(1, BLOCK // folds))
    per_block = in_shared or max(1, min(BLOCK // folds, OVERFLOW_BYTES // bytes_each))
    blocks, overflow = blocks_for(len(pairs), per_block), 0
    if not in_shared:
        blocks = min(blocks, max(1, OVERFLOW_BYTES // (per_block * bytes_each)))
        overflow = job.xp.empty(blocks * per_block * bytes_each, np.uint8)
    scores = job.xp.empty((len(pairs), folds + 1))
    source = (planes, planes.shape[1], study.snps, study.words, folds, *study.columns, *study.seats, *study.rule)
    arguments = (*source, pairs, len(pairs), rows, overflow, scores, *outputs)
    KERNELS.launch("evaluate", shape, blocks, per_block * folds, *arguments, shared_bytes=in_shared * bytes_each)
    return scores
