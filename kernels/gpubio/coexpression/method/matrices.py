"""The data that a network is built from, and the large working arrays made from it."""

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpubio.coexpression import sizing
from gpubio.coexpression.data import Profiles
from gpubio.coexpression.method.correlation import correlate_all, make_profiles
from gpubio.coexpression.method.filtering import ANALYSED
from gpubio.coexpression.method.overlap import Wiring, restore_overlaps
from gpubio.coexpression.method.transforms import spread_over
from gpubio.coexpression.options import DataOptions
from gpubio.runtime.compute.devices import Device, DeviceArray
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.progress import Progress


@dataclass(frozen=True)
class Study:
    options: DataOptions
    genes: pd.DataFrame
    """Every gene of the input: gene, alt_name, status, and the filter's score if one was applied."""
    samples: list[str]
    values: np.ndarray
    """Analysed genes x samples."""
    traits: pd.DataFrame
    findings: dict[str, Any]
    """How the values were transformed."""
    notes: list[str]

    @property
    def rows(self) -> np.ndarray:
        """Where the analysed genes stand in ``genes``."""
        return np.flatnonzero(self.genes["status"] == ANALYSED)

    @property
    def work(self) -> sizing.Work:
        return sizing.Work.of(self.values, self.options.mode, self.options.correlation, self.options.dtype)

    def thinned(self, count: int) -> "Study":
        """A study of some genes from all through this one."""
        chosen = spread_over(len(self.values), count)
        genes = self.genes.iloc[self.rows[chosen]].reset_index(drop=True)
        return replace(self, genes=genes, values=self.values[chosen])


class Matrices(NamedTuple):
    profiles: Profiles
    """For the network's correlation."""
    pearson: Profiles
    """For the eigengenes."""
    store: DeviceArray


def correlate_study(job: Job, study: Study) -> Matrices:
    """The store's upper triangle is still to be wired."""
    options = study.options
    with job.stage("standardise"):
        values = job.upload(study.values)
        pearson = make_profiles(job, values)
        if options.mode == "threshold" and len(pearson.gap_samples):
            values = job.xp.where(job.xp.isnan(values), job.xp.nanmean(values, axis=1, keepdims=True), values)
            pearson = make_profiles(job, values)
        is_pearson = options.correlation == "pearson"
        profiles = pearson if is_pearson else make_profiles(job, values, options.correlation, options.max_p_outliers)
    return Matrices(profiles, pearson, correlate_all(job, profiles, options.dtype))


class Workspace:
    """Holds a network's matrices on its device for all of its re-cuts, and rebuilds them when they are gone."""

    def __init__(
        self, study: Study, wiring: Wiring, device: str | Device, threads: int | None, matrices: Matrices | None = None
    ) -> None:
        self._study = study
        self._wiring = wiring
        self._device = device
        self._threads = threads
        self._matrices = matrices
        self._lock = threading.RLock()

    def job(self, progress: Progress) -> Job:
        job = Job(self._device, self._threads, progress)
        self._device = job.device
        return job

    @contextlib.contextmanager
    def borrow(self, job: Job) -> Iterator[Matrices]:
        with self._lock:
            if self._matrices is None:
                sizing.check_memory(job, self._study.work)
                matrices = correlate_study(job, self._study)
                restore_overlaps(job, matrices.store, self._wiring)
                self._matrices = matrices
                job.device.return_spare_memory()
            yield self._matrices

    def take(self, job: Job) -> Matrices:
        """Give the matrices away to be wired anew; a copy would need half as much memory again."""
        with self._lock:
            matrices = self._matrices
            self._matrices = None
        if matrices is None:
            sizing.check_memory(job, self._study.work)
        return matrices or correlate_study(job, self._study)

    def release(self) -> None:
        with self._lock:
            self._matrices = None
        if isinstance(self._device, Device):
            self._device.return_spare_memory()
