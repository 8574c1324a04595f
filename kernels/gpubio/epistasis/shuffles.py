"""The replicates of a permutation test."""

import numpy as np

from gpubio.epistasis import java_random
from gpubio.epistasis.arrays import EMPTY_SEAT
from gpubio.epistasis.backend import kernels
from gpubio.epistasis.options import Options
from gpubio.epistasis.problem import Problem
from gpubio.epistasis.seating import Outcome, seat
from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.compute.randomness import random_keys
from gpubio.runtime.jobs.job import Job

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
