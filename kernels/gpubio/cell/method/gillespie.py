"""Running replicates by Gillespie's method: where they start, how they are paced, and how long they will take."""

import hashlib
import math
import time
from collections.abc import Callable, Sequence

import numpy as np

from gpubio.cell import backend
from gpubio.cell.data import network as layout
from gpubio.cell.data import rate_laws
from gpubio.cell.data.model import ABSORBS, Model
from gpubio.cell.data.network import HEADER, PER_VARIABLE, Ensemble, Network
from gpubio.cell.method import ode
from gpubio.cell.method.courses import Course, Paths
from gpubio.cell.method.network import SLOTS_FOR_DELAYS, network_of
from gpubio.runtime.compute import host
from gpubio.runtime.compute.devices import Device
from gpubio.runtime.compute.randomness import random_keys
from gpubio.runtime.errors import InputError, counted, quoted
from gpubio.runtime.jobs import trials
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.limits import LONG_JOB_SECONDS, Estimate, speed_of
from gpubio.runtime.jobs.scheduler import GROWTH, SECONDS_PER_PIECE

FIRST_STEPS = 256
MOST_STEPS = 2**30
MOST_SLOTS = 20_000  # This bounds a replicate's memory for events that wait.
COPIES_OF_RECORDS = 6  # The host holds the counts this many times over while it makes tables of them.
REPLICATES_TO_FILL_A_GPU = 10_000
CORES_PER_H100 = 500
TRIAL_SECONDS = 0.3
MOST_POINTS_TRIED = 3
SECONDS_BEFORE_JUDGING = 2.0
_ADVICE = 'Use a smaller volume, a shorter time or fewer replicates, or else method="ode" (--method ode).'


def check(model: Model) -> None:
    """Refuse a model that cannot run well mixed."""
    leaks = {"absorbing", "transparent"}.intersection(model.walls) or (model._permeabilities == ABSORBS).any()
    if leaks or (len(model.regions) > 1 and (model._active_faces or ode.pools_of(model).max() >= len(model.species))):
        raise InputError(
            f"{model.name} has walls or faces that take molecules away or keep them apart, and Gillespie's method "
            'mixes each species evenly. Use method="particles" (--method particles).'
        )
    for one, count in zip(model.species, _starting_counts(model), strict=True):
        if count > layout.MOST_MOLECULES:
            volume = 0.5 * model.volume * layout.MOST_MOLECULES / count
            raise InputError(
                f"{quoted(one.name)} starts with {count:.3g} molecules, and Gillespie's method counts up to "
                f"{layout.MOST_MOLECULES:.3g}. Use a volume below {volume:.2g} µm³ (--volume)."
            )


def run(
    job: Job,
    course: Course,
    replicates: range,
    pause: Callable[[], bool] | None = None,
    show: Callable[[Paths], None] | None = None,
    share: float | None = None,
) -> Paths:
    """Run some replicates of a course. ``share`` is their part of the whole job, by which it is judged too long.

    With ``pause`` or ``show``, the replicates wait for each other at a record about twice a second.
    """
    running = _Running(job, course, replicates)
    rows = len(course.times)
    reached = 0
    stride = 2 if pause or show else rows
    while reached < rows:
        until = min(rows, reached + stride)
        started = time.perf_counter()
        while not running.advance(until):
            job.report(running.share_done())
            running.refuse_if_long(share)
        rate = (until - reached) / (time.perf_counter() - started)
        stride = max(1, int(min(GROWTH * stride, rate * SECONDS_PER_PIECE)))
        reached = until
        job.report(running.share_done())
        if reached < rows:
            running.refuse_if_long(share)
            if show:
                show(running.paths(reached))
            if pause and pause():
                break
    return running.paths(reached)


