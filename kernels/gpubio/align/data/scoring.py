"""What matches, mismatches, gaps and clipped ends are worth."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from gpubio.align.data.alignments import C_TO_T, G_TO_A
from gpubio.align.data.planes import A, C, G, N, T
from gpubio.align.data.reads import Reads
from gpubio.runtime import checks
from gpubio.runtime.compute.jit import inlined
from gpubio.runtime.errors import InputError, listed

UNKNOWN_COST = 1  # where either base is not A, C, G or T
OUTSIDE_COST = 200  # more than any clip, so that no alignment passes a sequence's end

# In matches, as BWA-MEM's are.
LEAST_HIT = 19
LEAST_REPORTED = 30
UNPAIRED_COST = 17

PRESETS = {
    "bwa": {"match": 1, "mismatch": 4, "gap_open": 6, "gap_extend": 1, "clip": 5},
    "arioc": {"match": 2, "mismatch": 6, "gap_open": 5, "gap_extend": 3, "clip": 0},
}
# With these, the longest read's score fits the 14 bits that the kernels have for it.
_LIMITS = {"match": (1, 4), "mismatch": (1, 24), "gap_open": (0, 50), "gap_extend": (1, 4), "clip": (0, 100)}

Scores = str | Mapping[str, int]


class Costs(NamedTuple):
    """A gap of n bases costs ``gap_open + n x gap_extend``, and leaving n out at a read's end likewise.

    End to end, those n are an insertion, so that the two modes differ in nothing but their costs.
    """

    match: int
    mismatch: int
    gap_open: int
    gap_extend: int
    clip_open: int
    clip_extend: int

    @classmethod
    def of(cls, scores: Scores, end_to_end: bool) -> "Costs":
        *usual, clip = checked(scores).values()
        return cls._make([*usual, *(usual[2:] if checks.flag("end_to_end", end_to_end) else (clip, 0))])

    @property
    def end_to_end(self) -> bool:
        return self.clip_extend > 0


def checked(scores: Scores) -> dict[str, int]:
    """A preset's name, or changes to BWA-MEM's values."""
    if not isinstance(scores, Mapping):
        return dict(PRESETS[checks.choice("scores", scores, list(PRESETS))])
    if unknown := [name for name in scores if name not in _LIMITS]:
        raise InputError(f"scores has {listed(unknown)}; its keys are {', '.join(_LIMITS)}.")
    values = PRESETS["bwa"] | dict(scores)
    return {name: checks.whole_number(name, values[name], *limits) for name, limits in _LIMITS.items()}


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
