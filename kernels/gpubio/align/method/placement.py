"""Turning each read's candidates into records: which one is primary, whether the pair is proper, and the MAPQ."""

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
from gpubio.align.data.scoring import MIN_REPORTED_SCORE, UNPAIRED_COST, Costs, sequence_at
from gpubio.align.method.candidates import Candidates, tie_breaker
from gpubio.align.method.insert_size import InsertSizes
from gpubio.align.method.mapq import one_edit_cost, overlap_on_read, phred, reported_score, single_mapq, suboptimal_hits
from gpubio.align.method.pairing import SequenceBounds, are_proper, relation
from gpubio.runtime.compute.jit import exact_helper, inlined, lean_kernel

MOST_GAINED_BY_PAIRING = 40


class PlacementInputs(NamedTuple):
    candidates: Candidates
    repeat_fractions: np.ndarray
    costs: Costs
    inserts: InsertSizes
    sequences: SequenceBounds


@lean_kernel
def place(reads: Reads, inputs: PlacementInputs, records: np.ndarray, sources: np.ndarray) -> int:
    """Fill in the records, apart from their CIGARs, and return their number. ``sources`` gets each one's hit, or -1."""
    used = 0
    candidates = inputs.candidates
    for first in range(0, len(reads.lengths), 2 if reads.paired else 1):
        is_pair = reads.paired and reads.fields[first + 1]["name_length"] > 0
        rows = (0, 0)
        pair_mapq = -1
        primaries = (used, used)
        if is_pair and not (_is_split(reads, first, inputs) or _is_split(reads, first + 1, inputs)):
            rows, pair_mapq = _best_pair(reads, first, inputs)
        for read in range(first, first + 1 + is_pair):
            hits = candidates.hits[_rows_of(candidates, read)]
            primaries = (primaries[0], used)
            row = rows[read - first]
            is_mapped = pair_mapq >= 0 or (len(hits) > 0 and _is_reported(hits[0], inputs.costs))
            _fill_record(records[used], reads, read, row if is_mapped else -1, inputs)
            primary = records[used]
            sources[used] = candidates.starts[read] + row if is_mapped else -1
            used += 1
            primary["mapq"] = max(primary["mapq"], min(pair_mapq, primary["mapq"] + MOST_GAINED_BY_PAIRING))
            for row in range(1, len(hits) if is_mapped and pair_mapq < 0 else 0):
                if _is_supplementary(hits, row, reads.lengths[read], inputs.costs):
                    _fill_record(records[used], reads, read, row, inputs)
                    records[used]["flag"] |= SUPPLEMENTARY
                    records[used]["mapq"] = min(records[used]["mapq"], primary["mapq"])
                    sources[used] = candidates.starts[read] + row
                    used += 1
        if is_pair:
            one = sources[primaries[0]]
            other = sources[primaries[1]]
            is_proper = min(one, other) >= 0 and are_proper(
                candidates.hits[one], candidates.hits[other], inputs.inserts, inputs.sequences
            )
            _link_mates(records, primaries[0], primaries[1], used, is_proper)
    return used


@inlined
def _rows_of(candidates: Candidates, read: int) -> slice:
    return slice(candidates.starts[read], candidates.starts[read + 1])


@inlined
def _is_reported(hit: Any, costs: Costs) -> bool:
    return reported_score(hit, costs) >= MIN_REPORTED_SCORE * costs.match


@inlined
def _is_supplementary(hits: np.ndarray, row: int, length: int, costs: Costs) -> bool:
    """Whether a hit is good enough to report, and places a part of the read that no better hit does."""
    better = 0
    while better < row and not overlap_on_read(hits[row], hits[better], length, costs):
        better += 1
    return better == row and _is_reported(hits[row], costs)


@inlined
def _is_split(reads: Reads, read: int, inputs: PlacementInputs) -> bool:
    """Whether a read has a supplementary alignment."""
    hits = inputs.candidates.hits[_rows_of(inputs.candidates, read)]
    row = 1
    while row < len(hits) and not _is_supplementary(hits, row, reads.lengths[read], inputs.costs):
        row += 1
    return row < len(hits)


