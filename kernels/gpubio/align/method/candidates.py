"""Each read's distinct alignments, best first, as the passes add to them."""

from typing import Any, NamedTuple

import numpy as np

from gpubio.align.backend import HIT, NARROW
from gpubio.align.data.planes import mixed
from gpubio.align.data.reads import Reads
from gpubio.align.data.scoring import LEAST_HIT, LEAST_REPORTED, UNPAIRED_COST, Costs
from gpubio.align.method.mapq import compete
from gpubio.runtime.compute.jit import inlined, lean_kernel

MOST_EXTENDED = 10  # of one read's hits, in one pass
# In matches: a hit is too poor to extend; is close to the best; is too far behind to lower its MAPQ.
POOR = 14
CLOSE = 10
FAR_BEHIND = 25
LEAST_UNALIGNED = 8
RUNNERS_UP = 2  # are kept however far behind they are, since one may yet prove to be a part of the best


class Pool(NamedTuple):
    hits: np.ndarray
    starts: np.ndarray
    """int32: each read's first hit, and the end of the last."""

    @classmethod
    def empty(cls, reads: int) -> "Pool":
        return cls(np.empty(0, HIT), np.zeros(reads + 1, np.int32))


@lean_kernel
def worth_extending(
    hits: np.ndarray, pool: Pool, lengths: np.ndarray, costs: Costs, width: int, rows: np.ndarray, copies: np.ndarray
) -> int:
    """Lists those new hits that a band of this width might improve, and that could then matter."""
    count = first = 0
    gap = costs.gap_open + costs.gap_extend * (1 if width == NARROW else NARROW // 2)
    while first < len(hits):
        read = hits[first]["read"]
        last = first
        leader = first
        while last < len(hits) and hits[last]["read"] == read:
            leader = last if hits[last]["score"] > hits[leader]["score"] else leader
            last += 1
        known = pool.hits[pool.starts[read]]["score"] if pool.starts[read + 1] > pool.starts[read] else 0
        best = max(known, hits[leader]["score"])
        most = count + MOST_EXTENDED
        for row in range(first, last):
            hit = hits[row]
            unaligned = lengths[read] - (hit["last"] - hit["first"])
            if width == NARROW:
                is_close = hit["score"] >= best - CLOSE * costs.match
                may_catch_up = hit["score"] + unaligned * costs.match - gap >= best - FAR_BEHIND * costs.match
                matters = hit["score"] >= POOR * costs.match and (
                    is_close or (may_catch_up and unaligned >= LEAST_UNALIGNED)
                )
            else:
                matters = row == leader and hit["score"] > max(known, LEAST_REPORTED * costs.match - 1)
            if matters and hit["merit"] < lengths[read] * costs.match - gap and count < most:
                rows[count] = row
                copies[count] = hit
                count = count + 1
        first = last
    return count


@lean_kernel
def adopt(hits: np.ndarray, rows: np.ndarray, extended: np.ndarray) -> None:
    for number in range(len(rows)):
        if extended[number]["merit"] > hits[rows[number]]["merit"]:
            hits[rows[number]] = extended[number]


@lean_kernel
def merge(old: Pool, hits: np.ndarray, reads: Reads, costs: Costs, new: Pool) -> int:
    """``new`` has room for them all. Returns how many it keeps."""
    pending = new.starts
    kept = new.hits
    used = 0
    for read in range(len(pending)):
        pending[read] = len(hits)
    for row in range(len(hits) - 1, -1, -1):
        pending[hits[row]["read"]] = row
    for read in range(len(pending) - 1):
        row = pending[read]
        first = used
        new.starts[read] = first
        for known in range(old.starts[read], old.starts[read + 1]):
            kept[used] = old.hits[known]
            used += 1
        if row < len(hits):
            length = reads.lengths[read]
            hopeless = _hopeless(kept, first, used, reads.lengths[read], costs)
            while row < len(hits) and hits[row]["read"] == read:
                hit = hits[row]
                row = row + 1
                if hit["score"] >= LEAST_HIT * costs.match and (
                    hit["merit"] > hopeless or not compete(hit, kept[first], length, costs)
                ):
                    used = _insert(kept, first, used, hit, reads.salts[read])
                    hopeless = _hopeless(kept, first, used, length, costs)
    new.starts[len(pending) - 1] = used
    return used


@inlined
def tie_breaker(hit: Any, salt: Any) -> Any:
    """The same for every run, and different for every read, so that repeats are covered evenly."""
    return mixed(salt ^ np.uint64(8 * (hit["start"] - hit["first"]) + hit["frame"]))


@inlined
def _is_better(hit: Any, other: Any, salt: Any) -> bool:
    if hit["merit"] != other["merit"]:
        return hit["merit"] > other["merit"]
    if hit["is_gapped"] != other["is_gapped"]:
        return hit["is_gapped"] < other["is_gapped"]
    return tie_breaker(hit, salt) > tie_breaker(other, salt)


@inlined
def _hopeless(hits: np.ndarray, first: int, last: int, length: int, costs: Costs) -> int:
    """The merit up to which one more rival of the best could neither pair nor change its MAPQ."""
    rivals = 0
    for row in range(first + 1, last):
        rivals += compete(hits[row], hits[first], length, costs)
        if rivals == RUNNERS_UP:
            return min(hits[row]["merit"], hits[first]["merit"] - UNPAIRED_COST * costs.match - 1)
    return -(2**15) - 1


@inlined
def _insert(hits: np.ndarray, first: int, last: int, hit: Any, salt: Any) -> int:
    """Unless it repeats a better one. Worse ones that repeat it go. Returns the new end."""
    at = last
    while at > first and _is_better(hit, hits[at - 1], salt):
        at -= 1
    for row in range(first, at):
        if _repeats(hit, hits[row]):
            return last
    end = at
    for row in range(at, last):
        if not _repeats(hits[row], hit):
            hits[end] = hits[row]
            end += 1
    for row in range(end, at, -1):
        hits[row] = hits[row - 1]
    hits[at] = hit
    return end + 1


@inlined
def _repeats(hit: Any, other: Any) -> bool:
    """It starts or ends on a diagonal of the other, or by BWA-MEM's rule overlaps it by 95% on both sides."""
    if abs(hit["start"] - other["start"]) > 2048 or (hit["frame"] ^ other["frame"]) & 1:
        return False
    end = hit["start"] + hit["span"]
    their_end = other["start"] + other["span"]
    ours = hit["start"] - hit["first"], end - hit["last"]
    theirs = other["start"] - other["first"], their_end - other["last"]
    if ours[0] == theirs[0] or ours[0] == theirs[1] or ours[1] == theirs[0] or ours[1] == theirs[1]:
        return True
    on_reference = min(end, their_end) - max(hit["start"], other["start"])
    on_read = min(hit["last"], other["last"]) - max(hit["first"], other["first"])
    shorter = min(hit["last"] - hit["first"], other["last"] - other["first"])
    return 20 * on_reference > 19 * min(hit["span"], other["span"]) and 20 * on_read > 19 * shorter
