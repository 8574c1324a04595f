"""One model at many settings."""

import copy
import dataclasses
import itertools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from gpubio.cell import api, pieces, timing
from gpubio.cell.data import model as model_json
from gpubio.cell.data.model import Model
from gpubio.cell.method.runner import Occasion, Runner, Settings
from gpubio.cell.method.scheme import Plan
from gpubio.cell.reading.model_file import read_model
from gpubio.cell.result import seed_of, simulation_of
from gpubio.runtime import checks, results
from gpubio.runtime.errors import InputError, counted
from gpubio.runtime.files.paths import AnyPath
from gpubio.runtime.files.result_folders import Saved, write_saved
from gpubio.runtime.files.runs import Run
from gpubio.runtime.jobs.options import JobOptions
from gpubio.runtime.jobs.progress import Progress
from gpubio.runtime.notes import issue_warnings
from gpubio.runtime.plans import open_job

MOST_POINTS = 10_000


class Sweep:
    """Tables as in ``Simulation``, each with a first column that numbers the ``points``."""

    def __init__(self, run: Run, tables: dict[str, pd.DataFrame]) -> None:
        self._run = run
        self._tables = tables

    @property
    def points(self) -> pd.DataFrame:
        """point, and a column for each thing that was varied, such as "rate of binding" or "nM of A"."""
        return self._tables["points"].copy()

    @property
    def counts(self) -> pd.DataFrame:
        return self._tables["counts"].copy()

    @property
    def ode(self) -> pd.DataFrame:
        """In molecules."""
        return self._tables["ode"].copy()

    @property
    def first_passage(self) -> pd.DataFrame:
        return self._tables["first_passage"].copy()

    @property
    def run(self) -> Run:
        return copy.deepcopy(self._run)

    def save(self, folder: AnyPath) -> Path:
        return write_saved(Saved(self._run, self._tables, {}), folder)

    def __repr__(self) -> str:
        replicates = counted(self._run.parameters["replicates"], "replicate")
        return f"{self._run.inputs['model']['name']}: {counted(len(self._tables['points']), 'point')} of {replicates}"

    def _repr_html_(self) -> str:
        return results.html_summary(repr(self), self._run, self._tables["points"])


def sweep(
    model: Any,
    *,
    rates: Mapping[str, Iterable[float]] | None = None,
    concentrations: Mapping[str, Iterable[float]] | None = None,
    diffusion: Mapping[str, Iterable[float]] | None = None,
    time: float | None = None,
    dt: float | None = None,
    volume: float | None = None,
    replicates: int = 1,
    record_every: float | None = None,
    first_passage: Mapping[str, int] | None = None,
    device: str = "auto",
    threads: int | None = None,
    seed: int | None = None,
    progress: Progress = True,
    allow_long: bool = False,
    client: Any = None,
    checkpoint: AnyPath | None = None,
) -> Sweep:
    """Simulate every combination of the values given for ``rates``, ``concentrations`` and ``diffusion``.

    They name things as in ``Model.with_changes``, and the rest is as in ``simulate``. All points share the shortest
    step that any of them needs, and the seed, so each is the run that ``simulate`` would give.
    """
    with open_job(JobOptions(device, threads, progress, client=client, checkpoint=checkpoint)) as job:
        with job.stage("planning"):
            model = read_model(model, volume=volume)
            points, models = _variants(
                model, {"rates": rates, "concentrations": concentrations, "diffusion": diffusion}
            )
            record_every = api.interval("record_every", model.record_every if record_every is None else record_every)
            plans = [Plan(one, time, dt, _whole_steps_in=record_every, _report=job.report) for one in models]
            dt = min(plan.dt for plan in plans)
            plans = [plan if plan.dt == dt else Plan(plan.model, time, dt, _report=job.report) for plan in plans]
        replicates = checks.whole_number("replicates", replicates, 1, api.MOST_REPLICATES)
        record_every = record_every or api.usual_record_interval(plans[0])
        settings = Settings(replicates, record_every, None, api.USUAL_FRAME_PARTICLES, "random", False)
        occasion = Occasion(seed_of((model.seed or 0) if seed is None else seed))
        watches = [api.watches_of(plan.model, first_passage) for plan in plans]
        for plan in plans:
            plan._require_valid()
        workloads = [Runner(job, plan, settings, watches[0], None).workload for plan in plans]
        timing.admit(job, plans, settings, workloads, allow_long)
        tables: dict[str, list[pd.DataFrame]] = {"counts": [], "ode": [], "first_passage": []}
        notes: dict[str, None] = {}
        spread = job.spread and pieces.outcomes(job.spread, plans, settings, occasion, watches, True)
        for point, plan in enumerate(plans):
            with job.labelled(f"point {point + 1} of {len(plans)}"):
                if spread:
                    with job.stage("simulating"):
                        outcome = next(spread)
                else:
                    outcome = Runner(job, plan, settings, watches[point], None).run(occasion)
            run = simulation_of(job, plan, settings, occasion, outcome)
            notes |= dict.fromkeys(run._run.notes)
            for parts, table in zip(tables.values(), (run.counts, run.ode(), run.first_passage), strict=True):
                table.insert(0, "point", point)
                parts.append(table)
        issue_warnings(notes)
        parameters = run._run.parameters | {"model": model_json.to_json(model)}
        whole = dataclasses.replace(run._run, parameters=parameters, notes=list(notes), findings={})
    return Sweep(
        whole, {"points": points} | {name: pd.concat(parts, ignore_index=True) for name, parts in tables.items()}
    )


def _variants(model: Model, varied: dict[str, Any]) -> tuple[pd.DataFrame, list[Model]]:
    axes: dict[tuple[str, str], list[float]] = {}
    for kind, by_name in varied.items():
        if not isinstance(by_name or {}, Mapping) or not all(isinstance(v, Iterable) for v in (by_name or {}).values()):
            raise InputError(f"{kind} must give a list of values for each name.")
        axes |= {(kind, name): [checks.number(kind, v, 0) for v in values] for name, values in (by_name or {}).items()}
    combinations = list(itertools.islice(itertools.product(*axes.values()), MOST_POINTS + 1))
    if not axes or not 0 < len(combinations) <= MOST_POINTS:
        raise InputError(f"A sweep needs from 1 to {MOST_POINTS:,} combinations of rates, concentrations or diffusion.")
    models = []
    for values in combinations:
        changes: dict[str, Any] = {kind: {} for kind in varied}
        for (kind, name), value in zip(axes, values, strict=True):
            changes[kind][name] = value
        models.append(model.with_changes(**changes))
    labels = {"rates": "rate", "concentrations": "nM", "diffusion": "D"}
    points = pd.DataFrame(combinations, columns=[f"{labels[kind]} of {name}" for kind, name in axes])
    return points.rename_axis("point").reset_index(), models
