"""Small steps that the kernels and the host share."""

from typing import Any

import numpy as np

from gpubio.align.planes import A, C, G, N, T
from gpubio.align.reads import Reads
from gpubio.align.records import C_TO_T, G_TO_A
from gpubio.align.scoring import UNKNOWN_COST, Costs
from gpubio.runtime.compute.jit import inlined

u64 = np.uint64


@inlined
def read_start(reads: Reads, read: int, frame: int) -> int:
    """In the batch's planes."""
    return (2 * read + (frame & 1)) * reads.rows * 64


@inlined
def differing(theirs: tuple[Any, Any, Any], ours: tuple[Any, Any, Any], conversion: int) -> Any:
    """A bit for each base of the read that does not match. C and T differ in HIGH alone, and so do G and A."""
    may_be_converted = u64(0)
    if conversion == C_TO_T:
        may_be_converted = ours[0] & ours[1]
    elif conversion == G_TO_A:
        may_be_converted = ~(ours[0] | ours[1])
    return (theirs[0] ^ ours[0]) | (theirs[1] ^ ours[1]) & ~may_be_converted | theirs[2] | ours[2]


@inlined
def clip_cost(bases: int, costs: Costs) -> int:
    return costs.clip_open + bases * costs.clip_extend if bases > 0 else 0


@inlined
def sequence_at(starts: np.ndarray, place: int) -> int:
    low = 0
    high = len(starts)
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if starts[middle] <= place else (low, middle)
    return low


def base_scores(costs: Costs) -> np.ndarray:
    """By conversion, the read's base and the reference's, each from A to N."""
    scores = np.tile(np.where(np.eye(N + 1), costs.match, -costs.mismatch), (3, 1, 1))
    scores[C_TO_T, T, C] = scores[G_TO_A, A, G] = costs.match
    scores[:, N] = scores[:, :, N] = -UNKNOWN_COST
    return scores
