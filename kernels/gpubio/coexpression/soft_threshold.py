"""Choosing the power by how scale-free each candidate makes the network."""

import numpy as np
import pandas as pd

from gpubio.coexpression.arrays import CANDIDATE_POWERS
from gpubio.runtime.notes import warning

BINS = 10
GOOD_FIT = 0.85
FIT_COLUMNS = ("power", "r2", "slope", "truncated_r2", "mean_k", "median_k", "max_k")


def fit_table(connectivities: np.ndarray) -> pd.DataFrame:
    """``connectivities``: genes x CANDIDATE_POWERS."""
    by_power = zip(CANDIDATE_POWERS, np.ascontiguousarray(connectivities.T), strict=True)
    rows = [(power, *scale_free_fit(k), k.mean(), np.median(k), k.max()) for power, k in by_power]
    return pd.DataFrame(rows, columns=FIT_COLUMNS)


def scale_free_fit(k: np.ndarray) -> tuple[float, float, float]:
    """R squared and slope of log(share of genes) on log(k), and the adjusted R squared with k as a second term."""
    if not k.max() > k.min():
        return np.nan, np.nan, np.nan
    edges = np.linspace(k.min(), k.max(), BINS + 1)
    bins = np.searchsorted(edges[1:-1], k, side="left")
    counts = np.bincount(bins, minlength=BINS)
    means = np.bincount(bins, k, BINS) / np.maximum(counts, 1)
    means = np.where(means > 0, means, (edges[:-1] + edges[1:]) / 2)
    x, y = np.log10(means), np.log10(counts / len(k) + 1e-9)
    if np.ptp(y) == 0:
        return np.nan, np.nan, np.nan

    def regress(*terms: np.ndarray) -> tuple[float, float]:
        design = np.column_stack([term - term.mean() for term in terms])
        coefficients = np.linalg.lstsq(design, y - y.mean())[0]
        return 1 - np.var(y - design @ coefficients) / np.var(y), coefficients[0]

    r2, slope = regress(x)
    return r2, slope, 1 - (1 - regress(x, means / means.max())[0]) * (BINS - 1) / (BINS - 3)


def pick_power(fit: pd.DataFrame, network_type: str, samples: int) -> tuple[float, list[str]]:
    """The lowest power that fits, or else the one that WGCNA's authors advise for this many samples."""
    good = fit[fit["r2"] > GOOD_FIT]
    if good.empty:
        power = (9 if samples < 20 else 8 if samples <= 30 else 7 if samples <= 40 else 6) * (
            1 + (network_type == "signed")
        )
        note = (
            f"No power reaches a scale-free fit of {GOOD_FIT}, so {power} was used, the usual choice for {samples} "
            "samples. Look in the sample tree for outliers or batches, which are the common cause."
        )
        return float(power), [warning(note)]
    power = good["power"].iloc[0]
    if good["slope"].iloc[0] > 0:
        note = (
            f"Power {power:g} was picked as R would, but its slope is positive, which is not scale-free. Set a power."
        )
        return float(power), [warning(note)]
    return float(power), []
