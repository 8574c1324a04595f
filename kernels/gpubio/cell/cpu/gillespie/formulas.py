"""Evaluating formulas and propensities.

Beside each value goes its slope in time. That tells when a comparison or a floor will next switch, and which value it
has just before and just after a switch.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gpubio.cell.cpu.rate_laws import LEAST_RATE, TAKES, apply
from gpubio.cell.data.network import END, NO_FORMULA, PER_VARIABLE, SLOPE, Network
from gpubio.cell.data.rate_laws import ROUNDING, Op
from gpubio.runtime.compute.jit import exact_helper, inlined

BEFORE, AT, AFTER = -1.0, 0.0, 1.0


class Replicate(NamedTuple):
    """The memory of one replicate. ``variables``, ``triggers`` and ``slots`` are parts of ``state``."""

    key: Any
    progress: Any
    counts: np.ndarray
    propensities: np.ndarray
    state: np.ndarray
    variables: np.ndarray
    triggers: np.ndarray
    slots: np.ndarray
    first_passages: np.ndarray
    scratch: np.ndarray
    stack: np.ndarray


@exact_helper
def evaluate(
    operations: np.ndarray,
    place: int,
    counts: np.ndarray,
    variables: np.ndarray,
    stack: np.ndarray,
    time: float,
    side: float,
) -> tuple[float, float]:
    """Return a formula's value on one ``side`` of a time, and the seconds until it next switches."""
    size = np.uint64(0)
    two = np.uint64(2)
    value = 0.0
    slope = 0.0
    wait = math.inf
    while operations[place].code != END:
        operation = operations[place]
        code = operation.code
        place += 1
        if TAKES[code] == 0:
            stack[size] = value
            stack[size + np.uint64(1)] = slope
            size += two
            value, slope = _operand(operation, counts, variables, time)
            continue
        if code == Op.WHERE:
            size -= two + two
            if stack[size] != 0:
                value = stack[size + two]
                slope = stack[size + np.uint64(3)]
            continue
        left = value
        left_slope = slope
        if TAKES[code] == 2:
            size -= two
            left = stack[size]
            left_slope = stack[size + np.uint64(1)]
        if code == Op.FLOOR:
            value, soon = _floor(value, slope, time, side)
            slope = 0.0
            wait = min(wait, soon)
        elif code >= Op.LESS:
            value, soon = _compare(code, left, value, left_slope - slope, time, side)
            slope = 0.0
            wait = min(wait, soon)
        else:
            result = left * value if code == Op.MULTIPLY else apply(code, left, value)
            if left_slope != 0 or slope != 0:
                slope = _slope(code, left, left_slope, value, slope, result)
            value = result
    return value, wait


@inlined
def _operand(operation: Any, counts: np.ndarray, variables: np.ndarray, time: float) -> tuple[float, float]:
    if operation.code == Op.NUMBER:
        return operation.value, 0.0
    if operation.code == Op.SPECIES:
        return counts[operation.index] * operation.value, 0.0
    if operation.code == Op.TIME:
        return time, 1.0
    return variables[PER_VARIABLE * operation.index], variables[PER_VARIABLE * operation.index + SLOPE]


@inlined
def _slope(code: int, a: float, a_slope: float, b: float, b_slope: float, result: float) -> float:
    """Where this gives 0 for a slope that it does not know, the integrator finds the switches by bisection."""
    slope = 0.0
    if code == Op.MULTIPLY:
        slope = a_slope * b + a * b_slope
    elif code == Op.ADD:
        slope = a_slope + b_slope
    elif code == Op.SUBTRACT:
        slope = a_slope - b_slope
    elif code == Op.DIVIDE:
        slope = (a_slope - result * b_slope) / b
    elif code == Op.NEGATE:
        slope = -a_slope
    elif code == Op.EXP:
        slope = result * a_slope
    elif code == Op.SIN:
        slope = math.cos(a) * a_slope
    return slope if math.isfinite(slope) else 0.0


@inlined
def _compare(code: int, a: float, b: float, slope: float, time: float, side: float) -> tuple[float, float]:
    """``slope`` is that of a - b."""
    gap = a - b
    wait = math.inf
    if a == b or abs(gap) <= ROUNDING * (abs(b) + abs(slope * time)) < math.inf:
        gap = side * slope
    elif gap * slope < 0:
        wait = -gap / slope
    return 1.0 if (gap < 0 if code == Op.LESS else gap <= 0 if code == Op.LESS_EQUAL else gap == 0) else 0.0, wait


@inlined
def _floor(value: float, slope: float, time: float, side: float) -> tuple[float, float]:
    whole = np.rint(value)
    if abs(value - whole) <= ROUNDING * (abs(value) + abs(slope * time)):
        return whole - (side * slope < 0), 1 / abs(slope)
    whole = np.floor(value)
    return whole, (whole + (slope > 0) - value) / slope if slope != 0 else math.inf


@inlined
def value_of(
    network: Network, one: Replicate, formula: int, variables: np.ndarray, time: float, side: float
) -> tuple[float, float]:
    return evaluate(network.operations, formula, one.counts, variables, one.stack, time, side)


@inlined
def law_of(
    network: Network, one: Replicate, reaction: int, variables: np.ndarray, time: float, side: float
) -> tuple[float, float]:
    """A law's propensity, which is 0 without its reactants and NaN if it is negative, and the wait for its switch."""
    firing = network.firings[reaction]
    for place in range(firing.changes, firing.changes + firing.changes_count):
        if one.counts[network.changes[place].species] + network.changes[place].amount < 0:
            return 0.0, math.inf
    value, wait = value_of(network, one, network.propensities[reaction].law, variables, time, side)
    return max(value, 0.0) if value > LEAST_RATE else math.nan, wait


@inlined
def mass_action(rule: Any, counts: np.ndarray) -> float:
    return rule.rate * counts[rule.first] * (counts[rule.second] - (rule.first == rule.second))


@exact_helper
def update_all_propensities(network: Network, one: Replicate, time: float) -> None:
    for reaction in range(len(network.propensities)):
        if network.propensities[reaction].law == NO_FORMULA:
            one.propensities[reaction] = mass_action(network.propensities[reaction], one.counts)
        else:
            one.propensities[reaction] = law_of(network, one, reaction, one.variables, time, AFTER)[0]


@inlined
def note_first_passages(network: Network, one: Replicate, time: float) -> None:
    for number in range(len(network.thresholds)):
        threshold = network.thresholds[number]
        is_reached = threshold.sign * (one.counts[threshold.species] - threshold.level) >= 0
        if is_reached and math.isnan(one.first_passages[number]):
            one.first_passages[number] = time


@inlined
def fail(one: Replicate, status: int, culprit: int) -> None:
    one.progress.status = status
    one.progress.culprit = culprit
