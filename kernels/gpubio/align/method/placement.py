"""Turning each read's candidates into records: which one is primary, whether the pair is proper, and the MAPQ.

As in BWA-MEM, reads are paired and scored on the primary assembly alone, so a copy on an ALT contig costs no MAPQ.
A hit on such a contig gets a record of its own if it is better than all others for its part of the read.
"""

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
    SECONDARY,
    SUPPLEMENTARY,
    UNMAPPED,
)
from gpubio.align.data.candidates import Candidates, overlap_on_read, tie_breaker
from gpubio.align.data.planes import i64
from gpubio.align.data.reads import Reads
from gpubio.align.data.rules import LISTED_SHARE, SECONDARY_SHARE, Rules
from gpubio.align.data.scoring import Costs, sequence_at
from gpubio.align.method.insert_size import InsertSizes
from gpubio.align.method.mapq import one_edit_cost, phred, reported_score, single_mapq, suboptimal_hits
from gpubio.align.method.pairing import SequenceBounds, are_proper, relation
from gpubio.runtime.compute.jit import exact_helper, inlined, lean_kernel

MOST_GAINED_BY_PAIRING = 40
NO_PAIR, BETTER_UNPAIRED = -1, -2  # in place of a pair's MAPQ


class PlacementInputs(NamedTuple):
    hits: np.ndarray
    """Those on the primary assembly, and then those on ALT contigs."""
    starts: np.ndarray
    alt_starts: np.ndarray
    """These two give the row of each read's first hit of either kind, and then the end of the last read's."""
    repeat_fractions: np.ndarray
    costs: Costs
    rules: Rules
    inserts: InsertSizes
    sequences: SequenceBounds


def in_one_array(candidates: Candidates, on_alt: Candidates) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the first three fields of ``PlacementInputs``."""
    hits = candidates.hits
    if len(on_alt.hits):
        hits = np.concatenate([hits, on_alt.hits], dtype=hits.dtype)
    return hits, candidates.starts, on_alt.starts + len(candidates.hits)


@lean_kernel
def place(reads: Reads, inputs: PlacementInputs, records: np.ndarray, sources: np.ndarray) -> int:
    """Fill in the records, apart from their CIGARs, and return their number. ``sources`` gets each one's hit, or -1."""
    used = 0
    for first in range(0, len(reads.lengths), 2 if reads.paired else 1):
        is_pair = reads.paired and reads.fields[first + 1]["name_length"] > 0
        is_paired = is_pair and inputs.rules.pair_mates
        rows = (0, 0)
        pair_mapq = NO_PAIR
        primaries = (used, used)
        if is_paired and not (_is_split(reads, first, inputs) or _is_split(reads, first + 1, inputs)):
            rows, pair_mapq = _best_pair(reads, first, inputs)
        for read in range(first, first + 1 + is_pair):
            primaries = (primaries[0], used)
            used = _place_read(reads, read, rows[read - first], pair_mapq, inputs, records, sources, used)
        if is_pair:
            one = sources[primaries[0]]
            other = sources[primaries[1]]
            is_proper = is_paired and pair_mapq != BETTER_UNPAIRED and min(one, other) >= 0
            is_proper = is_proper and are_proper(inputs.hits[one], inputs.hits[other], inputs.inserts, inputs.sequences)
            _link_mates(records, primaries[0], primaries[1], used, is_proper)
    return used


