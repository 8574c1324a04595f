"""One step of a network, applied to the probabilities of all its states without forming the transition matrix."""

from typing import Any

import numpy as np
import pandas as pd

from gpubio.pbn.data.dynamics import Dynamics
from gpubio.pbn.method.state_space import StateSpace
from gpubio.runtime.compute import host
from gpubio.runtime.compute.jit import kernel
from gpubio.runtime.errors import InputError, byte_size, counted
from gpubio.runtime.jobs.job import Job

MOST_BRANCHES = 2**25
BYTES_PER_BRANCH = 80
FIRST_SAMPLE = 2**14
OPERATIONS_PER_SECOND = 1e9
SECONDS_PER_CALL = 3e-5


def check_size(space: StateSpace, most_nodes: int, bytes_per_state: int, otherwise: str) -> None:
    """Refuse more states than can be listed. ``otherwise`` is a sentence that names the alternative."""
    nodes = len(space.nodes)
    free = host.available_memory()
    fitting = max(0, min(most_nodes, (free // bytes_per_state).bit_length() - 1))
    if nodes > fitting:
        limit = f"at most {fitting}" + (f" in the {byte_size(free)} of free memory" if fitting < most_nodes else "")
        raise InputError(
            f"The model has {counted(nodes, 'unclamped node')}, and the exact method takes {limit}. "
            f"Clamp {nodes - fitting:,} more. {otherwise}"
        )


class TooManyBranches(InputError):
    """The choices among predictors lead to more successors than can be listed."""


class Rules:
    """What the predictors of the unclamped nodes compute in every state."""

    def __init__(self, job: Job, dynamics: Dynamics, space: StateSpace) -> None:
        self.job = job
        self.space = space
        circuit = dynamics.model._circuit.copy()
        predictors = {node: dynamics.predictors(circuit, node) for node in space.nodes}
        literals = [predictor.literal for own in predictors.values() for predictor in own]
        tables = iter(space.truth_tables(circuit, literals, job.report))
        self._tables = {node: [(p.probability, next(tables)) for p in own] for node, own in predictors.items()}
        self.choosing = [node for node, own in predictors.items() if len({p.literal for p in own}) > 1]

    def chance_of_one(self, node: int, states: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Exactly 0 or 1 where the predictors agree."""
        self.job.report()
        chance: Any = 0.0
        total = 0.0
        for probability, table in self._tables[node]:
            chance += probability * self.space.unpacked(table)[states]
            total += probability
        return chance / total

    def chance_of_change(self, node: int) -> np.ndarray:
        chance = self.chance_of_one(node)
        where_on = chance.reshape(-1, 2, self.space.bit[node])[:, 1]
        np.subtract(1, where_on, out=where_on)
        return chance

    def successors(self) -> np.ndarray:
        """Each state after a synchronous step, with the nodes that choose among predictors left at 0."""
        successors = np.zeros(self.space.size, np.int32)
        for node in self.space.nodes:
            successors <<= 1
            if node not in self.choosing:
                successors |= self.space.unpacked(self._tables[node][0][1])
            self.job.report()
        return successors

    def synchronous_factors(self) -> list[Any]:
        """Sparse matrices that, applied in turn to a law, make a synchronous step.

        Each settles one node's choice. Between two of them a trajectory is its new state so far, and the *outlook*:
        the chances of the nodes still to choose. Trajectories that agree in both are merged, which usually leaves far
        fewer entries than a state's 2^choices successors.
        """
        from scipy.sparse import csc_array

        size = self.space.size
        successors = self.successors()
        room = min(MOST_BRANCHES, host.available_memory() // BYTES_PER_BRANCH)
        self._refuse_early(successors, room)
        outlook = np.zeros(size, np.int64)
        choices = []
        for node in self.choosing:
            level, chances = pd.factorize(self.chance_of_one(node), sort=True)
            pairs, outlook = np.unique(outlook * len(chances) + level, return_inverse=True)
            choices.append((self.space.bit[node], chances[pairs % len(chances)], pairs // len(chances)))
        reached = outlook * size + successors
        weights = np.ones(size)
        starts = np.arange(size + 1)
        factors = []
        for bit, chance_of, later_outlook in reversed(choices):
            merged, targets = np.unique(reached, return_inverse=True)
            factors.append(csc_array((weights, targets, starts), shape=(len(merged), len(starts) - 1)))
            outlook, state = np.divmod(merged, size)
            outcomes = np.column_stack([1 - chance_of[outlook], chance_of[outlook]])
            possible = outcomes > 0
            starts = np.concatenate([[0], np.cumsum(possible.sum(axis=1))])
            if (room := room - starts[-1]) < 0:
                raise self._too_many()
            reached = np.add.outer(later_outlook[outlook] * size + state, [0, bit])[possible]
            weights = outcomes[possible]
            self.job.report()
        return [*factors, csc_array((weights, reached, starts), shape=(size, len(starts) - 1))]

    def _refuse_early(self, successors: np.ndarray, room: int) -> None:
        """Listing the branches takes seconds. Those of a sample of the states are fewer, and often too many already."""
        count = FIRST_SAMPLE
        size = self.space.size
        while True:
            states = np.random.default_rng(0).integers(size, size=count) if count < size else slice(None)
            if (least := self._fewest_branches(successors, states)) > room:
                raise self._too_many()
            if count >= size or least * (size // count) <= room:
                return
            count *= 8

    def _fewest_branches(self, successors: np.ndarray, states: np.ndarray | slice) -> int:
        """A lower bound: where outlooks merge, the one with most trajectories is taken to hold those of the others."""
        outlook = pd.factorize(successors[states])[0]
        choices = []
        for node in self.choosing:
            level, chances = pd.factorize(self.chance_of_one(node, states))
            outlook, pairs = pd.factorize(outlook * len(chances) + level)
            choices.append((chances[pairs % len(chances)], pairs // len(chances)))
        trajectories = np.ones(outlook.max() + 1, np.int64)
        branches = 0
        for chance, later_outlook in reversed(choices):
            merged = np.zeros((2, later_outlook.max() + 1), np.int64)
            for most, is_possible in zip(merged, (chance < 1, chance > 0), strict=True):
                np.maximum.at(most, later_outlook, trajectories * is_possible)
                branches += int(trajectories @ is_possible)
            trajectories = merged.sum(axis=0)
        return branches

    def _too_many(self) -> TooManyBranches:
        return TooManyBranches(
            f"With {counted(len(self.choosing), 'node')} choosing among predictors, the {self.space.size:,} states "
            "have too many successors for the exact method. Clamp some of those nodes, or simulate instead."
        )


class Chain:
    """The Markov chain on the states of the unclamped nodes."""

    def __init__(self, dynamics: Dynamics, rules: Rules) -> None:
        self._job = rules.job
        space = rules.space
        p = dynamics.perturbation
        noisy = dynamics.perturbable if p else []
        self._perturbation = p
        self._is_exclusive = dynamics.noise == "exclusive"
        self.factors = []
        self.changes = np.empty((0, space.size))
        """Synchronous: matrices to apply in turn. Asynchronous: bits x states, the chance that a step flips it."""
        if dynamics.update == "sync":
            self.factors = rules.synchronous_factors()
        else:
            self.changes = np.empty((len(space.nodes), space.size))
            for row, node in zip(self.changes, reversed(space.nodes), strict=True):
                change = rules.chance_of_change(node)
                if dynamics.noise == "rule" and node in noisy:
                    change = change * (1 - p) + (1 - change) * p
                row[:] = change / len(dynamics.start)
            noisy = [] if dynamics.noise == "rule" else noisy
        self._noisy_bits = np.array([space.bit[node] for node in noisy], np.uint64)
        self._operations = sum(f.nnz for f in self.factors) + self.changes.size + (1 + len(noisy)) * space.size

    def steps_in(self, seconds: float) -> int:
        """On a nominal machine, so that what is solved and what is refused is the same everywhere."""
        return int(seconds / (SECONDS_PER_CALL + self._operations / OPERATIONS_PER_SECOND))

    def step(self, law: np.ndarray) -> np.ndarray:
        """A new array. The map is linear, so ``law`` may be a difference of laws."""
        self._job.report()
        ruled = law
        for factor in self.factors:
            ruled = factor @ ruled
        if not self.factors:
            ruled = law.copy()
            _update_one_node(law, self.changes, ruled)
        if not len(self._noisy_bits):
            return ruled
        flipped = law.copy() if self._is_exclusive else ruled
        _flip_independently(flipped, self._noisy_bits, self._perturbation)
        if self._is_exclusive:
            flipped += (1 - self._perturbation) ** len(self._noisy_bits) * (ruled - law)
        return flipped


@kernel
def _update_one_node(law: np.ndarray, changes: np.ndarray, updated: np.ndarray) -> None:
    """Indices are unsigned, here and below, because the test for negative ones stops the loops being vectorised."""
    for place in range(len(changes)):
        bit = np.uint64(1 << place)
        change = changes[place]
        for first in range(0, len(law), 2 << place):
            for off in range(np.uint64(first), np.uint64(first) + bit):
                flow = law[off] * change[off] - law[off + bit] * change[off + bit]
                updated[off] -= flow
                updated[off + bit] += flow


@kernel
def _flip_independently(law: np.ndarray, bits: np.ndarray, chance: float) -> None:
    for bit in bits:
        for first in range(np.uint64(0), np.uint64(len(law)), bit + bit):
            for off in range(first, first + bit):
                flow = chance * (law[off] - law[off + bit])
                law[off] -= flow
                law[off + bit] += flow


def cycles_reached(job: Job, successors: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The states on the cycles of a map, the cycle of each of those, and the cycle that each state ends in."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    far = successors
    recurrent = np.arange(len(successors), dtype=np.int32)
    while True:
        is_image = np.zeros(len(far), bool)
        is_image[far] = True
        if np.count_nonzero(is_image) == len(recurrent):
            break
        far = far[far]
        recurrent = np.flatnonzero(is_image).astype(np.int32)
        job.report()
    count = len(recurrent)
    place = np.cumsum(is_image, dtype=np.int32) - 1
    links = csr_array((np.ones(count), place[successors[recurrent]], np.arange(count + 1)), shape=(count, count))
    cycle = connected_components(links, connection="strong")[1]
    return recurrent, cycle, cycle[place[far]]
