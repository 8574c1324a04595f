"""The result of a run."""

import copy
import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpubio.cell import pieces, timing
from gpubio.cell.data import model as model_json
from gpubio.cell.data.history import Clock, History
from gpubio.cell.data.model import Model
from gpubio.cell.method import result_tables
from gpubio.cell.method.ode import Ode
from gpubio.cell.method.runner import Occasion, Runner, Settings
from gpubio.cell.method.scheme import Plan
from gpubio.cell.writing import text_files
from gpubio.runtime import checks, results
from gpubio.runtime.compute.devices import Device
from gpubio.runtime.errors import InputError, counted
from gpubio.runtime.files.paths import AnyPath
from gpubio.runtime.files.result_folders import Saved, write_saved
from gpubio.runtime.files.runs import Run
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.progress import Progress
from gpubio.runtime.notes import issue_warnings


class Simulation:
    """Counts over time, and the particles at the end. It never changes: each table is a copy."""

    def __init__(
        self, run: Run, model: Model, history: History, plan: dict[str, pd.DataFrame], device: tuple[str | Device, Any]
    ) -> None:
        self._run = run
        self._model = model
        self._history = history
        self._plan = plan
        self._device = device
        self._clock = Clock(model.start_time, run.parameters["dt"])

    @property
    def model(self) -> Model:
        return self._model

    @property
    def time(self) -> float:
        """Where the run stands, in seconds."""
        return float(self._clock.times(self._history.steps[-1]))

    @property
    def counts(self) -> pd.DataFrame:
        """replicate, time, and a column of molecules for each species."""
        return self.levels()

    def levels(self, *, units: str = "counts", by_region: bool = False) -> pd.DataFrame:
        """As ``counts``, in "counts" or "nM"; ``by_region`` adds a column, and a row for each region.

        In nM, a region's row is per its own volume, and a total is per ``Species.volume``, which may differ from them.
        """
        table = result_tables.region_table if by_region else result_tables.total_table
        history = self._history
        times = self._clock.times(history.steps)
        return table(self._model, times, history.records, history.clamps, _in_nanomolar(units))

    def ode(self, *, units: str = "counts") -> pd.DataFrame:
        """The same model, well mixed and without noise, at the same times."""
        counts = Ode(self._model, []).totals(self._history.ode)
        return result_tables.ode_table(
            self._model, self._clock.times(self._history.steps), counts, _in_nanomolar(units)
        )

    @property
    def reactions(self) -> pd.DataFrame:
        """The plan's table, and the mean number of ``events`` in a replicate ``since`` a time.

        Each change of model by ``resume`` ends these rows, and adds a row for every reaction from then on.
        """
        return self._plan["reactions"].copy()

    @property
    def checks(self) -> pd.DataFrame:
        return self._plan["checks"].copy()

    @property
    def first_passage(self) -> pd.DataFrame:
        """replicate, species, level, and the time at which it was first reached; NaN if it never was."""
        watches = self._history.watches
        steps = self._history.passages
        replicate, watch = (index.ravel() for index in np.indices(steps.shape))
        names = np.array([one.name for one in self._model.species])[watches["species"][watch]]
        times = np.where(steps < 0, np.nan, self._clock.times(steps)).ravel()
        return pd.DataFrame({"replicate": replicate, "species": names, "level": watches["level"][watch], "time": times})

    @property
    def frames(self) -> pd.DataFrame:
        """The first replicate's particles at each frame's time. ``weight`` is the molecules that one stands for."""
        return result_tables.sample_table(self._model, self._clock, self._history.frames)

    def particles(self, replicate: int = 0) -> pd.DataFrame:
        """id, species, region, x, y and z (µm) of every particle at the end."""
        particles = self._history.particles[
            checks.whole_number("replicate", replicate, 0, len(self._history.particles) - 1)
        ]
        return result_tables.particle_table(self._model, result_tables.frame_of(self._model, particles, self.time))

    @property
    def run(self) -> Run:
        """What run.json holds. Its findings have the rounds that selection took, and the particle-steps."""
        return copy.deepcopy(self._run)

    def resume(
        self,
        time: float,
        *,
        model: Model | None = None,
        trajectory: AnyPath | None = None,
        pause: Callable[[], bool] | None = None,
        device: str | None = None,
        threads: int | None = None,
        seed: int | None = None,
        progress: Progress = True,
        allow_long: bool = False,
    ) -> "Simulation":
        """Go on for ``time`` more seconds. The result holds the whole run.

        With the same seed and device it is what one unbroken run would have given; a new seed branches off. ``model``
        may have other rates, diffusion constants and knock-outs; its starting amounts matter only where clamped.
        A change shows in the rows after the present time.
        """
        model = model or self._model
        parameters = self._run.parameters
        if not isinstance(model, Model) or _skeleton(model) != _skeleton(self._model):
            raise InputError("A run can go on only with the same species, reactions and geometry; rates may change.")
        settings = Settings(**{field.name: parameters[field.name] for field in dataclasses.fields(Settings)})
        if trajectory is not None and not settings.frame_every:
            settings = dataclasses.replace(settings, frame_every=checks.number("time", time, 0, above_low=True) / 100)
        occasion = Occasion(seed_of(self._run.seed if seed is None else seed), trajectory, pause, callable(progress))
        with Job(device or self._device[0], threads or self._device[1], progress) as job:
            with job.stage("planning"):
                plan = Plan(
                    model, time, parameters["dt"], _start=(self.time, self._history.ode[-1]), _report=job.report
                )
            return carry_out(job, plan, settings, occasion, self._history.watches, allow_long, self)

    def save(self, folder: AnyPath) -> Path:
        """Write the tables, and a snapshot from which ``gpubio.load(folder).resume`` goes on."""
        tables = {"counts": self.counts, "concentrations": self.levels(units="nM"), "ode": self.ode()}
        if len(self._model.regions) > 1 or len({one.compartment for one in self._model.species}) > 1:
            tables["region_counts"] = self.levels(by_region=True)
            tables["region_concentrations"] = self.levels(units="nM", by_region=True)
        if len(self._history.watches):
            tables["first_passage"] = self.first_passage
        derived = list(tables)
        tables |= {"reactions": self.reactions, "checks": self.checks}
        arrays = {f"state_{name}": array for name, array in self._history.to_arrays().items()}
        return write_saved(Saved(self._run, tables, arrays, derived), folder)

    def write_step_table(self, path: AnyPath) -> Path:
        """The first replicate's counts, separated by blanks, under "Step" and the species' names."""
        return text_files.write_step_table(self, path)

    def write_smoldyn_outputs(self, folder: AnyPath) -> list[Path]:
        """What a Smoldyn file's molcount and listmols commands ask for, of the first replicate, in Smoldyn's layout."""
        return text_files.write_smoldyn_outputs(self, folder)

    def __repr__(self) -> str:
        replicates = counted(len(self._history.particles), "replicate")
        return f"{self._model!r}; {replicates} to {self.time:g} s in steps of {self._clock.dt:g} s"

    def _repr_html_(self) -> str:
        last = self.counts.query("time == time.max()").drop(columns=["replicate", "time"])
        ends = {"mean at the end": last.mean(), "sd": last.std(), "ODE": self.ode().iloc[-1, 1:]}
        table = pd.DataFrame(ends).dropna(axis=1).round(1).sort_values("ODE", ascending=False).astype(str)
        return results.html_summary(repr(self), self._run, table.rename_axis("species").reset_index())

    @classmethod
    def _restore(cls, saved: Saved, device: str, threads: int | None) -> Any:
        if "points" in saved.tables:
            from gpubio.cell.sweeps import Sweep

            return Sweep(saved.run, dict(saved.tables))
        model = model_json.from_json(saved.run.parameters["model"])
        arrays = {name.removeprefix("state_"): array for name, array in saved.arrays.items()}
        # Older folders have neither the clamps nor "since", and know only their last model.
        history = History.from_arrays({"clamps": result_tables.clamps_of(model, len(arrays["steps"]))} | arrays)
        history.check(model)
        reactions = saved.tables["reactions"]
        if "since" not in reactions:
            reactions = reactions.assign(since=float(model.start_time))
        plan = {"reactions": reactions, "checks": saved.tables["checks"]}
        return cls(saved.run, model, history, plan, (device, threads))


