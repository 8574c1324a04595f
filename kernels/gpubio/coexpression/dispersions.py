"""The negative binomial dispersion of counts, gene by gene and as a trend with the mean (Love et al. 2014).

A count of mean mu and dispersion alpha has the variance mu + alpha * mu ** 2.
"""

import numpy as np

LEAST_DISPERSION = 1e-6
"""A gene that reaches this is no more variable than Poisson counts, and says nothing about the trend."""
LEAST_MEAN = 0.5
MOST_STEPS = 40
LONGEST_STEP, LAST_STEP = 1.5, 1e-3  # in log(alpha)
USUAL_RESIDUALS = (1e-4, 15)
MOST_REFITS = 10
LOCAL_SHARE = 0.7


def gene_dispersions(counts: np.ndarray, size_factors: np.ndarray) -> np.ndarray:
    """For each row, the dispersion of highest Cox-Reid adjusted likelihood. Missing counts are passed over."""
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
    before, after = (_log_likelihood(counts, mu, alpha[:, None]) for alpha in (by_moments, best))
    stays = (by_moments == LEAST_DISPERSION) | (after < before + np.abs(before) / 1e6)
    return np.where(stays, by_moments, best)


def parametric_trend(means: np.ndarray, dispersions: np.ndarray) -> tuple[float, float] | None:
    """a and b of alpha = a + b / mean, by gamma regression without the outliers. None if either is not positive."""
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
    """The dispersion ``at`` other means, by local quadratic regression of logs in which high counts weigh more.

    Beyond the genes' means it stays level.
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
    """The secant method on the likelihood's slope in log(alpha), for all genes in step."""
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
    """Without the terms that do not depend on ``alpha``."""
    from scipy.special import gammaln

    size = 1 / alpha
    terms = gammaln(counts + size) - gammaln(size) - counts * np.log(mu + size) - size * np.log1p(alpha * mu)
    cox_reid = -np.log(np.nansum(mu / (1 + alpha * mu), axis=1)) / 2
    return np.nansum(terms, axis=1) + cox_reid


def _slope(counts: np.ndarray, mu: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Of ``_log_likelihood`` in log(alpha)."""
    from scipy.special import digamma

    size = 1 / alpha
    weight = mu / (1 + alpha * mu)
    terms = size * (digamma(size) - digamma(counts + size) + np.log1p(alpha * mu)) + (counts - mu) / (1 + alpha * mu)
    cox_reid = np.nansum(alpha * weight**2, axis=1) / np.nansum(weight, axis=1) / 2
    return np.nansum(terms, axis=1) + cox_reid


def _gamma_regression(design: np.ndarray, y: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """With the identity link, by reweighted least squares."""
    for _ in range(MOST_STEPS):
        before = coefficients
        fitted = design @ coefficients
        coefficients = np.linalg.lstsq(design / fitted[:, None], y / fitted)[0]
        while (design @ coefficients <= 0).any():
            coefficients = (coefficients + before) / 2
        if np.allclose(coefficients, before, rtol=1e-7, atol=0):
            break
    return coefficients
