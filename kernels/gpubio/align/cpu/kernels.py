"""The kernels of one thread, with their working memory."""

import collections

import numpy as np

from gpubio.align.cpu import banded, candidates, rescue, seeding
from gpubio.align.data.alignments import HIT, MOST_HITS, NARROW_BAND, REPEATS, WIDE_BAND
from gpubio.align.data.candidates import Candidates, least_gap
from gpubio.align.data.reads import Reads
from gpubio.align.data.rules import Rules
from gpubio.align.data.scoring import Costs
from gpubio.align.data.seed_tables import DeviceIndex, SeedPass
from gpubio.runtime.compute.devices import Device
from gpubio.runtime.compute.scratch import Scratch


class CpuKernels:
    def __init__(self, device: Device, reference: DeviceIndex, costs: Costs) -> None:
        self._planes = reference.planes
        self._tables = reference.tables
        self._costs = costs
        self.scratch = Scratch()
        self._seeding = seeding.Workspace.empty()
        self._rescue = rescue.workspace()
        self._banded = banded.Workspace.of(costs)
        self._turns: collections.Counter[str] = collections.Counter()

    def load(self, reads: Reads) -> None:
        self._reads = reads

    def seed(self, chosen: np.ndarray, seed_pass: SeedPass) -> tuple[np.ndarray, np.ndarray]:
        hits = self.scratch.array("seeded", len(chosen) * MOST_HITS + 1, HIT)
        repeats = np.empty(len(chosen), REPEATS)
        inputs = self._planes, self._tables[seed_pass.table], self._reads, chosen, seed_pass, self._costs
        return hits[: seeding.seed_reads(*inputs, self._seeding, hits, repeats)], repeats

    def scan(self, windows: np.ndarray) -> np.ndarray:
        hits = self.scratch.array("scanned", 2 * len(windows), HIT)
        rescue.scan(self._planes, self._reads, windows, self._costs, self._rescue, hits)
        return hits

    def merge(self, hits: np.ndarray, known: Candidates, old: Candidates, rules: Rules, name: str) -> Candidates:
        if not len(hits):
            return old
        reads = self._reads
        rows = self.scratch.array("rows", len(hits), np.int32)
        copies = self.scratch.array("copies", len(hits), HIT)
        for width in (NARROW_BAND, WIDE_BAND):
            gap = least_gap(self._costs, width)
            count = candidates.worth_extending(hits, known, reads.lengths, self._costs, width, gap, rows, copies)
            banded.extend(self._planes, reads, copies[:count], width, self._costs, self._banded)
            candidates.keep_improved(hits, rows[:count], copies)
        self._turns[name] ^= 1
        room = self.scratch.array(f"{name} {self._turns[name]}", len(old.hits) + len(hits), HIT)
        merged = Candidates(room, np.empty_like(old.starts))
        return Candidates(room[: candidates.merge(old, hits, reads, self._costs, rules, merged)], merged.starts)

    def download(self, hits: np.ndarray) -> np.ndarray:
        return hits
