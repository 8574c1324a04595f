"""Telling counts, other linear values and log-scale values apart, from a small part of the table."""

import numpy as np

COUNTS = "counts"
LINEAR = "linear"
LOG_SCALE = "log scale"

GLIMPSED_GENES = 1000
GLIMPSED_SAMPLES = 32
TOTALLED_SAMPLES = 12
HIGHEST_LOG_OF_COUNTS = 25
HIGHEST_PERCENTAGE = 100
HIGHEST_TOTAL_OF_FPKM = 3e6  # TPM add up to a million, and FPKM to that over the mean length in kb


def kind_of(values: np.ndarray) -> str:
    """``values``: genes x samples."""
    part = values[np.ix_(spread_over(len(values), GLIMPSED_GENES), spread_over(values.shape[1], GLIMPSED_SAMPLES))]
    positive = part[part > 0]
    if not len(positive) or (part < 0).any():
        return LOG_SCALE
    are_whole = (positive == np.rint(positive)).all()
    if _is_linear(positive):
        return COUNTS if are_whole or _are_estimated_counts(values, part) else LINEAR
    # Shallow counts vary at least as much as Poisson's, unlike rounded logs, scores and genotypes.
    is_shallow = are_whole and positive.max() > 10 and np.median(_variance_over_mean(part)) > 0.8
    return COUNTS if is_shallow else LOG_SCALE


def spread_over(count: int, most: int) -> np.ndarray:
    """At most ``most`` evenly spaced positions among ``count``."""
    return np.linspace(0, count - 1, min(count, most)).astype(np.intp)


def _is_linear(positive: np.ndarray) -> bool:
    """Linear values reach higher than logs do, and have a long upper tail or span a wide range."""
    low, high, top = np.quantile(positive, [0.1, 0.9, 0.995])
    return bool((top > HIGHEST_LOG_OF_COUNTS and top > 2 * high) or (top > HIGHEST_PERCENTAGE and top > 3 * low))


def _are_estimated_counts(values: np.ndarray, part: np.ndarray) -> bool:
    """As from salmon, kallisto or RSEM, which share out ambiguous reads; or else TPM, CPM, FPKM or intensities."""
    totals = np.nansum(values[:, spread_over(values.shape[1], TOTALLED_SAMPLES)], axis=0)
    low, typical, high = np.quantile(totals, [0.1, 0.5, 0.9])
    if high < 1.01 * low:  # scaled to a common total
        return False
    positive = part[part > 0]
    if np.mean(positive == np.rint(positive)) > 0.25:  # genes without ambiguous reads
        return True
    if typical > HIGHEST_TOTAL_OF_FPKM and (part == 0).any():
        return True
    has_shot_noise = np.quantile(_variance_over_mean(part), 0.05) > 0.1
    comes_in_reads = np.mean(positive < 0.5) < 0.05
    return bool(high > 1.5 * low and has_shot_noise and comes_in_reads)


def _variance_over_mean(part: np.ndarray) -> np.ndarray:
    seen = part[(part > 0).any(axis=1)]
    return np.nanvar(seen, axis=1) / np.nanmean(seen, axis=1)
