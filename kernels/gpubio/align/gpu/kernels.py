"""The kernels of one thread, each queued on its own stream."""

import numpy as np

from gpubio.align.data.alignments import HIT, REPEATS
from gpubio.align.data.reads import Reads
from gpubio.align.data.scoring import Costs
from gpubio.align.data.seed_tables import DeviceIndex, SeedPass
from gpubio.align.gpu import banded, rescue, seeding
from gpubio.align.gpu.stream import Stream
from gpubio.runtime.compute.devices import Device


class GpuKernels:
    def __init__(self, device: Device, reference: DeviceIndex, costs: Costs) -> None:
        self._stream = Stream(device, reference, costs)

    def load(self, reads: Reads) -> None:
        with self._stream.cuda_stream:
            self._stream.wait()  # the last batch may have ended without a kernel, its copy still under way
            self._stream.load(reads)

    def seed(self, chosen: np.ndarray, seed_pass: SeedPass) -> tuple[np.ndarray, np.ndarray]:
        if not len(chosen):
            return np.empty(0, HIT), np.empty(0, REPEATS)
        with self._stream.cuda_stream:
            return seeding.seed(self._stream, chosen, seed_pass)

    def scan(self, windows: np.ndarray) -> np.ndarray:
        with self._stream.cuda_stream:
            return rescue.scan(self._stream, windows)

    def extend(self, hits: np.ndarray, width: int) -> np.ndarray:
        with self._stream.cuda_stream:
            return banded.extend(self._stream, hits, width)
