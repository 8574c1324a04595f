"""Which of the XM tags' letters count towards methylation, and where on the genome they are.

A call is an int64: twice its place, plus 1 if it is methylated.
"""

import numpy as np

from gpubio.align.planes import lowest_bit
from gpubio.align.records import DELETION, INSERTION, SECOND, SOFT_CLIP, SUPPLEMENTARY, UNMAPPED
from gpubio.align.writing.bisulfite import CALLS, CONTEXTS, NO_CALL
from gpubio.align.writing.memory import WIDTH, address_of, get8, get32, i64, other_than, put64
from gpubio.runtime.compute.jit import exact_helper, inlined, kernel

LOWEST_MAPQ = 10

_KINDS = np.array([max(0, CALLS.find(chr(code))) for code in range(256)], np.uint8)
_CONTEXTS = len(CONTEXTS)


@inlined
def counts(record: np.void) -> bool:
    return not record["flag"] & (UNMAPPED | SUPPLEMENTARY) and record["mapq"] >= LOWEST_MAPQ


@exact_helper
def left_to_mate(rows: np.ndarray, row: int) -> tuple[int, int]:
    """Where mates overlap the first one speaks, as in Bismark. Both ends are counted from the record's position."""
    record = rows[row]
    mate = rows[max(0, rows[row]["mate"])]
    is_same_strand = mate["sequence"] == record["sequence"] and mate["conversion"] == record["conversion"]
    if record["flag"] & SECOND and is_same_strand and counts(mate):
        start = mate["position"] - record["position"]
        return start, start + mate["span"]
    return 0, 0


@exact_helper
def put_calls(
    at: int, totals: np.ndarray, listed: int, xm: int, cigar: int, operations: int, start: int, skipped: tuple[int, int]
) -> int:
    """Add one record's letters to ``totals``, which is in the order of CALLS, and write its calls in the first
    ``listed`` of the CONTEXTS."""
    along = 0
    end = cigar + 4 * operations
    while cigar < end:
        operation = get32(cigar) & 15
        count = get32(cigar) >> 4
        cigar += 4
        if operation == DELETION:
            along += count
        elif operation == INSERTION or operation == SOFT_CLIP:  # noqa: SIM109
            xm += count
        else:
            while count:
                step = min(count, WIDTH)
                called = other_than(xm, NO_CALL) & (1 << step) - 1
                while called:
                    bit = lowest_bit(np.uint64(called))
                    called &= called - 1
                    if not skipped[0] <= along + bit < skipped[1]:
                        kind = _KINDS[np.uint64(get8(xm + bit))]
                        totals[kind] += 1
                        if kind % _CONTEXTS < listed:
                            at = put64(at, 2 * (start + along + bit) + (kind >= _CONTEXTS))
                xm = xm + step
                along = along + step
                count = count - step
    return at


@kernel
def collect_calls(
    out: np.ndarray, totals: np.ndarray, listed: int, details: np.ndarray, rows: np.ndarray, starts: np.ndarray
) -> int:
    """Returns how many it wrote."""
    at = address_of(out)
    for row in range(len(rows)):
        record = rows[row]
        detail = details[row]
        if counts(record):
            start = starts[record["sequence"]] + record["position"]
            operations = i64(detail["operations"])
            at = put_calls(
                at, totals, listed, detail["xm"], detail["cigar"], operations, start, left_to_mate(rows, row)
            )
    return (at - address_of(out)) >> 3
