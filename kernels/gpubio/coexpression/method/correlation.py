"""Pairwise-complete Pearson, Spearman and bicor."""

import numpy as np

from gpubio.coexpression.backend import kernels
from gpubio.coexpression.data import CORRELATION_CODES, PEARSON, Profiles
from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.jobs.job import Job

VALUES_PER_RANGE = 2**20


def make_profiles(job: Job, values: DeviceArray, method: str = "pearson", max_p_outliers: float = 1.0) -> Profiles:
    if isinstance(values, np.ndarray) and values.flags.writeable:
        values = values.view()
        values.flags.writeable = False  # Numba would compile every kernel again for a writeable array
    xp = job.xp
    code = CORRELATION_CODES[method]
    rows, samples = values.shape
    present = values == values
    gaps = xp.flatnonzero(~present)
    gap_starts = xp.searchsorted(gaps, xp.arange(rows + 1) * samples) if len(gaps) else xp.zeros(rows + 1, np.int64)
    order = xp.empty((0 if code == PEARSON else rows, samples), np.int32)
    ascending = xp.empty(order.shape)

    def sort(first: int, last: int) -> None:
        part = xp.where(present[first:last], values[first:last], np.inf)
        order[first:last] = xp.argsort(part, axis=1)
        ascending[first:last] = xp.take_along_axis(part, order[first:last], axis=1)

    job.for_array_ranges(sort, len(order), VALUES_PER_RANGE // samples)
    gap_samples = (gaps % samples).astype(np.int32)
    profiles = Profiles(
        values, xp.empty((rows, samples)), present, order, ascending, gap_starts, gap_samples, code, max_p_outliers
    )
    kernels(job).standardise(job, profiles)
    return profiles


def correlate_all(job: Job, genes: Profiles, dtype: np.dtype) -> DeviceArray:
    """A new pair store with its lower triangle filled."""
    with job.stage("correlation"):
        store = job.xp.empty((len(genes.values),) * 2, dtype)
        kernels(job).triangle_product(job, genes.unit.astype(dtype, copy=False), store, False)
    if len(genes.gap_samples):
        with job.stage("correlation of genes with missing values"):
            kernels(job).correct_for_gaps(job, store, genes, genes, True)
    return store


def correlate(job: Job, x: Profiles, y: Profiles) -> np.ndarray:
    """Every row of ``x`` with every row of ``y``."""
    r = job.xp.empty((len(x.values), len(y.values)))
    job.for_array_ranges(
        lambda first, last: job.xp.matmul(x.unit[first:last], y.unit.T, out=r[first:last]), len(r), 4096
    )
    if len(x.gap_samples) or len(y.gap_samples):
        kernels(job).correct_for_gaps(job, r, x, y, False)
    return np.clip(job.download(r), -1, 1)