def carry_out(
    job: Job,
    plan: Plan,
    settings: Settings,
    occasion: Occasion,
    watches: np.ndarray,
    allow_long: bool,
    earlier: Simulation | None = None,
) -> Simulation:
    plan._require_valid()
    runner = Runner(job, plan, settings, watches, earlier._history if earlier else None)
    timing.admit(job, [plan], settings, [runner.workload], allow_long)
    issue_warnings(plan._notes())
    if job.spread:
        with job.stage("simulating"):
            (outcome,) = pieces.outcomes(job.spread, [plan], settings, occasion, [watches], False)
    else:
        outcome = runner.run(occasion)
    return simulation_of(job, plan, settings, occasion, outcome, earlier)


def simulation_of(
    job: Job,
    plan: Plan,
    settings: Settings,
    occasion: Occasion,
    outcome: tuple[History, dict[str, Any]],
    earlier: Simulation | None = None,
) -> Simulation:
    history, findings = outcome
    notes = plan._notes()
    model = plan.model
    steps = int(history.steps[-1])
    stretches = [{"until_step": steps, "seed": occasion.seed, "device": job.capacity[0].kind}]
    if earlier:
        before = earlier._run.findings
        stretches = [*before["stretches"], *stretches]
        findings = {
            name: (max if name == "most_rounds" else sum)([before[name], value]) for name, value in findings.items()
        }
        change = f"The model was changed at {earlier.time:g} s; the saved model and the checks are of the last."
        notes = list(dict.fromkeys([*earlier._run.notes, *[change] * (model != earlier.model), *notes]))
    findings |= {
        "mean_rounds": findings["rounds"] / (steps * settings.replicates),
        "absorbed": float(history.events[:, -1].mean()),
        "stretches": stretches,
    }
    parameters = {
        "time": steps * plan.dt,
        "dt": plan.dt,
        **dataclasses.asdict(settings),
        "model": model_json.to_json(model),
    }
    inputs = {"model": {"name": model.name, "sha256": model.sha256}}
    run = job.record(
        analysis="cell", parameters=parameters, seed=occasion.seed, inputs=inputs, notes=notes, findings=findings
    )
    tables = {"reactions": _reaction_table(plan, history, earlier), "checks": plan.checks}
    return Simulation(run, model, history, tables, (job.device, job.threads.count))


