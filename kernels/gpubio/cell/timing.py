"""How long a run will take, from a short trial of the model with its typical numbers of particles."""

import dataclasses
import math
import time
from collections.abc import Sequence

import numpy as np

from gpubio.cell import sizing
from gpubio.cell.data import arrays, passages
from gpubio.cell.data.components import Reaction, Species
from gpubio.cell.data.model import Model
from gpubio.cell.method import result_tables
from gpubio.cell.method.runner import Runner, Settings
from gpubio.cell.method.scheme import Plan
from gpubio.cell.sizing import Workload
from gpubio.runtime.errors import InputError
from gpubio.runtime.jobs import trials
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.limits import Estimate

MOST_POINTS_TRIED = 3
MOST_PARTICLES_TRIED = {"cpu": 1e6, "gpu": 3e7}  # on a core, and on a card
SHARE_TRIED = 1 / 32  # of the steps, so that the counts stay typical
ODE_IN_PLANS = 2  # the recorded ODE is solved more finely than a plan's


def estimate(job: Job, plans: Sequence[Plan], settings: Settings, workloads: Sequence[Workload]) -> Estimate:
    """Of one plan or of a sweep's. The job's stage "planning" must have made them."""
    rough = sizing.by_formula(*job.capacity, workloads)
    if not (rough.fits or job.spread) or not all(plan.can_run for plan in plans):
        return rough
    costs = np.array([sizing.by_formula(job.device, job.threads.count, [one]).seconds for one in workloads])
    # Each point that is tried stands for an equal share of the work.
    order = np.argsort(costs)
    shares = (np.arange(MOST_POINTS_TRIED) + 0.5) / MOST_POINTS_TRIED
    points, weights = np.unique(order[np.searchsorted(costs[order].cumsum(), shares * costs.sum())], return_counts=True)
    with job.stage("timing a trial"):
        errors = [_seconds(job, plans[point], settings, workloads[point]) / costs[point] for point in points]
    here = float(costs.sum() * np.average(errors, weights=weights))
    seconds = trials.on_all_workers(
        job, here, lambda device, cores: sizing.by_formula(device, cores, workloads).seconds
    )
    return dataclasses.replace(rough, seconds=seconds + (1 + ODE_IN_PLANS) * job.seconds["planning"])


def admit(job: Job, plans: Sequence[Plan], settings: Settings, workloads: Sequence[Workload], allow_long: bool) -> None:
    sizing.require_room(job, workloads)
    if not allow_long and trials.could_be_long(sizing.by_formula(*job.capacity, workloads).seconds):
        found = estimate(job, plans, settings, workloads)
        if found.is_long:
            raise found.too_long("Use a smaller volume, a shorter time, a longer step or fewer replicates.")


def _seconds(job: Job, plan: Plan, settings: Settings, workload: Workload) -> float:
    try:
        counts = _typical_despite_absorption(plan) if plan._loses_molecules else workload.typical
        particles = max(1.0, counts.sum())
        kind = job.device.kind
        share = min(1.0, MOST_PARTICLES_TRIED[kind] / particles)
        at_once = job.threads.count if kind == "cpu" else MOST_PARTICLES_TRIED[kind] / (particles + 1000)
        replicates = int(np.clip(at_once, 1, settings.replicates))
        steps = math.ceil(SHARE_TRIED * plan._steps)
        small = Plan(_evenly_filled(plan.model, counts, share), steps * plan.dt, plan.dt, _report=job.report)
        placing, stepping, framing = _measure(job, small, dataclasses.replace(settings, replicates=replicates))
    except InputError:  # a law may make no sense at counts that the run itself never has together
        return sizing.by_formula(job.device, job.threads.count, [workload]).seconds
    batches = settings.replicates / replicates
    turns = math.ceil(batches) if kind == "cpu" else batches
    return (batches * placing + turns * stepping * plan._steps / small._steps + workload.frames * framing) / share


def _measure(job: Job, plan: Plan, settings: Settings) -> tuple[float, float, float]:
    """The seconds for placing and collecting the particles, for all steps, and for one frame."""
    sparse = dataclasses.replace(settings, record_every=plan.time, frame_every=None)
    runner = Runner(job, plan, sparse, np.zeros(0, arrays.WATCH), None)
    reached = 0
    runner.start(0, slice(1))  # compiles the kernels
    started = time.perf_counter()
    batch = runner.start(0)
    batch.particles(settings.replicates)
    placed = time.perf_counter()
    result_tables.sample_of(plan.model, batch.particles(1)[0], 0, settings.frame_particles)
    framed = time.perf_counter()

    def advance(steps: int) -> None:
        nonlocal reached
        reached += steps
        if (batch.advance(reached)["status"] == arrays.BAD_LAW).any():
            raise InputError("A law gave no rate.")

    return placed - started, trials.extrapolated(job, advance, plan._steps), framed - placed


def _evenly_filled(model: Model, counts: np.ndarray, share: float) -> Model:
    """With these counts, and then cut down to a share of its volume."""
    species = [
        one if one.clamped else dataclasses.replace(one, count=count, concentration=0)
        for one, count in zip(model.species, counts.tolist(), strict=True)
    ]
    filled = dataclasses.replace(model, species=tuple(species), releases=(), outputs=())
    return filled if share == 1 else filled.with_volume(share * model.volume)


def _typical_despite_absorption(plan: Plan) -> np.ndarray:
    """The ODE knows no absorption, so a decay stands in for it."""
    model = plan.model
    _, times, amounts = plan._forecast
    losses = [Reaction((one.name,), (), _loss_rate(model, one)) for one in model.species if not one.clamped]
    lossy = dataclasses.replace(model, reactions=(*model.reactions, *losses))
    ode, times, amounts = Plan(lossy, plan.time, plan.dt, _start=(times[0], amounts[0]))._forecast
    counts = ode.totals(amounts) * [not one.clamped for one in model.species]
    return np.trapezoid(counts, times, axis=0) / np.ptp(times)


def _loss_rate(model: Model, species: Species) -> float:
    """One over the mean time to be absorbed, to within about a half."""
    space = model._space
    site = model._mask(species.name)
    volume = space.volume(site)
    low, high = space.bounding_box(site)
    walls = space.touches_walls(low, high) & (space.walls == "absorbing")
    absorbs = model._permeabilities[model._numbers[species.name]] == passages.ABSORBS
    is_inside = space.parents[None, :] == np.arange(len(space.names))[:, None]
    around = (walls.sum(axis=1) * volume / (high - low)).sum() + space.areas[absorbs & ~is_inside].sum()
    # A room of depth L empties in about L² / 2 D, and a ball in it captures at Smoluchowski's rate.
    capture = np.sqrt(4 * math.pi * space.areas[absorbs & is_inside]).sum() / volume
    arrivals = species.diffusion * float(2 * (around / volume) ** 2 + capture)
    faces = {place[1:]: face for place, face in passages.placed(model).items() if face.species == species.name}
    uptakes = [face.permeability * space.areas[pair] / volume for pair, face in faces.items() if face.absorbs]
    if walls.any() or not all(uptakes) or not arrivals:
        return arrivals
    return 1 / (1 / arrivals + 1 / sum(uptakes))  # a face that absorbs in part adds a wait of its own
