"""From each read's alignments to its records: which is primary, whether the pair is proper, and how sure it is."""

import math
from typing import Any, NamedTuple

import numpy as np

from gpubio.align.data.alignments import (
    FIRST,
    MATE_REVERSE,
    MATE_UNMAPPED,
    PAIRED,
    PROPER,
    REVERSE,
    SECOND,
    SUPPLEMENTARY,
    UNMAPPED,
)
from gpubio.align.data.reads import Reads
from gpubio.align.data.scoring import LEAST_REPORTED, UNPAIRED_COST, Costs, sequence_at
from gpubio.align.method.candidates import Pool, tie_breaker
from gpubio.align.method.insert_size import Inserts
from gpubio.align.method.mapq import compete, near, phred, reported_score, rivals_of, single_quality
from gpubio.align.method.pairing import Sequences, are_proper, relation
from gpubio.runtime.compute.jit import exact_helper, inlined, lean_kernel

MOST_GAINED_BY_PAIRING = 40


class Evidence(NamedTuple):
    pool: Pool
    doubts: np.ndarray
    costs: Costs
    inserts: Inserts
    sequences: Sequences


@lean_kernel
def place(reads: Reads, evidence: Evidence, records: np.ndarray, sources: np.ndarray) -> int:
    """Fills in all but the CIGARs, and for each record its hit or -1. Returns how many there are."""
    used = 0
    pool = evidence.pool
    for first in range(0, len(reads.lengths), 2 if reads.paired else 1):
        is_pair = reads.paired and reads.fields[first + 1]["name_length"] > 0
        rows = (0, 0)
        pair_quality = -1
        primaries = (used, used)
        if is_pair and not (_is_split(reads, first, evidence) or _is_split(reads, first + 1, evidence)):
            rows, pair_quality = _best_pair(reads, first, evidence)
        for read in range(first, first + 1 + is_pair):
            hits = pool.hits[_rows_of(pool, read)]
            primaries = (primaries[0], used)
            row = rows[read - first]
            is_mapped = pair_quality >= 0 or (len(hits) > 0 and _is_reported(hits[0], evidence.costs))
            _describe(records[used], reads, read, row if is_mapped else -1, evidence)
            primary = records[used]
            sources[used] = pool.starts[read] + row if is_mapped else -1
            used = used + 1
            primary["mapq"] = max(primary["mapq"], min(pair_quality, primary["mapq"] + MOST_GAINED_BY_PAIRING))
            for row in range(1, len(hits) if is_mapped and pair_quality < 0 else 0):
                if _is_another_part(hits, row, reads.lengths[read], evidence.costs):
                    _describe(records[used], reads, read, row, evidence)
                    records[used]["flag"] |= SUPPLEMENTARY
                    records[used]["mapq"] = min(records[used]["mapq"], primary["mapq"])
                    sources[used] = pool.starts[read] + row
                    used = used + 1
        if is_pair:
            one = sources[primaries[0]]
            other = sources[primaries[1]]
            is_proper = min(one, other) >= 0 and are_proper(
                pool.hits[one], pool.hits[other], evidence.inserts, evidence.sequences
            )
            _link(records, primaries[0], primaries[1], used, is_proper)
    return used


@inlined
def _rows_of(pool: Pool, read: int) -> slice:
    return slice(pool.starts[read], pool.starts[read + 1])


@inlined
def _is_reported(hit: Any, costs: Costs) -> bool:
    return reported_score(hit, costs) >= LEAST_REPORTED * costs.match


@inlined
def _is_another_part(hits: np.ndarray, row: int, length: int, costs: Costs) -> bool:
    """It competes with no better hit."""
    better = 0
    while better < row and not compete(hits[row], hits[better], length, costs):
        better += 1
    return better == row and _is_reported(hits[row], costs)


@inlined
def _is_split(reads: Reads, read: int, evidence: Evidence) -> bool:
    hits = evidence.pool.hits[_rows_of(evidence.pool, read)]
    row = 1
    while row < len(hits) and not _is_another_part(hits, row, reads.lengths[read], evidence.costs):
        row += 1
    return row < len(hits)


