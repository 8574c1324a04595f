"""What ``cpu`` and ``gpu`` both offer. The method is written once, above these functions.

Arguments typed ``DeviceArray`` live on the job's device; those typed ``np.ndarray`` live on the host.
No result depends on the number of threads or on the order in which they run.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from gpubio.coexpression.data import AdjacencyRule, Groups, Merges, Profiles
from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.jobs.job import Job


class Kernels(Protocol):
    def standardise(self, job: Job, profiles: Profiles) -> None:
        """Fill ``profiles.unit``."""

    def correct_for_gaps(self, job: Job, r: DeviceArray, x: Profiles, y: Profiles, lower_only: bool) -> None:
        """Turn the dot products of ``unit`` rows in ``r`` into correlations on the samples that each pair shares."""

    def triangle_product(self, job: Job, rows: DeviceArray, store: DeviceArray, upper: bool) -> None:
        """Write one triangle of ``rows @ rows.T`` and leave the other alone."""

    def mirror_correlations(self, job: Job, store: DeviceArray) -> None:
        """Clamp the lower triangle to [-1, 1] and copy it over the upper one."""

    def power_connectivities(self, job: Job, store: DeviceArray, kind: int) -> np.ndarray:
        """From a mirrored store: each gene's connectivity at each of CANDIDATE_POWERS."""

    def adjacency(
        self, job: Job, store: DeviceArray, rule: AdjacencyRule, signed: bool, out: DeviceArray
    ) -> np.ndarray:
        """From a mirrored store: the adjacency, with r's sign if ``signed``, and 0 on the diagonal. Returns k."""

    def finish_overlap(self, job: Job, store: DeviceArray, work: DeviceArray, k: np.ndarray, by_mean: bool) -> None:
        """From A @ A above the store's diagonal and A in ``work``: TOM there, and in the whole of ``work``."""

    def correlation_sums(self, job: Job, store: DeviceArray) -> tuple[float, float]:
        """The sums of |r| and of r squared over all pairs."""

    def edge_bits(self, job: Job, store: DeviceArray, least: float) -> tuple[DeviceArray, np.ndarray]:
        """From a mirrored store: |r| >= ``least`` as packed bits, and each gene's degree. Zeroes the upper triangle."""

    def shared_neighbours(
        self, job: Job, bits: DeviceArray, degree: np.ndarray, genes: np.ndarray, store: DeviceArray, work: DeviceArray
    ) -> None:
        """The similarity of ``genes``: above the store's diagonal, and in the whole of the smaller ``work``."""

    def average_linkage(self, job: Job, work: DeviceArray) -> Merges:
        """Cluster a symmetric matrix of overlaps in [0, 1], destroying it. Both devices give the same bits."""

    def mean_overlap_within(self, job: Job, store: DeviceArray, groups: Groups) -> np.ndarray:
        """Each group's mean overlap over its distinct pairs."""

    def overlap_with_groups(self, job: Job, store: DeviceArray, groups: Groups) -> np.ndarray:
        """groups x genes: each gene's summed overlap with the group's other members, which must ascend."""

    def connectivity_within(self, job: Job, store: DeviceArray, groups: Groups, rule: AdjacencyRule) -> np.ndarray:
        """Each member's summed adjacency to the rest of its group, whose members must ascend."""

    def count_strong_pairs(self, job: Job, store: DeviceArray, genes: np.ndarray, upper: bool, least: float) -> int:
        """How many pairs of the ascending ``genes`` have an overlap (``upper``) or |r| of at least ``least``."""

    def strong_pairs(
        self, job: Job, store: DeviceArray, genes: np.ndarray, upper: bool, least: float
    ) -> tuple[DeviceArray, DeviceArray]:
        """Those pairs, in any order, as rows and columns of the store."""

    def gram_multiplier(self, job: Job, unit: DeviceArray, groups: Groups) -> Callable[[np.ndarray], np.ndarray]:
        """A function from one vector v a group to Z.T @ Z @ v, Z being the group's rows of ``unit``.

        Each product has one more entry at its end: the sum of Z @ v.
        """


def kernels(job: Job) -> Kernels:
    if job.device.kind == "gpu":
        from gpubio.coexpression import gpu

        return gpu
    from gpubio.coexpression import cpu

    return cpu
