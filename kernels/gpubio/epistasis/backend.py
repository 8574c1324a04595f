"""What ``cpu`` and ``gpu`` both offer. The method is written once, above these functions.

Arguments typed ``DeviceArray`` live on the job's device; those typed ``np.ndarray`` live on the host.
Both give the same bits, whatever the threads do.
"""

from typing import Protocol

import numpy as np

from gpubio.epistasis.data.combinations import Combinations
from gpubio.epistasis.data.layout import Candidates, Contenders, Sieve, Study
from gpubio.runtime.compute.devices import Device, DeviceArray
from gpubio.runtime.jobs.job import Job


class Kernels(Protocol):
    def words_per_step(self, job: Job, sizes: np.ndarray) -> int:
        """What to pad segments of these sizes to."""

    def shuffle_within(self, job: Job, packed: DeviceArray, groups: list[np.ndarray], keys: np.ndarray) -> DeviceArray:
        """A copy of ``packed`` for each row of ``keys``; a key shuffles its column within each group of samples."""

    def bit_planes(self, job: Job, study: Study, packed: DeviceArray, seatings: np.ndarray) -> DeviceArray:
        """Each replicate's codes as a low and a high bit for each seat, in the layout that the device likes.

        ``packed`` has a table, and ``seatings`` a row of samples, for each replicate or one for them all.
        """

    def screen(
        self,
        job: Job,
        study: Study,
        sieve: Sieve,
        planes: DeviceArray,
        combinations: Combinations,
        ranks: range,
        floors: np.ndarray,
        allowances: np.ndarray | None,
        room: int,
    ) -> Candidates:
        """The combinations of two or more SNPs whose bound, plus their SNPs' allowances, reaches one of ``floors``."""

    def contend(
        self, job: Job, study: Study, planes: DeviceArray, order: int, pairs: DeviceArray, bars: np.ndarray, top: int
    ) -> Contenders:
        """Score exactly. Returns those that reach their replicate's last bar, or a fold's bar and lead that fold.

        One that ``top`` of the others beat may be left out. ``top`` is 0 for several replicates.
        """

    def tally(self, job: Job, study: Study, planes: DeviceArray, order: int, pairs: DeviceArray) -> np.ndarray:
        """Sums of addends: pairs x (folds + 1) x (TRAINING, TESTING) x (LOW, HIGH, UNASSIGNED) x addends.

        The last "fold" holds nothing out.
        """

    def separations(self, job: Job, study: Study, planes: DeviceArray, order: int, pairs: DeviceArray) -> DeviceArray:
        """Pairs x (folds + 1): each training fold's separation (see ``refits``), and then the score over all folds."""


def has_bit_matrices(device: Device) -> bool:
    """Whether the tensor cores have the 1-bit AND instruction."""
    return (8, 0) <= device.capability <= (9, 0)


def kernels(job: Job) -> Kernels:
    if job.device.kind == "gpu":
        from gpubio.epistasis import gpu

        return gpu
    from gpubio.epistasis import cpu

    return cpu
