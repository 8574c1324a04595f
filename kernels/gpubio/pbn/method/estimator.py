"""Long-run probabilities with error bars that hold, however slowly the network mixes.

Groups of chains are independent, so the scatter of their means gives the interval, whatever the autocorrelation. What
remains is bias from the start. A group's chains share their start, so while it is remembered, groups differ more than
their own chains do: an F test. Rounds double in length until two in a row pass, and the answer comes from one more,
which had no say in when to stop.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from gpubio.pbn.method.sampler import GROUPS, MOST_LOOKS, Clamps, Meter, Sampler, SetName, warm_up_steps
from gpubio.runtime.jobs.scheduler import Pace, halving, run_pieces

FALSE_ALARM = 0.01
PASSES_NEEDED = 2
DRIFT_SHARE = 0.1  # of the precision, by which rounds may differ where the start matters
LEAST_ROUNDS = 8  # the warm-up and three rounds take this many warm-ups
USUAL_WARM_UPS = 16
SPARE_SETS = 1.15  # times those that the precision seems to need


@dataclass(frozen=True)
class Goal:
    precision: float
    confidence: float
    max_steps: int
    admit: Callable[[float], None]
    """Refuses a further number of steps times trajectories that would take too long."""

    def usual_size(self, warm_up: int, trajectories_per_set: int) -> tuple[int, float]:
        """A variant's steps and sets if it forgets its past in about a warm-up, as a free input does."""
        return min(self.max_steps, USUAL_WARM_UPS * warm_up), max(1, 1 / (8 * self.precision**2 * trajectories_per_set))


class Estimates:
    """Variants x queries, but for ``steps``, ``converged``, ``passes`` and ``is_exact``."""

    def __init__(self, variants: int, queries: int, width: int, confidence: float) -> None:
        self.width = width
        self._confidence = confidence
        self.groups = np.zeros((variants, 1), np.int64)
        self.steps = np.zeros(variants, np.int64)
        self.converged = np.zeros(variants, bool)
        self.remembers_start = np.zeros((variants, queries), bool)
        self.mean, self.squares, self.drift, self.rhat = np.zeros((4, variants, queries))
        self.passes = np.zeros(variants, np.int64)
        self.is_exact = np.zeros(variants, bool)

    def replace(self, variants: np.ndarray, group_means: np.ndarray) -> None:
        self.groups[variants], self.mean[variants] = GROUPS, group_means.mean(axis=2)
        self.squares[variants] = GROUPS * group_means.var(axis=2)

    def rows(self) -> dict[str, Any]:
        names = "groups", "steps", "converged", "remembers_start", "mean", "squares", "drift", "rhat"
        return {name: getattr(self, name) for name in names}

    def set_rows(self, first: int, rows: Mapping[str, np.ndarray]) -> None:
        for name, values in rows.items():
            getattr(self, name)[first : first + len(values)] = values

    def add(self, variant: int, group_means: np.ndarray) -> None:
        """One more set, by Chan's update of the mean and the squares."""
        before = self.groups[variant, 0]
        shift = group_means.mean(axis=1) - self.mean[variant]
        self.groups[variant] += GROUPS
        self.mean[variant] += shift * GROUPS / (before + GROUPS)
        self.squares[variant] += GROUPS * (group_means.var(axis=1) + shift**2 * before / (before + GROUPS))

    def set_exact(self, variant: int, values: np.ndarray) -> None:
        self.mean[variant] = values
        self.rhat[variant] = np.nan
        self.squares[variant] = self.drift[variant] = 0
        self.converged[variant] = self.is_exact[variant] = True

    @property
    def standard_error(self) -> np.ndarray:
        return np.sqrt(self.squares / np.maximum(1, self.groups * (self.groups - 1)))

    @property
    def is_unvarying(self) -> np.ndarray:
        return (self.mean == 0) | (self.mean == 1)

    @property
    def half_width(self) -> np.ndarray:
        """For what was never seen, the rule of three: -ln(1 - confidence) / chains."""
        from scipy.special import stdtrit

        groups = np.maximum(2, self.groups)
        sampled = stdtrit(groups - 1, (1 + self._confidence) / 2) * self.standard_error + self.drift
        is_unseen = self.is_unvarying & ~self.is_exact[:, None]
        return np.where(is_unseen, -np.log(1 - self._confidence) / (groups * self.width), sampled)


