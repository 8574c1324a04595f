"""Reading a model once, planning a run of it, and running that. Runs on the worker thread."""

import dataclasses
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from gpubio import cell
from gpubio.runtime.jobs.limits import Estimate
from gpubio.runtime.jobs.progress import Progress, Update
from gpubio_widgets.shell.app import python_call
from gpubio_widgets.shell.cluster import Placement

FRAMES = 100
FRAME_PARTICLES = 6000
ASSUMED_SECONDS = 100.0


@dataclass(frozen=True)
class Example:
    name: str


@dataclass(frozen=True, eq=False)
class Request:
    """The controls at one moment."""

    source: Any
    source_key: tuple[object, ...]
    source_code: str
    time: float | None
    reading: dict[str, Any]
    """The keywords of ``read_model``; ``changes`` are those of ``with_changes``, and ``options`` of ``simulate``."""
    changes: dict[str, Any]
    options: dict[str, Any]
    placement: Placement


@dataclass(frozen=True)
class Stretch:
    """A part of a run in which the model stays the same."""

    seconds: float
    changes: dict[str, Any]


@dataclass(frozen=True)
class Recipe:
    """All that it takes to repeat a run."""

    model: cell.Model
    model_code: str
    options: dict[str, Any]
    stretches: tuple[Stretch, ...]
    placement: Placement
    """Of the first stretch. The others resume it on this machine."""

    def followed_by(self, stretch: Stretch) -> "Recipe":
        *before, last = self.stretches
        merged = Stretch(last.seconds + stretch.seconds, last.changes)
        ending = (merged,) if stretch.changes == last.changes else (last, stretch)
        return dataclasses.replace(self, stretches=(*before, *ending))

    def code(self) -> str:
        lines = [f"from gpubio import cell\n\nmodel = {self.model_code}"]
        for number, stretch in enumerate(self.stretches):
            model = f"model.with_changes({_keywords(stretch.changes)})" if stretch.changes else "model"
            seconds = float(f"{stretch.seconds:.12g}")
            if number == 0:
                options = {"time": seconds} | self.options | self.placement.shown_keywords()
                lines.append(python_call("run = cell.simulate", cell.simulate, model, options))
            else:
                lines.append(f"run = run.resume({seconds}, model={model}{', allow_long=True' * self.allows_long})")
        return "\n".join(lines)

    @property
    def allows_long(self) -> bool:
        return self.options["allow_long"]


@dataclass(frozen=True, eq=False)
class Plan:
    request: Request
    recipe: Recipe
    scheme: cell.Plan
    """The step, the radii and their checks."""
    proposed_dt: float | None
    estimate: Estimate

    @property
    def size(self) -> str:
        return self.request.placement.describe(self.estimate)


class Session:
    def __init__(self) -> None:
        self._key: object = None

    def plan(self, request: Request, progress: Progress) -> Plan:
        if self._key != (key := (request.source_key, request.reading)):
            self._model, self._code = _read(request)
            self._key = key
        model = self._model.with_changes(**request.changes)
        options = request.options
        time = model.time or ASSUMED_SECONDS if request.time is None else request.time
        options = options | {"frame_every": time / FRAMES, "frame_particles": FRAME_PARTICLES}
        device = request.placement.device_here(options["device"])
        scheme = cell.plan(model, time=time, **options | {"device": device, "progress": progress})
        estimate = scheme.estimate(progress=progress)
        # Given outright, so that a run that was paused is repeated with the same step, rows and frames.
        options |= {"dt": scheme.dt, "record_every": scheme.record_every or time / 1000}
        recipe = Recipe(self._model, self._code, options, (Stretch(time, request.changes),), request.placement)
        return Plan(request, recipe, scheme, scheme.proposed_dt, estimate)


def _read(request: Request) -> tuple[cell.Model, str]:
    source = request.source
    code = request.source_code
    reading = dict(request.reading)
    if isinstance(source, Example):
        volume = {"volume": reading.pop("volume")} if "volume" in reading else {}
        source, code = cell.example(source.name, **volume), _call("cell.example", repr(source.name), volume)
    if reading or not isinstance(source, cell.Model):
        return cell.read_model(source, **reading), _call("cell.read_model", code, reading)
    return source, code


def _call(function: str, data: str, keywords: dict[str, Any]) -> str:
    return f"{function}({data}, {_keywords(keywords)})" if keywords else f"{function}({data})"


def _keywords(values: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in values.items())


class Simulating:
    """A run, under way or ended. The loop reads what the worker has found so far."""

    def __init__(self, recipe: Recipe, earlier: "Simulating | None" = None, coarser: "Simulating | None" = None):
        """The recipe's stretches follow ``earlier``. ``coarser`` is the same run at twice the step."""
        self._wanted = recipe
        self._earlier = earlier
        self.coarser: tuple[float, pd.DataFrame] | None = earlier.coarser if earlier else None
        if coarser and coarser.counts is not None:
            self.coarser = coarser.recipe.options["dt"], coarser.counts
        self.recipe: Recipe = earlier.recipe if earlier else recipe
        """Once the run has ended, what was done."""
        self.is_live = earlier is not None or recipe.placement.is_plain
        """Whether it shows curves as it goes, and can be paused."""
        self.pause = threading.Event()
        self.seconds_left = 0.0
        self.counts: pd.DataFrame | None = earlier.counts if earlier else None
        self.ode: pd.DataFrame | None = earlier.ode if earlier else None
        self.frames: dict[float, pd.DataFrame] = earlier.frames if earlier else {}
        self.result: cell.Simulation | None = None

    def run(self, progress: Callable[[Update], None]) -> "Simulating":
        def watch(update: Update) -> None:
            early = update.early_results
            self.ode = early.get("ode", self.ode)
            self.counts = early.get("counts", self.counts)
            if len(frame := early.get("frame", ())) and (time := frame["time"].iloc[0]) not in self.frames:
                self.frames = self.frames | {time: frame}  # a new dict, as the loop may be reading the old
            progress(update)

        wanted = self._wanted
        result = self._earlier.result if self._earlier else None
        start = wanted.model.start_time
        pause = self.pause.is_set if self.is_live else None
        common: dict[str, Any] = {"pause": pause, "progress": watch, "allow_long": wanted.allows_long}
        for stretch in wanted.stretches:
            model = wanted.model.with_changes(**stretch.changes)
            if result is None:
                options = wanted.options | wanted.placement.keywords() | common
                result = cell.simulate(model, time=stretch.seconds, **options)
                done = Stretch(result.time - start, stretch.changes)
                self.recipe = dataclasses.replace(wanted, stretches=(done,))
            else:
                start = result.time
                result = result.resume(stretch.seconds, model=model, **common)
                done = Stretch(result.time - start, stretch.changes)
                self.recipe = dataclasses.replace(self.recipe, options=wanted.options).followed_by(done)
            if (left := stretch.seconds - done.seconds) > wanted.options["dt"] / 2:
                self.seconds_left = left
                break
        assert result is not None
        self.counts = result.counts
        self.ode = result.ode()
        self.frames = dict(iter(result.frames.groupby("time")))
        self.result = result
        self._earlier = None
        return self
