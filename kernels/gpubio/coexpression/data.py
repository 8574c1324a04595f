"""The arrays and codes that the method and its kernels exchange.

The largest array is the *pair store*: one genes x genes square that packs two triangles. Below the diagonal it
holds correlations, and above it overlaps (TOM, or the shared-neighbour similarity). The diagonal means nothing.

Overlaps are kept as they are, never as distances 1 - TOM: most are tiny, and in float32 the subtraction
would round away the digits that order them.
"""

from typing import NamedTuple

import numpy as np

from gpubio.runtime.compute.devices import DeviceArray

# The same codes stand in gpu/correlation.cu and gpu/adjacency.cu.
PEARSON, SPEARMAN, BICOR = range(3)
UNSIGNED, SIGNED, SIGNED_HYBRID, THRESHOLD = range(4)

CORRELATION_CODES = {"pearson": PEARSON, "spearman": SPEARMAN, "bicor": BICOR}
NETWORK_CODES = {"unsigned": UNSIGNED, "signed": SIGNED, "signed-hybrid": SIGNED_HYBRID}
CANDIDATE_POWERS = (*range(1, 11), *range(12, 21, 2))


class Profiles(NamedTuple):
    """Rows of expression values, made ready for one kind of correlation."""

    values: DeviceArray
    """float64, NaN where missing."""
    unit: DeviceArray
    """Each row scored and scaled to length 1, 0 where missing. For rows without gaps, r is the dot product."""
    present: DeviceArray
    order: DeviceArray
    ascending: DeviceArray
    """Each row's samples (int32) and values from lowest to highest, the missing last. No rows for Pearson."""
    gap_starts: DeviceArray
    gap_samples: DeviceArray
    """Row i lacks ``gap_samples[gap_starts[i]:gap_starts[i + 1]]``."""
    method: int
    max_p_outliers: float


class AdjacencyRule(NamedTuple):
    kind: int
    parameter: float
    """The power, or for THRESHOLD the least |r| of an edge."""


class Groups(NamedTuple):
    """Lists of genes laid end to end: group g is ``members[starts[g]:starts[g + 1]]``."""

    members: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, lists: list[np.ndarray]) -> "Groups":
        members = np.concatenate(lists, dtype=np.int64) if lists else np.empty(0, np.int64)
        return cls(members, np.cumsum([0, *map(len, lists)], dtype=np.int64))

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts)


class Merges(NamedTuple):
    """Average linkage's merges in any order. A cluster goes by its lowest leaf, so ``kept < dropped``."""

    kept: np.ndarray
    dropped: np.ndarray
    size: np.ndarray
    overlap: np.ndarray


def genes_by_label(labels: np.ndarray) -> dict[int, np.ndarray]:
    """The positions that carry each label; labels and positions both ascend."""
    order = np.argsort(labels, kind="stable")
    present, firsts = np.unique(labels[order], return_index=True)
    return dict(zip(present.tolist(), np.split(order, firsts[1:]), strict=False))
