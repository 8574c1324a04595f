"""Trees of genes and of samples, by average linkage."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gpubio.coexpression.backend import kernels
from gpubio.runtime.compute import host
from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.compute.jit import kernel
from gpubio.runtime.errors import InputError, byte_size
from gpubio.runtime.jobs.job import Job

BYTES_PER_SAMPLE_PAIR = 48  # the sums behind the distances take six float64 matrices at their peak


class Tree(NamedTuple):
    """Merges in order of rising height. As in SciPy, the leaves are numbered first and the merges after them."""

    left: np.ndarray
    """The child that was formed first."""
    right: np.ndarray
    height: np.ndarray

    def to_table(self) -> pd.DataFrame:
        """Write the merges as R's hclust does: -i is leaf i and +j is merge j, both counted from 1."""
        leaves = len(self.height) + 1
        left, right = (np.where(node < leaves, -node - 1, node - leaves + 1) for node in (self.left, self.right))
        return pd.DataFrame({"left": left, "right": right, "height": self.height})

    @classmethod
    def from_table(cls, table: pd.DataFrame) -> "Tree":
        children = table[["left", "right"]].to_numpy(np.int64).T
        nodes = np.ascontiguousarray(np.where(children < 0, -children - 1, children + len(table)))
        each_node_once = np.array_equal(np.sort(nodes, axis=None), np.arange(2 * len(table)))
        if not each_node_once or (children > np.arange(len(table))).any():
            raise ValueError("the merges do not form a tree")
        return cls(nodes[0], nodes[1], table["height"].to_numpy(np.float64, copy=True))

    def leaf_order(self) -> np.ndarray:
        """Return the leaves from left to right, as R draws them."""
        return lay_out(self, node_sizes(self), np.ones(len(self.height), bool))[0]


def average_linkage(job: Job, overlaps: DeviceArray) -> Tree:
    """Cluster genes on the distance 1 - overlap. This overwrites ``overlaps``."""
    if len(overlaps) < 2:
        return Tree(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
    merges = kernels(job).average_linkage(job, overlaps)
    order = np.lexsort((merges.kept, merges.size, -merges.overlap))  # at equal heights a child is smaller, so earlier
    left, right = _number_nodes(merges.kept[order], merges.dropped[order])
    return Tree(left, right, 1 - merges.overlap[order])


def cluster_samples(values: np.ndarray) -> Tree:
    """Cluster the columns of a genes x samples table on their Euclidean distances."""
    from scipy.cluster.hierarchy import linkage
    from scipy.spatial.distance import squareform

    samples = values.shape[1]
    if samples < 2:
        raise InputError(f"A sample tree needs 2 samples or more; this table has {samples}.")
    if (needed := BYTES_PER_SAMPLE_PAIR * samples**2) > (free := host.available_memory()):
        raise InputError(
            f"A tree of {samples:,} samples needs {byte_size(needed)} of memory, and {byte_size(free)} is free. "
            "Choose some of the samples."
        )
    merges = linkage(squareform(_sample_distances(values), checks=False), "average")
    return Tree(merges[:, 0].astype(np.int64), merges[:, 1].astype(np.int64), merges[:, 2])


def _sample_distances(values: np.ndarray) -> np.ndarray:
    """Measure each distance over the genes that both samples have, and scale it up to all genes, as R does.

    Samples that share no gene get the largest distance.
    """
    squares, shared = np.zeros((2, values.shape[1], values.shape[1]))
    for part in np.array_split(values, 1 + len(values) // 4096):
        present = (~np.isnan(part)).astype(np.float64)
        means = np.nansum(part, axis=1, keepdims=True) / np.maximum(1, present.sum(axis=1, keepdims=True))
        centred = np.nan_to_num(part - means)
        one_sided = (centred * centred).T @ present
        squares += one_sided + one_sided.T - 2 * centred.T @ centred
        shared += present.T @ present
    distances = np.sqrt(np.maximum(0, squares) * len(values) / np.maximum(1, shared))
    return np.where(shared > 0, distances, distances.max())


def node_sizes(tree: Tree) -> np.ndarray:
    """Return the number of leaves under each node."""
    return _node_sizes(tree.left, tree.right)


@kernel
def lay_out(tree: Tree, size: np.ndarray, left_first: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Put the leaves in a row. Return ``order`` and ``start``: node i covers ``order[start[i]:start[i] + size[i]]``."""
    leaves = len(tree.height) + 1
    order = np.empty(leaves, np.int64)
    start = np.zeros(2 * leaves - 1, np.int64)
    for merge in range(leaves - 2, -1, -1):
        first = tree.left[merge]
        second = tree.right[merge]
        if not left_first[merge]:
            first, second = second, first
        start[first] = start[leaves + merge]
        start[second] = start[first] + size[first]
    for leaf in range(leaves):
        order[start[leaf]] = leaf
    return order, start


@kernel
def _node_sizes(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    size = np.ones(2 * len(left) + 1, np.int64)
    for merge in range(len(left)):
        size[len(left) + 1 + merge] = size[left[merge]] + size[right[merge]]
    return size


@kernel
def _number_nodes(kept: np.ndarray, dropped: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Turn merges of clusters, which go by their lowest leaf, into the left and right nodes of a ``Tree``."""
    node = np.arange(len(kept) + 1)
    left = np.empty_like(kept)
    right = np.empty_like(kept)
    for merge in range(len(kept)):
        a = node[kept[merge]]
        b = node[dropped[merge]]
        left[merge] = min(a, b)
        right[merge] = max(a, b)
        node[kept[merge]] = len(node) + merge
    return left, right
