"""Follows single trajectories without noise, for the search for attractors in a large network."""

import numpy as np

from gpubio.pbn.data.circuit import VARIABLE
from gpubio.pbn.data.dynamics import Dynamics
from gpubio.pbn.data.network import Predictor, as_constants
from gpubio.runtime.compute.jit import inlined, kernel
from gpubio.runtime.jobs.job import Job

GATES_PER_RANGE = 2**24


class Trajectories:
    """A network's rules, in the form in which the kernels below apply them to one state at a time.

    The kernels keep values in *slots*: first the nodes, then the constant false, then the gates of one predictor.
    """

    def __init__(self, dynamics: Dynamics) -> None:
        self.circuit = dynamics.network._circuit.copy()
        self.node_count = dynamics.node_count
        self._is_synchronous = dynamics.is_synchronous
        clamped = {node: (Predictor(1.0, literal),) for node, literal in as_constants(dynamics.clamps).items()}
        predictors = [clamped.get(node) or dynamics.predictors(self.circuit, node) for node in range(self.node_count)]
        self.literals = [predictor.literal for own in predictors for predictor in own]
        self.node_of_literal = [node for node, own in enumerate(predictors) for _ in own]
        programs = [self._program(literal) for literal in self.literals]
        self._gates = np.concatenate(programs)
        self._first_gate = np.cumsum([0, *map(len, programs)])
        self._first_predictor = np.cumsum([0, *map(len, predictors)])
        self._probabilities = np.array([predictor.probability for own in predictors for predictor in own])
        self._slots = self.node_count + 1 + max(map(len, programs))

    def _program(self, literal: int) -> np.ndarray:
        """The pairs of slots to AND, each slot doubled, plus 1 if it is negated. The last pair gives the literal."""
        slots = {0: self.node_count}
        pairs: list[tuple[int, int]] = []

        def signed(operand: int) -> int:
            return 2 * slots[operand >> 1] + (operand & 1)

        for gate in self.circuit.cone([literal]):
            a, b = self.circuit.gates[gate]
            slots[gate] = b if a == VARIABLE else self.node_count + 1 + len(pairs)
            if a != VARIABLE:
                pairs.append((signed(a), signed(b)))
        return np.array([*pairs, (signed(literal), signed(literal))], np.uint32)

    def advance(self, job: Job, states: np.ndarray, sweeps: int, generator: np.random.Generator) -> None:
        """Advance the states (states x nodes) in place. A sweep is as many updates as there are nodes."""
        seeds = generator.integers(0, 2**64, len(states), dtype=np.uint64)
        rules = (self._gates, self._first_gate, self._first_predictor, self._probabilities)

        def work(first: int, last: int) -> None:
            own = states[first:last].view(np.uint8)
            values = np.zeros(self._slots, np.uint8)
            _advance(own, seeds[first:last], sweeps, self._is_synchronous, *rules, values)

        job.threads.for_ranges(work, len(states), GATES_PER_RANGE // (sweeps * len(self._gates)))

    def possible_values(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Two arrays of states x nodes: whether some predictor of the node gives 0, and whether some gives 1."""
        possible = np.zeros((2, *states.shape), bool)
        values = np.zeros(self._slots, np.uint8)
        _possible_values(states.view(np.uint8), self._gates, self._first_gate, self._first_predictor, values, possible)
        return possible[0], possible[1]


@inlined
def _evaluate_predictor(
    predictor: int, gates: np.ndarray, first_gate: np.ndarray, values: np.ndarray, nodes: int
) -> int:
    value = 0
    first = first_gate[predictor]
    for gate in range(first, first_gate[predictor + 1]):
        a = gates[gate, 0]
        b = gates[gate, 1]
        value = (values[a >> 1] ^ a) & (values[b >> 1] ^ b) & 1
        values[nodes + 1 + gate - first] = value
    return value


@inlined
def _uniform(counter: np.uint64) -> tuple[np.uint64, float]:
    """One step of SplitMix64. Returns the next counter, and a random number in [0, 1)."""
    counter += np.uint64(0x9E3779B97F4A7C15)
    mixed = (counter ^ counter >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ mixed >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return counter, float((mixed ^ mixed >> np.uint64(31)) >> np.uint64(11)) * 2.0**-53


@kernel
def _advance(
    states: np.ndarray,
    seeds: np.ndarray,
    sweeps: int,
    is_synchronous: bool,
    gates: np.ndarray,
    first_gate: np.ndarray,
    first_predictor: np.ndarray,
    probabilities: np.ndarray,
    values: np.ndarray,
) -> None:
    nodes = states.shape[1]
    for sample in range(len(states)):
        counter = seeds[sample]
        for _ in range(sweeps):
            for node in range(nodes):
                values[node] = states[sample, node]
            for turn in range(nodes):
                node = turn
                if not is_synchronous:
                    counter, draw = _uniform(counter)
                    node = int(draw * nodes)
                predictor = first_predictor[node]
                last = first_predictor[node + 1] - 1
                if predictor < last:
                    counter, draw = _uniform(counter)
                    while predictor < last and draw >= probabilities[predictor]:
                        draw -= probabilities[predictor]
                        predictor += 1
                states[sample, node] = _evaluate_predictor(predictor, gates, first_gate, values, nodes)
                if not is_synchronous:
                    values[node] = states[sample, node]


@kernel
def _possible_values(
    states: np.ndarray,
    gates: np.ndarray,
    first_gate: np.ndarray,
    first_predictor: np.ndarray,
    values: np.ndarray,
    possible: np.ndarray,
) -> None:
    nodes = states.shape[1]
    for sample in range(len(states)):
        for node in range(nodes):
            values[node] = states[sample, node]
        for node in range(nodes):
            for predictor in range(first_predictor[node], first_predictor[node + 1]):
                possible[_evaluate_predictor(predictor, gates, first_gate, values, nodes), sample, node] = True
