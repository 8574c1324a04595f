"""Turning the filters' raw scores into nats, and judging them, for each pair that is still in the cascade.

Beside a GPU this is much of the host's work. As kernels, these steps take one pass each and leave Python to others.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gpubio.hmmsearch.data.profiles import (
    MINUS_INFINITY,
    MSV_BASE,
    MSV_END,
    MSV_MAX,
    MSV_SCALE,
    SSV_EXACT_BELOW,
    VITERBI_BASE,
    VITERBI_END,
    VITERBI_MAX,
    VITERBI_SCALE,
)
from gpubio.runtime.compute.jit import inlined, lean_kernel

FLANK_NATS = np.float32(3)  # what the integer filters charge, once, for all the unaligned residues
FAILS, PASSES, UNCLEAR = range(3)
NEEDS_MSV = MINUS_INFINITY

CANDIDATE = np.dtype(
    [("profile", "i4"), ("target", "i4"), ("length", "i4"), ("null", "f4"), ("nats", "f4"), ("tolerance", "f4")]
)
"""A pair, its target's length and null score, its score in the latest filter, and how near a threshold is unclear."""

_LN_2 = math.log(2)


class ByLength(NamedTuple):
    """What depends only on a target's length, for every length. Looking it up spares the host work for each target."""

    null: np.ndarray
    msv_costs: np.ndarray
    viterbi_costs: np.ndarray


@lean_kernel
def begin(
    pairs: np.ndarray,
    kept: np.ndarray,
    lengths: np.ndarray,
    ssv: np.ndarray,
    targets: int,
    by_length: ByLength,
    entry_costs: np.ndarray,
    single_segment_limits: np.ndarray,
    highest: np.ndarray,
) -> None:
    """Fill in the pairs that have these places among profiles x targets.

    Where the best segment is too weak to pay for a second one, SSV gives the ``highest`` MSV cell. The others get
    ``NEEDS_MSV``.
    """
    for row in range(len(pairs)):
        pair = pairs[row]
        pair["profile"] = profile = kept[row] // targets
        pair["target"] = kept[row] - profile * targets
        pair["length"] = lengths[row]
        pair["null"] = by_length.null[lengths[row]]
        pair["tolerance"] = 0
        cost = by_length.msv_costs[lengths[row]]
        needs_msv = ssv[row] > cost + single_segment_limits[profile] or ssv[row] >= SSV_EXACT_BELOW
        highest[row] = NEEDS_MSV if needs_msv else MSV_BASE - cost - entry_costs[profile] + ssv[row]


@lean_kernel
def set_msv(pairs: np.ndarray, highest: np.ndarray, costs: np.ndarray, biases: np.ndarray) -> None:
    for row in range(len(pairs)):
        pair = pairs[row]
        pair["nats"] = np.float32(highest[row] - MSV_END - costs[pair["length"]] - MSV_BASE) / MSV_SCALE - FLANK_NATS
        if highest[row] + biases[pair["profile"]] >= MSV_MAX:
            pair["nats"] = np.inf


@lean_kernel
def set_viterbi(pairs: np.ndarray, rows: np.ndarray, highest: np.ndarray, costs: np.ndarray) -> None:
    """The pairs that are not in ``rows`` have skipped the filter, and so pass it."""
    for row in range(len(pairs)):
        pairs[row]["nats"] = np.inf
    for place in range(len(rows)):
        pair = pairs[rows[place]]
        end = highest[place] - VITERBI_END
        if end <= MINUS_INFINITY:
            pair["nats"] = -np.inf
        elif highest[place] < VITERBI_MAX:
            pair["nats"] = np.float32(end - costs[pair["length"]] - VITERBI_BASE) / VITERBI_SCALE - FLANK_NATS


@lean_kernel
def set_tolerances(pairs: np.ndarray, plain_null: np.ndarray, bits: float, bits_per_residue: float) -> None:
    """HMMER adds up a float32 logarithm for each residue, so its error grows with the length and the score."""
    for row in range(len(pairs)):
        pair = pairs[row]
        size_of_sum = 4 + abs(pair["null"] - plain_null[pair["length"]])
        pair["tolerance"] = bits + bits_per_residue * pair["length"] * size_of_sum


@inlined
def _margin(pair: Any, least_bits: float) -> float:
    """Return by how many bits a pair passes. The score is rounded as in HMMER, and one of NaN gives NaN."""
    bits = np.float32(np.float64(pair["nats"] - pair["null"]) / _LN_2)
    return np.inf if least_bits == -np.inf else float(np.float64(bits) - least_bits)


@lean_kernel
def judge(pairs: np.ndarray, least_bits: np.ndarray, verdicts: np.ndarray) -> None:
    """``least_bits`` holds each profile's threshold."""
    for row in range(len(pairs)):
        pair = pairs[row]
        margin = _margin(pair, least_bits[pair["profile"]])
        verdicts[row] = int(margin > 0) if abs(margin) > pair["tolerance"] else UNCLEAR
