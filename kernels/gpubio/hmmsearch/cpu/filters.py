"""The filters of one group of profiles on the CPU, with their work shared among threads."""

from collections.abc import Callable

import numpy as np

from gpubio.hmmsearch.cpu import pairs as kernels
from gpubio.hmmsearch.cpu import ssv
from gpubio.hmmsearch.data.profiles import ProfileScores
from gpubio.hmmsearch.data.sequences import DeviceBatch, Pairs
from gpubio.runtime.compute import denormals
from gpubio.runtime.compute.simd import aligned_zeros
from gpubio.runtime.jobs.job import Job

RESIDUES_PER_RANGE = 2**15  # a tile is loaded into the first-level cache once for this many
CELLS_PER_RANGE = 2**22
RANGES_PER_THREAD = 16


class CpuFilters:
    def __init__(self, job: Job, scores: ProfileScores) -> None:
        self._threads = job.threads
        self._scores = scores
        self._tiles = ssv.tiles_of(scores)

    def ssv(self, targets: DeviceBatch) -> np.ndarray:
        results = np.zeros((len(self._scores.lengths), len(targets.starts) - 1), np.uint8)

        def run(first: int, last: int) -> None:
            ssv.best_segments(self._tiles, targets.codes, targets.starts, first, last, results)

        self._in_equal_ranges(run, targets.starts, targets.starts[-1] // RESIDUES_PER_RANGE)
        return results

    def msv(self, targets: DeviceBatch, pairs: Pairs) -> np.ndarray:
        return self._each_pair(kernels.msv, targets, pairs, np.int16, np.int32)

    def viterbi(self, targets: DeviceBatch, pairs: Pairs) -> np.ndarray:
        return self._each_pair(kernels.viterbi, targets, pairs, np.int16, np.int32)

    def bias(self, targets: DeviceBatch, pairs: Pairs) -> np.ndarray:
        return self._each_pair(kernels.bias, targets, pairs, np.float32, np.float32)

    def forward(self, targets: DeviceBatch, pairs: Pairs) -> np.ndarray:
        return self._each_pair(kernels.forward, targets, pairs, np.float32, np.float32)

    def _each_pair(
        self, kernel: Callable[..., None], targets: DeviceBatch, pairs: Pairs, cell_type: type, result_type: type
    ) -> np.ndarray:
        nodes = self._scores.lengths[pairs.profiles]
        results: np.ndarray = np.empty(len(nodes), result_type)

        def run(first: int, last: int) -> None:
            work = aligned_zeros(kernels.work_size(nodes[first:last].max()), dtype=cell_type)
            own = Pairs(pairs.profiles[first:last], pairs.targets[first:last])
            with denormals.flushed():
                kernel(self._scores, targets, own, work, results[first:last])

        cells = np.append(0, np.cumsum(nodes * np.diff(targets.starts)[pairs.targets]))
        self._in_equal_ranges(run, cells, min(cells[-1] // CELLS_PER_RANGE, RANGES_PER_THREAD * self._threads.count))
        return results

    def _in_equal_ranges(self, work: Callable[[int, int], None], costs: np.ndarray, count: int) -> None:
        """Run ``work`` on about ``count`` ranges of equal cost. ``costs`` is cumulative, and starts at 0."""
        ends = np.unique([*np.searchsorted(costs, np.linspace(0, costs[-1], count + 2)), len(costs) - 1]).tolist()
        self._threads.for_ranges(lambda part, _: work(ends[part], ends[part + 1]), len(ends) - 1, 1)