class _Running:
    def __init__(self, job: Job, course: Course, replicates: range) -> None:
        self._job = job
        self._course = course
        self._replicates = replicates
        self._steps = FIRST_STEPS
        self._is_admitted = job.allow_long
        # Cancel acts between a thread's ranges of replicates too, so many replicates may take longer turns.
        is_crowded = job.device.kind == "cpu" and len(replicates) >= 16 * job.threads.count
        self._seconds_per_turn = SECONDS_PER_PIECE * (2 if is_crowded else 0.5)
        self._begin(least_slots=0)

    def _begin(self, least_slots: int) -> None:
        course = self._course
        self._network = network_of(course.model, course.thresholds, least_slots)
        if course.earlier:
            (sizes,) = self._network.sizes
            sizes["slots"] += max(0, course.earlier.state.shape[1] - _state_size(self._network)) // sizes["slot"]
        ensemble = _start(course, self._network, self._replicates)
        self._batch = backend.start_gillespie(self._job, self._network, ensemble, np.array(course.times, float))
        self._progress = self._batch.advance(0, 0)  # This compiles the kernel, which must not count as running.
        self.seconds = 0.0

    def advance(self, rows: int) -> bool:
        """Give each replicate a turn. Return whether all replicates have recorded this many rows."""
        started = time.perf_counter()
        progress = self._batch.advance(rows, self._steps)
        seconds = time.perf_counter() - started
        self.seconds += seconds
        for failed in progress[progress["status"] != layout.RUNNING]:
            slots = int(self._network.sizes["slots"][0])
            if failed["status"] != layout.TOO_MANY_WAITING or slots >= MOST_SLOTS:
                raise _failure(self._course.model, self._network, failed)
            self._begin(min(MOST_SLOTS, GROWTH * slots))  # The same run is made again, with more room.
            return False
        self._progress = progress
        is_done = bool(progress["row"].min() >= rows)
        if not is_done:
            self._steps = max(1, int(min(MOST_STEPS, self._steps * min(GROWTH, self._seconds_per_turn / seconds))))
        return is_done

    def share_done(self) -> float:
        times = self._course.times
        reached = np.maximum(self._progress["time"], times[np.maximum(self._progress["row"] - 1, 0)])
        return float((reached.mean() - times[0]) / (times[-1] - times[0]))

    def refuse_if_long(self, share: float | None) -> None:
        """How many reactions a run takes shows only as it goes, so it is judged by its first seconds."""
        if self._is_admitted or not share or self.seconds < SECONDS_BEFORE_JUDGING:
            return
        self._is_admitted = self.seconds > 10 * SECONDS_BEFORE_JUDGING
        seconds = self.seconds / max(1e-30, share * self.share_done())
        if seconds > LONG_JOB_SECONDS:
            raise _sized(self._job, [self._course], seconds).too_long(_ADVICE)

    def paths(self, rows: int) -> Paths:
        ensemble = self._batch.on_host()
        records = ensemble.records[:, :rows]
        return Paths(records, ensemble.variables[:, :rows], ensemble.fired, ensemble.first_passages, ensemble.state)


def _starting_counts(model: Model) -> list[int]:
    return [0 if one.clamped else round(model._initial_count(one)) for one in model.species]


def _state_size(network: Network) -> int:
    (sizes,) = network.sizes
    return int(HEADER + PER_VARIABLE * sizes["variables"] + sizes["events"] + sizes["slots"] * sizes["slot"])


def _with_size(state: np.ndarray, size: int) -> np.ndarray:
    """A copy of a state, with more room for events that wait."""
    return np.pad(state.astype(float), ((0, 0), (0, size - state.shape[1])))


def joined(batches: Sequence[Paths]) -> Paths:
    """The paths of consecutive batches of replicates."""
    if len(batches) == 1:
        return batches[0]
    size = max(batch.state.shape[1] for batch in batches)
    widened = [batch._replace(state=_with_size(batch.state, size)) for batch in batches]
    return Paths(*map(np.concatenate, zip(*widened, strict=True)))


def _start(course: Course, network: Network, replicates: range) -> Ensemble:
    model = course.model
    count = len(replicates)
    own = slice(replicates.start, replicates.stop)
    checksum = hashlib.sha256(b"".join([str(course.seed).encode(), *(table.tobytes() for table in network[1:])]))
    identity = int.from_bytes(checksum.digest()[:6])
    values = slice(HEADER, HEADER + PER_VARIABLE * len(model.variables), PER_VARIABLE)
    counts = np.ones((count, len(model.species) + 2))
    if earlier := course.earlier:
        if not _is_sound(earlier.state, network, values.stop):
            raise InputError("The run cannot go on, since its state does not fit the model's events and variables.")
        counts[:, :-2] = earlier.records[own, -1]
        state = _with_size(earlier.state[own], _state_size(network))
        first_passages = np.array(earlier.first_passages[own], float)
        # A replicate stands at its last step before the last record. Other rates or random numbers may hold only from
        # that record on. Waiting times have no memory, so the wait can start anew there.
        is_fresh = state[:, layout.IDENTITY] != identity
        state[is_fresh, values] = earlier.variables[own, -1][is_fresh]
        state[is_fresh, layout.STEP] += 1
    else:
        counts[:, :-2] = _starting_counts(model)
        state = np.zeros((count, _state_size(network)))
        state[:, values] = [one.start for one in model.variables]
        state[:, values.stop : values.stop + len(model.events)] = [event.initial_value for event in model.events]
        state[:, layout.LONGEST_STEP] = state[:, layout.STEP_SIZE] = course.times[1] - course.times[0]
        first_passages = np.full((count, len(course.thresholds)), np.nan)
        is_fresh = np.ones(count, bool)
    entries = {
        layout.TIME: course.times[0],
        layout.NEXT_SWITCH: np.nan,
        layout.HAZARD_LEFT: -1,
        layout.IDENTITY: identity,
    }
    for entry, value in entries.items():
        state[is_fresh, entry] = value
    return Ensemble(
        keys=random_keys(course.seed, 0, replicates.stop)[own],
        progress=np.zeros(count, layout.PROGRESS),
        counts=counts,
        state=state,
        records=np.empty((count, len(course.times), len(model.species)), np.int32),
        variables=np.empty((count, len(course.times), len(model.variables))),
        fired=np.zeros((count, len(model.reactions)), np.int64),
        first_passages=first_passages,
    )


