"""How long a simulation will take: from a timed trial, and from a formula that tells whether one is needed."""

import functools
import math
import time
from collections.abc import Callable, Sequence

import numpy as np

from gpubio.pbn.arrays import Chains, Program
from gpubio.pbn.estimator import Goal
from gpubio.pbn.pilot import Pilot
from gpubio.pbn.sampler import GROUPS, Clamps, Sampler, SetName, warm_up_steps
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