@exact_helper
def _best_pair(reads: Reads, read: int, evidence: Evidence) -> tuple[tuple[int, int], int]:
    """The two hits and the pair's quality; or the two best and -1, if they are better off apart."""
    ones = evidence.pool.hits[_rows_of(evidence.pool, read)]
    others = evidence.pool.hits[_rows_of(evidence.pool, read + 1)]
    costs = evidence.costs
    inserts = evidence.inserts
    if not len(ones) or not len(others):
        return (0, 0), -1
    apart = ones[0]["merit"] + others[0]["merit"] - UNPAIRED_COST * costs.match
    rows = (0, 0)
    best = -(2**20)
    second = -(2**20)
    tie = np.uint64(0)
    close = -1
    pairs = 0
    for is_counting in range(2):  # first for the best two, and then for how many come near the second
        for one in range(len(ones)):
            for other in range(len(others)):
                if not are_proper(ones[one], others[other], inserts, evidence.sequences):
                    continue
                orientation, distance = relation(ones[one], others[other])
                bonus = inserts.bonuses[orientation, distance - inserts.low[orientation]]
                score = ones[one]["merit"] + others[other]["merit"] + math.floor(costs.match * bonus + 0.499)
                if is_counting:
                    close += score >= second - near(costs)
                    continue
                lot = tie_breaker(ones[one], tie_breaker(others[other], reads.salts[read]))
                pairs = pairs + 1
                second = max(second, min(score, best))
                if score > best or (score == best and lot > tie):
                    rows = (one, other)
                    best = score
                    tie = lot
        if pairs < 3:
            close = pairs - 1
            break
    if best <= apart:
        return (0, 0), -1
    doubt = (evidence.doubts[read] + evidence.doubts[read + 1]) / 2
    return rows, phred(float(best - max(second, apart)), close, float(doubt), costs)


@exact_helper
def _describe(record: Any, reads: Reads, read: int, row: int, evidence: Evidence) -> None:
    """As a single read. Row -1 is unmapped."""
    record["read"] = read
    record["mate"] = -1
    record["template_length"] = 0
    if row < 0:
        record["sequence"] = record["position"] = -1
        record["span"] = record["score"] = record["rival_score"] = record["mapq"] = record["conversion"] = 0
        record["flag"] = UNMAPPED
        record["is_exact"] = False
        return
    hits = evidence.pool.hits[_rows_of(evidence.pool, read)]
    costs = evidence.costs
    length = reads.lengths[read]
    hit = hits[row]
    rival, close = rivals_of(hits, row, length, costs)
    sequence = sequence_at(evidence.sequences.starts, hit["start"])
    record["sequence"], record["position"] = sequence, hit["start"] - evidence.sequences.starts[sequence]
    record["span"], record["flag"], record["conversion"] = hit["span"], REVERSE * (hit["frame"] & 1), hit["frame"] >> 1
    record["score"] = reported_score(hit, costs)
    record["rival_score"] = rival
    record["mapq"] = single_quality(hit, rival, close, float(evidence.doubts[read]), costs)
    is_flawless = reported_score(hit, costs) == (hit["last"] - hit["first"]) * costs.match
    record["is_exact"] = is_flawless and hit["frame"] >> 1 == 0


@inlined
def _link(records: np.ndarray, one: int, other: int, end: int, is_proper: bool) -> None:
    """``one`` and ``other`` are the mates' primary records."""
    for row in range(one, end):
        is_first = row < other
        record = records[row]
        mate = records[other if is_first else one]
        record["mate"] = other if is_first else one
        record["flag"] |= PAIRED | (FIRST if is_first else SECOND) | (PROPER if is_proper else 0)
        record["flag"] |= (MATE_UNMAPPED if mate["flag"] & UNMAPPED else 0) | (
            MATE_REVERSE if mate["flag"] & REVERSE else 0
        )
        if record["flag"] & UNMAPPED:
            record["sequence"], record["position"] = mate["sequence"], mate["position"]
        elif not mate["flag"] & UNMAPPED and record["sequence"] == mate["sequence"]:
            span = max(record["position"] + record["span"], mate["position"] + mate["span"])
            span -= min(record["position"], mate["position"])
            ours = 4 * record["position"] + 2 * (record["flag"] & REVERSE > 0) + (not is_first)
            theirs = 4 * mate["position"] + 2 * (mate["flag"] & REVERSE > 0) + is_first
            record["template_length"] = span if ours < theirs else -span
