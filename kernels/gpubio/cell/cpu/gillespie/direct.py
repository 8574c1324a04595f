"""Gillespie's direct method.

A reaction is picked in two parts: first a column of the table of propensities, and then a row. The sums are made anew
at each step, so no rounding builds up, and a run that is resumed has the sums of an unbroken one.
"""

import math
from typing import Any

import numpy as np

from gpubio.cell.cpu.gillespie import events, formulas, integration
from gpubio.cell.cpu.gillespie.formulas import Replicate, fail
from gpubio.cell.cpu.random_numbers import Rng, draw, fine_uniform
from gpubio.cell.data import network as layout
from gpubio.cell.data.network import COLUMNS, HEADER, NEXT_SWITCH, PER_VARIABLE, STEP, TIME, Ensemble, Network
from gpubio.cell.data.rate_laws import ROUNDING, STACK
from gpubio.runtime.compute.jit import exact_helper, inlined, lean_kernel
from gpubio.runtime.jobs.job import Job

DRAWS = 64  # Random numbers are made for this many steps at once, since such a loop can be vectorised.
RANGES_PER_THREAD = 16
u64 = np.uint64


class CpuEnsemble:
    def __init__(self, job: Job, network: Network, ensemble: Ensemble, times: np.ndarray) -> None:
        self._threads = job.threads
        self._network = network
        self._ensemble = ensemble
        self._times = times

    def advance(self, rows: int, steps: int) -> np.ndarray:
        network = self._network

        def work(first: int, last: int) -> None:
            sizes = layout.padded_reactions(network), layout.scratch_size(network), 2 * STACK + 2, 2 * DRAWS
            memory = map(np.zeros, sizes)
            _advance(network, self._ensemble, first, last, self._times[:rows], steps, *memory)

        replicates = len(self._ensemble.keys)
        self._threads.for_ranges(work, replicates, replicates // (RANGES_PER_THREAD * self._threads.count))
        return self._ensemble.progress

    def on_host(self) -> Ensemble:
        return self._ensemble


@lean_kernel
def _advance(
    network: Network,
    ensemble: Ensemble,
    first: int,
    last: int,
    times: np.ndarray,
    steps: int,
    propensities: np.ndarray,
    scratch: np.ndarray,
    stack: np.ndarray,
    draws: np.ndarray,
) -> None:
    triggers = HEADER + PER_VARIABLE * len(network.rates)
    slots = triggers + len(network.events)
    for number in range(first, last):
        state = ensemble.state[number]
        one = Replicate(
            ensemble.keys[number],
            ensemble.progress[number],
            ensemble.counts[number],
            propensities,
            state,
            state[HEADER:triggers],
            state[triggers:slots],
            state[slots:],
            ensemble.first_passages[number],
            scratch,
            stack,
        )
        if one.progress.row < len(times):
            _run(
                network,
                one,
                ensemble.records[number],
                ensemble.variables[number],
                ensemble.fired[number],
                times,
                steps,
                draws,
            )
            one.progress.time = state[TIME]


@exact_helper
def _run(
    network: Network,
    one: Replicate,
    records: np.ndarray,
    variables: np.ndarray,
    fired: np.ndarray,
    times: np.ndarray,
    steps: int,
    draws: np.ndarray,
) -> None:
    """Go on until all the times are recorded, or for this many steps."""
    state = one.state
    flows = network.sizes[0].flows
    has_switches = flows + len(network.events) + len(network.timed) > 0
    time = state[TIME]
    first_step = int(state[STEP])
    formulas.update_all_propensities(network, one, time)
    if math.isnan(state[NEXT_SWITCH]):
        formulas.note_first_passages(network, one, time)
        events.settle(network, one, has_switches and first_step == 0)
    next_record = _just_after(times[one.progress.row])
    flow = integration.Flow(0.0, 0.0, 0.0)
    for step in range(steps):
        if one.progress.status:
            return
        place = u64(step) % u64(DRAWS)
        if place == 0:
            _fill(draws, one.key, first_step + step)
        sums = _running_sums(one.propensities)
        total = sums[-1]
        if not total < math.inf:
            _blame_a_law(one)
            return

        switch = state[NEXT_SWITCH]
        if not flows:
            end = time + draws[place] / total
            fires = end < switch
            end = end if fires else switch
        else:
            left = state[layout.HAZARD_LEFT]
            fires = left == 0
            if not fires:
                flow = integration.try_step(network, one, total, left if left > 0 else draws[place])
            end = time if fires else flow.time
        if next_record < end:
            _record(network, one, records, variables, times, total, end)
            if one.progress.row == len(times):
                return
            next_record = _just_after(times[one.progress.row])

        time = end
        state[TIME] = time
        state[STEP] = first_step + step + 1
        if fires:
            state[layout.HAZARD_LEFT] = -1
            _fire(network, one, fired, _pick(one.propensities, sums, draws[place + u64(DRAWS)] * total), time)
        elif flows:
            integration.take_step(one, flow)
        if has_switches:
            events.settle(network, one, time >= switch and not state[layout.IS_AT_SWITCH])


@inlined
def _just_after(time: float) -> float:
    """A record shows the events at its own time, even if rounding makes them a little late."""
    return time + ROUNDING * abs(time)


@inlined
def _fill(draws: np.ndarray, key: Any, step: int) -> None:
    """For each of the next steps, an exponential number in the first half and a uniform one in the second."""
    for place in range(DRAWS):
        words = draw(Rng(key, step + place), 0, 0)
        draws[place] = fine_uniform(words[0], words[1])
        draws[place + DRAWS] = fine_uniform(words[2], words[3])
    for place in range(DRAWS):
        draws[place] = 1e-300 - _logarithm(draws[place])  # Rounding can make the uniform number 1.


@inlined
def _logarithm(value: float) -> Any:
    """The series of 2 atanh, to full precision. A call of math.log would stop the loop vectorising."""
    bits = np.float64(value).view(np.int64)
    exponent = (bits - 0x3FE6A09E667F3BCD) >> 52  # That leaves a mantissa from 1/√2 to √2.
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    ratio = (mantissa - 1) / (mantissa + 1)
    series = 0.0
    for power in range(21, 0, -2):
        series = series * (ratio * ratio) + 2 / power
    return ratio * series + exponent * math.log(2)


@inlined
def _running_sums(propensities: np.ndarray) -> tuple[float, ...]:
    """0, and the sum of the columns up to each. Separate names keep the sums in registers."""
    a = b = c = d = e = f = g = h = 0.0
    for row in range(u64(len(propensities)) // u64(COLUMNS)):
        place = row * u64(COLUMNS)
        a += propensities[place]
        b += propensities[place + u64(1)]
        c += propensities[place + u64(2)]
        d += propensities[place + u64(3)]
        e += propensities[place + u64(4)]
        f += propensities[place + u64(5)]
        g += propensities[place + u64(6)]
        h += propensities[place + u64(7)]
    half = (a + b) + (c + d)
    return 0.0, a, a + b, a + b + c, half, half + e, half + (e + f), half + (e + f + g), half + ((e + f) + (g + h))


@inlined
def _pick(propensities: np.ndarray, sums: tuple[float, ...], target: float) -> Any:
    """The reaction at which the running sum passes the target. Counting needs no branch that is hard to predict."""
    column = u64(0)
    before = 0.0
    for later in range(1, COLUMNS):
        column += u64(sums[later] <= target)
        before = sums[later] if sums[later] <= target else before
    rest = target - before
    reaction = column
    running = 0.0
    for row in range(u64(len(propensities)) // u64(COLUMNS)):
        running += propensities[row * u64(COLUMNS) + column]
        reaction += u64(COLUMNS) * u64(running <= rest)
    return reaction


@inlined
def _fire(network: Network, one: Replicate, fired: np.ndarray, reaction: Any, time: float) -> None:
    if reaction >= u64(len(one.propensities)) or one.propensities[reaction] == 0:
        return  # Rounding has put the target between two columns, as happens about once in 10^16 steps.
    fired[reaction] += 1
    firing = network.firings[reaction]
    for place in range(u64(firing.changes), u64(firing.changes) + u64(firing.changes_count)):
        one.counts[network.changes[place].species] += network.changes[place].amount
    for place in range(u64(firing.dependents), u64(firing.laws)):
        one.propensities[network.dependents[place].reaction] = formulas.mass_action(
            network.dependents[place], one.counts
        )
    for place in range(u64(firing.laws), u64(firing.laws) + u64(firing.laws_count)):
        law: Any = np.int64(network.dependents[place].reaction)
        one.propensities[law] = formulas.law_of(network, one, law, one.variables, time, formulas.AFTER)[0]
    formulas.note_first_passages(network, one, time)


@exact_helper
def _record(
    network: Network,
    one: Replicate,
    records: np.ndarray,
    variables: np.ndarray,
    times: np.ndarray,
    total: float,
    end: float,
) -> None:
    """Record at each time before ``end``."""
    progress = one.progress
    while progress.row < len(times) and _just_after(times[progress.row]) < end:
        for species in range(records.shape[1]):
            if one.counts[species] > layout.MOST_MOLECULES:
                fail(one, layout.TOO_MANY_MOLECULES, species)
            records[progress.row, species] = one.counts[species]
        values = one.variables
        if network.sizes[0].flows and len(values):
            values = one.scratch[len(values) : 2 * len(values)]
            integration.integrate(network, one, total, max(0.0, times[progress.row] - one.state[TIME]), values)
        for variable in range(variables.shape[1]):
            variables[progress.row, variable] = values[PER_VARIABLE * variable]
        progress.row += 1


@inlined
def _blame_a_law(one: Replicate) -> None:
    culprit = 0
    for reaction in range(len(one.propensities)):
        if not one.propensities[reaction] < math.inf:
            culprit = reaction
    fail(one, layout.BAD_LAW, culprit)
