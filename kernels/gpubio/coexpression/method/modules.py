"""Trimming, reassigning and merging the modules of the tree cut, as WGCNA's blockwiseModules does."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gpubio.coexpression.data import genes_by_label
from gpubio.coexpression.method.eigengenes import EigengeneSolver
from gpubio.coexpression.method.tree_cut import renumber_by_size
from gpubio.coexpression.options import CutOptions

CORE_KME = 0.5
LEAST_KME = 0.3


@dataclass(frozen=True)
class ModuleRefiner:
    """The steps after the tree cut, with what they need to know of the network."""

    eigengenes_of: EigengeneSolver
    membership: Callable[[np.ndarray], np.ndarray]
    """Takes eigengenes and returns the kME of genes x modules. In an unsigned network that is its absolute value."""
    correlate_eigengenes: Callable[[np.ndarray], np.ndarray]
    """Takes eigengenes and returns their correlations with each other, of the network's kind."""
    options: CutOptions
    min_size: float
    samples: int

    def trim_and_reassign(self, cut_labels: np.ndarray) -> np.ndarray:
        """Return new labels. Modules keep their numbers, so some numbers may be left unused."""
        labels = cut_labels.copy()
        modules = _modules(cut_labels)
        if not modules or not (self.options.trim or self.options.reassign_threshold):
            return labels
        kme = self.membership(self.eigengenes_of(modules).vectors)
        if self.options.trim:
            trim(labels, kme, self.min_size)
        return reassign(labels, kme, self.samples, self.options.reassign_threshold, self.min_size)

    def merge(self, labels: np.ndarray) -> np.ndarray:
        """Merge modules with close eigengenes until none are close, and number them by size."""
        labels = labels.copy()
        while len(modules := _modules(labels)) > 1 and self.options.merge_height > 0:
            vectors = self.eigengenes_of(modules).vectors
            joined = close_groups(1 - self.correlate_eigengenes(vectors), self.options.merge_height)
            if len(set(joined)) == len(modules):
                break
            for genes, first in zip(modules, joined, strict=True):
                labels[genes] = labels[modules[first][0]]
        return renumber_by_size(labels)


def trim(labels: np.ndarray, kme: np.ndarray, min_size: float) -> None:
    """Unassign, in place, weak members and modules without a strong core. Module i is column i - 1 of ``kme``."""
    for genes in _modules(labels):
        own = kme[genes, labels[genes[0]] - 1]
        survives = np.count_nonzero(own > CORE_KME) >= min_size / 3 and np.count_nonzero(own >= LEAST_KME) >= min_size
        labels[genes[own < LEAST_KME] if survives else genes] = 0


def reassign(labels: np.ndarray, kme: np.ndarray, samples: int, threshold: float, min_size: float) -> np.ndarray:
    """Move each assigned gene whose p-value for another module is below ``threshold`` times that for its own."""
    genes = np.flatnonzero(labels)
    if not len(genes):
        return labels
    existing = np.unique(labels[genes])
    best = existing[kme[np.ix_(genes, existing - 1)].argmax(axis=1)]
    prefers_another = best != labels[genes]
    genes = genes[prefers_another]
    best = best[prefers_another]

    def fisher_p(r: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.array([math.erfc(z) for z in np.arctanh(np.abs(r)) * math.sqrt((samples - 3) / 2)])

    moves = fisher_p(kme[genes, best - 1]) < threshold * fisher_p(kme[genes, labels[genes] - 1])
    result = labels.copy()
    sizes = np.bincount(labels)
    result[genes[moves]] = best[moves]
    leavers = np.bincount(labels[genes[moves]], minlength=len(sizes))
    has_become_too_small = (leavers > 0) & (sizes - leavers < min_size)
    result[has_become_too_small[result]] = 0
    return result


def close_groups(distances: np.ndarray, height: float) -> list[int]:
    """Cluster by average linkage up to ``height``, and return for each item the first item of its cluster."""
    distances = distances.copy()
    size = np.ones(len(distances))
    group = np.arange(len(distances))
    np.fill_diagonal(distances, np.inf)
    while distances.min() <= height:
        a, b = sorted(divmod(int(distances.argmin()), len(distances)))
        distances[a] = distances[:, a] = (size[a] * distances[a] + size[b] * distances[b]) / (size[a] + size[b])
        distances[b] = distances[:, b] = np.inf
        size[a] += size[b]
        group[group == b] = a
    return group.tolist()


def _modules(labels: np.ndarray) -> list[np.ndarray]:
    return [genes for label, genes in genes_by_label(labels).items() if label]
