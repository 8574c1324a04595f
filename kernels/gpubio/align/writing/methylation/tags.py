"""Bismark's XM tag. It has a letter for each cytosine that a read covers, which gives its context and its state."""

import numpy as np

from gpubio.align.data.alignments import C_TO_T, DELETION, INSERTION, MATCH, UNMAPPED
from gpubio.align.data.planes import HIGH, LOW, PLANES, UNKNOWN, first_bits, lowest_bit, window
from gpubio.align.writing.fields import WIDTH, address_of, fill, get32, i64, packed, put8
from gpubio.runtime.compute.jit import exact_helper, kernel

CALLS = "zxhuZXHU"
"""The letters of XM for CpG, CHG, CHH and an unknown context. Capitals are methylated."""
NO_CALL = ord(".")

_FLANK = 2
_LOWER_CASE_CALLS = packed(CALLS[:4])
_CASE_BIT = 5


def work_shape(rows_per_read: int) -> tuple[int, int]:
    return rows_per_read + 3, PLANES


@exact_helper
def _copy_bases(aligned_reference: np.ndarray, offset: int, planes: np.ndarray, place: int, count: int) -> None:
    """Copy ``count`` bases from a place of the reference to an offset of ``aligned_reference``, which must be clear."""
    while count:
        step = min(count, 64 - (offset & 63))
        low, high, unknown = window(planes, place)
        kept = first_bits(step)
        shift = np.uint64(offset & 63)
        aligned_reference[offset >> 6, LOW] |= (low & kept) << shift
        aligned_reference[offset >> 6, HIGH] |= (high & kept) << shift
        aligned_reference[offset >> 6, UNKNOWN] |= (unknown & kept) << shift
        offset += step
        place += step
        count -= step


@kernel
def call_cytosines(
    out: np.ndarray,
    details: np.ndarray,
    rows: np.ndarray,
    read_planes: np.ndarray,
    rows_per_read: int,
    planes: np.ndarray,
    starts: np.ndarray,
    aligned_reference: np.ndarray,
) -> None:
    """Write each mapped record's XM tag in ``out``.

    ``aligned_reference`` is room for the reference's base opposite each aligned base of one read, and two flanks.
    """
    at = address_of(out)
    for row in range(len(rows)):
        record = rows[row]
        detail = details[row]
        if record["flag"] & UNMAPPED or not detail["length"]:
            continue
        for word in range(len(aligned_reference)):
            aligned_reference[word, LOW] = aligned_reference[word, HIGH] = aligned_reference[word, UNKNOWN] = 0
        place = starts[record["sequence"]] + record["position"]
        flank = i64(_FLANK)
        _copy_bases(aligned_reference, flank - _FLANK, planes, place - _FLANK, flank)
        aligned = clipped = 0
        for index in range(detail["operations"]):
            item = get32(detail["cigar"] + 4 * index)
            operation = item & 15
            count = item >> 4
            if operation == DELETION:
                place += count
            elif operation == MATCH:
                _copy_bases(aligned_reference, _FLANK + aligned, planes, place, count)
                aligned += count
                place += count
            elif operation == INSERTION:
                for offset in range(_FLANK + aligned, _FLANK + aligned + count):
                    aligned_reference[offset >> 6, UNKNOWN] |= np.uint64(1 << (offset & 63))
                aligned += count
            elif index == 0:
                clipped = count
        _copy_bases(aligned_reference, _FLANK + aligned, planes, place, flank)

        for done in range(0, detail["length"], WIDTH):
            fill(at + done, NO_CALL)
        # Complementing a base inverts both its planes, so the bottom strand needs no rules of its own.
        ahead, flip = (1, np.uint64(0)) if record["conversion"] == C_TO_T else (-1, ~np.uint64(0))
        read = 64 * rows_per_read * (2 * record["read"] + i64(detail["strand"])) + clipped
        for done in range(0, aligned, 64):
            low, high, unknown = window(aligned_reference, _FLANK + done)
            read_low, read_high, read_unknown = window(read_planes, read + done)
            cytosines = (low ^ flip) & ~(high ^ flip) & ~unknown
            called = i64(cytosines & (read_low ^ flip) & ~read_unknown & first_bits(aligned - done))
            methylated = i64(~(read_high ^ flip))
            low, high, next_unknown = window(aligned_reference, _FLANK + done + ahead)
            cpg = (high ^ flip) & ~(low ^ flip) & ~next_unknown
            low, high, unknown = window(aligned_reference, _FLANK + done + 2 * ahead)
            unknown = ~cpg & (next_unknown | unknown)
            chg = ~cpg & ~unknown & (high ^ flip) & ~(low ^ flip)
            ones = i64(chg | unknown)
            twos = i64(~cpg & ~chg)
            while called:
                bit = lowest_bit(np.uint64(called))
                called &= called - 1
                letter = _LOWER_CASE_CALLS >> 8 * (ones >> bit & 1 | (twos >> bit & 1) << 1)
                put8(at + clipped - detail["skipped"] + done + bit, letter ^ (methylated >> bit & 1) << _CASE_BIT)
        detail["xm"] = at
        at += detail["length"]
