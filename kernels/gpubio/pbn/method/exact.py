"""Exact probabilities for small networks, from the law over all states."""

from collections.abc import Callable, Sequence

import numpy as np

from gpubio.pbn.data.circuit import Circuit
from gpubio.pbn.data.dynamics import Dynamics
from gpubio.pbn.method.estimator import Estimates
from gpubio.pbn.method.sampler import Clamps
from gpubio.pbn.method.state_space import StateSpace
from gpubio.pbn.method.transitions import Chain, Rules, check_size, cycles_reached
from gpubio.runtime.errors import InputError, counted, duration, roughly
from gpubio.runtime.jobs import trials
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.limits import LONG_JOB_SECONDS
from gpubio.runtime.notes import warning

MOST_NODES = 20
MOST_ERROR = 1e-6
"""In the law over all states, summed. An answer that may be further off is refused."""
SOLVER_SECONDS = 300
WORKING_VECTORS = 12
UNPACKED_BITS = 2**22
SIMULATE = "Or simulate instead, which takes any size."


def long_run(job: Job, dynamics: Dynamics, circuit: Circuit, literals: Sequence[int]) -> tuple[np.ndarray, float]:
    """Each literal's share of the time in the long run, from ``dynamics.start``, and the residual |Pv - v|_1."""
    space = _space_that_fits(dynamics, len(literals), WORKING_VECTORS + FEWEST_DIRECTIONS)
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
        law, residual = settle(chain.step, law, chain.steps_in(SOLVER_SECONDS))
        if not residual <= ROUNDING_RESIDUAL:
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


Step = Callable[[np.ndarray], np.ndarray]

AIMED_RESIDUAL = 1e-14
ROUNDING_RESIDUAL = 1e-12
"""Below this, a residual that has stopped falling is put down to rounding."""
FIRST_STRIDE = 8
LONGEST_STRIDE = 1024
FEWEST_DIRECTIONS = 40
MOST_DIRECTIONS = 300
BASIS_ENTRIES = 2**24


def settle(step: Step, start: np.ndarray, most_steps: int) -> tuple[np.ndarray, float]:
    """The time average of the laws that follow ``start``, and |Pv - v|_1, which is large if the steps ran out.

    Every correction lies in the range of I - P, and the time average is the only stationary law that differs from the
    start by such a vector. So this holds for periodic chains, and for those with several closed classes, too.
    """
    directions = min(len(start), MOST_DIRECTIONS, max(FEWEST_DIRECTIONS, BASIS_ENTRIES // len(start)))
    basis = np.empty((directions, len(start)))
    stride = FIRST_STRIDE
    steps = 0

    def leap(law: np.ndarray) -> np.ndarray:
        """Steps cost less than directions do. The last is taken by half of the law, so that no cycle stands still."""
        nonlocal steps
        steps += stride
        for _ in range(stride - 1):
            law = step(law)
        return (law + step(law)) / 2

    law = start
    residual = float(np.abs(step(start) - start).sum())
    while residual > AIMED_RESIDUAL and steps < most_steps:
        better = law + _correction(leap, law, basis[: 1 + (most_steps - steps) // stride])
        remaining = float(np.abs(step(better) - better).sum())
        if remaining > residual / 4:
            if residual < ROUNDING_RESIDUAL:
                break
            stride = min(LONGEST_STRIDE, 2 * stride)
        law = better
        residual = remaining
    return law / law.sum(), residual


def _correction(leap: Step, law: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """One round of GMRES on (I - leap)(law + correction) = 0."""
    from scipy.linalg import solve_triangular

    direction = leap(law) - law
    if not (length := np.linalg.norm(direction)):
        return direction
    # The system is singular, so to aim below the rounding error would let mass drift between closed classes.
    aim = max(1e-11, AIMED_RESIDUAL / np.abs(direction).sum())
    first_length = length
    used = 0
    triangle = np.zeros((len(basis), len(basis)))
    rotation = np.eye(len(basis) + 1)
    for k in range(len(basis)):
        basis[k] = direction / length
        direction = basis[k] - leap(basis[k])
        column = np.zeros(k + 1)
        for _ in range(2):
            overlap = basis[: k + 1] @ direction
            direction -= overlap @ basis[: k + 1]
            column += overlap
        length = np.linalg.norm(direction)
        column = rotation[: k + 1, : k + 1] @ column
        if (diagonal := np.hypot(column[k], length)) < AIMED_RESIDUAL:
            break
        cosine = column[k] / diagonal
        sine = length / diagonal
        rotation[k : k + 2] = np.array([[cosine, sine], [-sine, cosine]]) @ rotation[k : k + 2]
        triangle[:k, k] = column[:k]
        triangle[k, k] = diagonal
        used = k + 1
        if abs(rotation[k + 1, 0]) <= aim or length < AIMED_RESIDUAL:
            break
    if not used:
        return np.zeros_like(law)
    return solve_triangular(triangle[:used, :used], first_length * rotation[:used, 0]) @ basis[:used]


ADVICE = "Raise the perturbation, or give max_steps (--max-steps) to run longer and take whatever that reaches."


def solve_or_withhold(
    job: Job,
    dynamics: Dynamics,
    circuit: Circuit,
    literals: Sequence[int],
    variants: Sequence[Clamps],
    found: Estimates,
) -> list[str]:
    """Changes ``found``, and returns notes. Without its first variant there is no result at all, so that is refused."""
    pass

    failed = np.flatnonzero(~found.converged).tolist()
    failure = f"did not converge in {found.steps[failed].max():,} steps"
    with job.stage("exact solution"):
        for done, variant in enumerate(failed, 1):
            try:
                values, _ = long_run(job, dynamics.with_clamps(dict(variants[variant])), circuit, literals)
                found.set_exact(variant, values)
            except InputError:
                if variant == 0:
                    raise InputError(
                        f"{dynamics.model.name} {failure}: it moves between its attractors too rarely to sample, and "
                        f"is beyond the exact method. {ADVICE}"
                    ) from None
                found.mean[variant] = found.squares[variant] = np.nan
            job.report(done / len(failed))
    notes = []
    if solved := int(found.is_exact.sum()):
        what = "The run" if len(variants) == 1 else counted(solved, "variant")
        notes.append(f"{what} {failure}, so the exact method gave the figures.")
    if withheld := len(failed) - solved:
        notes.append(warning(f"There are no figures for {counted(withheld, 'variant')} that {failure}. {ADVICE}"))
    return notes
