"""Runs on a cluster or with a checkpoint. A unit is one replicate of one point of a sweep."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gpubio.cell import sizing
from gpubio.cell.data import model as model_json
from gpubio.cell.data.arrays import Particles
from gpubio.cell.data.history import History
from gpubio.cell.method.runner import Occasion, Runner, Settings, is_single_count
from gpubio.cell.method.scheme import Plan
from gpubio.runtime.errors import InputError
from gpubio.runtime.jobs.executor import Executor
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.pieces import Plain, Shared, fingerprint

PARTICLES_TO_FILL_A_GPU = 10**6
_BY_REPLICATE = (
    "records",
    "events",
    "passages",
    "particle_counts",
    *(f"particle_{name}" for name in Particles._fields),
)


def outcomes(
    spread: Executor,
    plans: Sequence[Plan],
    settings: Settings,
    occasion: Occasion,
    watches: Sequence[np.ndarray],
    is_sweep: bool,
) -> Iterator[tuple[History, dict[str, Any]]]:
    """What ``Runner.run`` would return for each plan. A sweep keeps no particles."""
    if occasion.trajectory is not None or occasion.pause:
        raise InputError(
            "A run on a cluster or with a checkpoint can neither pause nor write a trajectory. Leave those out."
        )
    kind = (spread.cluster_capacity or (spread._job.device,))[0].kind
    first = plans[0]
    models = [model_json.to_json(plan.model) for plan in plans]
    identity = {"model": fingerprint(list(map(_without_layout, models))), "time": first.time, "dt": first.dt}
    identity |= dataclasses.asdict(settings)
    identity |= {"seed": occasion.seed, "first_passage": fingerprint(*watches), "kind of device": kind}
    spread.begin("cell sweep" if is_sweep else "cell", lambda: identity, method=max(map(_method, plans)))
    spread.share(Shared(_Prepared, (models, first.time, first.dt, settings, occasion.seed, watches, is_sweep), kind))
    particles = max(1.0, sizing.workload(first, settings, 0, 0, 0).most_at_once)

    def least(kind: str, threads: int) -> int:
        return threads if kind == "cpu" else int(np.clip(PARTICLES_TO_FILL_A_GPU / particles, 1, settings.replicates))

    parts: list[Plain] = []
    for result in spread.over("replicates", _run, range(len(plans) * settings.replicates), least):
        parts.append(result)
        if result["until"] == settings.replicates:
            arrays = parts[0] | {name: np.concatenate([part[name] for part in parts]) for name in _BY_REPLICATE}
            totals = {
                name: (max if name == "most_rounds" else sum)(part["totals"][name] for part in parts)
                for name in result["totals"]
            }
            yield History.from_arrays(arrays), totals
            parts = []


def _without_layout(model: dict[str, Any]) -> dict[str, Any]:
    """How the model's files are laid out does not shape a piece."""
    layout = ("separator", "digits", "file_number")
    return model | {"outputs": [{key: one[key] for key in one if key not in layout} for one in model["outputs"]]}


def _method(plan: Plan) -> int:
    """Method 2 has its own rules for faces, for fixed partners, and for pairs in a room that is not one open box.

    It also records a count that is asked for at one time.
    """
    model = plan.model
    pairs = [rule for rule in plan._rules if rule.channel.is_pair and rule.channel.rate]
    is_confined = any(rule.fixed_partner >= 0 or not model._space.is_box(rule.channel.site) for rule in pairs)
    counts_once = any(map(is_single_count, model.outputs))
    return 2 if is_confined or counts_once or model.faces or "absorbing" in model.walls else 1


@dataclasses.dataclass
class _Prepared:
    job: Job
    models: list[dict[str, Any]]
    time: float
    dt: float
    settings: Settings
    seed: int
    watches: Sequence[np.ndarray]
    is_sweep: bool
    latest: tuple[int, Runner] | None = None

    def runner(self, point: int) -> Runner:
        if self.latest is None or self.latest[0] != point:
            plan = Plan(model_json.from_json(self.models[point]), self.time, self.dt, _report=self.job.report)
            self.latest = point, Runner(self.job, plan, self.settings, self.watches[point], None)
        return self.latest[1]


def _run(own: _Prepared, units: range) -> Iterator[Plain]:
    count = own.settings.replicates
    for point in range(units.start // count, (units.stop - 1) // count + 1):
        runner = own.runner(point)
        first = max(0, units.start - point * count)
        last = min(count, units.stop - point * count)
        for span in itertools.pairwise(
            [*range(first, last, sizing.replicates_that_fit(own.job.device, runner.workload)), last]
        ):
            history, totals = runner.run(Occasion(own.seed), slice(*span))
            if own.is_sweep:
                history = history._replace(
                    particles=tuple(Particles._make(a[:0] for a in one) for one in history.particles)
                )
            yield history.to_arrays() | {"totals": totals, "until": span[1]}
