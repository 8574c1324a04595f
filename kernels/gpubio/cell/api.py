"""``simulate``."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from gpubio.cell.data import arrays, history
from gpubio.cell.data.model import Model
from gpubio.cell.method.runner import Occasion, Settings
from gpubio.cell.method.scheme import Plan
from gpubio.cell.reading.model_file import read_model
from gpubio.cell.result import Simulation, carry_out, seed_of
from gpubio.runtime import checks
from gpubio.runtime.errors import InputError, listed, quoted
from gpubio.runtime.files.paths import AnyPath
from gpubio.runtime.jobs.options import JobOptions
from gpubio.runtime.jobs.progress import Progress
from gpubio.runtime.plans import open_job

MOST_REPLICATES = 10**6
USUAL_FRAME_PARTICLES = 20_000


def simulate(
    model: Any,
    *,
    time: float | None = None,
    dt: float | None = None,
    volume: float | None = None,
    replicates: int = 1,
    record_every: float | None = None,
    first_passage: Mapping[str, int] | None = None,
    frame_every: float | None = None,
    frame_particles: int = USUAL_FRAME_PARTICLES,
    trajectory: AnyPath | None = None,
    unwrap: bool = False,
    selection: str = "random",
    pause: Callable[[], bool] | None = None,
    device: str = "auto",
    threads: int | None = None,
    seed: int | None = None,
    progress: Progress = True,
    allow_long: bool = False,
    client: Any = None,
    checkpoint: AnyPath | None = None,
) -> Simulation:
    """Let a model's molecules diffuse and react, one by one.

    Args:
        model: An SBML, Smoldyn or Regions / Reagents / Reactions file, its text, or a ``Model``.
        time: Seconds to simulate; by default, the model's.
        dt: The time step in seconds; by default the model's, or else the one that ``plan`` proposes.
        volume: In µm³. For SBML, the real size of the largest compartment. Any other model is scaled to it whole, at
            the same concentrations.
        replicates: Independent runs, which advance together.
        record_every: Seconds between counts; by default the model's, or else enough for 100 to 1,000 rows.
        first_passage: Species, and the count whose first reaching to time, such as {"mRNA": 1}. A level below the
            start is reached by falling to it.
        frame_every: Seconds between frames of the first replicate's positions. By default there are none, or a
            hundred if ``trajectory`` is given.
        frame_particles: About how many particles of a frame the result keeps. A trajectory has all.
        trajectory: A .pvd (VTK) or .simularium file to which frames are written as the run goes.
        unwrap: Report positions as if periodic walls were not there, for displacements without jumps.
        selection: Which of two reactions that need the same particle wins: "random", or "distance" for the closer
            pair, which favours reactions with small radii.
        pause: Asked about twice a second. If it returns True, the run ends early, and can be resumed.
        device: "auto", "cpu", "gpu" or "gpu:N".
        threads: CPU threads, which share out the replicates; by default, all that this process may use.
        seed: By default the model's, or else 0. It repeats a run on the same kind of device.
        progress: True for a bar, False for none, or a function that gets updates and may raise ``gpubio.Cancelled``.
        allow_long: Run even if the estimate is over an hour.
        client: A Dask client, or its scheduler's address. ``device`` and ``threads`` are then the workers'.
        checkpoint: A folder that keeps finished pieces, so that the same call resumes a job that was killed.
    """
    with open_job(JobOptions(device, threads, progress, client=client, checkpoint=checkpoint)) as job:
        with job.stage("planning"):
            model = read_model(model, volume=volume)
            record_every = interval("record_every", model.record_every if record_every is None else record_every)
            plan = Plan(model, time, dt, _whole_steps_in=record_every, _report=job.report)
        settings = Settings(
            checks.whole_number("replicates", replicates, 1, MOST_REPLICATES),
            record_every or usual_record_interval(plan),
            interval("frame_every", frame_every) or (None if trajectory is None else plan.time / 100),
            checks.whole_number("frame_particles", frame_particles, 1),
            checks.choice("selection", selection, ("random", "distance")),
            checks.flag("unwrap", unwrap),
        )
        occasion = Occasion(seed_of((model.seed or 0) if seed is None else seed), trajectory, pause, callable(progress))
        return carry_out(job, plan, settings, occasion, watches_of(model, first_passage), allow_long)


def interval(name: str, seconds: float | None) -> float | None:
    return None if seconds is None else checks.number(name, seconds, 0, above_low=True)


def usual_record_interval(plan: Plan) -> float | None:
    """None if the model's own commands say when."""
    commands = [output for output in plan.model.outputs if output.command == "molcount"]
    if any(output.first is not None and output.last != output.first for output in commands):
        return None
    return history.usual_interval(plan.dt, plan._steps)


def watches_of(model: Model, levels: Mapping[str, int] | None) -> np.ndarray:
    if not isinstance(levels or {}, Mapping):
        raise InputError(f"first_passage is {quoted(levels)}; give species and counts, such as {{'mRNA': 1}}.")
    rows = []
    known = [one.name for one in model.species if not one.clamped]
    for name, level in (levels or {}).items():
        if name not in known:
            raise InputError(f"first_passage names {quoted(name)}; the species that change are {listed(known, 12)}.")
        level = checks.whole_number(f"The level of {quoted(name)}", level, 0, arrays.MOST_PARTICLES)
        rows.append((model._numbers[name], level, 1 if level >= round(model._start(model._named(name))) else -1))
    return np.array(rows, arrays.WATCH)
