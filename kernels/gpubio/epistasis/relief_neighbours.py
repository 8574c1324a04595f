"""Which samples each Relief method compares with which. Always on the host, since thresholds are rounded."""

from typing import NamedTuple

import numpy as np

from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.compute.threads import Threads

PAIRS_PER_TASK = 2**18
ROUNDING = 1e-12
"""A distance this close to a threshold lies on it, whatever order the threshold was summed in."""
EXACT_IN_FLOAT32 = 2**24


class Neighbours(NamedTuple):
    """One set of neighbours for each sample, such as its near ones among the cases."""

    among: slice
    weights: DeviceArray
    """Whole numbers, samples x the samples of ``among``. Only their ratios within a row matter."""
    signs: DeviceArray
    """For each sample, 1 if its share of these neighbours speaks for a SNP, and -1 if against."""
    counts_matches: bool
    """Whether that is the share that match the sample, and not the share that differ."""


def choose_neighbours(
    threads: Threads,
    matching: np.ndarray,
    shared: np.ndarray,
    trait: np.ndarray,
    is_quantitative: bool,
    method: str,
    count: int,
) -> list[Neighbours]:
    """From the counts of SNPs that match, and that are typed in both samples. ``trait`` ascends."""
    samples = len(trait)
    step = PAIRS_PER_TASK // samples
    if is_quantitative:
        sides = [(slice(0, samples), np.full(samples, sign)) for sign in (-1.0, 1.0)]
    else:
        controls = samples - int(trait.sum())
        sides = [(slice(0, controls), 2 * trait - 1), (slice(controls, samples), 1 - 2 * trait)]
    is_exact = method != "relieff" or min(count, samples) * samples <= EXACT_IN_FLOAT32
    dtype = np.float32 if is_exact else np.float64
    # The two ways of scoring far neighbours agree unless a sample has no far hits, or no far misses.
    far_rules = {"surf*": [(-1, False)], "multisurf*": [(1, True)]}.get(method, [])
    groups = [
        Neighbours(among, np.empty((samples, len(trait[among])), dtype), way * signs, counts_matches)
        for way, counts_matches in [(1, False), *far_rules]
        for among, signs in sides
    ]
    overall_mean = _mean_distance(threads, matching, shared, step) if method.startswith("surf") else np.nan
    trait_deviation = trait.std(ddof=1)

    def choose(first: int, last: int) -> None:
        distances = _distances(matching, shared, first, last)
        near, far = _near_and_far(distances) if method.startswith("multisurf") else (overall_mean, overall_mean)
        for place, group in enumerate(groups):
            theirs = distances[:, group.among]
            if is_quantitative:
                is_hit = np.abs(trait[first:last, None] - trait) < trait_deviation
                theirs = np.where(~is_hit if place % 2 else is_hit, theirs, np.nan)
            if method == "relieff":
                group.weights[first:last] = _nearest(theirs, count)
            else:
                group.weights[first:last] = theirs < near - ROUNDING if place < 2 else theirs > far + ROUNDING

    threads.for_ranges(choose, samples, step)
    return [group for group in groups if group.weights.size]


def _distances(matching: np.ndarray, shared: np.ndarray, first: int, last: int) -> np.ndarray:
    """The share of SNPs that differ. NaN, and so never a neighbour, for the sample itself and with no SNP in common."""
    with np.errstate(invalid="ignore"):
        distances = (shared[first:last] - matching[first:last]) / shared[first:last]
    np.fill_diagonal(distances[:, first:last], np.nan)
    return distances


def _mean_distance(threads: Threads, matching: np.ndarray, shared: np.ndarray, step: int) -> float:
    """As in scikit-rebate, each sample's zero distance from itself counts."""
    sums = np.empty(len(shared))

    def add(first: int, last: int) -> None:
        sums[first:last] = np.nansum(_distances(matching, shared, first, last), axis=1)

    threads.for_ranges(add, len(shared), step)
    return float(sums.sum() / max(1, np.count_nonzero(shared)))


def _near_and_far(distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    known = ~np.isnan(distances)
    others = np.maximum(1, np.count_nonzero(known, axis=1, keepdims=True))
    means = np.where(known, distances, 0).sum(axis=1, keepdims=True) / others
    deviations = np.sqrt((np.where(known, distances - means, 0) ** 2).sum(axis=1, keepdims=True) / others)
    return means - deviations / 2, means + deviations / 2


def _nearest(distances: np.ndarray, count: int) -> np.ndarray:
    """Weights for the ``count`` nearest of each row. Those tied for the last places share them equally."""
    if count >= distances.shape[1]:
        return ~np.isnan(distances)
    edge = np.nan_to_num(np.partition(distances, count - 1, axis=1)[:, count - 1, None], nan=np.inf)
    closer = distances < edge
    tied = distances == edge
    places_left = count - np.count_nonzero(closer, axis=1, keepdims=True)
    return closer * np.maximum(1, np.count_nonzero(tied, axis=1, keepdims=True)) + tied * places_left
