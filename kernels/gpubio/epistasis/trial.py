"""Timing a little of each step of a search, on the study's own SNPs, to tell how long all of it will take."""

import math
import time

import numpy as np

from gpubio.epistasis import filtering, significance
from gpubio.epistasis.combinations import Combinations
from gpubio.epistasis.contest import Contest
from gpubio.epistasis.planning import Plan
from gpubio.epistasis.problem import Problem, Task, check_cells, prepare
from gpubio.epistasis.relief import compare_samples, relief_ranking, round_sizes
from gpubio.epistasis.searching import observed_planes
from gpubio.epistasis.shuffles import Shuffles
from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.jobs import trials
from gpubio.runtime.jobs.job import Job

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
            lambda count: list(significance.null_models(job, tried.task, tried.problem, shuffles, range(count))),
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
    folds = len(filtering.held_out_folds(task))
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
