"""The kernels of one thread, each queued on its own stream."""

import collections

import numpy as np

from gpubio.align.data.alignments import HIT, REPEATS
from gpubio.align.data.candidates import Candidates
from gpubio.align.data.reads import Reads
from gpubio.align.data.rules import Rules
from gpubio.align.data.scoring import Costs
from gpubio.align.data.seed_tables import DeviceIndex, SeedPass
from gpubio.align.gpu import candidates, rescue, seeding
from gpubio.align.gpu.stream import Stream, pinned
from gpubio.runtime.compute.devices import Device, DeviceArray
from gpubio.runtime.compute.scratch import Scratch


class GpuKernels:
    """Its hits are arrays of bytes, since CuPy has no records."""

    def __init__(self, device: Device, reference: DeviceIndex, costs: Costs) -> None:
        self._stream = Stream(device, reference, costs)
        self.scratch = Scratch(pinned)
        self._turns: collections.Counter[str] = collections.Counter()
        self._latest: dict[str, tuple[Candidates, candidates.OnCard]] = {}

    def load(self, reads: Reads) -> None:
        with self._stream.cuda_stream:
            self._stream.load(reads)

    def seed(self, chosen: np.ndarray, seed_pass: SeedPass) -> tuple[DeviceArray, np.ndarray]:
        if not len(chosen):
            return np.empty(0, HIT), np.empty(0, REPEATS)
        with self._stream.cuda_stream:
            return seeding.seed(self._stream, chosen, seed_pass)

    def scan(self, windows: np.ndarray) -> DeviceArray:
        with self._stream.cuda_stream:
            return rescue.scan(self._stream, windows)

    def merge(self, hits: DeviceArray, known: Candidates, old: Candidates, rules: Rules, name: str) -> Candidates:
        if not len(hits):
            return old
        self._turns[name] ^= 1
        with self._stream.cuda_stream:
            olds = self._on_card(old, "old")
            knowns = olds if known is old else self._on_card(known, "known")
            buffers = f"{name} {self._turns[name]}"
            self._latest[name] = candidates.merge(self._stream, hits, knowns, olds, len(old.hits), rules, buffers)
        return self._latest[name][0]

    def download(self, hits: DeviceArray) -> np.ndarray:
        if not len(hits):
            return np.empty(0, HIT)
        found = self._stream.download("hits", hits, len(hits), np.uint8)
        self._stream.wait()
        return found.view(HIT)

    def _on_card(self, wanted: Candidates, name: str) -> candidates.OnCard:
        """Those of the last pass are still there."""
        for on_host, on_card in self._latest.values():
            if on_host is wanted:
                return on_card
        upload = self._stream.upload
        return candidates.OnCard(upload(name, wanted.hits), upload(f"starts of {name}", wanted.starts))
