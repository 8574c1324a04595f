"""The filter kernels that ``cpu`` and ``gpu`` both offer. The integer filters give the same scores on both."""

from typing import Protocol

import numpy as np

from gpubio.hmmsearch.data.profiles import ProfileScores
from gpubio.hmmsearch.data.sequences import DeviceBatch, Pairs
from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.jobs.job import Job


class Filters(Protocol):
    """The kernels for one group of profiles."""

    def ssv(self, targets: DeviceBatch) -> DeviceArray:
        """Return the score of the best ungapped segment, as uint8 profiles x targets, exact below SSV_EXACT_BELOW."""

    def msv(self, targets: DeviceBatch, pairs: Pairs) -> np.ndarray:
        """Return each pair's highest MSV cell. If any cell overflows, return one that does."""

    def viterbi(self, targets: DeviceBatch, pairs: Pairs) -> np.ndarray:
        """Return each pair's highest Viterbi match cell. If any cell overflows, return one that does."""

    def bias(self, targets: DeviceBatch, pairs: Pairs) -> np.ndarray:
        """Return the nats that each target gains by having regions of the profile's mean composition."""

    def forward(self, targets: DeviceBatch, pairs: Pairs) -> np.ndarray:
        """Return each pair's Forward score, in nats."""


def filters_for(job: Job, scores: ProfileScores) -> Filters:
    """Lay the scores out for the job's device."""
    if job.device.kind == "gpu":
        from gpubio.hmmsearch.gpu.filters import GpuFilters

        return GpuFilters(job, scores)
    from gpubio.hmmsearch.cpu.filters import CpuFilters

    return CpuFilters(job, scores)
