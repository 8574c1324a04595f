"""Estimates long-run probabilities, with confidence intervals that hold however slowly the network mixes.

Groups of chains are independent, so the scatter of their means gives the interval, whatever the autocorrelation. What
remains is bias from the start. The chains of a group share their start, so for as long as it is remembered, groups
differ more than the chains within them do. An F test looks for that. Rounds double in length until two in a row pass
it. The answer comes from one more round, which had no say in when to stop. Further sets of chains are then added until
the intervals are narrow enough.
"""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpubio.pbn.data.dynamics import Dynamics
from gpubio.pbn.method.sampler import GROUPS_PER_SET, MOST_OBSERVATIONS, ChainSet, Sampler
from gpubio.pbn.options import MOST_WARM_UPS, SamplingOptions
from gpubio.runtime.jobs.scheduler import halving

FALSE_ALARM_RATE = 0.01
PASSES_NEEDED = 2
DRIFT_SHARE = 0.1
"""Where the start matters, two rounds may differ by this share of the precision."""
FEWEST_WARM_UPS = 8  # the length of the warm-up and of three rounds, each twice as long as the one before
USUAL_WARM_UPS = 16
SPARE_SETS = 1.15
"""This many times the sets that the precision seems to need are run, so that a second batch is seldom needed."""


@dataclass(frozen=True)
class StoppingRule:
    precision: float
    confidence: float
    max_steps: int

    @classmethod
    def of(cls, options: SamplingOptions, dynamics: Dynamics) -> "StoppingRule":
        return cls(options.precision, options.confidence, options.max_steps or MOST_WARM_UPS * dynamics.warm_up_steps)

    @property
    def normal_quantile(self) -> float:
        """The number of standard errors in the half-width of an interval."""
        return statistics.NormalDist().inv_cdf((1 + self.confidence) / 2)

    def usual_size(self, sampler: Sampler) -> tuple[int, float]:
        """The steps and the sets that a variant needs if it forgets its past in about a warm-up, as an input does."""
        steps = min(self.max_steps, USUAL_WARM_UPS * sampler.dynamics.warm_up_steps)
        sets = max(1, 1 / (8 * self.precision**2 * sampler.trajectories_per_set))
        return steps, sets


