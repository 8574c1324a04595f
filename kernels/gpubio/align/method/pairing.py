"""How mates lie in relation to each other, and where to look for a mate that has no hit in range."""

from typing import Any, NamedTuple

import numpy as np

from gpubio.align.data.candidates import Candidates
from gpubio.align.data.planes import i64
from gpubio.align.data.scoring import Costs, sequence_at
from gpubio.align.method.insert_size import FARTHEST, InsertSizes
from gpubio.align.method.mapq import suboptimal_hits
from gpubio.runtime.compute.jit import inlined, lean_kernel

MOST_ANCHORS = 24
SLACK = 16  # diagonals beyond the proper range, for clipped ends and gaps
WIDEST_WINDOW = 2**14


class SequenceBounds(NamedTuple):
    starts: np.ndarray
    lengths: np.ndarray


@inlined
def _five_prime(hit: Any) -> int:
    return hit["start"] + (hit["span"] - 1) * (hit["strand_code"] & 1)


@inlined
def relation(first: Any, second: Any) -> tuple[int, int]:
    """Return the orientation and the distance of two hits, as seen along the first mate's strand."""
    offset = (_five_prime(second) - _five_prime(first)) * (-1 if first["strand_code"] & 1 else 1)
    return (first["strand_code"] ^ second["strand_code"]) & 1 ^ (0 if offset > 0 else 3), abs(offset)


@inlined
def _belong_together(first: Any, second: Any, sequences: SequenceBounds) -> bool:
    """Whether two hits are on the same sequence, and on the same bisulfite strand."""
    if first["strand_code"] >> 1 != second["strand_code"] >> 1:
        return False
    return sequence_at(sequences.starts, first["start"]) == sequence_at(sequences.starts, second["start"])


@inlined
def are_proper(first: Any, second: Any, inserts: InsertSizes, sequences: SequenceBounds) -> bool:
    orientation, distance = relation(first, second)
    is_in_range = inserts.low[orientation] <= distance <= inserts.high[orientation]
    return is_in_range and _belong_together(first, second, sequences)


@lean_kernel
def unique_pairs(
    candidates: Candidates, lengths: np.ndarray, costs: Costs, sequences: SequenceBounds, found: np.ndarray
) -> int:
    """Fill in the orientation and distance of each pair whose mates both have a unique place. Returns their number."""
    count = 0
    for read in range(0, len(lengths), 2):
        is_unique = True
        for mate in range(read, read + 2):
            hits = candidates.hits[candidates.starts[mate] : candidates.starts[mate + 1]]
            is_unique = (
                is_unique
                and len(hits) > 0
                and 5 * suboptimal_hits(hits[0], hits, i64(0), lengths[mate], costs)[0] <= 4 * hits[0]["net_score"]
            )
        if not is_unique:
            continue
        first = candidates.hits[candidates.starts[read]]
        second = candidates.hits[candidates.starts[read + 1]]
        if _belong_together(first, second, sequences):
            found[count, 0], found[count, 1] = relation(first, second)
            count += 0 < found[count, 1] <= FARTHEST
    return count


@lean_kernel
def rescue_windows(
    candidates: Candidates,
    lengths: np.ndarray,
    unpaired_penalty: int,
    inserts: InsertSizes,
    sequences: SequenceBounds,
    windows: np.ndarray,
) -> int:
    """List the windows beside each good hit that has no partner. Returns their number, even if they did not all fit."""
    count = 0
    for read in range(len(lengths)):
        first = i64(candidates.starts[read ^ 1])
        length = i64(lengths[read])
        for row in range(first, min(candidates.starts[(read ^ 1) + 1], first + MOST_ANCHORS)):
            if (
                length == 0
                or candidates.hits[row]["net_score"] < candidates.hits[first]["net_score"] - unpaired_penalty
            ):
                break
            if not _has_partner(candidates, row, read, inserts, sequences):
                count = _add_windows(candidates.hits[row], read, length, inserts, sequences, windows, count)
    return count


@inlined
def _has_partner(candidates: Candidates, row: int, read: int, inserts: InsertSizes, sequences: SequenceBounds) -> bool:
    for other in range(candidates.starts[read], candidates.starts[read + 1]):
        first, second = (row, i64(other)) if read & 1 else (i64(other), row)
        if are_proper(candidates.hits[first], candidates.hits[second], inserts, sequences):
            return True
    return False


@inlined
def _add_windows(
    anchor: Any,
    read: int,
    length: int,
    inserts: InsertSizes,
    sequences: SequenceBounds,
    windows: np.ndarray,
    count: int,
) -> int:
    """Add the windows in which ``read`` would make a proper pair with its mate's hit. Returns the new count."""
    sequence = sequence_at(sequences.starts, anchor["start"])
    for orientation in range(4):
        low = inserts.low[orientation]
        high = inserts.high[orientation]
        is_opposite = 0 < orientation < 3
        # Of two mates on one strand, the first sees the second ahead where the second sees it behind.
        is_ahead = (orientation < 2) ^ (read & 1 == 0 and not is_opposite) ^ (anchor["strand_code"] & 1 == 1)
        strand_code = anchor["strand_code"] ^ is_opposite
        start = _five_prime(anchor) - (length - 1) * (strand_code & 1) + (low if is_ahead else -high)
        end = min(start + high - low + 1 + SLACK, sequences.starts[sequence] + sequences.lengths[sequence])
        start = max(start - SLACK, sequences.starts[sequence] - length)
        while high > 0 and start < end:
            if count < len(windows):
                window = windows[count]
                window["diagonal"] = start
                window["read"] = read
                window["strand_code"] = strand_code
                window["width"] = min(WIDEST_WINDOW, end - start)
            start += WIDEST_WINDOW
            count += 1
    return count
