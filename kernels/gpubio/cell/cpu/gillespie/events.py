"""Events as SBML level 3 defines them, and the times at which conditions switch."""

import math

import numpy as np

from gpubio.cell.cpu.gillespie import formulas
from gpubio.cell.cpu.gillespie.formulas import AFTER, AT, Replicate, fail, value_of
from gpubio.cell.cpu.random_numbers import Rng, draw, uniform
from gpubio.cell.data import network as layout
from gpubio.cell.data.network import ASSIGNED, DUE, NO_FORMULA, PER_VARIABLE, TIME, WAITING, WHICH, Network
from gpubio.cell.data.rate_laws import ROUNDING
from gpubio.runtime.compute.jit import exact_helper, inlined


@exact_helper
def settle(network: Network, one: Replicate, is_at_switch: bool) -> None:
    """Carry out the events that are due, renew the propensities that this or time alters, and find the next switch.

    A switch is visited twice: at its time, when time >= 5 turns true, and just after, when time > 5 does.
    """
    state = one.state
    time = state[TIME]
    executed = 0
    while True:
        wait = _update_slopes(network, one)
        wait = min(wait, _check_triggers(network, one, AT if is_at_switch else AFTER))
        slot = _first_due(network, one, executed)
        if slot < 0 or one.progress.status:
            break
        if executed == layout.MOST_EVENTS_AT_ONCE:
            fail(one, layout.ENDLESS_EVENTS, int(one.slots[slot + WHICH]))
            break
        _execute(network, one, slot)
        executed += 1
    if executed:
        formulas.update_all_propensities(network, one, time)
    for reaction in network.timed:
        one.propensities[reaction], soon = formulas.law_of(network, one, reaction, one.variables, time, AFTER)
        wait = min(wait, soon)
    switch = time + wait
    for number in range(int(state[WAITING])):
        switch = min(switch, one.slots[number * network.sizes[0].slot + DUE])
    state[layout.NEXT_SWITCH] = time + 3 * ROUNDING * abs(time) + 1e-300 if is_at_switch else switch
    state[layout.IS_AT_SWITCH] = is_at_switch


@inlined
def _update_slopes(network: Network, one: Replicate) -> float:
    wait = math.inf
    for variable in range(len(network.rates)):
        if network.rates[variable] != NO_FORMULA:
            slope, soon = value_of(network, one, network.rates[variable], one.variables, one.state[TIME], AFTER)
            one.variables[PER_VARIABLE * variable + layout.SLOPE] = slope
            wait = min(wait, soon)
            if not math.isfinite(slope + one.variables[PER_VARIABLE * variable]):
                fail(one, layout.BAD_VARIABLE, variable)
    return wait


@inlined
def _check_triggers(network: Network, one: Replicate, side: float) -> float:
    wait = math.inf
    width = network.sizes[0].slot
    for number in range(len(network.events)):
        value, soon = value_of(network, one, network.events[number].trigger, one.variables, one.state[TIME], side)
        wait = min(wait, soon)
        if value != 0 and not one.triggers[number]:
            _schedule(network, one, number, side)
        elif value == 0 and one.triggers[number] and not network.events[number].persistent:
            for slot in range((int(one.state[WAITING]) - 1) * width, -1, -width):
                if one.slots[slot + WHICH] == number:
                    _remove(one, slot, width)
        one.triggers[number] = value != 0
    return wait


@inlined
def _schedule(network: Network, one: Replicate, number: int, side: float) -> None:
    event = network.events[number]
    time = one.state[TIME]
    delay = 0.0 if event.delay == NO_FORMULA else value_of(network, one, event.delay, one.variables, time, side)[0]
    if not delay >= 0:
        fail(one, layout.BAD_EVENT, number)
    elif one.state[WAITING] == network.sizes[0].slots:
        fail(one, layout.TOO_MANY_WAITING, number)
    else:
        slot = int(one.state[WAITING]) * network.sizes[0].slot
        one.state[WAITING] += 1
        one.slots[slot + DUE] = time + delay
        one.slots[slot + WHICH] = number
        if event.values_at_trigger:
            _work_out_values(network, one, slot)


@inlined
def _work_out_values(network: Network, one: Replicate, slot: int) -> None:
    event = network.events[int(one.slots[slot + WHICH])]
    for place in range(event.assignments, event.assignments_end):
        value = value_of(network, one, network.assignments[place].formula, one.variables, one.state[TIME], AT)[0]
        one.slots[slot + ASSIGNED + place - event.assignments] = value


@inlined
def _first_due(network: Network, one: Replicate, executed: int) -> int:
    """The slot of the next event, or -1. Equal priorities go in random order, and events without one in turn."""
    time = one.state[TIME]
    first = -1
    highest = -math.inf
    best_lot = 0.0
    for number in range(int(one.state[WAITING])):
        slot = number * network.sizes[0].slot
        if one.slots[slot + DUE] > time + ROUNDING * abs(time):
            continue
        formula = network.events[int(one.slots[slot + WHICH])].priority
        priority = -math.inf
        lot = 0.0
        if formula != NO_FORMULA:
            priority = value_of(network, one, formula, one.variables, time, AT)[0]
            lot = uniform(draw(Rng(one.key, int(one.state[layout.STEP])), number, 1 + executed)[0])
        if first < 0 or priority > highest or (priority == highest and lot > best_lot):
            first = slot
            highest = priority
            best_lot = lot
    return first


@inlined
def _execute(network: Network, one: Replicate, slot: int) -> None:
    number = int(one.slots[slot + WHICH])
    event = network.events[number]
    if not event.values_at_trigger:
        _work_out_values(network, one, slot)
    for place in range(event.assignments, event.assignments_end):
        assignment = network.assignments[place]
        value = one.slots[slot + ASSIGNED + place - event.assignments]
        if assignment.species < 0:
            one.variables[PER_VARIABLE * assignment.variable] = value
        elif math.isfinite(value):
            one.counts[assignment.species] = max(0.0, np.rint(value))
        else:
            fail(one, layout.BAD_EVENT, number)
    _remove(one, slot, network.sizes[0].slot)
    formulas.note_first_passages(network, one, one.state[TIME])


@inlined
def _remove(one: Replicate, slot: int, width: int) -> None:
    one.state[WAITING] -= 1
    end = int(one.state[WAITING]) * width
    for place in range(slot, end):
        one.slots[place] = one.slots[place + width]
