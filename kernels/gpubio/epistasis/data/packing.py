"""Genotypes at two bits a call.

The byte at ``[row, snp]`` holds the samples ``4 * row`` to ``4 * row + 3``, with the first in the lowest bits. Padding
is 0. SNPs run along the rows, so that picking samples is a loop that vectorises on a CPU and coalesces on a GPU.
"""

import numpy as np

from gpubio.runtime.compute.jit import inlined, kernel
from gpubio.runtime.compute.threads import Threads

MISSING = 3
CALLS_PER_TASK = 2**23


def pack(threads: Threads, calls: np.ndarray) -> tuple[np.ndarray, bool]:
    """Pack int8 calls of samples x SNPs. Also return whether every call was 0, 1, 2 or negative (missing)."""
    calls = np.ascontiguousarray(calls).view()
    calls.flags.writeable = False  # or Numba would compile once for each kind
    packed = np.empty((-(-len(calls) // 4), calls.shape[1]), np.uint8)
    highest = [0]
    step = CALLS_PER_TASK // max(1, 4 * calls.shape[1])
    threads.for_ranges(lambda first, last: highest.append(_pack(calls, packed, first, last)), len(packed), step)
    return packed, max(highest) <= 2


def pack_codes(codes: np.ndarray) -> np.ndarray:
    """Pack samples x SNPs of the codes 0 to 3. This is plain NumPy, so it suits only a few SNPs."""
    fours = np.pad(codes, ((0, -len(codes) % 4), (0, 0))).reshape(-1, 4, codes.shape[1])
    return (fours << np.arange(0, 8, 2)[:, None]).sum(axis=1).astype(np.uint8)


def unpack(packed: np.ndarray, samples: int) -> np.ndarray:
    """Return the codes as uint8, samples x SNPs, with MISSING for a missing call."""
    shifts = np.arange(0, 8, 2, dtype=np.uint8)[:, None]
    return ((packed[:, None, :] >> shifts) & 3).reshape(4 * len(packed), -1)[:samples]


def take_samples(threads: Threads, packed: np.ndarray, samples: np.ndarray) -> np.ndarray:
    taken = np.zeros((-(-len(samples) // 4), packed.shape[1]), np.uint8)

    def take(first: int, last: int) -> None:
        for slot in range(4):
            sources = samples[4 * first + slot : 4 * last : 4]
            shifts = (2 * (sources % 4)).astype(np.uint8)[:, None]
            taken[first : first + len(sources)] |= ((packed[sources // 4] >> shifts) & 3) << 2 * slot

    threads.for_ranges(take, len(taken), CALLS_PER_TASK // max(1, 4 * packed.shape[1]))
    return taken


def count_codes(threads: Threads, packed: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Count how many of the samples that ``members`` marks have each code. Returns int64, 4 x SNPs."""
    low_bits = np.packbits(np.column_stack([members, np.zeros_like(members)]), bitorder="little")
    counts = np.zeros((4, packed.shape[1]), np.int64)
    step = max(2048, CALLS_PER_TASK // len(members))
    threads.for_ranges(lambda first, last: _count(packed, low_bits, counts, first, last), packed.shape[1], step)
    counts[0] = np.count_nonzero(members) - counts.sum(axis=0)
    return counts


def low_bit_where_missing(packed: np.ndarray) -> np.ndarray:
    return packed & (packed >> 1) & 0x55


def has_missing(threads: Threads, packed: np.ndarray) -> bool:
    found = []
    flat = packed.reshape(-1)
    threads.for_ranges(lambda first, last: found.append(_has_missing(flat[first:last])), flat.size, CALLS_PER_TASK)
    return any(found)


@kernel
def _has_missing(packed: np.ndarray) -> bool:
    both_bits = np.uint8(0)
    for place in range(len(packed)):
        both_bits = np.uint8(both_bits | packed[place] & packed[place] >> 1)
    return bool(both_bits & 0x55)


@kernel
def _pack(calls: np.ndarray, packed: np.ndarray, first: int, last: int) -> int:
    highest = np.int8(0)
    padding = np.zeros(calls.shape[1], np.int8)
    for row in range(first, last):
        target = packed[row]
        a = calls[4 * row]
        b = calls[4 * row + 1] if 4 * row + 1 < len(calls) else padding
        c = calls[4 * row + 2] if 4 * row + 2 < len(calls) else padding
        d = calls[4 * row + 3] if 4 * row + 3 < len(calls) else padding
        for snp in range(len(target)):
            highest = max(highest, a[snp], b[snp], c[snp], d[snp])
            target[snp] = _code(a[snp]) | _code(b[snp]) << 2 | _code(c[snp]) << 4 | _code(d[snp]) << 6
    return int(highest)


@inlined
def _code(call: np.int8) -> np.uint8:
    return min(np.uint8(call), np.uint8(MISSING))


@kernel
def _count(packed: np.ndarray, low_bits: np.ndarray, counts: np.ndarray, first: int, last: int) -> None:
    """The sums are kept in single bytes, which vectorise best, and are emptied before they can overflow."""
    partial = np.zeros((4, last - first), np.uint8)
    ones = partial[1]
    twos = partial[2]
    threes = partial[3]
    for row in range(len(packed)):
        source = packed[row, first:last]
        mask = low_bits[row]
        for snp in range(len(source)):
            low = source[snp] & mask
            high = (source[snp] >> 1) & mask
            one = low & ~high
            two = high & ~low
            three = low & high
            one = one + (one >> 4)
            two = two + (two >> 4)
            three = three + (three >> 4)
            ones[snp] += (one & 3) + ((one >> 2) & 3)
            twos[snp] += (two & 3) + ((two >> 2) & 3)
            threes[snp] += (three & 3) + ((three >> 2) & 3)
        if row % 63 == 62 or row == len(packed) - 1:
            for code in range(1, 4):
                for snp in range(last - first):
                    counts[code, first + snp] += partial[code, snp]
                    partial[code, snp] = 0
