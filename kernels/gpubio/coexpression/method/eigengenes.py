"""Eigengenes: the first principal component of each module over the samples."""

from typing import NamedTuple

import numpy as np

from gpubio.coexpression.backend import kernels
from gpubio.coexpression.data import Groups, Profiles
from gpubio.coexpression.method.correlation import make_profiles
from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.jobs.job import Job

IMPUTING_NEIGHBOURS = 10
DISTANCES_AT_A_TIME = 2**21
TOLERANCE = 1e-10


class Eigengenes(NamedTuple):
    vectors: np.ndarray
    """modules x samples, each of length 1."""
    variance_explained: np.ndarray


class EigengeneSolver:
    """Computes eigengenes and remembers them, since trimming and merging leave most modules as they were."""

    def __init__(self, job: Job, pearson: Profiles) -> None:
        self._job = job
        self._values = pearson.values
        self._has_missing = np.diff(job.download(pearson.missing_starts)) > 0
        self._unit = pearson.unit.copy() if self._has_missing.any() else pearson.unit
        self._known: dict[bytes, tuple[np.ndarray, float]] = {}

    def __call__(self, modules: list[np.ndarray]) -> Eigengenes:
        """Return the eigengenes of disjoint lists of genes. Each is signed to follow its module's mean gene."""
        if new := [genes for genes in modules if genes.tobytes() not in self._known]:
            self._impute(new)
            vectors = _leading_vectors(self._job, self._unit, new)
            products = kernels(self._job).gram_multiplier(self._job, self._unit, Groups.of(new))(vectors)
            for genes, vector, product in zip(new, vectors, products, strict=True):
                along_mean_gene = product[-1]
                explained = vector @ product[:-1] / len(genes)
                self._known[genes.tobytes()] = (-vector if along_mean_gene < 0 else vector, explained)
        answers = [self._known[genes.tobytes()] for genes in modules]
        vectors = np.reshape([vector for vector, _ in answers], (len(modules), self._unit.shape[1]))
        return Eigengenes(vectors, np.array([explained for _, explained in answers]))

    def _impute(self, modules: list[np.ndarray]) -> None:
        """Fill in the missing values of these modules' genes, and standardise those genes again."""
        job = self._job
        tasks = []
        for genes in modules:
            incomplete = np.flatnonzero(self._has_missing[genes])
            step = max(1, DISTANCES_AT_A_TIME // len(genes))
            tasks += [(genes, incomplete[first : first + step]) for first in range(0, len(incomplete), step)]
        if not tasks:
            return
        filled = [None] * len(tasks)

        def fill(task: int, _: int) -> None:
            genes, incomplete = map(job.upload, tasks[task])
            filled[task] = _fill_from_neighbours(job, self._values[genes], incomplete)

        job.for_array_ranges(fill, len(tasks), 1)
        rows = job.upload(np.concatenate([genes[incomplete] for genes, incomplete in tasks]))
        self._unit[rows] = make_profiles(job, job.xp.concatenate(filled)).unit


def _fill_from_neighbours(job: Job, module: DeviceArray, incomplete: DeviceArray) -> DeviceArray:
    """Return the rows ``incomplete``, with each missing value replaced by the mean of the nearest genes."""
    xp = job.xp
    present = (~xp.isnan(module)).astype(np.float64)
    level = xp.nansum(module) / present.sum()  # taken out so that the squares below lose no digits
    values = xp.where(present > 0, module - level, 0)
    own = values[incomplete]
    own_present = present[incomplete]

    shared = own_present @ present.T
    squares = (own * own) @ present.T + own_present @ (values * values).T - 2 * own @ values.T
    distances = xp.where(shared > 0, squares / xp.maximum(shared, 1), np.inf)
    distances[xp.arange(len(incomplete)), incomplete] = np.inf
    count = max(1, min(IMPUTING_NEIGHBOURS, len(module) - 1))
    nearest = xp.argpartition(distances, count - 1, axis=1)[:, :count]

    estimate = own.sum(axis=1, keepdims=True) / own_present.sum(axis=1, keepdims=True)
    # Where the neighbours lack the sample too, the module's mean stands in, and failing that the gene's own.
    for totals, counts in (
        (values.sum(axis=0), present.sum(axis=0)),
        (values[nearest].sum(1), present[nearest].sum(1)),
    ):
        estimate = xp.where(counts > 0, totals / xp.maximum(counts, 1), estimate)
    return xp.where(own_present > 0, own, estimate)


def _leading_vectors(job: Job, unit: DeviceArray, modules: list[np.ndarray]) -> np.ndarray:
    """Find each module's leading singular vector by Lanczos iteration. One kernel call serves all modules.

    A real module needs about a dozen products, where a full SVD would cost as much as hundreds.
    """
    samples = unit.shape[1]
    active = np.arange(len(modules))
    start = np.sin(np.arange(1.0, samples + 1) ** 2)  # fixed, and unlike any expression pattern
    basis = np.tile(start / np.linalg.norm(start), (len(modules), 1, 1))
    projected = np.zeros((len(modules), 0, 0))  # Z.T @ Z as seen from the basis
    vectors = np.empty((len(modules), samples))
    steps = 0
    while len(active):
        groups = Groups.of([modules[module] for module in active])
        multiply = kernels(job).gram_multiplier(job, unit, groups)
        more = min(samples - steps, max(4, steps // 3) if steps else 8)
        basis = np.pad(basis, ((0, 0), (0, more), (0, 0)))
        projected = np.pad(projected, ((0, 0), (0, more), (0, more)))
        for step in range(steps, steps + more):
            known = basis[:, : step + 1]
            rest = multiply(basis[:, step])[:, :-1, None]
            for _ in range(2):  # the second time removes the first's rounding errors
                along = known @ rest
                rest = rest - known.transpose(0, 2, 1) @ along
                projected[:, step, : step + 1] += along[..., 0]
            length = np.linalg.norm(rest[..., 0], axis=1)
            basis[:, step + 1] = rest[..., 0] / np.where(length > 1e-13 * groups.sizes, length, np.inf)[:, None]
        steps += more

        eigenvalues, eigenvectors = np.linalg.eigh(projected)
        top = eigenvectors[..., -1]
        done = (length * np.abs(top[:, -1]) <= TOLERANCE * eigenvalues[:, -1]) | (steps == samples)
        vectors[active[done]] = (top[done, None] @ basis[done, :steps])[:, 0]
        active = active[~done]
        basis = basis[~done]
        projected = projected[~done]
        job.report()
    return vectors
