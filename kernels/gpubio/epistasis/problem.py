"""A study made ready on its device."""

from dataclasses import dataclass

import numpy as np

from gpubio.epistasis import packing
from gpubio.epistasis.arrays import EMPTY_SEAT, Columns, Seats, Study
from gpubio.epistasis.backend import kernels
from gpubio.epistasis.digits import Digits
from gpubio.epistasis.genotypes import ABSENT, Genotypes
from gpubio.epistasis.options import HIGHEST_ORDER, Options
from gpubio.epistasis.seating import Outcome, rule_of, seat, segment_starts
from gpubio.epistasis.sieve import Bounds, bounds_for
from gpubio.runtime.devices import DeviceArray
from gpubio.runtime.job import Job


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


def count_missing(job: Job, genotypes: Genotypes) -> np.ndarray:
    is_case, missing = genotypes.is_case, np.zeros((2, len(genotypes.snps)), np.int64)
    if packing.has_missing(job.threads, genotypes.packed):
        missing[:] = [
            packing.count_codes(job.threads, genotypes.packed, m)[packing.MISSING] for m in (is_case, ~is_case)
        ]
    for snp, codes in genotypes.wide.items():
        missing[:, snp] = np.bincount(np.where(is_case, 0, 1)[codes == ABSENT], minlength=2)
    return missing


def prepare(job: Job, genotypes: Genotypes, outcome: Outcome, options: Options, missing: np.ndarray) -> Problem:
    digits, rule, segment = Digits.of(genotypes, missing.sum(axis=0) > 0), rule_of(options, outcome), outcome.segment
    columns = digits.columns(options.missing == "drop")
    sizes = np.bincount(segment, minlength=2 * options.folds).astype(np.int32)
    step = kernels(job).words_per_step(job, sizes)
    starts = segment_starts(sizes, step)
    seating = seat(segment, starts)
    addends = outcome.addends[seating]
    addends[seating == EMPTY_SEAT] = 0
    study = Study(
        len(digits.levels),
        options.folds,
        step,
        np.diff(starts) // step,
        int(starts[-1]),
        Columns._make(map(job.upload, columns)),
        Seats._make(map(job.upload, (starts, sizes, addends))),
        outcome.values is None,
        rule,
        tuple(np.sort(np.append(digits.levels, [1] * HIGHEST_ORDER))[: -HIGHEST_ORDER - 1 : -1].tolist()),
    )
    bounds = bounds_for(rule, sizes, columns.levels, columns.dropped_code) if outcome.values is None else None
    return Problem(study, bounds, digits, job.upload(digits.packed), starts, seating, missing)
