"""Dealing the samples into folds, and the trait in the form in which it is scored."""

import functools
import os
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd

from gpubio.epistasis.data.genotypes import Genotypes
from gpubio.epistasis.data.layout import ACCURACY, HIGH, LOW, PADDING, POOLED_T, UNASSIGNED, WELCH_T, Rule
from gpubio.epistasis.method import java_random, regression
from gpubio.epistasis.options import LARGEST_RATIO, MOST_FOLDS, SearchOptions
from gpubio.runtime import checks
from gpubio.runtime.errors import InputError, counted, quoted
from gpubio.runtime.files.names import label
from gpubio.runtime.files.text import stream_lines

LEAST_GROUP = 10  # the smallest cell that MB-MDR tests
LABEL_CODES = {"affected": HIGH, "unaffected": LOW, "unassigned": UNASSIGNED}


@dataclass(frozen=True)
class Outcome:
    """The class, the fold and the scored value of each sample."""

    is_case: np.ndarray
    """For a quantitative trait, all samples count as cases."""
    fold: np.ndarray
    values: np.ndarray | None
    """The centred trait, or its residuals. This is None where cases and controls are simply counted."""
    is_quantitative: bool
    fold_values: np.ndarray | None = None
    """Folds x samples: the residuals from each training fold's own fit, if there are both covariates and folds."""
    has_own_folds: bool = False
    """Whether the user gave each sample's fold."""
    is_one_split: bool = False
    """Whether only fold 0 is ever held out, so that fold 1 is just its training samples."""

    @functools.cached_property
    def folds(self) -> int:
        return int(self.fold.max()) + 1

    @property
    def segment(self) -> np.ndarray:
        return 2 * self.fold + ~self.is_case

    @property
    def addends(self) -> np.ndarray:
        """What each sample adds to its cell, as ``Segments.addends`` describes."""
        if self.values is None:
            return np.column_stack([self.is_case, ~self.is_case]).astype(np.float64)
        if self.is_quantitative:
            return np.column_stack([np.ones(len(self.values)), self.values, self.values**2])
        return np.column_stack([np.maximum(self.values, 0), np.maximum(-self.values, 0)])

    def addends_in(self, sample_order: np.ndarray) -> np.ndarray:
        addends = self.addends[sample_order]
        addends[sample_order == PADDING] = 0
        return addends

    def take(self, samples: np.ndarray) -> "Outcome":
        values = None if self.values is None else self.values[samples]
        fold_values = None if self.fold_values is None else self.fold_values[:, samples]
        return replace(
            self, is_case=self.is_case[samples], fold=self.fold[samples], values=values, fold_values=fold_values
        )

    def holding_out(self, fold: int) -> "Outcome":
        """Return the single split in which this fold is tested and all the others train."""
        values = self.values if self.fold_values is None else self.fold_values[fold]
        split = (self.fold != fold).astype(np.int64)
        return replace(self, fold=split, values=values, fold_values=None, is_one_split=True)


def outcome_of(genotypes: Genotypes, options: SearchOptions, own_folds: np.ndarray | None) -> Outcome:
    """Deal the folds, unless ``own_folds`` gives them, and fit any covariates."""
    trait = genotypes.trait
    is_quantitative = genotypes.is_quantitative
    is_case = genotypes.is_case
    folds = options.folds if own_folds is None else int(own_folds.max()) + 1
    assert isinstance(folds, int)
    most_folds = len(trait) // 2 if is_quantitative else min(is_case.sum(), (~is_case).sum())
    if folds > most_folds:
        raise InputError(f"{folds} folds are too many for {genotypes.describe_samples()}. Use {most_folds} or fewer.")
    if is_quantitative and options.permutations and options.shuffles_snps:
        raise InputError("The explicit test shuffles within cases and controls, and this trait is quantitative.")
    if options.matched:
        check_pairs(genotypes)

    state = java_random.new_state(options.seed)
    if own_folds is not None:
        fold = own_folds
    elif options.matched:
        fold = java_random.deal_folds(state, np.ones(len(trait) // 2, bool), folds).repeat(2)
    else:
        fold = java_random.deal_folds(state, is_case == is_case[0], folds)
    values = scored_values(genotypes)
    fold_values = None
    if genotypes.covariates is not None and folds > 1:
        fold_values = regression.fold_residuals(trait, genotypes.covariates.to_numpy(), is_quantitative, fold)
    return Outcome(is_case, fold, values, is_quantitative, fold_values, has_own_folds=own_folds is not None)


def fold_numbers(given: Any, read: Genotypes, samples: np.ndarray, matched: bool) -> np.ndarray:
    """Number the user's own folds from 0, and return those of ``samples``.

    ``given`` is a file or a sequence in row order, or a Series that holds the ID of every sample.
    """
    if isinstance(given, os.PathLike):
        given = [line for _, line in stream_lines(given)]
    names = [label(name) for name in (given.tolist() if hasattr(given, "tolist") else given)]
    if isinstance(given, pd.Series):
        by_id = dict(zip(map(label, given.index), names, strict=True))
        names = [by_id[sample] for sample in read.samples] if by_id.keys() >= set(read.samples) else names
    if len(names) != len(read.trait) or "" in names:
        named = counted(len(names) - names.count(""), "sample")
        raise InputError(
            f"The list of folds has a fold for {named}. Name a fold for each of the {read.describe_samples()}."
        )
    used = np.array(names)[samples]
    fold = np.unique(used.astype(int) if np.char.isdecimal(used).all() else used, return_inverse=True)[1]
    checks.whole_number("The number of folds", fold.max() + 1, 2, MOST_FOLDS)
    if matched and len(fold) % 2 == 0 and (fold[::2] != fold[1::2]).any():
        raise InputError("The list of folds parts a matched pair. Give both of a pair the same fold.")
    return fold


def scored_values(genotypes: Genotypes) -> np.ndarray | None:
    """Return ``Outcome.values``: the residuals if there are covariates, or else a centred quantitative trait."""
    if genotypes.covariates is None:
        return genotypes.trait - genotypes.trait.mean() if genotypes.is_quantitative else None
    values = regression.residuals(genotypes.trait, genotypes.covariates.to_numpy(), genotypes.is_quantitative)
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


def rule_of(options: SearchOptions, outcome: Outcome) -> Rule:
    """Put the options that label cells and score models into the form that the kernels take."""
    if outcome.is_quantitative and options.threshold != "auto":
        raise InputError("`threshold` is a ratio of cases to controls, and this trait is quantitative.")
    score = ACCURACY if not outcome.is_quantitative else POOLED_T if options.t_test == "pooled" else WELCH_T
    if options.threshold != "auto":
        ratio = Fraction(options.threshold).limit_denominator(LARGEST_RATIO).as_integer_ratio()
    elif outcome.is_one_split and outcome.values is not None and score == ACCURACY:
        ratio = (1, 1)  # a fold's residuals balance in its training samples, and not in all samples
    else:
        ratio = (0, 0)
    empty = options.tie if options.empty == "as-tie" else options.empty
    least_group = min(LEAST_GROUP, max(2, len(outcome.fold) // 10))
    return Rule(score, LABEL_CODES[options.tie], LABEL_CODES[empty], *ratio, least_group)
