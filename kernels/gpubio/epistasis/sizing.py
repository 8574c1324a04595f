"""How much memory and time a search will take."""

import dataclasses
import math
import time
from typing import Any

import numpy as np

from gpubio.epistasis.backend import has_bit_matrices
from gpubio.epistasis.data.combinations import Combinations
from gpubio.epistasis.data.genotypes import Genotypes
from gpubio.epistasis.method import accuracy_bound, permutation_test, snp_selection
from gpubio.epistasis.method.exhaustive_search import Contest
from gpubio.epistasis.method.model_selection import observed_planes
from gpubio.epistasis.method.permutation_test import Shuffles
from gpubio.epistasis.method.planning import Plan
from gpubio.epistasis.method.preparation import Problem, Task, check_cells, prepare
from gpubio.epistasis.method.relief import compare_samples, relief_cost, relief_ranking, round_sizes
from gpubio.epistasis.options import Options
from gpubio.runtime.compute.devices import Device, DeviceArray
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
    seconds = seconds_of(job, plan)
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
    is_screened = outcome.values is None and options.folds <= accuracy_bound.MOST_FOLDS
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


MOST_CALLS = {"cpu": 2**25, "gpu": 2**30}
FEWEST_SNPS = 256
FIRST_CALLS = {"cpu": 2**21, "gpu": 2**28}
STRETCHES = 5
"""Neighbouring combinations share SNPs, so one stretch of them would not be typical."""
MOST_RELIEF_SAMPLES = {"cpu": 1200, "gpu": 3000}
FIRST_RELIEF_SNPS = 256
SECONDS_WORTH_BATCHING = 0.1


def seconds_of(job: Job, plan: Plan) -> float:
    task = plan.task
    options = plan.task.options
    snps = len(task.genotypes.snps)
    with job.fraction_held():
        if options.filters(snps):
            return _filtered_seconds(job, task)
        tried = _Search(job, task, snps)
        if not options.permutations or tried.own_seconds > SECONDS_WORTH_BATCHING:
            return (1 + options.permutations) * tried.seconds
        # Quick searches go through the kernels in batches, at much less than their own cost.
        shuffles = Shuffles(tried.problem, task.outcome, options, plan.seed, plan.has_own_folds)
        repeats = trials.extrapolated(
            job,
            lambda count: list(permutation_test.null_models(job, tried.task, tried.problem, shuffles, range(count))),
            options.permutations,
        )
        return tried.seconds * (1 + repeats / tried.own_seconds)


class _Search:
    """One search of so many SNPs. No more of the study's own are tried than can be made ready in a moment."""

    def __init__(self, job: Job, task: Task, snps: int) -> None:
        self.task = _with_snps(task, min(snps, _most_snps(job, task)))
        self.problem = prepare(job, *self.task)
        check_cells(self.problem.study.most_levels, task.options.max_order)
        planes = observed_planes(job, self.problem)
        tried = len(self.task.genotypes.snps)
        started = time.perf_counter()  # now that the kernels are loaded
        observed_planes(job, prepare(job, *self.task))
        job.device.synchronise()
        self.own_seconds = max(1e-9, time.perf_counter() - started)
        """For the SNPs that were tried."""
        self.seconds = self.own_seconds * snps / tried
        for order in task.options.orders:
            seconds = _order_seconds(job, self.task, self.problem, planes, order)
            self.own_seconds += seconds
            self.seconds += seconds * (math.comb(snps, order) / math.comb(tried, order))


def _order_seconds(job: Job, task: Task, problem: Problem, planes: DeviceArray, order: int) -> float:
    combinations = Combinations(problem.study.snps, order)
    options = task.options
    # Shuffling the status can move all of a SNP's missing calls among the cases, which loosens the screen.
    shuffles_status = options.permutations and options.permutation_test == "status"
    lost_cases = problem.missing.sum(axis=0) if shuffles_status else problem.missing[0]

    def new_contest() -> Contest:
        return Contest(job, problem, planes, combinations, lost_cases, options.top)

    ongoing = new_contest()  # its bars stay, as they do for most of a long search

    def run(count: int) -> None:
        if count == combinations.count:
            new_contest().run(range(count), lambda *_: job.report())
            return
        for stretch in range(STRETCHES):
            first = (combinations.count - count // STRETCHES) * (2 * stretch + 1) // (2 * STRETCHES)
            ongoing.run(range(first, first + count // STRETCHES), lambda *_: job.report())

    first = max(8 * STRETCHES, FIRST_CALLS[job.device.kind] // len(task.outcome.fold))
    return trials.extrapolated(job, run, combinations.count, first)


def _filtered_seconds(job: Job, task: Task) -> float:
    options = task.options
    folds = len(snp_selection.held_out_folds(task))
    assert options.keep
    comparing, ranking = _relief_seconds(job, task)
    overall = ranking + _Search(job, task.with_one_fit(), options.keep).seconds
    in_folds = 0.0
    if folds:
        in_folds = folds * (ranking * (1 - 1 / folds) ** 2 + _Search(job, task.holding_out(0), options.keep).seconds)
    repeat = (in_folds or overall) + comparing * (options.permutation_test != "status")
    return comparing + overall + in_folds + options.permutations * repeat


def _relief_seconds(job: Job, task: Task) -> tuple[float, float]:
    """For comparing the samples, and for one ranking of the SNPs on all of them."""
    options = task.options
    samples = len(task.outcome.fold)
    snps = len(task.genotypes.snps)
    data = _with_snps(task, min(snps, _most_snps(job, task))).genotypes
    data = data.take_samples(job.threads, _spaced(samples, MOST_RELIEF_SAMPLES[job.device.kind]))

    def first_snps(count: int) -> np.ndarray:
        return np.arange(count) % len(data.snps)

    def compare(count: int) -> None:
        compare_samples(job, data.take_snps(first_snps(count)))

    likeness = compare_samples(job, data.take_snps(first_snps(min(snps, FIRST_RELIEF_SNPS))))

    def rank(count: int) -> None:
        some = data.take_snps(first_snps(count))
        relief_ranking(job, some, options.snp_filter, options.neighbours, None, likeness=likeness)

    rounds = round_sizes(snps, options.keep if options.turf else None)
    comparing = trials.extrapolated(job, compare, snps, FIRST_RELIEF_SNPS)
    ranking = len(rounds) * trials.extrapolated(job, rank, sum(rounds) // len(rounds), FIRST_RELIEF_SNPS)
    ranking += comparing * (1 - rounds[-1] / snps)  # TuRF takes what it drops out of the comparison
    pairs_of_samples = (samples / len(data.trait)) ** 2
    return comparing * pairs_of_samples, ranking * pairs_of_samples


def _most_snps(job: Job, task: Task) -> int:
    return max(FEWEST_SNPS, MOST_CALLS[job.device.kind] // len(task.outcome.fold))


def _with_snps(task: Task, count: int) -> Task:
    snps = len(task.genotypes.snps)
    return task if count == snps else task.take_snps(_spaced(snps, count))


def _spaced(total: int, most: int) -> np.ndarray:
    count = min(total, most)
    return np.arange(count) * total // count
