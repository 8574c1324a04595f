"""What ``cpu`` and ``gpu`` both offer. The whole-number filters give the same answers on both."""

from typing import NamedTuple, Protocol

import numpy as np

from gpubio.hmmsearch.method.scores import Scores, Targets
from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.jobs.job import Job

SSV_EXACT_BELOW = 128


class Pairs(NamedTuple):
    """int32 places in a ``Scores`` and a batch, on the host, in order of profile. No target is empty."""

    profiles: np.ndarray
    targets: np.ndarray

    def where(self, chosen: np.ndarray) -> "Pairs":
        return Pairs(self.profiles[chosen], self.targets[chosen])


class Filters(Protocol):
    def __init__(self, job: Job, scores: Scores) -> None: ...

    def ssv(self, targets: Targets) -> DeviceArray:
        """uint8, profiles x targets: the gain of the best stretch without gaps, if below ``SSV_EXACT_BELOW``."""

    def msv(self, targets: Targets, pairs: Pairs) -> np.ndarray:
        """The highest cell; once one overflows, any that does."""

    def viterbi(self, targets: Targets, pairs: Pairs) -> np.ndarray:
        """Likewise."""

    def bias(self, targets: Targets, pairs: Pairs) -> np.ndarray:
        """The nats that a target gains by having stretches of the profile's mean composition."""

    def forward(self, targets: Targets, pairs: Pairs) -> np.ndarray:
        """In nats."""


def prepare(job: Job, scores: Scores) -> Filters:
    if job.device.kind == "gpu":
        from gpubio.hmmsearch.gpu.filters import GpuFilters

        return GpuFilters(job, scores)
    from gpubio.hmmsearch.cpu.filters import CpuFilters

    return CpuFilters(job, scores)
