"""Logistic and linear fits: taking covariates out of a trait, and testing a pair for more than its main effects."""

import math
from typing import NamedTuple

import numpy as np

from gpubio.epistasis.data.genotypes import ABSENT

COLLINEAR = 1e-9
"""A direction of the design that is this much shorter than the longest is rounding error."""
MOST_STEPS = 100
MOST_HALVINGS = 30
SETTLED_DEVIANCE = 1e-10


class InteractionTest(NamedTuple):
    n: int
    statistic: float
    """The likelihood-ratio chi-square, or F for a quantitative trait."""
    df: int
    p: float
    """NaN, as is the statistic, when the data leave nothing to test."""


def residuals(trait: np.ndarray, covariates: np.ndarray, is_quantitative: bool) -> np.ndarray:
    """The trait less its fit on an intercept and the covariates. All but 0 for samples that they predict perfectly."""
    return _fit(trait, _basis(covariates), is_quantitative)[0]


def fold_residuals(trait: np.ndarray, covariates: np.ndarray, is_quantitative: bool, fold: np.ndarray) -> np.ndarray:
    """Folds x samples: as ``residuals``, of a fit that never saw the trait of that fold's samples."""
    basis = _basis(covariates)
    left = np.empty((fold.max() + 1, len(trait)))
    for held_out in range(len(left)):
        is_training = fold != held_out
        if is_quantitative:
            centred = trait - trait[is_training].mean()
            slopes = np.linalg.lstsq(basis[is_training], centred[is_training], rcond=COLLINEAR)[0]
            left[held_out] = centred - basis @ slopes
        else:
            left[held_out] = _fit_logistic(trait, basis, is_training)[0]
    return left


def interaction_test(
    codes: np.ndarray, trait: np.ndarray, covariates: np.ndarray | None, is_quantitative: bool
) -> InteractionTest:
    """Test a term for each pair of genotypes against a term for each genotype, on the samples typed at both SNPs."""
    from scipy.special import chdtrc, fdtrc

    typed = (codes != ABSENT).all(axis=1)
    first, second = codes[typed].astype(np.int64).T
    trait = trait[typed]
    n = len(first)
    if n == 0:
        return InteractionTest(0, math.nan, 0, math.nan)
    adjusted_for = np.empty((n, 0)) if covariates is None else covariates[typed]
    main = _basis(np.column_stack([adjusted_for, _indicators(first), _indicators(second)]))
    full = _basis(np.column_stack([adjusted_for, _indicators(first * ABSENT + second)]))
    df = full.shape[1] - main.shape[1]
    df_left = n - full.shape[1]
    untestable = InteractionTest(n, math.nan, df, math.nan)
    if df == 0 or trait.min() == trait.max():
        return untestable
    main_deviance, full_deviance = (_fit(trait, basis, is_quantitative)[1] for basis in (main, full))
    gain = max(0.0, main_deviance - full_deviance)
    if not is_quantitative:
        return InteractionTest(n, gain, df, float(chdtrc(df, gain)))
    rounding = COLLINEAR**2 * n * float(trait.var())
    if df_left == 0 or main_deviance <= rounding:
        return untestable
    statistic = (gain / df) / (max(full_deviance, rounding) / df_left)
    return InteractionTest(n, statistic, df, float(fdtrc(df, df_left, statistic)))


def _indicators(codes: np.ndarray) -> np.ndarray:
    return codes[:, None] == np.unique(codes)[1:]


def _basis(columns: np.ndarray) -> np.ndarray:
    """Orthonormal columns that span an intercept and these, whatever their units and however collinear."""
    columns = np.asarray(columns, np.float64)
    varying = columns[:, np.ptp(columns, axis=0) > 0]
    centred = varying - varying.mean(axis=0)
    design = np.column_stack([np.ones(len(columns)), centred / np.abs(centred).max(axis=0)])
    directions, lengths, _ = np.linalg.svd(design, full_matrices=False)
    return directions[:, lengths > COLLINEAR * lengths[0]]


def _fit(trait: np.ndarray, basis: np.ndarray, is_quantitative: bool) -> tuple[np.ndarray, float]:
    """The residuals and the deviance, which for a linear fit is their sum of squares."""
    if not is_quantitative:
        return _fit_logistic(trait, basis, np.ones(len(trait), bool))
    centred = trait - trait.mean()
    left = centred - basis @ (centred @ basis)
    return left, float(left @ left)


def _fit_logistic(status: np.ndarray, basis: np.ndarray, is_training: np.ndarray) -> tuple[np.ndarray, float]:
    """Newton's method. It watches the deviance, which settles even when separation sends a coefficient to infinity."""
    signs = 2.0 * status - 1

    def deviance_at(log_odds: np.ndarray) -> float:
        return 2 * float(np.logaddexp(0, -signs * log_odds)[is_training].sum())

    def chance_of_other_status(log_odds: np.ndarray) -> np.ndarray:
        return np.exp(-np.logaddexp(0, signs * log_odds))

    log_odds = np.zeros(len(status))
    deviance = deviance_at(log_odds)
    for _ in range(MOST_STEPS):
        errors = chance_of_other_status(log_odds) * is_training
        curvature = basis.T @ (basis * (errors * (1 - errors))[:, None])
        step = basis @ np.linalg.lstsq(curvature, (signs * errors) @ basis)[0]
        for _ in range(MOST_HALVINGS):
            if (lower := deviance_at(log_odds + step)) <= deviance + SETTLED_DEVIANCE:
                break
            step /= 2
        else:
            break
        log_odds = log_odds + step
        gain = deviance - lower
        deviance = lower
        if gain < SETTLED_DEVIANCE:
            break
    return signs * chance_of_other_status(log_odds), deviance
