"""Mapping quality, by BWA-MEM's formulas."""

import math
from typing import Any

import numpy as np

from gpubio.align.data.candidates import overlap_on_read
from gpubio.align.data.scoring import MIN_HIT_SCORE, Costs
from gpubio.align.options.limits import LONGEST_READ
from gpubio.runtime.compute.jit import exact_helper, inlined

MAX_MAPQ = 60
_LENGTH_WEIGHTS = np.append(np.ones(50), 3 / np.log(np.arange(50, 2 * LONGEST_READ)))


@inlined
def reported_score(hit: Any, costs: Costs) -> int:
    """Return the score for the AS tag. End to end, bases that are left out are an insertion, and count against it."""
    return hit["net_score"] if costs.clip_extend else hit["score"]


@inlined
def one_edit_cost(costs: Costs) -> int:
    """Return the score that one mismatch or one short gap loses, whichever is more."""
    return max(
        costs.match + costs.mismatch,
        costs.deletion_open + costs.deletion_extend,
        costs.insertion_open + costs.insertion_extend,
    )


@exact_helper
def suboptimal_hits(hit: Any, hits: np.ndarray, own_row: int, length: int, costs: Costs) -> tuple[int, int]:
    """Return the best net score of a hit's competitors, or 0, and how many of them are within one edit of its own."""
    best = close = 0
    for other in range(len(hits)):
        if other != own_row and overlap_on_read(hit, hits[other], length, costs):
            best = max(best, hits[other]["net_score"])
            close += hits[other]["net_score"] >= hit["net_score"] - one_edit_cost(costs)
    return best, close


@inlined
def phred(lead: float, close: int, repeat_fraction: float, costs: Costs) -> int:
    """Turn a lead in score into a MAPQ, which is lowered for ``close`` competitors and for seeds in repeats."""
    quality = int(6.02 * lead / costs.match + 0.499) - (int(4.343 * math.log(close + 1) + 0.499) if close else 0)
    return int(max(0, min(MAX_MAPQ, quality)) * (1 - repeat_fraction) + 0.499)


@exact_helper
def single_mapq(hit: Any, suboptimal: int, close: int, repeat_fraction: float, costs: Costs) -> int:
    """Return the MAPQ of a read on its own. A long or a divergent read needs a larger lead."""
    lead = hit["net_score"] - suboptimal if suboptimal else reported_score(hit, costs) - MIN_HIT_SCORE * costs.match
    length = max(hit["last"] - hit["first"], hit["span"])
    identity = 1 - (length * costs.match - hit["score"]) / ((costs.match + costs.mismatch) * length)
    weight = identity**2 * (_LENGTH_WEIGHTS[length] if length < len(_LENGTH_WEIGHTS) else 3 / math.log(length))
    return phred(lead * weight**2, close, repeat_fraction, costs)
