"""How long a simulation will take: from a timed trial, and from a formula that tells whether one is needed."""

import functools
import math
import statistics
import time
from collections.abc import Callable, Sequence

import numpy as np

from gpubio.pbn.data.arrays import Chains, Program
from gpubio.pbn.method.estimator import DRIFT_SHARE, LEAST_ROUNDS, SPARE_SETS, Goal
from gpubio.pbn.method.sampler import GROUPS, Clamps, Sampler, SetName, warm_up_steps
from gpubio.runtime.compute.devices import Device
from gpubio.runtime.errors import counted, roughly
from gpubio.runtime.jobs import trials
from gpubio.runtime.jobs.limits import Estimate, speed_of

# Seconds for one operation on one word: on one core, and on an H100.
SECONDS_PER_OPERATION = {"cpu": 7e-11, "gpu": 4e-13}
WORDS_TO_FILL_AN_H100 = 2**14
OPERATIONS_PER_FLIP = 70
OPERATIONS_PER_DIGIT = 4
SCALAR_SLOWDOWN = 16
WORKING_BYTES = {"cpu": 200e6, "gpu": 1500e6}
FEWEST_VARIANTS_TRIED = 4
FIRST_LOOKS = 16


def rough_estimate(sampler: Sampler, steps: float, sets: float) -> Estimate:
    """Its time may be ten times off."""
    return _estimate(sampler, steps, sets, _formula(sampler, steps, sets)(*sampler.job.capacity))


def timed_estimate(sampler: Sampler, variants: Sequence[Clamps], goal: Goal) -> Estimate:
    """Of a steady state or a screen. A pilot run on some of the variants gives the speed, the steps and the sets."""
    count = min(len(variants), max(FEWEST_VARIANTS_TRIED, sampler.sets_to_fill), sampler.sets_per_batch)
    tried = np.linspace(0, len(variants) - 1, count).astype(int).tolist()
    independent = sampler.for_trial(own_starts=True)
    started = time.perf_counter()
    pilot = Pilot(independent, [SetName(number, 0, variants[number]) for number in tried])
    starting = time.perf_counter() - started
    looks = math.ceil(warm_up_steps(sampler.dynamics) / sampler.stride)
    per_step = trials.extrapolated(sampler.job, pilot.run, looks, FIRST_LOOKS) / (looks * sampler.stride)
    steps, sets = pilot.forecast(goal)
    seconds = (starting + per_step * steps.mean()) * len(variants) / count
    if further := (sets - 1).mean() * len(variants):
        length = math.ceil(np.average(steps, weights=sets - 1))
        seconds += _timed_sets(sampler, length, further, Sampler.half_counted)
    return _estimate_for_all_workers(sampler, steps.mean(), sets.mean() * len(variants), seconds)


def timed_sets(sampler: Sampler, steps: int, sets: float, run: Callable[[Sampler, Chains, int], object]) -> Estimate:
    """Of work whose size is known. ``run`` takes chains through a number of steps as the job will."""
    return _estimate_for_all_workers(sampler, steps, sets, _timed_sets(sampler, steps, sets, run))


def _timed_sets(sampler: Sampler, steps: int, sets: float, run: Callable[[Sampler, Chains, int], object]) -> float:
    count = min(math.ceil(sets), sampler.sets_to_fill, sampler.sets_per_batch)
    trial = sampler.for_trial(sampler.own_starts)
    started = time.perf_counter()
    chains = trial.start([SetName(0, number) for number in range(count)])
    starting = time.perf_counter() - started
    running = trials.extrapolated(trial.job, functools.partial(run, trial, chains), steps, FIRST_LOOKS * trial.stride)
    return (starting + running) * sets / count


def _estimate_for_all_workers(sampler: Sampler, steps: float, sets: float, seconds_here: float) -> Estimate:
    seconds = trials.on_all_workers(sampler.job, seconds_here, _formula(sampler, max(1, steps), sets))
    return _estimate(sampler, steps, sets, seconds)


def _estimate(sampler: Sampler, steps: float, sets: float, seconds: float) -> Estimate:
    device = sampler.job.capacity[0]
    nodes = counted(len(sampler.dynamics.start), "node")
    size = f"{roughly(sets * sampler.trajectories_per_set)} trajectories of {nodes} for about {roughly(steps)} steps"
    return Estimate(size, device.name, int(WORKING_BYTES[device.kind]), device.free_memory(), float(seconds))


def _formula(sampler: Sampler, steps: float, sets: float) -> Callable[[Device, int], float]:
    operations = _operations_per_step(sampler.compiled.program, sampler.dynamics.perturbation)

    def seconds(device: Device, threads: int) -> float:
        words = max(sets * GROUPS * sampler.width, WORDS_TO_FILL_AN_H100 if device.kind == "gpu" else 0)
        return steps * words * operations * SECONDS_PER_OPERATION[device.kind] / speed_of(device, threads)

    return seconds


def _operations_per_step(program: Program, perturbation: float) -> float:
    rules = len(program.rules.instructions) + program.rows + OPERATIONS_PER_DIGIT * program.rules.coins[:, 1].sum()
    flips = 32 * perturbation * len(program.noise.targets) * OPERATIONS_PER_FLIP
    if program.is_synchronous:
        return flips + rules + len(program.observer.counted)
    return flips + SCALAR_SLOWDOWN * (8 + rules / len(program.rules.nodes))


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
