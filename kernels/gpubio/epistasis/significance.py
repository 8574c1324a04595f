"""The permutation test: the whole search again, on data in which there is nothing to find."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from gpubio.epistasis.arrays import EMPTY_SEAT, WORD
from gpubio.epistasis.backend import kernels
from gpubio.epistasis.choice import best_of
from gpubio.epistasis.filtering import Selection, held_out_folds, rank_snps
from gpubio.epistasis.genotypes import Genotypes
from gpubio.epistasis.leaders import Leaders
from gpubio.epistasis.problem import Problem, Task, count_missing, prepare
from gpubio.epistasis.relief import Likeness, compare_samples
from gpubio.epistasis.searching import Findings, find_leaders, findings_of, model_names, observed_planes
from gpubio.epistasis.shuffles import Shuffles
from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.scheduler import Pace, halving, run_pieces

ALPHAS = (0.05, 0.01, 0.001)
BYTES_PER_BATCH = {"cpu": 2**26, "gpu": 2**29}
MOST_PER_BATCH = 1024

Repeat = tuple[int, str, int, float]
"""The best model's order, SNPs, consistency and statistic."""


def null_models(job: Job, task: Task, problem: Problem, shuffles: Shuffles, repeats: range) -> Iterator[list[Repeat]]:
    """A batch of repeats at a time. ``task`` and ``problem`` are from before the Relief filter."""
    genotypes, outcome, options, _ = task
    is_filtered = options.filters(len(genotypes.snps))
    shuffles_snps = options.permutation_test != "status"
    likeness = None

    def leaders_of(prepared: Problem, planes: DeviceArray, same_cases: bool) -> list[Leaders]:
        return [find_leaders(job, prepared, planes, k, 0, lambda *_: job.report(), same_cases) for k in options.orders]

    def best_models(data: Genotypes, prepared: Problem, planes: DeviceArray, leaders: list[Leaders]) -> list[Repeat]:
        by_order = zip(options.orders, leaders, strict=True)
        return _best(data, [findings_of(job, prepared, planes, order, own) for order, own in by_order])

    def batch(first: int, last: int) -> list[Repeat]:
        planes = kernels(job).bit_planes(job, problem.study, *shuffles.take(job, first, last))
        return best_models(genotypes, problem, planes, leaders_of(problem, planes, shuffles_snps))

    def search_part(part: Task, _fold_name: str) -> list[Leaders]:
        prepared = prepare(job, *part)
        return leaders_of(prepared, observed_planes(job, prepared), True)

    def filtered_anew(first: int, last: int) -> list[Repeat]:
        nonlocal likeness
        tables, (seating,) = shuffles.take(job, first, last)
        taken = seating != EMPTY_SEAT
        source = np.empty(len(outcome.fold), np.int64)
        source[seating[taken]] = problem.seating[taken]
        data = dataclasses.replace(genotypes, trait=genotypes.trait[source])
        if shuffles_snps:
            data = problem.digits.put_back(data, job.download(tables[0]))
            likeness = None
        shuffled = Task(data, outcome.take(source), options, count_missing(job, data))
        with job.fraction_held():
            likeness = likeness or compare_samples(job, data)
            selection = _selection(job, shuffled, likeness)
        leaders = selection.leaders(shuffled, search_part)
        searched = shuffled.take_snps(selection.union)
        prepared = prepare(job, *searched)
        return best_models(searched.genotypes, prepared, observed_planes(job, prepared), leaders)

    study = problem.study
    bytes_each = study.snps * (study.words * WORD // 2 + 16 * study.folds) + 200 * study.folds**2
    most = 1 if is_filtered else min(MOST_PER_BATCH, max(1, BYTES_PER_BATCH[job.device.kind] // bytes_each))
    work: Callable[[int, int], list[Repeat]] = filtered_anew if is_filtered else batch

    def piece(first: int, last: int) -> list[Repeat]:
        return [
            repeat for part in halving(work, repeats.start + first, repeats.start + last, job.device) for repeat in part
        ]

    # A later range of a spread job follows others on the same worker, so it need not start small.
    return run_pieces(piece, len(repeats), Pace(len(repeats) if repeats.start else 1, 64, most), job.report)


def p_values(observed: np.ndarray, null: np.ndarray) -> np.ndarray:
    """The observed data count as one more repeat, so p is never 0."""
    reached = (null >= observed[:, None] - 1e-12).sum(axis=1)
    return np.where(np.isnan(observed), np.nan, (1 + reached) / (len(null) + 1))


def cutoffs(null: np.ndarray) -> dict[str, float]:
    """For each level that so many repeats can show, the value that a model must exceed."""
    descending = -np.sort(-null[np.isfinite(null)])
    levels = [alpha for alpha in ALPHAS if len(descending) * alpha >= 1]
    return {str(alpha): float(descending[math.floor(alpha * (len(null) + 1) + 1e-9) - 1]) for alpha in levels}


def _selection(job: Job, task: Task, likeness: Likeness) -> Selection:
    def kept(fold: int | None) -> np.ndarray:
        return np.sort(rank_snps(job, task, likeness, fold)[1][: task.options.keep])

    by_fold = [kept(fold) for fold in held_out_folds(task)]
    return Selection(by_fold, None if by_fold else kept(None))


def _best(genotypes: Genotypes, findings: Sequence[Findings]) -> list[Repeat]:
    by_order = [
        list(
            zip(
                [found.choice.order] * len(found.winners),
                model_names(genotypes, found.combinations, found.choice.key),
                found.choice.consistency.tolist(),
                found.choice.statistic.tolist(),
                strict=True,
            )
        )
        for found in findings
    ]
    return [by_order[place][repeat] for repeat, place in enumerate(best_of([found.choice for found in findings]))]
