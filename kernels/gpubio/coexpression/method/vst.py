"""The variance-stabilising transformation of read counts, as DESeq2's vst (Anders and Huber 2010; Love et al. 2014).

Counts are taken to be negative binomial: one of mean mu and dispersion alpha has the variance mu + alpha * mu ** 2.
The dispersion is estimated for each gene, and then fitted as a trend with the mean. That trend gives the curve.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpubio.coexpression.method.statistics import row_medians
from gpubio.runtime.compute.threads import Threads

VALUES_PER_TASK = 2**16
FEWEST_REFERENCE_GENES = 20
TREND_GENES = 1000
LEAST_TREND_MEAN = 5
FEWEST_FOR_LOCAL_TREND = 20
CURVE_POINTS = 2000

LEAST_DISPERSION = 1e-6
"""A gene that reaches this is no more variable than Poisson counts, and says nothing about the trend."""
LEAST_MEAN = 0.5
MOST_STEPS = 40
LONGEST_STEP = 1.5  # in log(alpha)
LAST_STEP = 1e-3
USUAL_RESIDUALS = (1e-4, 15)
MOST_REFITS = 10
LOCAL_SHARE = 0.7

Curve = Callable[[np.ndarray], np.ndarray]
"""A function from normalised counts to stabilised values."""


class SizeFactors(NamedTuple):
    factors: np.ndarray
    """NaN for a sample that has no count to judge by."""
    skips_zeros: bool


def size_factors(threads: Threads, counts: np.ndarray) -> SizeFactors:
    """Return each sample's median ratio to the genes' geometric means, over the genes that are never 0.

    If few genes are never 0, all genes are used without their zeros, as by DESeq2's "poscounts".
    """
    log_ratios = np.empty(counts.shape[::-1])
    has_zero = np.empty(len(counts), bool)

    def compare_with_means(first: int, last: int) -> None:
        part = counts[first:last]
        is_positive = part > 0
        logs = np.log(np.where(is_positive, part, 1))
        logs -= logs.sum(axis=1, keepdims=True) / np.count_nonzero(part >= 0, axis=1, keepdims=True)
        logs[~is_positive] = np.nan
        log_ratios[:, first:last] = logs.T
        has_zero[first:last] = (part == 0).any(axis=1)

    threads.for_ranges(compare_with_means, len(counts), VALUES_PER_TASK // counts.shape[1])
    skips_zeros = np.count_nonzero(~has_zero) < min(FEWEST_REFERENCE_GENES, len(counts) / 2)
    reference = np.flatnonzero(~has_zero | skips_zeros)
    medians = np.empty(counts.shape[1])

    def take_medians(first: int, last: int) -> None:
        medians[first:last] = row_medians(log_ratios[first:last].take(reference, axis=1))

    threads.for_ranges(take_medians, len(medians), 2 * VALUES_PER_TASK // len(reference))
    return SizeFactors(np.exp(medians - np.nanmean(medians) if skips_zeros else medians), bool(skips_zeros))


def fit_curve(threads: Threads, counts: np.ndarray, factors: np.ndarray) -> tuple[Curve, dict[str, Any]]:
    """Return the curve that evens out the variance of these counts, and the dispersion trend behind it."""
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
        alphas[first:last] = gene_dispersions(counts[genes[first:last]], factors)

    threads.for_ranges(estimate, len(genes), VALUES_PER_TASK // 2 // counts.shape[1])
    informative = alphas > 2 * LEAST_DISPERSION
    points = means[genes[informative]], alphas[informative]
    if trend := parametric_trend(*points):
        return _closed_form(*trend), {"fit": "parametric", "asymptotic": trend[0], "extra_poisson": trend[1]}
    if informative.sum() < FEWEST_FOR_LOCAL_TREND:
        return _closed_form(float(alphas.mean()), 0), {"fit": "mean", "asymptotic": float(alphas.mean())}
    return _integrated(*points, factors, means, highest.max()), {"fit": "local"}


def _spanning_the_means(means: np.ndarray) -> np.ndarray:
    """Choose the genes to fit the trend to: a thousand of evenly spaced rank, or all if there are too few."""
    counted_well = np.flatnonzero(means > LEAST_TREND_MEAN)
    if len(counted_well) < TREND_GENES:
        return np.arange(len(means))
    ascending = counted_well[np.argsort(means[counted_well], kind="stable")]
    return ascending[np.rint(np.linspace(1, len(ascending), TREND_GENES)).astype(int) - 1]


def _closed_form(asymptotic: float, extra_poisson: float) -> Curve:
    """Integrate 1 / sd for the variance (1 + extra_poisson) q + asymptotic q ** 2, scaled to approach log2(q)."""
    scale = asymptotic / (1 + extra_poisson)

    def curve(normalised: np.ndarray) -> np.ndarray:
        scaled = normalised * scale
        return np.log2((0.5 + scaled + np.sqrt(scaled * (1 + scaled))) / (2 * scale))

    return curve


def _integrated(
    trend_means: np.ndarray, alphas: np.ndarray, factors: np.ndarray, means: np.ndarray, highest: float
) -> Curve:
    """Integrate 1 / sd numerically for a local trend, scaled to equal log2(q) at two of the highest ``means``."""
    anchors = np.quantile(means, [0.95, 0.999])
    anchors[1] = max(anchors[1], 1.01 * anchors[0])
    # Steps in asinh(sqrt(q)) are fine enough at both ends, and the integrand stays finite at 0.
    grid = np.linspace(0, np.arcsinh(np.sqrt(max(highest, anchors[1]))), CURVE_POINTS)
    middles = np.sinh((grid[1:] + grid[:-1]) / 2) ** 2
    variances = middles * np.nanmean(1 / factors) + local_trend(trend_means, alphas, middles) * middles**2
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


def gene_dispersions(counts: np.ndarray, size_factors: np.ndarray) -> np.ndarray:
    """Return each row's dispersion of highest Cox-Reid adjusted likelihood. Missing counts are skipped."""
    normalised = counts / size_factors
    mean = np.nanmean(normalised, axis=1)
    variance = np.nanvar(normalised, axis=1, ddof=1)
    mu = np.where(np.isnan(counts), np.nan, np.maximum(mean[:, None] * size_factors, LEAST_MEAN))
    highest = max(10, counts.shape[1])
    present = np.count_nonzero(counts == counts, axis=1)
    shot_noise = mean * np.maximum(present / (present - 1), np.nanmean(1 / size_factors))
    by_moments = np.clip((variance - shot_noise) / mean**2, LEAST_DISPERSION, highest)
    best = _maximise(counts, mu, by_moments, highest)
    # DESeq2 stays with the moments where they show no more than Poisson's variance, or gain under a millionth.
    before = _log_likelihood(counts, mu, by_moments[:, None])
    after = _log_likelihood(counts, mu, best[:, None])
    stays = (by_moments == LEAST_DISPERSION) | (after < before + np.abs(before) / 1e6)
    return np.where(stays, by_moments, best)


