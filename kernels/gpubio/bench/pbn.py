"""The published design of a PBN simulator, as a baseline: one trajectory, packed truth tables, compiled."""

import math
import statistics
import time
from typing import NamedTuple

import numpy as np

from gpubio.pbn import Model
from gpubio.pbn.data.dynamics import Dynamics
from gpubio.pbn.method import two_state
from gpubio.pbn.options import DynamicsOptions
from gpubio.runtime.compute.jit import kernel

STEPS_AT_ONCE = 100_000


class Tables(NamedTuple):
    first_predictor: np.ndarray
    thresholds: np.ndarray
    """Each predictor's cumulative probability, in 32 bits."""
    first_parent: np.ndarray
    parents: np.ndarray
    first_word: np.ndarray
    words: np.ndarray


class Baseline:
    """Synchronous update with exclusive noise. As in ASSA-PBN, each node draws for its flip and for its predictor."""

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

        thresholds = np.concatenate([np.cumsum([p.probability for p in own]) * 2**32 for own in by_node]).astype(
            np.int64
        )
        flat = np.array([parent for own in parents for parent in own], np.uint32)
        self._tables = Tables(starts(by_node), thresholds, starts(parents), flat, starts(words), np.concatenate(words))
        self._flip_below = int(perturbation * 2**32)
        self._generator = np.array([12345])
        self._state = np.random.default_rng(0).integers(0, 2, len(by_node), np.uint8)

    def run(self, steps: int) -> np.ndarray:
        """For each node, the steps that ended with it on; and its changes."""
        counts = np.zeros((2, len(self._state)), np.int64)
        _simulate(self._tables, self._state, self._generator, self._flip_below, steps, counts)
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
def _simulate(
    tables: Tables, state: np.ndarray, generator: np.ndarray, flip_below: int, steps: int, counts: np.ndarray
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
