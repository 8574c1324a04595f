"""The tree of samples, in which outliers and batches show."""

from typing import Any

import numpy as np
import pandas as pd

from gpubio.coexpression.expression import read_expression
from gpubio.coexpression.options import CHOICES
from gpubio.coexpression.orientation import oriented
from gpubio.coexpression.transforms import transformed
from gpubio.coexpression.tree import Tree
from gpubio.runtime import checks
from gpubio.runtime.compute import host
from gpubio.runtime.compute.threads import Threads
from gpubio.runtime.errors import InputError

MOST_SAMPLES = 10_000


def sample_tree(expression: Any, *, genes_in: str = "auto", transform: str = "auto") -> pd.DataFrame:
    """Average linkage on Euclidean distances, as R's ``hclust(dist(x), "average")``. The options are ``build``'s.

    Returns the merges: in ``left`` and ``right``, -i is the i-th sample and +j the j-th merge.
    """
    from scipy.cluster.hierarchy import linkage
    from scipy.spatial.distance import squareform

    transform = checks.choice("transform", transform, CHOICES["transform"])
    data = oriented(read_expression(expression, genes_in=genes_in), None)
    if not 2 <= len(data.samples) <= MOST_SAMPLES:
        raise InputError(f"A sample tree takes 2 to {MOST_SAMPLES:,} samples; this table has {len(data.samples):,}.")
    with Threads(host.usable_cores(), lambda _: None) as threads:
        values = transformed(threads, data, transform).values
    merges = linkage(squareform(_distances(values), checks=False), "average")
    return Tree(merges[:, 0].astype(np.int64), merges[:, 1].astype(np.int64), merges[:, 2]).to_table()


def _distances(values: np.ndarray) -> np.ndarray:
    """Over the genes that two samples share, scaled up to all genes. Samples that share none lie furthest apart."""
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
