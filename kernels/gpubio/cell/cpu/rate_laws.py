"""Reactions that run from the total counts: sources, and rate laws that are not mass action.

A law gives a Poisson number of events. Every molecule of a reactant offers itself to one of those events at random, and
each event takes the offer of lowest priority. So reactants come from anywhere, whatever their slots.
"""

import math
from typing import Any

import numpy as np

from gpubio.cell.cpu.memory import LEAVING, LOST, NONE, Scratch, Store
from gpubio.cell.cpu.random_numbers import Rng, draw, fine_uniform, random_priority
from gpubio.cell.cpu.selection import propose
from gpubio.cell.data.arrays import LAW, PICK, Tables
from gpubio.cell.data.rate_laws import Op
from gpubio.runtime.compute.jit import exact_helper, inlined

NUMBER, SPECIES, TIME, NEGATE, EXP, LOG, SIN, ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, MIN, MAX = map(
    int, list(Op)[: Op.VARIABLE]
)
MEAN_PER_DRAW = 8.0
MOST_EVENTS = 1e8
ROUNDING = 1e-6


@exact_helper
def propose_from_laws(tables: Tables, store: Store, scratch: Scratch, rng: Rng, proposed: int) -> int:
    """Return the number of proposals so far. If a law gives no rate, return -1 minus the number of its channel."""
    dt = tables.world[0].dt
    for law in tables.laws:
        rate = _evaluate(tables.ops[law.first_op : law.last_op], store.counts, rng.step * dt, scratch.stack)
        if not (rate > -ROUNDING and rate * dt < MOST_EVENTS):
            return -1 - law.channel
        first = proposed
        for event in range(_poisson(rng, law.channel, rate * dt)):
            proposed = propose(scratch.proposals, proposed, event + 1, NONE, NONE, law.channel)
        if first < proposed <= len(scratch.proposals) and tables.channels[law.channel].reactants[0] != NONE:
            _pick_reactants(tables.channels[law.channel], law.channel, store, rng, scratch.proposals[first:proposed])
    return proposed


@inlined
def _evaluate(ops: np.ndarray, counts: np.ndarray, time: float, stack: np.ndarray) -> float:
    top = -1
    for op in ops:
        top += (op.code < NEGATE) - (op.code >= ADD)
        a = stack[top]
        b = stack[top + 1]
        if op.code < NEGATE:
            a = op.value if op.code == NUMBER else time if op.code == TIME else counts[int(op.value)]
        else:
            a = _apply(op.code, a, b)
        stack[top] = a
    return stack[0]


@inlined
def _apply(code: int, a: float, b: float) -> float:
    """A function of one value ignores ``b``."""
    if code == MULTIPLY:
        return a * b
    if code == ADD:
        return a + b
    if code == SUBTRACT:
        return a - b
    if code == DIVIDE:
        return a / b
    if code == NEGATE:
        return -a
    if code == EXP:
        return math.exp(a)
    if code == LOG:
        return math.log(a)
    if code == SIN:
        return math.sin(a)
    if code == POWER:
        return a**b
    return np.fmin(a, b) if code == MIN else np.fmax(a, b)


@inlined
def _poisson(rng: Rng, channel: int, mean: float) -> int:
    """Draw a Poisson number as a sum of small ones, each of which is found by adding up its probabilities."""
    parts = int(math.ceil(mean / MEAN_PER_DRAW))  # noqa: RUF046 - Numba's ceil may return a float
    events = 0
    for part in range(parts):
        words = draw(rng, channel << 32 | part, LAW)
        share = mean / parts
        count = 0
        left = fine_uniform(words[0], words[1])
        chance = math.exp(-share)
        while left > chance > 0:
            count += 1
            left = left - chance
            chance = chance * share / count
        events += count
    return events


@inlined
def _pick_reactants(channel: Any, number: int, store: Store, rng: Rng, events: np.ndarray) -> None:
    """Give each event its reactants. An event that finds none is lost."""
    is_twice = channel.reactants[0] == channel.reactants[1]
    for end in range(1 + (channel.reactants[1] != NONE)):
        species = channel.reactants[end]
        for event in events:
            event.priority = 2**62
        for slot in range(store.starts[species], store.starts[species] + store.counts[species]):
            words = draw(rng, store.ids[slot], PICK + number)
            region = store.regions[slot]
            if region == LEAVING or not channel.site >> region & 1 or (is_twice and np.int64(words[1]) & 1 != end):
                continue
            event = events[np.int64(words[0]) * len(events) >> 32]
            priority = random_priority(words[2], words[3])
            if priority < event.priority:
                event.priority = priority
                if end:
                    event.second = slot
                else:
                    event.first = slot
    for place, event in enumerate(events):
        # The lowest of many draws would beat every rival, so the event draws a priority of its own.
        words = draw(rng, number << 32 | place, LAW + 1)
        event.priority = random_priority(words[2], words[3])
        if event.first == NONE or (event.second == NONE) != (channel.reactants[1] == NONE):
            event.state = LOST
