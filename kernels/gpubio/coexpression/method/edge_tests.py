"""Deciding which correlations count as edges in threshold mode.

All pairs have the same number of samples, so p falls as |r| rises, and every test comes down to one least |r|. Finding
it takes a few counts over the pair store, and never the p-values of all pairs.
"""

from dataclasses import dataclass

import numpy as np

from gpubio.coexpression.backend import kernels
from gpubio.coexpression.method.statistics import benjamini_hochberg_sorted, student_p
from gpubio.coexpression.options import NetworkOptions
from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.jobs.job import Job

NO_EDGE_REACHES = 2.0  # as a least |r|
FEW_ENOUGH_TO_SORT = 100_000


@dataclass(frozen=True)
class PairTest:
    """A test for edges, with the statistics of all pairs that it needs."""

    test: str
    samples: int
    pairs: int
    mean_abs_r: float
    sd_abs_r: float

    @classmethod
    def of(cls, job: Job, store: DeviceArray, test: str, samples: int) -> "PairTest":
        pairs = len(store) * (len(store) - 1) // 2
        total, squares = kernels(job).correlation_sums(job, store)
        deviation = float(np.sqrt(max(0, squares - total**2 / pairs) / (pairs - 1)))
        return cls(test, samples, pairs, total / pairs, deviation)

    def z(self, r: np.ndarray) -> np.ndarray:
        return (np.abs(r) - self.mean_abs_r) / (self.sd_abs_r or np.inf)

    def p(self, r: np.ndarray) -> np.ndarray:
        from scipy.special import ndtr

        return student_p(r, self.samples) if self.test == "student" else ndtr(-self.z(r))

    def r_below(self, p: float) -> float:
        """Return a value just under the least |r| whose p-value is ``p`` or less."""
        low = 0.0
        high = 1.0
        for _ in range(4):
            grid = np.linspace(low, high, 129)
            passed = min(128, int(np.count_nonzero(self.p(grid) > p)))
            low = grid[max(0, passed - 1)]
            high = grid[passed]
        return float(low)


def least_edge_correlation(job: Job, store: DeviceArray, test: PairTest, options: NetworkOptions) -> float:
    """Return the least |r| that passes the test."""
    if options.test == "z":
        return test.mean_abs_r + options.z_threshold * test.sd_abs_r if test.sd_abs_r else NO_EDGE_REACHES
    # Benjamini-Hochberg passes the j strongest pairs if the last has p <= fdr * j / pairs. So with j pairs left,
    # none of larger p can pass; dropping those lowers j, and so on until nothing more drops.
    least = options.min_correlation if options.test == "student" else 0.0
    count = _count(job, store, least)
    while count > FEW_ENOUGH_TO_SORT:
        job.report()
        level = options.fdr * count / test.pairs
        if test.p(np.array(least)) <= level:
            return least
        least = max(least, test.r_below(level))
        before = count
        count = _count(job, store, least)
        if before - count < before / 1000:
            break
    strongest = _descending(job, store, least)
    passing = np.flatnonzero(benjamini_hochberg_sorted(test.p(strongest), test.pairs) <= options.fdr)
    if not len(passing):
        return NO_EDGE_REACHES
    # Halfway to the next pair, so that rebuilding the store with other rounding gives the same edges.
    weakest = passing[-1]
    return float(strongest[weakest] + (strongest[weakest + 1] if weakest + 1 < len(strongest) else least)) / 2


def q_values(job: Job, store: DeviceArray, test: PairTest, r: np.ndarray) -> np.ndarray:
    """Return Benjamini-Hochberg q-values for some correlations of the store, adjusted for all of its pairs."""
    if not len(r):
        return np.empty(0)
    # A q is the least adjusted p from its own rank on. Pairs whose plain p is already larger cannot supply it.
    weakest = float(np.abs(r).min())
    bound = float(test.p(np.array(weakest))) * test.pairs / _count(job, store, weakest)
    strongest = _descending(job, store, min(weakest, test.r_below(bound)))
    q = benjamini_hochberg_sorted(test.p(strongest), test.pairs)
    return q[np.searchsorted(-strongest, -np.abs(r))]


def _count(job: Job, store: DeviceArray, least: float) -> int:
    return kernels(job).count_strong_pairs(job, store, np.arange(len(store)), False, least)


def _descending(job: Job, store: DeviceArray, least: float) -> np.ndarray:
    rows, columns = kernels(job).strong_pairs(job, store, np.arange(len(store)), False, least)
    return job.download(job.xp.sort(job.xp.abs(store[rows, columns])))[::-1].astype(np.float64)
