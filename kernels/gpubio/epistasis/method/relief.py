"""Ranking SNPs with the Relief family of filters, which notice interacting SNPs without trying their combinations.

A SNP scores well if it differs between similar samples of different status (misses), and agrees between similar samples
of the same status (hits). The similarities and the differences are both matrix products of one-hot genotypes. Every
product and sum on the device is of whole numbers, so neither the device, the tiles nor the order of the rows changes a
score. The neighbours are always chosen on the host, since their thresholds are rounded.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpubio.epistasis.data.genotypes import ABSENT, Genotypes
from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.compute.threads import Threads
from gpubio.runtime.jobs.job import Job

BLOCK_VALUES = 2**24
FEWEST_BLOCK_COLUMNS = 1536
TILE_ROWS = {"cpu": 512, "gpu": 2048}
FEWEST_TILE_ROWS = 128
WHOLE_SHARE = 2.0**40
"""Shares are multiplied by this and rounded, so that they can be summed as integers."""
PAIRS_PER_TASK = 2**18
ROUNDING = 1e-12
"""A distance this close to a threshold counts as lying on it, in whichever order the threshold was summed."""
EXACT_IN_FLOAT32 = 2**24


class Neighbours(NamedTuple):
    """One set of neighbours for each sample, such as its near neighbours among the cases."""

    among: slice
    weights: DeviceArray
    """Whole numbers, samples x the samples of ``among``. Only their ratios within a row matter."""
    signs: DeviceArray
    """For each sample, 1 if its share of these neighbours counts for a SNP, and -1 if it counts against."""
    counts_matches: bool
    """Whether that is the share of neighbours that match the sample. Otherwise it is the share that differ."""


class Similarity(NamedTuple):
    """For each two samples, the numbers of SNPs that match and that are typed in both, as int32.

    The trait plays no part in these, so all folds and all permutations of the trait can share them.
    """

    matching: DeviceArray
    shared: DeviceArray


def compare_samples(job: Job, genotypes: Genotypes) -> Similarity:
    samples = len(genotypes.trait)
    snps = len(genotypes.snps)
    similarity = Similarity._make(job.xp.zeros((samples, samples), np.int32) for _ in range(2))
    _Scorer(job, genotypes, np.arange(samples), similarity, snps).compare_samples(np.arange(snps), 1)
    return similarity


def relief_ranking(
    job: Job,
    genotypes: Genotypes,
    method: str,
    neighbours: int,
    turf_to: int | None,
    samples: np.ndarray | None = None,
    similarity: Similarity | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each SNP's score, and the SNPs from best to worst, as if the study held only ``samples``.

    With ``turf_to``, a SNP keeps the score from its last round, and ranks below all the SNPs that outlasted it.
    ``similarity`` is that of all the samples, if it has been worked out already.
    """
    if similarity is None:
        with job.fraction_held():
            similarity = compare_samples(job, genotypes)
    samples = np.arange(len(genotypes.trait)) if samples is None else samples
    samples = samples[np.argsort(genotypes.trait[samples], kind="stable")]
    places = job.upload(samples)
    own = Similarity._make(counts.take(places, axis=0).take(places, axis=1) for counts in similarity)
    sizes = round_sizes(len(genotypes.snps), turf_to)
    scorer = _Scorer(job, genotypes, samples, own, steps=sizes[0] - sizes[-1] + sum(sizes))
    scores = np.zeros(sizes[0])
    ranking = np.arange(sizes[0])
    for before, size in zip([sizes[0], *sizes], sizes, strict=False):
        scorer.compare_samples(np.sort(ranking[size:before]), -1)
        left = np.sort(ranking[:size])
        scores[left] = scorer.score(left, method, neighbours)
        ranking[:size] = left[np.argsort(-scores[left], kind="stable")]
    return scores, ranking


