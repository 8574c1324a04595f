"""The kernels of one thread, each queued on its own stream."""

import numpy as np

from gpubio.align.backend import HIT, REPEATS, Pass, Reference
from gpubio.align.data.reads import Reads
from gpubio.align.data.scoring import Costs
from gpubio.align.gpu import banded, rescue, seeding
from gpubio.align.gpu.stream import Lane
from gpubio.runtime.compute.devices import Device


class GpuKernels:
    def __init__(self, device: Device, reference: Reference, costs: Costs) -> None:
        self._lane = Lane(device, reference, costs)

    def load(self, reads: Reads) -> None:
        with self._lane.stream:
            self._lane.wait()  # the last batch may have ended without a kernel, its copy still under way
            self._lane.load(reads)

    def seed(self, chosen: np.ndarray, how: Pass) -> tuple[np.ndarray, np.ndarray]:
        if not len(chosen):
            return np.empty(0, HIT), np.empty(0, REPEATS)
        with self._lane.stream:
            return seeding.seed(self._lane, chosen, how)

    def scan(self, windows: np.ndarray) -> np.ndarray:
        with self._lane.stream:
            return rescue.scan(self._lane, windows)

    def extend(self, hits: np.ndarray, width: int) -> np.ndarray:
        with self._lane.stream:
            return banded.extend(self._lane, hits, width)