class Steps(Protocol):
    """The two steps of an estimate, here or spread out."""

    meter: Meter

    @property
    def updates(self) -> int: ...

    def first_rounds(self, found: Estimates, show: Callable[[Estimates], None]) -> None:
        """Each variant's first set of chains, until it has forgotten its start."""

    def more_sets(self, names: np.ndarray, steps: int) -> Iterator[np.ndarray]:
        """The group means of these sets (rows of variant and number), some at a time, in order."""


class LocalSteps:
    def __init__(self, sampler: Sampler, variants: Sequence[Clamps], goal: Goal) -> None:
        self._sampler = sampler
        self._variants = variants
        self._goal = goal
        self.meter = sampler.meter

    @property
    def updates(self) -> int:
        return self._sampler.updates

    def first_rounds(self, found: Estimates, show: Callable[[Estimates], None]) -> None:
        names = [SetName(number, 0, clamps) for number, clamps in enumerate(self._variants)]
        run_rounds(self._sampler, names, self._goal, found, show)

    def more_sets(self, names: np.ndarray, steps: int) -> Iterator[np.ndarray]:
        sampler = self._sampler

        def run_sets(first: int, last: int) -> np.ndarray:
            sets = [SetName(variant, number, self._variants[variant]) for variant, number in names[first:last].tolist()]
            return sampler.half_counted(sampler.start(sets), steps)

        pace = Pace(sampler.sets_to_fill, 4, sampler.sets_per_batch, least=sampler.sets_to_fill)
        for parts in run_pieces(
            lambda a, b: list(halving(run_sets, a, b, sampler.job.device)), len(names), pace, lambda _: None
        ):
            yield from parts


def estimate(runner: Steps, found: Estimates, goal: Goal, warm_up: int, show: Callable[[Estimates], None]) -> None:
    """``show`` gets the estimates after each round."""
    per_set = GROUPS * found.width * 32
    usual = math.prod(goal.usual_size(warm_up, per_set))

    def after_round(so_far: Estimates) -> None:
        runner.meter.expect(_steps_left(so_far, goal, usual) * per_set)
        show(so_far)

    runner.meter.expect(len(found.steps) * usual * per_set)
    runner.first_rounds(found, after_round)
    while len(short := np.flatnonzero(found.converged & ((shortfall := _shortfall(found, goal)) > 1))):
        wanted = np.ceil(found.groups[short, 0] / GROUPS * (SPARE_SETS * shortfall[short] ** 2 - 1)).astype(np.int64)
        work = float(wanted @ found.steps[short].astype(float)) * per_set
        goal.admit(work)
        runner.meter.expect(SPARE_SETS * work)  # they may prove too few
        for steps in np.unique(found.steps[short]).tolist():
            own = found.steps[short] == steps
            variants = short[own].repeat(wanted[own])
            counts = wanted[own]
            numbers = (
                found.groups[variants, 0] // GROUPS
                + np.arange(len(variants))
                - (counts.cumsum() - counts).repeat(counts)
            )
            owners = iter(variants.tolist())
            for batch in runner.more_sets(np.column_stack([variants, numbers]), steps):
                for means in batch:
                    found.add(next(owners), means)
                show(found)


def run_rounds(
    sampler: Sampler, names: Sequence[SetName], goal: Goal, found: Estimates, show: Callable[[Estimates], None]
) -> None:
    """``found`` has a row for each name."""

    def run_batch(first: int, last: int) -> None:
        _run_rounds(sampler, names[first:last], np.arange(first, last), goal, found, show)

    for first in range(0, len(names), sampler.sets_per_batch):
        for _ in halving(run_batch, first, min(len(names), first + sampler.sets_per_batch), sampler.job.device):
            pass


