"""All the filters of a group of profiles, on a GPU."""

import numpy as np

from gpubio.hmmsearch.backend import Pairs
from gpubio.hmmsearch.gpu import ssv
from gpubio.hmmsearch.gpu.bias import Bias
from gpubio.hmmsearch.gpu.pairs import Striped
from gpubio.hmmsearch.method.scores import Scores, Targets
from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.jobs.job import Job


class GpuFilters(Striped):
    def __init__(self, job: Job, scores: Scores) -> None:
        super().__init__(job, scores)
        self._tiles = ssv.tiles_of(job, scores)
        self._bias = Bias(job, scores)
        self._profiles = len(scores.lengths)

    def ssv(self, targets: Targets) -> DeviceArray:
        gains = self._job.xp.empty((self._profiles, len(targets.starts) - 1), np.uint8)
        for tiles in self._tiles:
            tiles.run(targets, gains)
        return gains

    def bias(self, targets: Targets, pairs: Pairs) -> np.ndarray:
        return self._bias.run(targets, pairs)
