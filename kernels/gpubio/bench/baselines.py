"""Each analysis as a competent person would first write it, on one thread."""

import math
import statistics
import time
from typing import Any, NamedTuple

import numpy as np

from gpubio.pbn import Model
from gpubio.pbn.data.dynamics import Dynamics
from gpubio.pbn.method import two_state
from gpubio.pbn.options import DynamicsOptions
from gpubio.runtime.compute.jit import kernel

STEPS_AT_ONCE = 100_000
SEED_LENGTH = 20


def gene_tree(values: np.ndarray, power: int) -> np.ndarray:
    """Cluster genes by average linkage on their topological overlap, and return the heights of the merges."""
    from scipy.cluster.hierarchy import linkage
    from scipy.spatial.distance import squareform

    adjacency = abs(np.corrcoef(values)) ** power
    np.fill_diagonal(adjacency, 0)
    degrees = adjacency.sum(axis=1)
    overlap = (adjacency @ adjacency + adjacency) / (np.minimum.outer(degrees, degrees) + 1 - adjacency)
    return linkage(squareform(1 - overlap, checks=False), "average")[:, 2]


@kernel
def best_triple(calls: np.ndarray, status: np.ndarray) -> float:
    """Return the highest balanced accuracy of any three SNPs. ``calls`` has a row for each SNP."""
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


class TruthTables(NamedTuple):
    """A network's rules as flat arrays. Each ``first_`` array says where an item's part of the next begins."""

    first_predictor: np.ndarray
    thresholds: np.ndarray
    """Each predictor's cumulative probability, in 32 bits."""
    first_parent: np.ndarray
    parents: np.ndarray
    first_word: np.ndarray
    words: np.ndarray


class PbnSimulator:
    """The published design for Boolean networks: one trajectory and packed truth tables, compiled.

    The update is synchronous, with exclusive noise. As in ASSA-PBN, each node draws for its flip and for its predictor.
    """

    def __init__(self, model: Model, perturbation: float = 0.001) -> None:
        dynamics = Dynamics.of(model, DynamicsOptions())
        circuit = model._circuit.copy()
        by_node = [dynamics.predictors(circuit, node) for node in range(len(model.nodes))]
        parents = []
        words = []
        for predictor in (predictor for own in by_node for predictor in own):
            own = circuit.support([predictor.literal])
            rows = np.arange(max(32, 2 ** len(own)))
            columns = {parent: (rows >> place & 1).astype(bool) for place, parent in enumerate(own)}
            (truth,) = circuit.evaluate([predictor.literal], columns.__getitem__, np.zeros(len(rows), bool))
            parents.append(own)
            words.append(np.packbits(truth, bitorder="little").view(np.uint32))

        def starts(lists: list) -> np.ndarray:
            return np.cumsum([0, *map(len, lists)]).astype(np.uint32)

        cumulative = np.concatenate([np.cumsum([predictor.probability for predictor in own]) for own in by_node])
        thresholds = (cumulative * 2**32).astype(np.int64)
        flat = np.array([parent for own in parents for parent in own], np.uint32)
        self._tables = TruthTables(
            starts(by_node), thresholds, starts(parents), flat, starts(words), np.concatenate(words)
        )
        self._flip_below = int(perturbation * 2**32)
        self._generator = np.array([12345])
        self._state = np.random.default_rng(0).integers(0, 2, len(by_node), np.uint8)

    def run(self, steps: int) -> np.ndarray:
        """Return two rows: for each node, how many steps ended with it on, and how many changed it."""
        counts = np.zeros((2, len(self._state)), np.int64)
        _simulate_network(self._tables, self._state, self._generator, self._flip_below, steps, counts)
        return counts

    def two_state(self, nodes: list[int], precision: float, max_seconds: float) -> np.ndarray | None:
        """The nodes' probabilities by the two-state rule, or None if that takes too long."""
        z = statistics.NormalDist().inv_cdf(0.975)
        started = time.perf_counter()
        self.run(STEPS_AT_ONCE // 10)
        counts = np.zeros((2, len(nodes)))
        steps = 0
        while time.perf_counter() - started < max_seconds:
            counts = counts + self.run(STEPS_AT_ONCE)[:, nodes]
            steps = steps + STEPS_AT_ONCE
            on, changes = counts
            variance = two_state.variance(changes / 2 / np.maximum(1, steps - on), changes / 2 / np.maximum(1, on))
            if steps >= math.ceil(variance.max() * (z / precision) ** 2):
                return on / steps
        return None


@kernel
def _simulate_network(
    tables: TruthTables, state: np.ndarray, generator: np.ndarray, flip_below: int, steps: int, counts: np.ndarray
) -> None:
    new = state.copy()
    random = generator[0]
    on = counts[0]
    changes = counts[1]
    for _ in range(steps):
        flips = 0
        for node in range(len(state)):
            random = random * 6364136223846793005 + 1442695040888963407
            flip = (random >> 32 & 0xFFFFFFFF) < flip_below
            new[node] = state[node] ^ flip
            flips = flips + flip
        for node in range(0 if flips else len(state)):
            predictor = np.uint64(tables.first_predictor[node])
            last = np.uint64(tables.first_predictor[node + 1] - 1)
            if predictor < last:
                random = random * 6364136223846793005 + 1442695040888963407
                while predictor < last and (random >> 32 & 0xFFFFFFFF) >= tables.thresholds[predictor]:
                    predictor += np.uint64(1)
            row = np.int64(0)
            first = tables.first_parent[predictor]
            for place in range(first, tables.first_parent[predictor + np.uint64(1)]):
                row |= np.int64(state[tables.parents[place]]) << np.int64(place - first)
            new[node] = tables.words[np.uint64(tables.first_word[predictor] + (row >> 5))] >> (row & 31) & 1
        for node in range(len(state)):
            on[node] += new[node]
            changes[node] += new[node] ^ state[node]
            state[node] = new[node]
    generator[0] = random


def bound_at_end(
    count: int, edge: float, steps: int, *, step_sd: float, radius: float, p_bind: float, p_unbind: float
) -> int:
    """Simulate A + B <-> C in a periodic cube, and return the last count of C. The probabilities are for one step."""
    from scipy.spatial import cKDTree

    rng = np.random.default_rng(0)
    a, b = rng.uniform(0, edge, (2, count // 2, 3))
    c = np.empty((0, 3))
    for _ in range(steps):
        a, b, c = ((points + rng.normal(0, step_sd, points.shape)) % edge for points in (a, b, c))
        near = cKDTree(a, boxsize=edge).sparse_distance_matrix(cKDTree(b, boxsize=edge), radius, output_type="ndarray")
        near = rng.permutation(near[rng.random(len(near)) < p_bind])
        for side in "ij":
            near = near[np.unique(near[side], return_index=True)[1]]
        splits = rng.random(len(c)) < p_unbind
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
    """Index the word that starts at every tenth base."""
    return {genome[at : at + SEED_LENGTH]: at for at in range(0, len(genome) - SEED_LENGTH, 10)}


def read_starts(genome: bytes, table: dict[bytes, int], fastq: bytes) -> np.ndarray:
    """Place each read that has a seed where it has the fewest mismatches. This finds no gaps and writes no records."""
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
