"""Exact probabilities for small networks, from the law over all states."""

from collections.abc import Sequence

import numpy as np

from gpubio.pbn import settling
from gpubio.pbn.circuit import Circuit
from gpubio.pbn.dynamics import Dynamics
from gpubio.pbn.state_space import StateSpace
from gpubio.pbn.transitions import Chain, Rules, check_size, cycles_reached
from gpubio.runtime.errors import InputError, duration, roughly
from gpubio.runtime.jobs import trials
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.limits import LONG_JOB_SECONDS

MOST_NODES = 20
MOST_ERROR = 1e-6
"""In the law over all states, summed. An answer that may be further off is refused."""
SOLVER_SECONDS = 300
WORKING_VECTORS = 12
UNPACKED_BITS = 2**22
SIMULATE = "Or simulate instead, which takes any size."


def long_run(job: Job, dynamics: Dynamics, circuit: Circuit, literals: Sequence[int]) -> tuple[np.ndarray, float]:
    """Each literal's share of the time in the long run, from ``dynamics.start``, and the residual |Pv - v|_1."""
    space = _space_that_fits(dynamics, len(literals), WORKING_VECTORS + settling.FEWEST_DIRECTIONS)
    rules = Rules(job, dynamics, space)
    start = space.independent_law(dynamics.start)
    if dynamics.update == "sync" and not rules.choosing and not (dynamics.perturbation and dynamics.perturbable):
        law, residual = _spread_over_cycles(job, rules.successors(), start)
    else:
        law, residual = _checked_solution(dynamics, Chain(dynamics, rules), space, start)
    return _probabilities(job, space, space.truth_tables(circuit, literals, job.report), law), residual


def over_time(
    job: Job,
    dynamics: Dynamics,
    circuit: Circuit,
    literals: Sequence[int],
    times: Sequence[int],
    allow_long: bool = False,
) -> np.ndarray:
    """Times x literals: the probabilities after so many steps from ``dynamics.start``."""
    if min(times, default=0) < 0:
        raise InputError(f"A time is a number of steps, so it cannot be {min(times):,}.")
    space = _space_that_fits(dynamics, len(literals), WORKING_VECTORS)
    chain = Chain(dynamics, Rules(job, dynamics, space))
    last = max(times, default=0)
    law = space.independent_law(dynamics.start)
    now = 0
    if not allow_long and trials.could_be_long(LONG_JOB_SECONDS * last / chain.steps_in(LONG_JOB_SECONDS)):
        _refuse_if_long(job, chain, law, last)
    tables = space.truth_tables(circuit, literals, job.report)
    probabilities = np.empty((len(times), len(literals)))
    for row in np.argsort(times):
        while now < times[row]:
            law = chain.step(law)
            now = now + 1
            job.report(now / last)
        probabilities[row] = _probabilities(job, space, tables, law)
    return probabilities


def _refuse_if_long(job: Job, chain: Chain, law: np.ndarray, steps: int) -> None:
    def run(count: int) -> None:
        for _ in range(count):
            chain.step(law)

    if (seconds := trials.extrapolated(job, run, steps)) > LONG_JOB_SECONDS:
        raise InputError(
            f"{steps:,} exact steps would take about {duration(seconds)}. Ask for at most "
            f"{roughly(steps * LONG_JOB_SECONDS / seconds)} or for the long run, or pass allow_long=True."
        )


def _space_that_fits(dynamics: Dynamics, literals: int, vectors: int) -> StateSpace:
    space = StateSpace.unclamped(dynamics)
    check_size(space, MOST_NODES, 8 * (vectors + MOST_NODES) + literals // 8, SIMULATE)
    return space


def _spread_over_cycles(job: Job, successors: np.ndarray, start: np.ndarray) -> tuple[np.ndarray, float]:
    recurrent, cycle, destination = cycles_reached(job, successors)
    law = np.zeros(len(start))
    law[recurrent] = (np.bincount(destination, start) / np.bincount(cycle))[cycle]
    return law, float(np.abs(np.bincount(successors, law, len(law)) - law).sum())


def _checked_solution(
    dynamics: Dynamics, chain: Chain, space: StateSpace, start: np.ndarray
) -> tuple[np.ndarray, float]:
    """A small residual is not enough: where a move is rare, a law can be far off and yet hardly change in a step."""

    def settled(law: np.ndarray) -> tuple[np.ndarray, float]:
        law, residual = settling.settle(chain.step, law, chain.steps_in(SOLVER_SECONDS))
        if not residual <= settling.ROUNDING_RESIDUAL:
            raise InputError(
                f"The exact solution did not converge: a step still changes it by {residual:.1g}. "
                "Raise the perturbation, clamp more nodes, or simulate instead."
            )
        return law, residual

    _check_error(float(np.finfo(float).eps) / _rarest_move(dynamics))
    law, residual = settled(start)
    if forgotten := _forgotten_nodes(dynamics, space):
        lopsided = dynamics.start.copy()
        lopsided[forgotten] = np.random.default_rng(0).uniform(0.05, 0.45, len(forgotten))
        _check_error(np.abs(law - settled(space.independent_law(lopsided))[0]).sum())
    return law, residual


def _check_error(error: float) -> None:
    if error > MOST_ERROR:
        raise InputError(
            "The network moves between its attractors too rarely for the exact method: rounding could shift the "
            f"probabilities by {min(error, 1):.1g}. Raise the perturbation, or the smallest probability of a predictor."
        )


def _forgotten_nodes(dynamics: Dynamics, space: StateSpace) -> list[int]:
    """Those whose start cannot matter in the long run, so that changing it is a check on the solution."""
    if not dynamics.depends_on_start:
        return space.nodes
    if dynamics.perturbation in (0, 1):
        return []
    circuit = dynamics.model._circuit.copy()
    remembered = set(space.nodes) - set(dynamics.perturbable)
    while True:
        read = circuit.support(p.literal for node in remembered for p in dynamics.predictors(circuit, node))
        if not (new := set(read) - remembered - set(dynamics.clamps)):
            return [node for node in space.nodes if node not in remembered]
        remembered |= new


def _rarest_move(dynamics: Dynamics) -> float:
    """The probability of the rarest event on which the long run may hang."""
    if 0 < dynamics.perturbation < 1 and dynamics.perturbable and not dynamics.depends_on_start:
        return dynamics.perturbation
    own = (predictors for node, predictors in enumerate(dynamics.model._predictors) if node not in dynamics.clamps)
    noise = dynamics.perturbation if dynamics.perturbation and dynamics.perturbable else 1.0
    return min([noise, *(p.probability for predictors in own for p in predictors)])


def _probabilities(job: Job, space: StateSpace, tables: np.ndarray, law: np.ndarray) -> np.ndarray:
    """Exactly 0 or 1 for a literal that is the same in every state."""
    probabilities = np.empty(len(tables))
    rows = max(1, UNPACKED_BITS // space.size)
    for first in range(0, len(tables), rows):
        holds = space.unpacked(tables[first : first + rows])
        probabilities[first : first + rows] = np.where(holds.all(axis=1), 1, holds @ law)
        job.report()
    return probabilities.clip(0, 1)
