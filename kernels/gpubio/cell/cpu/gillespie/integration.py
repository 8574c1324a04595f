"""The way from one reaction to the next, for a model whose laws or variables change meanwhile.

The next reaction comes when the integral of the total propensity, its hazard, reaches an exponential random number.
The hazard and the variables are integrated together, by the method of Dormand and Prince (1980).
"""

import math
from typing import NamedTuple

import numpy as np

from gpubio.cell.cpu.gillespie.formulas import AFTER, BEFORE, Replicate, law_of, value_of
from gpubio.cell.data import network as layout
from gpubio.cell.data.network import NO_FORMULA, PEAK, PER_VARIABLE, STAGES, TIME, Network
from gpubio.cell.data.rate_laws import ROUNDING
from gpubio.runtime.compute.jit import exact_helper, inlined

TOLERANCE = 1e-8
SMALL_SHARE = 1e-4  # A variable counts as 0 below this share of its peak.
NODES = np.array([0, 1 / 5, 3 / 10, 4 / 5, 8 / 9, 1, 1])
# A row has the weights of the earlier stages in a stage. The last row has those of the estimate of the error.
WEIGHTS = np.array(
    [
        [0, 0, 0, 0, 0, 0, 0],
        [1 / 5, 0, 0, 0, 0, 0, 0],
        [3 / 40, 9 / 40, 0, 0, 0, 0, 0],
        [44 / 45, -56 / 15, 32 / 9, 0, 0, 0, 0],
        [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729, 0, 0, 0],
        [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656, 0, 0],
        [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84, 0],
        [71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40],
    ]
)


class Flow(NamedTuple):
    """A step that has been tried. Its variables are at the start of the scratch memory."""

    time: float
    hazard_left: float
    next_size: float


@exact_helper
def try_step(network: Network, one: Replicate, total: float, hazard_left: float) -> Flow:
    """Find a step that passes no reaction, switch or trigger. It changes no state, so a pause may come before it."""
    state = one.state
    time = state[TIME]
    variables = one.scratch[: len(one.variables)]
    least = 4 * ROUNDING * max(abs(time), state[layout.LONGEST_STEP])
    size = max(least, state[layout.STEP_SIZE])
    to_switch = state[layout.NEXT_SWITCH] - time
    span = min(size, to_switch, hazard_left / total)
    while True:
        hazard, error = integrate(network, one, total, span, variables)
        factor = min(5.0, max(0.1, 0.9 * error**-0.2)) if error >= 0 else 0.1
        if span <= least:
            break
        if not error <= 1:
            span *= factor
            size = span
        elif hazard > hazard_left + TOLERANCE:
            span *= hazard_left / hazard
        elif _any_trigger_changes(network, one, variables, time + span):
            span /= 2
        else:
            break
    left = hazard_left - hazard
    next_size = min(size * factor, state[layout.LONGEST_STEP]) if span == size else size
    end = state[layout.NEXT_SWITCH] if span == to_switch else time + span
    return Flow(end, left if left > TOLERANCE else 0.0, next_size)


@inlined
def take_step(one: Replicate, flow: Flow) -> None:
    one.state[layout.HAZARD_LEFT] = flow.hazard_left
    one.state[layout.STEP_SIZE] = flow.next_size
    for place in range(0, len(one.variables), PER_VARIABLE):
        one.variables[place] = one.scratch[place]
        one.variables[place + PEAK] = max(one.variables[place + PEAK], abs(one.scratch[place]))


@exact_helper
def integrate(
    network: Network, one: Replicate, total: float, span: float, variables: np.ndarray
) -> tuple[float, float]:
    """Put the values after ``span`` in ``variables``. Return the hazard, and the error as a share of the tolerance."""
    count = len(network.rates)
    rates = one.scratch[2 * len(variables) :]
    hazards = rates[STAGES * count :]
    for place in range(len(variables)):
        variables[place] = one.variables[place]
    for stage in range(STAGES):
        time = one.state[TIME] + NODES[stage] * span
        side = BEFORE if stage else AFTER
        for number in range(count):
            change = span * _weighted(rates, STAGES * number, stage)
            variables[PER_VARIABLE * number] = one.variables[PER_VARIABLE * number] + change
        for number in range(count):
            formula = network.rates[number]
            rate = 0.0 if formula == NO_FORMULA else value_of(network, one, formula, variables, time, side)[0]
            rates[STAGES * number + stage] = rate
        hazards[stage] = total
        for reaction in network.timed:
            hazards[stage] += law_of(network, one, reaction, variables, time, side)[0] - one.propensities[reaction]
    error = abs(_weighted(hazards, 0, STAGES))
    for number in range(count):
        place = PER_VARIABLE * number
        if network.rates[number] != NO_FORMULA:
            scale = abs(variables[place]) + abs(one.variables[place]) + SMALL_SHARE * one.variables[place + PEAK]
            error += abs(_weighted(rates, STAGES * number, STAGES)) / (scale + 1e-300)
    return span * _weighted(hazards, 0, STAGES - 1), span * error / TOLERANCE if math.isfinite(error) else math.nan


@inlined
def _weighted(rates: np.ndarray, first: int, row: int) -> float:
    total = 0.0
    for stage in range(row):
        total += WEIGHTS[row, stage] * rates[first + stage]
    return total


@inlined
def _any_trigger_changes(network: Network, one: Replicate, variables: np.ndarray, time: float) -> bool:
    for number in range(len(network.events)):
        value = value_of(network, one, network.events[number].trigger, variables, time, BEFORE)[0]
        if (value != 0) != (one.triggers[number] != 0):
            return True
    return False
