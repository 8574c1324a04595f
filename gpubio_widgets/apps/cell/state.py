"""Reading a model, planning a run of it, and running, continuing and repeating that run."""

import dataclasses
import math
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from gpubio import InputError, cell
from gpubio_widgets.plots.cell.groups import Group, labelled_text, labels_of
from gpubio_widgets.shell import (
    Code,
    JobSettings,
    Outcome,
    Planned,
    Progress,
    Request,
    State,
    Summary,
    Update,
    python_call,
    warning,
)

FRAMES = 100
FRAME_PARTICLES = 6000
MOST_RECORDS = 1000
ASSUMED_TIME = 100.0  # in the model's own unit
MOST_MOLECULES = 10**9  # A model with more opens as an ODE.
# These hold for a run that is made only to be compared with the user's.
GILLESPIE_REPLICATES = 50
MOST_PARTICLE_REPLICATES = 8
CHANGES = ("rates", "knock_out")
"""The options that are keywords of ``Model.with_changes``. Continue applies these to a run that is under way."""


class Example(NamedTuple):
    name: str


class Segment(NamedTuple):
    """A part of a run in which the model stays the same."""

    seconds: float
    changes: dict[str, Any]


@dataclass(frozen=True)
class Recipe:
    """All that it takes to repeat a run."""

    model: cell.Model
    """The model as it was read, before any segment's changes."""
    options: Mapping[str, Any]
    """The keywords of ``cell.simulate``, except for the time and the job's settings."""
    job: JobSettings
    """Where the first segment runs. The others resume it on this machine."""
    segments: tuple[Segment, ...]

    def followed_by(self, segment: Segment) -> "Recipe":
        segments = list(self.segments)
        if segments and segments[-1].changes == segment.changes:
            segment = Segment(segments.pop().seconds + segment.seconds, segment.changes)
        return dataclasses.replace(self, segments=(*segments, segment))


@dataclass(frozen=True, eq=False)
class Traces:
    """What the tabs draw of a run, whether it is under way or has ended."""

    model: cell.Model
    method: str
    counts: pd.DataFrame | None = None
    ode: pd.DataFrame | None = None
    frames: Mapping[float, pd.DataFrame] = field(default_factory=dict)
    others: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    """The counts of the same run at a longer step, by a label for the legend."""


@dataclass(frozen=True, eq=False)
class Run:
    """A run that has ended or was paused."""

    simulation: cell.Simulation
    recipe: Recipe
    traces: Traces
    seconds_left: float


