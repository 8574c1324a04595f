"""Affine-gap alignment in a band, with one alignment in each lane of a vector.

Cell (row, column) pairs the read's base ``row`` with the place diagonal - width / 2 + row + column. Below its score, a
cell carries the row and column where its path began, so that one pass finds both ends.
"""

from typing import NamedTuple

import numpy as np

from gpubio.align.data.alignments import WIDE_BAND
from gpubio.align.data.planes import OUTSIDE, base_at, i64
from gpubio.align.data.reads import Reads
from gpubio.align.data.scoring import OUTSIDE_COST, Costs, base_scores, clip_cost, clips_on, read_start
from gpubio.align.options.limits import LONGEST_READ
from gpubio.runtime.compute.jit import exact_helper, lean_kernel
from gpubio.runtime.compute.simd import LANES, aligned_zeros, load, maximum, splat, store, where_greater

ORIGIN_BITS = 18
COLUMN_BITS = 8
UNIT = 1 << ORIGIN_BITS
NEVER = -(1 << 30)
FIELD_BITS = 5
BIAS = 24
BEST, ROW, COLUMN, LENGTH, LEFT_CLIP, RIGHT_CLIP = range(6)


class Workspace(NamedTuple):
    """One thread's arrays. All but the first have a column for each SIMD lane."""

    profiles_of_bases: np.ndarray
    """For each conversion and base of a read, its scores against A to N, plus BIAS, packed in FIELD_BITS each."""
    profiles: np.ndarray
    shifts: np.ndarray
    """For each place in the band, where its base's field lies in a profile."""
    offsets: np.ndarray
    """For each place in the band, what to add to that field."""
    cells: np.ndarray
    insertions: np.ndarray
    results: np.ndarray

    @classmethod
    def of(cls, costs: Costs) -> "Workspace":
        profiles = (base_scores(costs) + BIAS << FIELD_BITS * np.arange(OUTSIDE)).sum(2).astype(np.int32)
        rows = LONGEST_READ, LONGEST_READ + WIDE_BAND, LONGEST_READ + WIDE_BAND, WIDE_BAND + 1, WIDE_BAND + 1, 6
        return cls._make([profiles, *(aligned_zeros(count, LANES) for count in rows)])


@lean_kernel
def extend(planes: np.ndarray, reads: Reads, hits: np.ndarray, width: int, costs: Costs, work: Workspace) -> None:
    """Replace each hit by the best gapped alignment in a band of ``width`` diagonals around it."""
    for first in range(0, len(hits), LANES):
        group = hits[first : first + LANES]
        rows = 0
        for lane in range(len(group)):
            hit = group[lane]
            read = i64(hit["read"])
            strand_code = i64(hit["strand_code"])
            corner = hit["start"] - hit["first"] - width // 2
            length = reads.lengths[read]
            own = read_start(reads, read, strand_code)
            work.results[LENGTH, lane] = length
            work.results[LEFT_CLIP, lane], work.results[RIGHT_CLIP, lane] = clips_on(strand_code, costs)
            rows = max(rows, length)
            for row in range(length):
                work.profiles[row, lane] = work.profiles_of_bases[strand_code >> 1, base_at(reads.planes, own + row)]
            for at in range(length + width):
                base = base_at(planes, corner + at)
                work.shifts[at, lane] = FIELD_BITS * base
                work.offsets[at, lane] = -UNIT * (OUTSIDE_COST if base == OUTSIDE else BIAS)
        _fill(work, rows, width, costs)
        for lane in range(len(group)):
            hit = group[lane]
            best = work.results[BEST, lane]
            last = work.results[ROW, lane] + 1
            row = (best & UNIT - 1) >> COLUMN_BITS
            column = best & (1 << COLUMN_BITS) - 1
            hit["start"] += row + column - hit["first"] - width // 2
            hit["first"] = row
            hit["last"] = last
            hit["span"] = last - row + work.results[COLUMN, lane] - column
            clipped = clip_cost(row, work.results[LEFT_CLIP, lane], costs)
            clipped += clip_cost(work.results[LENGTH, lane] - last, work.results[RIGHT_CLIP, lane], costs)
            hit["net_score"] = best >> ORIGIN_BITS
            hit["score"] = (best >> ORIGIN_BITS) + clipped
            hit["is_gapped"] = 1


@exact_helper
def _fill(work: Workspace, rows: int, width: int, costs: Costs) -> None:
    """Fill the bands of all lanes, and leave each one's best cell in ``work.results``."""
    never = splat(NEVER)
    zero = splat(0)
    one = splat(1)
    field = splat(2**FIELD_BITS - 1)
    scale = splat(ORIGIN_BITS)
    new_deletion = splat((costs.deletion_open + costs.deletion_extend) * UNIT)
    longer_deletion = splat(costs.deletion_extend * UNIT)
    new_insertion = splat((costs.insertion_open + costs.insertion_extend) * UNIT)
    longer_insertion = splat(costs.insertion_extend * UNIT)
    cells = work.cells
    insertions = work.insertions
    shifts = work.shifts
    offsets = work.offsets
    for column in range(width + 1):
        store(cells, column * LANES, never)
        store(insertions, column * LANES, never)
    best = never
    best_row = zero
    best_column = zero
    for row in range(rows):
        profile = load(work.profiles, row * LANES)
        skipping = load(work.results, LEFT_CLIP * LANES) + splat(row * costs.clip_extend) if row else zero
        fresh = splat(row << COLUMN_BITS) - (skipping << scale)
        deleting = never
        highest = never
        origin = zero
        start = fresh
        for column in range(width):
            at = column * LANES
            place = (row + column) * LANES
            score = ((profile >> load(shifts, place) & field) << scale) + load(offsets, place)
            aligned = maximum(load(cells, at), start) + score
            inserting = load(insertions, at + LANES)
            origin = where_greater(aligned, highest, start, origin)
            highest = maximum(highest, aligned)
            undeleted = maximum(aligned, inserting)
            cell = maximum(undeleted, deleting)
            store(cells, at, cell)
            store(insertions, at, maximum(inserting - longer_insertion, cell - new_insertion))
            deleting = maximum(deleting - longer_deletion, undeleted - new_deletion)
            start += one
        left = load(work.results, LENGTH * LANES) - splat(row + 1)
        cost = (load(work.results, RIGHT_CLIP * LANES) + left * splat(costs.clip_extend)) << scale
        net_score = where_greater(zero, left, never, highest - where_greater(left, zero, cost, zero))
        # On a tie the end is clipped; but not end to end, where that would move an insertion to the right.
        to_beat = (best | splat(UNIT - 1)) - splat(UNIT if costs.clip_extend else 0)
        best_row = where_greater(net_score, to_beat, splat(row), best_row)
        best_column = where_greater(net_score, to_beat, origin - fresh, best_column)
        best = where_greater(net_score, to_beat, net_score, best)
    store(work.results, BEST * LANES, best)
    store(work.results, ROW * LANES, best_row)
    store(work.results, COLUMN * LANES, best_column)
