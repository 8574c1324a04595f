"""Finds the sets of states that a network without noise never leaves, and the share of starts that end in each."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from gpubio.pbn.data.dynamics import Dynamics
from gpubio.pbn.method import state_space
from gpubio.pbn.method.attractor_sampling import MOST_EXPLORED_STATES, sample_attractors
from gpubio.pbn.method.state_space import MOST_LISTED_STATES, UNVERIFIED, Attractor, StateSpace
from gpubio.pbn.method.transitions import MarkovChain, TooManyBranches, TruthTables
from gpubio.runtime.compute import host
from gpubio.runtime.errors import counted, listed
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.notes import warning

# A network with more nodes than these is sampled, since time and memory double with each node.
MOST_NODES_DETERMINISTIC = 24
BYTES_PER_STATE_DETERMINISTIC = 64
MOST_NODES_STOCHASTIC = 20
BYTES_PER_STATE_STOCHASTIC = 500
MOST_FREE_INPUTS = 16  # each doubles the number of attractors
MOST_ATTRACTORS = 2**17
BASIN_SECONDS = 30
BASIN_DIGITS = 9


def find_attractors(job: Job, dynamics: Dynamics, seed: int, samples: int) -> tuple[pd.DataFrame, bool, list[str]]:
    """Return the table of attractors, whether it is complete, and notes.

    The largest basin comes first. The noise and the start of ``dynamics`` are ignored.
    """
    notes, has_too_many = _notes_on_inputs(dynamics)
    dynamics = dataclasses.replace(dynamics, perturbation=0.0)
    space = StateSpace.unclamped(dynamics)
    try:
        enumerated = None if has_too_many else _enumerate(job, dynamics, space)
    except TooManyBranches:
        enumerated = None
    if enumerated is None:
        found = sample_attractors(job, dynamics, seed, samples)
        is_complete = False
        notes.append(
            f"The states of {counted(len(space.nodes), 'unclamped node')} are too many to go through, so these are the "
            f"attractors reached from {counted(samples, 'random start')}. Those with small basins may be missing."
        )
    else:
        found, count = enumerated
        is_complete = len(found) == count
        if not is_complete:
            notes.append(warning(f"Of {count:,} attractors, only the first {len(found):,} are listed."))
    if any(attractor.kind == UNVERIFIED for attractor in found):
        notes.append(
            f"An unverified row is a region that is never left and holds at least one attractor, but in which over "
            f"{MOST_EXPLORED_STATES:,} states could be reached. Its 0s and 1s are certain; a * may yet settle."
        )
    if np.isnan(found[0].basin):
        notes.append("The network settles too slowly for the basins to be worked out.")
    found.sort(key=lambda attractor: (-round(np.nan_to_num(attractor.basin), BASIN_DIGITS), attractor.pattern))
    table = pd.DataFrame(found, columns=Attractor._fields).astype({"size": "Int64"})
    table.insert(0, "attractor", np.arange(1, len(table) + 1))
    return table, is_complete, notes


def _notes_on_inputs(dynamics: Dynamics) -> tuple[list[str], bool]:
    """Return notes on the free inputs, and whether these alone make too many attractors to list."""
    circuit = dynamics.network._circuit.copy()
    free = [
        name
        for node, name in enumerate(dynamics.network.nodes)
        if node not in dynamics.clamps
        and all(predictor.literal == circuit.variable(node) for predictor in dynamics.predictors(circuit, node))
    ]
    least = f"{2 ** len(free):,}" if len(free) <= 30 else f"2^{len(free)}"
    text = f"With {counted(len(free), 'free input')} ({listed(free)}) there are at least {least} attractors."
    if len(free) > MOST_FREE_INPUTS:
        return [warning(f"{text} Clamp at least {len(free) - MOST_FREE_INPUTS} of the inputs to list them.")], True
    return [f"{text} Clamp inputs to see those of one condition."] if free else [], False


def _enumerate(job: Job, dynamics: Dynamics, space: StateSpace) -> tuple[list[Attractor], int] | None:
    """Go through every state. Returns the attractors to list and the number of all, or None for too many states."""
    choices = (len({predictor.literal for predictor in dynamics.network._predictors[node]}) for node in space.nodes)
    deterministic = dynamics.is_synchronous and max(choices, default=1) <= 1
    most_nodes = MOST_NODES_DETERMINISTIC if deterministic else MOST_NODES_STOCHASTIC
    bytes_per_state = BYTES_PER_STATE_DETERMINISTIC if deterministic else BYTES_PER_STATE_STOCHASTIC
    if len(space.nodes) > most_nodes or space.size * bytes_per_state > host.available_memory():
        return None
    tables = TruthTables(job, dynamics, space)
    if deterministic:
        successors = tables.successors()
        states, classes, destination = state_space.cycles_reached(job, successors)
        basins = np.bincount(destination) / space.size
        return _describe(job, space, states, classes, basins, np.zeros(len(basins), bool), successors.item)
    chain = MarkovChain(dynamics, tables)
    graph = _synchronous_graph(chain.factors) if dynamics.is_synchronous else _asynchronous_graph(job, chain.changes)
    job.report()
    class_of = state_space.closed_classes(graph)
    states = np.flatnonzero(class_of[: space.size] >= 0)
    has_branches = np.isin(np.arange(class_of.max() + 1), class_of[np.diff(graph.indptr) > 1])

    def following(vertex: int) -> int:
        while (vertex := graph.indices[graph.indptr[vertex]]) >= space.size:
            pass
        return vertex

    basins = _basins(chain, space, states, class_of[states])
    return _describe(job, space, states, class_of[states], basins, has_branches, following)


def _synchronous_graph(factors: list[Any]) -> Any:
    """The first vertices are the states. The others are steps under way, in which only some nodes have chosen."""
    firsts = np.cumsum([factor.shape[1] for factor in factors])
    firsts[-1] = 0
    targets = np.concatenate([factor.indices + first for factor, first in zip(factors, firsts, strict=True)])
    return state_space.graph_of(targets, np.concatenate([np.diff(factor.indptr) for factor in factors]))


def _asynchronous_graph(job: Job, changes: np.ndarray) -> Any:
    can_change = (changes > 0).T
    job.report()
    neighbours = np.arange(len(can_change), dtype=np.int32)[:, None] ^ (1 << np.arange(len(changes), dtype=np.int32))
    return state_space.graph_of(neighbours[can_change], can_change.sum(axis=1))


def _basins(chain: MarkovChain, space: StateSpace, states: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Follow a uniform start until nearly all of it has reached an attractor. Gives NaN if that takes too long."""
    if not classes.any():
        return np.ones(1)
    distribution = np.full(space.size, 1 / space.size)
    arrived = np.zeros(len(states))
    for _ in range(chain.steps_in(BASIN_SECONDS)):
        arrived += distribution[states]
        distribution[states] = 0
        if distribution.sum() < 0.1 ** (BASIN_DIGITS + 1):
            return np.bincount(classes, arrived) / arrived.sum()
        distribution = chain.step(distribution)
    return np.full(classes.max() + 1, np.nan)