def _reaction_table(plan: Plan, history: History, earlier: Simulation | None) -> pd.DataFrame:
    """Rows for each model that the run has had, so that events stand beside the constant that made them."""
    events = history.events[:, :-1].sum(axis=0)
    replicates = len(history.events)
    if earlier is None or not len(events):
        return plan.reactions.assign(events=events / replicates, since=float(plan.model.start_time))
    ended = earlier.reactions
    since = earlier.time
    if plan.model == earlier.model:
        ended, since = ended.iloc[: -len(events)], ended["since"].iloc[-1]
    events = events - np.round(ended["events"].to_numpy() * replicates).reshape(-1, len(events)).sum(axis=0)
    latest = plan.reactions.assign(events=events / replicates, since=since)
    return pd.concat([ended, latest], ignore_index=True) if len(ended) else latest


def seed_of(seed: Any) -> int:
    return checks.whole_number("seed", seed, 0, 2**64 - 1)


def _in_nanomolar(units: str) -> bool:
    return checks.choice("units", units, ("counts", "nm")) == "nm"


def _skeleton(model: Model) -> tuple[Any, ...]:
    """What a snapshot's particles and tables depend on."""
    species = [(one.name, one.regions, one.clamped, one.volume) for one in model.species]
    pools = Ode(model, []).pools.tolist()
    return species, [r.name for r in model.reactions], model.regions, model.bounds, model.walls, model.start_time, pools
