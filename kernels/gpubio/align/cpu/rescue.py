"""Mate rescue: finding a read in the window that its mate implies, by the 7-mers that match on each diagonal."""

import numpy as np

from gpubio.align.cpu.ungapped import align_ungapped
from gpubio.align.data.alignments import NARROW_BAND
from gpubio.align.data.planes import first_bits, i64, set_bits, window
from gpubio.align.data.reads import Reads
from gpubio.align.data.scoring import Costs, differing, read_start
from gpubio.runtime.compute.jit import inlined, lean_kernel

u64 = np.uint64


def workspace() -> np.ndarray:
    """Return room for the reference's three planes from each place of a window, and for each diagonal's votes."""
    return np.empty((4, 2**15 + 2**11), u64)


@lean_kernel
def scan(
    planes: np.ndarray, reads: Reads, windows: np.ndarray, costs: Costs, work: np.ndarray, hits: np.ndarray
) -> None:
    """Fill in two hits for each window.

    The second has a score of 0 if its diagonal has under half the first's votes.
    """
    low = work[0]
    high = work[1]
    unknown = work[2]
    votes = work[3]
    for number in range(len(windows)):
        task = windows[number]
        read = i64(task["read"])
        strand_code = i64(task["strand_code"])
        width = i64(task["width"])
        length = i64(reads.lengths[read])
        for first in range(0, width + (length - 1) // 64 * 64, 64):
            these = window(planes, task["diagonal"] + first)
            those = window(planes, task["diagonal"] + first + 64)
            for plane in range(3):
                row = work[plane, first:]
                near = these[plane]
                far = those[plane] << u64(1)
                for at in range(64):
                    row[at] = near >> u64(at) | far << u64(63 - at)
        for at in range(width):
            votes[at] = 0
        for offset in range(0, length, 64):
            read_bits = window(reads.planes, read_start(reads, read, strand_code) + offset)
            mask = first_bits(length - offset)
            for at in range(width):
                place = u64(at + offset)
                same = ~differing((low[place], high[place], unknown[place]), read_bits, strand_code >> 1) & mask
                same &= same >> u64(1)
                same &= same >> u64(2)
                votes[at] += u64(set_bits(same & same >> u64(3)))
        best, most = _best_diagonal(votes, width, -NARROW_BAND)
        second, fewer = _best_diagonal(votes, width, best)
        align_ungapped(planes, reads, read, task["diagonal"] + best, strand_code, costs, hits[2 * number])
        runner_up = second if 2 * fewer > most else best
        align_ungapped(planes, reads, read, task["diagonal"] + runner_up, strand_code, costs, hits[2 * number + 1])
        if 2 * fewer <= most:
            hits[2 * number + 1]["score"] = 0


@inlined
def _best_diagonal(votes: np.ndarray, width: int, excluded: int) -> tuple[int, int]:
    """Return the last diagonal with the most votes outside the band around ``excluded``, and its votes."""
    best = 0
    for at in range(width):
        best = max(best, i64(votes[at]) << 16 | at if abs(at - excluded) > NARROW_BAND // 2 else 0)
    return best & 0xFFFF, best >> 16