def _describe(
    job: Job,
    space: StateSpace,
    states: np.ndarray,
    classes: np.ndarray,
    basins: np.ndarray,
    has_branches: np.ndarray,
    following: Callable[[int], int],
) -> tuple[list[Attractor], int]:
    """Return the attractors with the largest basins, and the number of all.

    ``states`` holds the states of all attractors in rising order, and ``classes`` the attractor of each. ``basins`` and
    ``has_branches`` have an entry for each attractor. ``following`` gives the next state of a cycle.
    """
    states = states[np.argsort(classes, kind="stable")]
    sizes = np.bincount(classes)
    firsts = np.cumsum(sizes) - sizes
    kept = np.argsort(-basins, kind="stable")[:MOST_ATTRACTORS]
    always, ever = (space.rows(each.reduceat(states, firsts)[kept]) for each in (np.bitwise_and, np.bitwise_or))
    found = []
    for row, number in enumerate(kept):
        size = int(sizes[number])
        text = ""
        kind = state_space.kind_of(size, has_branches[number])
        if size <= MOST_LISTED_STATES:
            members = states[firsts[number] : firsts[number] + size]
            members = np.array(state_space.cycle_from(members[0], following)) if kind == "cycle" else members
            text = state_space.bit_strings(space.rows(members))
        found.append(Attractor(kind, size, basins[number], state_space.pattern_of(always[row], ever[row]), text))
        job.report()
    return found, len(sizes)
