"""Mapping quality, by BWA-MEM's formulas."""

import math
from typing import Any

import numpy as np

from gpubio.align.data.reads import LONGEST_READ
from gpubio.align.data.scoring import LEAST_HIT, Costs
from gpubio.runtime.compute.jit import exact_helper, inlined

BEST_QUALITY = 60
_LENGTH_WEIGHTS = np.append(np.ones(50), 3 / np.log(np.arange(50, 2 * LONGEST_READ)))


@inlined
def reported_score(hit: Any, costs: Costs) -> int:
    """End to end, what is left out is an insertion, and counts."""
    return hit["merit"] if costs.clip_extend else hit["score"]


@inlined
def compete(hit: Any, other: Any, length: int, costs: Costs) -> bool:
    """They place the same part of the read: at least half of the shorter."""
    turned = (hit["frame"] ^ other["frame"]) & 1
    first, last = (length - other["last"], length - other["first"]) if turned else (other["first"], other["last"])
    shared = min(hit["last"], last) - max(hit["first"], first)
    return costs.clip_extend > 0 or 2 * shared >= min(hit["last"] - hit["first"], last - first)


@inlined
def near(costs: Costs) -> int:
    """One mismatch or one gap."""
    return max(costs.match + costs.mismatch, costs.gap_open + costs.gap_extend)


@exact_helper
def rivals_of(hits: np.ndarray, row: int, length: int, costs: Costs) -> tuple[int, int]:
    """The best rival's merit, or 0; and how many come near the hit's own."""
    best = close = 0
    for other in range(len(hits)):
        if other != row and compete(hits[row], hits[other], length, costs):
            best = max(best, hits[other]["merit"])
            close += hits[other]["merit"] >= hits[row]["merit"] - near(costs)
    return best, close


@inlined
def phred(lead: float, rivals: int, doubt: float, costs: Costs) -> int:
    quality = int(6.02 * lead / costs.match + 0.499) - (int(4.343 * math.log(rivals + 1) + 0.499) if rivals else 0)
    return int(max(0, min(BEST_QUALITY, quality)) * (1 - doubt) + 0.499)


@exact_helper
def single_quality(hit: Any, rival: int, close: int, doubt: float, costs: Costs) -> int:
    """A long or a divergent read needs a larger lead."""
    lead = hit["merit"] - rival if rival else reported_score(hit, costs) - LEAST_HIT * costs.match
    length = max(hit["last"] - hit["first"], hit["span"])
    identity = 1 - (length * costs.match - hit["score"]) / ((costs.match + costs.mismatch) * length)
    weight = identity**2 * _LENGTH_WEIGHTS[length]
    return phred(lead * weight**2, close, doubt, costs)