def parametric_trend(means: np.ndarray, dispersions: np.ndarray) -> tuple[float, float] | None:
    """Fit alpha = a + b / mean by gamma regression without the outliers. Return a and b if both are positive."""
    design = np.column_stack([np.ones(len(means)), 1 / means])
    coefficients = np.array([0.1, 1.0])
    for _ in range(MOST_REFITS + 1):
        residuals = dispersions / (design @ coefficients)
        usual = (residuals > USUAL_RESIDUALS[0]) & (residuals < USUAL_RESIDUALS[1])
        if usual.sum() <= len(coefficients):
            return None
        before = coefficients
        coefficients = _gamma_regression(design[usual], dispersions[usual], coefficients)
        if not (coefficients > 0).all():
            return None
        if (np.log(coefficients / before) ** 2).sum() < 1e-6:
            return float(coefficients[0]), float(coefficients[1])
    return None


def local_trend(means: np.ndarray, dispersions: np.ndarray, at: np.ndarray) -> np.ndarray:
    """Estimate the dispersion ``at`` other means, by a local quadratic fit of logs, weighted by the mean.

    Beyond the genes' means the trend stays level.
    """
    x = np.log(means)
    y = np.log(dispersions)
    knots = np.linspace(x.min(), x.max(), 50)
    fitted = []
    for knot in knots:
        distance = np.abs(x - knot)
        reach = max(np.quantile(distance, LOCAL_SHARE), distance.min() + 1e-6)
        root_weight = np.sqrt(means * np.maximum(0, 1 - (distance / reach) ** 3) ** 3)
        design = np.vander(x - knot, 3, increasing=True) * root_weight[:, None]
        fitted.append(np.linalg.lstsq(design, y * root_weight)[0][0])
    return np.exp(np.interp(np.log(at), knots, np.clip(fitted, y.min(), y.max())))


def _maximise(counts: np.ndarray, mu: np.ndarray, start: np.ndarray, highest: float) -> np.ndarray:
    """Maximise the likelihood of all genes at once, by the secant method on its slope in log(alpha)."""
    x = np.log(start)
    active = np.arange(len(start))
    slope = _slope(counts, mu, start[:, None])
    excess = start[:, None] * mu
    curvature = -np.nansum((excess / (1 + excess)) ** 2, axis=1) / 2  # as for normal values
    for _ in range(MOST_STEPS):
        step = np.divide(slope, -curvature, out=np.sign(slope), where=curvature < 0)
        before = x[active]
        x[active] = np.clip(before + np.clip(step, -LONGEST_STEP, LONGEST_STEP), *np.log([LEAST_DISPERSION, highest]))
        moved = x[active] - before
        goes_on = np.abs(moved) > LAST_STEP
        if not goes_on.any():
            break
        active = active[goes_on]
        slope_before = slope[goes_on]
        slope = _slope(counts[active], mu[active], np.exp(x[active, None]))
        curvature = (slope - slope_before) / moved[goes_on]
    return np.exp(x)


def _log_likelihood(counts: np.ndarray, mu: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Return each row's adjusted log-likelihood, without the terms that do not depend on ``alpha``."""
    from scipy.special import gammaln

    size = 1 / alpha
    terms = gammaln(counts + size) - gammaln(size) - counts * np.log(mu + size) - size * np.log1p(alpha * mu)
    cox_reid = -np.log(np.nansum(mu / (1 + alpha * mu), axis=1)) / 2
    return np.nansum(terms, axis=1) + cox_reid


def _slope(counts: np.ndarray, mu: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Return the derivative of ``_log_likelihood`` with respect to log(alpha)."""
    from scipy.special import digamma

    size = 1 / alpha
    weight = mu / (1 + alpha * mu)
    terms = size * (digamma(size) - digamma(counts + size) + np.log1p(alpha * mu)) + (counts - mu) / (1 + alpha * mu)
    cox_reid = np.nansum(alpha * weight**2, axis=1) / np.nansum(weight, axis=1) / 2
    return np.nansum(terms, axis=1) + cox_reid


def _gamma_regression(design: np.ndarray, y: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """Fit a gamma model with the identity link, by iteratively reweighted least squares."""
    for _ in range(MOST_STEPS):
        before = coefficients
        fitted = design @ coefficients
        coefficients = np.linalg.lstsq(design / fitted[:, None], y / fitted)[0]
        while (design @ coefficients <= 0).any():
            coefficients = (coefficients + before) / 2
        if np.allclose(coefficients, before, rtol=1e-7, atol=0):
            break
    return coefficients
