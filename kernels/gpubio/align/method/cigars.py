"""Tracing the CIGARs of the reported alignments.

Few of them have gaps. Since their ends and scores are already known, a slim band is enough for those.
"""

from typing import Any, NamedTuple

import numpy as np

from gpubio.align.data.alignments import DELETION, INSERTION, MATCH, SOFT_CLIP, WIDE_BAND
from gpubio.align.data.planes import N, base_at, i64
from gpubio.align.data.reads import Reads
from gpubio.align.data.scoring import Costs, base_scores, read_start
from gpubio.align.options.limits import LONGEST_READ
from gpubio.runtime.compute.jit import exact_helper, inlined, lean_kernel

NEVER = -(2**28)
WIDEST = 2 * WIDE_BAND
MOST_OPERATIONS = 2 * LONGEST_READ + WIDE_BAND
# A cell's move is the operation that ends its best path, and whether each kind of gap that ends there is a longer one.
INSERTION_GOES_ON = 4
DELETION_GOES_ON = 8


class Workspace(NamedTuple):
    scores: np.ndarray
    moves: np.ndarray
    cells: np.ndarray
    insertions: np.ndarray
    bases: np.ndarray

    @classmethod
    def of(cls, costs: Costs) -> "Workspace":
        rows = np.empty((2, WIDEST + 2), np.int64)
        moves = np.empty(LONGEST_READ * WIDEST, np.uint8)
        return cls(base_scores(costs), moves, rows[0], rows[1], np.empty(LONGEST_READ + WIDE_BAND, np.uint8))


@lean_kernel
def trace(
    planes: np.ndarray,
    reads: Reads,
    hits: np.ndarray,
    sources: np.ndarray,
    costs: Costs,
    work: Workspace,
    records: np.ndarray,
    cigars: np.ndarray,
) -> int:
    """Write each record's CIGAR. Returns the number of operations, or -1 if they did not fit in ``cigars``."""
    used = 0
    left_out = INSERTION if costs.clip_extend else SOFT_CLIP
    for row in range(len(records)):
        if used + MOST_OPERATIONS > len(cigars):
            return -1
        record = records[row]
        start = used
        if sources[row] >= 0:
            hit = hits[sources[row]]
            # Paths are followed backwards, so the whole CIGAR is written that way and then turned round.
            used = _append(cigars, start, used, left_out, reads.lengths[record["read"]] - hit["last"])
            if hit["is_gapped"]:
                shift, width, score = _fill(planes, reads, hit, costs, work)
                used = _follow(work.moves, hit, shift, width, cigars, start, used)
                record["score"] = score + (hit["net_score"] - hit["score"] if costs.clip_extend else 0)
            else:
                used = _append(cigars, start, used, MATCH, i64(hit["span"]))
            used = _append(cigars, start, used, left_out, i64(hit["first"]))
            for at in range((used - start) // 2):
                cigars[start + at], cigars[used - 1 - at] = cigars[used - 1 - at], cigars[start + at]
        record["cigar"] = start
        record["operations"] = used - start
    return used


@inlined
def _append(cigars: np.ndarray, start: int, used: int, operation: int, length: int) -> int:
    """Add an operation, or lengthen the last one if it is of the same kind. Returns the new number of operations."""
    if length and used > start and cigars[used - 1] & 15 == operation:
        cigars[used - 1] += length << 4
    elif length:
        cigars[used] = length << 4 | operation
        used += 1
    return used


@exact_helper
def _fill(planes: np.ndarray, reads: Reads, hit: Any, costs: Costs, work: Workspace) -> tuple[int, int, int]:
    """Fill the band from the hit's first pair of bases to its last. Returns the band's shift and width, and the score.

    Cell (row, column) pairs the read's base ``row`` with the reference's base ``row + column - shift``.
    """
    length = hit["last"] - hit["first"]
    span = i64(hit["span"])
    new_deletion = costs.deletion_open + costs.deletion_extend
    new_insertion = costs.insertion_open + costs.insertion_extend
    surplus = span - length
    own = read_start(reads, i64(hit["read"]), i64(hit["strand_code"])) + hit["first"]
    # To stray a diagonal further, a path loses a match and lengthens two gaps.
    gaps = (
        costs.deletion_open
        + costs.insertion_open
        + max(surplus * costs.deletion_extend, -surplus * costs.insertion_extend)
    )
    spare = min(length, span) * costs.match - gaps - hit["score"]
    straying = costs.match + costs.deletion_extend + costs.insertion_extend
    slack = min(max(0, spare // straying), (WIDEST - 1 - abs(surplus)) // 2)
    shift = slack + max(0, -surplus)
    width = 2 * slack + abs(surplus) + 1
    cells = work.cells
    insertions = work.insertions
    scores = work.scores[hit["strand_code"] >> 1]
    for at in range(span):
        work.bases[at] = min(N, base_at(planes, hit["start"] + at))
    for column in range(width + 1):
        cells[column] = insertions[column] = NEVER
    cells[shift] = 0
    last = NEVER
    for row in range(length):
        base = base_at(reads.planes, own + row)
        deleting = NEVER
        before = NEVER
        for column in range(max(0, shift - row), min(width, span + shift - row)):
            aligned = cells[column] + scores[base, work.bases[row + column - shift]]
            above = cells[column + 1] if row else NEVER
            move = INSERTION_GOES_ON * (insertions[column + 1] - costs.insertion_extend > above - new_insertion)
            move |= DELETION_GOES_ON * (deleting - costs.deletion_extend > before - new_deletion)
            inserting = insertions[column] = max(insertions[column + 1] - costs.insertion_extend, above - new_insertion)
            deleting = max(deleting - costs.deletion_extend, before - new_deletion)
            before = cells[column] = max(aligned, inserting, deleting)
            # Going backwards, a tie goes to the pair of bases, which puts each gap leftmost.
            work.moves[row * width + column] = move | (
                MATCH if before == aligned else DELETION if before == deleting else INSERTION
            )
            last = aligned
    return shift, width, last


@exact_helper
def _follow(moves: np.ndarray, hit: Any, shift: int, width: int, cigars: np.ndarray, start: int, used: int) -> int:
    """Follow the moves back from the last cell, and append their operations. Returns the new number of operations."""
    row = hit["last"] - hit["first"] - 1
    column = shift + hit["span"] - 1 - row
    operation = MATCH
    while row >= 0:
        used = _append(cigars, start, used, operation, i64(1))
        move = moves[row * width + column]
        goes_on = move & (INSERTION_GOES_ON if operation == INSERTION else DELETION_GOES_ON) and operation != MATCH
        row -= operation != DELETION
        column = column + (operation == INSERTION) - (operation == DELETION)
        if not goes_on and row >= 0:
            operation = moves[row * width + column] & 3
    return used
