"""Pearson, Spearman and bicor correlations, each on the samples that both genes have."""

from typing import NamedTuple

import numpy as np

from gpubio.coexpression.backend import kernels
from gpubio.coexpression.data import CORRELATION_CODES, PEARSON, Dataset, Profiles
from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.jobs.job import Job

VALUES_PER_RANGE = 2**20


class Matrices(NamedTuple):
    """The large arrays that a network keeps on its device."""

    profiles: Profiles
    """The genes, prepared for the network's kind of correlation."""
    pearson: Profiles
    """The genes, standardised for the eigengenes."""
    store: DeviceArray


def correlate_dataset(job: Job, dataset: Dataset) -> Matrices:
    """Correlate all genes. The upper triangle of the pair store is left for the overlaps."""
    options = dataset.options
    with job.stage("standardise"):
        values = job.upload(dataset.values)
        pearson = make_profiles(job, values)
        if options.mode == "threshold" and len(pearson.missing_samples):
            values = job.xp.where(job.xp.isnan(values), job.xp.nanmean(values, axis=1, keepdims=True), values)
            pearson = make_profiles(job, values)
        is_pearson = options.correlation == "pearson"
        profiles = pearson if is_pearson else make_profiles(job, values, options.correlation, options.max_p_outliers)
    return Matrices(profiles, pearson, correlate_all(job, profiles, np.dtype(options.precision)))


def make_profiles(job: Job, values: DeviceArray, method: str = "pearson", max_p_outliers: float = 1.0) -> Profiles:
    """Prepare rows of values for one kind of correlation."""
    if isinstance(values, np.ndarray) and values.flags.writeable:
        values = values.view()
        values.flags.writeable = False  # Numba would compile every kernel again for a writeable array
    xp = job.xp
    code = CORRELATION_CODES[method]
    rows, samples = values.shape
    present = values == values
    missing = xp.flatnonzero(~present)
    missing_starts = (
        xp.searchsorted(missing, xp.arange(rows + 1) * samples) if len(missing) else xp.zeros(rows + 1, np.int64)
    )
    order = xp.empty((0 if code == PEARSON else rows, samples), np.int32)
    ascending = xp.empty(order.shape)

    def sort(first: int, last: int) -> None:
        part = xp.where(present[first:last], values[first:last], np.inf)
        order[first:last] = xp.argsort(part, axis=1)
        ascending[first:last] = xp.take_along_axis(part, order[first:last], axis=1)

    job.for_array_ranges(sort, len(order), VALUES_PER_RANGE // samples)
    missing_samples = (missing % samples).astype(np.int32)
    profiles = Profiles(
        values,
        xp.empty((rows, samples)),
        present,
        order,
        ascending,
        missing_starts,
        missing_samples,
        code,
        max_p_outliers,
    )
    kernels(job).standardise(job, profiles)
    return profiles


def correlate_all(job: Job, genes: Profiles, dtype: np.dtype) -> DeviceArray:
    """Return a new pair store with the correlations in its lower triangle."""
    with job.stage("correlation"):
        store = job.xp.empty((len(genes.values),) * 2, dtype)
        kernels(job).triangle_product(job, genes.unit.astype(dtype, copy=False), store, False)
    if len(genes.missing_samples):
        with job.stage("correlation of genes with missing values"):
            kernels(job).correct_for_missing(job, store, genes, genes, True)
    return store


def correlate(job: Job, x: Profiles, y: Profiles) -> np.ndarray:
    """Correlate every row of ``x`` with every row of ``y``."""
    r = job.xp.empty((len(x.values), len(y.values)))
    job.for_array_ranges(
        lambda first, last: job.xp.matmul(x.unit[first:last], y.unit.T, out=r[first:last]), len(r), 4096
    )
    if len(x.missing_samples) or len(y.missing_samples):
        kernels(job).correct_for_missing(job, r, x, y, False)
    return np.clip(job.download(r), -1, 1)
