"""Choosing the power, by the number of samples and by how scale-free each candidate makes the network."""

import numpy as np
import pandas as pd

from gpubio.coexpression.data import CANDIDATE_POWERS
from gpubio.runtime.notes import warning

BINS = 10
GOOD_FIT = 0.85
FIT_COLUMNS = ("power", "r2", "slope", "truncated_r2", "mean_k", "median_k", "max_k")


def fit_table(connectivities: np.ndarray) -> pd.DataFrame:
    """Tabulate the scale-free fit of each power, from connectivities of genes x CANDIDATE_POWERS."""
    by_power = zip(CANDIDATE_POWERS, np.ascontiguousarray(connectivities.T), strict=True)
    rows = [(power, *scale_free_fit(k), k.mean(), np.median(k), k.max()) for power, k in by_power]
    return pd.DataFrame(rows, columns=FIT_COLUMNS)


def scale_free_fit(k: np.ndarray) -> tuple[float, float, float]:
    """Regress log(share of genes) on log(k) over bins of the connectivity k.

    Returns R squared, the slope, and the adjusted R squared of the truncated model, which has k as a second term.
    """
    if not k.max() > k.min():
        return np.nan, np.nan, np.nan
    edges = np.linspace(k.min(), k.max(), BINS + 1)
    bins = np.searchsorted(edges[1:-1], k, side="left")
    counts = np.bincount(bins, minlength=BINS)
    means = np.bincount(bins, k, BINS) / np.maximum(counts, 1)
    means = np.where(means > 0, means, (edges[:-1] + edges[1:]) / 2)
    x = np.log10(means)
    y = np.log10(counts / len(k) + 1e-9)
    if np.ptp(y) == 0:
        return np.nan, np.nan, np.nan

    def regress(*terms: np.ndarray) -> tuple[float, float]:
        design = np.column_stack([term - term.mean() for term in terms])
        coefficients = np.linalg.lstsq(design, y - y.mean())[0]
        return 1 - np.var(y - design @ coefficients) / np.var(y), coefficients[0]

    r2, slope = regress(x)
    truncated_r2, _ = regress(x, means / means.max())
    return r2, slope, 1 - (1 - truncated_r2) * (BINS - 1) / (BINS - 3)


def pick_power(fit: pd.DataFrame, network_type: str, samples: int) -> tuple[float, list[str]]:
    """Take the lowest power that fits if it is near the advised one, and otherwise the advised one. Add notes on it.

    A power further off loses modules: a high one leaves them too few links, and a low one fills them with other genes.
    benchmarks/coexpression_power.py measures that.
    """
    advised = advised_power(network_type, samples)
    fitting = lowest_fitting_power(fit)
    if fitting is None:
        note = (
            f"No power reaches a scale-free fit of {GOOD_FIT}, so {advised:g} was used, the usual choice for {samples} "
            "samples. Look in the sample tree for outliers or batches, which are the common cause."
        )
        return advised, [warning(note)]
    if fitting == advised:
        return advised, []
    if fit.loc[fit["power"] == fitting, "slope"].item() > 0:
        objection = "but its slope is positive, which is not scale-free"
    elif abs(fitting - advised) > _scale_of(network_type):
        objection = f"but powers so {'high' if fitting > advised else 'low'} recover modules less well"
    else:
        return fitting, []
    note = (
        f"Power {advised:g} was used, the usual choice for {samples} samples. WGCNA's pickSoftThreshold would take "
        f"{fitting:g}, the lowest with a fit above {GOOD_FIT}, {objection}. To follow it, set power={fitting:g}."
    )
    return advised, [note]


def lowest_fitting_power(fit: pd.DataFrame) -> float | None:
    """Return the power that WGCNA's pickSoftThreshold would take, or None if no power fits."""
    good = fit.loc[fit["r2"] > GOOD_FIT, "power"]
    return float(good.iloc[0]) if len(good) else None


def advised_power(network_type: str, samples: int) -> float:
    """Return the power that WGCNA's authors advise for this many samples."""
    unsigned = 9 if samples < 20 else 8 if samples <= 30 else 7 if samples <= 40 else 6
    return float(unsigned * _scale_of(network_type))


def _scale_of(network_type: str) -> int:
    """A signed network raises (1 + r) / 2 to the power, and needs about twice the power for the same effect."""
    return 2 if network_type == "signed" else 1
