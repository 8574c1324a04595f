"""One step of a network, applied to the probabilities of all its states without forming the transition matrix."""

from typing import Any

import numpy as np
import pandas as pd

from gpubio.pbn.cpu.transitions import flip_independently, update_one_node
from gpubio.pbn.data.dynamics import Dynamics
from gpubio.pbn.method.state_space import StateSpace
from gpubio.runtime.compute import host
from gpubio.runtime.errors import InputError, counted
from gpubio.runtime.jobs.job import Job

MOST_BRANCHES = 2**25  # the entries of the sparse matrices of a synchronous step
BYTES_PER_BRANCH = 80
FIRST_SAMPLE = 2**14
OPERATIONS_PER_SECOND = 1e9
SECONDS_PER_CALL = 3e-5


class TooManyBranches(InputError):
    """The choices among predictors lead to more successors than can be listed."""


class TruthTables:
    """What each predictor of the unclamped nodes computes in every state."""

    def __init__(self, job: Job, dynamics: Dynamics, space: StateSpace) -> None:
        self.job = job
        self.space = space
        circuit = dynamics.network._circuit.copy()
        predictors = {node: dynamics.predictors(circuit, node) for node in space.nodes}
        literals = [predictor.literal for own in predictors.values() for predictor in own]
        tables = iter(space.truth_tables(circuit, literals, job.report))
        self._tables = {node: [(rule.probability, next(tables)) for rule in own] for node, own in predictors.items()}
        self.probabilistic_nodes = [node for node, own in predictors.items() if len({rule.literal for rule in own}) > 1]
        """The nodes that choose at random among different predictors."""

    def chance_of_one(self, node: int, states: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The probability that an update turns the node on, in each state. Where its predictors agree, it is 0 or 1."""
        self.job.report()
        chance: Any = 0.0
        total = 0.0
        for probability, table in self._tables[node]:
            chance += probability * self.space.unpacked(table)[states]
            total += probability
        return chance / total

    def chance_of_change(self, node: int) -> np.ndarray:
        """The probability that an update changes the node, in each state."""
        chance = self.chance_of_one(node)
        where_on = chance.reshape(-1, 2, self.space.bit[node])[:, 1]
        np.subtract(1, where_on, out=where_on)
        return chance

    def successors(self) -> np.ndarray:
        """The state that follows each one in a synchronous step, with the probabilistic nodes left at 0."""
        successors = np.zeros(self.space.size, np.int32)
        for node in self.space.nodes:
            successors <<= 1
            if node not in self.probabilistic_nodes:
                successors |= self.space.unpacked(self._tables[node][0][1])
            self.job.report()
        return successors

    def synchronous_factors(self) -> list[Any]:
        """Sparse matrices that make a synchronous step when they are applied to a distribution in turn.

        Each matrix makes one probabilistic node's choice. Between two matrices, a branch is known by its new state so
        far, and by the *pending* chances of the nodes that have yet to choose. Branches that agree in both are merged,
        which usually leaves far fewer entries than the 2^choices successors of every state.
        """
        from scipy.sparse import csc_array

        size = self.space.size
        successors = self.successors()
        room = min(MOST_BRANCHES, host.available_memory() // BYTES_PER_BRANCH)
        self._refuse_early(successors, room)
        pending = np.zeros(size, np.int64)
        choices = []
        for node in self.probabilistic_nodes:
            level, chances = pd.factorize(self.chance_of_one(node), sort=True)
            pairs, pending = np.unique(pending * len(chances) + level, return_inverse=True)
            choices.append((self.space.bit[node], chances[pairs % len(chances)], pairs // len(chances)))
        reached = pending * size + successors
        weights = np.ones(size)
        starts = np.arange(size + 1)
        factors = []
        for bit, chance_of, later_pending in reversed(choices):
            merged, targets = np.unique(reached, return_inverse=True)
            factors.append(csc_array((weights, targets, starts), shape=(len(merged), len(starts) - 1)))
            pending, state = np.divmod(merged, size)
            outcomes = np.column_stack([1 - chance_of[pending], chance_of[pending]])
            possible = outcomes > 0
            starts = np.concatenate([[0], np.cumsum(possible.sum(axis=1))])
            room -= starts[-1]
            if room < 0:
                raise self._too_many()
            reached = np.add.outer(later_pending[pending] * size + state, [0, bit])[possible]
            weights = outcomes[possible]
            self.job.report()
        return [*factors, csc_array((weights, reached, starts), shape=(size, len(starts) - 1))]

    def _refuse_early(self, successors: np.ndarray, room: int) -> None:
        """Listing all branches takes seconds, so first see whether a sample of the states already has too many."""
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
        """A lower bound on the branches of these states. Where several merge, it counts only the largest."""
        pending = pd.factorize(successors[states])[0]
        choices = []
        for node in self.probabilistic_nodes:
            level, chances = pd.factorize(self.chance_of_one(node, states))
            pending, pairs = pd.factorize(pending * len(chances) + level)
            choices.append((chances[pairs % len(chances)], pairs // len(chances)))
        sizes = np.ones(pending.max() + 1, np.int64)
        branches = 0
        for chance, later_pending in reversed(choices):
            merged = np.zeros((2, later_pending.max() + 1), np.int64)
            for most, is_possible in zip(merged, (chance < 1, chance > 0), strict=True):
                np.maximum.at(most, later_pending, sizes * is_possible)
                branches += int(sizes @ is_possible)
            sizes = merged.sum(axis=0)
        return branches

    def _too_many(self) -> TooManyBranches:
        nodes = counted(len(self.probabilistic_nodes), "node")
        return TooManyBranches(
            f"With {nodes} choosing among predictors, the {self.space.size:,} states have too many successors for the "
            "exact method. Clamp some of those nodes, or simulate instead."
        )


class MarkovChain:
    """The Markov chain on the states of the unclamped nodes."""

    def __init__(self, dynamics: Dynamics, tables: TruthTables) -> None:
        self._job = tables.job
        space = tables.space
        rate = dynamics.perturbation
        noisy = dynamics.perturbable if rate else []
        self._perturbation = rate
        self._is_exclusive = dynamics.noise == "exclusive"
        self.factors = []
        """For synchronous update, the matrices to apply in turn."""
        self.changes = np.empty((0, space.size))
        """For asynchronous update, the chance that a step changes each bit of each state, as bits x states."""
        if dynamics.is_synchronous:
            self.factors = tables.synchronous_factors()
        else:
            self.changes = np.empty((len(space.nodes), space.size))
            for row, node in zip(self.changes, reversed(space.nodes), strict=True):
                change = tables.chance_of_change(node)
                if dynamics.noise == "rule" and node in noisy:
                    change = change * (1 - rate) + (1 - change) * rate
                row[:] = change / dynamics.node_count
            noisy = [] if dynamics.noise == "rule" else noisy
        self._noisy_bits = np.array([space.bit[node] for node in noisy], np.uint64)
        operations = sum(factor.nnz for factor in self.factors) + self.changes.size + (1 + len(noisy)) * space.size
        self.nominal_seconds_per_step = SECONDS_PER_CALL + operations / OPERATIONS_PER_SECOND
        """This is not measured, so that every machine solves and refuses the same networks."""

    def steps_in(self, seconds: float) -> int:
        return int(seconds / self.nominal_seconds_per_step)

    def step(self, distribution: np.ndarray) -> np.ndarray:
        """Return the distribution one step later. The map is linear, so it also takes a difference of two."""
        self._job.report()
        updated = distribution
        for factor in self.factors:
            updated = factor @ updated
        if not self.factors:
            updated = distribution.copy()
            update_one_node(distribution, self.changes, updated)
        if not len(self._noisy_bits):
            return updated
        flipped = distribution.copy() if self._is_exclusive else updated
        flip_independently(flipped, self._noisy_bits, self._perturbation)
        if self._is_exclusive:
            flipped += (1 - self._perturbation) ** len(self._noisy_bits) * (updated - distribution)
        return flipped
