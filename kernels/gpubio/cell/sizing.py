"""How much room a run needs, and how long it will take."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpubio.cell.data.arrays import MOST_PARTICLES
from gpubio.cell.method import fixed_point
from gpubio.cell.method import result_tables as frames
from gpubio.runtime.compute import host
from gpubio.runtime.compute.devices import Device
from gpubio.runtime.errors import InputError, byte_size, counted
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.limits import Estimate, speed_of

if TYPE_CHECKING:
    from gpubio.cell.method.runner import Settings
    from gpubio.cell.method.scheme import Plan

ALWAYS_FITS = 2**22  # bytes, for which asking costs more than it is worth
BYTES_PER_SLOT = 36
BYTES_PER_REPLICATE = 30_000
BYTES_PER_RECORD = 24
BYTES_PER_PARTICLE = {"cpu": 100, "gpu": 56, "result": 28}  # on the CPU that includes the result's copy
# On one core, and on an H100.
SECONDS_PER_PARTICLE_STEP = {"cpu": 1.5e-8, "gpu": 1e-10}
SECONDS_PER_STEP = {"cpu": 1e-6, "gpu": 1.2e-5}
TRACING_COST = 6
MOST_EXPECTED = 0.9 * MOST_PARTICLES


class Workload(NamedTuple):
    """By the ODE."""

    volume: float
    replicates: int
    steps: int
    typical: np.ndarray
    """Each species' mean count."""
    expected: np.ndarray
    """Each species' largest."""
    most_at_once: float
    effort: float
    """Of a step, in particles that need no tracing."""
    frames: int
    record_bytes: int
    frame_bytes: int


def workload(plan: "Plan", settings: "Settings", records: int, sampled_frames: int, whole_frames: int) -> Workload:
    model = plan.model
    ode, times, amounts = plan._forecast
    counts = ode.totals(amounts) * [not one.clamped for one in model.species]
    if plan._loses_molecules:  # the ODE may then overshoot by any amount, so start small and let buffers grow
        counts = np.minimum(counts, counts[0].sum() + 1e5)
    typical = np.trapezoid(counts, times, axis=0) / np.ptp(times)
    most = float(counts.sum(axis=1).max())
    effort = float(typical @ np.where(fixed_point.species_records(model, plan.dt)["is_traced"], TRACING_COST, 1))
    values = settings.replicates * records * len(model.species) * len(model.regions)
    kept = 2 * frames.KEPT.itemsize * (sampled_frames * min(most, settings.frame_particles) + whole_frames * most)
    sizes = typical, counts.max(axis=0), most, effort, sampled_frames + whole_frames, 4 * values, int(kept)
    return Workload(model.volume, settings.replicates, plan._steps, *sizes)


def by_formula(device: Device, threads: int, workloads: Sequence[Workload]) -> Estimate:
    """Its time is rough; ``timing.estimate`` measures it."""
    kind = device.kind
    largest = max(workloads, key=lambda one: one.most_at_once)
    seconds = 0.0
    for one in workloads:
        if kind == "gpu":
            each = SECONDS_PER_PARTICLE_STEP[kind] / speed_of(device, threads)
            seconds += one.steps * (SECONDS_PER_STEP[kind] + one.replicates * one.effort * each)
        else:
            turns = -(-one.replicates // threads)
            seconds += one.steps * turns * (SECONDS_PER_STEP[kind] + one.effort * SECONDS_PER_PARTICLE_STEP[kind])
    memory = _host_bytes(workloads, BYTES_PER_PARTICLE[kind]) if kind == "cpu" else _gpu_bytes(largest)
    runs = len(workloads) * largest.replicates
    particles = counted(round(largest.most_at_once), "particle")
    size = f"{counted(runs, 'run')} of up to {particles} for {counted(largest.steps, 'step')}"
    return Estimate(size, device.name, memory, device.free_memory(), seconds)


def require_room(job: Job, workloads: Sequence[Workload]) -> None:
    found = by_formula(*job.capacity, workloads)
    largest = max(workloads, key=lambda one: one.most_at_once)
    if job.spread:  # a worker takes as many replicates at a time as fit
        found = dataclasses.replace(found, memory=by_formula(*job.capacity, [_one_replicate(largest)]).memory)

    def advice(share: float) -> str:
        return (
            f"A volume of about {0.9 * share * largest.volume:.2g} µm³ (--volume) would do; it is {largest.volume:.3g}."
        )

    if largest.most_at_once > MOST_EXPECTED:
        limit = f"{largest.most_at_once:.3g} particles, and the most is {MOST_EXPECTED:.3g}"
        raise InputError(
            f"The run would have {limit}. {advice(MOST_EXPECTED / largest.most_at_once)} Check the units, too."
        )
    on_host = _host_bytes(workloads, BYTES_PER_PARTICLE["result"])
    for one in (found, Estimate(found.size, "the computer", on_host, host.available_memory(), 0)):
        if not one.fits:
            less = (
                "Record less often, or"
                if BYTES_PER_RECORD // 4 * largest.record_bytes + largest.frame_bytes > one.memory / 2
                else ""
            )
            raise one.too_big(
                f"{less} use fewer replicates."
                if less
                else f"{advice(one.free_memory / one.memory)} So would fewer replicates."
            )


def replicates_that_fit(device: Device, workload: Workload) -> int:
    cost = by_formula(device, 1, [_one_replicate(workload)])
    return max(1, cost.free_memory // (2 * cost.memory))


def _one_replicate(workload: Workload) -> Workload:
    return workload._replace(replicates=1, record_bytes=workload.record_bytes // workload.replicates)


def _gpu_bytes(one: Workload) -> int:
    return int(one.replicates * (BYTES_PER_REPLICATE + BYTES_PER_PARTICLE["gpu"] * one.most_at_once) + one.record_bytes)


def _host_bytes(workloads: Sequence[Workload], per_particle: int) -> int:
    particles = max(
        one.replicates * (per_particle * one.most_at_once + BYTES_PER_REPLICATE / 10) + one.frame_bytes
        for one in workloads
    )
    return int(particles + sum(BYTES_PER_RECORD // 4 * one.record_bytes for one in workloads))


def with_margin(expected: np.ndarray) -> np.ndarray:
    return (1.02 * expected + 6 * np.sqrt(expected) + 16).astype(np.int64)


def require_slots(device: Device, slots: int, bytes_each: int) -> None:
    _require(device, slots, bytes_each, "particles", "Shorten the run, or use a smaller volume.")


def grown_proposals(device: Device, wanted: int, bytes_each: int) -> int:
    advice = "Executor the molecules that start in one spot, or use a shorter step."
    _require(device, wanted * 3 // 2, bytes_each, "possible reactions in one step", advice)
    return wanted * 3 // 2


def _require(device: Device, count: int, bytes_each: int, what: str, advice: str) -> None:
    if count > MOST_PARTICLES:
        raise InputError(f"The run needs room for {count:,} {what}; the most is {MOST_PARTICLES:,}. {advice}")
    if count * bytes_each > ALWAYS_FITS and count * bytes_each > (free := device.free_memory()):
        raise InputError(
            f"The run needs {byte_size(count * bytes_each)} for {count:,} {what}, and {device.name} has "
            f"{byte_size(free)} free. {advice}"
        )
