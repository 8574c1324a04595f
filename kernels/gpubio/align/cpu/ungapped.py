"""The best ungapped alignment of a read on one diagonal, compared 64 bases at a time."""

from typing import Any

import numpy as np

from gpubio.align.data.planes import first_bits, i64, lowest_bit, set_bits, window
from gpubio.align.data.reads import Reads
from gpubio.align.data.scoring import OUTSIDE_COST, UNKNOWN_COST, Costs, clip_cost, clips_on, differing, read_start
from gpubio.runtime.compute.jit import exact_helper, inlined

u64 = np.uint64

BLOCK = 16


@inlined
def score_bound(planes: np.ndarray, reads: Reads, read: int, diagonal: int, strand_code: int, costs: Costs) -> int:
    """Return a score that no alignment on the diagonal exceeds, from the number of mismatches in each block of bases.

    An alignment has all of its inner blocks, and at most the matches of its first and last one.
    """
    length = i64(reads.lengths[read])
    own = read_start(reads, read, strand_code)
    best = 0
    running = 0
    for offset in range(0, length, 64):
        reference_bits = window(planes, diagonal + offset)
        read_bits = window(reads.planes, own + offset)
        inside = first_bits(length - offset)
        others = differing(reference_bits, read_bits, strand_code >> 1)
        matches = ~others & inside
        mismatches = others & inside & ~(reference_bits[2] | read_bits[2])
        for block in range(64 // BLOCK):
            mask = u64(2**BLOCK - 1) << u64(BLOCK * block)
            gain = set_bits(matches & mask) * costs.match
            best = max(best, running + gain)
            running = gain + max(0, running - set_bits(mismatches & mask) * costs.mismatch)
    return best


@exact_helper
def align_ungapped(
    planes: np.ndarray, reads: Reads, read: int, diagonal: int, strand_code: int, costs: Costs, hit: Any
) -> None:
    """Fill in ``hit``. Only the few bases that do not match are visited. On a tie, an end is clipped."""
    length = i64(reads.lengths[read])
    own = read_start(reads, read, strand_code)
    left_clip, right_clip = clips_on(strand_code, costs)
    best = -OUTSIDE_COST
    first = 0
    last = 0
    running = 0
    start = 0
    done = 0
    for offset in range(0, length, 64):
        reference_bits = window(planes, diagonal + offset)
        read_bits = window(reads.planes, own + offset)
        unknown = reference_bits[2] | read_bits[2]
        outside = reference_bits[2] & reference_bits[0]
        mismatches = differing(reference_bits, read_bits, strand_code >> 1) & first_bits(length - offset)
        while mismatches:
            bit = lowest_bit(mismatches)
            mismatches &= mismatches - u64(1)
            running += (offset + bit - done) * costs.match
            if running - right_clip > best:
                best = running - right_clip
                first = start
                last = offset + bit
            cost = UNKNOWN_COST if unknown >> u64(bit) & u64(1) else costs.mismatch
            running -= OUTSIDE_COST if outside >> u64(bit) & u64(1) else cost
            done = offset + bit + 1
            if running <= -left_clip:
                running = -left_clip
                start = done
    running += (length - done) * costs.match
    if running > best:
        best = running
        first = start
        last = length
    score = max(0, best + left_clip * (first > 0) + right_clip * (last < length)) if last > first else 0
    hit["start"] = diagonal + first
    hit["read"] = read
    hit["strand_code"] = strand_code
    hit["is_gapped"] = 0
    hit["first"] = first
    hit["last"] = last
    hit["span"] = last - first
    hit["score"] = score
    hit["net_score"] = score - clip_cost(first, left_clip, costs) - clip_cost(length - last, right_clip, costs)
