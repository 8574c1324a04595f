"""The seeds of a stretch of bases, whether of a read or of the reference."""

from typing import Any

import numpy as np

from gpubio.align.data.planes import first_bits, hash64, i64, reversed_bits, window
from gpubio.align.data.seed_tables import BOTTOM, CANONICAL, TOP, Seeding
from gpubio.runtime.compute.jit import exact_helper, inlined, lean_kernel

u64 = np.uint64

STRETCH = 1024  # the most k-mers in one call
HASHES, OFFSETS, MARKS = range(3)


def workspace() -> np.ndarray:
    return np.empty((3, STRETCH + 128), u64)


@inlined
def _hash(low: Any, high: Any, back_low: Any, back_high: Any, view: int) -> tuple[Any, bool]:
    """Hash a word that is given with its reverse complement. Also returns whether the complement was the one hashed."""
    converted = u64(0) if view == CANONICAL else ~u64(0)
    forward = (high | low & converted) << u64(32) | low
    backward = (back_high | back_low & converted) << u64(32) | back_low
    is_reverse = (view == BOTTOM) | ((view != TOP) & (backward < forward))
    return hash64(backward if is_reverse else forward), is_reverse


@exact_helper
def seeds_of(
    planes: np.ndarray, start: int, count: int, seeding: Seeding, view: int, step: int, work: np.ndarray
) -> int:
    """Find the seeds among the ``count`` k-mers from ``start``, and return their number.

    It fills in the rows HASHES and OFFSETS of ``work``. An offset is stored as offset << 1 | is_reverse.
    """
    hashes = work[HASHES]
    offsets = work[OFFSETS]
    marks = work[MARKS]
    words = seeding.k - seeding.s + 1
    for at in range(count):
        marks[at] = 1
    if words > 1:
        mask = first_bits(seeding.s)
        unused = u64(64 - seeding.s)
        for first in range(0, count + words - 1, 32):
            low, high, _ = window(planes, start + first)
            back_low = ~reversed_bits(low)
            back_high = ~reversed_bits(high)
            for at in range(32):
                shift = u64(at)
                back = unused - u64(at)
                pair = back_low >> back & mask, back_high >> back & mask
                hashes[u64(first + at)] = _hash(low >> shift & mask, high >> shift & mask, pair[0], pair[1], view)[0]
        for other in range(words):
            for at in range(count):
                marks[at] &= hashes[u64(at + words // 2)] <= hashes[u64(at + other)]
    marked = 0
    for at in range(0, count, step):
        offsets[u64(marked)] = at
        marked += i64(marks[u64(at)])
    found = 0
    mask = first_bits(seeding.k)
    unused = u64(64 - seeding.k)
    for number in range(marked):
        offset = offsets[number]
        low, high, unknown = window(planes, start + i64(offset))
        back_low = ~reversed_bits(low) >> unused
        back_high = ~reversed_bits(high) >> unused
        hashes[u64(found)], is_reverse = _hash(low & mask, high & mask, back_low, back_high, view)
        offsets[u64(found)] = offset << u64(1) | u64(is_reverse)
        found += unknown & mask == 0
    return found


@lean_kernel
def seeds_of_read(planes: np.ndarray, count: int, seeding: Seeding, view: int, work: np.ndarray) -> int:
    """Let Python call ``seeds_of`` on the first read of a batch."""
    return seeds_of(planes, i64(0), count, seeding, view, i64(1), work)
