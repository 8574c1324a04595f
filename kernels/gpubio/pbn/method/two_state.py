"""The estimator of Mizera, Pang and Yuan (2016), for comparison with published work.

It treats a query's ons and offs as a Markov chain of two states, which they seldom are: a node that blinks in one
attractor and rests in another seems to mix quickly, and the interval comes out far too narrow.
"""

import math
import statistics
from typing import NamedTuple

import numpy as np

from gpubio.pbn.method.estimator import Goal
from gpubio.pbn.method.sampler import GROUPS, MOST_LOOKS, Sampler, SetName

FIRST_WINDOW = 100
RHAT_TOLERANCE = BURN_IN_TOLERANCE = 0.001
MOST_SETS = 64
MOST_WINDOWS = 8  # by which Gelman-Rubin has had 25,500 steps


class TwoState(NamedTuple):
    probability: np.ndarray
    half_width: np.ndarray
    alpha: np.ndarray
    beta: np.ndarray
    rhat: np.ndarray
    converged: bool
    steps: int


def variance(alpha: np.ndarray, beta: np.ndarray) -> np.ndarray:
    """Of the mean, times the samples."""
    return alpha * beta * (2 - alpha - beta) / np.maximum(alpha + beta, 1e-100) ** 3


def burn_in(alpha: float, beta: float) -> int:
    rate = abs(1 - alpha - beta)
    if not 0 < rate < 1:
        return 1
    return math.ceil(math.log(BURN_IN_TOLERANCE * (alpha + beta) / max(alpha, beta)) / math.log(rate))


def estimate(sampler: Sampler, goal: Goal) -> TwoState:
    """``sampler`` counts changes too, and gives each trajectory its own start."""
    z = statistics.NormalDist().inv_cdf((1 + goal.confidence) / 2)
    per_set = GROUPS * sampler.width * 32
    sets = min(MOST_SETS, math.ceil((z / 2 / goal.precision) ** 2 / (per_set * FIRST_WINDOW)))
    chains = sampler.start([SetName(0, n) for n in range(sets)])
    trajectories = sets * per_set
    steps = 0
    passes = 0
    sampler.count(chains, 1, 0)  # so that the first step has a state before it
    for doublings in range(MOST_WINDOWS):
        window = min(FIRST_WINDOW << doublings, goal.max_steps - steps)
        sampler.meter.expect(7 * window * trajectories)  # this window and two more
        means = sampler.chain_means(chains, window, 1).swapaxes(0, 1).reshape(3, sampler.queries // 3, -1)
        steps = steps + window
        rhat = _gelman_rubin(means[0], window)
        passes = 0 if (np.abs(rhat - 1) > RHAT_TOLERANCE).any() else passes + 1
        if passes == 2 or steps + 2 * window > goal.max_steps:
            break

    rates = means.mean(axis=2)
    counted = window
    while True:
        on, rises, falls = rates
        was_on = on - rises + falls
        alpha = rises / np.maximum(1 - was_on, 1e-300)
        beta = falls / np.maximum(was_on, 1e-300)
        needed = math.ceil(variance(alpha, beta).max() * (z / goal.precision) ** 2 / trajectories)
        if ((on > 0) & (on < 1) & (alpha * beta == 0)).any():
            needed = 2 * counted
        unburnt = max(map(burn_in, alpha, beta)) - (steps - counted)
        more = min(max(needed - counted, unburnt), goal.max_steps - steps, MOST_LOOKS)
        if more <= 0:
            break
        goal.admit(more * trajectories)
        sampler.meter.expect(2 * more * trajectories)  # it may ask for more again
        latest = sampler.group_means(chains, more, 1).mean(axis=(0, 2)).reshape(3, -1)
        counted = (0 if unburnt > 0 else counted) + more
        steps = steps + more
        rates = rates + (latest - rates) * more / counted
    half_width = z * np.sqrt(variance(alpha, beta) / (counted * trajectories))
    return TwoState(on, half_width, alpha, beta, rhat, passes == 2 and needed <= counted and unburnt <= 0, steps)


def _gelman_rubin(word_means: np.ndarray, length: int) -> np.ndarray:
    """A word's mean averages 32 trajectories, so theirs vary 32 times as much."""
    mean = word_means.mean(axis=1)
    between = 32 * word_means.var(axis=1, ddof=1)
    within = np.maximum(mean * (1 - mean) - between, 1e-12) * length / max(1, length - 1)
    return np.where((mean > 0) & (mean < 1), np.sqrt((length - 1) / length + between / within), np.nan)
