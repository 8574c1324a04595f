"""What happens between two steps: rate rules, laws with over two reactants, and events.

These work on numbers alone. Afterwards, particles are added or removed until each species has the count that is wanted.
"""

import math
from typing import Any

import numpy as np

from gpubio.cell.cpu import geometry, reactions
from gpubio.cell.cpu.geometry import ORIGIN
from gpubio.cell.cpu.memory import LEAVING, NONE, Integer, Store, Values
from gpubio.cell.cpu.random_numbers import Rng, draw
from gpubio.cell.cpu.rate_laws import are_equal, evaluate, is_rate, poisson
from gpubio.cell.data.arrays import (
    APPEAR,
    BAD_EVENT,
    BAD_LAW,
    BAD_RATE_RULE,
    DONE,
    MOST_IN_CASCADE,
    MOST_PARTICLES,
    PENDING_HEADER,
    PRODUCT_ID,
    REMOVE,
    TIE,
    TOO_MANY_EVENTS,
    Dynamics,
    Tables,
)
from gpubio.runtime.compute.jit import exact_helper, inlined

DUE, EVENT = range(PENDING_HEADER)


@exact_helper
def update(tables: Tables, dynamics: Dynamics, values: Values, rng: Rng, fired: np.ndarray) -> tuple[int, Integer]:
    """Bring ``values`` up to the time of this step. Return a status, and the number of whatever has failed."""
    dt = tables.world[0].dt
    time = rng.step * dt
    if rng.step:
        failed = _follow_rate_rules(tables.ops, dynamics.rate_rules, values, time - dt, dt)
        if failed != NONE:
            return BAD_RATE_RULE, failed
        for law in dynamics.pooled_laws:
            rate = _value(tables.ops, law.formula, values, time - dt)
            if not is_rate(rate, dt):
                return BAD_LAW, np.int64(law.channel)
            changes = dynamics.stoichiometry[law.first_change : law.last_change]
            times = poisson(rng, law.channel, rate * dt)
            for change in changes:
                if change.copies < 0:
                    times = min(times, values.counts[change.species] // -change.copies)
            for change in changes:
                values.counts[change.species] += times * change.copies
            fired[law.channel] += times
    for done in range(MOST_IN_CASCADE):
        status, number = _watch_triggers(tables.ops, dynamics, values, time)
        if status != DONE:
            return status, number
        place = _next_due(tables.ops, dynamics, values, time, rng, done)
        if place == NONE:
            return DONE, 0
        number = int(values.pending[place, EVENT])
        if not _assign(tables.ops, dynamics, values, time, place):
            return BAD_EVENT, number
        _drop(values, place)
    return TOO_MANY_EVENTS, number


@exact_helper
def _value(ops: np.ndarray, formula: np.ndarray, values: Values, time: float) -> float:
    return evaluate(ops[formula[0] : formula[1]], values.counts, values.variables, time, values.stack)


@inlined
def _follow_rate_rules(ops: np.ndarray, rules: np.ndarray, values: Values, time: float, dt: float) -> Integer:
    """Take one step by the midpoint method. Return the number of a variable that is no longer finite, or NONE."""
    for number, rule in enumerate(rules):
        values.work[0, number] = values.variables[rule.variable]
    for stage in range(2):
        for number, rule in enumerate(rules):
            values.work[1, number] = _value(ops, rule.formula, values, time + stage * dt / 2)
        for number, rule in enumerate(rules):
            values.variables[rule.variable] = values.work[0, number] + (stage + 1) * dt / 2 * values.work[1, number]
            if not math.isfinite(values.variables[rule.variable]):
                return np.int64(rule.variable)
    return NONE


@inlined
def _watch_triggers(ops: np.ndarray, dynamics: Dynamics, values: Values, time: float) -> tuple[int, int]:
    """Add the events that have been triggered to those that are pending, and drop those that have lapsed."""
    for number, event in enumerate(dynamics.events):
        is_true = _value(ops, event.trigger, values, time) != 0
        if is_true == (values.triggers[number] != 0):
            continue
        values.triggers[number] = is_true
        count = int(values.pending_count[0])
        if not is_true:
            for place in range(count - 1, -1, -1):
                if not event.persistent and values.pending[place, EVENT] == number:
                    _drop(values, place)
            continue
        delay = _value(ops, event.delay, values, time)
        if count == len(values.pending) or not delay >= 0:
            return TOO_MANY_EVENTS if delay >= 0 else BAD_EVENT, number
        values.pending_count[0] = count + 1
        values.pending[count, DUE] = time + delay
        values.pending[count, EVENT] = number
        if event.values_at_trigger:
            _work_out(ops, dynamics, values, time, count)
    return DONE, 0


@inlined
def _next_due(ops: np.ndarray, dynamics: Dynamics, values: Values, time: float, rng: Rng, done: int) -> int:
    """The place of the event that is due first, or NONE. Priorities break a tie, and chance breaks a tie of those."""
    best = NONE
    best_due = time
    best_priority = -math.inf
    tied = 1
    for place in range(int(values.pending_count[0])):
        due = values.pending[place, DUE]
        is_together = are_equal(due, best_due)
        if due > best_due and not is_together:
            continue
        priority = _value(ops, dynamics.events[int(values.pending[place, EVENT])].priority, values, time)
        if best == NONE or not is_together or priority > best_priority:
            tied = 1
        elif priority == best_priority > -math.inf:
            tied += 1
            if np.int64(draw(rng, done << 32 | place, TIE)[0]) * tied >> 32:
                continue
        else:
            continue
        best = place
        best_due = due
        best_priority = priority
    return best


@exact_helper
def _work_out(ops: np.ndarray, dynamics: Dynamics, values: Values, time: float, place: int) -> None:
    """Evaluate all that a pending event assigns, before any of it is assigned."""
    event = dynamics.events[int(values.pending[place, EVENT])]
    for nth, assignment in enumerate(dynamics.assignments[event.first_assignment : event.last_assignment]):
        values.pending[place, PENDING_HEADER + nth] = _value(ops, assignment.formula, values, time)


@inlined
def _assign(ops: np.ndarray, dynamics: Dynamics, values: Values, time: float, place: int) -> bool:
    """Carry out a pending event. Return whether its values made sense."""
    event = dynamics.events[int(values.pending[place, EVENT])]
    if not event.values_at_trigger:
        _work_out(ops, dynamics, values, time, place)
    for nth, assignment in enumerate(dynamics.assignments[event.first_assignment : event.last_assignment]):
        value = values.pending[place, PENDING_HEADER + nth]
        if math.isnan(value) or (assignment.is_species and value > MOST_PARTICLES):
            return False
        if assignment.is_species:
            values.counts[assignment.target] = int(max(0.0, value) + 0.5)
        else:
            values.variables[assignment.target] = value
    return True


@exact_helper
def _drop(values: Values, place: int) -> None:
    values.pending_count[0] -= 1
    for later in range(place, int(values.pending_count[0])):
        for column in range(values.pending.shape[1]):
            values.pending[later, column] = values.pending[later + 1, column]


@exact_helper
def match_counts(tables: Tables, store: Store, rng: Rng, wanted: np.ndarray, needs: np.ndarray) -> bool:
    """Add particles anywhere, and remove them at random. Return whether they fit; ``needs`` gets the slots for that."""
    fits = True
    for species, count in enumerate(wanted):
        needs[species] = count
        fits &= count <= store.starts[species + 1] - store.starts[species]
    if not fits:
        return False
    for species, count in enumerate(wanted):
        if count < store.counts[species]:
            _remove(store, rng, species, store.counts[species] - count)
        own = np.int64(tables.species[species].regions)
        for nth in range(count - store.counts[species]):
            particle_id = PRODUCT_ID | _lot(rng, species << 32 | nth, APPEAR)
            point, region = geometry.random_point(
                tables.world[0], tables.regions, rng, particle_id, own, False, ORIGIN, ORIGIN
            )
            reactions.add(store, species, particle_id, point, region)
    return True


@exact_helper
def _lot(rng: Rng, subject: int, purpose: int) -> Any:
    """A random number below 2^62."""
    words = draw(rng, subject, purpose)
    return np.int64(words[0] >> np.uint64(2)) << 32 | np.int64(words[1])


@inlined
def _remove(store: Store, rng: Rng, species: int, count: int) -> None:
    """Remove the particles that draw the lowest lots. The bound below which there are that many is interpolated."""
    first = store.starts[species]
    last = first + store.counts[species]
    low = 0
    high = 1 << 62
    below_low = 0
    below_high = last - first
    while below_high > count and high - low > 1:
        middle = low + max(1, (high - low) // (below_high - below_low) * (count - below_low))
        below = 0
        for slot in range(first, last):
            below += _lot(rng, store.ids[slot], REMOVE) < middle
        if below < count:
            low = middle
            below_low = below
        else:
            high = middle
            below_high = below
    for slot in range(last - 1, first - 1, -1):
        if _lot(rng, store.ids[slot], REMOVE) < high:
            store.regions[slot] = LEAVING
            reactions.fill_hole(store, slot)
