"""Choosing the hits to extend, and merging hits into each read's candidates."""

from typing import Any

import numpy as np

from gpubio.align.data.alignments import NARROW_BAND
from gpubio.align.data.candidates import (
    CLOSE,
    FAR_BEHIND,
    LEAST_UNALIGNED,
    MOST_EXTENDED,
    POOR,
    RUNNERS_UP,
    Candidates,
    overlap_on_read,
    tie_breaker,
)
from gpubio.align.data.reads import Reads
from gpubio.align.data.rules import ANY_NUMBER, LISTED_SHARE, SECONDARY_SHARE, Rules
from gpubio.align.data.scoring import MIN_HIT_SCORE, MIN_REPORTED_SCORE, Costs
from gpubio.runtime.compute.jit import inlined, lean_kernel


@lean_kernel
def worth_extending(
    hits: np.ndarray,
    candidates: Candidates,
    lengths: np.ndarray,
    costs: Costs,
    width: int,
    gap: int,
    rows: np.ndarray,
    copies: np.ndarray,
) -> int:
    """Choose the new hits that a band of this width might improve enough to matter.

    ``gap`` is the ``least_gap``. It fills in their ``rows`` and ``copies`` of them, and returns their number.
    """
    count = first = 0
    while first < len(hits):
        read = hits[first]["read"]
        last = first
        best_row = first
        while last < len(hits) and hits[last]["read"] == read:
            best_row = last if hits[last]["score"] > hits[best_row]["score"] else best_row
            last += 1
        known = (
            candidates.hits[candidates.starts[read]]["score"]
            if candidates.starts[read + 1] > candidates.starts[read]
            else 0
        )
        best = max(known, hits[best_row]["score"])
        most = count + MOST_EXTENDED
        for row in range(first, last):
            hit = hits[row]
            unaligned = lengths[read] - (hit["last"] - hit["first"])
            if width == NARROW_BAND:
                is_close = hit["score"] >= best - CLOSE * costs.match
                may_catch_up = hit["score"] + unaligned * costs.match - gap >= best - FAR_BEHIND * costs.match
                matters = hit["score"] >= POOR * costs.match and (
                    is_close or (may_catch_up and unaligned >= LEAST_UNALIGNED)
                )
            else:
                matters = row == best_row and hit["score"] > max(known, MIN_REPORTED_SCORE * costs.match - 1)
            if matters and hit["net_score"] < lengths[read] * costs.match - gap and count < most:
                rows[count] = row
                copies[count] = hit
                count += 1
        first = last
    return count


@lean_kernel
def keep_improved(hits: np.ndarray, rows: np.ndarray, extended: np.ndarray) -> None:
    """Replace the hits in ``rows`` by their gapped extensions, where those score more."""
    for number in range(len(rows)):
        if extended[number]["net_score"] > hits[rows[number]]["net_score"]:
            hits[rows[number]] = extended[number]


@lean_kernel
def merge(old: Candidates, hits: np.ndarray, reads: Reads, costs: Costs, rules: Rules, new: Candidates) -> int:
    """Merge new hits with the ``old`` candidates into ``new``, which has room for all. Returns how many are kept."""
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
            net_to_beat, score_to_list = _thresholds(kept, first, used, length, costs, rules)
            while row < len(hits) and hits[row]["read"] == read:
                hit = hits[row]
                row += 1
                if hit["score"] >= MIN_HIT_SCORE * costs.match and (
                    hit["net_score"] > net_to_beat
                    or hit["score"] >= score_to_list
                    or not overlap_on_read(hit, kept[first], length, costs)
                ):
                    used = _insert(kept, first, used, hit, reads.name_hashes[read])
                    net_to_beat, score_to_list = _thresholds(kept, first, used, length, costs, rules)
    new.starts[len(pending) - 1] = used
    return used


@inlined
def _is_better(hit: Any, other: Any, name_hash: Any) -> bool:
    if hit["net_score"] != other["net_score"]:
        return hit["net_score"] > other["net_score"]
    if hit["is_gapped"] != other["is_gapped"]:
        return hit["is_gapped"] < other["is_gapped"]
    return tie_breaker(hit, name_hash) > tie_breaker(other, name_hash)


@inlined
def _thresholds(hits: np.ndarray, first: int, last: int, length: int, costs: Costs, rules: Rules) -> tuple[int, int]:
    """Return what one more competing hit needs to be kept.

    Above the first net score it could be paired or change the MAPQ. From the second score on it could be listed.
    """
    net_to_beat = -(2**15) - 1
    if first == last:
        return net_to_beat, 0
    score_to_list = -(-hits[first]["score"] * (SECONDARY_SHARE if rules.secondary else LISTED_SHARE) // 100)
    overlapping = 0
    listed = 0
    for row in range(first + 1, last):
        if overlap_on_read(hits[row], hits[first], length, costs):
            overlapping += 1
            listed += hits[row]["score"] >= score_to_list
            if overlapping == RUNNERS_UP:
                net_to_beat = min(hits[row]["net_score"], hits[first]["net_score"] - rules.unpaired_penalty - 1)
            if overlapping >= RUNNERS_UP and listed > rules.max_xa and not rules.secondary:
                return net_to_beat, ANY_NUMBER
    return net_to_beat, score_to_list


@inlined
def _insert(hits: np.ndarray, first: int, last: int, hit: Any, name_hash: Any) -> int:
    """Insert a hit in order, unless a better one makes it redundant, and drop those that it makes so.

    Returns the new end.
    """
    at = last
    while at > first and _is_better(hit, hits[at - 1], name_hash):
        at -= 1
    for row in range(first, at):
        if _is_redundant(hit, hits[row]):
            return last
    end = at
    for row in range(at, last):
        if not _is_redundant(hits[row], hit):
            hits[end] = hits[row]
            end += 1
    for row in range(end, at, -1):
        hits[row] = hits[row - 1]
    hits[at] = hit
    return end + 1


@inlined
def _is_redundant(hit: Any, other: Any) -> bool:
    """Whether two hits share a diagonal at either end or, by BWA-MEM's rule, overlap by 95% on read and reference."""
    if abs(hit["start"] - other["start"]) > 2048 or (hit["strand_code"] ^ other["strand_code"]) & 1:
        return False
    end = hit["start"] + hit["span"]
    other_end = other["start"] + other["span"]
    diagonals = hit["start"] - hit["first"], end - hit["last"]
    other_diagonals = other["start"] - other["first"], other_end - other["last"]
    if (
        diagonals[0] == other_diagonals[0]
        or diagonals[0] == other_diagonals[1]
        or diagonals[1] == other_diagonals[0]
        or diagonals[1] == other_diagonals[1]
    ):
        return True
    on_reference = min(end, other_end) - max(hit["start"], other["start"])
    on_read = min(hit["last"], other["last"]) - max(hit["first"], other["first"])
    shorter = min(hit["last"] - hit["first"], other["last"] - other["first"])
    return 20 * on_reference > 19 * min(hit["span"], other["span"]) and 20 * on_read > 19 * shorter
