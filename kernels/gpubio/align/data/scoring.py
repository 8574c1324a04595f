"""The scores of matches, mismatches, gaps and clipped ends, and the comparisons that all kernels share."""

from typing import Any, NamedTuple

import numpy as np

from gpubio.align.data.alignments import C_TO_T, G_TO_A
from gpubio.align.data.planes import A, C, G, N, T
from gpubio.align.data.reads import Reads
from gpubio.align.options.alignment import SECOND_SCORES, Scores, score_values
from gpubio.runtime.compute.jit import inlined

UNKNOWN_COST = 1  # where either base is not A, C, G or T
OUTSIDE_COST = 200  # more than any clip, so that no alignment passes a sequence's end

# These are counted in matches, and are BWA-MEM's -k, -T and -U.
MIN_HIT_SCORE = 19
MIN_REPORTED_SCORE = 30
UNPAIRED_COST = 17


class Costs(NamedTuple):
    """The scoring scheme as the kernels take it.

    A gap of n bases costs its ``open`` + n x its ``extend``. Leaving n bases out at a read's end costs that end's
    ``clip`` + n x ``clip_extend``. End to end, those bases are an insertion, so the modes differ only in their costs.
    """

    match: int
    mismatch: int
    deletion_open: int
    deletion_extend: int
    insertion_open: int
    insertion_extend: int
    clip_5prime: int
    clip_3prime: int
    clip_extend: int

    @classmethod
    def of(cls, scores: Scores, end_to_end: bool) -> "Costs":
        values = score_values(scores)
        values = {second: values[first] for second, first in SECOND_SCORES.items()} | values
        insertion = values["insertion_open"], values["insertion_extend"]
        clips = (insertion[0], *insertion) if end_to_end else (values["clip"], values["clip_3prime"], 0)
        return cls(values["match"], values["mismatch"], values["gap_open"], values["gap_extend"], *insertion, *clips)

    @property
    def end_to_end(self) -> bool:
        return self.clip_extend > 0


u64 = np.uint64


@inlined
def read_start(reads: Reads, read: int, strand_code: int) -> int:
    """Return the position in the batch's planes where one strand of a read starts."""
    return (2 * read + (strand_code & 1)) * reads.rows * 64


@inlined
def differing(reference_bits: tuple[Any, Any, Any], read_bits: tuple[Any, Any, Any], conversion: int) -> Any:
    """Return a bit for each base that does not match. C and T differ in HIGH alone, and so do G and A."""
    may_be_converted = u64(0)
    if conversion == C_TO_T:
        may_be_converted = read_bits[0] & read_bits[1]
    elif conversion == G_TO_A:
        may_be_converted = ~(read_bits[0] | read_bits[1])
    return (
        (reference_bits[0] ^ read_bits[0])
        | (reference_bits[1] ^ read_bits[1]) & ~may_be_converted
        | reference_bits[2]
        | read_bits[2]
    )


@inlined
def clips_on(strand_code: int, costs: Costs) -> tuple[int, int]:
    """Return what opening a clip costs at the start and at the end of one strand of a read."""
    return (costs.clip_3prime, costs.clip_5prime) if strand_code & 1 else (costs.clip_5prime, costs.clip_3prime)


@inlined
def clip_cost(bases: int, opening: int, costs: Costs) -> int:
    return opening + bases * costs.clip_extend if bases > 0 else 0


@inlined
def sequence_at(starts: np.ndarray, place: int) -> int:
    """Return the number of the sequence that holds a place."""
    low = 0
    high = len(starts)
    while high - low > 1:
        middle = (low + high) >> 1
        if starts[middle] <= place:
            low = middle
        else:
            high = middle
    return low


def base_scores(costs: Costs) -> np.ndarray:
    """Return the score of each pair of bases, indexed by conversion, the read's base and the reference's base."""
    scores = np.tile(np.where(np.eye(N + 1), costs.match, -costs.mismatch), (3, 1, 1))
    scores[C_TO_T, T, C] = scores[G_TO_A, A, G] = costs.match
    scores[:, N] = scores[:, :, N] = -UNKNOWN_COST
    return scores
