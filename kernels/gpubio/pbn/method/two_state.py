"""The estimator of Mizera, Pang and Yuan (2016), for comparison with published work.

It treats a query's being on and off as a Markov chain of two states, which it seldom is. A node that oscillates in one
attractor and rests in another seems to mix quickly, and so its interval comes out far too narrow.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpubio.pbn.data.arrays import TRAJECTORIES_PER_CHAIN
from gpubio.pbn.method.estimator import StoppingRule
from gpubio.pbn.method.sampler import MOST_OBSERVATIONS, ChainSet, Sampler

FIRST_WINDOW = 100
RHAT_TOLERANCE = 0.001
BURN_IN_TOLERANCE = 0.001
MOST_SETS = 64
MOST_WINDOWS = 8  # the Gelman-Rubin test has then had 25,500 steps


class TwoStateEstimates(NamedTuple):
    probability: np.ndarray
    half_width: np.ndarray
    alpha: np.ndarray
    """The probability that a query that is off turns on in a step."""
    beta: np.ndarray
    """The probability that a query that is on turns off in a step."""
    rhat: np.ndarray
    converged: bool
    steps: int


def variance(alpha: np.ndarray, beta: np.ndarray) -> np.ndarray:
    """The variance of a two-state chain's mean, times the number of its steps."""
    return alpha * beta * (2 - alpha - beta) / np.maximum(alpha + beta, 1e-100) ** 3


def burn_in(alpha: float, beta: float) -> int:
    """The steps in which a two-state chain forgets its start."""
    rate = abs(1 - alpha - beta)
    if not 0 < rate < 1:
        return 1
    return math.ceil(math.log(BURN_IN_TOLERANCE * (alpha + beta) / max(alpha, beta)) / math.log(rate))


def estimate(sampler: Sampler, rule: StoppingRule, check_cost: Callable[[float], None]) -> TwoStateEstimates:
    """Run until the Gelman-Rubin test passes twice, and then for as long as the two-state rule asks.

    The sampler must count changes too, and give each trajectory its own start. ``check_cost`` gets each further amount
    of work, in steps times trajectories, and may refuse it.
    """
    z = rule.normal_quantile
    sets = min(MOST_SETS, math.ceil((z / 2 / rule.precision) ** 2 / (sampler.trajectories_per_set * FIRST_WINDOW)))
    chains = sampler.start([ChainSet(0, number) for number in range(sets)])
    trajectories = sets * sampler.trajectories_per_set
    steps = 0
    passes = 0
    sampler.count(chains, 1, 0)  # so that the first step has a state before it
    for doublings in range(MOST_WINDOWS):
        window = min(FIRST_WINDOW << doublings, rule.max_steps - steps)
        sampler.progress.expect(7 * window * trajectories)  # this window and two more
        means = sampler.chain_means(chains, window, 1).swapaxes(0, 1).reshape(3, sampler.query_count // 3, -1)
        steps += window
        rhat = _gelman_rubin(means[0], window)
        passes = 0 if (np.abs(rhat - 1) > RHAT_TOLERANCE).any() else passes + 1
        if passes == 2 or steps + 2 * window > rule.max_steps:
            break

    rates = means.mean(axis=2)
    counted = window
    while True:
        on, rises, falls = rates
        was_on = on - rises + falls
        alpha = rises / np.maximum(1 - was_on, 1e-300)
        beta = falls / np.maximum(was_on, 1e-300)
        needed = math.ceil(variance(alpha, beta).max() * (z / rule.precision) ** 2 / trajectories)
        if ((on > 0) & (on < 1) & (alpha * beta == 0)).any():
            needed = 2 * counted
        burn_in_left = max(map(burn_in, alpha, beta)) - (steps - counted)
        more = min(max(needed - counted, burn_in_left), rule.max_steps - steps, MOST_OBSERVATIONS)
        if more <= 0:
            break
        check_cost(more * trajectories)
        sampler.progress.expect(2 * more * trajectories)  # the rule may ask for more again
        latest = sampler.group_means(chains, more, 1).mean(axis=(0, 2)).reshape(3, -1)
        counted = more if burn_in_left > 0 else counted + more
        steps += more
        rates = rates + (latest - rates) * more / counted
    half_width = z * np.sqrt(variance(alpha, beta) / (counted * trajectories))
    converged = passes == 2 and needed <= counted and burn_in_left <= 0
    return TwoStateEstimates(on, half_width, alpha, beta, rhat, converged, steps)


def _gelman_rubin(chain_means: np.ndarray, length: int) -> np.ndarray:
    """R-hat of single trajectories, whose means vary 32 times as much as those of their chains."""
    mean = chain_means.mean(axis=1)
    between = TRAJECTORIES_PER_CHAIN * chain_means.var(axis=1, ddof=1)
    within = np.maximum(mean * (1 - mean) - between, 1e-12) * length / max(1, length - 1)
    return np.where((mean > 0) & (mean < 1), np.sqrt((length - 1) / length + between / within), np.nan)
