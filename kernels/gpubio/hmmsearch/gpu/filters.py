"""The filters of one group of profiles on a GPU."""

import numpy as np

from gpubio.hmmsearch.data.profiles import ProfileScores
from gpubio.hmmsearch.data.sequences import DeviceBatch
from gpubio.hmmsearch.gpu import ssv
from gpubio.hmmsearch.gpu.pairs import PairFilters
from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.jobs.job import Job


class GpuFilters(PairFilters):
    def __init__(self, job: Job, scores: ProfileScores) -> None:
        super().__init__(job, scores)
        self._tiles = ssv.tiles_of(job, scores)
        self._profile_count = len(scores.lengths)

    def ssv(self, targets: DeviceBatch) -> DeviceArray:
        results = self._job.xp.empty((self._profile_count, len(targets.starts) - 1), np.uint8)
        for tiles in self._tiles:
            tiles.run(targets, results)
        return results