def first_round_looks(sampler_stride: int, warm_up: int, max_steps: int) -> int:
    return max(1, min(-(-warm_up // sampler_stride), max_steps // (LEAST_ROUNDS * sampler_stride), MOST_LOOKS // 4))


def _shortfall(found: Estimates, goal: Goal) -> np.ndarray:
    """More chains cannot shrink the drift, so it is left out."""
    return np.where(found.is_unvarying, 0, found.half_width - found.drift).max(axis=1) / goal.precision


def _steps_left(found: Estimates, goal: Goal, usual: float) -> float:
    """Summed over sets, if no more rounds fail. ``usual`` is a variant's whole, for want of a better guess."""
    steps = found.steps.astype(float)
    if not (is_begun := steps > 0).any():
        return usual * len(steps)
    rounds = np.where(found.converged | (2 * steps > goal.max_steps), 0, PASSES_NEEDED + 1 - found.passes)
    # Longer rounds need fewer sets in proportion, so the latest round tells what the precision takes in all.
    whole = np.maximum(steps * 2.0**rounds, SPARE_SETS * _shortfall(found, goal) ** 2 * steps)
    return float((whole - steps).sum() + whole[is_begun].mean() * np.count_nonzero(~is_begun))


def _run_rounds(
    sampler: Sampler,
    names: Sequence[SetName],
    active: np.ndarray,
    goal: Goal,
    found: Estimates,
    show: Callable[[Estimates], None],
) -> None:
    stride = sampler.stride
    chains = sampler.start(names)
    looks = first_round_looks(stride, warm_up_steps(sampler.dynamics), goal.max_steps)
    passes = np.zeros(len(active), np.int64)
    earlier = None
    sampler.skip(chains, looks * stride)
    while len(active):
        chain_means = sampler.chain_means(chains, looks, stride)
        means = chain_means.mean(axis=3)
        is_fresh = passes >= PASSES_NEEDED
        found.replace(active, means)
        found.steps[active] = 2 * looks * stride
        found.converged[active] = is_fresh
        found.rhat[active], fails = _start_memory(chain_means)
        if sampler.own_starts:
            found.drift[active], fails = _drift(means, earlier, goal.precision)
        found.remembers_start[active] = fails & ~is_fresh[:, None]
        passes = np.where(fails.any(axis=1), 0, passes + 1)
        looks = 2 * looks
        found.passes[active] = passes
        going_on = np.flatnonzero(~is_fresh & (2 * looks * stride <= goal.max_steps and looks <= MOST_LOOKS))
        if len(going_on) < len(active):
            chains = sampler.keep(chains, going_on)
        active = active[going_on]
        passes = passes[going_on]
        earlier = means[going_on]
        show(found)


def _start_memory(chain_means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Nested R-hat (Margossian et al. 2024), and which queries fail the F test. One that never varies passes."""
    from scipy.special import fdtri

    _, queries, groups, width = chain_means.shape
    between = chain_means.mean(axis=3).var(axis=2, ddof=1)
    within = chain_means.var(axis=3, ddof=1).mean(axis=2)
    with np.errstate(divide="ignore", invalid="ignore"):
        rhat = np.sqrt(1 + between / (within + (chain_means * (1 - chain_means)).mean(axis=(2, 3))))
    limit = fdtri(groups - 1, groups * (width - 1), 1 - FALSE_ALARM / queries)
    return np.where(np.isinf(rhat), np.nan, rhat), width * between > limit * within + 1e-24


def _drift(means: np.ndarray, earlier: np.ndarray | None, precision: float) -> tuple[np.ndarray, np.ndarray]:
    """Where the start matters, rounds must agree. Returns the change that chance cannot explain, and who fails."""
    from scipy.special import stdtrit

    if earlier is None:
        return np.zeros(means.shape[:2]), np.ones(means.shape[:2], bool)
    change = means - earlier
    by_chance = stdtrit(GROUPS - 1, 1 - FALSE_ALARM / 2 / means.shape[1]) * change.std(axis=2, ddof=1) / GROUPS**0.5
    drift = np.maximum(0, np.abs(change.mean(axis=2)) - by_chance)
    return drift, drift > DRIFT_SHARE * precision
