"""The trait as the kernels see it: folds, seats, and what each sample adds to its cell."""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd

from gpubio.epistasis.data.genotypes import Genotypes
from gpubio.epistasis.data.layout import ACCURACY, EMPTY_SEAT, POOLED_T, WELCH_T, WORD, Rule
from gpubio.epistasis.method import java_random
from gpubio.epistasis.options import LABELS, MOST_FOLDS, Options
from gpubio.runtime import checks
from gpubio.runtime.compute.jit import kernel
from gpubio.runtime.errors import InputError, counted, quoted
from gpubio.runtime.files.tables import label

LEAST_GROUP = 10  # MB-MDR's least cell


@dataclass(frozen=True)
class Outcome:
    """For each sample."""

    is_case: np.ndarray
    """All true for a quantitative trait."""
    fold: np.ndarray
    values: np.ndarray | None
    """The centred trait or the residuals. None where cases and controls are simply counted."""
    is_quantitative: bool
    fold_values: np.ndarray | None = None
    """Folds x samples: the residuals of each training fold's own fit, where there are covariates and folds."""
    is_one_split: bool = False
    """Whether only fold 0 is held out, and fold 1 is just its training samples."""

    @property
    def segment(self) -> np.ndarray:
        return 2 * self.fold + ~self.is_case

    @property
    def addends(self) -> np.ndarray:
        if self.values is None:
            return np.column_stack([self.is_case, ~self.is_case]).astype(np.float64)
        if self.is_quantitative:
            return np.column_stack([np.ones(len(self.values)), self.values, self.values**2])
        return np.column_stack([np.maximum(self.values, 0), np.maximum(-self.values, 0)])

    def take(self, samples: np.ndarray) -> "Outcome":
        values = None if self.values is None else self.values[samples]
        fold_values = None if self.fold_values is None else self.fold_values[:, samples]
        return Outcome(self.is_case[samples], self.fold[samples], values, self.is_quantitative, fold_values)

    def holding_out(self, fold: int) -> "Outcome":
        values = self.values if self.fold_values is None else self.fold_values[fold]
        split = (self.fold != fold).astype(np.int64)
        return replace(self, fold=split, values=values, fold_values=None, is_one_split=True)


def outcome_of(genotypes: Genotypes, options: Options, seed: int, own_folds: np.ndarray | None) -> Outcome:
    trait = genotypes.trait
    is_quantitative = genotypes.is_quantitative
    is_case = genotypes.is_case
    fewest = len(trait) // 2 if is_quantitative else min(is_case.sum(), (~is_case).sum())
    if options.folds > fewest:
        raise InputError(
            f"{options.folds} folds are too many for {genotypes.describe_samples()}. Use {fewest} or fewer."
        )
    if is_quantitative and options.permutations and options.permutation_test != "status":
        raise InputError("The explicit test shuffles within cases and controls, and this trait is quantitative.")
    if options.matched:
        check_pairs(genotypes)

    if own_folds is not None:
        fold = own_folds
    elif options.matched:
        fold = java_random.deal_folds(
            java_random.new_state(seed), np.ones(len(trait) // 2, bool), options.folds
        ).repeat(2)
    else:
        fold = java_random.deal_folds(java_random.new_state(seed), is_case == is_case[0], options.folds)
    outcome = Outcome(is_case, fold, scored_values(genotypes), is_quantitative)
    if genotypes.covariates is None or options.folds == 1:
        return outcome
    from gpubio.epistasis.method.regression import fold_residuals

    return replace(outcome, fold_values=fold_residuals(trait, genotypes.covariates.to_numpy(), is_quantitative, fold))


def fold_numbers(given: Any, read: Genotypes, samples: np.ndarray, matched: bool) -> np.ndarray:
    """The user's own folds of ``samples``, numbered from 0. A Series that holds every sample's ID is joined by it."""
    names = [label(name) for name in (given.tolist() if hasattr(given, "tolist") else given)]
    if isinstance(given, pd.Series):
        by_id = dict(zip(map(label, given.index), names, strict=True))
        names = [by_id[sample] for sample in read.samples] if by_id.keys() >= set(read.samples) else names
    if len(names) != len(read.trait) or "" in names:
        raise InputError(f"folds must be a number, or name a fold for each of the {read.describe_samples()}.")
    used = np.array(names)[samples]
    fold = np.unique(used.astype(int) if np.char.isdecimal(used).all() else used, return_inverse=True)[1]
    checks.whole_number("The number of folds", fold.max() + 1, 2, MOST_FOLDS)
    if matched and len(fold) % 2 == 0 and (fold[::2] != fold[1::2]).any():
        raise InputError("folds parts a matched pair. Give both of a pair the same fold.")
    return fold


def scored_values(genotypes: Genotypes) -> np.ndarray | None:
    if genotypes.covariates is None:
        return genotypes.trait - genotypes.trait.mean() if genotypes.is_quantitative else None
    from gpubio.epistasis.method.regression import residuals

    values = residuals(genotypes.trait, genotypes.covariates.to_numpy(), genotypes.is_quantitative)
    if np.abs(values).max() <= 1e-6 * genotypes.trait.std():
        raise InputError("The covariates explain the trait completely, which leaves nothing to search for.")
    return values


def check_pairs(genotypes: Genotypes) -> None:
    trait = genotypes.trait
    if genotypes.is_quantitative or len(trait) % 2:
        raise InputError(f"Matched pairs need a case beside each control; this is {genotypes.describe_samples()}.")
    if len(unmatched := np.flatnonzero(trait[::2] == trait[1::2])):
        first, second = (quoted(genotypes.samples[2 * unmatched[0] + i]) for i in range(2))
        raise InputError(
            f"Matched pairs stand in neighbouring rows, a case and a control, but {first} and {second} have the same "
            f"status ({counted(len(unmatched), 'such pair')})."
        )


def rule_of(options: Options, outcome: Outcome) -> Rule:
    if outcome.is_quantitative and options.threshold != "auto":
        raise InputError("threshold is a ratio of cases to controls, and this trait is quantitative.")
    score = ACCURACY if not outcome.is_quantitative else POOLED_T if options.t_test == "pooled" else WELCH_T
    if options.threshold != "auto":
        ratio = Fraction(options.threshold).limit_denominator(10**6).as_integer_ratio()
    elif outcome.is_one_split and outcome.values is not None and score == ACCURACY:
        ratio = (1, 1)  # a fold's residuals balance in its training samples, and not in all samples
    else:
        ratio = (0, 0)
    least_group = min(LEAST_GROUP, max(2, len(outcome.fold) // 10))
    return Rule(score, LABELS.index(options.tie), LABELS.index(options.empty_rule), *ratio, least_group)


def seated_addends(outcome: Outcome, seating: np.ndarray) -> np.ndarray:
    addends = outcome.addends[seating]
    addends[seating == EMPTY_SEAT] = 0
    return addends


def segment_starts(sizes: np.ndarray, step: int) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(-(-sizes // (WORD * step)) * step)]).astype(np.int32)


@kernel
def seat(segment: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The sample in each seat. Within a segment the samples keep their order."""
    seating = np.full(starts[-1] * WORD, EMPTY_SEAT, np.int32)
    taken = np.zeros(len(starts), np.int64)
    for sample, own in enumerate(segment):
        seating[starts[own] * WORD + taken[own]] = sample
        taken[own] += 1
    return seating
