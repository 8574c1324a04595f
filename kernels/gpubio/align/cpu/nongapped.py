"""The best alignment of a read along one diagonal, 64 bases at a time."""

from typing import Any

import numpy as np

from gpubio.align.comparing import clip_cost, differing, read_start
from gpubio.align.planes import first_bits, i64, lowest_bit, window
from gpubio.align.reads import Reads
from gpubio.align.scoring import OUTSIDE_COST, UNKNOWN_COST, Costs
from gpubio.runtime.compute.jit import exact_helper

u64 = np.uint64


@exact_helper
def along(planes: np.ndarray, reads: Reads, read: int, diagonal: int, frame: int, costs: Costs, hit: Any) -> None:
    """Only the few bases that do not match are visited. On a tie, an end is clipped."""
    length, own, clip = i64(reads.lengths[read]), read_start(reads, read, frame), costs.clip_open
    best, first, last, running, start, done = -OUTSIDE_COST, 0, 0, 0, 0, 0
    for offset in range(0, length, 64):
        theirs, ours = window(planes, diagonal + offset), window(reads.planes, own + offset)
        unknown, outside = theirs[2] | ours[2], theirs[2] & theirs[0]
        flaws = differing(theirs, ours, frame >> 1) & first_bits(length - offset)
        while flaws:
            bit = lowest_bit(flaws)
            flaws &= flaws - u64(1)
            running += (offset + bit - done) * costs.match
            if running - clip > best:
                best, first, last = running - clip, start, offset + bit
            cost = UNKNOWN_COST if unknown >> u64(bit) & u64(1) else costs.mismatch
            running, done = running - (OUTSIDE_COST if outside >> u64(bit) & u64(1) else cost), offset + bit + 1
            if running <= -clip:
                running, start = -clip, done
    running += (length - done) * costs.match
    if running > best:
        best, first, last = running, start, length
    score = max(0, best + clip * (first > 0) + clip * (last < length)) if last > first else 0
    hit["start"], hit["read"], hit["frame"], hit["is_gapped"] = diagonal + first, read, frame, 0
    hit["first"], hit["last"], hit["span"], hit["score"] = first, last, last - first, score
    hit["merit"] = score - clip_cost(first, costs) - clip_cost(length - last, costs)
