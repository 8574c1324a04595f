"""Striping profiles for a warp, and launching MSV, Viterbi and Forward on pairs."""

import functools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpubio.hmmsearch.backend import Pairs
from gpubio.hmmsearch.method.scores import Scores, Targets
from gpubio.runtime.compute.cuda_kernels import CudaFile, blocks_for
from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.jobs.job import Job

WARP = 32
THREADS = 128
MOST_BLOCKS = 2048
# The numbers of registers for which kernels are compiled, each when a profile first needs it.
LADDER = np.array([*range(1, 9), 10, 12, 14, 16, 20, 24, 32, 40, 48, 64, 80, 96, *(2**power for power in range(7, 13))])
LONG_TARGET = 1500


class Shape(NamedTuple):
    registers: int
    has_dpx: bool


KERNELS = CudaFile(Path(__file__).with_suffix(".cu"), [Shape(6, True), Shape(24, False), Shape(128, True)])


class Striped:
    def __init__(self, job: Job, scores: Scores) -> None:
        rungs = np.searchsorted(LADDER * WARP, scores.lengths).astype(np.uint8)
        self._job = job
        self._rungs = job.upload(rungs)
        widths = LADDER[rungs] * WARP
        offsets = np.cumsum(widths) - widths
        owners = np.repeat(np.arange(len(widths)), widths)
        places = np.arange(len(owners)) - offsets[owners]
        nodes = places % WARP * (widths[owners] // WARP) + places // WARP
        rows = job.upload(np.where(nodes < scores.lengths[owners], scores.starts[owners] + nodes, scores.starts[-1]))
        height = scores.matches.shape[1] + scores.moves.shape[1]
        firsts = job.upload(offsets[owners] * height + places)
        strides = job.upload(widths[owners])
        spots = firsts[:, None] + strides[:, None] * job.xp.arange(height)

        def striped(by_code: np.ndarray, by_move: np.ndarray, dtype: type) -> DeviceArray:
            table = job.xp.empty(spots.size, dtype)
            table[spots] = job.xp.hstack([job.upload(by_code), job.upload(by_move)])[rows].astype(dtype)
            return table

        self._gains, self._matches = (
            striped(table, scores.moves, np.int32) for table in (scores.gains, scores.matches)
        )
        self._odds = striped(scores.odds, scores.chances, np.float32)
        self._offsets = job.upload(offsets)
        self._entry_costs = job.upload(scores.entry_costs)

    def msv(self, targets: Targets, pairs: Pairs) -> np.ndarray:
        return self._launch("msv", self._gains, targets, pairs, self._entry_costs, targets.msv_costs)

    def viterbi(self, targets: Targets, pairs: Pairs) -> np.ndarray:
        return self._launch("viterbi", self._matches, targets, pairs, targets.viterbi_costs)

    def forward(self, targets: Targets, pairs: Pairs) -> np.ndarray:
        return self._launch("forward", self._odds, targets, pairs)

    def _launch(self, name: str, tables: DeviceArray, targets: Targets, pairs: Pairs, *more: DeviceArray) -> np.ndarray:
        """One launch for each size of profile, side by side, since each ends with a few warps on long targets."""
        job = self._job
        xp = self._job.xp
        count = len(pairs.profiles)
        if not count:
            return np.empty(0, tables.dtype)
        profiles, chosen = map(job.upload, pairs)
        # Long targets go first. Otherwise a profile's pairs stay together, and so its table stays in the cache.
        rungs = self._rungs[profiles]
        order = xp.argsort(2 * rungs + (xp.diff(targets.starts) < LONG_TARGET)[chosen])
        profiles = profiles[order]
        chosen = chosen[order]
        results = xp.empty(count, tables.dtype)
        taken = xp.zeros(len(LADDER), np.int32)
        ends = job.download(xp.searchsorted(rungs[order], xp.arange(len(LADDER), dtype=np.uint8), "right")).tolist()
        streams = _streams(xp.cuda.runtime.getDevice())
        for rung, (first, last) in reversed(list(enumerate(zip([0, *ends], ends, strict=False)))):
            if first < last:
                shape = Shape(int(LADDER[rung]), job.device.capability >= (9, 0))
                work = (
                    profiles[first:last],
                    chosen[first:last],
                    last - first,
                    taken[rung:],
                    *more,
                    results[first:last],
                )
                with streams[rung]:
                    blocks = min(MOST_BLOCKS, blocks_for(last - first, THREADS // WARP))
                    KERNELS.launch(name, shape, blocks, THREADS, tables, self._offsets, *targets[:2], *work)
        for stream in streams:
            stream.synchronize()
        found = xp.empty_like(results)
        found[order] = results
        return job.download(found)


@functools.cache
def _streams(card: int) -> list[Any]:
    import cupy

    return [cupy.cuda.Stream() for _ in LADDER]
