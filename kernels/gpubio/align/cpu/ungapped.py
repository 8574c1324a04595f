"""The best alignment of a read along one diagonal, 64 bases at a time."""

from typing import Any

import numpy as np

from gpubio.align.data.planes import first_bits, i64, lowest_bit, window
from gpubio.align.data.reads import Reads
from gpubio.align.data.scoring import OUTSIDE_COST, UNKNOWN_COST, Costs, clip_cost, differing, read_start
from gpubio.runtime.compute.jit import exact_helper

u64 = np.uint64


@exact_helper
def along(planes: np.ndarray, reads: Reads, read: int, diagonal: int, frame: int, costs: Costs, hit: Any) -> None:
    """Only the few bases that do not match are visited. On a tie, an end is clipped."""
    length = i64(reads.lengths[read])
    own = read_start(reads, read, frame)
    clip = costs.clip_open
    best = -OUTSIDE_COST
    first = 0
    last = 0
    running = 0
    start = 0
    done = 0
    for offset in range(0, length, 64):
        theirs = window(planes, diagonal + offset)
        ours = window(reads.planes, own + offset)
        unknown = theirs[2] | ours[2]
        outside = theirs[2] & theirs[0]
        flaws = differing(theirs, ours, frame >> 1) & first_bits(length - offset)
        while flaws:
            bit = lowest_bit(flaws)
            flaws &= flaws - u64(1)
            running += (offset + bit - done) * costs.match
            if running - clip > best:
                best = running - clip
                first = start
                last = offset + bit
            cost = UNKNOWN_COST if unknown >> u64(bit) & u64(1) else costs.mismatch
            running = running - (OUTSIDE_COST if outside >> u64(bit) & u64(1) else cost)
            done = offset + bit + 1
            if running <= -clip:
                running = -clip
                start = done
    running += (length - done) * costs.match
    if running > best:
        best = running
        first = start
        last = length
    score = max(0, best + clip * (first > 0) + clip * (last < length)) if last > first else 0
    hit["start"] = diagonal + first
    hit["read"] = read
    hit["frame"] = frame
    hit["is_gapped"] = 0
    hit["first"] = first
    hit["last"] = last
    hit["span"] = last - first
    hit["score"] = score
    hit["merit"] = score - clip_cost(first, costs) - clip_cost(length - last, costs)
