"""The kernels of one thread, with their working memory."""

import numpy as np

from gpubio.align.cpu import banded, rescue, seeding
from gpubio.align.data.alignments import HIT, MOST_HITS, REPEATS
from gpubio.align.data.reads import Reads
from gpubio.align.data.scoring import Costs
from gpubio.align.data.seed_tables import DeviceIndex, SeedPass
from gpubio.runtime.compute.devices import Device
from gpubio.runtime.compute.scratch import Scratch


class CpuKernels:
    def __init__(self, device: Device, reference: DeviceIndex, costs: Costs) -> None:
        self._planes = reference.planes
        self._tables = reference.tables
        self._costs = costs
        self._scratch = Scratch()
        self._seeding = seeding.Workspace.empty()
        self._rescue = rescue.workspace()
        self._banded = banded.Workspace.of(costs)

    def load(self, reads: Reads) -> None:
        self._reads = reads

    def seed(self, chosen: np.ndarray, seed_pass: SeedPass) -> tuple[np.ndarray, np.ndarray]:
        hits = self._scratch.array("seeded", len(chosen) * MOST_HITS + 1, HIT)
        repeats = np.empty(len(chosen), REPEATS)
        inputs = self._planes, self._tables[seed_pass.table], self._reads, chosen, seed_pass, self._costs
        return hits[: seeding.seed_reads(*inputs, self._seeding, hits, repeats)], repeats

    def scan(self, windows: np.ndarray) -> np.ndarray:
        hits = self._scratch.array("scanned", 2 * len(windows), HIT)
        rescue.scan(self._planes, self._reads, windows, self._costs, self._rescue, hits)
        return hits

    def extend(self, hits: np.ndarray, width: int) -> np.ndarray:
        extended = hits.copy()
        banded.extend(self._planes, self._reads, extended, width, self._costs, self._banded)
        return extended
