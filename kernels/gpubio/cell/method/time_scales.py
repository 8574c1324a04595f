"""How quickly a model's rate rules, events and time-dependent laws act. A time step must resolve them."""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpubio.cell.data.model import Model
from gpubio.cell.data.rate_laws import OPERANDS, Op, Program, evaluate_many
from gpubio.runtime.errors import quoted

SAMPLES = 2**16  # A formula of the time alone is looked at this often in a run.
HALVINGS = 30
NUDGE = 1e-6
NEGLIGIBLE = 1e-9  # Switches that are closer than this share of a run count as one.
_COMPARISONS = (Op.LESS, Op.LESS_EQUAL, Op.EQUAL)


class Pace(NamedTuple):
    rate: float
    """The inverse of the time scale, in 1/s."""
    words: str


class Switches(NamedTuple):
    """The moments at which formulas of the time alone jump."""

    times: np.ndarray
    instants: np.ndarray
    """Those of them at which a test for equality holds. Only a step that ends right there would notice."""


def quickest(model: Model, times: np.ndarray, levels: np.ndarray, variables: np.ndarray) -> Pace:
    """The shortest time scale along a solution. ``levels`` is species x times in nM, and ``variables`` likewise."""
    paces = [Pace(0.0, "Nothing changes between the reactions"), *_of_rate_rules(model, times, levels, variables)]
    for event in model.events:
        if event.delay:
            delays = np.atleast_1d(evaluate_many(model._program(event.delay), levels, times, variables))
            if 0 < (typical := float(np.median(delays))) < math.inf:
                paces.append(Pace(1 / typical, f"The event {quoted(event.name)} has a delay of {typical:.3g} s"))
    moments = switches(model, times[0], times[-1]).times
    gaps = np.diff(moments)
    if (apart := np.flatnonzero(gaps > NEGLIGIBLE * np.ptp(times))).size:
        first = apart[gaps[apart].argmin()]
        words = f"A formula switches at {moments[first]:.6g} s, and one again {gaps[first]:.3g} s later"
        paces.append(Pace(1 / gaps[first], words))
    return max(paces)


def _of_rate_rules(model: Model, times: np.ndarray, levels: np.ndarray, variables: np.ndarray) -> Iterator[Pace]:
    """Each variable's quickest change as a share of its largest value, and the rate at which it settles if nudged."""
    peaks = np.nan_to_num(abs(variables), posinf=0).max(axis=1, initial=0)
    for number, one in enumerate(model.variables):
        if not one.rate or not peaks[number]:
            continue
        program = model._program(one.rate)
        slopes = evaluate_many(program, levels, times, variables)
        responses = []
        for side in (-1, 1):
            nudged = list(variables)
            nudged[number] = variables[number] + side * NUDGE * peaks[number]
            responses.append(abs(evaluate_many(program, levels, times, nudged) - slopes) / NUDGE)
        # At a jump in the formula only one side responds, and that is no stiffness.
        rate = float(np.nan_to_num(np.maximum(abs(slopes), np.minimum(*responses)), posinf=0).max() / peaks[number])
        if rate:
            yield Pace(rate, f"The rate rule of {quoted(one.name)} acts within {1 / rate:.3g} s")


def switches(model: Model, start: float, end: float) -> Switches:
    formulas = [one.law for one in model.reactions if one.rate] + [one.rate for one in model.variables]
    formulas += [event.trigger for event in model.events]
    found: list[list[float]] = [[], []]
    for op, *operands in {jump for text in formulas if "time" in text for jump in _jumps(model._program(text))}:
        found[op == Op.EQUAL].extend(_moments(op, tuple(operands), start, end))
    return Switches(np.unique(found[0] + found[1]), np.unique(found[1]))


def _jumps(program: Program) -> Iterator[tuple]:
    """Each comparison and floor that depends on the time and on nothing else, with the programs of its operands."""
    starts: list[int] = []
    for place, (op, _) in enumerate(program):
        taken = OPERANDS[op]
        edges = [*starts[len(starts) - taken :], place]
        starts[len(starts) - taken :] = edges[:1]
        if op == Op.FLOOR or op in _COMPARISONS:
            used = {code for code, _ in program[edges[0] : place]}
            if Op.TIME in used and not used & {Op.SPECIES, Op.VARIABLE}:
                yield op, *(tuple(program[first:last]) for first, last in itertools.pairwise(edges))


@functools.lru_cache(maxsize=1024)
def _moments(op: Op, operands: tuple[tuple[tuple[Op, float], ...], ...], start: float, end: float) -> list[float]:
    """When a floor jumps, or the two sides of a comparison change places."""

    def side(times: np.ndarray) -> np.ndarray:
        values = [evaluate_many(list(program), (), times) for program in operands]
        with np.errstate(invalid="ignore"):
            return np.nan_to_num(np.floor(values[0])) if op == Op.FLOOR else values[0] < values[1]

    grid = np.linspace(start, end, SAMPLES + 1)
    sides = side(grid)
    cells = np.flatnonzero(sides[1:] != sides[:-1])
    low = grid[cells]
    high = grid[cells + 1]
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        is_before = side(middle) == sides[cells]
        low = np.where(is_before, middle, low)
        high = np.where(is_before, high, middle)
    return high.tolist()
