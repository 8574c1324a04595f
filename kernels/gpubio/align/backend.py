"""What ``cpu`` and ``gpu`` both offer. It is all in whole numbers, and the answers are the same on both."""

from typing import NamedTuple, Protocol

import numpy as np

from gpubio.align.data.reads import Reads
from gpubio.align.data.scoring import Costs
from gpubio.align.data.seed_tables import Seeding, Table
from gpubio.runtime.compute.devices import Device, DeviceArray
from gpubio.runtime.jobs.job import Job

MOST_SEEDS, MOST_LOCATIONS, MOST_HITS = 256, 1024, 64  # of one read, in one pass
NARROW, WIDE = 32, 192  # diagonals in a band

HIT = np.dtype(
    [
        ("start", "i8"),  # the place of its first aligned base
        ("read", "i4"),
        ("score", "i2"),  # of the aligned part; 0 if there is none
        ("merit", "i2"),  # the same, less the cost of the ends that are left out
        ("first", "i2"),  # the aligned part of the read, on the strand that aligns
        ("last", "i2"),
        ("span", "i2"),  # of the reference
        ("frame", "u1"),  # conversion << 1 | strand
        ("is_gapped", "u1"),
    ],
    align=True,
)
WINDOW = np.dtype([("diagonal", "i8"), ("read", "i4"), ("width", "i2"), ("frame", "i2")], align=True)
"""A run of diagonals. A diagonal is the place that the read's first base would have."""
REPEATS = np.dtype([("skipped", "i2"), ("breaks", "i2")])
"""A read's bases in seeds over the cap, and the fewest mismatches that would spoil all its other seeds."""


class Pass(NamedTuple):
    """One round of looking seeds up. The rarest go first, until MOST_LOCATIONS are reached."""

    table: int
    cap: int
    """The most locations of a seed."""
    samples: bool
    """Whether a seed with more gives that many, evenly spread, or none."""
    views: tuple[int, int]
    """Of even and of odd reads, a bit for each."""


class Reference(NamedTuple):
    """On the device."""

    planes: DeviceArray
    tables: list[Table]
    on_host: "Reference | None" = None
    """Set if the device has no room for the short seeds."""


class Kernels(Protocol):
    """For one thread, with one batch loaded at a time. A result is good until the same method's next call."""

    def __init__(self, device: Device, reference: Reference, costs: Costs) -> None: ...

    def load(self, reads: Reads) -> None: ...

    def seed(self, chosen: np.ndarray, how: Pass) -> tuple[np.ndarray, np.ndarray]:
        """The best alignments without gaps on the diagonals that seeds point to, and each chosen read's REPEATS.

        A read's hits lie together, the highest score first.
        """

    def scan(self, windows: np.ndarray) -> np.ndarray:
        """Two hits without gaps for each: on the diagonal with the most matching words, and on a distant runner-up."""

    def extend(self, hits: np.ndarray, width: int) -> np.ndarray:
        """For each, the best alignment in a band around its first diagonal."""


class _ShortSeedsOnHost:
    """The CPU looks up the table that the device lacks. Its hits are those that the device would find."""

    def __init__(self, device: Device, reference: Reference, costs: Costs) -> None:
        from gpubio.align.cpu.kernels import CpuKernels

        assert reference.on_host
        self._on_device = kernels_for(device, reference._replace(on_host=None), costs)
        self._on_host = CpuKernels(device, reference.on_host, costs)

    def load(self, reads: Reads) -> None:
        self._on_device.load(reads)
        self._on_host.load(reads)

    def seed(self, chosen: np.ndarray, how: Pass) -> tuple[np.ndarray, np.ndarray]:
        return (self._on_device if how.table == 0 else self._on_host).seed(chosen, how)

    def scan(self, windows: np.ndarray) -> np.ndarray:
        return self._on_device.scan(windows)

    def extend(self, hits: np.ndarray, width: int) -> np.ndarray:
        return self._on_device.extend(hits, width)


def kernels_for(device: Device, reference: Reference, costs: Costs) -> Kernels:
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
    """For a range of slots: where their buckets start (int64, from 0), and their part of J."""
    if job.device.kind == "gpu":
        from gpubio.align.gpu import indexing as on_gpu

        return on_gpu.sorted_chunk(job, planes, seeding, bits, first, last)
    from gpubio.align.cpu import indexing as on_cpu

    return on_cpu.sorted_chunk(job, planes, seeding, bits, first, last)
