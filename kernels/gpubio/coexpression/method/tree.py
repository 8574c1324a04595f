"""The gene tree."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gpubio.coexpression.backend import kernels
from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.compute.jit import kernel
from gpubio.runtime.jobs.job import Job


class Tree(NamedTuple):
    """Merges by rising height. As in SciPy, nodes below the number of leaves are leaves, and the merges follow."""

    left: np.ndarray
    """The child that was formed first."""
    right: np.ndarray
    height: np.ndarray

    def to_table(self) -> pd.DataFrame:
        """In the notation of R's hclust: -i is leaf i and +j is merge j, both counted from 1."""
        leaves = len(self.height) + 1
        left, right = (np.where(node < leaves, -node - 1, node - leaves + 1) for node in (self.left, self.right))
        return pd.DataFrame({"left": left, "right": right, "height": self.height})

    @classmethod
    def from_table(cls, table: pd.DataFrame) -> "Tree":
        children = table[["left", "right"]].to_numpy(np.int64).T
        left, right = nodes = np.ascontiguousarray(np.where(children < 0, -children - 1, children + len(table)))
        each_node_once = np.array_equal(np.sort(nodes, axis=None), np.arange(2 * len(table)))
        if not each_node_once or (children > np.arange(len(table))).any():
            raise ValueError("the merges do not form a tree")
        return cls(left, right, table["height"].to_numpy(np.float64, copy=True))

    def leaf_order(self) -> np.ndarray:
        """The leaves from left to right as R draws them."""
        return lay_out(self, node_sizes(self), np.ones(len(self.height), bool))[0]


def average_linkage(job: Job, overlaps: DeviceArray) -> Tree:
    """Cluster on the distance 1 - overlap, destroying ``overlaps``."""
    if len(overlaps) < 2:
        return Tree(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
    merges = kernels(job).average_linkage(job, overlaps)
    order = np.lexsort((merges.kept, merges.size, -merges.overlap))  # at equal heights a child is smaller, so earlier
    left, right = _number_nodes(merges.kept[order], merges.dropped[order])
    return Tree(left, right, 1 - merges.overlap[order])


def node_sizes(tree: Tree) -> np.ndarray:
    return _node_sizes(tree.left, tree.right)


@kernel
def lay_out(tree: Tree, size: np.ndarray, left_first: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Put the leaves in a row, in which node i covers ``order[start[i]:start[i] + size[i]]``."""
    leaves = len(tree.height) + 1
    order = np.empty(leaves, np.int64)
    start = np.zeros(2 * leaves - 1, np.int64)
    for merge in range(leaves - 2, -1, -1):
        first = tree.left[merge]
        second = tree.right[merge]
        if not left_first[merge]:
            first, second = second, first
        start[first], start[second] = start[leaves + merge], start[leaves + merge] + size[first]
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
    node = np.arange(len(kept) + 1)
    left = np.empty_like(kept)
    right = np.empty_like(kept)
    for merge in range(len(kept)):
        a = node[kept[merge]]
        b = node[dropped[merge]]
        left[merge], right[merge], node[kept[merge]] = min(a, b), max(a, b), len(node) + merge
    return left, right
