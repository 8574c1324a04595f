"""Running a plan: from the start, or on from where an earlier run stands."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpubio.cell import backend, sizing
from gpubio.cell.data import rate_laws
from gpubio.cell.data.arrays import BAD_LAW, Task
from gpubio.cell.data.components import Output
from gpubio.cell.data.history import Clock, History
from gpubio.cell.method import fixed_point, result_tables
from gpubio.cell.method.kernel_tables import compile_model
from gpubio.cell.method.scheme import Plan
from gpubio.cell.writing.trajectories import open_trajectory
from gpubio.runtime.compute.randomness import random_keys
from gpubio.runtime.files.paths import AnyPath
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.scheduler import Pace, run_pieces

ODE_TOLERANCE = 1e-8
NEVER = 2**62
MOST_LIVE_VALUES = 2_000_000


@dataclass(frozen=True)
class Settings:
    """What stays the same when a run is resumed."""

    replicates: int
    record_every: float | None
    """None: when the model's output commands say."""
    frame_every: float | None
    frame_particles: int
    selection: str
    unwrap: bool


@dataclass(frozen=True)
class Occasion:
    """What is given anew for each stretch of a run."""

    seed: int
    trajectory: AnyPath | None = None
    pause: Callable[[], bool] | None = None
    is_watched: bool = False


