"""The permutation test: the whole search again, on data in which there is nothing to find."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from gpubio.epistasis.backend import kernels
from gpubio.epistasis.data.genotypes import Genotypes
from gpubio.epistasis.data.layout import EMPTY_SEAT, WORD
from gpubio.epistasis.method import java_random
from gpubio.epistasis.method.cross_validation import Outcome, seat
from gpubio.epistasis.method.exhaustive_search import Leaders
from gpubio.epistasis.method.model_selection import (
    Findings,
    best_of,
    find_leaders,
    findings_of,
    model_names,
    observed_planes,
)
from gpubio.epistasis.method.preparation import Problem, Task, count_missing, prepare
from gpubio.epistasis.method.relief import Likeness, compare_samples
from gpubio.epistasis.method.snp_selection import Selection, held_out_folds, rank_snps
from gpubio.epistasis.options import Options
from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.compute.randomness import random_keys
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.scheduler import Pace, halving, run_pieces

ALPHAS = (0.05, 0.01, 0.001)
BYTES_PER_BATCH = {"cpu": 2**26, "gpu": 2**29}
MOST_PER_BATCH = 1024

Repeat = tuple[int, str, int, float]
"""The best model's order, SNPs, consistency and statistic."""


STEPS_BETWEEN_REPEATS = 2  # which Java MDR spends on seeding other generators


class Shuffles:
    """Repeat i depends on the seed and on i alone. Java's stream is serial, so asking in order is quickest."""

    def __init__(self, problem: Problem, outcome: Outcome, options: Options, seed: int, has_own_folds: bool) -> None:
        self._problem = problem
        self._outcome = outcome
        self._options = options
        self._seed = seed
        self._groups = [np.flatnonzero(outcome.is_case), np.flatnonzero(~outcome.is_case)]
        self._deals_as_java = outcome.values is None and not options.matched and not has_own_folds
        self._rewind()

    def take(self, job: Job, first: int, last: int) -> tuple[DeviceArray, np.ndarray]:
        """Tables and seatings for ``Kernels.bit_planes``."""
        problem = self._problem
        test = self._options.permutation_test
        if test == "explicit":
            keys = np.array([random_keys(self._seed, repeat, problem.study.snps) for repeat in range(first, last)])
            keys = keys.take(problem.digits.owners, axis=1)
            return kernels(job).shuffle_within(job, problem.packed, self._groups, keys), problem.seating[None]
        if first < self._position:
            self._rewind()
        while self._position < first:
            self._advance()
        seatings = []
        tables = []
        for _ in range(first, last):
            seatings.append(self._advance())
            tables += [self._table.copy()] if test == "explicit-java" else []
            job.report()
        return job.upload(np.array(tables)) if tables else problem.packed[None], np.array(seatings)

    def _rewind(self) -> None:
        self._position = 0
        self._state = java_random.new_state(self._seed)
        self._rows = np.arange(len(self._outcome.fold))
        self._table = (
            self._problem.digits.packed.copy() if self._options.permutation_test == "explicit-java" else np.empty(0)
        )

    def _advance(self) -> np.ndarray:
        """The next repeat's seating."""
        problem = self._problem
        state = self._state
        rows = self._rows
        is_case = self._outcome.is_case
        self._position += 1
        if self._options.permutation_test == "explicit-java":
            java_random.shuffle_columns(
                state, self._table, problem.digits.owners, problem.study.snps, tuple(self._groups)
            )
        elif self._options.matched:
            pairs = rows[: len(rows) // 2]
            java_random.shuffle(state, pairs)
            swapped = (random_keys(self._seed, self._position, len(pairs)) & 1).astype(np.int64)
            rows = np.column_stack([2 * pairs + swapped, 2 * pairs + 1 - swapped]).ravel()
        else:
            java_random.shuffle(state, rows)
        if not self._deals_as_java:
            return np.where(problem.seating == EMPTY_SEAT, EMPTY_SEAT, rows[problem.seating]).astype(np.int32)
        shuffled = is_case[rows]
        fold = java_random.deal_folds(state, shuffled == is_case[0], self._options.folds)
        java_random.skip(state, STEPS_BETWEEN_REPEATS)
        return seat(2 * fold + ~shuffled, problem.starts)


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
