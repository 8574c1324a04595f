"""Reactions that run from counts: sources, and laws that are not mass action.

A law gives a Poisson number of events. Each event has a seat for each reactant, and every molecule of that species
picks a seat at random, so that its reactants come from anywhere and from no particular slot.
"""

import math
from typing import Any

import numpy as np

from gpubio.cell.cpu.memory import LEAVING, LOST, NONE, Scratch, Store
from gpubio.cell.cpu.random_numbers import Dice, draw, fine_uniform, random_priority
from gpubio.cell.cpu.selection import propose
from gpubio.cell.data.arrays import LAW, SEAT, Tables
from gpubio.cell.data.rate_laws import Op
from gpubio.runtime.compute.jit import exact_helper, inlined

NUMBER, SPECIES, TIME, NEGATE, EXP, LOG, SIN, ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, MIN, MAX = map(int, Op)
MEAN_PER_DRAW = 8.0
MOST_EVENTS = 1e8
ROUNDING = 1e-6


@exact_helper
def propose_from_laws(tables: Tables, store: Store, scratch: Scratch, dice: Dice, proposed: int) -> int:
    """Returns the number of proposals so far, or minus one minus the channel of a law that gave no rate."""
    dt = tables.world[0].dt
    for law in tables.laws:
        rate = _evaluate(tables.ops[law.first_op : law.last_op], store.counts, dice.step * dt, scratch.stack)
        if not (rate > -ROUNDING and rate * dt < MOST_EVENTS):
            return -1 - law.channel
        first = proposed
        for event in range(_poisson(dice, law.channel, rate * dt)):
            proposed = propose(scratch.proposals, proposed, event + 1, NONE, NONE, law.channel)
        if first < proposed <= len(scratch.proposals) and tables.channels[law.channel].reactants[0] != NONE:
            _take_seats(tables.channels[law.channel], law.channel, store, dice, scratch.proposals[first:proposed])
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
        elif op.code < ADD:
            a = (
                -a
                if op.code == NEGATE
                else math.exp(a)
                if op.code == EXP
                else math.log(a)
                if op.code == LOG
                else math.sin(a)
            )
        elif op.code < POWER:
            a = a + b if op.code == ADD else a - b if op.code == SUBTRACT else a * b if op.code == MULTIPLY else a / b
        else:
            a = a**b if op.code == POWER else np.fmin(a, b) if op.code == MIN else np.fmax(a, b)
        stack[top] = a
    return stack[0]


@inlined
def _poisson(dice: Dice, channel: int, mean: float) -> int:
    """A sum of small ones, each found by adding up its probabilities."""
    parts, events = int(math.ceil(mean / MEAN_PER_DRAW)), 0  # noqa: RUF046 - Numba's ceil may return a float
    for part in range(parts):
        words = draw(dice, channel << 32 | part, LAW)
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
def _take_seats(channel: Any, number: int, store: Store, dice: Dice, events: np.ndarray) -> None:
    is_twice = channel.reactants[0] == channel.reactants[1]
    for seat in range(1 + (channel.reactants[1] != NONE)):
        species = channel.reactants[seat]
        for event in events:
            event.priority = 2**62
        for slot in range(store.starts[species], store.starts[species] + store.counts[species]):
            words = draw(dice, store.ids[slot], SEAT + number)
            region = store.regions[slot]
            if region == LEAVING or not channel.site >> region & 1 or (is_twice and np.int64(words[1]) & 1 != seat):
                continue
            event = events[np.int64(words[0]) * len(events) >> 32]
            priority = random_priority(words[2], words[3])
            if priority < event.priority:
                event.priority = priority
                event.first, event.second = (event.first, slot) if seat else (slot, event.second)
    for place, event in enumerate(events):
        # The lowest of many draws would beat every rival, so the event draws a priority of its own.
        words = draw(dice, number << 32 | place, LAW + 1)
        event.priority = random_priority(words[2], words[3])
        if event.first == NONE or (event.second == NONE) != (channel.reactants[1] == NONE):
            event.state = LOST
