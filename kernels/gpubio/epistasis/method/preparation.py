"""A study made ready on its device."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpubio.epistasis.backend import kernels
from gpubio.epistasis.data import packing
from gpubio.epistasis.data.digits import Digits
from gpubio.epistasis.data.genotypes import ABSENT, Genotypes
from gpubio.epistasis.data.layout import NONE, Columns, Seats, Study
from gpubio.epistasis.method.accuracy_bound import Bounds, bounds_for
from gpubio.epistasis.method.covariate_bound import Refits
from gpubio.epistasis.method.cross_validation import Outcome, rule_of, seat, seated_addends, segment_starts
from gpubio.epistasis.options import HIGHEST_ORDER, Options
from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.errors import InputError
from gpubio.runtime.jobs.job import Job

MOST_CELLS = 2**16


class Task(NamedTuple):
    """What is to be searched, and how: the arguments of ``prepare``."""

    genotypes: Genotypes
    outcome: Outcome
    options: Options
    missing: np.ndarray
    """As ``count_missing``."""

    def take_snps(self, snps: np.ndarray) -> "Task":
        return self._replace(genotypes=self.genotypes.take_snps(snps), missing=self.missing[:, snps])

    def holding_out(self, fold: int) -> "Task":
        """The search for this one fold's winner."""
        return self._replace(outcome=self.outcome.holding_out(fold), options=replace(self.options, folds=2, top=0))

    def with_one_fit(self) -> "Task":
        """For the top models alone, which are scored with the covariates' fit on all samples."""
        return self._replace(outcome=replace(self.outcome, fold_values=None))


@dataclass(frozen=True)
class Problem:
    study: Study
    bounds: Bounds | None
    """None if every combination must be scored exactly."""
    digits: Digits
    packed: DeviceArray
    starts: np.ndarray
    seating: np.ndarray
    """Of the observed data."""
    missing: np.ndarray
    """Each SNP's missing calls: a row for the cases and one for the controls."""
    refits: Refits | None
    is_one_split: bool


def count_missing(job: Job, genotypes: Genotypes) -> np.ndarray:
    is_case = genotypes.is_case
    missing = np.zeros((2, len(genotypes.snps)), np.int64)
    if packing.has_missing(job.threads, genotypes.packed):
        missing[:] = [
            packing.count_codes(job.threads, genotypes.packed, m)[packing.MISSING] for m in (is_case, ~is_case)
        ]
    for snp, codes in genotypes.wide.items():
        missing[:, snp] = np.bincount(np.where(is_case, 0, 1)[codes == ABSENT], minlength=2)
    return missing


def prepare(job: Job, genotypes: Genotypes, outcome: Outcome, options: Options, missing: np.ndarray) -> Problem:
    digits = Digits.of(genotypes, missing.sum(axis=0) > 0)
    rule = rule_of(options, outcome)
    segment = outcome.segment
    columns = digits.columns(options.missing == "drop")
    sizes = np.bincount(segment, minlength=2 * options.folds).astype(np.int32)
    step = kernels(job).words_per_step(job, sizes)
    starts = segment_starts(sizes, step)
    seating = seat(segment, starts)
    study = Study(
        len(digits.levels),
        options.folds,
        step,
        np.diff(starts) // step,
        int(starts[-1]),
        Columns._make(map(job.upload, columns)),
        Seats._make(map(job.upload, (starts, sizes, seated_addends(outcome, seating)))),
        outcome.values is None,
        rule,
        tuple(np.sort(np.append(digits.levels, [1] * HIGHEST_ORDER))[: -HIGHEST_ORDER - 1 : -1].tolist()),
    )
    bounds = bounds_for(rule, sizes, columns.levels, columns.dropped_code) if outcome.values is None else None
    refits = None
    if outcome.fold_values is not None:
        drops_samples = bool((columns.dropped_code != NONE).any())
        refits = Refits(job, study, outcome, seating, rule_of(options, outcome.holding_out(0)), drops_samples)
    packed = job.upload(digits.packed)
    return Problem(study, bounds, digits, packed, starts, seating, missing, refits, outcome.is_one_split)


def check_cells(most_levels: tuple[int, ...], order: int) -> int:
    """The cells of the largest table."""
    cells = math.prod(most_levels[:order])
    if cells > MOST_CELLS:
        raise InputError(
            f"Columns of {', '.join(map(str, most_levels[:order]))} levels make {cells:,} cells, and the limit is "
            f"{MOST_CELLS:,}. Lower max_order, or leave such columns out with ignore."
        )
    return cells
