"""Spreading the filters over threads."""

import functools
from collections.abc import Callable

import numpy as np

from gpubio.hmmsearch.backend import Pairs
from gpubio.hmmsearch.cpu import pairs as kernels
from gpubio.hmmsearch.cpu import ssv
from gpubio.hmmsearch.method.scores import Scores, Targets
from gpubio.runtime.compute import denormals
from gpubio.runtime.compute.simd import aligned_zeros
from gpubio.runtime.jobs.job import Job

RESIDUES_PER_RANGE = 2**15  # a tile is loaded into the first-level cache once for these
CELLS_PER_RANGE = 2**22
RANGES_PER_THREAD = 16


class CpuFilters:
    def __init__(self, job: Job, scores: Scores) -> None:
        self._threads = job.threads
        self._scores = scores
        self._strip = ssv.Strip.of(scores)

    def ssv(self, targets: Targets) -> np.ndarray:
        gains = np.zeros((len(self._scores.lengths), len(targets.starts) - 1), np.uint8)
        parts = targets.starts[-1] // RESIDUES_PER_RANGE
        run = functools.partial(ssv.best_stretches, self._strip, targets.codes, targets.starts)
        self._share(lambda first, last: run(first, last, gains), targets.starts, parts)
        return gains

    def msv(self, targets: Targets, pairs: Pairs) -> np.ndarray:
        return self._each_pair(kernels.msv, targets, pairs, np.int16, np.int32)

    def viterbi(self, targets: Targets, pairs: Pairs) -> np.ndarray:
        return self._each_pair(kernels.viterbi, targets, pairs, np.int16, np.int32)

    def bias(self, targets: Targets, pairs: Pairs) -> np.ndarray:
        return self._each_pair(kernels.bias, targets, pairs, np.float32, np.float32)

    def forward(self, targets: Targets, pairs: Pairs) -> np.ndarray:
        return self._each_pair(kernels.forward, targets, pairs, np.float32, np.float32)

    def _each_pair(
        self, kernel: Callable[..., None], targets: Targets, pairs: Pairs, cell: type, result: type
    ) -> np.ndarray:
        nodes = self._scores.lengths[pairs.profiles]
        found: np.ndarray = np.empty(len(nodes), result)

        def run(first: int, last: int) -> None:
            work = aligned_zeros(kernels.working_items(nodes[first:last].max()), dtype=cell)
            with denormals.flushed():
                kernel(self._scores, targets, Pairs(*(part[first:last] for part in pairs)), work, found[first:last])

        cells = np.append(0, np.cumsum(nodes * np.diff(targets.starts)[pairs.targets]))
        self._share(run, cells, min(cells[-1] // CELLS_PER_RANGE, RANGES_PER_THREAD * self._threads.count))
        return found

    def _share(self, work: Callable[[int, int], None], costs: np.ndarray, parts: int) -> None:
        """In about ``parts`` ranges of equal cost; ``costs`` is cumulative, from 0."""
        ends = np.unique([*np.searchsorted(costs, np.linspace(0, costs[-1], parts + 2)), len(costs) - 1]).tolist()
        self._threads.for_ranges(lambda part, _: work(ends[part], ends[part + 1]), len(ends) - 1, 1)