@inlined
def _place_read(
    reads: Reads,
    read: int,
    paired_row: int,
    pair_mapq: int,
    inputs: PlacementInputs,
    records: np.ndarray,
    sources: np.ndarray,
    start: int,
) -> int:
    """Add a read's records from row ``start`` on, and return their end. ``pair_mapq`` is negative unless it pairs."""
    first = i64(inputs.starts[read])
    hits = inputs.hits[_rows_of(inputs.starts, read)]
    length = i64(reads.lengths[read])
    is_paired = pair_mapq >= 0
    lead = paired_row if is_paired else _leading_part(hits, length, inputs)
    used = start
    if lead >= 0:
        sources[used] = first + lead
        used += 1
    for row in range(len(hits) if lead >= 0 and not is_paired else 0):
        if row != lead and _is_part(hits, row, length, inputs):
            sources[used] = first + row
            used += 1
    on_primary = used
    alt_hits = inputs.hits[_rows_of(inputs.alt_starts, read)]
    for row in range(min(1, len(alt_hits)) if is_paired else len(alt_hits)):
        if _is_part(alt_hits, row, length, inputs) and _beats_all(alt_hits[row], hits, length, inputs.costs):
            sources[used] = inputs.alt_starts[read] + row
            used += 1
    parts = used
    for row in range(len(hits) if inputs.rules.secondary and lead >= 0 and not is_paired else 0):
        if _is_secondary(hits, row, length, inputs):
            sources[used] = first + row
            used += 1
    if used == start:
        sources[used] = -1
        used += 1
        parts = used

    for row in range(start, used):
        record = records[row]
        _fill_record(record, reads, read, i64(sources[row]), inputs)
        if row == start:
            record["mapq"] = max(record["mapq"], min(pair_mapq, record["mapq"] + MOST_GAINED_BY_PAIRING))
        elif row < parts:
            record["flag"] |= SUPPLEMENTARY
            if row < on_primary and not inputs.rules.keep_split_mapq:
                record["mapq"] = min(record["mapq"], records[start]["mapq"])
        else:
            record["flag"] |= SECONDARY
            record["mapq"] = 0
    return used


@inlined
def _rows_of(starts: np.ndarray, read: int) -> slice:
    return slice(starts[read], starts[read + 1])


@inlined
def _is_reported(hit: Any, inputs: PlacementInputs) -> bool:
    return reported_score(hit, inputs.costs) >= inputs.rules.min_score


@inlined
def _is_part(hits: np.ndarray, row: int, length: int, inputs: PlacementInputs) -> bool:
    """Whether a hit is good enough to report, and places a part of the read that no better hit does."""
    return _first_overlapping(hits[row], hits[:row], length, inputs.costs) == row and _is_reported(hits[row], inputs)


@inlined
def _beats_all(hit: Any, others: np.ndarray, length: int, costs: Costs) -> bool:
    """Whether a hit on an ALT contig beats the best of the others for its part of the read, clips aside too."""
    row = _first_overlapping(hit, others, length, costs)
    return row == len(others) or _beats(hit, others[row])


@inlined
def _beats(hit: Any, other: Any) -> bool:
    return hit["net_score"] > other["net_score"] and hit["score"] > other["score"]


@inlined
def _is_secondary(hits: np.ndarray, row: int, length: int, inputs: PlacementInputs) -> bool:
    better = _first_overlapping(hits[row], hits[:row], length, inputs.costs)
    is_close = 100 * hits[row]["score"] >= SECONDARY_SHARE * hits[better]["score"]
    return better < row and is_close and _is_reported(hits[row], inputs)


@inlined
def _leading_part(hits: np.ndarray, length: int, inputs: PlacementInputs) -> int:
    """Return the hit that is the primary record of a read on its own, or -1."""
    if not len(hits) or not _is_reported(hits[0], inputs):
        return -1
    lead = 0
    for row in range(1, len(hits) if inputs.rules.five_prime_primary else 0):
        if _cycle_of(hits[row], length) < _cycle_of(hits[lead], length) and _is_part(hits, row, length, inputs):
            lead = row
    return lead


@inlined
def _cycle_of(hit: Any, length: int) -> int:
    """Return where a hit starts in the read as it was sequenced."""
    return length - hit["last"] if hit["strand_code"] & 1 else hit["first"]


@inlined
def _is_split(reads: Reads, read: int, inputs: PlacementInputs) -> bool:
    """Whether a read has a supplementary alignment on the primary assembly."""
    hits = inputs.hits[_rows_of(inputs.starts, read)]
    row = 1
    while row < len(hits) and not _is_part(hits, row, reads.lengths[read], inputs):
        row += 1
    return row < len(hits)


