"""Finding a read in the window that its mate implies, by the words of 7 bases that match on each diagonal."""

import numpy as np

from gpubio.align.backend import NARROW
from gpubio.align.cpu.ungapped import along
from gpubio.align.data.planes import first_bits, i64, set_bits, window
from gpubio.align.data.reads import Reads
from gpubio.align.data.scoring import Costs, differing, read_start
from gpubio.runtime.compute.jit import inlined, lean_kernel

u64 = np.uint64


def workspace() -> np.ndarray:
    """The reference's three planes from each place, and each diagonal's votes."""
    return np.empty((4, 2**15 + 2**11), u64)


@lean_kernel
def scan(
    planes: np.ndarray, reads: Reads, windows: np.ndarray, costs: Costs, work: np.ndarray, hits: np.ndarray
) -> None:
    low = work[0]
    high = work[1]
    unknown = work[2]
    votes = work[3]
    for number in range(len(windows)):
        task = windows[number]
        read = i64(task["read"])
        frame = i64(task["frame"])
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
            ours = window(reads.planes, read_start(reads, read, frame) + offset)
            mask = first_bits(length - offset)
            for at in range(width):
                place = u64(at + offset)
                same = ~differing((low[place], high[place], unknown[place]), ours, frame >> 1) & mask
                same &= same >> u64(1)
                same &= same >> u64(2)
                votes[at] += u64(set_bits(same & same >> u64(3)))
        best, most = _winner(votes, width, -NARROW)
        second, fewer = _winner(votes, width, best)
        along(planes, reads, read, task["diagonal"] + best, frame, costs, hits[2 * number])
        along(
            planes,
            reads,
            read,
            task["diagonal"] + (second if 2 * fewer > most else best),
            frame,
            costs,
            hits[2 * number + 1],
        )
        if 2 * fewer <= most:
            hits[2 * number + 1]["score"] = 0


@inlined
def _winner(votes: np.ndarray, width: int, shunned: int) -> tuple[int, int]:
    """The last diagonal with the most votes, outside the band around ``shunned``."""
    best = 0
    for at in range(width):
        best = max(best, i64(votes[at]) << 16 | at if abs(at - shunned) > NARROW // 2 else 0)
    return best & 0xFFFF, best >> 16