class Runner:
    def __init__(self, job: Job, plan: Plan, settings: Settings, watches: np.ndarray, earlier: History | None) -> None:
        self._job = job
        self._plan = plan
        self._settings = settings
        self._watches = watches
        self._earlier = earlier
        model = plan.model
        self._clock = Clock(plan.model.start_time, plan.dt)
        self._first = int(earlier.steps[-1]) if earlier else 0
        span = self._first, self._first + plan._steps
        self._last = span[1]
        self._record_steps = np.union1d(self._regular_steps(*span), span)
        self._listed_steps = self._clock.of_command(model, "listmols", *span)
        self._shown_steps = np.empty(0, np.int64)
        if settings.frame_every:
            self._shown_steps = np.union1d(self._clock.every(settings.frame_every, *span), span)
        self.workload = sizing.workload(
            plan, settings, len(self._record_steps), len(self._shown_steps), len(self._listed_steps)
        )
        if earlier:
            counts = earlier.records[:, -1].sum(axis=2).max(axis=0)
            self.workload = self.workload._replace(expected=np.maximum(self.workload.expected, counts))
        self._frames: dict[int, np.ndarray] = {}

    def run(self, occasion: Occasion, replicates: slice = slice(None)) -> tuple[History, dict[str, Any]]:
        """Returns the whole history, and totals of this stretch. Frames are of the first of the ``replicates``."""
        self._frames = {}
        job = self._job
        plan = self._plan
        ode = self._plan._forecast.ode
        with job.stage("ODE"):
            amounts = self._after_earlier(self._ode, "ode")
            if occasion.is_watched:
                steps = self._after_earlier(self._record_steps, "steps")
                job.show_early(
                    "ode", result_tables.ode_table(plan.model, self._clock.times(steps), ode.totals(amounts), False)
                )
        with self._trajectory(occasion.trajectory) as add_frame:
            with job.stage("placing particles"):
                batch = self.start(occasion.seed, replicates)
            with job.stage("simulating"):
                reached = self._advance(batch, occasion, add_frame)
        with job.stage("collecting particles"):
            return self._gather(batch, reached)

    @functools.cached_property
    def _ode(self) -> np.ndarray:
        forecast = self._plan._forecast
        return forecast.ode.solve(forecast.amounts[0], self._clock.times(self._record_steps), ODE_TOLERANCE)

    def _regular_steps(self, first: int, last: int) -> np.ndarray:
        asked = self._clock.of_command(self._plan.model, "molcount", first, last)
        every = self._settings.record_every
        if not every:
            return asked
        moments = (self._clock.of_output(one, first, last) for one in self._plan.model.outputs if is_single_count(one))
        return functools.reduce(np.union1d, moments, self._clock.every(every, first, last))

    def _trajectory(self, path: AnyPath | None) -> Any:
        seconds = max(self._plan.dt, self._settings.frame_every or 0)
        return contextlib.nullcontext() if path is None else open_trajectory(path, self._plan.model, seconds)

    def start(self, seed: int, replicates: slice = slice(None)) -> backend.Batch:
        plan = self._plan
        settings = self._settings
        workload = self.workload
        by_distance = settings.selection == "distance"
        tables, self._reactions = compile_model(
            plan.model, plan._rules, plan.dt, workload.typical, by_distance, self._watches
        )
        self._keys = keys = random_keys(seed, 0, settings.replicates)[replicates]
        steps = np.append(self._record_steps, NEVER)
        start = fixed_point.release_records(plan.model), self._earlier.particles if self._earlier else ()
        sizes = workload.expected, workload.most_at_once
        return backend.start(self._job, Task(tables, keys, self._first, steps, *start, *sizes, settings.unwrap))

    def _advance(self, batch: backend.Batch, occasion: Occasion, add_frame: Any) -> int:
        model = self._plan.model
        stops = np.union1d(self._shown_steps, self._listed_steps)

        def reach(step: int) -> None:
            progress = batch.advance(step)
            for failed in progress[progress["status"] == BAD_LAW]:
                name = model.reactions[self._reactions[failed["wanted"]]].name
                raise rate_laws.bad_value(name, float(self._clock.times(failed["step"])))

        def keep_frame(step: int) -> None:
            (particles,) = batch.particles(1)
            most = len(particles.ids) if step in self._listed_steps else self._settings.frame_particles
            self._frames[step] = result_tables.sample_of(model, particles, step, most)
            if add_frame and step in self._shown_steps:
                add_frame(result_tables.frame_of(model, particles, float(self._clock.times(step))))

        def piece(first: int, last: int) -> int:
            for stop in stops[(stops > self._first + first) & (stops <= self._first + last)].tolist():
                reach(stop)
                keep_frame(stop)
            reach(self._first + last)
            return self._first + last

        reach(self._first)
        if self._first in stops:
            keep_frame(self._first)
        pieces: Iterator[int] = run_pieces(piece, self._plan._steps, Pace(2, 8, NEVER), self._job.report)
        for reached in pieces:
            if occasion.is_watched:
                self._show(batch, reached)
            if occasion.pause and occasion.pause():
                break
        if len(self._shown_steps) and reached not in self._frames:
            keep_frame(reached)
        return reached

    def _show(self, batch: backend.Batch, reached: int) -> None:
        model = self._plan.model
        count = int(np.searchsorted(self._record_steps, reached, "right"))
        if self._frames:
            self._job.show_early(
                "frame", result_tables.sample_table(model, self._clock, self._frames[max(self._frames)])
            )
        if count * self._settings.replicates * len(model.species) * len(model.regions) <= MOST_LIVE_VALUES:
            times = self._clock.times(self._after_earlier(self._record_steps[:count], "steps"))
            records = self._after_earlier(batch.log(count).records, "records", axis=1)
            clamps = self._after_earlier(result_tables.clamps_of(model, count), "clamps")
            self._job.show_early("counts", result_tables.total_table(model, times, records, clamps, False))

    def _after_earlier(self, values: np.ndarray, field: str, axis: int = 0) -> np.ndarray:
        """The moment at which two stretches meet is the earlier's, and stays only if an unbroken run records it."""
        if not self._earlier:
            return values
        stays = len(self._regular_steps(self._first, self._first)) > 0
        before = np.moveaxis(getattr(self._earlier, field), axis, 0)
        after = np.moveaxis(values, axis, 0)
        return np.moveaxis(np.concatenate([before if stays else before[:-1], after[1:]]), 0, axis)

    def _gather(self, batch: backend.Batch, reached: int) -> tuple[History, dict[str, Any]]:
        model = self._plan.model
        earlier = self._earlier
        count = int(np.searchsorted(self._record_steps, reached, "right"))
        log = batch.log(count)
        particles = batch.particles(len(self._keys))
        steps = self._record_steps[:count]
        records = log.records
        ode = self._ode[:count]
        if steps[-1] != reached:
            shape = records.shape[2:]
            now = [
                np.bincount(np.ravel_multi_index((p.species, p.regions), shape), minlength=np.prod(shape))
                for p in particles
            ]
            records = np.concatenate([records, np.reshape(now, (-1, 1, *shape)).astype(np.int32)], axis=1)
            steps = np.append(steps, reached)
            ode = np.vstack(
                [ode, self._plan._forecast.ode.solve(ode[-1], self._clock.times(steps[-2:]), ODE_TOLERANCE)[1]]
            )
        events = np.zeros((len(particles), len(model.reactions) + 1), np.int64)
        events[:, [*self._reactions, -1]] = log.events
        kept = [np.zeros(0, result_tables.KEPT)]
        frame_steps = list(self._frames)
        passages = log.passages
        if earlier:
            kept = [earlier.frames[~np.isin(earlier.frames["step"], frame_steps)]]
            frame_steps += earlier.frame_steps.tolist()
            events = events + earlier.events
            passages = np.where(earlier.passages < 0, passages, earlier.passages)
        history = History(
            self._after_earlier(steps, "steps"),
            self._after_earlier(records, "records", axis=1),
            self._after_earlier(result_tables.clamps_of(model, len(steps)), "clamps"),
            self._after_earlier(ode, "ode"),
            np.concatenate([*kept, *self._frames.values()]),
            np.unique(np.array(frame_steps, np.int64)),
            events,
            self._watches,
            passages,
            tuple(particles),
        )
        totals = {name: int(log.progress[name].sum()) for name in ("particle_steps", "rounds")}
        return history, totals | {"most_rounds": int(log.progress["most_rounds"].max())}


def is_single_count(output: Output) -> bool:
    return output.command == "molcount" and output.first is not None and output.first == output.last