@exact_helper
def _best_pair(reads: Reads, read: int, inputs: PlacementInputs) -> tuple[tuple[int, int], int]:
    """Return the rows of the best proper pair and its MAPQ; or (0, 0) and why there is none."""
    ones = inputs.hits[_rows_of(inputs.starts, read)]
    others = inputs.hits[_rows_of(inputs.starts, read + 1)]
    costs = inputs.costs
    inserts = inputs.inserts
    if not len(ones) or not len(others):
        return (0, 0), NO_PAIR
    unpaired_score = ones[0]["net_score"] + others[0]["net_score"] - inputs.rules.unpaired_penalty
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
        return (0, 0), BETTER_UNPAIRED if pairs else NO_PAIR
    repeat_fraction = (inputs.repeat_fractions[read] + inputs.repeat_fractions[read + 1]) / 2
    return rows, phred(float(best - max(second, unpaired_score)), close, float(repeat_fraction), costs)


@exact_helper
def _fill_record(record: Any, reads: Reads, read: int, source: int, inputs: PlacementInputs) -> None:
    """Fill in a record from a row of ``inputs.hits``, as for a single read. Row -1 makes it unmapped."""
    record["read"] = read
    record["mate"] = -1
    record["template_length"] = record["alt_score"] = 0
    if source < 0:
        record["sequence"] = record["position"] = -1
        record["span"] = record["score"] = record["suboptimal_score"] = record["mapq"] = record["conversion"] = 0
        record["flag"] = UNMAPPED
        record["is_exact"] = False
        return
    costs = inputs.costs
    length = i64(reads.lengths[read])
    hit = inputs.hits[source]
    hits = inputs.hits[_rows_of(inputs.starts, read)]
    alt_hits = inputs.hits[_rows_of(inputs.alt_starts, read)]
    suboptimal, close = suboptimal_hits(hit, hits, source - inputs.starts[read], length, costs)
    if len(alt_hits):
        own_row = source - inputs.alt_starts[read]
        on_alt, close_on_alt = suboptimal_hits(hit, alt_hits, own_row, length, costs)
        if own_row >= 0:
            suboptimal = max(suboptimal, on_alt)
            close += close_on_alt
        elif on_alt:
            rival = alt_hits[_first_overlapping(hit, alt_hits, length, costs)]
            record["alt_score"] = rival["score"] * _beats(rival, hit)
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
def _first_overlapping(hit: Any, others: np.ndarray, length: int, costs: Costs) -> int:
    """Return the first of the others that places the same part of the read, or their number if none does."""
    row = 0
    while row < len(others) and not overlap_on_read(hit, others[row], length, costs):
        row += 1
    return row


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


@lean_kernel
def list_alternatives(
    reads: Reads, inputs: PlacementInputs, records: np.ndarray, sources: np.ndarray, start: int
) -> int:
    """Add, after the first ``start`` records, a row for each place that an XA tag lists. Returns their end."""
    used = start
    first = 0
    while first < start:
        read = i64(records[first]["read"])
        last = first + 1
        while last < start and records[last]["read"] == read:
            last += 1
        own = inputs.starts[read + 1] - inputs.starts[read]
        count = own + inputs.alt_starts[read + 1] - inputs.alt_starts[read]
        for row in range(first, last if count > 1 and sources[first] >= 0 else first):
            listed = used
            for number in range(count):
                source = inputs.starts[read] + number if number < own else inputs.alt_starts[read] + number - own
                is_close = 100 * inputs.hits[source]["score"] >= LISTED_SHARE * inputs.hits[sources[row]]["score"]
                if is_close and source != sources[row]:
                    sources[listed] = source
                    listed += _lister_of(source, first, last, sources, reads.lengths[read], inputs) == row
            has_alt = listed > used and sources[listed - 1] >= inputs.alt_starts[0]
            most = inputs.rules.max_xa_with_alt if has_alt else min(inputs.rules.max_xa, inputs.rules.max_xa_with_alt)
            while used < listed <= used + most:
                _fill_record(records[used], reads, read, i64(sources[used]), inputs)
                records[used]["listed_by"] = row
                used += 1
        first = last
    return used


@inlined
def _lister_of(source: int, first: int, last: int, sources: np.ndarray, length: int, inputs: PlacementInputs) -> int:
    """Return which of a read's records competes with a hit, or -1. One on an ALT contig is the best, so it wins."""
    lister = -1
    for row in range(first, last):
        if overlap_on_read(inputs.hits[source], inputs.hits[sources[row]], length, inputs.costs):
            if sources[row] >= inputs.alt_starts[0]:
                return row
            lister = row if lister < 0 or sources[row] == source else lister
    return lister
