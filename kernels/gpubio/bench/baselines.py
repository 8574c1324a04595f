"""Each analysis as a competent person would first write it, on one thread."""

from typing import Any

import numpy as np

from gpubio.runtime.compute.jit import kernel

SEED_LENGTH = 20


def gene_tree(values: np.ndarray, power: int) -> np.ndarray:
    """The heights of the merges, by average linkage on topological overlap."""
    from scipy.cluster.hierarchy import linkage
    from scipy.spatial.distance import squareform

    adjacency = abs(np.corrcoef(values)) ** power
    np.fill_diagonal(adjacency, 0)
    degrees = adjacency.sum(axis=1)
    overlap = (adjacency @ adjacency + adjacency) / (np.minimum.outer(degrees, degrees) + 1 - adjacency)
    return linkage(squareform(1 - overlap, checks=False), "average")[:, 2]


@kernel
def best_triple(calls: np.ndarray, status: np.ndarray) -> float:
    """The highest balanced accuracy. ``calls`` has a row for each SNP."""
    best = 0.0
    cases = status.sum()
    counts = np.zeros((27, 2))
    for a in range(len(calls)):
        for b in range(a):
            for c in range(b):
                counts[:] = 0
                for person in range(len(status)):
                    counts[9 * calls[a, person] + 3 * calls[b, person] + calls[c, person], status[person]] += 1
                accuracy = 0.0
                for cell in range(27):
                    accuracy += max(counts[cell, 0] / (len(status) - cases), counts[cell, 1] / cases) / 2
                best = max(best, accuracy)
    return best


def bound_at_end(count: int, edge: float, steps: int, spread: float, radius: float, binds: float, parts: float) -> int:
    """A + B <-> C in a periodic cube. ``spread`` is a step's SD; the last two are chances in a step."""
    from scipy.spatial import cKDTree

    rng = np.random.default_rng(0)
    a, b = rng.uniform(0, edge, (2, count // 2, 3))
    c = np.empty((0, 3))
    for _ in range(steps):
        a, b, c = ((points + rng.normal(0, spread, points.shape)) % edge for points in (a, b, c))
        near = cKDTree(a, boxsize=edge).sparse_distance_matrix(cKDTree(b, boxsize=edge), radius, output_type="ndarray")
        near = rng.permutation(near[rng.random(len(near)) < binds])
        for side in "ij":
            near = near[np.unique(near[side], return_index=True)[1]]
        splits = rng.random(len(c)) < parts
        freed = c[splits]
        c = np.vstack([c[~splits], a[near["i"]]])
        apart = rng.normal(size=freed.shape)
        apart *= radius * rng.random((len(freed), 1)) ** (1 / 3) / np.linalg.norm(apart, axis=1, keepdims=True)
        a = np.vstack([np.delete(a, near["i"], 0), freed])
        b = np.vstack([np.delete(b, near["j"], 0), freed + apart])
    return len(c)


def profile_hits(profiles: Any, proteins: Any) -> int:
    import pyhmmer

    return sum(len(hits.reported) for hits in pyhmmer.hmmsearch(profiles, proteins, cpus=1, bit_cutoffs="gathering"))


def seed_table(genome: bytes) -> dict[bytes, int]:
    """Of every tenth word."""
    return {genome[at : at + SEED_LENGTH]: at for at in range(0, len(genome) - SEED_LENGTH, 10)}


def read_starts(genome: bytes, table: dict[bytes, int], fastq: bytes) -> np.ndarray:
    """Where each read that has a seed lies with the fewest mismatches. It finds no gaps and writes no records."""
    complements = bytes.maketrans(b"ACGT", b"TGCA")
    starts = []
    for read in fastq.splitlines()[1::4]:
        candidates = set()
        for strand in (read, read.translate(complements)[::-1]):
            words = ((at, strand[at : at + SEED_LENGTH]) for at in range(len(read) - SEED_LENGTH + 1))
            candidates |= {(table[word] - at, strand) for at, word in words if word in table}
        scored = [(sum(map(int.__ne__, strand, genome[max(0, at) : at + len(read)])), at) for at, strand in candidates]
        starts += [min(scored)[1]] if scored else []
    return np.array(starts, np.int64)