class Estimates:
    """What has been sampled so far. Every array has a row for each variant, and some have a column for each query."""

    STORED = ("groups", "steps", "converged", "remembers_start", "mean", "squares", "drift", "rhat")
    """The arrays that a finished piece of work holds."""

    def __init__(self, variants: int, queries: int, group_size: int, confidence: float) -> None:
        self._group_size = group_size
        self._confidence = confidence
        self.groups = np.zeros((variants, 1), np.int64)
        self.steps = np.zeros(variants, np.int64)
        self.passes = np.zeros(variants, np.int64)
        """The number of rounds in a row that have passed the test of convergence."""
        self.converged = np.zeros(variants, bool)
        self.is_exact = np.zeros(variants, bool)
        self.remembers_start = np.zeros((variants, queries), bool)
        self.mean = np.zeros((variants, queries))
        self.squares = np.zeros((variants, queries))
        """The sum of the squared deviations of the groups' means."""
        self.drift = np.zeros((variants, queries))
        """The change since the round before that chance cannot explain."""
        self.rhat = np.zeros((variants, queries))

    def rows(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.STORED}

    def set_rows(self, first: int, rows: Mapping[str, np.ndarray]) -> None:
        for name, values in rows.items():
            getattr(self, name)[first : first + len(values)] = values

    def set_round(self, variants: np.ndarray, group_means: np.ndarray) -> None:
        """Replace these variants' figures by those of their latest round."""
        self.groups[variants] = GROUPS_PER_SET
        self.mean[variants] = group_means.mean(axis=2)
        self.squares[variants] = GROUPS_PER_SET * group_means.var(axis=2)

    def add_set(self, variant: int, group_means: np.ndarray) -> None:
        """Merge in one more set, by Chan's update of the mean and the sum of squares."""
        before = self.groups[variant, 0]
        after = before + GROUPS_PER_SET
        shift = group_means.mean(axis=1) - self.mean[variant]
        self.groups[variant] = after
        self.mean[variant] += shift * GROUPS_PER_SET / after
        self.squares[variant] += GROUPS_PER_SET * (group_means.var(axis=1) + shift**2 * before / after)

    def set_exact(self, variant: int, probabilities: np.ndarray) -> None:
        self.mean[variant] = probabilities
        self.rhat[variant] = np.nan
        self.squares[variant] = 0
        self.drift[variant] = 0
        self.converged[variant] = True
        self.is_exact[variant] = True

    def set_unknown(self, variant: int) -> None:
        self.mean[variant] = np.nan
        self.squares[variant] = np.nan

    @property
    def standard_error(self) -> np.ndarray:
        return np.sqrt(self.squares / np.maximum(1, self.groups * (self.groups - 1)))

    @property
    def is_constant(self) -> np.ndarray:
        """Whether the query had the same value at every observation."""
        return (self.mean == 0) | (self.mean == 1)

    @property
    def half_width(self) -> np.ndarray:
        """The half-width of a t interval. A query that was constant gets the bound of the rule of three instead."""
        from scipy.special import stdtrit

        groups = np.maximum(2, self.groups)
        from_scatter = stdtrit(groups - 1, (1 + self._confidence) / 2) * self.standard_error + self.drift
        rule_of_three = -np.log(1 - self._confidence) / (groups * self._group_size)
        return np.where(self.is_constant & ~self.is_exact[:, None], rule_of_three, from_scatter)

    @property
    def statuses(self) -> np.ndarray:
        """The word for each figure in a result's table."""
        otherwise = np.where(self.converged[:, None], "converged", "not converged")
        cases = [self.is_exact[:, None], self.mean == 0, self.mean == 1]
        return np.select(cases, ["exact", "never on", "never off"], otherwise)


def run_rounds(
    sampler: Sampler, sets: Sequence[ChainSet], rule: StoppingRule, after_round: Callable[[Estimates], None]
) -> Estimates:
    """Run the first set of each variant until it has forgotten its start, or until the steps have run out."""
    estimates = Estimates(len(sets), sampler.query_count, sampler.group_size, rule.confidence)

    def run_batch(first: int, last: int) -> None:
        _run_batch(sampler, sets[first:last], np.arange(first, last), rule, estimates, after_round)

    for first in range(0, len(sets), sampler.sets_per_batch):
        last = min(len(sets), first + sampler.sets_per_batch)
        list(halving(run_batch, first, last, sampler.job.device))
    return estimates


def sets_still_needed(estimates: Estimates, rule: StoppingRule) -> np.ndarray:
    """For each variant that has converged, the number of further sets that should bring it to the precision."""
    excess = _excess_width(estimates, rule)
    wanted = np.ceil(estimates.groups[:, 0] / GROUPS_PER_SET * (SPARE_SETS * excess**2 - 1))
    return np.where(estimates.converged & (excess > 1), wanted, 0).astype(np.int64)


def steps_left(estimates: Estimates, rule: StoppingRule, usual_steps: float) -> float:
    """The steps that remain if no further round fails, summed over all sets.

    ``usual_steps`` is a guess at the total of one variant, for as long as none has begun.
    """
    steps = estimates.steps.astype(float)
    has_begun = steps > 0
    if not has_begun.any():
        return usual_steps * len(steps)
    has_ended = estimates.converged | (2 * steps > rule.max_steps)
    rounds_left = np.where(has_ended, 0, PASSES_NEEDED + 1 - estimates.passes)
    # Longer rounds need fewer sets in proportion, so the latest round tells what the precision takes in all.
    total = np.maximum(steps * 2.0**rounds_left, SPARE_SETS * _excess_width(estimates, rule) ** 2 * steps)
    return float((total - steps).sum() + total[has_begun].mean() * np.count_nonzero(~has_begun))


