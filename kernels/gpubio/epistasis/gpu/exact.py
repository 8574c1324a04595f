"""Launching the exact scorer."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpubio.epistasis.data.layout import Contenders, Study
from gpubio.epistasis.gpu.planes import LAYOUTS
from gpubio.runtime.compute.cuda_kernels import CudaFile, blocks_for
from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.jobs.job import Job

SHARED_BYTES = 48 * 1024
OVERFLOW_BYTES = 2**28
BLOCK = 128
LARGEST_BLOCK = 256
BANK_ROUND = 16
THREADS_WANTED = 2**20
SHARES = 512  # as in exact.cu
MOST_COMPARED = 2**16  # by one block; the best of any part of the scores make a sound bar


class Shape(NamedTuple):
    step: int
    order: int
    addends: int
    counts_by_cell: bool


KERNELS = CudaFile(
    Path(__file__).with_suffix(".cu"),
    [
        Shape(LAYOUTS[order % 3].step, order, *kind)
        for order in range(1, 5)
        for kind in ((2, True), (2, False), (3, False))
    ],
)


def contend(
    job: Job, study: Study, planes: DeviceArray, order: int, pairs: DeviceArray, bars: np.ndarray, top: int
) -> Contenders:
    shape = _shape(study, order)
    raised = job.upload(bars)
    width = study.folds + 1
    scores = _evaluate(job, study, planes, shape, pairs, (raised, False, 0, False))
    if 0 < top < min(len(pairs), SHARES):
        KERNELS.launch("raise_last_bar", shape, 1, SHARES, scores, min(len(pairs), MOST_COMPARED), width, top, raised)
    found = job.xp.zeros(1, np.uint64)
    kept = job.xp.empty((len(pairs), width + 2), np.int64)
    arguments = (pairs, len(pairs), width, scores, raised, found, kept)
    KERNELS.launch("keep_contenders", shape, blocks_for(len(pairs), BLOCK), BLOCK, *arguments)
    rows = kept[: int(found.get()[0])].get()
    return Contenders(rows[:, 0], rows[:, 1], rows[:, 2:].view(np.float64))


def tally(job: Job, study: Study, planes: DeviceArray, order: int, pairs: DeviceArray) -> np.ndarray:
    shape = _shape(study, order)
    tallies = job.xp.empty((len(pairs), study.folds + 1, 2, 3, shape.addends))
    _evaluate(job, study, planes, shape, pairs, (0, True, tallies, False))
    return tallies.get()


def separations(job: Job, study: Study, planes: DeviceArray, order: int, pairs: DeviceArray) -> DeviceArray:
    return _evaluate(job, study, planes, _shape(study, order), pairs, (0, False, 0, True))


def _shape(study: Study, order: int) -> Shape:
    return Shape(study.step, order, study.seats.addends.shape[1], study.is_counted and study.most_levels[0] <= 4)


def _evaluate(
    job: Job, study: Study, planes: DeviceArray, shape: Shape, pairs: DeviceArray, outputs: tuple
) -> DeviceArray:
    """``outputs``: the kernel's last four arguments, with 0 for an array that it will not touch."""
    rows = max(4, math.prod(study.most_levels[: shape.order]) + 1)
    folds = study.folds
    # A few combinations would leave the card idle, so each then gets more threads.
    wanted = min(THREADS_WANTED // (len(pairs) * folds), rows - 1, LARGEST_BLOCK // folds)
    helpers = max(1, wanted * shape.counts_by_cell)
    bytes_per_thread = 8 * rows * shape.addends
    fitting = SHARED_BYTES // bytes_per_thread // BANK_ROUND * BANK_ROUND // folds
    per_block = min(max(1, BLOCK // (folds * helpers)), fitting or BLOCK)
    block_bytes = blocks_for(per_block * folds, BANK_ROUND) * BANK_ROUND * bytes_per_thread
    blocks = blocks_for(len(pairs), per_block)
    overflow = 0
    if not fitting:
        blocks = min(blocks, max(1, OVERFLOW_BYTES // block_bytes))
        overflow = job.xp.empty(blocks * block_bytes, np.uint8)
    scores = job.xp.empty((len(pairs), folds + 1))
    source = (planes, planes.shape[1], study.snps, study.words, folds, *study.columns, *study.seats, *study.rule)
    arguments = (*source, pairs, len(pairs), rows, overflow, scores, *outputs)
    KERNELS.launch(
        "evaluate", shape, blocks, (per_block * folds, helpers), *arguments, shared_bytes=block_bytes if fitting else 0
    )
    return scores