def _is_sound(state: np.ndarray, network: Network, first_trigger: int) -> bool:
    """The kernels use these numbers of a loaded state as indices."""
    (sizes,) = network.sizes
    slots, rest = divmod(state.shape[1] - first_trigger - sizes["events"], sizes["slot"])
    if slots < 0 or rest:
        return False
    which = state[:, first_trigger + sizes["events"] + layout.WHICH :: sizes["slot"]]
    return bool(np.isin(state[:, layout.WAITING], range(slots + 1)).all()) and bool(
        np.isin(which, range(sizes["events"])).all()
    )


def _failure(model: Model, network: Network, progress: np.void) -> InputError:
    moment = progress["time"]
    culprit = progress["culprit"]
    when = f"at {moment:.6g} s"
    match progress["status"]:
        case layout.BAD_LAW:
            return rate_laws.bad_value(model.reactions[culprit].name, moment)
        case layout.BAD_VARIABLE:
            name = quoted(model.variables[culprit].name)
            return InputError(f"{name} or its rate is infinite or not a number {when}. Check its rate rule.")
        case layout.TOO_MANY_MOLECULES:
            name = quoted(model.species[culprit].name)
            return InputError(f"{name} has over {layout.MOST_MOLECULES:,} molecules {when}. {_ADVICE}")
    problem = {
        layout.BAD_EVENT: "has a negative delay, or a value that is not a number",
        layout.TOO_MANY_WAITING: f"is triggered while {network.sizes['slots'][0]:,} events wait, which is the most",
        layout.ENDLESS_EVENTS: "is among events that trigger each other without end",
    }[progress["status"]]
    return InputError(f"The event {quoted(model.events[culprit].name)} {problem}, {when}. Check its formulas.")


def replicates_that_fit(device: Device, course: Course) -> int:
    return max(1, device.free_memory() // (2 * _bytes_per_replicate(course)))


def admit(job: Job, courses: Sequence[Course]) -> None:
    """Refuse a job that is too big. One that is too long is refused as it starts, or here if it has many parts."""
    needs = _sized(job, courses, 0)
    if not needs.fits:
        raise needs.too_big("Record less often, or use fewer replicates.")
    has_many_points = len(courses) * SECONDS_BEFORE_JUDGING > LONG_JOB_SECONDS
    if not job.allow_long and (has_many_points or job.executor.has_cluster or job.executor.has_checkpoint):
        found = estimate(job, courses)
        if found.is_long:
            raise found.too_long(_ADVICE)


def estimate(job: Job, courses: Sequence[Course]) -> Estimate:
    """Estimate a run or a sweep from the start of a few replicates. A model that gets busier later takes longer."""
    points = np.unique(np.linspace(0, len(courses) - 1, MOST_POINTS_TRIED).astype(int))
    with job.stage("timing a trial"):
        here = len(courses) * float(np.mean([_seconds_by_trial(job, courses[point]) for point in points]))

    def relative_seconds(device: Device, threads: int) -> float:
        return 1 / (speed_of(device, threads) * (CORES_PER_H100 if device.kind == "gpu" else 1))

    return _sized(
        job, courses, trials.on_all_workers(job, here, relative_seconds) if job.executor.has_cluster else here
    )


def _seconds_by_trial(job: Job, course: Course) -> float:
    at_once = min(course.replicates, job.threads.count if job.device.kind == "cpu" else REPLICATES_TO_FILL_A_GPU)
    running = _Running(job, course._replace(times=np.linspace(course.times[0], course.times[-1], 11)), range(at_once))
    while not running.advance(11) and running.seconds < TRIAL_SECONDS:
        job.report()
    return running.seconds / max(1e-30, running.share_done()) * math.ceil(course.replicates / at_once)


def _bytes_per_replicate(course: Course) -> int:
    model = course.model
    records = len(course.times) * (4 * len(model.species) + 8 * len(model.variables))
    slots = sum(2 + len(event.assignments) for event in model.events) * SLOTS_FOR_DELAYS
    return records + 8 * (2 * len(model.species) + 2 * len(model.reactions) + 16 * len(model.variables) + slots + 32)


def _sized(job: Job, courses: Sequence[Course], seconds: float) -> Estimate:
    first = courses[0]
    memory = COPIES_OF_RECORDS * sum(course.replicates * _bytes_per_replicate(course) for course in courses)
    size = f"{counted(len(courses) * first.replicates, 'run')} of {first.times[-1] - first.times[0]:g} s"
    return Estimate(size, job.capacity[0].name, memory, host.available_memory(), seconds)
