"""The kernels that ``cpu`` and ``gpu`` both offer. They work in whole numbers, and give the same answers on both."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

import numpy as np

from gpubio.align.data.alignments import HIT
from gpubio.align.data.candidates import Candidates
from gpubio.align.data.items import Blocks, Items, Part
from gpubio.align.data.reads import Reads
from gpubio.align.data.rules import Rules
from gpubio.align.data.scoring import Costs
from gpubio.align.data.seed_tables import DeviceIndex, Seeding, SeedPass
from gpubio.runtime.compute.devices import Device, DeviceArray
from gpubio.runtime.compute.scratch import Scratch
from gpubio.runtime.jobs.job import Job


class Kernels(Protocol):
    """The kernels of one thread, which has one batch loaded at a time.

    Hits stay on the device. They are valid until the next call of the method that gave them.
    """

    scratch: Scratch
    """The memory in which to parse a batch, since ``load`` is quickest from there."""

    def __init__(self, device: Device, reference: DeviceIndex, costs: Costs) -> None: ...

    def load(self, reads: Reads) -> None:
        """Make this the batch that the other methods work on."""

    def seed(self, chosen: np.ndarray, seed_pass: SeedPass) -> tuple[DeviceArray, np.ndarray]:
        """Look up the seeds of the chosen reads, and align without gaps on the diagonals that they point to.

        Returns the best hits and a row of REPEATS for each chosen read. A read's hits lie together, best score first.
        """

    def scan(self, windows: np.ndarray) -> DeviceArray:
        """Return two ungapped hits for each window: on the diagonal with the most matching 7-mers, and a runner-up."""

    def merge(self, hits: DeviceArray, known: Candidates, old: Candidates, rules: Rules, name: str) -> Candidates:
        """Extend those hits that may gain from gaps and then compete with the ``known`` ones, and add all to ``old``.

        The result is on the host. It is valid until the second call after this one with the same ``name``.
        """

    def download(self, hits: DeviceArray) -> np.ndarray: ...


class SortMemory(Protocol):
    """Where items wait to be sorted: the host's memory or a card's. The arrays of its parts are there too."""

    device: Device
    part_bytes: int
    block_bytes: int
    parts_at_once: int

    def new_items(self, size: int, length: int, fill: Callable[[np.ndarray], object]) -> Items:
        """Return ``length`` items, which ``fill`` writes into an array of ``size`` bytes. Any thread may call it."""

    def working(self) -> AbstractContextManager[Any]:
        """A thread calls the methods below within this."""

    def table(self, buffers: Sequence[Items], bases: Sequence[int]) -> Part:
        """List the items of all buffers. A buffer's base is added to its items' numbers."""

    def stable_order(self, keys: DeviceArray) -> DeviceArray: ...

    def download(self, array: DeviceArray) -> np.ndarray: ...

    def packed(self, part: Part) -> tuple[np.ndarray, Blocks]:
        """Compress the items. Also returns the first key of each block."""

    def room_for_blocks(self, size: int) -> np.ndarray:
        """Return an array whose first ``size`` bytes are to become the data of ``Blocks``."""

    def unpacked(self, blocks: Blocks) -> Part: ...


class _ShortSeedsOnHost:
    """For a GPU that has no room for the short seeds. The CPU looks those up, and finds the same hits."""

    def __init__(self, device: Device, reference: DeviceIndex, costs: Costs) -> None:
        from gpubio.align.cpu.kernels import CpuKernels

        assert reference.on_host
        self._on_device = kernels_for(device, reference._replace(on_host=None), costs)
        self.scratch = self._on_device.scratch
        self._on_host = CpuKernels(device, reference.on_host, costs)

    def load(self, reads: Reads) -> None:
        self._on_device.load(reads)
        self._on_host.load(reads)

    def seed(self, chosen: np.ndarray, seed_pass: SeedPass) -> tuple[DeviceArray, np.ndarray]:
        return (self._on_device if seed_pass.table == 0 else self._on_host).seed(chosen, seed_pass)

    def scan(self, windows: np.ndarray) -> DeviceArray:
        return self._on_device.scan(windows)

    def merge(self, hits: DeviceArray, known: Candidates, old: Candidates, rules: Rules, name: str) -> Candidates:
        return self._holder_of(hits).merge(hits, known, old, rules, name)

    def download(self, hits: DeviceArray) -> np.ndarray:
        return self._holder_of(hits).download(hits)

    def _holder_of(self, hits: DeviceArray) -> Kernels:
        return self._on_host if hits.dtype == HIT else self._on_device


def kernels_for(device: Device, reference: DeviceIndex, costs: Costs) -> Kernels:
    if reference.on_host:
        return _ShortSeedsOnHost(device, reference, costs)
    if device.kind == "gpu":
        from gpubio.align.gpu.kernels import GpuKernels

        return GpuKernels(device, reference, costs)
    from gpubio.align.cpu.kernels import CpuKernels

    return CpuKernels(device, reference, costs)


def sorted_chunk(
    job: Job, planes: DeviceArray, seeding: Seeding, bits: int, first: int, last: int
) -> tuple[DeviceArray, DeviceArray]:
    """Build part of a seed table. Returns where each slot's bucket starts (int64, from 0), and the slots' entries."""
    if job.device.kind == "gpu":
        from gpubio.align.gpu import indexing as on_gpu

        return on_gpu.sorted_chunk(job, planes, seeding, bits, first, last)
    from gpubio.align.cpu import indexing as on_cpu

    return on_cpu.sorted_chunk(job, planes, seeding, bits, first, last)
