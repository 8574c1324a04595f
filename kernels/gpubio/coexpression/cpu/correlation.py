"""Scoring genes for Pearson, Spearman and bicor, and redoing the pairs that have missing values."""

import numpy as np

from gpubio.coexpression.data import BICOR, PEARSON, SPEARMAN, Profiles
from gpubio.runtime.compute.jit import helper, kernel
from gpubio.runtime.jobs.job import Job

ROWS_PER_TASK = 32
# Below this share of a gene's variance, subtracting its lost samples would cancel too many digits.
LEAST_VARIANCE_LEFT = 0.1


def standardise(job: Job, profiles: Profiles) -> None:
    def work(first: int, last: int) -> None:
        samples, ascending = _scratch(profiles)[:2]
        _standardise(profiles, samples, ascending, first, last)

    job.threads.for_ranges(work, len(profiles.values), 256)


def correct_for_missing(job: Job, r: np.ndarray, x: Profiles, y: Profiles, lower_only: bool) -> None:
    rows_per_task = ROWS_PER_TASK if lower_only else 8 * ROWS_PER_TASK
    job.threads.for_ranges(
        lambda first, last: _correct(r, x, y, lower_only, _scratch(x), first, last),
        len(r),
        rows_per_task,
        measure=lower_only,
    )


def _scratch(genes: Profiles) -> tuple[np.ndarray, ...]:
    samples = genes.values.shape[1]
    return np.empty(samples, np.int32), *np.empty((3, samples))


@kernel
def _standardise(genes: Profiles, samples: np.ndarray, ascending: np.ndarray, first: int, last: int) -> None:
    for gene in range(first, last):
        _score(genes, gene, genes.present[gene], ascending, samples, genes.unit[gene])


@kernel
def _correct(
    r: np.ndarray, x: Profiles, y: Profiles, lower_only: bool, scratch: tuple[np.ndarray, ...], first: int, last: int
) -> None:
    n = x.values.shape[1]
    samples, ascending, scores_x, scores_y = scratch
    block_has_missing = x.missing_starts[last] > x.missing_starts[first]
    for j in range(last - 1 if lower_only else len(y.values)):
        missing_y = y.missing_starts[j + 1] - y.missing_starts[j]
        if missing_y == 0 and not block_has_missing:
            continue
        for i in range(max(first, j + 1) if lower_only else first, last):
            # In a pair, each gene loses the samples that it has and its partner lacks.
            lost_x = 0
            sum_x = 0.0
            squares_x = 0.0
            for entry in range(y.missing_starts[j], y.missing_starts[j + 1]):
                sample = y.missing_samples[entry]
                score = x.unit[i, sample]
                lost_x += x.present[i, sample]
                sum_x += score
                squares_x += score * score
            lost_y = x.missing_starts[i + 1] - x.missing_starts[i] - (missing_y - lost_x)
            sum_y = 0.0
            squares_y = 0.0
            if lost_x == 0 and lost_y == 0:
                continue
            if x.method == PEARSON:
                for entry in range(x.missing_starts[i], x.missing_starts[i + 1]):
                    score = y.unit[j, x.missing_samples[entry]]
                    sum_y += score
                    squares_y += score * score
                per_sample = 1 / (n - missing_y - lost_y)
                left_x = 1 - squares_x - sum_x * sum_x * per_sample
                left_y = 1 - squares_y - sum_y * sum_y * per_sample
                if left_x > LEAST_VARIANCE_LEFT and left_y > LEAST_VARIANCE_LEFT:
                    r[i, j] = (r[i, j] - sum_x * sum_y * per_sample) / np.sqrt(left_x * left_y)
                    continue
            if lost_x:
                _score(x, i, y.present[j], ascending, samples, scores_x)
            if lost_y:
                _score(y, j, x.present[i], ascending, samples, scores_y)
            r[i, j] = _dot(scores_x if lost_x else x.unit[i], scores_y if lost_y else y.unit[j])


@helper
def _score(
    genes: Profiles, gene: int, partner: np.ndarray, ascending: np.ndarray, samples: np.ndarray, out: np.ndarray
) -> None:
    """Score a gene on those of its samples that ``partner`` marks, scaled to length 1. A constant gene gets 0."""
    values = genes.values[gene]
    present = genes.present[gene]
    count = 0
    if genes.method != PEARSON:
        order = genes.order[gene]
        own_ascending = genes.ascending[gene]
        for position in range(len(values) - (genes.missing_starts[gene + 1] - genes.missing_starts[gene])):
            value = own_ascending[position]
            sample = order[position]
            ascending[np.uint64(count)] = value
            samples[np.uint64(count)] = sample
            count += partner[np.uint32(sample)]
    centre = below = above = 0.0
    if genes.method == SPEARMAN:
        _centred_ranks(ascending[:count], samples, out)
    else:
        if genes.method == BICOR and count:
            centre, below, above = _biweight_scales(ascending[:count], genes.max_p_outliers)
        if below == 0:  # Pearson, and bicor's fallback when the MAD is 0
            total = 0.0
            count = 0
            for s in range(len(values)):
                shared = present[s] & partner[s]
                total += values[s] if shared else 0.0
                count += shared
            centre = total / max(1, count)
        for s in range(len(values)):
            deviation = values[s] - centre
            u = deviation * (below if deviation < 0 else above)
            weight = 1 - u * u
            out[s] = deviation * weight * weight if (weight > 0) & partner[s] else 0.0
    squares = _dot(out, out)
    scale = 1 / np.sqrt(squares) if squares > 1e-26 * centre * centre * count else 0.0
    for s in range(len(out)):
        out[s] *= scale


@helper
def _centred_ranks(ascending: np.ndarray, samples: np.ndarray, out: np.ndarray) -> None:
    for sample in range(len(out)):
        out[sample] = 0.0
    start = 0
    while start < len(ascending):
        end = start + 1
        while end < len(ascending) and ascending[end] == ascending[start]:
            end += 1
        for position in range(start, end):
            out[samples[position]] = (start + end - len(ascending)) / 2
        start = end


@helper
def _biweight_scales(ascending: np.ndarray, max_p_outliers: float) -> tuple[float, float, float]:
    """Return the median, and the factors that turn deviations below and above it into bicor's u (0 if MAD is 0)."""
    count = len(ascending)
    median = (ascending[(count - 1) // 2] + ascending[count // 2]) / 2
    mad = (_kth_deviation(ascending, median, (count + 1) // 2) + _kth_deviation(ascending, median, count // 2 + 1)) / 2
    if mad == 0:
        return median, 0.0, 0.0
    reach_below = max(9 * mad, 2 * (median - _quantile(ascending, max_p_outliers)))
    reach_above = max(9 * mad, 2 * (_quantile(ascending, 1 - max_p_outliers) - median))
    return median, 1 / reach_below, 1 / reach_above


@helper
def _kth_deviation(ascending: np.ndarray, median: float, k: int) -> float:
    """Return the k-th smallest absolute deviation. The k nearest values form a run, whose start is bisected for."""
    low = 0
    high = len(ascending) - k
    while low < high:
        middle = (low + high) // 2
        if median - ascending[middle] > ascending[middle + k] - median:
            low = middle + 1
        else:
            high = middle
    return max(median - ascending[low], ascending[low + k - 1] - median)


@helper
def _quantile(ascending: np.ndarray, share: float) -> float:
    position = share * (len(ascending) - 1)
    low = int(position)
    return ascending[low] + (position - low) * (ascending[min(low + 1, len(ascending) - 1)] - ascending[low])


@helper
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for s in range(len(a)):
        total += a[s] * b[s]
    return total