class CellState(State[Run]):
    def __init__(self) -> None:
        super().__init__()
        self.groups: list[Group] = []
        """The species that are shown."""
        self.groups_chosen = 0
        """How many were chosen, which may be more than there are colours."""
        self.units = "nM"
        self.pause = threading.Event()
        # The worker replaces these two while it runs, and the loop reads them.
        self.can_pause = False
        self._live: Traces | None = None

    @property
    def traces(self) -> Traces | None:
        running = self.running
        outcome = self.outcome
        if running is not None and self._live is not None:
            return self._live
        if outcome is None or (running is not None and running.request.changes_from(outcome.request)):
            return None
        return outcome.result.traces

    def labelled(self, text: str) -> str:
        """A message with the model's labels in place of its names."""
        return labelled_text(text, self.data) if self.data and self.data.labels else text

    def prepare_for_run(self) -> None:
        self.pause.clear()
        self.can_pause = False
        self._live = None

    def read(self, request: Request, progress: Progress) -> cell.Model:
        source = request.data["model"].value
        reading = dict(request.reading)
        if isinstance(source, Example):
            source = cell.example(source.name, volume=reading.pop("volume"))
        return cell.read_model(source, **reading)

    def plan(self, request: Request, data: cell.Model, progress: Progress) -> cell.Plan:
        time = request.options["time"] or data.time or ASSUMED_TIME * data.seconds_per_time_unit
        frames = _frame_options(request.options["method"], time)
        keywords = request.with_options(time=time, **frames).keywords(cell.plan)
        plan = cell.plan(data.with_changes(**changes_in(request)), **keywords, progress=progress)
        plan.proposed_dt  # noqa: B018 - It is kept, so the Plan tab need not work it out on the loop.
        return plan

    def run(self, planned: Planned, progress: Progress) -> Run:
        plan = planned.plan
        request = planned.request
        options = {name: value for name, value in request.options.items() if name not in ("time", *CHANGES)}
        # These are given outright, so that a run that was paused is repeated with the same step, rows and frames.
        options["record_every"] = plan.record_every or plan.dt * math.ceil(plan.time / plan.dt / MOST_RECORDS)
        if plan.dt:
            options["dt"] = plan.dt
        recipe = Recipe(planned.data, options | _frame_options(plan.method, plan.time), request.job, ())
        segment = Segment(plan.time, changes_in(request))
        return self._run_segment(None, recipe, segment, Traces(planned.data, plan.method), progress)

    def continued(self, run: Run, segment: Segment, allow_long: bool, progress: Progress) -> Run:
        recipe = dataclasses.replace(run.recipe, job=dataclasses.replace(run.recipe.job, allow_long=allow_long))
        return self._run_segment(run.simulation, recipe, segment, run.traces, progress)

    def repeated(self, run: Run, dt: float, job: JobSettings, progress: Progress) -> Run:
        """Run every segment again at another step, and keep the earlier counts to compare with."""
        recipe = Recipe(run.recipe.model, {**run.recipe.options, "dt": dt}, job, ())
        traces = Traces(
            recipe.model, "particles", others={f"dt = {run.recipe.options['dt']:g} s": run.simulation.counts}
        )
        first, *later = run.recipe.segments
        again = self._run_segment(None, recipe, first, traces, progress)
        for segment in later:
            if not again.seconds_left:
                again = self.continued(again, segment, job.allow_long, progress)
        # Either run may have been paused, and the new one is not done until it has got as far as was asked.
        shortfall = run.simulation.time - again.simulation.time if again.seconds_left else 0.0
        return dataclasses.replace(again, seconds_left=run.seconds_left + shortfall)

    def by_method(self, run: Run, method: str, progress: Progress) -> cell.Simulation | str:
        """Run every segment again by another method, or else say why that cannot be done."""
        recipe = run.recipe
        replicates = recipe.options.get("replicates", 1)
        options = {
            "method": method,
            "replicates": max(replicates, GILLESPIE_REPLICATES)
            if method == "gillespie"
            else min(replicates, MOST_PARTICLE_REPLICATES),
            "record_every": recipe.options["record_every"],
            "seed": recipe.options.get("seed"),
            **recipe.job.within(method).keywords(cell.simulate),
        }
        (seconds, changes), *later = recipe.segments
        try:
            again = cell.simulate(recipe.model.with_changes(**changes), time=seconds, progress=progress, **options)
            for seconds, changes in later:
                model = recipe.model.with_changes(**changes)
                again = again.resume(seconds, model=model, progress=progress, allow_long=recipe.job.allow_long)
        except InputError as error:
            return self.labelled(str(error))
        return again

    def may_run_unasked(self, planned: Planned) -> bool:
        """A change may be meant for Continue, so it never starts a new run."""
        return False

    def describe_plan(self, planned: Planned) -> Summary:
        checks = planned.plan.checks
        doubts = checks.loc[checks["verdict"].isin(["warning", "refused"]), "detail"]
        plan = planned.plan
        notes = [*map(warning, doubts), *plan.model.notes] if plan.method == "particles" else plan.notes
        hints = [self.labelled(why_only_an_ode(plan.model))] if plan.method == "ode" else []
        return Summary(repr(plan.model), hints, list(map(self.labelled, notes)))

    def describe_outcome(self, outcome: Outcome[Run]) -> Summary:
        run = outcome.result
        done_in = f"Paused, with {run.seconds_left:,.6g} s to go, after" if run.seconds_left else "Done in"
        summary = self.summary_of(run.simulation, done_in, outcome.seconds)
        return Summary(
            summary.headline, [*summary.hints, _history(run.recipe)], list(map(self.labelled, summary.notes))
        )

    def python(self, outcome: Outcome[Run]) -> str:
        recipe = outcome.result.recipe
        lines = [f"from gpubio import cell\n\nmodel = {_model_code(outcome.request)}"]
        for number, (seconds, changes) in enumerate(recipe.segments):
            model = Code(_call("model.with_changes", **changes) if changes else "model")
            time = float(f"{seconds:.12g}")
            if number == 0:
                job = outcome.request.with_job(recipe.job).shown_keywords(cell.simulate)
                keywords = {**job, **recipe.options, "time": time}
                lines.append(python_call("run = cell.simulate", cell.simulate, model, **keywords))
            else:
                lines.append(_call("run = run.resume", time, model=model, allow_long=recipe.job.allow_long or None))
        return "\n".join(lines)

    def _run_segment(
        self, earlier: cell.Simulation | None, recipe: Recipe, segment: Segment, traces: Traces, progress: Progress
    ) -> Run:
        """Start a run, or go on with ``earlier``. ``recipe`` and ``traces`` are those of the run so far."""
        self._live = traces
        self.can_pause = traces.method != "ode" and (earlier is not None or recipe.job.is_plain)

        def watch(update: Update) -> None:
            self._live = _with_early_results(self._live or traces, update.early_results)
            progress(update)

        model = recipe.model.with_changes(**segment.changes)
        pause = self.pause.is_set if self.can_pause else None
        if earlier is None:
            job = recipe.job.keywords(cell.simulate)
            result = cell.simulate(model, time=segment.seconds, pause=pause, progress=watch, **recipe.options, **job)
        else:
            allow_long = recipe.job.allow_long
            result = earlier.resume(segment.seconds, model=model, pause=pause, progress=watch, allow_long=allow_long)
        seconds = result.time - (model.start_time if earlier is None else earlier.time)
        left = segment.seconds - seconds
        frames = dict(iter(result.frames.groupby("time")))
        traces = dataclasses.replace(traces, counts=result.counts, ode=result.ode(), frames=frames)
        recipe = recipe.followed_by(Segment(seconds, segment.changes))
        return Run(result, recipe, traces, left if left > recipe.options.get("dt", 1e-6 * segment.seconds) / 2 else 0.0)


