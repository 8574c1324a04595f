"""Going through the combinations in order of rank, and listing those whose bound reaches a score to beat.

A combination is a prefix of up to two SNPs, followed by a pair. For each prefix the samples are sorted again, into a
*stratum* for each of the prefix's cells. The pairs that follow it are then counted in one pass over the samples, and
not in one pass for each genotype of the prefix.
"""

import numpy as np

from gpubio.epistasis.cpu.bounds import STRIDE, Scratch, find_bounds, find_margins, passing_lanes
from gpubio.epistasis.data.combinations import Combinations
from gpubio.epistasis.data.layout import WORD, Screened, ScreenSettings, StudyArrays
from gpubio.epistasis.data.packing import MISSING
from gpubio.runtime.compute.jit import exact_helper, kernel
from gpubio.runtime.compute.simd import LANES, aligned_zeros, load, splat, store
from gpubio.runtime.jobs.job import Job

ROW_TILES = 128 // LANES  # so many tiles of rows are counted against a tile of columns while it is in the cache
WORDS_PER_TASK = 2**24


def screen_combinations(
    job: Job,
    study: StudyArrays,
    settings: ScreenSettings,
    planes: np.ndarray,
    combinations: Combinations,
    ranks: range,
    floors: np.ndarray,
    allowances: np.ndarray | None,
    capacity: int,
) -> Screened:
    replicates = len(planes)
    depth = combinations.order - 2
    padded = np.zeros(planes.shape[1] * LANES, np.int32)
    padded[: study.snps] = 0 if allowances is None else allowances
    parts = max(1, min(-(-2 * job.threads.count // replicates), len(ranks) * study.words // WORDS_PER_TASK))
    ends = [ranks.start + len(ranks) * part // parts for part in range(parts + 1)]
    spans = [combinations.span(ends[part], ends[part + 1]) for part in range(parts)]
    found: list[tuple[np.ndarray, int]] = []

    def work(first: int, last: int) -> None:
        scratch = _new_scratch(study, planes.shape[1], settings.levels**depth)
        keys = np.empty(capacity, np.int64)
        for replicate, part in (divmod(task, parts) for task in range(first, last)):
            count = _screen(
                study, settings, planes[replicate], depth, *spans[part], floors[replicate], padded, scratch, keys
            )
            kept = keys[: min(count, capacity // replicates + 1)]
            found.append((np.column_stack([np.full(len(kept), replicate), kept]), count))

    job.threads.for_ranges(work, replicates * parts, WORDS_PER_TASK * parts // (len(ranks) * study.words))
    return Screened(np.concatenate([rows for rows, _ in found]), sum(count for _, count in found))


def _new_scratch(study: StudyArrays, tiles: int, strata: int) -> Scratch:
    segments = strata * 2 * study.folds
    words = study.words + segments
    return Scratch(
        aligned_zeros(tiles if strata > 1 else 0, words, 2, LANES),
        np.zeros(segments + 1, np.int32),
        np.zeros(segments, np.int32),
        np.zeros(study.words * WORD, np.int32),
        np.zeros(words * WORD, np.int32),
        aligned_zeros(ROW_TILES + 1, strata, study.folds, 4, LANES),
        aligned_zeros(study.folds, 9, LANES),
        aligned_zeros(study.folds, 2, LANES),
    )


@kernel
def _screen(
    study: StudyArrays,
    settings: ScreenSettings,
    unsorted: np.ndarray,
    depth: int,
    prefixes: np.ndarray,
    first_key: int,
    last_key: int,
    floors: np.ndarray,
    allowances: np.ndarray,
    scratch: Scratch,
    keys: np.ndarray,
) -> int:
    """Return how many combinations pass, and list as many of them as fit in ``keys``."""
    snps = study.snps
    found = 0
    planes = scratch.planes if depth else unsorted
    for prefix in prefixes:
        base = prefix * snps * snps
        prefix_allowance = 0
        first_row = max(prefix % snps + 1 if depth else 0, (first_key - base) // snps)
        last_row = min(snps - 1, (last_key - base) // snps + 1)
        if first_row >= last_row:
            continue
        for place in range(depth):
            prefix_allowance += allowances[prefix // snps**place % snps]
        _find_strata(study, settings, unsorted, depth, prefix, scratch)
        if depth:
            _sort_into_strata(unsorted, first_row // LANES, scratch)

        for first_tile in range(first_row // LANES, (last_row - 1) // LANES + 1, ROW_TILES):
            block_start = max(first_row, first_tile * LANES)
            block_end = min(last_row, (first_tile + ROW_TILES) * LANES)
            for tile in range(first_tile, (snps - 1) // LANES + 1):
                slot = min(tile - first_tile, ROW_TILES)  # the block's own tiles come first, and keep their margins
                find_margins(settings, planes, tile, slot, scratch)
                for row in range(block_start, min(block_end, (tile + 1) * LANES - 1)):
                    allowance = splat(prefix_allowance + allowances[row]) + load(allowances, tile * LANES)
                    find_bounds(settings, planes, row, row // LANES - first_tile, tile, slot, allowance, scratch)
                    passed = passing_lanes(settings, scratch.bounds, floors)
                    for lane in range(LANES if passed else 0):
                        column = tile * LANES + lane
                        key = base + row * snps + column
                        if passed >> lane & 1 and row < column < snps and first_key <= key <= last_key:
                            keys[min(found, len(keys) - 1)] = key
                            found += 1
    return found


@exact_helper
def _find_strata(
    study: StudyArrays, settings: ScreenSettings, unsorted: np.ndarray, depth: int, prefix: int, scratch: Scratch
) -> None:
    """Find the place of each sample among the strata. A sample that missing="drop" leaves out gets no place."""
    starts = study.segments.starts
    sizes = study.segments.sizes
    segments = 2 * study.folds
    stratum_at = scratch.stratum_at
    counts = scratch.sizes
    for position in range(len(stratum_at)):
        stratum_at[position] = 0
    for place in range(depth):
        snp = prefix // study.snps**place % study.snps
        for word in range(study.words):
            low = unsorted[snp // LANES, word, 0, snp % LANES]
            high = unsorted[snp // LANES, word, 1, snp % LANES]
            strata = stratum_at[word * WORD : (word + 1) * WORD]
            for bit in range(WORD):
                code = min((low >> bit & 1) + 2 * (high >> bit & 1), settings.levels - 1)
                strata[bit] = (
                    -settings.levels
                    if settings.drops_missing and code == MISSING
                    else strata[bit] * settings.levels + code
                )
    for placing in range(2):  # a counting sort: count, then place
        for new_segment in range(len(counts)):
            scratch.starts[new_segment + 1] = scratch.starts[new_segment] + (counts[new_segment] + WORD - 1) // WORD
            counts[new_segment] = 0
        for segment in range(segments):
            for position in range(starts[segment] * WORD, starts[segment] * WORD + sizes[segment]):
                if stratum_at[position] >= 0:
                    new_segment = stratum_at[position] * segments + segment
                    if placing:
                        scratch.source_positions[scratch.starts[new_segment] * WORD + counts[new_segment]] = position
                    counts[new_segment] += 1


@exact_helper
def _sort_into_strata(unsorted: np.ndarray, first_tile: int, scratch: Scratch) -> None:
    one = splat(1)
    for tile in range(first_tile, len(unsorted)):
        source = unsorted[tile]
        target = scratch.planes[tile]
        for segment in range(len(scratch.sizes)):
            end = scratch.starts[segment] * WORD + scratch.sizes[segment]
            for word in range(scratch.starts[segment], scratch.starts[segment + 1]):
                low = high = splat(0)
                for position in scratch.source_positions[word * WORD : min(end, (word + 1) * WORD)]:
                    at = (position >> 5) * STRIDE
                    bit = splat(position & 31)
                    low = (low + low) | (load(source, at) >> bit & one)
                    high = (high + high) | (load(source, at + LANES) >> bit & one)
                store(target, word * STRIDE, low)
                store(target, word * STRIDE + LANES, high)