def _excess_width(estimates: Estimates, rule: StoppingRule) -> np.ndarray:
    """Each variant's widest half-width over the precision. More chains cannot shrink the drift, so it is left out."""
    half_width = np.where(estimates.is_constant, 0, estimates.half_width - estimates.drift)
    return half_width.max(axis=1) / rule.precision


def _run_batch(
    sampler: Sampler,
    sets: Sequence[ChainSet],
    active: np.ndarray,
    rule: StoppingRule,
    estimates: Estimates,
    after_round: Callable[[Estimates], None],
) -> None:
    """``active`` holds the sets' rows of ``estimates``. A set leaves the batch after its last round."""
    stride = sampler.stride
    chains = sampler.start(sets)
    warm_up = -(-sampler.dynamics.warm_up_steps // stride)
    observations = max(1, min(warm_up, rule.max_steps // (FEWEST_WARM_UPS * stride), MOST_OBSERVATIONS // 4))
    passes = np.zeros(len(active), np.int64)
    earlier_means = None
    sampler.skip(chains, observations * stride)
    while len(active):
        chain_means = sampler.chain_means(chains, observations, stride)
        means = chain_means.mean(axis=3)
        is_last_round = passes >= PASSES_NEEDED
        estimates.set_round(active, means)
        estimates.steps[active] = 2 * observations * stride
        estimates.converged[active] = is_last_round
        estimates.rhat[active], fails = _test_memory_of_start(chain_means)
        if sampler.independent_starts:
            estimates.drift[active], fails = _test_drift(means, earlier_means, rule.precision)
        estimates.remembers_start[active] = fails & ~is_last_round[:, None]
        passes = np.where(fails.any(axis=1), 0, passes + 1)
        estimates.passes[active] = passes

        observations *= 2
        has_steps_left = 2 * observations * stride <= rule.max_steps and observations <= MOST_OBSERVATIONS
        continuing = np.flatnonzero(~is_last_round & has_steps_left)
        if len(continuing) < len(active):
            chains = sampler.keep(chains, continuing)
        active = active[continuing]
        passes = passes[continuing]
        earlier_means = means[continuing]
        after_round(estimates)


def _test_memory_of_start(chain_means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the nested R-hat (Margossian et al. 2024), and which queries fail the F test. A constant one passes."""
    from scipy.special import fdtri

    _, queries, groups, group_size = chain_means.shape
    between = chain_means.mean(axis=3).var(axis=2, ddof=1)
    within = chain_means.var(axis=3, ddof=1).mean(axis=2)
    with np.errstate(divide="ignore", invalid="ignore"):
        rhat = np.sqrt(1 + between / (within + (chain_means * (1 - chain_means)).mean(axis=(2, 3))))
    critical_ratio = fdtri(groups - 1, groups * (group_size - 1), 1 - FALSE_ALARM_RATE / queries)
    return np.where(np.isinf(rhat), np.nan, rhat), group_size * between > critical_ratio * within + 1e-24


def _test_drift(means: np.ndarray, earlier: np.ndarray | None, precision: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the change since the earlier round that chance cannot explain, and for which queries it is too large.

    This takes the place of the F test where the start matters, and so is never forgotten.
    """
    from scipy.special import stdtrit

    if earlier is None:
        return np.zeros(means.shape[:2]), np.ones(means.shape[:2], bool)
    change = means - earlier
    quantile = stdtrit(GROUPS_PER_SET - 1, 1 - FALSE_ALARM_RATE / 2 / means.shape[1])
    by_chance = quantile * change.std(axis=2, ddof=1) / GROUPS_PER_SET**0.5
    drift = np.maximum(0, np.abs(change.mean(axis=2)) - by_chance)
    return drift, drift > DRIFT_SHARE * precision
