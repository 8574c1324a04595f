"""Striping profiles for a warp, and launching the MSV, Viterbi, Forward and bias filters on pairs."""

import functools
import itertools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpubio.hmmsearch.data.profiles import TRANSITIONS, ProfileScores
from gpubio.hmmsearch.data.sequences import CODES, DeviceBatch, Pairs
from gpubio.runtime.compute.cuda_kernels import CudaFile, blocks_for
from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.jobs.job import Job

WARP = 32
THREADS = 128
MOST_BLOCKS = 2048
LONG_TARGET = 1500
REGISTER_COUNTS = np.array(
    [*range(1, 9), 10, 12, 14, 16, 20, 24, 32, 40, 48, 64, 80, 96, *(2**power for power in range(7, 13))]
)
"""The nodes that a thread holds, for each size class of profiles. A class is compiled when it is first needed."""


class Shape(NamedTuple):
    registers: int
    has_dpx: bool


KERNELS = CudaFile(Path(__file__).with_suffix(".cu"), [Shape(6, True), Shape(24, False), Shape(128, True)])


class PairFilters:
    def __init__(self, job: Job, scores: ProfileScores) -> None:
        self._job = job
        size_classes = np.searchsorted(REGISTER_COUNTS * WARP, scores.lengths).astype(np.uint8)
        self._size_classes = job.upload(size_classes)
        self._smallest_class = int(size_classes.min())
        widths = REGISTER_COUNTS[size_classes] * WARP
        offsets = np.cumsum(widths) - widths
        owners = np.repeat(np.arange(len(widths)), widths)
        columns = np.arange(len(owners)) - offsets[owners]
        nodes = columns % WARP * (widths[owners] // WARP) + columns // WARP
        rows = job.upload(np.where(nodes < scores.lengths[owners], scores.starts[owners] + nodes, scores.starts[-1]))
        height = CODES + TRANSITIONS
        firsts = job.upload(offsets[owners] * height + columns)
        strides = job.upload(widths[owners])
        destinations = firsts[:, None] + strides[:, None] * job.xp.arange(height)

        def striped(match_scores: np.ndarray, transitions: np.ndarray, dtype: type) -> DeviceArray:
            table = job.xp.empty(destinations.size, dtype)
            table[destinations] = job.xp.hstack([job.upload(match_scores), job.upload(transitions)])[rows].astype(dtype)
            return table

        self._msv_tables = striped(scores.msv_scores, scores.viterbi_transitions, np.int32)
        self._viterbi_tables = striped(scores.viterbi_scores, scores.viterbi_transitions, np.int32)
        self._forward_tables = striped(scores.forward_odds, scores.forward_transitions, np.float32)
        self._offsets = job.upload(offsets)
        self._entry_costs = job.upload(scores.entry_costs)
        self._compositions = job.upload(scores.compositions)
        self._first_nodes = job.upload(scores.starts)

    def msv(self, targets: DeviceBatch, pairs: Pairs) -> np.ndarray:
        return self._launch("msv", self._msv_tables, targets, pairs, self._entry_costs, targets.msv_costs)

    def viterbi(self, targets: DeviceBatch, pairs: Pairs) -> np.ndarray:
        return self._launch("viterbi", self._viterbi_tables, targets, pairs, targets.viterbi_costs)

    def forward(self, targets: DeviceBatch, pairs: Pairs) -> np.ndarray:
        return self._launch("forward", self._forward_tables, targets, pairs)

    def bias(self, targets: DeviceBatch, pairs: Pairs) -> np.ndarray:
        job = self._job
        nats = job.xp.empty(len(pairs.profiles), np.float32)
        shape = self._shape(
            self._smallest_class
        )  # the kernel is the same in every shape, and this one compiles soonest
        inputs = (self._compositions, self._first_nodes, targets.codes, targets.starts, *map(job.upload, pairs))
        KERNELS.launch("bias", shape, blocks_for(len(nats), THREADS), THREADS, *inputs, len(nats), nats)
        return job.download(nats)

    def _shape(self, size_class: int) -> Shape:
        return Shape(int(REGISTER_COUNTS[size_class]), self._job.device.capability >= (9, 0))

    def _launch(
        self, name: str, tables: DeviceArray, targets: DeviceBatch, pairs: Pairs, *costs: DeviceArray
    ) -> np.ndarray:
        """Launch a kernel for each size class. They run side by side, since each ends with a few warps still busy."""
        job = self._job
        xp = job.xp
        count = len(pairs.profiles)
        if not count:
            return np.empty(0, tables.dtype)
        profile_of_pair = job.upload(pairs.profiles)
        target_of_pair = job.upload(pairs.targets)
        # Long targets go first. Otherwise a profile's pairs stay together, and so its table stays in the cache.
        size_classes = self._size_classes[profile_of_pair]
        order = xp.argsort(2 * size_classes + (xp.diff(targets.starts) < LONG_TARGET)[target_of_pair])
        profile_of_pair = profile_of_pair[order]
        target_of_pair = target_of_pair[order]
        results = xp.empty(count, tables.dtype)
        taken = xp.zeros(len(REGISTER_COUNTS), np.int32)
        all_classes = xp.arange(len(REGISTER_COUNTS), dtype=np.uint8)
        ends = job.download(xp.searchsorted(size_classes[order], all_classes, "right")).tolist()
        streams = _streams(xp.cuda.runtime.getDevice())
        inputs = (tables, self._offsets, targets.codes, targets.starts)
        for size_class, (first, last) in reversed(list(enumerate(itertools.pairwise([0, *ends])))):
            if first < last:
                own = (profile_of_pair[first:last], target_of_pair[first:last], last - first, taken[size_class:])
                blocks = min(MOST_BLOCKS, blocks_for(last - first, THREADS // WARP))
                shape = self._shape(size_class)
                with streams[size_class]:
                    KERNELS.launch(name, shape, blocks, THREADS, *inputs, *own, *costs, results[first:last])
        for stream in streams:
            stream.synchronize()
        in_given_order = xp.empty_like(results)
        in_given_order[order] = results
        return job.download(in_given_order)


@functools.cache
def _streams(card: int) -> list[Any]:
    import cupy

    return [cupy.cuda.Stream() for _ in REGISTER_COUNTS]
