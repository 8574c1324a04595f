"""Samples the probability of each query step by step from the start."""

import math

import numpy as np

from gpubio.pbn.data.arrays import Chains
from gpubio.pbn.method.estimator import Estimates, StoppingRule
from gpubio.pbn.method.sampler import GROUPS_PER_SET, ChainSet, Sampler

MOST_STEPS_IN_ONE_CALL = 1000  # a longer stretch is run in pieces, so that Cancel can act


def reported_steps(last: int, every: int) -> list[int]:
    return [*range(0, last, every), last]


def sets_needed(sampler: Sampler, rule: StoppingRule) -> int:
    """Enough sets for the precision at a probability of a half.

    The trajectories of an asynchronous chain update the same nodes, so together they may be worth no more than one.
    """
    if sampler.dynamics.is_synchronous:
        samples_per_set = sampler.trajectories_per_set
    else:
        samples_per_set = GROUPS_PER_SET * sampler.group_size
    return math.ceil((rule.normal_quantile / 2 / rule.precision) ** 2 / samples_per_set)


def sample(sampler: Sampler, times: list[int], sets: int, confidence: float) -> Estimates:
    """The estimates have a row for each of the ``times``."""
    sampler.progress.expect(times[-1] * sets * sampler.trajectories_per_set)
    estimates = Estimates(len(times), sampler.query_count, sampler.group_size, confidence)
    for first in range(0, sets, sampler.sets_per_batch):
        batch = [ChainSet(0, number) for number in range(first, min(sets, first + sampler.sets_per_batch))]
        _follow(sampler, sampler.start(batch), times, estimates)
    return estimates


def run_trial(every: int, sampler: Sampler, chains: Chains, steps: int) -> None:
    """Do the work of so many steps and discard the figures, so that it can be timed."""
    times = reported_steps(steps, every)
    _follow(sampler, chains, times, Estimates(len(times), sampler.query_count, sampler.group_size, 0.95))


def _follow(sampler: Sampler, chains: Chains, times: list[int], estimates: Estimates) -> None:
    for row, steps in enumerate(np.diff(times, prepend=0).tolist()):
        skipped = steps if steps > MOST_STEPS_IN_ONE_CALL else 0
        sampler.skip(chains, skipped)
        for means in sampler.group_means(chains, 1, steps - skipped):
            estimates.add_set(row, means)
