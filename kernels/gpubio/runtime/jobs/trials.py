"""Time estimates from a short timed trial of the real job.

A formula cannot know the data or how busy the machine is, and may be ten times off. So it only decides whether a
trial is worth its time, and compares one machine with another.
"""

import time
from collections.abc import Callable

from gpubio.runtime.compute.devices import Device
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.limits import LONG_JOB_SECONDS

TRIAL_SECONDS = 0.15
MOST_GROWTH = 8
WORST_FORMULA_ERROR = 100


def could_be_long(formula_seconds: float) -> bool:
    """Whether a job might be refused as too long. Shorter ones start without a trial, which would slow them."""
    return formula_seconds * WORST_FORMULA_ERROR > LONG_JOB_SECONDS


def extrapolated(job: Job, run: Callable[[int], object], units: int, first: int = 1) -> float:
    """The seconds that ``run(units)`` would take, from calls with fewer units that together last about half a second.

    ``run(n)`` does n units of the real work that are typical of them all, and changes nothing. ``first`` should be
    enough to keep the whole device busy.
    """

    def seconds(count: int) -> float:
        started = time.perf_counter()
        run(count)
        job.device.synchronise()
        job.report()
        return time.perf_counter() - started

    count = max(1, min(first, units))
    with job.fraction_held():
        seconds(count)  # compiles and loads the kernels
        smallest = taken = seconds(count)
        fewest = count
        # Go on until the work outweighs what any call costs, however little it does.
        while count < units and taken < max(TRIAL_SECONDS, min(3 * smallest, 10 * TRIAL_SECONDS)):
            growth = min(MOST_GROWTH, max(2, 1.5 * TRIAL_SECONDS / max(taken, 1e-9)))
            count = min(units, int(count * growth))
            taken = seconds(count)
    if count >= units:
        return taken
    per_unit = taken / count
    if count > fewest:
        per_unit = max(per_unit / 2, (taken - smallest) / (count - fewest))
    return taken + per_unit * (units - count)


def on_all_workers(job: Job, seconds_here: float, formula: Callable[[Device, int], float]) -> float:
    """Scale this process's time to the job's cluster, if it has one. ``formula`` takes a device and its threads."""
    return seconds_here * formula(*job.capacity) / max(formula(job.device, job.threads.count), 1e-12)
