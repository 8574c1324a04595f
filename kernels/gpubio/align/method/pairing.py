"""Where a read lies in relation to its mate."""

from typing import Any, NamedTuple

import numpy as np

from gpubio.align.data.planes import i64
from gpubio.align.data.scoring import UNPAIRED_COST, Costs, sequence_at
from gpubio.align.method.candidates import Pool
from gpubio.align.method.insert_size import FARTHEST, Inserts
from gpubio.align.method.mapq import rivals_of
from gpubio.runtime.compute.jit import inlined, lean_kernel

MOST_ANCHORS = 24
SLACK = 16  # diagonals beyond the proper range, for clipped ends and gaps
WIDEST_WINDOW = 2**14


class Sequences(NamedTuple):
    starts: np.ndarray
    lengths: np.ndarray


@inlined
def _five_prime(hit: Any) -> int:
    return hit["start"] + (hit["span"] - 1) * (hit["frame"] & 1)


@inlined
def relation(first: Any, second: Any) -> tuple[int, int]:
    """The orientation and the distance, as seen along the first mate's strand."""
    along = (_five_prime(second) - _five_prime(first)) * (-1 if first["frame"] & 1 else 1)
    return (first["frame"] ^ second["frame"]) & 1 ^ (0 if along > 0 else 3), abs(along)


@inlined
def _belong_together(first: Any, second: Any, sequences: Sequences) -> bool:
    if first["frame"] >> 1 != second["frame"] >> 1:
        return False
    return sequence_at(sequences.starts, first["start"]) == sequence_at(sequences.starts, second["start"])


@inlined
def are_proper(first: Any, second: Any, inserts: Inserts, sequences: Sequences) -> bool:
    orientation, distance = relation(first, second)
    return inserts.low[orientation] <= distance <= inserts.high[orientation] and _belong_together(
        first, second, sequences
    )


@lean_kernel
def clear_pairs(pool: Pool, lengths: np.ndarray, costs: Costs, sequences: Sequences, found: np.ndarray) -> int:
    """Fills in the relations of those pairs that may set the insert size."""
    count = 0
    for read in range(0, len(lengths), 2):
        is_clear = True
        for mate in range(read, read + 2):
            hits = pool.hits[pool.starts[mate] : pool.starts[mate + 1]]
            is_clear = (
                is_clear
                and len(hits) > 0
                and 5 * rivals_of(hits, i64(0), lengths[mate], costs)[0] <= 4 * hits[0]["merit"]
            )
        if is_clear and _belong_together(pool.hits[pool.starts[read]], pool.hits[pool.starts[read + 1]], sequences):
            found[count, 0], found[count, 1] = relation(pool.hits[pool.starts[read]], pool.hits[pool.starts[read + 1]])
            count += 0 < found[count, 1] <= FARTHEST
    return count


@lean_kernel
def rescue_windows(
    pool: Pool, lengths: np.ndarray, costs: Costs, inserts: Inserts, sequences: Sequences, windows: np.ndarray
) -> int:
    """Returns how many there are, even if they did not all fit."""
    count = 0
    for read in range(len(lengths)):
        first = i64(pool.starts[read ^ 1])
        length = i64(lengths[read])
        for row in range(first, min(pool.starts[(read ^ 1) + 1], first + MOST_ANCHORS)):
            if length == 0 or pool.hits[row]["merit"] < pool.hits[first]["merit"] - UNPAIRED_COST * costs.match:
                break
            if not _has_partner(pool, row, read, inserts, sequences):
                count = _add_windows(pool.hits[row], read, length, inserts, sequences, windows, count)
    return count


@inlined
def _has_partner(pool: Pool, row: int, read: int, inserts: Inserts, sequences: Sequences) -> bool:
    for other in range(pool.starts[read], pool.starts[read + 1]):
        first, second = (row, i64(other)) if read & 1 else (i64(other), row)
        if are_proper(pool.hits[first], pool.hits[second], inserts, sequences):
            return True
    return False


@inlined
def _add_windows(
    anchor: Any, read: int, length: int, inserts: Inserts, sequences: Sequences, windows: np.ndarray, count: int
) -> int:
    sequence = sequence_at(sequences.starts, anchor["start"])
    for orientation in range(4):
        low = inserts.low[orientation]
        high = inserts.high[orientation]
        is_opposite = 0 < orientation < 3
        # Of two mates on one strand, the first sees the second ahead where the second sees it behind.
        is_ahead = (orientation < 2) ^ (read & 1 == 0 and not is_opposite) ^ (anchor["frame"] & 1 == 1)
        frame = anchor["frame"] ^ is_opposite
        start = _five_prime(anchor) - (length - 1) * (frame & 1) + (low if is_ahead else -high)
        end = min(start + high - low + 1 + SLACK, sequences.starts[sequence] + sequences.lengths[sequence])
        start = max(start - SLACK, sequences.starts[sequence] - length)
        while high > 0 and start < end:
            if count < len(windows):
                window = windows[count]
                window["diagonal"] = start
                window["read"] = read
                window["frame"] = frame
                window["width"] = min(WIDEST_WINDOW, end - start)
            start = start + WIDEST_WINDOW
            count = count + 1
    return count