def relief_cost(genotypes: Genotypes, turf_to: int | None, method: str = "multisurf") -> tuple[float, int]:
    """Return the floating-point operations and the bytes for one ranking. A GPU and its host each need the bytes."""
    samples = len(genotypes.trait)
    snps = len(genotypes.snps)
    sizes = round_sizes(snps, turf_to)
    levels = 3 + sum(_level_count(codes) - 3 for codes in genotypes.wide.values()) / max(1, snps)
    passes = (2 if method.endswith("*") else 1) * (2 if genotypes.is_quantitative else 1)
    products = (levels + 1) * (2 * snps - sizes[-1]) + 2 * levels * passes * sum(sizes)
    choosing = 1000 * len(sizes)  # runs at the speed of memory, and is most of the work when SNPs are few
    block = samples * min(_block_columns(samples), int(levels * snps))
    return samples**2 * (products + choosing), samples**2 * (20 + 4 * passes) + 20 * block


def round_sizes(snps: int, turf_to: int | None) -> list[int]:
    """Return the number of SNPs in each round. Without TuRF there is only one round."""
    sizes = [snps]
    while turf_to is not None and sizes[-1] > turf_to:
        sizes.append(max(turf_to, sizes[-1] - max(1, sizes[-1] // 10)))
    return sizes


def _block_columns(samples: int) -> int:
    return max(FEWEST_BLOCK_COLUMNS, BLOCK_VALUES // samples)


def _level_count(codes: np.ndarray) -> int:
    return int(codes.max(where=codes != ABSENT, initial=0)) + 1


class _Block(NamedTuple):
    places: np.ndarray
    """The places of the block's SNPs among those that were asked for."""
    one_hot: DeviceArray
    """float32, samples x levels x SNPs. A missing call is 0 at every level."""
    typed: DeviceArray
    """float32, samples x SNPs."""


class _Scorer:
    def __init__(self, job: Job, genotypes: Genotypes, order: np.ndarray, similarity: Similarity, steps: int) -> None:
        """``similarity`` is that of the samples in ``order``. For ``score``, the trait must ascend in that order."""
        self._job = job
        self._genotypes = genotypes
        self._steps = steps
        self._steps_done = 0
        self._order = order
        self._samples = samples = len(self._order)
        self._packed_rows = job.upload(self._order // 4)
        self._shifts = job.upload((2 * (self._order % 4)).astype(np.uint8)[:, None])
        self._matching, self._shared = similarity
        self._tile = TILE_ROWS[job.device.kind]
        if job.device.kind == "cpu":
            self._tile = min(self._tile, max(FEWEST_TILE_ROWS, -(-samples // (2 * job.threads.count))))

    def compare_samples(self, snps: np.ndarray, sign: int) -> None:
        """Add these SNPs to the similarities or, with a sign of -1, take them out."""
        for block in self._blocks(snps):
            self._add_products(self._matching, block.one_hot.reshape(self._samples, -1), sign)
            if block.typed.all():
                self._shared += sign * len(block.places)
            else:
                self._add_products(self._shared, block.typed, sign)

    def score(self, snps: np.ndarray, method: str, neighbours: int) -> np.ndarray:
        job = self._job
        genotypes = self._genotypes
        matching = job.download(self._matching)
        shared = job.download(self._shared)
        trait = genotypes.trait[self._order]
        groups = [
            group._replace(weights=job.upload(group.weights), signs=job.upload(group.signs))
            for group in choose_neighbours(
                job.threads, matching, shared, trait, genotypes.is_quantitative, method, neighbours
            )
        ]
        totals = np.zeros(len(snps), np.int64)
        for block in self._blocks(snps):
            totals[block.places] = sum(self._summed_shares(block, group) for group in groups)
        return totals / (WHOLE_SHARE * self._samples)

    def _add_products(self, counts: DeviceArray, values: DeviceArray, sign: int) -> None:
        def add(first: int, last: int) -> None:
            upper = (values[first:last] @ values[first:].T).astype(np.int32)
            upper *= sign
            counts[first:last, first:] += upper
            counts[last:, first:last] += upper[:, last - first :].T

        self._job.for_array_ranges(add, self._samples, self._tile)

    def _summed_shares(self, block: _Block, group: Neighbours) -> np.ndarray:
        """Return for each SNP the sum, over the samples, of the signed share that ``Neighbours`` describes."""
        job = self._job
        xp = self._job.xp
        sums = []
        _, levels, snps = block.one_hot.shape
        theirs = block.one_hot.reshape(self._samples, -1)[group.among].astype(group.weights.dtype, copy=False)

        def add(first: int, last: int) -> None:
            by_level = (group.weights[first:last] @ theirs).reshape(last - first, levels, snps)
            typed = by_level.sum(axis=1)
            by_level *= block.one_hot[first:last]
            matches = by_level.sum(axis=1)
            counted = matches if group.counts_matches else (typed - matches) * block.typed[first:last]
            shares = counted.astype(np.float64)
            shares /= xp.maximum(typed, 1)
            shares *= group.signs[first:last, None] * WHOLE_SHARE
            sums.append(xp.rint(shares).astype(np.int64).sum(axis=0))

        job.for_array_ranges(add, self._samples, self._tile)
        return job.download(sum(sums[1:], sums[0]))

    def _blocks(self, snps: np.ndarray) -> Iterator[_Block]:
        wide = self._genotypes.wide
        is_wide = np.isin(snps, list(wide))
        most_levels = max(map(_level_count, wide.values()), default=1)
        for places, levels in ((np.flatnonzero(~is_wide), 3), (np.flatnonzero(is_wide), most_levels)):
            step = max(1, _block_columns(self._samples) // levels)
            for first in range(0, len(places), step):
                part = places[first : first + step]
                yield _Block(part, *self._expand(snps[part], levels, is_wide[part[0]]))
                self._steps_done += len(part)
                self._job.report(self._steps_done / self._steps)

    def _expand(self, snps: np.ndarray, levels: int, is_wide: bool) -> tuple[DeviceArray, DeviceArray]:
        job = self._job
        genotypes = self._genotypes
        source = job.upload(genotypes.codes(snps)[self._order] if is_wide else genotypes.packed.take(snps, axis=1))
        one_hot = job.xp.empty((self._samples, levels, len(snps)), np.float32)
        typed = job.xp.empty((self._samples, len(snps)), np.float32)

        def expand(first: int, last: int) -> None:
            rows = slice(first, last)
            codes = source[rows] if is_wide else (source[self._packed_rows[rows]] >> self._shifts[rows]) & 3
            for level in range(levels):
                one_hot[rows, level] = codes == level
            typed[rows] = codes < levels

        job.for_array_ranges(expand, self._samples, self._tile)
        return one_hot, typed


def choose_neighbours(
    threads: Threads,
    matching: np.ndarray,
    shared: np.ndarray,
    trait: np.ndarray,
    is_quantitative: bool,
    method: str,
    count: int,
) -> list[Neighbours]:
    """Return the sets of neighbours that this method uses. The samples must be sorted by ``trait``."""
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
    """Return the share of SNPs that differ. NaN keeps a sample from itself, and from any with no SNP in common."""
    with np.errstate(invalid="ignore"):
        distances = (shared[first:last] - matching[first:last]) / shared[first:last]
    np.fill_diagonal(distances[:, first:last], np.nan)
    return distances


def _mean_distance(threads: Threads, matching: np.ndarray, shared: np.ndarray, step: int) -> float:
    """As in scikit-rebate, the mean includes each sample's zero distance from itself."""
    sums = np.empty(len(shared))

    def add(first: int, last: int) -> None:
        sums[first:last] = np.nansum(_distances(matching, shared, first, last), axis=1)

    threads.for_ranges(add, len(shared), step)
    return float(sums.sum() / max(1, np.count_nonzero(shared)))


def _near_and_far(distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return MultiSURF's two thresholds for each sample: its mean distance, less and plus half a deviation."""
    known = ~np.isnan(distances)
    others = np.maximum(1, np.count_nonzero(known, axis=1, keepdims=True))
    means = np.where(known, distances, 0).sum(axis=1, keepdims=True) / others
    deviations = np.sqrt((np.where(known, distances - means, 0) ** 2).sum(axis=1, keepdims=True) / others)
    return means - deviations / 2, means + deviations / 2


def _nearest(distances: np.ndarray, count: int) -> np.ndarray:
    """Return weights for the ``count`` nearest in each row. Samples that tie for the last places share them."""
    if count >= distances.shape[1]:
        return ~np.isnan(distances)
    edge = np.nan_to_num(np.partition(distances, count - 1, axis=1)[:, count - 1, None], nan=np.inf)
    closer = distances < edge
    tied = distances == edge
    places_left = count - np.count_nonzero(closer, axis=1, keepdims=True)
    return closer * np.maximum(1, np.count_nonzero(tied, axis=1, keepdims=True)) + tied * places_left