def why_only_an_ode(model: cell.Model) -> str:
    """Why neither stochastic method could run the model as it stands, or "" if one may."""
    per_nanomolar = model.molecules_per_nanomolar
    molecules = sum(s.count + s.concentration * per_nanomolar[s.name] for s in model.species if not s.clamped)
    reason = (model.sbml.obstacle or model.sbml.needs_volume) if model.sbml else ""
    if not reason and molecules > MOST_MOLECULES:
        reason = f"Its {molecules:.3g} molecules are too many to follow one by one, unless it has a smaller volume."
    return reason and f"This model runs only as an ODE. {reason}"


def changes_in(request: Request) -> dict[str, Any]:
    return {name: request.options[name] for name in CHANGES if request.options[name]}


def changes_in_words(changes: Mapping[str, Any], labels: Mapping[str, str]) -> list[str]:
    """A clause for each knock-out and each rate."""
    clauses = [f"{labels.get(name, name)} is knocked out" for name in changes.get("knock_out", ())]
    return clauses + [f"{labels.get(name, name)} has the rate {k}" for name, k in changes.get("rates", {}).items()]


def _history(recipe: Recipe) -> str:
    """Say which changes held when, since the sidebar shows only the last. It is "" if the model was never changed."""
    if not any(segment.changes for segment in recipe.segments):
        return ""
    labels = labels_of(recipe.model)
    time = recipe.model.start_time
    sentences = []
    for seconds, changes in recipe.segments:
        clauses = changes_in_words(changes, labels) or ["the model has its own rates"]
        sentences.append(f"From {time:,.6g} s, {' and '.join(clauses)}.")
        time += seconds
    return " ".join(sentences)


def _frame_options(method: str, time: float) -> dict[str, Any]:
    return {"frame_every": time / FRAMES, "frame_particles": FRAME_PARTICLES} if method == "particles" else {}


def _with_early_results(traces: Traces, early: Mapping[str, pd.DataFrame]) -> Traces:
    """Return the same object if nothing is new, so that nothing is drawn again."""
    counts = early.get("counts", traces.counts)
    ode = early.get("ode", traces.ode)
    frames = traces.frames
    frame = early.get("frame")
    if frame is not None and len(frame) and frame["time"].iloc[0] not in frames:
        frames = {**frames, frame["time"].iloc[0]: frame}
    if counts is traces.counts and ode is traces.ode and frames is traces.frames:
        return traces
    return dataclasses.replace(traces, counts=counts, ode=ode, frames=frames)


def _model_code(request: Request) -> str:
    source = request.data["model"]
    code = Code(source.code)
    reading = dict(request.reading)
    if isinstance(source.value, Example):
        code = Code(_call("cell.example", source.value.name, volume=reading.pop("volume")))
    if isinstance(source.value, Example | cell.Model) and all(value is None for value in reading.values()):
        return code
    return _call("cell.read_model", code, **reading)


def _call(function: str, *arguments: Any, **keywords: Any) -> str:
    """A call on one line, without the keywords that are None."""

    def written(value: Any) -> str:
        return value if isinstance(value, Code) else repr(value)

    named = [f"{name}={written(value)}" for name, value in keywords.items() if value is not None]
    return f"{function}({', '.join([*map(written, arguments), *named])})"
