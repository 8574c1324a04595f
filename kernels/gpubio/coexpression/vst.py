"""From read counts to values of even variance, as DESeq2's vst (Anders and Huber 2010; Love et al. 2014)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpubio.coexpression import dispersions
from gpubio.coexpression.statistics import row_medians
from gpubio.runtime.compute.threads import Threads

VALUES_PER_TASK = 2**16
FEWEST_REFERENCE_GENES = 20
TREND_GENES = 1000
LEAST_TREND_MEAN = 5
FEWEST_FOR_LOCAL_TREND = 20
CURVE_POINTS = 2000

Curve = Callable[[np.ndarray], np.ndarray]
"""From normalised counts to stabilised values."""


class SizeFactors(NamedTuple):
    factors: np.ndarray
    """NaN for a sample that has no count to judge by."""
    skips_zeros: bool


def size_factors(threads: Threads, counts: np.ndarray) -> SizeFactors:
    """Each sample's median ratio to the genes' geometric means, over the genes that are never 0.

    Where few genes are never 0, all are used without their zeros, as by DESeq2's "poscounts".
    """
    log_ratios = np.empty(counts.shape[::-1])
    has_zero = np.empty(len(counts), bool)

    def compare_with_means(first: int, last: int) -> None:
        part = counts[first:last]
        is_positive = part > 0
        logs = np.log(np.where(is_positive, part, 1))
        logs -= logs.sum(axis=1, keepdims=True) / np.count_nonzero(part >= 0, axis=1, keepdims=True)
        logs[~is_positive] = np.nan
        log_ratios[:, first:last], has_zero[first:last] = logs.T, (part == 0).any(axis=1)

    threads.for_ranges(compare_with_means, len(counts), VALUES_PER_TASK // counts.shape[1])
    skips_zeros = np.count_nonzero(~has_zero) < min(FEWEST_REFERENCE_GENES, len(counts) / 2)
    reference = np.flatnonzero(~has_zero | skips_zeros)
    medians = np.empty(counts.shape[1])

    def take_medians(first: int, last: int) -> None:
        medians[first:last] = row_medians(log_ratios[first:last].take(reference, axis=1))

    threads.for_ranges(take_medians, len(medians), 2 * VALUES_PER_TASK // len(reference))
    return SizeFactors(np.exp(medians - np.nanmean(medians) if skips_zeros else medians), bool(skips_zeros))


def fit_curve(threads: Threads, counts: np.ndarray, factors: np.ndarray) -> tuple[Curve, dict[str, Any]]:
    """The transformation that evens out the variance of these counts, and the dispersion trend behind it."""
    means, highest = np.empty((2, len(counts)))

    def summarise(first: int, last: int) -> None:
        normalised = counts[first:last] / factors
        present = normalised == normalised
        means[first:last] = normalised.sum(axis=1, where=present) / np.count_nonzero(present, axis=1)
        highest[first:last] = np.fmax.reduce(normalised, axis=1)

    threads.for_ranges(summarise, len(counts), VALUES_PER_TASK // counts.shape[1])
    genes = _spanning_the_means(means)
    alphas = np.empty(len(genes))

    def estimate(first: int, last: int) -> None:
        alphas[first:last] = dispersions.gene_dispersions(counts[genes[first:last]], factors)

    threads.for_ranges(estimate, len(genes), VALUES_PER_TASK // 2 // counts.shape[1])
    informative = alphas > 2 * dispersions.LEAST_DISPERSION
    points = means[genes[informative]], alphas[informative]
    if trend := dispersions.parametric_trend(*points):
        return _closed_form(*trend), {"fit": "parametric", "asymptotic": trend[0], "extra_poisson": trend[1]}
    if informative.sum() < FEWEST_FOR_LOCAL_TREND:
        return _closed_form(float(alphas.mean()), 0), {"fit": "mean", "asymptotic": float(alphas.mean())}
    return _integrated(*points, factors, means, highest.max()), {"fit": "local"}


def _spanning_the_means(means: np.ndarray) -> np.ndarray:
    """The genes to fit the trend to: a thousand of evenly spaced rank, or all if there are too few for that."""
    counted_well = np.flatnonzero(means > LEAST_TREND_MEAN)
    if len(counted_well) < TREND_GENES:
        return np.arange(len(means))
    ascending = counted_well[np.argsort(means[counted_well], kind="stable")]
    return ascending[np.rint(np.linspace(1, len(ascending), TREND_GENES)).astype(int) - 1]


def _closed_form(asymptotic: float, extra_poisson: float) -> Curve:
    """The integral of 1 / sd for the variance (1 + extra_poisson) q + asymptotic q ** 2, scaled to approach log2(q)."""
    scale = asymptotic / (1 + extra_poisson)

    def curve(normalised: np.ndarray) -> np.ndarray:
        scaled = normalised * scale
        return np.log2((0.5 + scaled + np.sqrt(scaled * (1 + scaled))) / (2 * scale))

    return curve


def _integrated(
    trend_means: np.ndarray, alphas: np.ndarray, factors: np.ndarray, means: np.ndarray, highest: float
) -> Curve:
    """The same integral for a local trend, scaled to equal log2(q) at two of the highest ``means``."""
    anchors = np.quantile(means, [0.95, 0.999])
    anchors[1] = max(anchors[1], 1.01 * anchors[0])
    # Steps in asinh(sqrt(q)) are fine enough at both ends, and the integrand stays finite at 0.
    grid = np.linspace(0, np.arcsinh(np.sqrt(max(highest, anchors[1]))), CURVE_POINTS)
    middles = np.sinh((grid[1:] + grid[:-1]) / 2) ** 2
    variances = middles * np.nanmean(1 / factors) + dispersions.local_trend(trend_means, alphas, middles) * middles**2
    integral = np.append(0, np.cumsum(np.diff(np.sinh(grid) ** 2) / np.sqrt(variances)))
    at_anchors = np.interp(np.arcsinh(np.sqrt(anchors)), grid, integral)
    logs = np.log2(anchors)
    values = logs[0] + (integral - at_anchors[0]) * np.diff(logs) / np.diff(at_anchors)
    rises = np.append(np.diff(values), 0)

    def curve(normalised: np.ndarray) -> np.ndarray:
        place = np.arcsinh(np.sqrt(normalised)) / grid[1]  # np.interp would search for it, ten times slower
        below = np.fmin(place, CURVE_POINTS - 1).astype(np.intp)
        return values[below] + rises[below] * (place - below)

    return curve
