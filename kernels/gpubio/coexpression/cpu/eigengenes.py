"""The matrix-vector products behind the eigengenes."""

from collections.abc import Callable

import numpy as np

from gpubio.coexpression.data import Groups
from gpubio.runtime.compute.jit import summing_kernel
from gpubio.runtime.jobs.job import Job

GENES_PER_PART = 256
VALUES_PER_TASK = 400_000


def gram_multiplier(job: Job, unit: np.ndarray, groups: Groups) -> Callable[[np.ndarray], np.ndarray]:
    parts_per_group = -(-groups.sizes // GENES_PER_PART)
    first_part = np.cumsum(parts_per_group) - parts_per_group
    group = np.repeat(np.arange(len(first_part)), parts_per_group)
    starts = np.append(
        groups.starts[group] + GENES_PER_PART * (np.arange(len(group)) - first_part[group]), groups.starts[-1]
    )
    parts_per_task = len(group) * VALUES_PER_TASK // (len(groups.members) * unit.shape[1])

    def multiply(vectors: np.ndarray) -> np.ndarray:
        vectors = np.ascontiguousarray(vectors)
        parts = np.zeros((len(group), unit.shape[1] + 1))
        job.threads.for_ranges(
            lambda first, last: _multiply(unit, groups.members, starts, group, vectors, parts, first, last),
            len(group),
            parts_per_task,
        )
        return np.add.reduceat(parts, first_part)

    return multiply


@summing_kernel
def _multiply(
    unit: np.ndarray,
    members: np.ndarray,
    starts: np.ndarray,
    group: np.ndarray,
    vectors: np.ndarray,
    parts: np.ndarray,
    first: int,
    last: int,
) -> None:
    for part in range(first, last):
        vector = vectors[group[part]]
        out = parts[part]
        for gene in members[starts[part] : starts[part + 1]]:
            # Both halves of Z.T @ (Z @ v) while the gene's row is in cache.
            row = unit[gene]
            along = 0.0
            for s in range(len(row)):
                along += row[s] * vector[s]
            for s in range(len(row)):
                out[s] += along * row[s]
            out[len(row)] += along
