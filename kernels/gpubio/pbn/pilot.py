"""A short run that foretells a long one: how slowly the network forgets, and how much its chains vary.

Each chain is averaged over two windows in a row. What the two have in common is slow, and fades over the network's
relaxation time. The rest is fast, and averages out in proportion to the length of a round.
"""

import math
import statistics
from collections.abc import Sequence

import numpy as np

from gpubio.pbn.estimator import DRIFT_SHARE, LEAST_ROUNDS, SPARE_SETS, Goal
from gpubio.pbn.sampler import GROUPS, Sampler, SetName, warm_up_steps

FEWEST_WARM_UPS = 12  # between the 8 and the 16 in which most networks converge
FEWEST_WARM_UPS_FROM_A_START = 22  # rounds that must agree with each other take one more
OVERSHOOT = 1.3  # a run goes by the largest of its queries' variances, each from only 32 groups
RELAXATIONS_TO_CONVERGE = 32  # four until a round passes, and three doublings more
FEWEST_FLIPS = 30  # of a node, before a window says anything of how slowly noise acts


class Pilot:
    def __init__(self, sampler: Sampler, names: Sequence[SetName]) -> None:
        """``sampler`` gives each trajectory its own start, so that all chains are independent."""
        self._sampler = sampler
        self._chains = sampler.start(names)

    def run(self, looks: int) -> None:
        """The latest call counts, and those before it are its warm-up."""
        sampler = self._sampler
        half = max(1, looks // 2)
        windows = [sampler.chain_means(self._chains, half, sampler.stride) for _ in range(2)]
        first, second = (means.reshape(*means.shape[:2], -1) for means in windows)
        self._window = half * sampler.stride
        self._fast = (first - second).var(axis=2) / 2
        common = (first.var(axis=2) + second.var(axis=2)) / 2 - self._fast
        by_chance = 2 * self._fast / math.sqrt(first.shape[2])
        self._slow = np.maximum(0, common - by_chance)
        self._drift = np.abs((first - second).mean(axis=2)) - 3 * np.sqrt(2 * self._fast / first.shape[2])

    def forecast(self, goal: Goal) -> tuple[np.ndarray, np.ndarray]:
        """For each of its sets' variants: the steps of a chain, and the sets that the precision will take."""
        dynamics = self._sampler.dynamics
        relaxation = self._relaxation()
        warm_up = warm_up_steps(dynamics)
        fewest = FEWEST_WARM_UPS_FROM_A_START if dynamics.depends_on_start else FEWEST_WARM_UPS
        steps = np.maximum(fewest * warm_up, RELAXATIONS_TO_CONVERGE * relaxation.max(axis=1))
        if dynamics.depends_on_start:
            # Rounds must agree, and a cycle that does not fit a round shifts it in inverse proportion to its length.
            agreeing = self._drift.max(axis=1) * self._window / (DRIFT_SHARE * goal.precision)
            steps = np.maximum(steps, 2 * LEAST_ROUNDS * agreeing)  # each of two rounds has its shift
        steps = np.minimum(steps, goal.max_steps)
        windows = np.maximum(1, steps[:, None] / 2 / self._window)  # in the last round
        alike = 1 - 2 / np.expm1(-self._window / np.maximum(relaxation, warm_up / 2))
        lasting = 1 if dynamics.depends_on_start else np.minimum(1, alike / windows)
        variance = (self._fast / windows + self._slow * lasting).max(axis=1)
        z = statistics.NormalDist().inv_cdf((1 + goal.confidence) / 2)
        sets = OVERSHOOT * variance * (z / goal.precision) ** 2 / (GROUPS * self._sampler.width)
        return steps, np.where(sets > 1, np.ceil(SPARE_SETS * sets), 1)

    def _relaxation(self) -> np.ndarray:
        """In steps, for each set and query. An input's is half a warm-up."""
        sampler = self._sampler
        warm_up = warm_up_steps(sampler.dynamics)
        trajectories = GROUPS * sampler.width * 32
        if sampler.dynamics.depends_on_start or trajectories * self._window / warm_up < FEWEST_FLIPS:
            return np.full(self._slow.shape, warm_up / 2)
        # For a memory that fades exponentially, over windows that are short beside it.
        return 2 / 3 * self._window * self._slow / np.maximum(self._fast, 1e-15)
