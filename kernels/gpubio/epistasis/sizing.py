"""How much memory and time a search will take."""

import dataclasses
import math
from typing import Any

import numpy as np

from gpubio.epistasis import sieve, trial
from gpubio.epistasis.backend import has_bit_matrices
from gpubio.epistasis.genotypes import Genotypes
from gpubio.epistasis.options import Options
from gpubio.epistasis.planning import Plan
from gpubio.epistasis.problem import Task
from gpubio.epistasis.relief import relief_cost
from gpubio.runtime.compute.devices import Device
from gpubio.runtime.errors import InputError, counted, duration, roughly
from gpubio.runtime.jobs import trials
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.limits import Estimate, speed_of

RESERVE_BYTES = {"cpu": 100e6, "gpu": 1000e6}
# Seconds for one sample of a counted cell, for one cell of a fold, and for one sample scored exactly:
# on one core, and on an H100.
COSTS = {"cpu": (3e-12, 1.5e-10, 2e-9), "gpu": (5e-16, 2e-13, 8e-12)}
POPCOUNT_SLOWDOWN = 20
ADVISED_SECONDS = 600
MOST_KEYS = 2**62


def combinations(task: Task) -> dict[int, int]:
    """By order."""
    return {order: math.comb(_searched(task.genotypes, task.options), order) for order in task.options.orders}


def estimate(job: Job, plan: Plan) -> Estimate:
    """With the time from a trial of the search, if the search can run at all."""
    cost = _by_formula(*job.capacity, plan.task)
    if not cost.fits or not _can_be_ranked(plan.task):
        return cost
    seconds = trial.seconds_of(job, plan)
    seconds = trials.on_all_workers(
        job, seconds, lambda device, threads: _by_formula(device, threads, plan.task).seconds
    )
    return dataclasses.replace(cost, seconds=seconds)


def admit(job: Job, plan: Plan, allow_long: bool) -> None:
    task = plan.task
    cost = _by_formula(*job.capacity, task)
    snps = _searched(task.genotypes, task.options)
    if not _can_be_ranked(task):
        raise InputError(f"{cost.size} are beyond reach. {advise(job, task, cost)}")
    if not cost.fits:
        reserve = RESERVE_BYTES[job.capacity[0].kind]
        samples = len(task.outcome.fold)
        share = max(0, cost.free_memory - reserve) / (cost.memory - reserve)
        if snps < len(task.genotypes.snps):
            raise cost.too_big(f"The filter would fit with about {int(samples * share**0.5):,} samples.")
        raise cost.too_big(f"About {int(snps * share):,} SNPs would fit: choose them with snps, min_maf or max_r2.")
    if not allow_long and trials.could_be_long(cost.seconds):
        with job.stage("timing a trial"):
            cost = estimate(job, plan)
        if cost.is_long:
            raise cost.too_long(advise(job, task, cost))


def advise(job: Job, task: Task, cost: Estimate) -> str:
    """What would bring a search that has this cost within ten minutes."""
    snps = _searched(task.genotypes, task.options)
    options = task.options
    ways = []
    correction = cost.seconds / _seconds(*job.capacity, task, snps)

    def seconds(snps: int, **changes: Any) -> float:
        changed = task._replace(options=dataclasses.replace(options, **changes))
        return correction * _seconds(*job.capacity, changed, snps)

    if options.max_order > 2:
        lower = 3 if options.max_order > 3 and seconds(snps, min_order=1, max_order=3) < ADVISED_SECONDS else 2
        ways.append(f"max_order={lower} takes about {duration(seconds(snps, min_order=1, max_order=lower))}")
    if options.permutations:
        ways.append(f"without permutations it takes about {duration(seconds(snps, permutations=0))}")
    while seconds(snps) > ADVISED_SECONDS and snps > options.max_order:
        snps = int(snps * 0.9)
    if seconds(snps) <= ADVISED_SECONDS:
        ways.append(f"about {roughly(snps)} SNPs take ten minutes (choose them with snps, max_r2 or keep)")
    elif options.filters(len(task.genotypes.snps)):
        ways.append("the filter takes less time with fewer folds, or with fewer SNPs to choose from")
    text = "; ".join(ways)
    return f"To shrink it: {text}."


def _by_formula(device: Device, threads: int, task: Task) -> Estimate:
    """Its time only decides whether a trial is needed, and compares one job or machine with another."""
    genotypes = task.genotypes
    options = task.options
    samples = len(genotypes.trait)
    snps = _searched(genotypes, options)
    # The table and its planes; on a CPU each thread also sorts the planes anew for triples and quadruples.
    copies = 2 + (device.kind == "cpu" and options.max_order > 2) * threads
    padded = samples + 2 * options.folds * (256 if device.kind == "gpu" else 32 * 3 ** max(0, options.max_order - 2))
    memory = RESERVE_BYTES[device.kind] + copies * snps * padded / 4
    if task.outcome.fold_values is not None:
        memory += options.folds * padded * 24  # each fold's addends
    if options.filters(len(genotypes.snps)):
        memory += relief_cost(genotypes, options.keep if options.turf else None, options.snp_filter)[1]
    size = f"{_big(sum(combinations(task).values()))} combinations of {counted(snps, 'SNP')} in {samples:,} samples"
    size += f", with {options.permutations:,} permutations" if options.permutations else ""
    return Estimate(size, device.name, int(memory), device.free_memory(), _seconds(device, threads, task, snps))


def _searched(genotypes: Genotypes, options: Options) -> int:
    return min(len(genotypes.snps), options.keep or len(genotypes.snps))


def _can_be_ranked(task: Task) -> bool:
    """Each fold's filter may keep other SNPs, and keys number them all."""
    snps = min(len(task.genotypes.snps), (1 + task.options.folds) * _searched(task.genotypes, task.options))
    return snps**task.options.max_order < MOST_KEYS


def _seconds(device: Device, threads: int, task: Task, snps: int) -> float:
    genotypes, outcome, options, missing = task
    per_sample, per_cell, per_exact_sample = COSTS[device.kind]
    per_sample *= POPCOUNT_SLOWDOWN if device.kind == "gpu" and not has_bit_matrices(device) else 1
    samples = len(genotypes.trait)
    levels = 3 + bool(missing.any())
    is_screened = outcome.values is None and options.folds <= sieve.MOST_FOLDS
    is_screened &= options.tie != "unassigned" and options.threshold == "auto"
    narrow = max(0, snps - len(genotypes.wide))
    total = per_exact_sample * 100 * samples
    for order in options.orders:
        screened = math.comb(narrow, order) if is_screened and order > 1 else 0
        passes = 1 if device.kind == "cpu" else levels ** max(0, order - 2) * min(2, options.folds)
        each = per_sample * samples * (levels - 1) ** 2 * passes + per_cell * options.folds * levels**order
        total += screened * each * (1 + 20 * order / snps) ** 2  # few SNPs leave most of each tile empty
        total += (math.comb(snps, order) - screened) * per_exact_sample * (samples + 4 * options.folds * levels**order)
    total /= speed_of(device, threads)
    if options.filters(len(genotypes.snps)):
        operations = relief_cost(genotypes, options.keep if options.turf else None, options.snp_filter)[0]
        total = options.folds * (total + operations / device.matrix_rate(np.dtype(np.float32), threads) + 0.005)
    return 0.02 + (1 + options.permutations) * total


def _big(count: int) -> str:
    return f"{count:,}" if count < 10**12 else f"{count:.1e}".replace("e+", " x 10^")