@exact_helper
def _best_pair(reads: Reads, read: int, inputs: PlacementInputs) -> tuple[tuple[int, int], int]:
    """Return the rows of the best proper pair and its MAPQ; or (0, 0) and -1, if the mates score more unpaired."""
    ones = inputs.candidates.hits[_rows_of(inputs.candidates, read)]
    others = inputs.candidates.hits[_rows_of(inputs.candidates, read + 1)]
    costs = inputs.costs
    inserts = inputs.inserts
    if not len(ones) or not len(others):
        return (0, 0), -1
    unpaired_score = ones[0]["net_score"] + others[0]["net_score"] - UNPAIRED_COST * costs.match
    rows = (0, 0)
    best = -(2**20)
    second = -(2**20)
    tie = np.uint64(0)
    close = -1
    pairs = 0
    for is_counting in range(2):  # first for the best two, and then for how many come near the second
        for one in range(len(ones)):
            for other in range(len(others)):
                if not are_proper(ones[one], others[other], inserts, inputs.sequences):
                    continue
                orientation, distance = relation(ones[one], others[other])
                bonus = inserts.bonuses[orientation, distance - inserts.low[orientation]]
                score = ones[one]["net_score"] + others[other]["net_score"] + math.floor(costs.match * bonus + 0.499)
                if is_counting:
                    close += score >= second - one_edit_cost(costs)
                    continue
                tie_hash = tie_breaker(ones[one], tie_breaker(others[other], reads.name_hashes[read]))
                pairs += 1
                second = max(second, min(score, best))
                if score > best or (score == best and tie_hash > tie):
                    rows = (one, other)
                    best = score
                    tie = tie_hash
        if pairs < 3:
            close = pairs - 1
            break
    if best <= unpaired_score:
        return (0, 0), -1
    repeat_fraction = (inputs.repeat_fractions[read] + inputs.repeat_fractions[read + 1]) / 2
    return rows, phred(float(best - max(second, unpaired_score)), close, float(repeat_fraction), costs)


@exact_helper
def _fill_record(record: Any, reads: Reads, read: int, row: int, inputs: PlacementInputs) -> None:
    """Fill in a record as for a single read. Row -1 makes it unmapped."""
    record["read"] = read
    record["mate"] = -1
    record["template_length"] = 0
    if row < 0:
        record["sequence"] = record["position"] = -1
        record["span"] = record["score"] = record["suboptimal_score"] = record["mapq"] = record["conversion"] = 0
        record["flag"] = UNMAPPED
        record["is_exact"] = False
        return
    hits = inputs.candidates.hits[_rows_of(inputs.candidates, read)]
    costs = inputs.costs
    length = reads.lengths[read]
    hit = hits[row]
    suboptimal, close = suboptimal_hits(hits, row, length, costs)
    sequence = sequence_at(inputs.sequences.starts, hit["start"])
    record["sequence"] = sequence
    record["position"] = hit["start"] - inputs.sequences.starts[sequence]
    record["span"] = hit["span"]
    record["flag"] = REVERSE * (hit["strand_code"] & 1)
    record["conversion"] = hit["strand_code"] >> 1
    record["score"] = reported_score(hit, costs)
    record["suboptimal_score"] = suboptimal
    record["mapq"] = single_mapq(hit, suboptimal, close, float(inputs.repeat_fractions[read]), costs)
    is_perfect = reported_score(hit, costs) == (hit["last"] - hit["first"]) * costs.match
    record["is_exact"] = is_perfect and hit["strand_code"] >> 1 == 0


@inlined
def _link_mates(records: np.ndarray, one: int, other: int, end: int, is_proper: bool) -> None:
    """Set the flags, mate fields and TLEN of a pair's records. ``one`` and ``other`` are the two primary ones."""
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
            record["sequence"] = mate["sequence"]
            record["position"] = mate["position"]
        elif not mate["flag"] & UNMAPPED and record["sequence"] == mate["sequence"]:
            span = max(record["position"] + record["span"], mate["position"] + mate["span"])
            span -= min(record["position"], mate["position"])
            own_order = 4 * record["position"] + 2 * (record["flag"] & REVERSE > 0) + (not is_first)
            mate_order = 4 * mate["position"] + 2 * (mate["flag"] & REVERSE > 0) + is_first
            record["template_length"] = span if own_order < mate_order else -span
