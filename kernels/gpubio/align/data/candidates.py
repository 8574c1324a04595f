"""The candidate alignments of each read, which are kept distinct and best first as each pass adds its hits."""

from typing import Any, NamedTuple

import numpy as np

from gpubio.align.data.alignments import HIT, NARROW_BAND
from gpubio.align.data.planes import hash64
from gpubio.align.data.scoring import Costs
from gpubio.runtime.compute.jit import inlined

MOST_EXTENDED = 10  # of one read's hits, in one pass
# These three are counted in matches.
POOR = 14  # a hit that scores less is not extended
CLOSE = 10  # a hit this close to the best is extended
FAR_BEHIND = 25  # a hit further behind cannot lower the best one's MAPQ
LEAST_UNALIGNED = 8
RUNNERS_UP = 2  # this many are kept however far behind they are, since one may yet prove to be a part of the best


class Candidates(NamedTuple):
    """The hits of a batch, read by read."""

    hits: np.ndarray
    starts: np.ndarray
    """The row of each read's first hit, and then the end of the last read's, as int32."""

    @classmethod
    def empty(cls, reads: int) -> "Candidates":
        return cls(np.empty(0, HIT), np.zeros(reads + 1, np.int32))


def least_gap(costs: Costs, width: int) -> int:
    """Return the cost of the shortest gap that needs a band of this width."""
    bases = 1 if width == NARROW_BAND else NARROW_BAND // 2
    return min(
        costs.deletion_open + bases * costs.deletion_extend, costs.insertion_open + bases * costs.insertion_extend
    )


@inlined
def tie_breaker(hit: Any, name_hash: Any) -> Any:
    """Return a number that orders equal hits. It depends on the read's name, so that repeats are covered evenly."""
    return hash64(name_hash ^ np.uint64(8 * (hit["start"] - hit["first"]) + hit["strand_code"]))


@inlined
def overlap_on_read(hit: Any, other: Any, length: int, costs: Costs) -> bool:
    """Whether two hits place the same part of the read, which is at least half of the shorter one."""
    is_opposite = (hit["strand_code"] ^ other["strand_code"]) & 1
    first, last = (length - other["last"], length - other["first"]) if is_opposite else (other["first"], other["last"])
    shared = min(hit["last"], last) - max(hit["first"], first)
    return costs.clip_extend > 0 or 2 * shared >= min(hit["last"] - hit["first"], last - first)
